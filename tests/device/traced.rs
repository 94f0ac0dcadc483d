//! The `traced` collector, on Debian's Perfetto. On the phones, a wrapper before `perfetto` adds Android's refusals.

use crate::{guest::*, support::*};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const TRACE: &str = "c/trace.perfetto-trace";
const CONFIG: &str = "select str_value from metadata where name = 'trace_config_pbtxt'";
/// The guest has no list of packages.
const PROBLEMS: &str =
    "select name from stats where severity != 'info' and value > 0 and name not like 'packages_list%'";
/// A command that marks itself as the slice `whole`.
const MARKED: &str = r#"sh -c 'exec 3>/sys/kernel/tracing/trace_marker; echo "B|$$|whole" >&3; echo "E|$$" >&3'"#;

fn set_android(guest: &Guest, sdk: u32) {
    guest.shell(&format!("echo {sdk} >/run/phone/sdk"));
}

fn has_slice(guest: &Guest, name: &str) -> bool {
    totals::items(&guest.report("-i c")["trace"]["slices"]).any(|slice| slice["name"] == name)
}

#[test]
fn it_records_without_root_beside_perf_and_stops_on_ctrl_c() {
    let guest = Guest::new().after_perfetto();
    let before = guest.install("work").state();
    let traced = "traced sched gfx --apps a.b --frames --memory";
    let line = format!("run {traced} + perf -v -F 200 -o c -s {PRODUCTION} -- /opt/work -1 0");
    let running = guest.start(&line).until("Recording");
    let events = guest.shell("cat /sys/kernel/tracing/set_event");
    running.signal("INT").finish().ok();
    guest.assert_restored(&before, "Ctrl-C");
    assert!(events.contains("sched_waking") && !events.contains("sched_wakeup"), "{events}");
    let capture = guest.json("c/capture.json");
    assert!(capture["complete"] == true && capture["clocks"].as_array().unwrap().len() == 2, "{capture}");

    let work = "select count(*) > 0 from sched join thread using (utid) where name = 'work'";
    let memory = "select count(*) from counter_track where name = 'MemFree'";
    let answers = guest.ask_trace_processor(TRACE, &[work, memory, CONFIG]);
    assert_eq!([&answers[0], &answers[1]], [&json!([[1]]); 2]);
    let config = answers[2][0][0].as_str().unwrap();
    for part in [
        r#"atrace_categories: "gfx""#,
        r#"atrace_apps: "a.b""#,
        "android.surfaceflinger.frametimeline",
        "throttle_rss_stat: true",
        "write_into_file: true",
    ] {
        assert!(config.contains(part), "{part}: {config}");
    }
}

/// The count and the total length of one kind of slice, by a column of the Parquet table.
fn totals_by(slices: &[Value], kind: &str, column: &str) -> BTreeMap<String, [u64; 2]> {
    let mut totals = BTreeMap::<String, [u64; 2]>::new();
    for slice in slices.iter().filter(|slice| slice["kind"] == kind) {
        let [count, length] = totals.entry(slice[column].to_string()).or_default();
        *count += 1;
        *length += number(&slice["duration_ns"]);
    }
    totals
}

#[test]
fn real_programs_have_the_trace_processors_slices_and_cpu_times_whoever_records() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    guest.shell(
        r#"echo 'PATH=/usr/bin; exec 3>/sys/kernel/tracing/trace_marker
        for packer in gzip "gzip -1" sha256sum; do
          echo "B|$$|$packer" >&3; tar -cC /usr/share/base-files . | $packer >/dev/null; echo "E|$$" >&3
        done' >/opt/pack"#,
    );
    for target in ["--target ssh:guest".into(), "--target ssh:guest-user".into(), format!("-s {PRODUCTION}")] {
        let collector = "traced sched irq ftrace/print -o c --force";
        let ran = guest.run(&format!("run {collector} + parquet -o t --force {target} -- sh /opt/pack")).ok();
        assert!(!ran.err.contains("warning"), "{}", ran.err);
        guest.assert_restored(&before, &target);

        let marked = "select '\"' || name || '\"', count(*), sum(dur) from slice
            where track_id in (select id from thread_track) group by 1";
        let scheduled = "select cast(tid as text), count(*), sum(dur) from sched join thread using (utid)
            where name in ('tar', 'gzip', 'sha256sum') group by 1";
        let answers = guest.ask_trace_processor(TRACE, &[marked, scheduled, PROBLEMS]);
        let slices = totals::parquet_rows(&guest, "t/slices.parquet");
        for (rows, kind, column, count) in [(&answers[0], "thread", "name", 3), (&answers[1], "sched", "tid", 6)] {
            let ours = totals_by(&slices, kind, column);
            assert_eq!(totals::items(rows).count(), count, "{target}: {rows}");
            for row in totals::items(rows) {
                assert_eq!(ours[row[0].as_str().unwrap()], [number(&row[1]), number(&row[2])], "{target}: {row}");
            }
        }
        assert_eq!(answers[2], json!([]), "{target}");
    }
}

#[test]
fn old_phones_refuse_what_theirs_refuse() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    guest.shell("echo 1 >/run/phone/prop.persist.traced.enable; touch -d 2020-01-01 /run/phone/prop.persist.*");
    // One buffer of 64 kB, for two seconds.
    let record = r"printf '\012\002\010\100\030\320\017' | perfetto -c - -o";
    let file = "/data/misc/perfetto-traces/x";
    for (sdk, script, words) in [
        (28, format!("{record} -"), "Permission denied"),
        (
            28,
            format!("{record} {file} & until [ -s {file} ]; do sleep 0.1; kill -0 $! || break; done; wait"),
            "not permitted",
        ),
        (29, format!("{record} {file}; rm -f {file}"), "not permitted"),
        (34, format!("{record} /data/local/tmp/x"), "Permission denied"),
        (36, "perfetto --notify-fd 1".into(), "Usage"),
    ] {
        set_android(&guest, sdk);
        let ran = Running::start(guest.program("adb").args(["-s", PRODUCTION, "shell", &script])).finish();
        guest.shell(&format!("rm -f {file}"));
        assert!(ran.err.contains(words), "{script}: {}", ran.err);
    }
    guest.shell("rm /run/phone/prop.persist.traced.enable");
    guest.assert_restored(&before, "refusals");
}

#[test]
fn each_android_version_is_recorded_stopped_and_left_as_it_was() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    for (sdk, flags, words) in [
        (28, "--frames", "the frame timeline, which needs Android 12"),
        (29, "", ""),
        (29, "--ring", ""),
        (30, "", ""),
        (37, "", ""),
    ] {
        set_android(&guest, sdk);
        guest.run(&format!("run traced sched gfx {flags} -o c --force -s {PRODUCTION} -- {MARKED}")).ends(0, words);
        guest.assert_restored(&before, &format!("Android {sdk}"));
        assert!(has_slice(&guest, "whole"), "{sdk} {flags}");
    }
}

#[test]
fn a_users_config_is_recorded_or_its_refusal_is_told() {
    let guest = Guest::new().after_perfetto();
    let log = r#"data_sources { config { name: "android.log" } }"#;
    guest
        .write("own.txt", format!("\u{feff}buffers {{ size_kb: 64 }}\r\nduration_ms: 300\r\n{log}"))
        // One buffer of 64 kB, for 100 ms, with `write_into_file`.
        .write("own.pb", b"\x0a\x02\x08\x40\x18\x64\x40\x01")
        .write("refused.txt", "buffers { size_kb: 64 } data_sources { config { name: \"a\" target_buffer: 1 } }")
        .write("wrong.txt", "bufers { }");
    let before = guest.state();
    for (sdk, file, status, words) in [
        (28, "own.txt", 1, "since Android 10"),
        (28, "own.pb", 0, "Captured"),
        (29, "own.txt", 0, "keeps from Perfetto; add --logcat"),
        (29, "wrong.txt", 1, "bufers"),
        (34, "refused.txt", 1, "Service error"),
        (37, "refused.txt", 1, "Service error"),
    ] {
        set_android(&guest, sdk);
        guest.run(&format!("run traced --config {file} -o c --force -s {PRODUCTION}")).ends(status, words);
        guest.assert_restored(&before, file);
    }
}

#[test]
fn a_killed_hosts_trace_is_salvaged() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    for sdk in [28, 29, 34] {
        set_android(&guest, sdk);
        let running = guest.start(&format!("run traced gfx -o c --force -s {PRODUCTION}")).until("Recording");
        guest.shell(MARKED);
        running.signal("KILL").finish();
        guest.run("restore").ends(0, "Salvaged");
        guest.assert_restored(&before, &format!("a kill on Android {sdk}"));
        assert!(has_slice(&guest, "whole"), "{sdk}");
    }
}

#[test]
fn a_full_disk_ends_a_trace_that_is_piped_and_the_service_lives() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    let resize = |size: &str| {
        guest.shell(&format!("nsenter -m -t $(cat /run/production/pid) mount -o remount,size={size} /data/local/tmp"))
    };
    set_android(&guest, 29);
    resize("200k");
    let ran = guest.run(&format!("run traced raw_syscalls/* -o c -s {PRODUCTION} -- dd if=/dev/zero of=/dev/null"));
    resize("50%");
    ran.ends(1, "/data/local/tmp is full");
    guest.assert_restored(&before, "a full disk");
}

#[test]
fn the_command_waits_for_a_slow_start_while_another_session_traces() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    let other = guest.shell("perfetto --background-wait -t 1h -o /dev/null power/cpu_idle");
    let signal_probes = |name: &str| guest.shell(&format!("kill -{name} $(cat /run/perfetto/probes.pid)"));
    signal_probes("STOP");
    let is_on = "cat /sys/kernel/tracing/events/sched/sched_switch/enable";
    let running = guest.start(&format!("run traced sched -o c -s {PRODUCTION} -- {is_on}"));
    // The pause outlasts the first session that asks after traced_probes.
    guest.shell("until [ $(perfetto --query | grep -c '^[0-9].* STARTED ') -gt 1 ]; do sleep 0.1; done; sleep 4");
    signal_probes("CONT");
    let ran = running.finish();
    let other = other.trim();
    guest.shell(&format!("kill {other}; while [ -e /proc/{other}/exe ]; do sleep 0.1; done"));
    assert!(!ran.ok().prints("1").err.contains("warning"));
    guest.assert_restored(&before, "two sessions");
}

#[test]
fn a_service_without_its_probes_is_an_error_and_not_an_empty_trace() {
    let guest = Guest::new().after_perfetto();
    // Its parent would start it again.
    let parent = guest.shell(
        "pid=$(cat /run/perfetto/probes.pid); read -r _ _ _ parent _ </proc/$pid/stat
         kill -STOP $parent; kill $pid; echo $parent; while perfetto --query | grep -q linux.ftrace; do :; done",
    );
    let ran = guest.run("run traced --target ssh:guest -- true");
    guest.shell(&format!("kill -CONT {}; until perfetto --query | grep -q linux.ftrace; do :; done", parent.trim()));
    ran.ends(1, "traced_probes is not running");
}

#[test]
fn a_production_phones_log_is_in_the_trace_at_its_time() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    guest.shell(
        r#"umask 0; echo "1600000000.000000     1     1 I Old     : earlier" >/run/phone/logcat.log
        echo 'exec 3>/sys/kernel/tracing/trace_marker 4>>/run/phone/logcat.log
        echo "B|$$|logging" >&3
        echo "--------- beginning of crash" >&4
        echo "         $EPOCHREALTIME $$ $$ E App     : it failed: badly" >&4
        until grep -qs badly /data/local/tmp/tracehost-*/out/logcat.txt; do sleep 0.1; done
        echo "E|$$" >&3' >/opt/log"#,
    );
    guest.run(&format!("run traced sched gfx --logcat -o c -s {PRODUCTION} -- sh /opt/log")).ok();
    guest.assert_restored(&before, "logcat");
    assert!(!guest.path("c/logcat.txt").exists());
    let logs = "select prio, tag, msg, (select name from slice where l.ts between ts and ts + dur) from android_logs l";
    let answers = guest.ask_trace_processor(TRACE, &[logs, PROBLEMS]);
    assert_eq!(answers, json!([[[6, "App", "it failed: badly", "logging"]], []]));

    // A userdebug phone lets Perfetto read the log.
    guest.run(&format!("run traced idle --logcat -o c --force -s {PHONE} -- true")).ok();
    assert!(String::from_utf8_lossy(&guest.bytes(TRACE)).contains("android.log"));
}
