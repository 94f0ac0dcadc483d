// Waits for the file `go`, takes 100,000 page faults, and writes the kernel's count of them to the file `faults`.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int main(void) {
  volatile char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct rusage usage;
  fputs("waiting\n", stderr);
  while (access("go", F_OK)) usleep(1000);
  for (int turn = 0; turn < 100000; turn++) {
    *page = 1;
    madvise((void *)page, 4096, MADV_DONTNEED);
  }
  getrusage(RUSAGE_SELF, &usage);
  fprintf(fopen("faults", "w"), "%ld", usage.ru_minflt + usage.ru_majflt);
  return 0;
}
