use crate::{BUILD_WORK, support::*};

/// The samples that perf itself finds in a file.
fn perf_count(sandbox: &Sandbox, input: &str) -> u64 {
    sandbox.sh(&format!("perf script -G -F period -i {input}")).out.lines().count() as u64
}

#[test]
fn each_recorder_gives_whole_stacks_without_frame_pointers_in_a_capture_that_outlives_the_binary() {
    for tool in ["perf", "builtin"] {
        let sandbox = Sandbox::new();
        sandbox.sh(BUILD_WORK);
        let ran = sandbox.run(&format!("run perf --tool {tool} -o c -- sh -c './work 200 200; true'")).ok();
        sandbox.run("run report + flamegraph -o app.svg -i c").ok().prints("churn");
        assert!(sandbox.read("app.svg").contains("middle") && sandbox.json("c/capture.json")["complete"] == true);
        let folded = sandbox.run("run folded --annotate --comm work -i c").ok().out;
        assert!(weight(&folded, ";main;middle;hot;churn_[i]") > 100, "{folded}");
        assert!(weight(&folded, ";main;middle;") * 100 >= weight(&folded, "churn") * 99, "{folded}");

        sandbox.sh("rm work; cc -o work $ROOT/tests/programs/work.c");
        assert_eq!(sandbox.run("run folded --annotate --comm work -i c").ok().out, folded);
        assert_eq!(sandbox.report("-i c")["samples"], perf_count(&sandbox, "c/perf.data"));
        let stock = ran.err.lines().find(|line| line.trim().starts_with("perf report")).unwrap();
        sandbox.sh(&format!("{stock} --stdio")).prints("steady");
        assert_eq!(sandbox.list("tmp"), [""; 0]);
    }
}

#[test]
fn with_no_perf_installed_the_hosts_own_recorder_stands_in() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_WORK}; mkdir bare; ln -s /usr/bin/* bare; rm bare/perf"));
    let bare = sandbox.path("bare").display().to_string();
    let sandbox = sandbox.env("PATH", &bare);
    sandbox.run("run perf + folded -- ./work 100 0").ok().prints("main;middle;steady");
    sandbox.run("run perf list --target local").ok().prints("cpu-clock");
    sandbox.run("run perf --tool perf -- true").ends(1, "no perf recorder");
}

#[test]
fn a_user_without_root_gets_stacks_or_the_command_that_allows_them() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_WORK}; cp $(command -v tracehost) .; chmod 777 . tmp"));
    let level: i32 = sandbox.sh("cat /proc/sys/kernel/perf_event_paranoid").out.trim().parse().unwrap();
    for tool in ["perf", "builtin"] {
        let user = "--reuid 65534 --regid 65534 --clear-groups env TRACEHOST_HOME=own";
        let line = format!("{user} ./tracehost run perf --tool {tool} + folded -- ./work 100 0");
        let ran = Running::start(sandbox.program("setpriv").args(line.split(' '))).finish();
        match level {
            ..=2 => ran.ok().prints("main;middle;steady"),
            _ => ran.ends(1, "sudo sysctl kernel.perf_event_paranoid=1"),
        };
    }
}

#[test]
fn a_running_process_is_recorded_and_left_running() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    let mut work = Running::start(sandbox.program(sandbox.path("work")).args(["-1", "0"]));
    for (tool, graph, stack) in [("perf", "dwarf", "main;middle;steady"), ("builtin", "none", "work;steady")] {
        let flags = format!("--tool {tool} --call-graph {graph} -e cpu-clock -F 500 -p {}", work.child.id());
        sandbox.run(&format!("run perf {flags} + folded --target local --duration 500ms")).ok().prints(stack);
    }
    assert!(work.child.try_wait().unwrap().is_none());
}

#[test]
fn every_way_that_perf_writes_gives_perfs_own_count() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    for flags in [
        "-z -o p",
        "-z --call-graph dwarf -o p",
        "-g -o - >p",
        "-z -o - >p",
        "-e task-clock -g -o p",
        "--threads -g -o p",
        "--threads -z -o p",
    ] {
        sandbox.sh(&format!("rm -rf p; perf record -q -N -e cpu-clock {flags} ./work 100 50"));
        let report = sandbox.report("-i p");
        assert!(report["samples"] == perf_count(&sandbox, "p") && report.to_string().contains("churn"), "{flags}");
    }
}

#[test]
fn what_a_killed_perf_left_is_read_with_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    let work = Running::start(sandbox.program(sandbox.path("work")).args(["-1", "0"]));
    let line = format!("record -N -e cpu-clock --call-graph dwarf -o p -p {}", work.child.id());
    let perf = Running::start(sandbox.program("perf").args(line.split(' ')));
    eventually("samples", || sandbox.path("p").metadata().is_ok_and(|file| file.len() > 2 << 20));
    drop(perf);
    sandbox.run("run folded -i p --symfs .").ends(0, "warning: p:").prints("main;middle;steady");
}

#[test]
fn diff_fails_for_a_planted_regression_and_passes_for_the_same_workload() {
    let sandbox = Sandbox::new();
    sandbox.sh(&BUILD_WORK.replace("-g ", ""));
    for (name, times) in [("before", "800 200"), ("same", "800 200"), ("worse", "800 500")] {
        sandbox.run(&format!("run perf -e cpu-clock --call-graph none -o {name} -- ./work {times}")).ok();
    }
    sandbox.run("run diff --fail-above 5% -i before -i same").ok();
    sandbox.run("run diff --fail-above 5% -i before -i worse").ends(1, "hot grew");
}

#[test]
fn without_the_hardware_intel_pt_says_so_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let has_it = std::path::Path::new("/sys/bus/event_source/devices/intel_pt").exists();
    let (status, words) = if has_it { (0, "Captured c") } else { (1, "has no Intel PT") };
    sandbox.run("run intel-pt -o c -- true").ends(status, words);
    assert_eq!(sandbox.path("c").exists(), has_it);
}
