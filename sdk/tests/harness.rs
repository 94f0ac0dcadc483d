//! The harness stops a plugin where the host does, and keeps apart what the host keeps apart.

use std::cell::Cell;
use tracehost_sdk::{
    Collector, Decoder, Exporter, NoOptions, Result, capture,
    harness::{Harness, Seen},
    output, rows, target,
    view::{Key, Request},
};

const MANIFEST: &str = r#"
manifest-version = 1
name = "fan"
version = "0.1.0"
description = "Turns a fan up"
[collector]
[permissions]
run = ["fanctl"]
read = ["/sys/fan/*"]
write = ["/sys/fan/speed"]
"#;

thread_local! {
    static BODY: Cell<fn() -> Result> = const { Cell::new(|| Ok(())) };
}

/// A plugin that runs [`BODY`] in any role.
struct Any;

impl Collector for Any {
    type Options = NoOptions;

    fn prepare(_: NoOptions) -> Result<Self> {
        BODY.get()().map(|()| Self)
    }

    fn start(&mut self) -> Result {
        Ok(())
    }

    fn stop(&mut self) -> Result {
        Ok(())
    }
}

impl Decoder for Any {
    fn decode() -> Result {
        BODY.get()()
    }
}

impl Exporter for Any {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        BODY.get()()
    }
}

fn collect(body: fn() -> Result) -> Seen {
    BODY.set(body);
    let target = Harness::default().file("/sys/fan/speed", "1").file("/sys/fan/mode", "1").file("/etc/shadow", "");
    target.program("fanctl", "").program("reboot", "").manifest(MANIFEST).collect::<Any>(NoOptions {})
}

fn decode(body: fn() -> Result) -> Seen {
    BODY.set(body);
    Harness::default().decode::<Any>()
}

fn export(harness: Harness, body: fn() -> Result) -> Seen {
    BODY.set(body);
    harness.export::<Any>(NoOptions {})
}

#[test]
fn what_the_manifest_permits_is_done() {
    let seen = collect(|| target::set("/sys/fan/speed", "9").and(target::run(&["fanctl"]).map(drop)));
    assert_eq!(seen.result, Ok(()));
    assert_eq!(seen.commands, [["fanctl"]]);
}

#[test]
#[should_panic(expected = "the host would stop the plugin")]
fn a_program_that_is_not_permitted_stops_it() {
    collect(|| target::run(&["reboot"]).map(drop));
}

#[test]
#[should_panic(expected = "the host would stop the plugin")]
fn a_read_that_is_not_permitted_stops_it() {
    collect(|| target::read_text("/etc/shadow").map(drop));
}

#[test]
#[should_panic(expected = "the host would stop the plugin")]
fn a_write_that_is_not_permitted_stops_it() {
    collect(|| target::set("/sys/fan/mode", "2"));
}

#[test]
#[should_panic(expected = "the host would stop the plugin")]
fn root_that_is_not_permitted_stops_it() {
    collect(|| Ok(target::request_root().map(drop)?));
}

#[test]
#[should_panic(expected = "may not use in this role")]
fn an_exporter_that_reaches_for_the_target_is_stopped() {
    export(Harness::default(), || target::read_text("/proc/version").map(drop));
}

#[test]
#[should_panic(expected = "may not use in this role")]
fn a_collector_that_opens_a_view_is_stopped() {
    collect(|| Request::main().open().map(drop));
}

#[test]
#[should_panic(expected = "the host would stop the plugin")]
fn an_id_that_was_not_given_stops_a_decoder() {
    decode(|| Ok(rows::add_counters(&[rows::Counter { track: 7, time: 1, value: 1.0 }])?));
}

#[test]
#[should_panic(expected = "the host would stop the plugin")]
fn a_string_outside_its_set_stops_a_decoder() {
    decode(|| {
        rows::add_event("faults", "furlongs");
        Ok(())
    });
}

#[test]
fn an_artifact_outside_the_capture_is_refused() {
    let seen = collect(|| Ok(capture::append("../outside", b"x")?));
    assert!(seen.result.is_err() && seen.artifacts.is_empty(), "{seen:?}");
}

#[test]
fn threads_of_one_name_stay_apart() {
    let pool = Harness::default().thread("first", 1, 2, "worker").thread("second", 1, 3, "worker");
    let seen = export(pool.samples("first", &["work"], 1).samples("second", &["work"], 4), || {
        let view = Request::main().open()?;
        let threads = view.threads()?;
        let mut text = String::new();
        for row in view.totals(&[Key::Thread])? {
            let row = row?;
            text += &format!("{} {} {}\n", threads[row.thread].name, threads[row.thread].tid, row.samples);
        }
        output::write(text.as_bytes())
    });
    assert_eq!(seen.text(), "worker 2 1\nworker 3 4\n");
}
