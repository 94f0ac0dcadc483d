// Does in software what Intel PT does: single-steps the program argv[1] between each pair of its breakpoints, and
// writes stretch N's addresses to N.addresses and its packets to N.pt. Stretch N has the TSC (N + 1) million.
// The program's mappings go to `maps`.
#include <assert.h>
#include <intel-pt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child;
static struct pt_encoder *encoder;

static void emit(struct pt_packet packet) { assert(pt_enc_next(encoder, &packet) > 0); }

static void emit_address(enum pt_packet_type type, uint64_t address) {
  emit((struct pt_packet){.type = type, .payload.ip = {.ipc = address ? pt_ipc_sext_48 : pt_ipc_suppressed, .ip = address}});
}

// Lets the child go on, and gives where it stops, or 0 if it has ended.
static uint64_t resume(enum __ptrace_request how) {
  struct user_regs_struct registers;
  int status;
  ptrace(how, child, 0, 0);
  waitpid(child, &status, 0);
  return WIFSTOPPED(status) && !ptrace(PTRACE_GETREGS, child, 0, &registers) ? registers.rip : 0;
}

static FILE *create(int stretch, const char *extension) {
  char name[32];
  snprintf(name, sizeof name, "%d.%s", stretch, extension);
  return fopen(name, "w");
}

// Steps up to the next breakpoint, and gives its address.
static uint64_t follow(uint64_t at, FILE *addresses) {
  for (;;) {
    long word = ptrace(PTRACE_PEEKTEXT, child, at, 0);
    unsigned char *start = (unsigned char *)&word, *code = start;
    if (*code == 0xcc) return at;
    fprintf(addresses, "%lx\n", at);
    while (*code == 0xf2 || *code == 0xf3 || *code == 0x3e || *code >> 4 == 4) code++;
    int conditional = *code >> 4 == 7 ? 2 : *code == 0x0f && code[1] >> 4 == 8 ? 6 : 0, operation = code[1] >> 3 & 7;
    uint64_t next = resume(PTRACE_SINGLESTEP), straight = at + (code - start) + conditional;
    if (conditional) emit((struct pt_packet){.type = ppt_tnt_8, .payload.tnt = {.bit_size = 1, .payload = next != straight}});
    if (*code == 0xc3 || (*code == 0xff && (operation == 2 || operation == 4))) emit_address(ppt_tip, next);
    at = next;
  }
}

int main(int argc, char **argv) {
  static uint8_t buffer[1 << 20];
  char copy_maps[64];
  assert(argc == 2);
  if (!(child = fork())) return ptrace(PTRACE_TRACEME, 0, 0, 0) || execv(argv[1], argv + 1);
  waitpid(child, 0, 0);
  snprintf(copy_maps, sizeof copy_maps, "cat /proc/%d/maps >maps", child);
  for (uint64_t stretch = 0, at, size; (at = resume(PTRACE_CONT)); stretch++) {
    encoder = pt_alloc_encoder(&(struct pt_config){.size = sizeof(struct pt_config), .begin = buffer, .end = buffer + sizeof buffer});
    emit((struct pt_packet){.type = ppt_psb});
    emit((struct pt_packet){.type = ppt_tsc, .payload.tsc.tsc = (stretch + 1) * 1000000});
    emit((struct pt_packet){.type = ppt_psbend});
    emit((struct pt_packet){.type = ppt_mode, .payload.mode = {.leaf = pt_mol_exec, .bits.exec.csl = 1}});
    emit_address(ppt_tip_pge, at);
    FILE *addresses = create(stretch, "addresses"), *packets = create(stretch, "pt");
    emit_address(ppt_fup, follow(at, addresses));
    emit_address(ppt_tip_pgd, 0);
    pt_enc_get_offset(encoder, &size);
    assert(fwrite(buffer, size, 1, packets) && !fclose(packets) && !fclose(addresses) && !system(copy_maps));
    resume(PTRACE_CONT);
  }
}
