// Runs itself, with no arguments, in ways that take its stack away while it is in execve.
//   execs slow           once, from a large process that gets little of its CPU
//   execs plain N        N times. Linked statically, the new code lies where the old did
//   execs overwritten N  N times, with a frame written over, as a parent does once vfork lets it go on
//   execs misled N       the same, but it now holds the return address of another call
//   execs deep N         N times, under a frame that is larger than a sample's copy of the stack
// A number after N is how many variables to pass. The kernel copies them while the old stack is still there, which
// with few of them may be over before a process's first sample.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa, noreturn)) static void replace(char *program, long false_caller) {
  volatile long *frame = __builtin_frame_address(0);
  if (false_caller != 0) frame[1] = false_caller;
  execl(program, program, NULL);
  _exit(1);
}

static void run_slowly(char *program) {
  cpu_set_t one_cpu;
  CPU_ZERO(&one_cpu);
  CPU_SET(sched_getcpu(), &one_cpu);
  sched_setaffinity(0, sizeof one_cpu, &one_cpu);
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(10);
    for (;;) {
    }
  }
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  // Each page is the zero page, so only their tables take memory.
  mmap(NULL, 2L << 30, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_POPULATE, -1, 0);
  setpriority(PRIO_PROCESS, 0, 19);
  replace(program, 0);
}

__attribute__((noipa)) static long caller(void) { return (long)__builtin_return_address(0); }

static int run_often(char *program, int count, const char *mode) {
  long false_caller = 0;
  if (strcmp(mode, "overwritten") == 0) false_caller = 1;
  if (strcmp(mode, "misled") == 0) false_caller = caller();
  for (int run = 0; run < count; run++) {
    if (fork() == 0) replace(program, false_caller);
    int status;
    if (wait(&status) < 0 || status != 0) return 1;
  }
  return 0;
}

__attribute__((noipa)) static int run_deep(char *program, int count) {
  volatile char large[128 << 10];
  memset((char *)large, 0, sizeof large);
  return run_often(program, count, "plain") + large[0];
}

static void set_variables(int count) {
  environ = calloc(count + 1, sizeof *environ);
  for (int index = 0; index < count; index++) environ[index] = "NAME=value";
}

int main(int argc, char **argv) {
  if (argc == 2) run_slowly(argv[0]);
  if (argc == 4) set_variables(atoi(argv[3]));
  if (argc >= 3 && strcmp(argv[1], "deep") == 0) return run_deep(argv[0], atoi(argv[2]));
  if (argc >= 3) return run_often(argv[0], atoi(argv[2]), argv[1]);
  return 0;
}
