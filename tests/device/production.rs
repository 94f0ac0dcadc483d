//! A phone that gives no root.

use crate::{guest::*, support::*};

#[test]
fn the_phone_refuses_what_a_production_one_refuses() {
    let guest = Guest::with_su();
    let tracefs = ["available_events", "events/header_event", "printk_formats"]
        .map(|name| format!("cat /sys/kernel/tracing/{name}"));
    let others = [
        "su 0 true",
        "cat /proc/timer_list",
        "cat /proc/kallsyms",
        "cat /proc/sys/kernel/osrelease",
        "mkdir /sys/kernel/tracing/instances/x",
        "echo nop >/sys/kernel/tracing/current_tracer",
        "echo >/sys/kernel/tracing/set_event",
        "echo 0 >/sys/kernel/tracing/events/cgroup/cgroup_mkdir/enable",
    ];
    for command in tracefs.iter().map(String::as_str).chain(others) {
        let ran = Running::start(guest.program("adb").args(["-s", PRODUCTION, "shell", command])).finish();
        assert_ne!(ran.status, Some(0), "{command}");
    }
}

#[test]
fn ftrace_takes_what_the_shell_may_and_names_the_rest_once() {
    let guest = Guest::new();
    let before = guest.state();
    let line = format!("run ftrace sched gfx workq acme -o c + report -s {PRODUCTION} --duration 500ms");
    let ran = guest.run(&line).ends(0, "what needs root: workqueue").prints("stand-in frame");
    assert_eq!(ran.err.matches("warning:").count(), 1, "{}", ran.err);
    guest.assert_restored(&before, "a trace");
    let by_trace_cmd = guest.sh("trace-cmd report c/trace.dat").prints("sched_switch").prints("cpu_idle").out;
    assert_eq!(guest.report("-i c")["trace_events"], by_trace_cmd.lines().filter(|line| line.contains("] ")).count());
    assert!(guest.json("c/capture.json")["target"]["kernel"].as_str().unwrap().contains("amd64"));
}

#[test]
fn another_tracer_is_noticed_even_if_its_events_cannot_be_seen() {
    let guest = Guest::new();
    for event in ["sched:sched_switch", "timer:hrtimer_expire_entry"] {
        guest.shell(&format!("echo {event} >/sys/kernel/tracing/set_event"));
        let ran = guest.run(&format!("run ftrace idle -s {PRODUCTION} -- true"));
        guest.shell("cd /sys/kernel/tracing; : >set_event; : >trace");
        ran.ends(1, "another tracer is using");
    }
}

#[test]
fn doctor_says_what_fails_there_and_changes_nothing() {
    let guest = Guest::new();
    let before = guest.state();
    let said = guest.run(&format!("doctor -s {PRODUCTION}")).ok();
    said.prints("`perf --app PACKAGE`")
        .prints("the rest need root")
        .prints("shows no addresses")
        .prints("bin/perfetto");
    guest.assert_restored(&before, "doctor");
}
