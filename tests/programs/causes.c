// `causes mutex|realtime|pipe` delays its main thread by about a second, with one planted cause.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t ready;
static volatile unsigned sink;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noipa)) static void compute(double seconds) {
  for (double end = now() + seconds; now() < end;)
    for (int i = 0; i < 20000; i++) sink += i;
}

__attribute__((noipa)) static void *sleep_under_lock(void *unused) {
  prctl(PR_SET_NAME, "holder");
  pthread_mutex_lock(&lock);
  pthread_barrier_wait(&ready);
  for (int i = 0; i < 4; i++) usleep(250000);
  pthread_mutex_unlock(&lock);
  return unused;
}

__attribute__((noipa)) static void wait_for_lock(void) {
  pthread_t holder;
  pthread_create(&holder, NULL, sleep_under_lock, NULL);
  pthread_barrier_wait(&ready);
  pthread_mutex_lock(&lock);
  pthread_join(holder, NULL);
}

// The kernel lets real-time threads have 0.95 s of each second.
__attribute__((noipa)) static void *hog_cpu(void *unused) {
  prctl(PR_SET_NAME, "hog");
  pthread_barrier_wait(&ready);
  usleep(20000);
  if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 10})) _exit(1);
  compute(0.9);
  return unused;
}

__attribute__((noipa)) static void wait_for_cpu(void) {
  cpu_set_t first;
  CPU_ZERO(&first);
  CPU_SET(0, &first);
  sched_setaffinity(0, sizeof first, &first);
  pthread_t hog;
  pthread_create(&hog, NULL, hog_cpu, NULL);
  pthread_barrier_wait(&ready);
  compute(0.2);
  pthread_join(hog, NULL);
}

__attribute__((noipa)) static void prepare_reply(int fd) {
  prctl(PR_SET_NAME, "server");
  compute(1);
  _exit(write(fd, "", 1) != 1);
}

__attribute__((noipa)) static void wait_for_reply(void) {
  int ends[2];
  char reply;
  if (pipe(ends)) _exit(1);
  if (!fork()) prepare_reply(ends[1]);
  if (read(ends[0], &reply, 1) != 1) _exit(1);
  wait(NULL);
  sink++;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  pthread_barrier_init(&ready, NULL, 2);
  compute(0.1);
  if (!strcmp(argv[1], "mutex")) wait_for_lock();
  if (!strcmp(argv[1], "realtime")) wait_for_cpu();
  if (!strcmp(argv[1], "pipe")) wait_for_reply();
  return 0;
}
