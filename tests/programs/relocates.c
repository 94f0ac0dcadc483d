// Moves the page of its hot function into anonymous memory at the same address, as programs do to get huge pages.
// Usage: relocates MILLISECONDS
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 4096 };

static volatile unsigned sink;

__attribute__((noipa, aligned(PAGE))) static void grind(void) {
  for (unsigned i = 0; i < 1000000; i++) sink += i;
}

int main(int count, char **arguments) {
  char *copy = mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void *text = (void *)grind;
  if (count != 2 || copy == MAP_FAILED) return 2;
  memcpy(copy, text, PAGE);
  if (mprotect(copy, PAGE, PROT_READ | PROT_EXEC)) return 1;
  if (mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text) return 1;
  // This makes the kernel report the new mapping.
  if (mprotect(text, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC)) return 1;
  fputs("moved\n", stderr);
  while (clock() / (CLOCKS_PER_SEC / 1000) < atol(arguments[1])) grind();
  return 0;
}
