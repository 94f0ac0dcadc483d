//! Which stacks are whole, and that those are true.

use crate::{
    BUILD_WORK,
    agent::{WHOLE, record},
    support::{user::User, *},
};
use std::collections::BTreeSet;

const BUILD_DEEP: &str = "cc -O1 -fomit-frame-pointer -o deep $ROOT/tests/programs/deep.c";

fn whole_deep_stack() -> String {
    format!(";main;{}spin", "nest;".repeat(12))
}

#[test]
fn a_stack_that_is_deeper_than_its_copy_is_whole_for_any_user() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_DEEP);
    for user in [User::Root, User::Ordinary] {
        let folded = sandbox.start_as(user, "tracehost run perf + folded --weight samples -- ./deep 500").finish();
        assert_mostly(&folded.ok().out, &whole_deep_stack());
    }
    assert_mostly(&record(&sandbox, "--keep-stacks -- ./deep 500"), &whole_deep_stack());
}

#[test]
fn with_linux_perf_a_deep_stack_is_cut_and_the_advice_is_the_agent() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_DEEP);
    assert_mostly(&record(&sandbox, "--tool perf -- ./deep 300"), "deep;[truncated];nest;");
    sandbox.run("run report -i c").ends(0, "--tool builtin");
}

#[test]
fn with_no_snapshot_frame_pointers_continue_a_stack_past_its_copy() {
    let sandbox = Sandbox::new();
    sandbox.sh(&BUILD_DEEP.replace("-fomit", "-fno-omit"));
    sandbox.sh("install $ROOT/host/target/agents/x86_64 agent; ./deep 500 &
                ./agent record -e cpu-clock -F 1000 --call-graph dwarf -o p -p $!");
    assert_mostly(&sandbox.run("run folded --weight samples -i p").ok().out, &whole_deep_stack());
}

/// Only `bare` keeps no frame pointer, so their chain passes from it straight to `main`.
const MIXES_FRAME_POINTERS: &str = r#"
#include <time.h>
#define APART __attribute__((noipa))
static volatile unsigned sink;
APART void spin(void) { volatile char pad[70000]; pad[0] = 1; while (clock() < 500000) for (int i = 0; i < 99999; i++) sink++; }
APART __attribute__((optimize("omit-frame-pointer"))) void bare(void) { spin(); sink++; }
APART void skipped(void) { bare(); sink++; }
int main(void) { skipped(); return 0; }"#;

#[test]
fn they_continue_it_only_as_far_as_every_function_keeps_one() {
    let sandbox = Sandbox::new();
    sandbox
        .write("mixed.c", MIXES_FRAME_POINTERS)
        .sh("cc -O1 -fno-omit-frame-pointer -o mixed mixed.c; install $ROOT/host/target/agents/x86_64 agent; ./mixed &
         ./agent record -e cpu-clock -F 1000 --call-graph dwarf -o p -p $!");
    assert_mostly(&sandbox.run("run folded --weight samples -i p").ok().out, "mixed;[truncated];bare;spin");
}

#[track_caller]
fn assert_true_stacks(sandbox: &Sandbox, shape: &str) {
    let folded = record(sandbox, &format!("-- ./callers {shape} 1500"));
    let is_wrong = |line: &&str| {
        let contradicts = |side: &&str| {
            line.contains(&format!(";in_{side}")) && !line.contains(&format!(";main;outer_{side};middle_{side};"))
        };
        !line.contains("[truncated]") && ["a", "b"].iter().any(contradicts)
    };
    let wrong = folded.lines().filter(is_wrong).collect::<Vec<_>>().join("\n");
    let samples = weight(&folded, ";in_");
    assert!(samples > 500 && weight(&wrong, "") * 1000 <= samples, "{shape}, of {samples}: {wrong}");
}

#[test]
fn callers_that_change_every_millisecond_are_never_mixed_up() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O1 -o callers $ROOT/tests/programs/callers.c");
    for shape in ["same 1000 1000", "shifted 1000 1000", "shallow 1000 1000", "same 1900 100", "same 50000 50000"] {
        assert_true_stacks(&sandbox, shape);
    }
}

#[test]
fn nor_are_they_where_the_copy_ends_among_them() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O1 -DDEPTH=24 -o callers $ROOT/tests/programs/callers.c");
    for shape in ["shifted 1000 1000", "shallow 1000 1000"] {
        assert_true_stacks(&sandbox, shape);
    }
}

#[test]
fn a_chain_of_frame_pointers_is_marked_unless_it_reaches_a_root() {
    let sandbox = Sandbox::new();
    sandbox.sh(&BUILD_WORK.replace("-O2", "-O0").replace("-fomit", "-fno-omit"));
    let folded = record(&sandbox, "--call-graph fp -- ./work 300 0");
    assert_mostly(&folded, WHOLE);
    assert!(!folded.lines().any(|line| line.contains(WHOLE) && line.contains("[truncated]")), "{folded}");

    sandbox.sh(BUILD_WORK);
    assert_mostly(&record(&sandbox, "--call-graph fp -- ./work 300 0"), "work;[truncated];");
    sandbox.run("run report -i c").ends(0, "record with --call-graph dwarf");
}

#[test]
fn a_chain_of_frame_pointers_that_ends_in_a_missing_binary_is_marked_until_that_is_given() {
    let sandbox = Sandbox::new();
    sandbox.sh(&(BUILD_WORK.replace("-O2", "-O0").replace("-fomit", "-fno-omit") + " -static"));
    sandbox.sh("perf record -N -e cpu-clock:u -g -o in ./work 300 0 && mkdir kept && mv work kept");
    assert_mostly(&sandbox.run("run folded -i in").ends(0, "not found; give a folder").out, "work;[truncated];");

    let folded = sandbox.run("run folded -i in --symfs kept").ok().out;
    assert_mostly(&folded, WHOLE);
    assert!(!folded.lines().any(|line| line.contains(WHOLE) && line.contains("[truncated]")), "{folded}");
}

/// Runs on a stack that nothing leads back from, and in code that no table describes.
const LOSES_ITS_CALLERS: &str = r#"
static char stack[8192] __attribute__((used));
__asm__(".globl main; .type main, @function; main: jmp adrift; .size main, .-main\n"
        ".type adrift, @function; adrift: lea stack+4096(%rip), %rsp; xor %ebp, %ebp; push %rbp; mov $1500000000, %ecx\n"
        "1: dec %ecx; jnz 1b; xor %edi, %edi; mov $231, %eax; syscall; ud2; .size adrift, .-adrift");"#;

#[test]
fn a_stack_that_ends_in_code_with_no_callers_is_marked_and_gets_no_advice() {
    let sandbox = Sandbox::new();
    sandbox.write("adrift.c", LOSES_ITS_CALLERS).sh("cc -o lost adrift.c");
    assert_mostly(&record(&sandbox, "-- ./lost"), "lost;[truncated];adrift");
    let said = sandbox.run("run folded -i c").ends(0, "callers cannot be found").err;
    assert!(!said.contains("--"), "{said}");
}

#[test]
fn a_sample_inside_execve_is_not_cut() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O2 -static -s -o execs $ROOT/tests/programs/execs.c");
    // The records of so few programs fit their ring even if the recorder is held up, so none is lost.
    let shell_loop = "sh -c 'for n in $(seq 120); do /bin/true; done'";
    for command in [shell_loop, "./execs slow", "./execs plain 120", "./execs overwritten 120"] {
        // At the default rate, a program may end before its first sample.
        let folded = record(&sandbox, &format!("-F 10000 -- {command}"));
        assert!(weight(&folded, ";load_elf_binary") > 10, "{command}: {folded}");
        let is_cut_inside = |line: &&str| line.contains("[truncated]") && line.contains(";load_elf_binary");
        assert_eq!(Vec::from_iter(folded.lines().filter(is_cut_inside)), [""; 0], "{command}");
    }
}

#[test]
fn a_sample_inside_execve_has_its_callers_unless_they_are_false() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O2 -static -o execs $ROOT/tests/programs/execs.c");
    for (mode, has_callers) in [("plain", true), ("misled", false)] {
        let folded = record(&sandbox, &format!("-F 4000 -- ./execs {mode} 30 20000"));
        let inside: Vec<&str> = folded.lines().filter(|line| line.contains("sys_execve")).collect();
        assert!(!inside.is_empty(), "{mode}: {folded}");
        assert_eq!(inside.iter().any(|line| line.contains(";replace;")), has_callers, "{mode}: {inside:#?}");
    }
}

#[test]
fn a_deep_stack_that_execve_has_not_yet_taken_keeps_its_callers_and_its_mark() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O2 -static -o execs $ROOT/tests/programs/execs.c");
    let folded = record(&sandbox, "--tool perf -F 4000 -- ./execs deep 30 20000");
    let is_cut_inside = |line: &str| line.contains("[truncated];run_deep;") && line.contains("sys_execve");
    assert!(folded.lines().any(is_cut_inside), "{folded}");
}

#[test]
fn programs_on_musl_and_without_unwind_tables_have_their_callers() {
    let sandbox = Sandbox::new();
    for compiler in ["musl-gcc", "musl-gcc -static", "cc", "cc -fno-omit-frame-pointer"] {
        sandbox.sh(&format!("{compiler} -O2 -fno-asynchronous-unwind-tables -o work $ROOT/tests/programs/work.c"));
        let folded = record(&sandbox, "-- ./work 300 0");
        assert_mostly(&folded, WHOLE);
        assert!(weight(&folded, "[truncated]") * 100 <= weight(&folded, "") * 3, "{compiler}: {folded}");
    }
}

const GO_WITH_A_LEAF: &str = "package main
var sink int
func mix(i int) { sink = sink*31 + i }
//go:noinline
func leaf() { for i := 0; i < 1000000; i++ { mix(i) } }
//go:noinline
func caller() { leaf(); sink++ }
func main() { for n := 0; n < 300; n++ { caller() } }";

#[test]
fn stripped_go_has_the_same_stacks_as_unstripped() {
    let sandbox = Sandbox::new();
    sandbox.write("m.go", GO_WITH_A_LEAF);
    for flags in ["", "-ldflags='-s -w'", "-ldflags='-s -w' -buildmode=pie"] {
        sandbox.sh(&format!("GOCACHE=$HERE/go go build {flags} -o m m.go"));
        let folded = record(&sandbox, "-- ./m");
        let in_leaf = folded.lines().filter_map(|line| line.split_once("main.leaf"));
        let callers: BTreeSet<&str> = in_leaf.map(|(callers, _)| callers).collect();
        assert_eq!(Vec::from_iter(callers), ["m;runtime.goexit;runtime.main;main.main;main.caller;"], "{flags}");
        assert!(weight(&folded, "main.leaf;main.mix") > 0, "{flags}: {folded}");
    }
}

const GO_WITH_C: &str = "package main
// static void in_c(void) { for (volatile long i = 0; i < 3000000; i++); }
import \"C\"
func main() { for n := 0; n < 100; n++ { C.in_c() } }";

#[test]
fn c_that_go_calls_has_its_callers_in_go() {
    let sandbox = Sandbox::new();
    sandbox.write("m.go", GO_WITH_C).sh("GOCACHE=$HERE/go go build -o m m.go");
    assert_mostly(&record(&sandbox, "-- ./m"), ";runtime.main;main.main;main._Cfunc_in_c;");
}

#[test]
fn a_stripped_binarys_functions_are_named_by_where_they_start() {
    let sandbox = Sandbox::new();
    let symbols = sandbox.sh(&format!("{BUILD_WORK}; nm work; strip work")).out;
    let name = |function: &str| {
        let address = symbols.lines().find_map(|line| line.strip_suffix(&format!(" t {function}"))).unwrap();
        format!("work+0x{}", address.trim_start_matches('0'))
    };
    let folded = record(&sandbox, "-- ./work 200 200");
    for leaf in ["steady", "hot"] {
        assert!(weight(&folded, &format!(";{};{} ", name("middle"), name(leaf))) > 100, "{leaf}: {folded}");
    }
}
