//! `from-chrome-json`: the Trace Event format, as an array of events or as an object that holds one.

mod event;
mod scan;
mod stacks;
mod timeline;

use event::{Event, Tasks, nanoseconds, text};
use scan::{Scanner, Stop};
use serde::de::IgnoredAny;
use stacks::Stacks;
use std::collections::BTreeMap;
use tracehost_sdk::{
    Decoder, Error, Recognizer, Result, artifacts,
    decoding::without_bom,
    rows::{self, FlowRole, Phase, Samples, Timeline},
};

pub(crate) struct FromChromeJson;
tracehost_sdk::plugin!(FromChromeJson: decoder, recognizer);

#[derive(Default)]
struct Reader {
    tasks: Tasks,
    timeline: Timeline,
    stacks: Stacks,
    skipped: BTreeMap<&'static str, u64>,
    /// The first that the host answered with.
    error: Option<Error>,
}

impl Reader {
    fn skip(&mut self, what: &'static str, count: u64) {
        *self.skipped.entry(what).or_default() += count;
    }

    fn metadata(&mut self, event: &Event) {
        let task = self.tasks.of(event);
        let name = text(&event.args["name"]);
        if event.name == "thread_name" {
            self.tasks.thread_names.insert(task, name);
        } else if event.name == "process_name" {
            self.tasks.process_names.insert(task.pid, name);
        }
    }

    fn slice(&mut self, event: Event, time: i64, phase: Phase) {
        let task = self.tasks.of(&event);
        self.timeline.slice(timeline::slice(event, self.tasks.track(task), time, phase));
    }

    fn async_slice(&mut self, event: Event, time: i64, phase: Phase) {
        let task = self.tasks.of(&event);
        self.timeline.slice(timeline::async_slice(event, task.pid, time, phase));
    }

    fn flow(&mut self, event: &Event, time: i64, role: FlowRole) {
        let task = self.tasks.of(event);
        timeline::add_flow(event, task.pid, self.tasks.track(task), time, role, &mut self.timeline);
    }

    fn counters(&mut self, event: &Event, time: i64) {
        match timeline::add_counters(event, self.tasks.of(event).pid, time, &mut self.timeline) {
            Ok(skipped) => self.skip("counter values that are no number", skipped),
            Err(error) => {
                self.error.get_or_insert(error);
            }
        }
    }

    fn event(&mut self, event: Option<Event>) {
        let Some(event) = event else { return self.skip("entries that are no events", 1) };
        if event.ph == "M" {
            return self.metadata(&event);
        }
        let Some(time) = nanoseconds(&event.ts) else { return self.skip("events with no time", 1) };
        match event.ph.as_str() {
            "B" => self.slice(event, time, Phase::Begin),
            "E" => self.slice(event, time, Phase::End),
            "X" => match nanoseconds(&event.dur).map(u64::try_from) {
                Some(Ok(duration)) => self.slice(event, time, Phase::Complete(duration)),
                _ => self.skip("complete events with no duration", 1),
            },
            "i" | "I" | "R" => self.slice(event, time, Phase::Complete(0)),
            "b" | "S" => self.async_slice(event, time, Phase::Begin),
            "e" | "F" => self.async_slice(event, time, Phase::End),
            "n" | "T" | "p" => self.async_slice(event, time, Phase::Complete(0)),
            "s" => self.flow(&event, time, FlowRole::Start),
            "t" => self.flow(&event, time, FlowRole::Step),
            "f" => self.flow(&event, time, FlowRole::End),
            "C" => self.counters(&event, time),
            "P" if !event.sf.is_null() => self.stacks.add_sample(self.tasks.of(&event), &event),
            "P" if event.name == "Profile" || event.name == "ProfileChunk" => {
                self.stacks.add_v8_profile(self.tasks.of(&event), &event);
            }
            "N" | "O" | "D" => self.skip("object events", 1),
            "V" | "v" => self.skip("memory dumps", 1),
            _ => self.skip("events of other phases", 1),
        }
    }

    fn sample(&mut self, sample: Option<Event>) {
        match sample.filter(|sample| !sample.sf.is_null()) {
            Some(sample) => self.stacks.add_sample(self.tasks.of(&sample), &sample),
            None => self.skip("samples with no stack", 1),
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
                    self.skip("lines of an embedded kernel trace", lines as u64);
                }
                _ => {
                    scanner.value::<IgnoredAny>()?;
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, bytes: &[u8]) {
        let mut scanner = Scanner::new(without_bom(bytes));
        let is_object = scanner.take(b'{');
        let read = if is_object { self.object(&mut scanner) } else { scanner.elements(|event| self.event(event)) };
        match read {
            Ok(()) if scanner.peek().is_some() => {
                rows::warn("there is more after the end of its JSON, which was not read");
            }
            Ok(()) => {}
            // A program that cannot close the array need not.
            Err(stop) if stop.is_end && !is_object => {}
            Err(stop) => {
                rows::warn(&format!("it is cut short or damaged at offset {}; the rest was not read", stop.offset));
            }
        }
    }

    fn finish(mut self, samples: &mut Samples) -> Result {
        self.timeline.finish()?;
        self.stacks.finish(&mut self.tasks, samples)?;
        self.tasks.finish();
        for (what, count) in self.skipped {
            rows::count_dropped(what, count);
        }
        self.error.map_or(Ok(()), Err)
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
            reader.finish(&mut samples)?;
        }
        samples.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::{Harness, Seen};

    /// Decodes an array of events that has no end. Those without a `tid` are of thread 1 of process 1.
    fn decode(events: &[&str]) -> Seen {
        let whole = |fields: &&str| {
            let ids = if fields.contains("tid") { "" } else { r#""tid":1,"# };
            format!(r#"{{"pid":1,{ids}{fields}}},"#)
        };
        let text = format!("[{}", String::from_iter(events.iter().map(whole)));
        Harness::default().artifact("x", text).decode::<FromChromeJson>()
    }

    /// With times in microseconds.
    fn slices(seen: &Seen) -> Vec<(&str, i64, i64)> {
        seen.paired_slices.iter().map(|slice| (&*slice.name, slice.start / 1000, slice.end / 1000)).collect()
    }

    fn flows(seen: &Seen) -> Vec<String> {
        let name = |slice: usize| &seen.paired_slices[slice].name;
        seen.flows.iter().map(|flow| format!("{}>{}", name(flow.from), name(flow.to))).collect()
    }

    #[test]
    fn events_are_paired_by_time_which_may_be_negative() {
        let seen = decode(&[
            r#""ph":"E","ts":9"#,
            r#""ph":"B","name":"in","ts":"-2.0""#,
            r#""ph":"E","ts":0"#,
            r#""ph":"B","name":"out","ts":-7"#,
            r#""ph":"O","ts":1"#,
        ]);
        assert_eq!(slices(&seen), [("out", -7, 9), ("in", -2, 0)]);
        assert_eq!(seen.messages, ["dropped: 1 object events"]);
    }

    #[test]
    fn an_asynchronous_end_closes_only_a_slice_of_its_category_id_and_name() {
        let seen = decode(&[
            r#""ph":"b","cat":"net","id":4,"name":"fetch","ts":1"#,
            r#""ph":"b","cat":"gpu","id":4,"name":"fetch","ts":2"#,
            r#""ph":"e","cat":"net","id":4,"name":"resolve","ts":3"#,
            r#""ph":"e","cat":"net","id":4,"name":"fetch","ts":6,"tid":2"#,
            r#""ph":"e","cat":"gpu","id":4,"ts":8"#,
        ]);
        assert_eq!(slices(&seen), [("fetch", 1, 6), ("fetch", 2, 8)]);
    }

    #[test]
    fn arguments_are_typed_and_flat_and_include_those_of_the_end() {
        let seen = decode(&[
            r#""ph":"B","name":"f","ts":1,"args":{"a":{"b":[-1,"2"]},"c":0.5,"none":null}"#,
            r#""ph":"E","ts":2,"args":{"ok":true}"#,
        ]);
        let arguments = seen.paired_slices[0].arguments.iter();
        let shown: Vec<_> = arguments.map(|argument| format!("{}={}", argument.key, argument.value)).collect();
        assert_eq!(shown, ["a.b[0]=-1", "a.b[1]=\"2\"", "c=0.5", "ok=true"]);
    }

    #[test]
    fn a_flow_joins_enclosing_slices_and_ends_in_the_next_unless_it_says_otherwise() {
        let seen = decode(&[
            r#""ph":"f","id":1,"ts":31,"tid":2"#,
            r#""ph":"s","id":1,"ts":12"#,
            r#""ph":"t","id":1,"ts":20,"tid":2"#,
            r#""ph":"s","id":2,"ts":18"#,
            r#""ph":"f","id":2,"ts":31,"tid":2,"bp":"e""#,
            r#""ph":"X","name":"post","ts":11,"dur":3"#,
            r#""ph":"X","name":"main","ts":10,"dur":9"#,
            r#""ph":"X","name":"relay","ts":20,"dur":5,"tid":2"#,
            r#""ph":"X","name":"poll","ts":30,"dur":5,"tid":2"#,
            r#""ph":"X","name":"run","ts":40,"dur":5,"tid":2"#,
        ]);
        assert_eq!(flows(&seen), ["main>poll", "post>relay", "relay>run"]);
    }

    #[test]
    fn slices_with_one_bind_id_are_joined() {
        let seen = decode(&[
            r#""ph":"X","name":"c","ts":5,"dur":1,"bind_id":"0x7","flow_in":true"#,
            r#""ph":"B","name":"b","ts":3,"tid":2,"bind_id":"0x7","flow_in":true,"flow_out":true"#,
            r#""ph":"X","name":"a","ts":1,"dur":1,"bind_id":"0x7","flow_out":true"#,
        ]);
        assert_eq!(flows(&seen), ["a>b", "b>c"]);
    }

    #[test]
    fn many_processes_may_each_have_a_thread_of_one_tid() {
        let events = (2..40).map(|pid| {
            let name = format!(r#"{{"ph":"M","name":"thread_name","pid":{pid},"tid":2,"args":{{"name":"t{pid}"}}}}"#);
            format!(r#"{{"ph":"X","name":"t{pid}","pid":{pid},"tid":2,"ts":1,"dur":1}},{name},"#)
        });
        let seen =
            Harness::default().artifact("x", format!("[{}", String::from_iter(events))).decode::<FromChromeJson>();
        assert_eq!(seen.paired_slices.iter().filter(|slice| slice.track == slice.name).count(), 38);
    }

    #[test]
    fn a_sample_has_its_stack_its_weight_and_a_name_that_comes_later() {
        let text = r#"{"samples":[{"sf":2,"ts":1,"pid":1,"tid":2,"weight":5}],
            "stackFrames":{"1":{"name":"main"},"2":{"name":"f","parent":"1"}},
            "traceEvents":[{"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"worker"}}]}"#;
        assert_eq!(Harness::default().artifact("x", text).decode::<FromChromeJson>().folded(), ["worker;main;f 5"]);
    }
}
