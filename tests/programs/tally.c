// Does as many rounds of work as its argument says, on two threads, with recursion and code inlined from a header.
#include <pthread.h>
#include <stdlib.h>

#include "tally.h"

static volatile unsigned sink;

__attribute__((noipa)) static unsigned fibonacci(unsigned n) {
  if (n < 2) return n;
  unsigned sum = fibonacci(n - 1) + fibonacci(n - 2);
  sink = sum;
  return sum;
}

__attribute__((noipa)) static void *tally(void *rounds) {
  for (long round = 0; round < (long)rounds; round++) sink = mix(sink);
  fibonacci(12);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  pthread_t other;
  pthread_create(&other, NULL, tally, (void *)100);
  tally((void *)atol(argv[1]));
  return pthread_join(other, NULL);
}
