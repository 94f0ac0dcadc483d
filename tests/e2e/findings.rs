//! What the terminal says of what an input lacks.

use crate::{
    EXAMPLE,
    support::{
        Sandbox,
        capture::Artifact,
        number,
        perf_data::{PerfData, words},
    },
};
use serde_json::json;

const PERF_RECORD_LOST: u32 = 2;

/// A trace with `kept` events, which says that it lost `lost`.
fn trace(lost: u64, kept: usize) -> String {
    let marker = if lost == 0 { String::new() } else { format!("CPU:0 [LOST {lost} EVENTS]\n") };
    format!("# tracer: nop\n{marker}{}", "app-1 [000] 1.000001: fan: speed=9\n".repeat(kept))
}

/// A recording whose samples are in modules that are nowhere to be found.
fn samples_in(modules: &[(&str, usize)]) -> PerfData {
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"app");
    for (start, (path, count)) in (1..).map(|number| number << 20).zip(modules) {
        perf.map(start, 4096, 0, path).samples(&[start], *count);
    }
    perf
}

fn lines_with<'a>(text: &'a str, words: &str) -> Vec<&'a str> {
    text.lines().filter(|line| line.contains(words)).collect()
}

#[test]
fn a_whole_capture_gives_its_answer_and_what_was_written() {
    let ran = Sandbox::new().run(&format!("run report + flamegraph {EXAMPLE}")).ok();
    assert_eq!(ran.err.trim(), "Wrote flamegraph.svg");
}

#[test]
fn a_loss_under_one_percent_shows_only_when_asked_for_and_is_still_counted() {
    let sandbox = Sandbox::new();
    sandbox.write("small", trace(1, 999)).write("large", trace(20, 980));
    assert_eq!(sandbox.run("run report -i small").ok().err, "");
    sandbox.run("run report -v -i small").ends(0, "note: small: 1 event (0.1%) was lost");
    assert_eq!(sandbox.report("-i small")["lost"], 1);
    let warning = "20 events (2.0%) were lost; record with a larger buffer or fewer events";
    assert_eq!(sandbox.run("run report -i large").ok().err, format!("warning: large: {warning}\n"));
    assert_eq!(sandbox.report("-i large")["warnings"], json!([warning]));
}

#[test]
fn each_finding_is_told_once_however_many_exporters_run() {
    let sandbox = Sandbox::new();
    sandbox.write("p", samples_in(&[("/app", 10)]).record(PERF_RECORD_LOST, 0, &words(&[1, 10])).bytes());
    let printed = sandbox.run("run report + flamegraph + pprof + speedscope -i p").ok().err;
    for words in ["10 samples (50%) were lost", "are truncated", "no symbols for /app"] {
        assert_eq!(lines_with(&printed, words).len(), 1, "{printed}");
    }
    assert_eq!(lines_with(&printed, "warning: ").len(), 3, "{printed}");
}

#[test]
fn binaries_without_symbols_are_named_by_their_share_and_only_a_file_gets_the_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("p", samples_in(&[("/a", 1), ("/b", 600), ("/c", 299), ("[vdso]", 100)]).bytes());
    let expected = [
        "warning: there are no symbols for [vdso] (in 10% of the samples)",
        "warning: there are no symbols for /b (in 60% of the samples), /c (30%) and 1 more; \
         give a folder with symbols as --symfs DIR",
    ];
    assert_eq!(lines_with(&sandbox.run("run folded -i p").ok().err, "no symbols"), expected);
    sandbox.run("run folded -v -i p").ends(0, "note: there are no symbols for /a (in 0.1% of the samples)");
}

#[test]
fn the_share_of_a_long_recording_is_estimated_from_all_of_its_length() {
    let sandbox = Sandbox::new();
    sandbox.write("p", samples_in(&[("/early", 150_000), ("/late", 50_000)]).bytes());
    sandbox.run("run folded -i p").ends(0, "/early (in 75% of the samples), /late (25%)");
}

#[test]
fn only_a_collector_that_has_the_option_is_told_to_take_a_larger_buffer_size() {
    let sandbox = Sandbox::new();
    let lossy = trace(50, 50);
    for (plugin, has_option) in [("ftrace", true), ("acme", false)] {
        sandbox.capture(
            plugin,
            &[Artifact { plugin, format: "ftrace", clock: None, bytes: lossy.as_bytes() }],
            json!({}),
        );
        let printed = sandbox.run(&format!("run report -i {plugin}")).ends(0, "50 events (50%) were lost").err;
        assert_eq!(printed.contains("--buffer-size"), has_option, "{printed}");
    }
}

#[test]
fn a_loss_that_is_told_twice_counts_once_and_those_of_two_collectors_add_up() {
    let sandbox = Sandbox::new();
    let telling = trace(30, 100);
    let silent = trace(0, 100);
    let artifacts = [
        Artifact { plugin: "one", format: "ftrace", clock: None, bytes: telling.as_bytes() },
        Artifact { plugin: "other", format: "ftrace", clock: None, bytes: silent.as_bytes() },
    ];
    for (reported, lost) in [
        (json!({"one.cpu0": 10, "one.cpu1": 20}), 30),
        (json!({"other.cpu0": 40}), 70),
        (json!({"other.cpu0": 40, "artifacts": 30}), 70),
    ] {
        sandbox.capture("c", &artifacts, json!({"lost": reported}));
        assert_eq!(number(&sandbox.report("-i c")["lost"]), lost, "{reported}");
    }
}
