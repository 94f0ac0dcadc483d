// The program in examples/capture. It uses no library, so that the capture holds nothing but this project's own code.
#define SEPARATE __attribute__((noinline))

static volatile unsigned sink;

static inline void measure(int words) {
  for (int i = 0; i < words; i++) sink += i / 3;
}

SEPARATE static void checksum(int rounds) {
  for (int i = 0; i < rounds; i++) sink = (sink + i) * 0x2c1b3c6d;
}

SEPARATE static void tokenize(void) {
  for (int i = 0; i < 150000; i++) sink += i % 7;
}

SEPARATE static void parse(int depth) {
  tokenize();
  if (depth) parse(depth - 1);
  sink++;
}

SEPARATE static void layout(void) {
  measure(200000);
  checksum(100000);
  sink++;
}

SEPARATE static void paint(void) {
  layout();
  checksum(400000);
  sink++;
}

SEPARATE static void wait_for_frame(void) {
  long time[2] = {0, 4000000}, call = 35; // nanosleep on x86-64
  __asm__ volatile("syscall" : "+a"(call) : "D"(time), "S"(0) : "rcx", "r11", "memory");
}

SEPARATE int main(void) {
  for (;;) {
    parse(2);
    paint();
    wait_for_frame();
  }
}

__asm__(".globl _start\n.type _start, @function\n_start:\n.cfi_startproc\n.cfi_undefined rip\ncall main\n"
        ".cfi_endproc\n.size _start, . - _start");
