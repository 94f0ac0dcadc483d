// Calls of every shape that a probe must pair up. Each is made a known number of times, and some last a known time.
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define KEPT __attribute__((noipa))
#define SEMAPHORE(name) __attribute__((section(".probes"))) volatile unsigned short shop_##name##_semaphore

SEMAPHORE(order__start);
SEMAPHORE(order__done);
SEMAPHORE(restock);

static volatile long sink;
static jmp_buf landing;

static inline __attribute__((always_inline)) void timed_inlined(void) { sink += 3; }

KEPT void timed_recursion(int depth) {
  if (depth > 1) timed_recursion(depth - 1);
  timed_inlined();
}

KEPT void rest(int milliseconds) {
  usleep(1000 * milliseconds);
  sink++;
}

KEPT void timed_tail_call(int milliseconds) { rest(milliseconds); }
KEPT void timed_library_call(int milliseconds) { usleep(1000 * milliseconds); }
KEPT void timed_pointer_call(void (*function)(int)) { function(20); }
KEPT void *timed_copy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }

KEPT long timed_switch(int which, long value) {
  switch (which) {
  case 0: return value + sink;
  case 1: return value * sink;
  case 2: return value ^ sink;
  case 3: return value - sink;
  case 4: return value | sink;
  case 5: return value << (sink & 3);
  case 6: return value >> (sink & 3);
  default: return 0;
  }
}

KEPT void timed_jump(int depth) {
  if (depth == 1) longjmp(landing, 1);
  timed_jump(depth - 1);
  sink++;
}

KEPT void timed_catch(void) {
  if (!setjmp(landing)) timed_jump(3);
  rest(20);
  sink++;
}

static ucontext_t scheduler, coroutine;

KEPT void timed_yield(void) {
  swapcontext(&coroutine, &scheduler);
  sink++;
}

KEPT void timed_resume(void) {
  swapcontext(&scheduler, &coroutine);
  sink++;
}

static void generate(void) {
  for (int turn = 0; turn < 3; turn++) timed_yield();
}

static void run_coroutine(void) {
  static char stack[1 << 16];
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  coroutine.uc_link = &scheduler;
  makecontext(&coroutine, generate, 0);
  for (int turn = 0; turn < 4; turn++) {
    timed_resume();
    rest(10);
  }
}

KEPT void timed_in_parallel(void) { sink++; }

static void *work(void *unused) {
  for (int call = 0; call < 25; call++) {
    timed_in_parallel();
    usleep(100);
  }
  return unused;
}

KEPT void timed_to_the_end(void) { exit(0); }

static void run_threads_and_processes(void) {
  pthread_t threads[2];
  for (int thread = 0; thread < 2; thread++) pthread_create(&threads[thread], NULL, work, NULL);
  for (int thread = 0; thread < 2; thread++) pthread_join(threads[thread], NULL);
  for (int child = 0; child < 6; child++) {
    if (fork() == 0) {
      usleep(10000 * child);
      work(NULL);
      _exit(0);
    }
  }
  while (wait(NULL) > 0) continue;
}

int main(void) {
  char text[2][64] = {"copied"};
  timed_recursion(100);
  timed_tail_call(20);
  timed_library_call(20);
  timed_pointer_call(rest);
  for (int call = 0; call < 70; call++) {
    sink = timed_switch(call % 8, call);
    timed_copy(text[1], text[0], sizeof text[0]);
  }
  for (int call = 0; call < 2; call++) timed_catch();
  for (int order = 0; order < 5; order++) {
    if (shop_order__start_semaphore) STAP_PROBE(shop, order__start);
    rest(5);
    if (shop_order__done_semaphore) STAP_PROBE(shop, order__done);
  }
  STAP_PROBE(shop, restock);
  run_coroutine();
  run_threads_and_processes();
  timed_to_the_end();
}
