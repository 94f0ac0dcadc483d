// Stand-ins for the Android programs that change to an app's user, told apart by name: run-as,
// simpleperf_app_runner, and `zygote PACKAGE start|stop`, which does the activity manager's work.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct package {
  const char *name, *type;
  uid_t uid;
} packages[] = {
    {"com.example.app", "debuggable", 10100},
    {"com.example.release", "profileable", 10101},
    {"com.example.closed", "non_profileable", 10102},
    {"com.example.leaky", "debuggable", 10104},
    {"com.example.service", "profileable", 10103},
};

static const struct package *find(const char *name) {
  for (size_t i = 0; i < sizeof packages / sizeof *packages; i++)
    if (!strcmp(packages[i].name, name)) return &packages[i];
  return NULL;
}

static void become(const struct package *app) {
  char home[128];
  snprintf(home, sizeof home, "/data/data/%s", app->name);
  mkdir(home, 0700);
  if (chown(home, app->uid, app->uid) || setgroups(0, NULL) || setgid(app->uid) || setuid(app->uid) || chdir(home))
    err(1, "cannot become %s", app->name);
}

static int run_as(char **argv) {
  const struct package *app = find(argv[1]);
  if (!app) errx(1, "unknown package: %s", argv[1]);
  if (strcmp(app->type, "debuggable")) errx(1, "package not debuggable: %s", app->name);
  char **command = argv + (strcmp(argv[2], "--user") ? 2 : 4);
  become(app);
  execvp(command[0], command);
  err(1, "exec failed for %s", command[0]);
}

// The app's SELinux domain may write to a file that it inherits, and not to adbd's socket.
static void keep_only_if_file(int fd) {
  struct stat file;
  if (!fstat(fd, &file) && !S_ISREG(file.st_mode)) dup2(open("/dev/null", O_RDONLY), fd);
}

static int app_runner(int argc, char **argv) {
  const struct package *app = find(argv[1]);
  if (!app) errx(1, "failed to find package %s", argv[1]);
  if (!strcmp(argv[2], "--show-app-type")) return puts(app->type) < 0;
  if (strcmp(argv[2], "record") && strcmp(argv[2], "stat")) errx(1, "cmd isn't allowed: %s", argv[2]);
  for (int i = 3; i < argc; i++) {
    if (!strcmp(argv[i], "-a") || !strcmp(argv[i], "-o") || !strcmp(argv[i], "--app"))
      errx(1, "arg isn't allowed: %s", argv[i]);
    int is_announcer = !strcmp(argv[i], "--start_profiling_fd");
    if (!is_announcer && strcmp(argv[i], "--out-fd") && strcmp(argv[i], "--stop-signal-fd")) continue;
    int fd = i + 1 < argc ? atoi(argv[i + 1]) : -1;
    if (fd < 3 || fcntl(fd, F_GETFD) == -1) errx(1, "invalid fd for arg: %s", argv[i]);
    if (is_announcer) keep_only_if_file(fd);
  }
  if (!strcmp(app->type, "non_profileable"))
    errx(1, "package is neither debuggable nor profileable from shell: %s", app->name);
  keep_only_if_file(STDOUT_FILENO);
  keep_only_if_file(STDERR_FILENO);
  become(app);
  char *command[argc + 2];
  command[0] = "/opt/stand-ins/simpleperf";
  command[1] = argv[2];
  command[2] = "--app";
  command[3] = argv[1];
  memcpy(command + 4, argv + 3, (argc - 2) * sizeof *argv);
  execv(command[0], command);
  err(1, "exec failed");
}

static int zygote(char **argv) {
  const struct package *app = find(argv[1]);
  if (!app) errx(1, "unknown package: %s", argv[1]);
  become(app);
  if (!strcmp(argv[2], "stop")) {
    execl("/bin/sh", "sh", "-c", "for pid in $(/system/bin/pidof \"$0\"); do kill -9 $pid; done", app->name, NULL);
    err(1, "sh");
  }
  if (daemon(1, 0)) err(1, "daemon");
  closefrom(3);
  // simpleperf knows an app by its name and by an APK that it has open.
  if (open("/data/app/base.apk", O_RDONLY) < 0) err(1, "base.apk");
  execl("/opt/work", app->name, "-1", "0", NULL);
  err(1, "/opt/work");
}

int main(int argc, char **argv) {
  if (argc < 3) errx(1, "usage: %s PACKAGE ...", argv[0]);
  if (!strcmp(basename(argv[0]), "run-as")) return run_as(argv);
  if (!strcmp(basename(argv[0]), "zygote")) return zygote(argv);
  return app_runner(argc, argv);
}
