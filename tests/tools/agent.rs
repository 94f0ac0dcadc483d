//! tracehost's own recorder on this machine, and programs as people really run them.

use crate::{BUILD_WORK, support::*};
use std::collections::BTreeSet;

pub const WHOLE: &str = "main;middle;steady";

/// The folded stacks of a recording, counted in samples.
pub fn record(sandbox: &Sandbox, words: &str) -> String {
    sandbox.run(&format!("run perf -e cpu-clock -o c --force {words}")).ok();
    sandbox.run("run folded --weight samples -i c").ok().out
}

#[test]
fn a_capture_has_call_chains_in_place_of_copies_and_only_its_owner_may_read_it() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    for tool in ["builtin", "perf"] {
        let samples = weight(&record(&sandbox, &format!("--tool {tool} -- ./work 500 0")), "");
        assert!((sandbox.bytes("c/perf.data").len() as u64) < 500 * samples, "{tool}");
        sandbox
            .sh("perf script -i c/perf.data --no-inline; stat -c mode=%a c/perf.data")
            .prints(" middle+")
            .prints("mode=600");
    }
}

/// Answers as perf does, and gives the kept recording as its own.
const REPLAY: &str = r#"#!/bin/sh
[ "$1" = record ] || exec echo perf version 6.1
cp "$HERE/kept/perf.data" "$3"; echo STARTED; exec sleep 1000"#;

#[test]
fn kept_copies_give_the_same_stacks_as_the_call_chains_made_of_them() {
    let sandbox = Sandbox::new();
    sandbox
        .write("replay", REPLAY)
        .write("w.py", "import json\nfor n in range(300): json.loads(json.dumps([[n]] * 2000))");
    let kept = record(&sandbox, "--keep-stacks -- python3 w.py");
    sandbox.sh("mv c kept; perf evlist -v -i kept/perf.data").prints("STACK_USER");
    assert_mostly(&kept, "Py_BytesMain");
    let unwound = record(&sandbox, "--push replay -- true");
    assert_eq!(BTreeSet::from_iter(unwound.lines()), BTreeSet::from_iter(kept.lines()));
    assert!(sandbox.bytes("c/perf.data").len() * 10 < sandbox.bytes("kept/perf.data").len());
}

#[test]
fn a_killed_host_leaves_what_had_arrived() {
    let sandbox = Sandbox::new();
    let stream = "c/perf.data.part";
    sandbox.sh(BUILD_WORK);
    let running = sandbox.start("run perf -v -o c -- ./work -1 0").until("Recording");
    eventually("samples", || sandbox.path(stream).metadata().is_ok_and(|file| file.len() > 60_000));
    running.signal("KILL").finish();
    sandbox.run("restore").ok();
    assert_mostly(&sandbox.run("run folded --weight samples -i c").ends(0, "is not complete").out, WHOLE);
}

#[test]
fn the_committed_agent_records_with_only_what_linux_3_10_has() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD_WORK}; install $ROOT/host/target/agents/x86_64 agent; ./work 1000 0 &
         ./agent record --oldest-kernel -e cpu-clock --call-graph dwarf -o p -p $!"
    ));
    assert_mostly(&sandbox.run("run folded --weight samples -i p").ok().out, WHOLE);
    let attributes = sandbox.sh("stat -c mode=%a p; perf evlist -v -i p").prints("mode=600").out;
    assert!(["clockid", "comm_exec", "build_id"].iter().all(|later| !attributes.contains(later)), "{attributes}");
}

#[test]
fn a_binary_that_is_deleted_replaced_or_only_in_memory_keeps_its_own_names() {
    for link in ["", "-Wl,--build-id=none"] {
        let sandbox = Sandbox::new();
        let build = format!(
            "cc -O2 {link} -o a $ROOT/tests/programs/work.c; cc -O1 {link} -Dsteady=second -o b $ROOT/tests/programs/work.c"
        );
        sandbox.write("memfd.py", "import os\nfd = os.memfd_create('m')\nos.write(fd, open('a', 'rb').read())\nos.execve(fd, ['m', '900', '0'], {})");
        for command in ["sh -c './a 300 0 & sleep 0.1; rm a; wait'", "/usr/bin/python3 memfd.py"] {
            sandbox.sh(&build);
            assert_mostly(&record(&sandbox, &format!("-- {command}")), WHOLE);
        }
        let folded = record(&sandbox, "-- sh -c './a 300 0; mv b a; ./a 100 0'");
        let [first, second] = [WHOLE, "main;middle;second"].map(|part| weight(&folded, part));
        assert!(second > 100 && first > 2 * second, "{folded}");
    }
}

/// The function and the place of the capture's hottest line.
fn hottest_line(sandbox: &Sandbox) -> String {
    let script =
        "tracehost run pprof -i c -o p.gz --force; go tool pprof -symbolize=none -lines -top -nodecount=1 p.gz";
    sandbox.sh(script).out.lines().last().unwrap().into()
}

#[test]
fn nodes_jitdump_gives_names_and_lines_and_goes_into_the_capture() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "hot.js",
        "function crunch(n) {\n  let sum = 0;\n  for (let i = 0; i < n; i++) sum = (sum * 31 + i) % 65521;\n  return sum;\n}\n\
         for (const start = process.cpuUsage(); process.cpuUsage(start).user < 1.5e6; ) globalThis.sink = crunch(500000);",
    );
    for tool in ["builtin", "perf"] {
        record(&sandbox, &format!("--tool {tool} -- node --perf-prof --no-turbo-inlining hot.js"));
        sandbox.sh("rm jit-*.dump");
        assert_mostly(&sandbox.run("run folded --weight samples -i c").ok().out, "crunch");
        let line = hottest_line(&sandbox);
        assert!(line.contains("crunch") && line.ends_with(":3"), "{tool}: {line}");
    }
}

/// Logs a loop, moves it, and then loads another where it first was. It runs each of the three for as long.
const MOVES_CODE: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
static int dump;
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
static void run(char *code) {
  memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6);
  for (long end = clock() + 200000; clock() < end;) ((void (*)(long))code)(1000000);
}
static void load(char *code, long index, const char *name) {
  long record[9] = {72L << 32, now(), 0, (long)code, (long)code, 8, index};
  strcpy((char *)&record[7], name);
  write(dump, record, sizeof record);
  run(code);
}
int main(void) {
  char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
  sprintf(path, "jit-%d.dump", getpid());
  dump = open(path, O_RDWR | O_CREAT, 0600);
  write(dump, (int[10]){0x4a695444, 1, 40}, 40);
  mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
  load(code, 1, "first");
  write(dump, (long[]){64L << 32 | 1, now(), 0, (long)code + 64, (long)code, (long)code + 64, 8, 1}, 64);
  run(code + 64);
  load(code, 2, "second");
}"#;

#[test]
fn jit_code_that_moves_or_is_replaced_has_the_name_of_its_time() {
    let sandbox = Sandbox::new();
    sandbox.write("moves.c", MOVES_CODE).sh("cc -w -o moves moves.c");
    let folded = record(&sandbox, "-- ./moves");
    let [first, second] = [";first ", ";second "].map(|name| weight(&folded, name) * 100 / weight(&folded, ""));
    assert!((56..72).contains(&first) && (26..40).contains(&second), "{folded}");
}

#[test]
fn stripped_go_has_names_and_lines() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.go",
        "package main\nvar sink int\n//go:noinline\nfunc crunch() {\nfor i := 0; i < 200000000; i++ { sink = sink*31 + i }\n}\n\
         func main() { crunch() }",
    );
    for mode in ["exe", "pie"] {
        sandbox.sh(&format!("GOCACHE=$HERE/go go build -buildmode={mode} -ldflags='-s -w' -o m m.go"));
        let folded = record(&sandbox, "-- ./m");
        assert_mostly(&folded, ";main.crunch");
        assert_mostly(&folded, ";runtime.main;");
        assert!(hottest_line(&sandbox).ends_with("m.go:5"), "{mode}");
    }
}

#[test]
fn split_dwarf_gives_inlined_frames_and_its_absence_is_told() {
    let sandbox = Sandbox::new();
    let build =
        |version| format!("cc -O2 -gdwarf-{version} -gsplit-dwarf -c $ROOT/tests/programs/work.c; cc -o work work.o");
    sandbox.sh(&build(5));
    assert_mostly(&record(&sandbox, "-- ./work 300 0"), "steady;churn");
    sandbox.sh(&build(5).replace("-O2", "-O1"));
    assert!(!sandbox.run("run folded -i c").ends(0, ".dwo").out.contains("churn"));

    sandbox.sh(&format!("{}; dwp -e work; rm work.dwo", build(4)));
    record(&sandbox, "-- ./work 300 0");
    sandbox.sh("rm work.dwp");
    assert_mostly(&sandbox.run("run folded --weight samples -i c").ok().out, "steady;churn");

    sandbox.write(
        "r.rs",
        "#[inline(always)] fn inner() { for n in 0..400_000_000u64 { std::hint::black_box(n); } }
         fn main() { inner() }",
    );
    for kind in ["packed", "unpacked"] {
        sandbox.sh(&format!("rm -f r.dwp; rustc -O -g -C split-debuginfo={kind} r.rs"));
        assert!(weight(&record(&sandbox, "-- ./r"), ";r::inner") > 10, "{kind}");
    }
}

#[test]
fn a_wait_is_weighed_by_its_length() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O2 -g -pthread -o causes $ROOT/tests/programs/causes.c");
    sandbox.run("run perf --off-cpu -o c -- ./causes mutex").ok();
    let folded = sandbox.run("run folded --event off-cpu --weight period -i c").ok().out;
    for stack in [";main;wait_for_lock;", ";sleep_under_lock;"] {
        assert!(weight(&folded, stack) > 990_000_000, "{folded}");
    }
}
