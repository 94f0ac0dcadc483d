//! The `traced` collector, on the stand-in for perfetto. The ignored case runs on the real one.

use crate::{guest::*, support::*};
use serde_json::json;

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
    let line = format!("run {traced} + perf -F 200 -o c -s {PRODUCTION} -- /opt/work -1 0");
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

/// Perfetto's own command and services on the guest, for as long as this lives.
struct RealPerfetto<'a>(&'a Guest);

impl<'a> RealPerfetto<'a> {
    fn start(guest: &'a Guest) -> Self {
        let tracebox = std::env::var("TRACEHOST_TRACEBOX").expect("$TRACEHOST_TRACEBOX must name Perfetto's tracebox");
        guest.sh(&format!("adb -s {ROOT} push '{tracebox}' /opt/tracebox"));
        guest.shell(
            "ln -s /opt/tracebox /system/bin/perfetto; mkdir /run/perfetto; umask 0
             for service in traced traced_probes; do /opt/tracebox $service >/dev/null 2>&1 & echo $! >>/run/perfetto/pids; done",
        );
        eventually("the services", || guest.shell("/system/bin/perfetto --query; true").contains("linux.ftrace"));
        Self(guest)
    }
}

impl Drop for RealPerfetto<'_> {
    fn drop(&mut self) {
        self.0.shell("kill $(cat /run/perfetto/pids); rm -r /system/bin/perfetto /run/perfetto");
    }
}

#[test]
#[ignore = "it needs $TRACEHOST_TRACEBOX"]
fn the_real_perfetto_records_and_its_trace_has_the_trace_processors_counts() {
    let guest = Guest::new();
    let _perfetto = RealPerfetto::start(guest.install("work"));
    guest.run(&format!("doctor -s {PRODUCTION}")).ok().prints("bin/perfetto");
    let line = format!("run traced sched idle --memory + perf -F 200 -o c -s {PRODUCTION}");
    let running = guest.start(&format!("{line} -- sh -c '/opt/work 1000 0; echo worked >&2; sleep 1000'"));
    running.until("worked").signal("INT").finish().ok();

    let queries = [
        "select count(*) from ftrace_event",
        "select count(*), sum(dur) from sched join thread using (utid) where name = 'work' and dur >= 0",
    ];
    let (theirs, ours) = (guest.ask_trace_processor("c/trace.perfetto-trace", &queries), guest.report("-n 0 -i c"));
    let work = ours["trace"]["threads"].as_array().unwrap().iter().find(|thread| thread["comm"] == "work").unwrap();
    assert_eq!(theirs, json!([[[ours["trace_events"]]], [[work["runs"], work["cpu_ns"]]]]));

    guest.run("run perfetto -i c -o both").ok();
    let inside = "select count(*), count(s.ts) from perf_sample p
        left join sched s on s.utid = p.utid and p.ts between s.ts and s.ts + s.dur";
    let counts = &guest.ask_trace_processor("both", &[inside])[0][0];
    assert!(number(&counts[0]) > 100 && number(&counts[1]) * 100 >= number(&counts[0]) * 99, "{counts}");

    let source =
        r#"data_sources { config { name: "linux.ftrace" ftrace_config { ftrace_events: "sched/sched_switch" } } }"#;
    guest.write("own.txt", format!("\u{feff}buffers {{ size_kb: 1024 }}\r\n{source}\r\nduration_ms: 1000\r\n"));
    for flags in ["sched --ring --duration 1s", "--config own.txt"] {
        let report = guest.run(&format!("run traced {flags} + report --format json -s {PRODUCTION}")).json();
        assert!(number(&report["trace_events"]) > 0, "{flags}");
    }
    for (config, words) in [("duration_ms: 9", "perfetto said"), ("bufers {}", "bufers")] {
        guest.write("bad.txt", config).run(&format!("run traced --config bad.txt -o b -s {PRODUCTION}")).ends(1, words);
    }
    guest.start(&format!("run traced -o k -s {PRODUCTION}")).until("Recording").signal("KILL").finish();
    guest.run("restore").ends(0, "Salvaged");
    assert!(number(&guest.report("-i k")["trace_events"]) > 0);
}
