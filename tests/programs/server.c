// A server that never ends. A request takes about 6 ms, and one in a hundred also needs a lock that is held for 40 ms.
#include <pthread.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_stale, is_locked;
static volatile long sink;

static long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *refresh_cache(void *unused) {
  for (;;) {
    sem_wait(&is_stale);
    pthread_mutex_lock(&cache);
    sem_post(&is_locked);
    usleep(40000);
    pthread_mutex_unlock(&cache);
  }
  return unused;
}

KEPT void render(void) {
  for (long start = microseconds(); microseconds() - start < 3000;)
    for (int step = 0; step < 1000; step++) sink += step;
}

KEPT void ask_backend(void) {
  usleep(3000);
  sink++;
}

KEPT void lock_cache(void) {
  pthread_mutex_lock(&cache);
  pthread_mutex_unlock(&cache);
  sink++;
}

KEPT void handle_request(long number) {
  ask_backend();
  if (number % 100 == 99) {
    sem_post(&is_stale);
    sem_wait(&is_locked);
    lock_cache();
  }
  render();
  sink++;
}

int main(void) {
  pthread_t refresher;
  sem_init(&is_stale, 0, 0);
  sem_init(&is_locked, 0, 0);
  pthread_create(&refresher, NULL, refresh_cache, NULL);
  for (long number = 0;; number++) handle_request(number);
}
