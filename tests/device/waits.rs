//! Off-CPU recordings of three planted causes.

use crate::{guest::*, support::*};

/// A wait that the cause must account for, in nanoseconds.
const PLANTED: u64 = 800_000_000;

#[test]
fn each_recorder_has_the_stack_and_the_length_of_each_planted_wait() {
    let guest = Guest::new();
    guest.install("causes");
    for (tool, cause, stack) in [
        ("builtin", "mutex", ";main;wait_for_lock;"),
        ("builtin", "realtime", ";main;wait_for_cpu;"),
        ("perf", "pipe", ";main;wait_for_reply;"),
    ] {
        guest
            .run(&format!("run perf --tool {tool} -F 200 --off-cpu -o c --force -s {ROOT} -- /opt/causes {cause}"))
            .ok();
        guest.sh("perf evlist -i c/perf.data").prints("sched:sched_switch");
        let folded = guest.run("run folded --event off-cpu --weight period -i c").ok().out;
        assert!(weight(&folded, stack) > PLANTED, "{cause}: {folded}");
    }
}

#[test]
fn without_root_it_records_what_the_kernel_allows_and_says_what_is_missing() {
    let guest = Guest::new();
    guest.install("causes");
    for (level, words, stack) in
        [(1, "disk waits are not told from sleeps", ";wait_for_lock;"), (2, "not its stack", "causes")]
    {
        guest.shell(&format!("echo {level} >/proc/sys/kernel/perf_event_paranoid"));
        let ran = guest
            .run(&format!("run perf --tool builtin -F 200 --off-cpu -o c --force -s {PHONE} -- /opt/causes mutex"));
        guest.shell("echo -1 >/proc/sys/kernel/perf_event_paranoid");
        ran.ends(0, words);
        let folded = guest.run("run folded --event off-cpu --weight period -i c").ok().out;
        assert!(weight(&folded, stack) > PLANTED, "{level}: {folded}");
    }
}
