// Prices a day's orders. docs/tutorial.md finds out why that is slow.
#include <algorithm>
#include <cstdio>
#include <random>
#include <string>
#include <utility>
#include <vector>

// Entries are added in the order of their keys.
template <class Key, class Value> class Catalog {
public:
  void add(Key key, Value value) { entries.emplace_back(key, std::move(value)); }

  [[gnu::noinline]] const Value &lookup(const Key &key) const {
    auto is_before = [&](const auto &entry) { return entry.first < key; };
    auto found = std::find_if_not(entries.begin(), entries.end(), is_before);
    return found->second;
  }

private:
  std::vector<std::pair<Key, Value>> entries;
};

struct Product {
  std::string name;
  long cents;
};

struct Order {
  long product, count;
};

constexpr long PRODUCTS = 5000, ORDERS = 500000;

[[gnu::noinline]] Catalog<long, Product> load_catalog() {
  Catalog<long, Product> catalog;
  for (long id = 0; id < PRODUCTS; id++) catalog.add(id, {"product " + std::to_string(id), 100 + id % 900});
  return catalog;
}

[[gnu::noinline]] std::vector<Order> load_orders() {
  std::mt19937 random(1);
  std::vector<Order> orders(ORDERS);
  for (Order &order : orders) order = {long(random() % PRODUCTS), long(random() % 1000)};
  std::sort(orders.begin(), orders.end(), [](const Order &a, const Order &b) { return a.count > b.count; });
  return orders;
}

[[gnu::noinline]] std::string write_invoices(const Catalog<long, Product> &catalog, const std::vector<Order> &orders) {
  std::string text;
  for (const Order &order : orders) {
    const Product &product = catalog.lookup(order.product);
    text += product.name + ": " + std::to_string(product.cents * order.count) + "\n";
  }
  return text;
}

int main() { std::printf("%zu bytes of invoices\n", write_invoices(load_catalog(), load_orders()).size()); }
