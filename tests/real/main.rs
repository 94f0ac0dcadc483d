//! Real programs, recorded with default options as root and as an ordinary user. Each is held to its share of whole
//! stacks, and to the CPU time that the kernel reports. It needs root, and what `.ci/install` installs.

mod programs;
#[path = "../support/mod.rs"]
mod support;

use programs::*;
use std::sync::{Mutex, MutexGuard, PoisonError};
use support::{user::User, *};

const SAMPLES_PER_SECOND: f64 = 2000.0;
/// The kernel divides a process's time between the user and the system by its ticks, which are few.
const CPU_TIME_TOLERANCE: f64 = 0.12;
/// A recorder that waits for a CPU reads fewer stacks, so a share may be missed while the machine is busy.
const ATTEMPTS: usize = 3;

/// What a program's recording must have.
struct Expected {
    whole_percent: f64,
    /// A part of a stack, and the percentage of the samples that hold it.
    named: (&'static str, f64),
}

/// In seconds.
#[derive(Clone, Copy)]
struct CpuTime {
    user: f64,
    system: f64,
}

/// One program runs at a time.
fn whole_machine() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn percent(folded: &str, part: &str) -> f64 {
    100.0 * weight(folded, part) as f64 / weight(folded, "") as f64
}

/// Holds the capture `c` to what is expected.
fn judge(sandbox: &Sandbox, threads: Option<&str>, expected: &Expected, spent: CpuTime) -> Result<String, String> {
    let filter = threads.map_or(String::new(), |name| format!("--comm {name}"));
    let folded = sandbox.run(&format!("run folded --weight samples {filter} -i c")).ok().out;
    let whole = 100.0 - percent(&folded, "[truncated]");
    let (part, least_named) = expected.named;
    let named = percent(&folded, part);

    let report = sandbox.report("-i c");
    let has_kernel = !report["events"][0]["name"].as_str().unwrap().ends_with(":u");
    let by_kernel = if has_kernel { spent.user + spent.system } else { spent.user };
    let sampled = number(&report["samples"]) as f64 / SAMPLES_PER_SECOND;

    let figures = format!("{whole:.2}% whole, {named:.1}% in {part}, {sampled:.2} s sampled of {by_kernel:.2} s");
    let is_right = whole >= expected.whole_percent
        && named >= least_named
        && (sampled - by_kernel).abs() <= CPU_TIME_TOLERANCE * (spent.user + spent.system)
        && sandbox.json("c/capture.json")["complete"] == true;
    if is_right { Ok(figures) } else { Err(figures) }
}

#[track_caller]
fn assert_holds(name: &str, user: User, mut attempt: impl FnMut() -> Result<String, String>) {
    let mut misses = Vec::new();
    while misses.len() < ATTEMPTS {
        match attempt() {
            Ok(figures) => return println!("{name}, as {user:?}: {figures}, after {misses:?}"),
            Err(figures) => misses.push(figures),
        }
    }
    panic!("{name}, as {user:?}: {misses:#?}");
}

/// Gives the sandbox, with the last capture in it.
#[track_caller]
fn check(program: &Program, expected: Expected) -> Sandbox {
    let _machine = whole_machine();
    let sandbox = Sandbox::new();
    sandbox.sh(program.set_up);
    let script = format!("tracehost run perf -o c -- time -f '%U %S' -o times {} >/dev/null", program.command);
    for user in [User::Root, User::Ordinary] {
        assert_holds(program.name, user, || {
            sandbox.sh("rm -rf c");
            sandbox.start_as(user, &script).finish().ok();
            let times: Vec<f64> = sandbox.read("times").split_whitespace().map(|time| time.parse().unwrap()).collect();
            judge(&sandbox, program.threads, &expected, CpuTime { user: times[0], system: times[1] })
        });
    }
    sandbox
}

#[test]
fn cargo_has_whole_stacks_and_the_kernels_cpu_time() {
    check(&CARGO, Expected { whole_percent: 99.0, named: (";cargo::main;", 90.0) });
}

#[test]
fn rustc_has_whole_stacks_and_the_kernels_cpu_time() {
    check(&RUSTC, Expected { whole_percent: 97.0, named: ("rustc_interface::", 90.0) });
}

#[test]
fn gxx_has_its_stripped_functions_told_apart() {
    let sandbox = check(&GXX, Expected { whole_percent: 98.0, named: (";toplev::main", 90.0) });
    let folded = sandbox.run("run folded --weight samples --comm cc1plus -i c").ok().out;
    assert!(percent(&folded, ";cc1plus+0x") > 50.0 && percent(&folded, "[unknown]") < 1.0, "{folded:.3000}");
}

#[test]
fn make_shows_which_file_was_slow() {
    let sandbox = check(&MAKE, Expected { whole_percent: 98.0, named: (";toplev::main", 70.0) });
    let report = sandbox.report("--sort cmdline -i c");
    let slowest = report["events"][0]["rows"][0]["cmdline"].as_str().unwrap();
    assert!(slowest.contains("cc1plus ") && slowest.contains(" orders.cpp "), "{slowest}");
}

#[test]
fn cpython_3_12_has_whole_stacks_and_the_kernels_cpu_time() {
    check(&PYTHON_3_12, Expected { whole_percent: 97.0, named: (";py::check:", 60.0) });
}

#[test]
fn cpython_3_13_has_whole_stacks_and_the_kernels_cpu_time() {
    check(&PYTHON_3_13, Expected { whole_percent: 97.0, named: (";py::check:", 60.0) });
}

#[test]
fn java_has_whole_stacks_and_the_kernels_cpu_time() {
    check(&JAVA, Expected { whole_percent: 90.0, named: ("com.sun.tools.", 8.0) });
}

#[test]
fn node_has_whole_stacks_and_the_kernels_cpu_time() {
    check(&NODE, Expected { whole_percent: 97.0, named: ("tsc.js:", 20.0) });
}

#[test]
fn stripped_go_has_whole_stacks_and_the_kernels_cpu_time() {
    check(&GO, Expected { whole_percent: 99.0, named: (";main.processFile;", 40.0) });
}

#[test]
fn busybox_on_musl_has_whole_stacks_and_the_kernels_cpu_time() {
    let sandbox = check(&BUSYBOX, Expected { whole_percent: 97.0, named: (";run_applet_no_and_exit;", 90.0) });
    // musl's `memset` has no size, and the code of its system calls follows with no symbol.
    let folded = sandbox.run("run folded -i c").ok().out;
    assert!(
        folded.contains(";read;") && !folded.lines().any(|line| line.contains(";read;") && line.contains(";memset "))
    );
}

/// What the children of a process have used so far.
fn time_of_children(sandbox: &Sandbox, parent: u32) -> CpuTime {
    let script = format!(
        r#"for pid in $(pgrep -P {parent}); do sed 's/.*) //' /proc/$pid/stat; done |
           awk -v hertz=$(getconf CLK_TCK) '{{ u += $12; s += $13 }} END {{ print u / hertz, s / hertz }}'"#
    );
    let times: Vec<f64> = sandbox.sh(&script).out.split_whitespace().map(|time| time.parse().unwrap()).collect();
    CpuTime { user: times[0], system: times[1] }
}

#[test]
fn postgresql_under_load_is_recorded_through_its_postmaster() {
    let _machine = whole_machine();
    let sandbox = Sandbox::new();
    sandbox.start_as(User::Ordinary, POSTGRES_SET_UP).finish().ok();
    let server = sandbox.start_as(User::Ordinary, POSTGRES).until("ready to accept connections");
    let postmaster = server.child.id();
    sandbox.sh(PGBENCH_SET_UP);
    let clients = sandbox.start_as(User::Root, PGBENCH).until("progress: ").signal("STOP");
    let expected = Expected { whole_percent: 99.0, named: (";PostgresMain;", 95.0) };
    for user in [User::Root, User::Ordinary] {
        assert_holds("PostgreSQL", user, || {
            sandbox.sh("rm -rf c");
            let recording = sandbox.start_as(user, &format!("exec tracehost run perf -o c -p {postmaster}"));
            let recording = recording.until("Recording");
            let before = time_of_children(&sandbox, postmaster);
            sandbox.sh(&format!("kill -CONT {0}; sleep 2; kill -STOP {0}", clients.child.id()));
            let after = time_of_children(&sandbox, postmaster);
            recording.signal("INT").finish().ok();
            let spent = CpuTime { user: after.user - before.user, system: after.system - before.system };
            judge(&sandbox, None, &expected, spent)
        });
    }
    drop(clients);
    server.signal("INT").finish().ok();
}
