// Each function holds a number of bytes that only it has, and frees some more. It fails if `new` does not throw.
#include <cstdint>
#include <cstdlib>
#include <new>
#include <vector>

#define APART extern "C" __attribute__((noinline))

struct Plain {
  char bytes[501];
};

struct alignas(64) Aligned {
  char bytes[512];
};

void *volatile kept;
volatile std::size_t too_much = SIZE_MAX / 2 - 4096;

APART void by_new() {
  delete static_cast<Plain *>(kept = new Plain);
  kept = new Plain;
}

APART void by_array() {
  delete[] static_cast<char *>(kept = new char[9]);
  kept = new char[502];
}

APART void by_nothrow() { kept = new (std::nothrow) char[503]; }

APART void by_aligned() {
  delete static_cast<Aligned *>(kept = new Aligned);
  kept = new Aligned;
}

APART void by_vector() {
  alignas(std::vector<char>) static char room[sizeof(std::vector<char>)];
  kept = (new (room) std::vector<char>(505))->data();
}

APART void enter() {
  by_new();
  by_array();
  by_nothrow();
  by_aligned();
  by_vector();
  try {
    kept = new char[too_much];
  } catch (const std::bad_alloc &) {
    return;
  }
  __builtin_trap();
}

#ifdef OWN_OPERATORS
// The other forms must lead to these two, or `free` gets a block that it does not know.
void *operator new(std::size_t size) {
  char *block = size < too_much ? static_cast<char *>(std::malloc(16 + size)) : throw std::bad_alloc();
  return block + 16;
}

void operator delete(void *block) noexcept { std::free(static_cast<char *>(block) - 16); }
#endif

int main() {
  enter();
  return 0;
}
