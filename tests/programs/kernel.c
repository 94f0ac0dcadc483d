// Spends CPU time on both sides, by turns: `kernel USER KERNEL`, each in milliseconds.
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

enum { TURNS = 10 };
static volatile unsigned sink;

static clock_t after(const char *milliseconds) { return clock() + atol(milliseconds) * (CLOCKS_PER_SEC / 1000) / TURNS; }

__attribute__((noipa)) static void compute(clock_t end) {
  while (clock() < end)
    for (int i = 0; i < 100000; i++) sink += i;
}

__attribute__((noipa)) static void ask_kernel(clock_t end) {
  static char bytes[1 << 16];
  while (clock() < end) sink += getrandom(bytes, sizeof bytes, 0);
}

int main(int argc, char **argv) {
  for (int turn = 0; argc == 3 && turn < TURNS; turn++) {
    compute(after(argv[1]));
    ask_kernel(after(argv[2]));
  }
  return argc != 3;
}
