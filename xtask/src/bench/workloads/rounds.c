// A fixed amount of work, in two functions: `rounds MILLIONS`.
#include <stdlib.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void multiply(long count) {
  unsigned long state = 1;
  for (long i = 0; i < count; i++) state = state * 6364136223846793005 + (state >> 29);
  sink = state;
}

__attribute__((noipa)) static void divide(long count) {
  unsigned long state = 1;
  for (long i = 0; i < count; i++) state = ~state / (i | 3);
  sink = state;
}

int main(int argc, char **argv) {
  long count = argc == 2 ? atol(argv[1]) * 1000000 : 0;
  multiply(count);
  divide(count / 10);
}
