//! The runs of a command: what is measured of each, what each is given, and their order.

use crate::{
    recording::{TARGETS, TURN, sandbox},
    support::{totals::items, *},
};

const RECORD: &str = "run rogue.wasm -q -o c --force";

#[test]
fn each_run_is_measured_whatever_the_collector_and_the_target() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    sandbox.write(
        "job",
        "sleep 0.2; dd if=/dev/zero of=/dev/null bs=30M count=4 2>/dev/null; [ ! -e once ] || exit 7; >once",
    );
    for target in TARGETS {
        sandbox.run(&format!("{RECORD} --target {target} --repeat 5 -- sh job")).ends(0, "ended with status 7");
        sandbox.sh("rm once");
        let report = sandbox.report("-i c");
        assert_eq!(Vec::from_iter(items(&report["runs"]).map(|run| &run["exit_status"])), [0, 7]);
        for run in items(&report["runs"]) {
            let [wall, user, system, rss] =
                ["wall_ns", "user_ns", "system_ns", "max_rss_bytes"].map(|key| number(&run[key]));
            assert!(user + system > 0 && wall > 200_000_000 && (30 << 20..40 << 20).contains(&rss), "{run}");
        }
        sandbox.run("run report -i c").ok().prints("2 runs, exit status 7").prints("max RSS");
    }
}

#[test]
fn a_target_that_has_no_agent_is_measured_by_its_shell() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    sandbox.write("bin/uname", "#!/bin/sh\necho riscv64").sh("chmod 755 bin/uname");
    let line = "run stat -o c + diff --baseline 'sleep 0.1' --repeat 3 --fail-slower 3% --target ssh:lab -- sh -c 'printf x >&2; sleep 2'";
    sandbox.run(line).ends(1, "xxx").ends(1, "in wall time");
    let run = &sandbox.report("-i c")["runs"][0];
    assert!(
        number(&run["wall_ns"]) >= 1_990_000_000 && run["max_rss_bytes"].is_null() && run["exit_status"] == 0,
        "{run}"
    );
}

#[test]
fn every_run_gets_the_same_standard_input() {
    let sandbox = sandbox();
    let count = format!("tracehost {RECORD} --warmup 1 --repeat 1 --baseline cksum --prepare cat -- cksum");
    let expected = sandbox.sh("seq 300000 >numbers; tail -n +2 numbers | cksum").out.repeat(4);
    for script in [format!("(read -r _; {count}) <numbers"), format!("tail -n +2 numbers | {count}")] {
        assert_eq!(sandbox.sh(&script).out, expected, "{script}");
    }
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let mut command = sandbox.command(&format!("{RECORD} --repeat 3 -- head -n 1"));
    let running = Running::start(command.stdin(std::os::fd::OwnedFd::from(theirs)));
    std::io::Write::write_all(&mut ours, b"one\ntwo\n").unwrap();
    assert_eq!(running.finish().ok().out, "one\n".repeat(3));
}

#[test]
fn an_input_that_never_ends_or_is_not_read_is_neither_waited_for_nor_taken() {
    let sandbox = sandbox();
    assert_eq!(sandbox.sh(&format!("tracehost {RECORD} --repeat 2 -- head -n 1 < <(yes)")).out, "y\ny\n");
    assert_eq!(sandbox.sh(&format!("echo mine | (tracehost {RECORD} --repeat 2 -- true; cat)")).out, "mine\n");
    sandbox.sh(&format!("mkfifo silent; tracehost {RECORD} --repeat 2 -- true <>silent"));
}

#[test]
fn warm_ups_and_preparations_come_before_the_runs_and_are_none_of_them() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    for target in TARGETS {
        let record = |flags: &str| sandbox.run(&format!("{RECORD} --target {target} {flags}"));
        record("--warmup 2 --repeat 3 --prepare 'printf p >>log' -- sh -c 'printf r >>log'").ok();
        assert_eq!(sandbox.sh("cat log; rm log").out, "pr".repeat(5));
        assert_eq!(items(&sandbox.report("-i c")["runs"]).count(), 3);
        record("--prepare 'echo no room; exit 4' -- true").ends(1, "--prepare ended with status 4\nno room");
        record("--warmup 1 -- false").ends(1, "`false` ended with status 1 in the warm-up");
    }
}

#[test]
fn a_baseline_runs_in_pairs_of_random_order_and_its_failure_fails_the_gate() {
    let sandbox = sandbox();
    let order = sandbox.run(&format!("{RECORD} --baseline 'printf a' --repeat 40 -- printf b")).ok().out;
    let pairs = Vec::from_iter(order.as_bytes().chunks(2));
    assert!(
        pairs.len() == 40
            && pairs.iter().all(|pair| pair[0] != pair[1])
            && pairs.contains(&&b"ab"[..])
            && pairs.contains(&&b"ba"[..])
    );
    let report = sandbox.report("-i c");
    assert_eq!(["runs", "baseline_runs"].map(|key| items(&report[key]).count()), [40, 40]);

    let gate =
        |baseline: &str| sandbox.run(&format!("run stat + diff --fail-slower 3% --baseline '{baseline}' -- true"));
    gate("false").ends(1, "the baseline `false` ended with status 1");
    gate("absent").ends(1, "no program `absent`");
    gate("cat <file").ends(2, "no shell runs it");
}

#[test]
fn without_a_count_a_baseline_runs_until_the_verdict_is_clear() {
    let sandbox = sandbox();
    let gate = |more: &str| sandbox.run(&format!("run stat + diff --fail-slower 3% --format json {more}"));
    let pairs = |ran: Ran| number(&serde_json::from_str::<serde_json::Value>(&ran.out).unwrap()["after"]["runs"]);
    assert!(pairs(gate("--baseline 'sleep 0.02' -- sleep 0.2").ends(1, "in wall time")) < 50);
    assert_eq!(pairs(gate("--baseline 'printf a' --metric written-bytes -- printf b").ok()), 10);
    assert!(pairs(gate("--baseline 'sleep 0.1' --duration 300ms --metric written-bytes -- sleep 0.1").ok()) <= 2);
}

#[test]
fn the_command_runs_as_a_shell_would_run_it() {
    let sandbox = sandbox();
    sandbox
        .write("bin/plain", "grep -E '^Sig(Blk|Ign)' /proc/$$/status | grep -oE '.{7}$'; ls /proc/$$/fd; echo \"$1\"")
        .sh("chmod 755 bin/plain");
    // A suite that runs in the background ignores SIGINT, by which tracehost stops a command.
    let direct = sandbox.sh("env --default-signal=INT sh bin/plain x").out;
    for flags in ["", "--repeat 1"] {
        assert_eq!(sandbox.sh(&format!("tracehost {RECORD} {flags} -- plain x")).out, direct);
    }
    sandbox.run(&format!("{RECORD} --fail-with-command -- sh -c 'kill -SEGV $$'")).ends(1, "status 139");
}

#[test]
fn under_nohup_a_hangup_ends_no_run() {
    let sandbox = sandbox();
    sandbox.write("job", "kill -HUP 0; sleep 0.2");
    sandbox.sh(&format!("setsid --wait nohup tracehost {RECORD} --repeat 3 -- sh job"));
    assert_eq!(Vec::from_iter(items(&sandbox.report("-i c")["runs"]).map(|run| &run["exit_status"])), [0, 0, 0]);
}

#[test]
fn a_daemon_outlives_the_command_that_is_stopped() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    sandbox.write("job", "(setsid sleep 600 >/dev/null 2>&1 & echo $! >daemon); echo ready >&2; exec setsid sleep 600");
    for target in TARGETS {
        let running = sandbox.start(&format!("run rogue.wasm --target {target} -o c --force --grace 10m -- sh job"));
        running.until("ready").signal("TERM").finish();
        sandbox.sh("grep -q 'State:.[RS]' /proc/$(cat daemon)/status; kill $(cat daemon); rm daemon");
    }
}
