//! A method trace from a phone, and a recording of async-profiler's.

use crate::support::{totals::*, *};

fn input(name: &str) -> String {
    format!("-i {}", corpus().join("managed").join(name).display())
}

#[test]
fn the_method_trace_has_the_trace_processors_slices_and_stacks_of_the_same_time() {
    let sandbox = Sandbox::new();
    let input = input("art-trace-regular.trace.gz");
    let report = sandbox.report(&input);
    let slices = || items(&report["trace"]["slices"]);
    assert_eq!(slices().map(|row| number(&row["count"])).sum::<u64>(), 6777);
    let measure = slices().find(|row| row["name"] == "android.view.View.measure").unwrap();
    assert_eq!(measure["count"], 159);
    assert_eq!(measure["total_ns"], 2_788_523_000u64);
    assert!(items(&report["events"]).all(|event| event["exact"] == false));
    let stacks = |words: String| {
        let folded = sandbox.run(&format!("run folded {words} {input}")).ok().out;
        folded.lines().map(String::from).collect::<std::collections::BTreeSet<_>>()
    };
    for filter in ["", "--time 1s..2s", "--slice android.view.View.measure"] {
        assert_eq!(stacks(format!("--event wall {filter}")), stacks(format!("--event slices {filter}")), "{filter}");
    }
    let second = sandbox.report(&format!("--event wall --comm main --time 2s..3s {input}"));
    assert_eq!(second["events"][0]["period"], 1_000_000_000);
    assert_all_agree(&sandbox, &input);
}

#[test]
fn the_flight_recording_has_the_events_that_jfr_counts() {
    let sandbox = Sandbox::new();
    let input = input("example.jfr.gz");
    let report = sandbox.report(&input);
    let counts: Vec<String> = items(&report["events"])
        .map(|event| format!("{} {}", event["name"].as_str().unwrap(), event["samples"]))
        .collect();
    assert_eq!(counts, ["cpu 1031", "alloc 290", "lock 13"]);
    assert_eq!(report["events"][0]["period"], 1031 * 10_000_000u64);
    assert_eq!(report["events"][0]["rows"][0]["dso"], "libsystem_platform.dylib");
    assert_eq!(assert_all_agree(&sandbox, &input), 1334);
}
