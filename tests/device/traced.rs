//! The `traced` collector, on the stand-in for perfetto.

use crate::guest::*;

/// Prints the config that the stand-in got, as Perfetto's own schema reads it.
const SHOW_CONFIG: &str = r#"ssh guest cat /run/phone/perfetto.config | python3 -c '
import sys
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TraceConfig
config = TraceConfig.FromString(sys.stdin.buffer.read())
size = config.ByteSize()
config.DiscardUnknownFields()
assert config.ByteSize() == size
print(" ".join(str(config).split()))'"#;

#[test]
fn it_records_without_root_beside_perf_and_stops_on_ctrl_c() {
    let guest = Guest::new();
    let before = guest.install("work").state();
    let traced = "traced sched gfx --apps a.b --frames --logcat --memory";
    let line = format!("run {traced} + perf -v -F 200 -o c -s {PRODUCTION} -- /opt/work -1 0");
    guest.start(&line).until("Recording").signal("INT").finish().ok();
    guest.assert_restored(&before, "Ctrl-C");
    let capture = guest.json("c/capture.json");
    assert!(capture["complete"] == true && capture["clocks"].as_array().unwrap().len() == 2, "{capture}");
    let report = guest.report("-i c");
    assert_eq!(report["trace"]["slices"][0]["name"], "stand-in trace", "{report}");
    let config = guest.sh(SHOW_CONFIG).out;
    for part in [
        r#"ftrace_events: "sched/sched_switch""#,
        r#"atrace_categories: "gfx""#,
        r#"atrace_apps: "a.b""#,
        "compact_sched { enabled: true }",
        "android.surfaceflinger.frametimeline",
        "android.log",
        "meminfo_period_ms: 250",
        "write_into_file: true",
    ] {
        assert!(config.contains(part), "{part}: {config}");
    }
}

#[test]
fn each_android_version_gets_what_it_takes_and_its_service_is_restored() {
    let guest = Guest::new();
    guest
        .write("own.txt", "\u{feff}buffers { size_kb: 64 }\r\nduration_ms: 300\r\n")
        .write("bad.txt", "duration_ms: 9");
    let before = guest.state();
    for (sdk, flags, status, words) in [
        (28, "--ring --frames --duration 200ms", 0, "the frame timeline, which needs Android 12"),
        (28, "--config own.txt", 1, "since Android 10"),
        (29, "--config own.txt", 0, "Captured"),
        (36, "idle --duration 200ms", 0, "Captured"),
        (36, "--config bad.txt", 1, "Service error"),
    ] {
        guest.shell(&format!("echo {sdk} >/run/phone/sdk"));
        guest.run(&format!("run traced {flags} -o c --force -s {PRODUCTION}")).ends(status, words);
        guest.assert_restored(&before, flags);
    }
}

#[test]
fn a_killed_hosts_trace_is_salvaged() {
    let guest = Guest::new();
    let before = guest.state();
    guest.start(&format!("run traced -o c -s {PRODUCTION}")).until("Recording").signal("KILL").finish();
    guest.run("restore").ends(0, "Salvaged");
    guest.assert_restored(&before, "a kill");
    assert!(guest.read("c/trace.perfetto-trace").contains("stand-in trace"));
}
