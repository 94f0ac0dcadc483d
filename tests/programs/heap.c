// Each function holds a number of bytes that only it has. The argument says which to call.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

#define APART __attribute__((noinline, noclone))

void *volatile kept;
volatile size_t too_much = SIZE_MAX / 2 - 4096;

APART void by_malloc(void) { kept = malloc(101); }
APART void by_calloc(void) { kept = calloc(2, 51); }
APART void by_realloc(void) { kept = realloc(kept = malloc(7), 103); }
APART void by_reallocarray(void) { kept = reallocarray(NULL, 2, 52); }
APART void by_aligned_alloc(void) { kept = aligned_alloc(64, 128); }
APART void by_memalign(void) { kept = memalign(64, 106); }
APART void by_posix_memalign(void) { kept = posix_memalign((void **)&kept, 64, 107) ? NULL : kept; }
APART void by_strdup(const char *text) { kept = strdup(text); }
APART void by_failed_realloc(void) {
  kept = malloc(109);
  if (realloc(kept, too_much)) abort();
}
APART int by_callback(const void *a, const void *b) {
  kept = malloc(110);
  return a < b;
}
APART void by_handler(int signal) { kept = malloc(111 + signal - SIGUSR1); }
APART void by_recursion(int depth) {
  volatile char frame[40] = {0};
  if (depth) by_recursion(depth - 1);
  else kept = malloc(112);
  frame[1] = frame[0];
}
APART void *by_thread(void *unused) {
  kept = malloc(113);
  return unused;
}

APART void family(void) {
  int pair[2] = {0};
  pthread_t thread;
  by_malloc();
  by_calloc();
  by_realloc();
  by_reallocarray();
  by_aligned_alloc();
  by_memalign();
  by_posix_memalign();
  by_strdup("seven  ");
  by_failed_realloc();
  qsort(pair, 2, sizeof *pair, by_callback);
  signal(SIGUSR1, by_handler);
  raise(SIGUSR1);
  by_recursion(1000);
  pthread_create(&thread, NULL, by_thread, NULL);
  pthread_join(thread, NULL);
}

enum { THREADS = 8, ROUNDS = 50000, SLOTS = 64 };
void *slots[SLOTS];

// Most blocks are freed by another thread.
APART void *pass_on(void *unused) {
  for (int round = 0; round < ROUNDS; round++) {
    free(__atomic_exchange_n(&slots[round % SLOTS], malloc(40), __ATOMIC_ACQ_REL));
  }
  return unused;
}

APART void threads(void) {
  pthread_t all[THREADS];
  for (int at = 0; at < THREADS; at++) pthread_create(&all[at], NULL, pass_on, NULL);
  for (int at = 0; at < THREADS; at++) pthread_join(all[at], NULL);
}

// The heap stays at 1,000,000 bytes, while its blocks come and go.
APART void level(void) {
  static void *blocks[1000];
  for (int round = 0; round < 2000000; round++) {
    free(blocks[round % 1000]);
    blocks[round % 1000] = malloc(1000);
  }
}

// The heap is largest for a moment, long after it is first filled.
APART void spike(void) {
  static void *blocks[40000];
  for (int at = 0; at < 40000; at++) blocks[at] = malloc(500);
  for (int at = 0; at < 40000; at++) free(blocks[at]);
}

APART void fork_with_no_descriptor(void) {
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
  if (!fork()) _exit(0);
  wait(NULL);
}

APART void before_fork(void) { kept = malloc(201); }
APART void in_child(void) { kept = malloc(202); }
APART void before_exec(void) { kept = malloc(203); }
APART void after_exec(void) { kept = malloc(204); }

APART void processes(char *own) {
  char *words[] = {own, "after-exec", NULL}, *no_variables[] = {NULL};
  before_fork();
  if (!fork()) {
    free(kept);
    in_child();
    _exit(0);
  }
  wait(NULL);
  if (!fork()) {
    before_exec();
    execve("/absent", words, no_variables);
    execve(own, words, no_variables);
  }
  wait(NULL);
  posix_spawn(NULL, own, NULL, NULL, words, no_variables);
  wait(NULL);
}

enum { PAGE = 64 << 10, USABLE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

APART void map_and_cut(void) {
  char *start = mmap(NULL, 10 * PAGE, USABLE, ANONYMOUS, -1, 0);
  munmap(start + 2 * PAGE, 3 * PAGE);
  kept = start;
}
APART void reserve_and_commit(void) {
  char *start = mmap(NULL, 1000 * PAGE, PROT_NONE, ANONYMOUS, -1, 0);
  mprotect(start + PAGE, 2 * PAGE, USABLE);
  mprotect(start + 2 * PAGE, 2 * PAGE, USABLE);
  kept = start;
}
APART void remap(void) { kept = mremap(mmap(NULL, PAGE, USABLE, ANONYMOUS, -1, 0), PAGE, 5 * PAGE, MREMAP_MAYMOVE); }
APART void large_block(void) { kept = malloc(100 * PAGE); }

APART void early(void) { kept = malloc(301); }
APART void late(void) { kept = malloc(302); }

#ifdef __GLIBC__
APART void in_coroutine(void) { kept = malloc(401); }

// Its stack ends at a page that cannot be read.
APART void coroutine(void) {
  static ucontext_t outer, inner;
  char *stack = mmap(NULL, 2 * PAGE, USABLE, ANONYMOUS, -1, 0);
  mprotect(stack + PAGE, PAGE, PROT_NONE);
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = PAGE};
  inner.uc_link = &outer;
  makecontext(&inner, in_coroutine, 0);
  swapcontext(&outer, &inner);
}
#endif

APART void load(char **paths) {
  for (; *paths; paths++) {
    void *library = dlopen(*paths, RTLD_NOW);
    ((void (*)(void))dlsym(library, "enter"))();
    dlclose(library);
  }
}

int main(int count, char **words) {
  const char *what = count > 1 ? words[1] : "";
  if (errno || dlerror()) return 9;
  if (!strcmp(what, "family")) family();
  if (!strcmp(what, "threads")) threads();
  if (!strcmp(what, "level")) level();
  if (!strcmp(what, "spike")) level(), spike();
  if (!strcmp(what, "no-descriptor")) fork_with_no_descriptor();
  if (!strcmp(what, "daemon") && !fork()) sleep(1);
  if (!strcmp(what, "stopping")) kill(atoi(words[2]), SIGSTOP), threads(), kill(atoi(words[2]), SIGCONT);
  if (!strcmp(what, "processes")) processes(words[0]);
  if (!strcmp(what, "after-exec")) after_exec();
  if (!strcmp(what, "killed")) by_malloc(), raise(SIGKILL);
  if (!strcmp(what, "mappings")) map_and_cut(), reserve_and_commit(), remap(), large_block();
  if (!strcmp(what, "phases")) early(), sleep(1), late();
  if (!strcmp(what, "load")) load(words + 2);
#ifdef __GLIBC__
  if (!strcmp(what, "coroutine")) coroutine();
#endif
  return 0;
}
