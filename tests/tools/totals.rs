//! That a recording has all the work which it was pointed at, or says what it lacks.

use crate::{
    BUILD_WORK,
    agent::{WHOLE, record},
    support::*,
};

const BUILD_FAULTS: &str = "cc -O1 -o faulty $ROOT/tests/programs/faults.c";

/// Lets the program run to its end while a recorder is stopped.
fn fault_behind_the_back_of(sandbox: &Sandbox, recorder: &str) {
    sandbox.sh(&format!(
        "kill -STOP {recorder}; touch go; until [ -s faults ]; do sleep 0.05; done; kill -CONT {recorder}"
    ));
}

#[track_caller]
fn assert_faults_add_up(sandbox: &Sandbox, input: &str) {
    let faults: u64 = sandbox.read("faults").parse().unwrap();
    let report = sandbox.report(&format!("-i {input}"));
    let lost = number(&report["lost"]);
    let accounted = number(&report["samples"]) + lost;
    assert!(lost > 0 && accounted.abs_diff(faults) < faults / 100, "{accounted} of {faults}, with {lost} lost");
}

#[test]
fn samples_that_are_lost_at_the_very_end_are_counted() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_FAULTS);
    let running = sandbox.start("run perf -e page-faults -c 1 -o c -- ./faulty").until("waiting");
    let agent = sandbox.sh(&format!("pgrep -x -P {} tracehost-agent", running.child.id())).out;
    fault_behind_the_back_of(&sandbox, agent.trim());
    running.finish().ok();
    assert_faults_add_up(&sandbox, "c");
    assert_eq!(sandbox.json("c/capture.json")["complete"], false);
    sandbox.run("run report -i c").ends(0, "--buffer-size");
}

#[test]
fn so_they_are_by_a_kernel_that_does_not_count_losses() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_FAULTS}; install $ROOT/host/target/agents/x86_64 agent"));
    let program = Running::start(&mut sandbox.program(sandbox.path("faulty"))).until("waiting");
    let line = format!("record --oldest-kernel -e page-faults -c 1 -o p -p {}", program.child.id());
    let agent = Running::start(sandbox.program(sandbox.path("agent")).args(line.split(' '))).until("STARTED");
    fault_behind_the_back_of(&sandbox, &agent.child.id().to_string());
    agent.finish().ok();
    assert_faults_add_up(&sandbox, "p");
}

#[test]
fn each_recorders_rings_have_the_size_that_was_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rings",
        "host=$(ps -o ppid= $PPID)
         for p in $(pgrep -P $host); do awk '/perf_event/ { getline; print $2 }' /proc/$p/smaps; done; true",
    );
    for (flags, kilobytes) in [("", 8196), ("-b 32M", 32772), ("--tool perf --buffer-size 32M", 32772)] {
        let sizes = sandbox.run(&format!("run perf {flags} -o c --force -- bash rings")).ok().out;
        assert_eq!(sizes.lines().map(|size| size.parse().unwrap()).max(), Some(kilobytes), "{flags}");
    }
}

#[test]
fn a_process_of_this_machine_is_recorded_with_the_children_that_it_has_unless_told_not_to() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_WORK}; cp /bin/sh idle-parent"));
    let script = "timeout 600 ./work -1 0 & trap 'kill $!' TERM; sleep 0.2; echo ready >&2; wait";
    let parent = Running::start(sandbox.program(sandbox.path("idle-parent")).args(["-c", script])).until("ready");
    let by_pid = format!("-p {}", parent.child.id());
    for flags in [&by_pid, &format!("--tool perf {by_pid}"), "--process idle-parent"] {
        assert_mostly(&record(&sandbox, &format!("{flags} --duration 500ms")), WHOLE);
    }
    sandbox.run(&format!("run perf {by_pid} --no-children + report --duration 200ms")).ends(0, "were idle");
    parent.signal("TERM").finish();
}

#[test]
fn what_a_command_leaves_running_is_recorded_for_the_duration_or_else_is_named() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    let command = "sh -c './work 1000 0 >/dev/null 2>&1 & sleep 0.1'";
    sandbox.run(&format!("run perf -o a -- {command}")).ends(0, "left processes running").ends(0, ": work (");
    let samples = weight(&record(&sandbox, &format!("--duration 10m -- {command}")), WHOLE);
    assert!((1800..2200).contains(&samples), "{samples}");
}

#[test]
fn stock_perf_lists_the_build_ids_and_a_binary_without_one_is_not_unverified() {
    let sandbox = Sandbox::new();
    let id = "0123456789abcdef0123456789abcdef01234567";
    sandbox.sh(&format!("{BUILD_WORK} -Wl,--build-id=0x{id}"));
    record(&sandbox, "-- ./work 100 0");
    sandbox.sh("perf buildid-list -i c/perf.data").prints(&format!("{id} {}", sandbox.path("work").display()));

    sandbox.sh(&format!("{BUILD_WORK} -Wl,--build-id=none"));
    for line in ["run perf -o none + report -- ./work 100 0", "run report -i none"] {
        let said = sandbox.run(line).ok().prints("churn").err;
        assert!(!said.contains("unverified"), "{said}");
    }
}

#[test]
fn captures_of_one_program_share_its_copy_which_a_build_in_place_does_not_change() {
    for link in ["", "-Wl,--build-id=none"] {
        let sandbox = Sandbox::new();
        sandbox.sh(&format!("{BUILD_WORK} {link}; for n in 1 2 3; do tracehost run perf -o c$n -- ./work 100 0; done"));
        assert_eq!(sandbox.sh("stat -c %i c?/binary_cache$PWD/work | sort -u").out.lines().count(), 1, "{link}");
        sandbox.sh("cat /bin/true >work; rm -r c1 home/cache/binaries");
        assert_mostly(&sandbox.run("run folded --weight samples -i c3").ok().out, WHOLE);
    }
}
