// A deep stack whose outer callers keep changing. The innermost function is `in_a` exactly when the outer ones are
// `outer_a;middle_a`, and likewise for b, so each sample shows whether its stack is true.
//
// Usage: callers SHAPE MICROSECONDS_IN_A MICROSECONDS_IN_B TOTAL_MILLISECONDS
#include <alloca.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noipa))

#ifndef DEPTH
#define DEPTH 60
#endif

enum { PAD = 2000 };

static volatile long sink;
// These are not arguments, so that nothing in the deep frames tells the two ways apart.
static void (*volatile innermost)(void);
static volatile long until;
static volatile int extra, depth_in_b = DEPTH;

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

#define SPIN do for (int n = 0; n < 2000; n++) sink += n; while (now() < until)
APART static void in_a(void) { SPIN; }
APART static void in_b(void) { SPIN; }

APART static void descend(int depth) {
  volatile char pad[PAD];
  pad[0] = 1;
  if (depth > 0) descend(depth - 1); else innermost();
  sink += pad[0];
}

APART static void middle_a(void) { descend(DEPTH); sink++; }
APART static void middle_b(void) { descend(depth_in_b); sink++; }
APART static void outer_a(void) { *(volatile char *)alloca(extra + 1) = 1; middle_a(); sink++; }
APART static void outer_b(void) { *(volatile char *)alloca(extra + 1) = 1; middle_b(); sink++; }

int main(int count, char **arguments) {
  if (count != 5) return 2;
  // same: both ways have the same frames at the same addresses. shifted: they lie elsewhere each time.
  // shallow: b leaves the dead frames of a in place.
  const char *shape = arguments[1];
  long in_each[] = {atol(arguments[2]), atol(arguments[3])};
  if (!strcmp(shape, "shallow")) depth_in_b = 0;
  for (long turn = 0, end = now() + 1000 * atol(arguments[4]); now() < end; turn++) {
    if (!strcmp(shape, "shifted")) extra = rand() % 30000;
    until = now() + in_each[turn % 2];
    innermost = turn % 2 ? in_b : in_a;
    (turn % 2 ? outer_b : outer_a)();
  }
  return 0;
}
