// Spends CPU time in known places: `work STEADY HOT`, each in milliseconds. A negative time never ends.
#include <stdlib.h>
#include <time.h>

static volatile unsigned sink;

__attribute__((always_inline)) static inline void churn(void) {
  for (int i = 0; i < 200000; i++) sink += i;
}

static long milliseconds(void) { return clock() / (CLOCKS_PER_SEC / 1000); }

__attribute__((noipa)) static void steady(long time) {
  for (long end = milliseconds() + time; time < 0 || milliseconds() < end;) churn();
}

__attribute__((noipa)) static void hot(long time) {
  for (long end = milliseconds() + time; milliseconds() < end;) churn();
  sink++;
}

__attribute__((noipa)) static void middle(char **argv) {
  steady(atol(argv[1]));
  hot(atol(argv[2]));
  sink++;
}

int main(int argc, char **argv) {
  if (argc == 3) middle(argv);
  return argc != 3;
}
