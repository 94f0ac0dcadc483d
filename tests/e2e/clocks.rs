//! Files and inputs that are on different clocks.

use crate::support::{Sandbox, capture::Artifact, number};
use serde_json::json;

const SECOND: u64 = 1_000_000_000;
/// A time of day, in seconds since 1970.
const NOW: u64 = 1_800_000_000;

/// A trace of two events, a second apart.
fn trace(start: u64) -> String {
    format!("# tracer: nop\napp-1 [000] {start}.000000: fan: speed=1\napp-1 [000] {}.000000: fan: speed=2\n", start + 1)
}

fn on<'a>(clock: &'a str, trace: &'a str) -> Artifact<'a> {
    Artifact { plugin: clock, format: "ftrace", clock: Some(clock), bytes: trace.as_bytes() }
}

/// How many seconds all inputs span together, and what was printed beside that.
fn span(sandbox: &Sandbox, inputs: &str) -> (u64, String) {
    let ran = sandbox.run(&format!("run chrome-json -o - {inputs}")).ok();
    let printed = ran.err.clone();
    let events = ran.json()["traceEvents"].take();
    let fans = events.as_array().unwrap().iter().filter(|event| event["name"] == "fan");
    let seconds: Vec<u64> = fans.map(|event| (event["ts"].as_f64().unwrap() / 1e6).round() as u64).collect();
    assert_eq!(seconds.len(), 4);
    (seconds.iter().max().unwrap() - seconds.iter().min().unwrap(), printed)
}

#[test]
fn a_snapshot_puts_a_file_on_realtime_beside_one_on_boottime() {
    let sandbox = Sandbox::new();
    let clocks = json!({"clocks": [{"boottime": 100 * SECOND, "realtime": NOW * SECOND}]});
    sandbox.capture("c", &[on("realtime", &trace(NOW + 5)), on("boottime", &trace(100))], clocks);
    assert_eq!(span(&sandbox, "-i c"), (6, String::new()));
    assert_eq!(number(&sandbox.report("-i c")["wall_ns"]), 6 * SECOND);
}

#[test]
fn a_snapshot_in_either_input_puts_both_on_the_clock_of_the_first() {
    let sandbox = Sandbox::new();
    let clocks = json!({"clocks": [{"boottime": 100 * SECOND, "realtime": NOW * SECOND}]});
    sandbox.capture("boot", &[on("boottime", &trace(100))], clocks);
    sandbox.capture("real", &[on("realtime", &trace(NOW + 5))], json!({}));
    for inputs in ["-i boot -i real", "-i real -i boot"] {
        assert_eq!(span(&sandbox, inputs), (6, String::new()));
    }
}

#[test]
fn clocks_that_nothing_connects_make_a_warning_and_no_timeline_of_years() {
    let sandbox = Sandbox::new();
    let boot = trace(100);
    let real = trace(NOW);
    sandbox.capture("both", &[on("boottime", &boot), on("realtime", &real)], json!({}));
    sandbox.capture("boot", &[on("boottime", &boot)], json!({}));
    sandbox.capture("real", &[on("realtime", &real)], json!({}));
    sandbox.write("boot.txt", &boot).write("real.txt", &real);
    for inputs in ["-i both", "-i boot -i real", "-i real -i boot", "-i boot.txt -i real.txt"] {
        let (seconds, printed) = span(&sandbox, inputs);
        assert_eq!(seconds, 1, "{inputs}");
        assert_eq!(printed.lines().count(), 1, "{printed}");
        assert!(printed.starts_with("warning: ") && printed.contains("starting together"), "{printed}");
    }
}
