// `marks COUNT PAUSE` writes that many numbered markers to ftrace, and sleeps PAUSE milliseconds after each 200.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int marker = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
  for (int n = 0; argc == 3 && n < atoi(argv[1]); n++) {
    char text[32];
    if (write(marker, text, snprintf(text, sizeof text, "marker number %d\n", n)) < 0) return 1;
    if (n % 200 == 199) usleep(1000 * atoi(argv[2]));
  }
  return 0;
}
