// Stand-in for the su of Android's userdebug builds: `su WHO COMMAND [ARG]...`.
// It works only while /run/phone/allow-su exists, so that tests can also have a phone without root.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc < 3 || (strcmp(argv[1], "0") && strcmp(argv[1], "root"))) {
    fputs("su: invalid uid/gid\n", stderr);
    return 1;
  }
  if (access("/run/phone/allow-su", F_OK) || setgid(0) || setuid(0)) {
    fputs("su: not allowed\n", stderr);
    return 1;
  }
  execvp(argv[2], argv + 2);
  perror("su");
  return 127;
}
