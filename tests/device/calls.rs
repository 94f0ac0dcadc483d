//! `perf --calls` and `--usdt`.

use crate::{
    guest::*,
    support::{
        calls::{Machine, PROBES, row},
        *,
    },
};

pub const GUEST: Machine = Machine { host: "guest", compiler_prefix: "", flags: "" };

#[test]
fn probes_time_calls_of_every_shape() {
    Machine { flags: "-fcf-protection", ..GUEST }.check_calls(&Guest::new());
}

#[test]
fn exceptions_end_the_calls_that_they_unwind() {
    GUEST.check_exceptions(&Guest::new());
}

/// Starts the server, and gives its pid.
fn serve(guest: &Guest) -> String {
    GUEST.install(guest, "server.c");
    guest.shell("/opt/server >/dev/null 2>&1 </dev/null & echo $!").trim().into()
}

#[test]
fn a_lock_that_one_request_in_a_hundred_takes_leads_the_graph_of_the_slow_ones() {
    let guest = Guest::new();
    let pid = serve(&guest);
    let slow = "--slice handle_request --longer-than 40ms";
    let line =
        format!("run perf -F 500 --calls handle_request -o c + flamegraph {slow} -p {pid} -s {ROOT} --duration 8s");
    let ran = guest.run(&line);
    guest.shell(&format!("kill {pid}"));
    ran.ok();
    assert!(guest.read("flamegraph.svg").contains("lock_cache"));
    let of_slow = guest.run(&format!("run folded {slow} -i c")).ok().out;
    let of_all = guest.run("run folded -i c").ok().out;
    for other in [";render", ";ask_backend"] {
        assert!(weight(&of_slow, ";lock_cache") > weight(&of_slow, other), "{of_slow}");
    }
    assert!(weight(&of_all, ";lock_cache") * 100 < weight(&of_all, "") * 5, "{of_all}");
    assert!(number(&row(&guest.report("-i c"), "calls", "handle_request")["longest_ns"]) > 40_000_000);
}

#[test]
fn no_probe_outlives_a_run_whose_host_or_recorder_is_killed() {
    let guest = Guest::new();
    let pid = serve(&guest);
    let line = format!("run perf --syscalls --calls handle_request -p {pid} -o c --force --target ssh:guest");
    let running = guest.start(&line).until("Recording");
    assert!(guest.shell(PROBES).contains("tracehost_site"));
    running.signal("KILL").finish();
    eventually("the probes are removed", || guest.shell(PROBES).is_empty());

    let running = guest.start(&line).until("Recording");
    guest.shell("kill -KILL $(pidof tracehost-agent)");
    running.finish().ends(1, "SIGKILL");
    assert_eq!(guest.shell(&format!("{PROBES}; kill {pid}")), "");
}

#[test]
fn a_program_that_a_shell_starts_is_probed_by_a_path_or_by_a_link_to_it() {
    let guest = Guest::new();
    GUEST.install(&guest, "calls.c");
    guest.shell("ln -sf /opt/calls link");
    for file in ["/opt/../opt/calls", "link"] {
        GUEST.record(&guest, &format!("--calls timed_recursion --binary {file}"), "sh -c 'cd /opt && ./calls'");
        assert_eq!(row(&guest.report("-i c"), "calls", "timed_recursion")["count"], 100, "{file}");
    }
    guest.shell("rm link");
}

#[test]
fn a_gate_on_a_functions_calls_fails_when_they_get_slower() {
    let guest = Guest::new();
    let line =
        format!("run perf -F 100 --calls nanosleep -o c --repeat 3 -s {ROOT} --baseline 'sleep 0.1' -- sleep 0.3");
    guest.run(&line).ok();
    guest.run("run diff --metric slice:nanosleep --fail-slower 20% -i c").ends(1, "slice:nanosleep");
    guest.run("run diff --metric slice:nanosleep --fail-slower 900% -i c").ok();
}

#[test]
fn what_cannot_be_timed_is_refused_before_the_command_starts() {
    let guest = Guest::new();
    GUEST.install(&guest, "calls.c");
    guest.write("m.go", "package main\nfunc main() { println() }");
    guest.sh(&format!("HOME=$HERE go build -o in-go m.go; adb -s {ROOT} push in-go /opt/"));
    let before = guest.state();
    for (options, program, words) in [
        ("--calls main.main --target ssh:guest", "/opt/in-go", "is a Go program"),
        ("--calls timed_inlined --target ssh:guest", "/opt/calls", "every call of timed_inlined was inlined"),
        ("--calls recursion --target ssh:guest", "/opt/calls", "These are like it: timed_recursion"),
        ("--calls strlen --target ssh:guest", "/opt/calls", "IFUNC"),
        ("--usdt orders --target ssh:guest", "/opt/calls", "shop:order"),
        ("--calls main --target ssh:guest-user", "/opt/calls", "--calls needs root"),
        (&format!("--syscalls -s {PRODUCTION}"), "true", "--syscalls needs root"),
    ] {
        let ran = guest.run(&format!("run perf {options} -o c -- {program}")).ends(1, words);
        assert!(!guest.path("c").exists(), "{ran:?}");
    }
    guest.run_without_tracefs("run perf --syscalls --target ssh:guest -- true").ends(1, "mount -t tracefs");
    guest.assert_restored(&before, "refusals");
}
