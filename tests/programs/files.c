// Moves known numbers of bytes through descriptors that are opened, copied, inherited and used again.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char block[1000];

__attribute__((noipa)) int save(int file, int blocks) {
  int failures = 0;
  while (blocks--) failures += write(file, block, sizeof block) != sizeof block;
  return failures;
}

static int use_files(void) {
  mkdir("/run/files", 0700);
  int failures = chdir("/run/files") + (open("missing", O_RDONLY) != -1);
  int first = open("first one", O_CREAT | O_RDWR | O_TRUNC, 0600);
  failures += save(first, 3);
  int copy = dup(first);
  close(first);
  // This gets the number that the first had.
  int second = openat(open(".", O_RDONLY), "second", O_CREAT | O_RDWR | O_TRUNC, 0600);
  if (fork() == 0) _exit(save(copy, 2));
  wait(NULL);
  off_t start = 0;
  failures += sendfile(second, copy, &start, 700) != 700;
  return failures + unlink("first one") + unlink("second") + rmdir("/run/files");
}

static int use_sockets(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(4711), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  int failures = bind(listener, (struct sockaddr *)&address, sizeof address) + listen(listener, 1);
  int client = socket(AF_INET, SOCK_STREAM, 0);
  failures += connect(client, (struct sockaddr *)&address, sizeof address);
  int server = accept(listener, NULL, NULL);
  failures += save(client, 1) + (recv(server, block, 10, MSG_PEEK) != 10);
  return failures + (recv(server, block, sizeof block, MSG_WAITALL) != sizeof block);
}

int main(void) { return use_files() || use_sockets() || save(open("/run", O_TMPFILE | O_WRONLY, 0600), 2); }
