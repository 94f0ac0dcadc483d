// Serves 30,000 requests, and forgets to free one kind of session. docs/memory.md follows it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

char *volatile latest;

APART void load_index(void) {
  latest = malloc(32 << 20);
  memset(latest, 1, 32 << 20);
  free(latest);
}

APART void parse(int request) {
  for (int field = 0; field < 50; field++) {
    latest = malloc(48);
    snprintf(latest, 48, "%d", request + field);
    free(latest);
  }
}

APART void open_session(int is_guest) {
  latest = calloc(1, 800);
  if (!is_guest) free(latest);
}

int main(int count, char **words) {
  int requests = count > 1 ? atoi(words[1]) : 30000;
  load_index();
  for (int request = 0; request < requests; request++) {
    parse(request);
    open_session(request % 2);
  }
}
