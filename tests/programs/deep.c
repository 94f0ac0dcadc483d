// Spends `deep MILLISECONDS` of CPU time under twelve frames of 8 KB, which is more than the kernel copies.
#include <stdlib.h>
#include <time.h>

static volatile unsigned sink;

__attribute__((noipa)) static void spin(long milliseconds) {
  while (clock() / (CLOCKS_PER_SEC / 1000) < milliseconds)
    for (unsigned i = 0; i < 1000000; i++) sink += i;
}

__attribute__((noipa)) static void nest(int depth, long milliseconds) {
  volatile char pad[8000];
  pad[0] = 1;
  if (depth > 1) nest(depth - 1, milliseconds); else spin(milliseconds);
  sink += pad[0];
}

int main(int count, char **arguments) {
  if (count == 2) nest(12, atol(arguments[1]));
  return count != 2;
}
