// Inlined functions that have no mangled name in DWARF, and share their plain names: two `turn`s and two lambdas.
static volatile unsigned sink;

#define INLINED __attribute__((always_inline))
#define SPIN(count) \
  for (int i = 0; i < count; i++) sink += i

namespace {
struct Wheel {
  INLINED void turn() { SPIN(30000000); }
};
struct Page {
  INLINED void turn() { SPIN(31000000); }
};
} // namespace

int main() {
  Wheel().turn();
  Page().turn();
  [&]() INLINED { SPIN(32000000); }();
  [&]() INLINED { SPIN(33000000); }();
}
