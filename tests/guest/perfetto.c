// Stands before the real `perfetto`, and refuses what Android's would: for SELinux's sake, or for its version's.
// Executing it changes the SELinux domain, for which user ids stand in here. A copy of it stays in the shell's domain.
#define _GNU_SOURCE
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { ANDROID_9 = 28, ANDROID_10, ANDROID_11, ANDROID_13 = 33, ANDROID_14, ANDROID_17 = 37 };
enum { VARINT = 0, BYTES = 2 };
enum { CONFIG_DATA_SOURCES = 2, CONFIG_WRITE_INTO_FILE = 8, ENTRY_CONFIG = 1, SOURCE_FTRACE_CONFIG = 100 };
enum { PERFETTO_ID = 2999 };

static const char folder[] = "/data/misc/perfetto-traces/";

struct message {
  const unsigned char *at, *end;
};

struct field {
  uint64_t number, value;
  struct message bytes;
};

static void fail(const char *text) {
  fprintf(stderr, "perfetto_cmd.cc %s\n", text);
  exit(1);
}

static int read_number(const char *path, int otherwise) {
  FILE *file = fopen(path, "re");
  int number;
  return file && fscanf(file, "%d", &number) == 1 ? number : otherwise;
}

static uint64_t take_varint(struct message *from) {
  uint64_t value = 0;
  for (int shift = 0; from->at < from->end && shift < 64; shift += 7) {
    value |= (uint64_t)(*from->at & 127) << shift;
    if (*from->at++ < 128) break;
  }
  return value;
}

// Gives 0 at the end, and at what is neither a number nor bytes.
static int take_field(struct message *from, struct field *field) {
  uint64_t key = take_varint(from);
  field->number = key >> 3;
  field->value = take_varint(from);
  field->bytes = (struct message){from->at, from->at};
  if ((key & 7) == VARINT) return key != 0;
  if ((key & 7) != BYTES || field->value > (uint64_t)(from->end - from->at)) return 0;
  from->at += field->value;
  field->bytes.end = from->at;
  return 1;
}

// A field's last value, which is the one that counts.
static struct field last(struct message message, uint64_t number) {
  struct field found = {0};
  for (struct field field; take_field(&message, &field);)
    if (field.number == number) found = field;
  return found;
}

// Android 9 takes no `SYSTEM/EVENT` and no pattern. Its service says so only in the log, and traces nothing.
static void check_names(struct message config) {
  for (struct field entry; take_field(&config, &entry);) {
    if (entry.number != CONFIG_DATA_SOURCES) continue;
    struct message ftrace = last(last(entry.bytes, ENTRY_CONFIG).bytes, SOURCE_FTRACE_CONFIG).bytes;
    for (struct field name; take_field(&ftrace, &name);)
      for (const unsigned char *at = name.bytes.at; at < name.bytes.end; at++)
        if (*at && strchr("/*:", *at)) fail("Bad event name");
  }
}

static int has_type(int fd, mode_t type) {
  struct stat file;
  return !fstat(fd, &file) && (file.st_mode & S_IFMT) == type;
}

// Reads standard input, and puts a copy in its place.
static struct message read_config(void) {
  static unsigned char config[1 << 16];
  size_t size = fread(config, 1, sizeof config, stdin);
  int copy = memfd_create("config", MFD_CLOEXEC);
  if (pwrite(copy, config, size, 0) < 0 || dup2(copy, STDIN_FILENO) < 0) fail("cannot keep the config");
  return (struct message){config, config + size};
}

// Before Android 11, a property starts the service, which takes a moment.
static void require_service(int sdk) {
  const char *property = "/run/phone/prop.persist.traced.enable";
  struct stat file;
  if (sdk >= ANDROID_11 || (read_number(property, 0) && !stat(property, &file) && time(NULL) > file.st_mtime + 1)) return;
  fail(sdk == ANDROID_9 ? "Disconnected from the Perfetto traced service"
                        : "Could not connect to the traced socket /dev/socket/traced_consumer.");
}

// The client opens the output. With `write_into_file`, the service writes to it.
static void check_output(const char *output, int sdk, int is_confined, int is_for_service) {
  int is_stdout = sdk >= ANDROID_10 && !strcmp(output, "-");
  int is_in_folder = !strncmp(output, folder, strlen(folder));
  int client_may = is_confined ? is_in_folder : !is_in_folder && strcmp(output, "-");
  if (is_stdout) client_may = !is_confined || !has_type(STDOUT_FILENO, S_IFREG);
  if (!client_may) fail("Failed to open the output file: Permission denied");
  int service_may = is_stdout ? has_type(STDOUT_FILENO, S_IFIFO) : is_in_folder;
  if (is_for_service && !service_may) fail("The TraceConfig had write_into_file==true but no fd was passed");
  if (!is_in_folder || sdk >= ANDROID_11) return;
  // The shell may only read this file. The folder is sticky.
  int fd = open(output, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0);
  if (fd < 0 || fchown(fd, 0, PERFETTO_ID) || fchmod(fd, 0664)) fail("cannot make the output file");
}

static void enter_domain(int sdk) {
  gid_t group = PERFETTO_ID;
  // On Android 9, the shell may not signal it.
  uid_t uid = sdk == ANDROID_9 && getuid() ? PERFETTO_ID : getuid();
  if (setgroups(1, &group) || setuid(uid)) fail("cannot enter the domain");
}

static void usage(int sdk) {
  fprintf(stderr, "Usage: perfetto --config --out%s%s%s%s\n", sdk >= ANDROID_10 ? " --txt" : "",
          sdk >= ANDROID_11 ? " --query" : "", sdk >= ANDROID_13 ? " --background-wait" : "",
          sdk >= ANDROID_17 ? " --notify-fd FD" : "");
  exit(1);
}

int main(int argc, char **argv) {
  // Each long option's value is the first version that has it.
  static const struct option options[] = {{"txt", 0, 0, ANDROID_10},
                                          {"query", 0, 0, ANDROID_11},
                                          {"background-wait", 0, 0, ANDROID_13},
                                          {"notify-fd", 1, 0, ANDROID_17},
                                          {0, 0, 0, 0}};
  char self[256] = "";
  int is_confined = readlink("/proc/self/exe", self, sizeof self - 1) > 0 && !strcmp(self, "/opt/stand-ins/perfetto");
  int sdk = read_number("/run/phone/sdk", ANDROID_14);
  const char *output = NULL, *config_path = NULL;
  for (int option; (option = getopt_long(argc, argv, "c:o:", options, NULL)) != -1;) {
    if (option == 'c') config_path = optarg;
    else if (option == 'o') output = optarg;
    else if (option == '?' || option > sdk) usage(sdk);
  }
  require_service(sdk);
  if (config_path) {
    // SELinux denies it the shell's files, inherited ones too.
    if (is_confined && strcmp(config_path, "-")) fail("Could not open the config: Permission denied");
    if (is_confined && has_type(STDIN_FILENO, S_IFREG)) fail("The TraceConfig is empty");
    struct message config = read_config();
    if (sdk == ANDROID_9) check_names(config);
    if (output) check_output(output, sdk, is_confined, last(config, CONFIG_WRITE_INTO_FILE).value != 0);
  }
  if (is_confined) enter_domain(sdk);
  if (sdk == ANDROID_9) {
    // Only SIGINT makes it finish the trace.
    sigset_t unheeded;
    sigemptyset(&unheeded);
    sigaddset(&unheeded, SIGTERM);
    sigprocmask(SIG_BLOCK, &unheeded, NULL);
  }
  execv("/usr/bin/perfetto", argv);
  fail("cannot run the real perfetto");
}
