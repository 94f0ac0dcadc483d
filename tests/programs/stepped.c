// Four stretches of calls, loops and indirect jumps, each between two breakpoints, for stepper.c.
#ifdef LIBRARY
long collatz(long n) {
  long steps = 0;
  for (; n > 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}
#else
long collatz(long n);

static long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

int main(void) {
  long (*volatile functions[])(long) = {fibonacci, collatz}, sum = 0;
  for (int stretch = 0; stretch < 4; stretch++) {
    __asm__ volatile("int3");
    sum += functions[stretch % 2](6 + stretch) + collatz(20 + stretch);
    __asm__ volatile("int3");
  }
  return !sum;
}
#endif
