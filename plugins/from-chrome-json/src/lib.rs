//! `from-chrome-json`: the Trace Event format, as an array of events or as an object that holds one.

mod event;
mod scan;
mod slices;
mod stacks;

use event::{Event, Tasks, nanoseconds, text};
use scan::{Scanner, Stop};
use serde::de::IgnoredAny;
use slices::{Lane, Phase, Timeline};
use stacks::Stacks;
use std::collections::BTreeMap;
use tracehost_sdk::{
    Decoder, Recognizer, Result, artifacts,
    decoding::without_bom,
    rows::{self, Samples},
};

pub(crate) struct FromChromeJson;
tracehost_sdk::plugin!(FromChromeJson: decoder, recognizer);

#[derive(Default)]
struct Reader {
    tasks: Tasks,
    timeline: Timeline,
    stacks: Stacks,
    dropped: BTreeMap<&'static str, u64>,
}

impl Reader {
    fn drop(&mut self, what: &'static str, count: u64) {
        *self.dropped.entry(what).or_default() += count;
    }

    fn metadata(&mut self, event: &Event) {
        let (task, name) = (self.tasks.of(event), text(&event.args["name"]));
        if event.name == "thread_name" {
            self.tasks.thread_names.insert(task, name);
        } else if event.name == "process_name" {
            self.tasks.process_names.insert(task.0, name);
        }
    }

    fn event(&mut self, event: Option<Event>) {
        let Some(event) = event else { return self.drop("entries that are no events", 1) };
        if event.ph == "M" {
            return self.metadata(&event);
        }
        let Some(time) = nanoseconds(&event.ts) else { return self.drop("events with no time, or a negative one", 1) };
        let task = self.tasks.of(&event);
        let (own, shared) = (Lane::Thread(task), || Lane::of_async(&event, task.0));
        let (lane, phase) = match (event.ph.as_str(), nanoseconds(&event.dur)) {
            ("B", _) => (own, Phase::Begin),
            ("E", _) => (own, Phase::End),
            ("X", Some(duration)) => (own, Phase::Whole(duration)),
            ("i" | "I" | "R", _) => (own, Phase::Whole(0)),
            ("b" | "S", _) => (shared(), Phase::Begin),
            ("e" | "F", _) => (shared(), Phase::End),
            ("n" | "T" | "p", _) => (shared(), Phase::Whole(0)),
            ("C", _) => {
                let skipped = self.timeline.add_counters(task.0, time, &event);
                return self.drop("counter values that are no number", skipped);
            }
            ("P", _) if !event.sf.is_null() => return self.stacks.add_sample(task, &event),
            ("P", _) if event.name == "Profile" || event.name == "ProfileChunk" => {
                return self.stacks.add_v8_profile(task, &event);
            }
            ("X", None) => return self.drop("complete events with no duration", 1),
            ("s" | "t" | "f", _) => return self.drop("flow events", 1),
            ("N" | "O" | "D", _) => return self.drop("object events", 1),
            ("V" | "v", _) => return self.drop("memory dumps", 1),
            _ => return self.drop("events of other phases", 1),
        };
        self.timeline.add_mark(lane, task.0, time, phase, &event);
    }

    fn sample(&mut self, sample: Option<Event>) {
        match sample.filter(|sample| !sample.sf.is_null()) {
            Some(sample) => self.stacks.add_sample(self.tasks.of(&sample), &sample),
            None => self.drop("samples with no stack", 1),
        }
    }

    fn object(&mut self, scanner: &mut Scanner) -> std::result::Result<(), Stop> {
        while !scanner.take(b'}') {
            match scanner.value::<String>()?.unwrap_or_default().as_str() {
                "traceEvents" => scanner.elements(|event| self.event(event))?,
                "samples" => scanner.elements(|sample| self.sample(sample))?,
                "stackFrames" if scanner.take(b'{') => {
                    while !scanner.take(b'}') {
                        let id = scanner.value()?.unwrap_or_default();
                        self.stacks.add_frame(id, scanner.value()?.unwrap_or_default());
                    }
                }
                "systemTraceEvents" => {
                    let lines = scanner.value::<String>()?.unwrap_or_default().lines().count();
                    self.drop("lines of an embedded kernel trace", lines as u64);
                }
                _ => drop(scanner.value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn read(&mut self, bytes: &[u8]) {
        let mut scanner = Scanner::new(without_bom(bytes));
        let is_object = scanner.take(b'{');
        match if is_object { self.object(&mut scanner) } else { scanner.elements(|event| self.event(event)) } {
            Ok(()) if scanner.peek().is_some() => {
                rows::warn("there is more after the end of its JSON, which was not read")
            }
            Ok(()) => {}
            // A program that cannot close the array need not.
            Err(stop) if stop.is_end && !is_object => {}
            Err(stop) => {
                rows::warn(&format!("it is cut short or damaged at offset {}; the rest was not read", stop.offset))
            }
        }
    }
}

impl Recognizer for FromChromeJson {
    fn recognize(head: &[u8]) -> bool {
        let text = String::from_utf8_lossy(without_bom(head));
        match text.trim_start().chars().next() {
            Some('[') => text.contains(r#""ph""#),
            Some('{') => text.contains(r#""traceEvents""#) || text.contains(r#""stackFrames""#),
            _ => false,
        }
    }
}

impl Decoder for FromChromeJson {
    fn decode() -> Result {
        let mut samples = Samples::default();
        for artifact in 0..artifacts::all().len() {
            let mut reader = Reader::default();
            reader.read(&artifacts::read_all(artifact)?);
            let Reader { mut tasks, timeline, stacks, dropped } = reader;
            timeline.finish(&mut tasks)?;
            stacks.finish(&mut tasks, &mut samples)?;
            tasks.process_names.iter().for_each(|(pid, name)| rows::name_process(*pid, name));
            dropped.into_iter().for_each(|(what, count)| rows::count_dropped(what, count));
        }
        samples.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn events_are_paired_by_time_in_an_array_that_never_ends() {
        let text = r#"[{"ph":"E","ts":9,"pid":1,"tid":1}, {"ph":"B","name":"in","ts":"2.5","pid":1,"tid":1}, 7,
            {"ph":"E","ts":3,"pid":1,"tid":1}, {"ph":"B","name":"out","ts":1,"pid":1,"tid":1}, {"ph":"s","ts":1},"#;
        let seen = Harness::default().artifact("x", text).decode::<FromChromeJson>();
        let slices: Vec<_> = seen.slices.iter().map(|slice| (&*slice.name, slice.start, slice.end)).collect();
        assert_eq!(slices, [("in", 2500, 3000), ("out", 1000, 9000)]);
        assert_eq!(seen.messages, ["dropped: 1 entries that are no events", "dropped: 1 flow events"]);
    }

    #[test]
    fn a_sample_has_its_stack_its_weight_and_a_name_that_comes_later() {
        let text = r#"{"samples":[{"sf":2,"ts":1,"pid":1,"tid":2,"weight":5}],
            "stackFrames":{"1":{"name":"main"},"2":{"name":"f","parent":"1"}},
            "traceEvents":[{"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"worker"}}]}"#;
        assert_eq!(Harness::default().artifact("x", text).decode::<FromChromeJson>().folded(), ["worker;main;f 5"]);
    }
}
