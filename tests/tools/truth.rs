//! Real recordings whose right answer is known, and what is said of those that cannot give one.

use crate::{
    BUILD_ORDERS, BUILD_WORK,
    support::{totals::items, *},
};

#[test]
fn inlined_functions_of_one_plain_name_are_told_apart_by_scope_and_place() {
    let sandbox = Sandbox::new();
    sandbox.sh("c++ -O2 -g -o namesakes $ROOT/tests/programs/namesakes.cpp; tracehost run perf -o c -- ./namesakes");
    let report = sandbox.report("-i c");
    let names = items(&report["events"][0]["rows"]).map(|row| row["symbol"].as_str().unwrap());
    let mut names: Vec<&str> = names.filter(|name| name.ends_with("turn") || name.ends_with("operator()")).collect();
    names.sort_unstable();
    let expected = [
        "(anonymous namespace)::Page::turn",
        "(anonymous namespace)::Wheel::turn",
        "main::{lambda at namesakes.cpp:20:5}::operator()",
        "main::{lambda at namesakes.cpp:21:5}::operator()",
    ];
    assert_eq!(names, expected);
}

#[test]
fn an_inlined_function_whose_name_does_not_demangle_goes_by_its_scope() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_ORDERS}; tracehost run perf -o c -- ./orders"));
    let code =
        sandbox.run("run annotate std::__introsort_loop --asm --format json -i c").ok().prints("std::swap<Order>");
    assert!(!code.out.contains("\"_Z"));
}

#[test]
fn jit_code_without_names_gets_a_hint_with_its_runtimes_flag() {
    let script = "let x = 0; for (let i = 0; i < 3e8; i++) x = (x + i) | 0";
    let record = |flags: &str| Sandbox::new().run(&format!("run perf {flags} + report -- node -e '{script}'"));
    record("--keep-env").ends(0, "run node with --perf-basic-prof");
    assert!(!record("").ok().err.contains("--perf-basic-prof"));
}

#[test]
fn report_suggests_off_cpu_only_for_a_command_that_mostly_waited() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    sandbox.run("run perf + report -- sh -c './work 20 0; sleep 1'").ends(0, "record with --off-cpu");
    let waits = sandbox.run("run perf --off-cpu + report -- sh -c './work 20 0; sleep 1'").ok();
    assert!(!waits.err.contains("record with --off-cpu"), "{waits:?}");
    let first_table = waits.out.split("\n\n").nth(2).unwrap();
    assert!(first_table.starts_with("wall: ") && !waits.out.contains("switches"), "{waits:?}");
}

#[test]
fn a_thread_that_slept_throughout_is_set_aside_unless_wall_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    sandbox.run("run perf --off-cpu -o c -- sh -c 'sleep 600 & ./work 3000 0; kill $!'").ok();
    let shown = sandbox.run("run folded -i c").ends(0, "idle throughout").prints("main;middle;steady").out;
    assert!(!shown.contains("nanosleep"), "{shown}");
    sandbox.run("run folded --event wall -i c").ok().prints("nanosleep");
}

#[test]
fn a_sleep_that_the_command_waited_for_is_not_set_aside() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    sandbox.run("run perf --off-cpu + folded -- sh -c './work 20 0 & sleep 2; wait'").ok().prints("nanosleep");
}
