// For argv[1] seconds, two threads walk down 200,000 different paths of 30 calls. Each function has four callees, so
// paths share about their first nine frames and no more: a hard case for a reader that shares prefixes.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define FOUR(each, name) each(name##0) each(name##1) each(name##2) each(name##3)
#define SIXTEEN(each, name) FOUR(each, name##0) FOUR(each, name##1) FOUR(each, name##2) FOUR(each, name##3)
#define SIXTY_FOUR(each, name) \
  SIXTEEN(each, name##0) SIXTEEN(each, name##1) SIXTEEN(each, name##2) SIXTEEN(each, name##3)
#define MANY(each, name) \
  SIXTY_FOUR(each, name##0) SIXTY_FOUR(each, name##1) SIXTY_FOUR(each, name##2) SIXTY_FOUR(each, name##3)
#define ALL(each) MANY(each, parse_item_) MANY(each, layout_box_) MANY(each, paint_layer_) MANY(each, update_state_)

typedef unsigned long Step(unsigned long path, unsigned own, int depth);
static Step *const steps[1024];

__attribute__((noinline)) static unsigned long work(unsigned long value) {
  for (volatile int turn = 0; turn < 12000; turn++) value = value * 3 + 1;
  return value;
}

#define DEFINE(name)                                                                          \
  static unsigned long name(unsigned long path, unsigned own, int depth) {                    \
    unsigned next = (own * 37 + (path >> 62) * 211 + 5) % 1024;                               \
    return 1 + (depth ? steps[next](path * 6364136223846793005 + 1, next, depth - 1) : work(path)); \
  }
#define LIST(name) name,
ALL(DEFINE)
static Step *const steps[1024] = {ALL(LIST)};

static struct timespec start;

static void *walk(void *seconds) {
  for (unsigned long turn = 0;; turn++) {
    struct timespec now;
    steps[0](turn % 200000 * 0x9e3779b97f4a7c15, 0, 26);
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (now.tv_sec - start.tv_sec - (now.tv_nsec < start.tv_nsec) >= atoi(seconds)) return 0;
  }
}

int main(int argc, char **argv) {
  pthread_t threads[2];
  if (argc != 2) return 2;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, walk, argv[1]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
