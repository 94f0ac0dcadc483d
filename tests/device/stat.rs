//! Counting, and measuring runs, on the test device.

use crate::{
    guest::*,
    support::{
        totals::{counter, items},
        *,
    },
};

#[test]
fn every_target_measures_each_run_and_gives_a_verdict() {
    let guest = Guest::new();
    guest.install("work");
    let before = guest.state();
    for target in ["--target ssh:guest".into(), format!("-s {ROOT}"), format!("-s {PRODUCTION}")] {
        let report = guest.report(&format!("+ ftrace sched --repeat 2 {target} -- sh -c '/opt/work 100 0; sleep 0.5'"));
        assert_eq!(items(&report["runs"]).count(), 2, "{target}");
        for run in items(&report["runs"]) {
            let cpu = number(&run["user_ns"]) + number(&run["system_ns"]);
            assert!(cpu >= 100_000_000 && number(&run["wall_ns"]) >= 600_000_000, "{target}: {run}");
        }
        let gate =
            format!("run stat + diff --baseline '/opt/work 100 0' --fail-slower 3% {target} -- /opt/work 100 100");
        guest.run(&gate).ends(1, "in CPU time").prints("interleaved").prints("page-faults");
        guest.assert_restored(&before, &target);
    }
}

#[test]
fn the_whole_machine_and_its_tracepoints_are_counted_as_perf_counts_them() {
    let guest = Guest::new();
    let copy = "dd if=/dev/zero of=/dev/null bs=1 count=5000";
    let event = "syscalls:sys_enter_write";
    let by_perf = guest.shell(&format!("perf stat -x, -e {event} {copy} 2>&1 | tail -1 | cut -d, -f1"));
    let count = |flags: &str| guest.report(&format!("+ stat {flags} --target ssh:guest -- {copy}"));
    assert_eq!(counter(&count(&format!("-e {event}")), event), by_perf.trim().parse::<f64>().unwrap());

    let machine = count(&format!("-a -e {event},task-clock --interval 20ms"));
    assert!((5000.0..5100.0).contains(&counter(&machine, event)), "{machine}");
    assert!(counter(&machine, "task-clock") > 1.9 * number(&machine["wall_ns"]) as f64, "{machine}");
    assert_eq!(items(&machine["trace"]["counters"]).count(), 2, "{machine}");
}

#[test]
fn where_perf_events_are_forbidden_a_command_is_still_counted_and_the_machine_is_refused_with_the_fix() {
    let guest = Guest::new();
    guest.shell("echo 3 >/proc/sys/kernel/perf_event_paranoid");
    let of_command = guest.run(&format!("run stat + report -s {PRODUCTION} -- true"));
    let of_machine = guest.run(&format!("run stat -a -s {PRODUCTION} -- true"));
    guest.shell("echo -1 >/proc/sys/kernel/perf_event_paranoid");
    of_command.ends(0, "only what the kernel accounts").prints("page-faults").prints("context-switches");
    of_machine.ends(1, "adb root");
}
