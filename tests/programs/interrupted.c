// Does varied work in the C library, and at each of argv[1] timer signals writes what a profiler would have copied:
// the program counter, 32 registers by DWARF number, and the stack's size, all in 64 bits, and then the stack.
#define _GNU_SOURCE
#include <fnmatch.h>
#include <math.h>
#include <regex.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static char *top;
static volatile long left, sink;

static void copy_registers(const mcontext_t *context, uint64_t *pc, uint64_t *registers, char **sp) {
#if defined __x86_64__
  static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  for (int n = 0; n < 16; n++) registers[n] = context->gregs[order[n]];
  *pc = context->gregs[REG_RIP];
  *sp = (char *)registers[7];
#elif defined __aarch64__
  memcpy(registers, context->regs, sizeof context->regs);
  registers[31] = context->sp;
  *pc = context->pc;
  *sp = (char *)context->sp;
#else
  unsigned long own[16];
  memcpy(own, (const char *)context + 3 * sizeof(long), sizeof own);
  for (int n = 0; n < 16; n++) registers[n] = own[n];
  *pc = own[15];
  *sp = (char *)own[13];
#endif
}

static void handler(int signal, siginfo_t *info, void *context) {
  uint64_t header[34] = {0};
  char *sp;
  (void)signal, (void)info;
  copy_registers(&((ucontext_t *)context)->uc_mcontext, header, header + 1, &sp);
  header[33] = top - sp;
  if (write(1, header, sizeof header) < 0 || write(1, sp, top - sp) < 0 || --left == 0) _exit(0);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200 + left % 97}, 0);
}

static int by_text(const void *one, const void *other) { return strverscmp(*(char **)one, *(char **)other); }

__attribute__((noipa)) static long variable(int size, int depth) {
  char bytes[size];
  memset(bytes, depth, size);
  return depth ? variable(size + 8, depth - 1) + bytes[size / 2] : 0;
}

__attribute__((noipa)) static double large(double value) {
  char text[6000];
  snprintf(text, sizeof text, "%.30g %a %d %s", value, value, (int)value, "text");
  return strtod(text, 0) + sin(value) * pow(value, 0.3);
}

__attribute__((noipa)) static void work(int round) {
  char *words[20], date[64];
  regex_t pattern;
  for (int n = 0; n < 20; n++) sink += asprintf(&words[n], "item%ld.%d", random() % 1000, n);
  qsort(words, 20, sizeof *words, by_text);
  regcomp(&pattern, "^(it|em)+[0-9]{1,3}\\.1", REG_EXTENDED);
  for (int n = 0; n < 20; n++) {
    int number;
    sink += regexec(&pattern, words[n], 0, 0, 0) + fnmatch("*m[1-5]*.?", words[n], 0);
    sink += sscanf(words[n], "item%d", &number) + (long)large(round + n + 0.1);
    free(words[n]);
  }
  regfree(&pattern);
  sink += strftime(date, sizeof date, "%c %j", gmtime(&(time_t){round * 99991L})) + variable(24, 30);
}

int main(int count, char **arguments) {
  left = count > 1 ? atol(arguments[1]) : 1;
  top = (char *)arguments;
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, 0);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, 0);
  for (int round = 0;; round++) work(round);
}
