//! What a live recording prints around its answer, and the clocks of real recorders.

use crate::{
    BUILD_WORK,
    support::{Sandbox, number, user::User},
};

/// Without `report`'s note that the command waited, which it does when other tests keep the CPUs busy.
fn lines(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| !line.contains("--off-cpu")).collect()
}

#[test]
fn a_healthy_recording_prints_its_answer_and_what_it_wrote_and_nothing_else() {
    for user in [User::Root, User::Ordinary] {
        let sandbox = Sandbox::new();
        sandbox.sh(BUILD_WORK);
        let run = |line: &str| sandbox.start_as(user, &format!("tracehost run {line} -- ./work 1000 0")).finish().ok();
        assert_eq!(lines(&run("perf -o a + report").prints("churn").err), ["Captured a"], "{user:?}");
        assert_eq!(lines(&run("perf -o b + flamegraph").err), ["Captured b", "Wrote flamegraph.svg"], "{user:?}");
    }
}

#[test]
fn the_command_for_perf_itself_comes_when_no_exporter_runs() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    sandbox.run("run perf -o c -- ./work 100 0").ends(0, "perf report -i c/perf.data");
}

#[test]
fn a_stripped_program_gets_one_note_with_its_share() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_WORK}; strip work"));
    let printed = sandbox.run("run perf -o c + report + flamegraph -- ./work 1000 0").ok().err;
    let notes: Vec<&str> = lines(&printed).into_iter().filter(|line| line.contains(": ")).collect();
    assert!(matches!(notes[..], [only] if only.contains("/work (in ") && only.contains("--symfs")), "{printed}");
}

#[test]
fn programs_are_still_told_when_a_commands_recording_begins() {
    let ran = Sandbox::new().run("run perf -o c --message-format json -- true");
    ran.ends(0, r#""verb":"Recording""#).ends(0, r#""verb":"Gathered""#);
}

#[test]
fn perfs_own_reference_time_puts_two_recordings_on_one_clock() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    let start = std::time::Instant::now();
    for clock in ["monotonic", "realtime"] {
        sandbox.sh(&format!("perf record -q -e cpu-clock:u -k {clock} -o {clock} ./work 100 0"));
    }
    let elapsed = start.elapsed().as_nanos() as u64;
    let ran = sandbox.run("run chrome-json -o - -i monotonic -i realtime").ok();
    assert!(!ran.err.contains("clock"), "{}", ran.err);
    let samples = ran.json()["samples"].take();
    let times: Vec<u64> =
        samples.as_array().unwrap().iter().map(|sample| (sample["ts"].as_f64().unwrap() * 1e3) as u64).collect();
    let span = times.iter().max().unwrap() - times.iter().min().unwrap();
    let length = |input: &str| number(&sandbox.report(&format!("-i {input}"))["wall_ns"]);
    assert!((length("monotonic") + length("realtime")..elapsed).contains(&span), "{span} of {elapsed}");
}

#[test]
fn a_recording_that_replaces_another_tells_its_findings_once_under_its_final_name() {
    let sandbox = Sandbox::new();
    sandbox.run("run perf -o c -- true").ok();
    for exporters in ["", "+ report"] {
        let printed =
            sandbox.run(&format!("run perf -e major-faults -c 1000000 -o c --force {exporters} -- true")).ok().err;
        assert_eq!(printed.matches("warning: c: it has no samples").count(), 1, "{printed}");
    }
}
