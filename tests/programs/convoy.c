// A server for two seconds: four clients queue for one lock, beside a timer thread and a pool that has no work.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t jobs;
static volatile unsigned sink;

__attribute__((noipa)) static void take_turn(void) {
  pthread_mutex_lock(&lock);
  sink++;
}

static void *client(void *unused) {
  for (;;) {
    take_turn();
    usleep(20000);
    pthread_mutex_unlock(&lock);
    usleep(5000);
  }
  return unused;
}

__attribute__((noipa)) static void *tick(void *unused) {
  for (;;) usleep(300000);
  return unused;
}

__attribute__((noipa)) static void *await_job(void *unused) {
  for (;;) sem_wait(&jobs);
  return unused;
}

__attribute__((noipa)) static void pace_clients(void) {
  for (int i = 0; i < 10; i++) usleep(200000);
}

int main(void) {
  pthread_t thread;
  sem_init(&jobs, 0, 0);
  pthread_create(&thread, NULL, tick, NULL);
  for (int i = 0; i < 4; i++) {
    pthread_create(&thread, NULL, await_job, NULL);
    pthread_create(&thread, NULL, client, NULL);
  }
  pace_clients();
  return 0;
}
