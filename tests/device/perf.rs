use crate::{guest::*, relay::*, support::*};

const GOVERNOR: &str = "/sys/devices/system/cpu/cpufreq/policy0/scaling_governor";

#[test]
fn a_device_gives_named_user_and_kernel_frames_and_a_report_command_that_works() {
    let guest = Guest::new();
    let pid = guest.install("work").shell("/opt/work -1 0 >/dev/null 2>&1 & echo $!");
    guest.sh("rm work");
    let before = guest.state();
    let ran = guest.run(&format!("run perf -F 200 -o c -s {ROOT} --duration 2s")).ok();
    guest.assert_restored(&before, "a recording");
    guest.shell(&format!("kill {pid}"));
    let folded = guest.run("run folded --annotate + flamegraph -i c").ok().out;
    let capture = guest.json("c/capture.json");
    assert!(weight(&folded, "main;middle;steady;churn_[i]") > 20 && weight(&folded, "do_idle_[k]") > 0, "{folded}");
    assert!(guest.read("flamegraph.svg").contains("steady"));
    let command = capture["notes"]["perf.command"].as_str().unwrap();
    assert!(command.contains("tracehost-agent record") && command.contains(" -a "), "{command}");
    assert_eq!(guest.report("-i c")["events"][0]["name"], "cpu-clock");
    let stock = ran.err.lines().find(|line| line.trim().starts_with("perf report")).unwrap();
    guest.sh(&format!("{stock} --stdio --no-inline")).prints("steady").prints("do_idle");
}

#[test]
fn ssh_the_old_shell_and_a_pushed_recorder_all_record_a_command() {
    let relay = Relay::start(Acts::BeforeAndroid7);
    let guest = Guest::new().env("ADB_SERVER_SOCKET", &relay.socket());
    guest.write("my perf", "#!/bin/sh\nexec perf \"$@\"\n");
    Guest::new().install("work");
    let before = guest.state();
    for target in ["--target ssh:guest --push 'my perf'".into(), format!("-s {ROOT}")] {
        let line = format!("run perf -e cpu-clock:u -F 200 {target} + folded -- /opt/work 200 0");
        guest.run(&line).ok().prints("main;middle;steady");
        guest.assert_restored(&before, &target);
    }
}

#[test]
fn root_comes_from_adb_root_or_else_su_and_without_it_the_cost_is_told() {
    Guest::new().install("work");
    let watch = format!("sh -c 'cat {GOVERNOR} /sys/devices/system/cpu/online /run/phone/uid; /opt/work 100 0'");
    for (acts, has_su, flags, seen, words) in [
        (Acts::Debuggable, true, "", "performance\n0-1\n0\n", ""),
        (Acts::Plainly, true, "", "performance\n0-1\n2000\n", ""),
        (Acts::Plainly, true, "--keep-governor --off-cpu", "schedutil\n0\n2000\n", ""),
        (Acts::Plainly, false, "", "schedutil\n0\n2000\n", "there is no root here"),
    ] {
        let guest = if has_su { Guest::with_su() } else { Guest::new() };
        let guest = guest.env("ADB_SERVER_SOCKET", &Relay::start(acts).socket());
        guest.shell("echo 0 >/sys/devices/system/cpu/cpu1/online");
        let before = guest.state();
        let line = format!("run perf -v -e cpu-clock:u -F 200 {flags} -o c -s {PHONE} -- {watch}");
        let ran = guest.run(&line);
        let differences = guest.differences(&before);
        let log = guest.shell("echo 1 >/sys/devices/system/cpu/cpu1/online; cat /run/phone/simpleperf.log");
        ran.ends(0, words).ends(0, "simpleperf report -i c/perf.data").prints(seen);
        assert_eq!((differences, log.contains("--trace-offcpu")), (vec![], !flags.is_empty()));
        guest.run("run folded -i c").ok().prints("steady");
    }
}

#[test]
fn a_process_is_picked_by_name_and_a_slip_lists_the_near_names() {
    let guest = Guest::new();
    let pid = guest.install("work").shell("/opt/work -1 0 >/dev/null 2>&1 & echo $!");
    let record = |name| guest.run(&format!("run perf -F 200 --process {name} + folded -s {ROOT} --duration 500ms"));
    let found = record("work");
    let missed = record("wrok");
    guest.shell(&format!("kill {pid}"));
    assert!(found.ok().prints("steady").out.lines().all(|line| line.starts_with("work;")));
    missed.ends(1, "these are near: work");
}

#[test]
fn each_recorder_takes_every_tracepoint_or_one_in_n() {
    let guest = Guest::new();
    guest.install("marks");
    for (tool, count, samples) in
        [("builtin", "", 500), ("perf", "", 500), ("builtin", "-c 10", 50), ("perf", "-c 10", 50)]
    {
        let flags = format!("--tool {tool} -e syscalls:sys_enter_write {count} --call-graph none");
        guest.run(&format!("run perf {flags} -o c --force -s {ROOT} -- taskset 1 /opt/marks 500 0")).ok();
        assert_eq!(guest.report("--comm marks -i c")["samples"], samples, "{flags}");
    }
}

#[test]
fn a_full_staging_disk_ends_the_recording_and_is_named() {
    let guest = Guest::new();
    guest.install("work").shell("mount -t tmpfs -o size=1m small /data/local/tmp");
    let ran = guest.run("run perf --tool perf -o c --target ssh:guest -- /opt/work -1 0");
    guest.shell("umount -l /data/local/tmp");
    ran.ends(1, "the target's /data/local/tmp is full");
}

/// tracehost itself runs in the guest, since a disk may be mounted only there.
#[test]
fn a_full_staging_disk_of_the_hosts_own_ends_the_recording_and_is_named() {
    let guest = Guest::new();
    guest.install("work").sh(&format!("adb -s {ROOT} push $(command -v tracehost) /opt/"));
    // The recorded command never ends by itself.
    let script = "mkdir -p /opt/own/tmp; cd /opt/own; mount -t tmpfs -o size=2m small tmp
        TRACEHOST_HOME=/opt/own TMPDIR=/opt/own/tmp /opt/tracehost run perf --tool perf -o c -- /opt/work -1 0";
    let ran = Running::start(guest.program("ssh").args(["guest", script])).finish();
    guest.shell("umount -l /opt/own/tmp; rm -r /opt/own /opt/tracehost");
    ran.ends(1, "/opt/own/tmp is full");
}

#[test]
fn several_devices_record_side_by_side_and_one_failure_does_not_stop_the_rest() {
    let guest = Guest::new();
    let line = "run perf -e cpu-clock:u -F 200 -o c + pprof -o p.gz --all-devices -s absent -- /opt/work 100 0";
    guest.install("work").run(line).ends(1, "`absent` is not attached");
    assert_eq!(guest.list("c"), ["127-0-0-1-15555", "127-0-0-1-15556", "127-0-0-1-15557"]);
    assert!(guest.list("c").iter().all(|name| guest.path(&format!("p-{name}.gz")).exists()));
}

#[test]
fn a_pattern_of_tracepoints_records_them_all() {
    let guest = Guest::new();
    let line = "run perf -e 'syscalls:sys_enter_*' --call-graph none -o c --target ssh:guest -- /opt/marks 500 0";
    guest.install("marks").run(line).ok();
    assert_eq!(guest.report("--event syscalls:sys_enter_write --comm marks -i c")["samples"], 500);
}

#[test]
fn listing_the_events_leaves_tracefs_unmounted() {
    Guest::new().run_without_tracefs("run perf list --target ssh:guest").ok().prints("sched:sched_switch");
}

/// tracehost itself runs in the guest, since a setting of the kernel may be changed only there.
#[test]
fn under_yama_an_ordinary_user_gets_a_commands_deep_stacks_and_is_told_how_to_get_another_processs() {
    let guest = Guest::new();
    guest.install("deep").sh(&format!("adb -s {ROOT} push $(command -v tracehost) /opt/"));
    let script = "export TRACEHOST_HOME=/opt/user TMPDIR=/opt/user; cd /opt/user
        /opt/tracehost run perf -F 200 -o command -- sh -c '/opt/deep 4000; true'
        /opt/deep 600000 & /opt/tracehost run perf -F 200 -o process -p $! --duration 1s; kill $!";
    guest.write("script", script).sh(&format!("adb -s {ROOT} push script /opt/"));
    guest.shell(
        "cd /proc/sys/kernel; level=$(cat perf_event_paranoid); echo 2 >perf_event_paranoid; echo 1 >yama/ptrace_scope
         install -d -o 65534 /opt/user; setpriv --reuid 65534 --regid 65534 --clear-groups sh /opt/script
         echo $level >perf_event_paranoid; echo 0 >yama/ptrace_scope",
    );
    guest.sh("ssh guest 'cd /opt/user; tar -c command process; rm -r /opt/user /opt/tracehost' | tar -x");
    let folded = guest.run("run folded --weight samples -i command").ok().out;
    assert!(weight(&folded, ";main;nest;") * 2 > weight(&folded, ";spin"), "{folded}");
    guest.run("run folded -i process").ends(0, "kernel.yama.ptrace_scope=0").prints("[truncated];nest;");
}
