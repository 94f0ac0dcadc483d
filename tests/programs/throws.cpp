// Exceptions pass through calls that are being timed. The kernel's return probes would abort it.
#include <stdexcept>
#include <unistd.h>

namespace shop {
volatile int sink;

[[gnu::noipa]] void check(int depth, bool fails) {
  if (depth > 1) check(depth - 1, fails);
  else if (fails) throw std::runtime_error("no stock");
  sink = depth;
}

[[gnu::noipa]] void release() { sink = 0; }

struct Reservation {
  [[gnu::always_inline]] ~Reservation() { release(); }
};

[[gnu::noipa]] bool serve(int order) {
  try {
    Reservation reservation;
    check(3, order % 2);
  } catch (const std::exception &) {
    usleep(50000);
    return false;
  }
  return true;
}
} // namespace shop

int main() {
  int served = 0;
  for (int order = 0; order < 10; order++) served += shop::serve(order);
  return served != 5;
}
