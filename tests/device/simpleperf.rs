//! Each case runs on the stand-in for simpleperf, and then on the real static one if `$TRACEHOST_SIMPLEPERF` names it.

use crate::{guest::*, support::*};

/// Removes the real simpleperf and ends the apps, however a case ends.
struct Cleanup<'a>(&'a Guest);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        self.0.shell(
            "rm -f /system/bin/simpleperf; echo -1 >/proc/sys/kernel/perf_event_paranoid
             for app in app release leaky; do /opt/stand-ins/zygote com.example.$app stop; done",
        );
    }
}

/// A case gets the apps that can be recorded. The real simpleperf uses simpleperf_app_runner only if Android's own
/// store of properties gives it a version, and the guest has none. So it records only the debuggable app.
fn with_each_simpleperf(case: impl Fn(&Guest, &[&str])) {
    for real in [None].into_iter().chain(std::env::var("TRACEHOST_SIMPLEPERF").map(Some)) {
        let guest = Guest::with_su();
        let _cleanup = Cleanup(guest.install("work"));
        let mut apps = vec!["com.example.app", "com.example.release"];
        if let Some(path) = real {
            apps.pop();
            println!("now with {path}");
            guest.sh(&format!("adb -s {ROOT} push '{path}' /system/bin/simpleperf"));
        }
        case(&guest, &apps);
    }
}

#[test]
fn a_cold_start_has_named_frames_and_scheduling_on_one_timeline_without_root() {
    with_each_simpleperf(|guest, apps| {
        for app in apps {
            let before = guest.state();
            let collectors = format!("perf -F 200 --app {app} --launch + ftrace sched gfx -o c --force");
            guest.run(&format!("run {collectors} + perfetto -s {PRODUCTION} --duration 3s")).ok();
            guest.shell(&format!("/opt/stand-ins/zygote {app} stop"));
            guest.assert_restored(&before, app);
            guest.run("run folded + parquet -o tables --force -i c").ok().prints("main;middle;steady");
            let [samples, in_slices] = samples_within_their_slices(guest);
            assert!(samples > 20 && in_slices * 100 >= samples * 99, "{in_slices} of {samples}");
        }
    });
}

#[test]
fn of_several_activities_for_the_launcher_the_apps_own_is_launched() {
    with_each_simpleperf(|guest, _| {
        let line = format!("run perf -F 200 --app com.example.leaky --launch + folded -s {PRODUCTION} --duration 3s");
        let ran = guest.run(&line).ends(0, "launching com.example.leaky/.Main").prints("main;middle;steady");
        assert!(ran.err.contains("org.tools.Console") && !ran.err.contains("leakcanary"), "{}", ran.err);
    });
}

fn samples_within_their_slices(guest: &Guest) -> [u64; 2] {
    let query = "select count(*), count(start_ns) from 'tables/samples.parquet' a left join 'tables/slices.parquet' b
        on b.kind = 'sched' and a.tid = b.tid and time_ns between start_ns and start_ns + duration_ns ";
    let counts =
        guest.sh(&format!("python3 -c \"import duckdb; print(list(duckdb.sql('''{query}''').fetchone()))\"")).json();
    [number(&counts[0]), number(&counts[1])]
}

#[test]
fn an_app_that_the_command_starts_is_recorded_and_one_that_never_starts_leaves_nothing() {
    with_each_simpleperf(|guest, apps| {
        let before = guest.state();
        let record = |app: &str| format!("run perf -F 200 --app {app} + folded -s {PRODUCTION}");
        for app in apps {
            guest.run(&format!("{} -- true", record(app))).ends(1, "did not start during the recording");
            guest.assert_restored(&before, app);
        }
        let app = apps[apps.len() - 1];
        let record = record(app);
        guest.run(&format!("{record} -- sh -c 'am start -n {app}/.Main; sleep 3'")).ok().prints("steady");
    });
}

#[test]
fn what_cannot_work_is_refused_with_the_apps_that_can_be_recorded() {
    with_each_simpleperf(|guest, _| {
        let before = guest.state();
        let record = |flags| guest.run(&format!("run perf {flags} -s {PRODUCTION} --duration 1s"));
        record("-a").ends(1, "--app PACKAGE").ends(1, "com.example.app, com.example.release");
        record("--app com.example.closed --launch").ends(1, "neither debuggable nor profileable");
        record("--app com.example.absent").ends(1, "is not installed");
        record("--app 'x; touch owned'").ends(2, "not the name of a package");
        guest.assert_restored(&before, "refusals");
    });
}

#[test]
fn denied_kernel_samples_are_left_out_with_a_note() {
    with_each_simpleperf(|guest, _| {
        guest.shell("echo 2 >/proc/sys/kernel/perf_event_paranoid");
        let line = format!("run perf -F 200 --stack-size 64K + folded -s {PRODUCTION} -- /opt/work 300 0");
        guest.run(&line).ends(0, "only user space is sampled").prints("main;middle;steady");
    });
}

#[test]
fn as_root_it_records_waits_takes_perfs_event_names_and_its_settings_are_restored() {
    with_each_simpleperf(|guest, _| {
        let before = guest.state();
        let record = |flags| guest.run(&format!("run perf -F 200 {flags} -s {PHONE} -- /opt/work 300 0"));
        assert!(!record("--off-cpu + folded").ok().prints("steady").err.contains("ignored"));
        record("-e faults + report").ok().prints("page-faults");
        record("-e cycles").ends(1, "'cpu-cycles' is not supported");
        guest.assert_restored(&before, "simpleperf as root");
        guest.run(&format!("run perf list -s {PHONE}")).ok().prints("task-clock");
    });
}

#[test]
fn each_repeat_of_a_launch_is_a_cold_start_with_its_own_samples_and_times() {
    with_each_simpleperf(|guest, apps| {
        let before = guest.state();
        let app = apps[apps.len() - 1];
        let runs = "--repeat 2 --warmup 1 --prepare 'pidof zygote || true'";
        guest
            .run(&format!("run perf -F 200 --app {app} --launch {runs} -o c --force -s {PRODUCTION} --duration 1s"))
            .ok();
        guest.shell(&format!("/opt/stand-ins/zygote {app} stop"));
        guest.assert_restored(&before, app);
        let report = guest.report("-i c --sort pid");
        assert_eq!(report["events"][0]["rows"].as_array().unwrap().len(), 2, "{report}");
        for run in totals::items(&report["runs"]) {
            let [wall, user, rss] = ["wall_ns", "user_ns", "max_rss_bytes"].map(|key| number(&run[key]));
            assert!(wall >= 2_000_000_000 && user > 0 && rss > 100_000 && run["counters"][0]["value"] == wall, "{run}");
        }
        let gate = guest.run("run diff -i c -i c --metric startup --fail-slower 3% --format json").json();
        assert_eq!(gate["after"]["runs"], 2);
        assert_eq!(gate["after"]["cost"].as_f64().unwrap() * 2.0, number(&report["events"][0]["period"]) as f64);
    });
}

#[test]
fn an_app_is_counted_without_root_in_each_launch_and_by_interval() {
    with_each_simpleperf(|guest, apps| {
        let before = guest.state();
        let app = apps[apps.len() - 1];
        let count = |flags: &str| guest.report(&format!("+ stat --app {app} {flags} -s {PRODUCTION}"));
        let launches = count("--launch --repeat 2 --duration 2s");
        assert_eq!(launches["runs"].as_array().unwrap().len(), 2);
        for run in totals::items(&launches["runs"]) {
            let cpu = number(&run["user_ns"]) + number(&run["system_ns"]);
            assert!(totals::counter(run, "task-clock") > cpu as f64 / 10.0, "{run}");
        }
        let running = count("-e task-clock --interval 500ms --duration 3s");
        assert!(totals::counter(&running, "task-clock") > 1e8 && number(&running["trace"]["counters"][0]["count"]) > 1);
        guest.shell(&format!("/opt/stand-ins/zygote {app} stop"));
        guest
            .run(&format!("run stat --app {app} -s {PRODUCTION} -- true"))
            .ends(1, "did not start during the recording");
        guest.assert_restored(&before, app);
    });
}
