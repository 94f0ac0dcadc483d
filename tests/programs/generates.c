// Runs code that it generated, and names it in a perf map.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void) {
  char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
  // dec %rdi; jnz back to that; ret
  memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6);
  sprintf(path, "/tmp/perf-%d.map", getpid());
  dprintf(fileno(fopen(path, "w")), "%lx 6 generated_loop\n", (long)code);
  ((void (*)(long))code)(1500000000);
}
