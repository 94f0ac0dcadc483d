//! `perf --syscalls`, and the same events in other recorders' traces.

use crate::{
    calls::GUEST,
    guest::*,
    support::{calls::row, *},
};

#[test]
fn each_call_has_its_result_its_stack_and_its_file() {
    GUEST.check_files(&Guest::new());
}

#[test]
fn the_counts_are_those_of_strace() {
    GUEST.check_against_strace(&Guest::new(), "find /etc/ssh /etc/apt -type f -exec md5sum {} +");
}

#[test]
fn a_running_process_has_the_files_that_it_had_opened_before() {
    let guest = Guest::new();
    let pid = guest.shell("sh -c 'while :; do echo line; sleep 0.1; done' >'/run/a log' 2>&1 </dev/null & echo $!");
    let ran = guest.run(&format!("run perf --syscalls + report --format json -s {ROOT} --duration 2s -p{pid}"));
    guest.shell(&format!("rm '/run/a log'; kill {pid}"));
    assert!(number(&row(&ran.json(), "files", "/run/a log")["written_bytes"]) >= 5);
}

#[test]
fn raw_events_of_ftrace_and_of_perfetto_are_the_same_slices() {
    let guest = Guest::new().after_perfetto();
    GUEST.install(&guest, "files.c");
    let written =
        "SELECT count(*), sum(argument(slice_id, 'result')) FROM slices WHERE name = 'write' AND comm = 'files'";
    for collector in ["ftrace", "traced"] {
        let events = "raw_syscalls/sys_enter raw_syscalls/sys_exit sched";
        guest.run(&format!("run {collector} {events} -o {collector} -s {ROOT} -- /opt/files")).ok();
        assert_eq!(guest.rows(written, &format!("-i {collector}")), [[8, 8000]], "{collector}");
    }
    let theirs = "select count(*) from slice join thread_track on track_id = thread_track.id join thread using (utid)
        where slice.name = 'sys_sendfile' and thread.name = 'files'";
    assert_eq!(guest.ask_trace_processor("traced/trace.perfetto-trace", &[theirs])[0][0][0], 1);
    assert_eq!(row(&guest.report("--comm files -i traced"), "syscalls", "sendfile")["count"], 1);
}
