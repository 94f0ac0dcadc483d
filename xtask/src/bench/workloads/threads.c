// `threads busy N` keeps N threads computing for four seconds. `threads switching N` has two threads on one CPU take
// turns for as long, with N switches a second while nothing records them. Both print how much got done.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static _Atomic long rounds;
static sem_t turns[2];
static long turn_ns;

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

__attribute__((noipa)) static void compute(long nanoseconds) {
  for (long end = now() + nanoseconds; now() < end;) {
  }
  rounds++;
}

static void *stay_busy(void *unused) {
  for (;;) compute(1000000);
  return unused;
}

static void *take_turns(void *own) {
  for (;;) {
    sem_wait(own);
    compute(turn_ns);
    sem_post(own == turns ? turns + 1 : turns);
  }
  return own;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  pthread_t thread;
  if (!strcmp(argv[1], "busy")) {
    for (int i = 0; i < atoi(argv[2]); i++) pthread_create(&thread, NULL, stay_busy, NULL);
  } else {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    // A batch thread that is woken does not preempt its waker, so each turn is one switch.
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    turn_ns = 1000000000 / atol(argv[2]);
    for (int i = 0; i < 2; i++) sem_init(turns + i, 0, i);
    for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, take_turns, turns + i);
  }
  sleep(4);
  printf("%ld\n", rounds);
}
