// Stand-in for Android's `perfetto` command and its service, with the command's refusals and messages, and with those
// of SELinux. It keeps its config in /run/phone/perfetto.config. The trace has one slice, which lasts as long as it ran.
#define _GNU_SOURCE
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { VARINT = 0, BYTES = 2 };
enum { CONFIG_BUFFERS = 1, CONFIG_DURATION_MS = 3 };
enum { TRACE_PACKET = 1, PACKET_FTRACE_EVENTS = 1, PACKET_SEQUENCE_ID = 10, BUNDLE_CPU = 1, BUNDLE_EVENT = 2 };
enum { EVENT_TIMESTAMP = 1, EVENT_PID = 2, EVENT_PRINT = 3, PRINT_BUF = 2 };

struct message {
  unsigned char bytes[256];
  size_t size;
};

static void fail(const char *text) {
  fprintf(stderr, "perfetto_cmd.cc %s\n", text);
  exit(1);
}

static int property(const char *name) {
  char command[128], value[32] = "";
  snprintf(command, sizeof command, "getprop %s", name);
  FILE *output = popen(command, "r");
  if (!output || !fgets(value, sizeof value, output) || pclose(output)) fail("cannot run getprop");
  return atoi(value);
}

static void put_varint(struct message *to, uint64_t value) {
  for (; value > 127; value >>= 7) to->bytes[to->size++] = value | 128;
  to->bytes[to->size++] = value;
}

static void put_number(struct message *to, int field, uint64_t value) {
  put_varint(to, field << 3 | VARINT);
  put_varint(to, value);
}

static void put_bytes(struct message *to, int field, const void *bytes, size_t size) {
  put_varint(to, field << 3 | BYTES);
  put_varint(to, size);
  memcpy(to->bytes + to->size, bytes, size);
  to->size += size;
}

static void write_marker(int fd, const char *text) {
  struct message print = {0}, event = {0}, bundle = {0}, packet = {0}, trace = {0};
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  put_bytes(&print, PRINT_BUF, text, strlen(text));
  put_number(&event, EVENT_TIMESTAMP, now.tv_sec * 1000000000ull + now.tv_nsec);
  put_number(&event, EVENT_PID, 1);
  put_bytes(&event, EVENT_PRINT, print.bytes, print.size);
  put_number(&bundle, BUNDLE_CPU, 0);
  put_bytes(&bundle, BUNDLE_EVENT, event.bytes, event.size);
  put_bytes(&packet, PACKET_FTRACE_EVENTS, bundle.bytes, bundle.size);
  put_number(&packet, PACKET_SEQUENCE_ID, 2);
  put_bytes(&trace, TRACE_PACKET, packet.bytes, packet.size);
  if (write(fd, trace.bytes, trace.size) < 0) fail("Failed to write packets");
}

static uint64_t take_varint(const unsigned char **at, const unsigned char *end) {
  uint64_t value = 0;
  for (int shift = 0; *at < end && shift < 64; shift += 7) {
    value |= (uint64_t)(**at & 127) << shift;
    if (*(*at)++ < 128) return value;
  }
  fail("The trace config is invalid, bailing out.");
  return 0;
}

// Gives the count of buffers.
static int parse_binary(const unsigned char *at, const unsigned char *end, long *duration_ms) {
  int buffers = 0;
  while (at < end) {
    uint64_t key = take_varint(&at, end), value = take_varint(&at, end);
    int is_bytes = (key & 7) == BYTES;
    if (is_bytes ? value > (uint64_t)(end - at) : (key & 7) != VARINT) fail("The trace config is invalid, bailing out.");
    at += is_bytes ? value : 0;
    buffers += key >> 3 == CONFIG_BUFFERS;
    if (key >> 3 == CONFIG_DURATION_MS) *duration_ms = value;
  }
  return buffers;
}

static int read_config(int is_text, long *duration_ms) {
  static char config[1 << 16];
  struct stat input;
  // SELinux denies it the shell's files, inherited ones too.
  size_t size = !fstat(0, &input) && S_ISREG(input.st_mode) ? 0 : fread(config, 1, sizeof config - 1, stdin);
  if (!size) fail("The TraceConfig is empty");
  unlink("/run/phone/perfetto.config");
  FILE *copy = fopen("/run/phone/perfetto.config", "w");
  if (!copy || fwrite(config, 1, size, copy) != size || fclose(copy)) fail("cannot keep the config");
  if (!is_text) return parse_binary((unsigned char *)config, (unsigned char *)config + size, duration_ms);
  if (config[0] & 128) fail("The trace config is invalid, bailing out.");
  const char *duration = strstr(config, "duration_ms:");
  if (duration) *duration_ms = atol(duration + strlen("duration_ms:"));
  return strstr(config, "buffers") != NULL;
}

static void require_service(int sdk) {
  if (sdk < 30 && !property("persist.traced.enable"))
    fail("Could not connect to the traced socket /dev/socket/traced_consumer. Ensure traced is running or use tracebox.");
}

int main(int argc, char **argv) {
  static const struct option options[] = {
      {"txt", 0, 0, 't'}, {"query", 0, 0, 'q'}, {"help", 0, 0, 'h'}, {"notify-fd", 1, 0, 'n'}, {0, 0, 0, 0}};
  const char *output = NULL, *config = NULL, *folder = "/data/misc/perfetto-traces/";
  int sdk = property("ro.build.version.sdk"), can_notify = sdk >= 36, is_text = 0, notify_fd = -1;
  for (int option; (option = getopt_long(argc, argv, "c:o:", options, NULL)) != -1;) {
    if (option == 'c') config = optarg;
    else if (option == 'o') output = optarg;
    else if (option == 't' && sdk >= 29) is_text = 1;
    else if (option == 'n' && can_notify) notify_fd = atoi(optarg);
    else if (option == 'q') return require_service(sdk), puts("linux.ftrace traced_probes (1)") < 0;
    else fail(can_notify ? "Usage: perfetto --config --out --txt --notify-fd FD" : "Usage: perfetto --config --out");
  }
  if (!config || strcmp(config, "-")) fail("Could not open the config: Permission denied");
  long duration_ms = 0;
  int buffers = read_config(is_text, &duration_ms);
  if (!output) fail("Either --out or --upload is required");
  int fd = strncmp(output, folder, strlen(folder)) ? -1 : open(output, O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (fd < 0) fail("Failed to open the output file: Permission denied");
  require_service(sdk);

  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  sigprocmask(SIG_BLOCK, &stops, NULL);
  fputs("perfetto_cmd.cc Connected to the Perfetto traced service, starting tracing\n", stderr);
  // The real one, too, exits with 0 when the service refuses.
  if (!buffers) return fputs("perfetto_cmd.cc Service error: No buffers configured\n", stderr), unlink(output);
  write_marker(fd, "B|1|stand-in trace\n");
  if (notify_fd >= 0 && (write(notify_fd, "", 1) != 1 || close(notify_fd))) fail("cannot notify");
  struct timespec limit = {duration_ms / 1000, duration_ms % 1000 * 1000000};
  if (sigtimedwait(&stops, NULL, duration_ms ? &limit : NULL) > 0)
    fputs("perfetto_cmd.cc SIGINT/SIGTERM received: disabling tracing.\n", stderr);
  write_marker(fd, "E|1\n");
  fputs("perfetto_cmd.cc Trace written into the output file\n", stderr);
}
