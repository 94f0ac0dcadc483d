// Faults at the end of a chain of frames of different shapes, and prints what a profiler would have copied there:
// a line of registers, then a line of the stack's 64-bit words. With an argument, it faults again in the handler.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __arm__
enum { FIRST = 3, COUNT = 16, SP = 13 };
#else
enum { FIRST = 1, COUNT = 33, SP = 31 };
#endif

static int *volatile nowhere;
static char *top;
static volatile int again;

__attribute__((noipa)) static int leaf(const void *kept) {
  return *nowhere + (kept != 0);
}

__attribute__((noipa)) static int variable(int size) {
  char bytes[size];
  memset(bytes, 1, size);
  return leaf(bytes) + 1;
}

__attribute__((noipa)) static double floating(double a, double b) {
  return variable(40) * a + b;
}

__attribute__((noipa)) static int large(int a, int b, int c) {
  char bytes[3000] = {1};
  int result = (int)floating(a, b) * a + b * c;
  return result + leaf(bytes);
}

static void handler(int signal, siginfo_t *info, void *context) {
  if (again-- > 0) _exit(leaf(info) + signal);
  unsigned long registers[FIRST + COUNT];
  memcpy(registers, &((ucontext_t *)context)->uc_mcontext, sizeof registers);
  for (int n = 0; n < COUNT; n++) printf("%lu ", registers[FIRST + n]);
  puts("");
  for (char *at = (char *)registers[FIRST + SP]; at < top; at += 8) {
    uint64_t word;
    memcpy(&word, at, 8);
    printf("%llu ", (unsigned long long)word);
  }
  fflush(stdout);
  _exit(0);
}

int main(int count, char **arguments) {
  again = count - 1;
  top = (char *)arguments;
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_NODEFER}, 0);
  return large(count, 2, 3) + 1;
}
