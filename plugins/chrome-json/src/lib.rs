//! `chrome-json`: the Trace Event format, in its object form.

mod events;

use std::{fmt, io::Write};
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    output::File,
    profile::{self, Detail, Stacks, Thread},
    text::json,
};

struct ChromeJson;
tracehost_sdk::plugin!(ChromeJson: exporter);

/// Nanoseconds, shown as the format's microseconds.
struct Time(u64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

fn task(thread: &Thread) -> String {
    format!(r#""pid":{},"tid":{}"#, if thread.pid < 0 { thread.tid } else { thread.pid }.max(0), thread.tid.max(0))
}

impl Exporter for ChromeJson {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let (mut out, threads, stacks) = (File::create()?, profile::threads(), Stacks::load(Detail::Function)?);
        let tasks: Vec<String> = threads.iter().map(task).collect();
        out.put("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")?;
        events::write(&mut out, &threads, &tasks)?;
        out.put("\n],\"stackFrames\":{")?;
        let frames: Vec<String> = stacks
            .frames
            .iter()
            .map(|frame| {
                format!(r#"":{{"name":{},"category":{}"#, json(&stacks.label(frame)), json(stacks.module(frame).name()))
            })
            .collect();
        let (mut id, mut other) = (itoa::Buffer::new(), itoa::Buffer::new());
        for (node, (parent, frame)) in stacks.parent.iter().zip(&stacks.frame).enumerate() {
            let link = if *parent == NONE { ["}", "", ""] } else { [",\"parent\":\"", other.format(*parent), "\"}"] };
            [if node == 0 { "\n\"" } else { ",\n\"" }, id.format(node), &frames[*frame as usize]]
                .into_iter()
                .chain(link)
                .try_for_each(|part| out.put(part))?;
        }
        out.put("\n},\"samples\":[")?;
        let events: Vec<String> = profile::events().iter().map(|event| json(&event.name)).collect();
        for (index, row) in stacks.samples()?.enumerate() {
            let (row, comma) = (row?, if index == 0 { "" } else { "," });
            let cpu = if row.cpu == NONE { 0 } else { row.cpu };
            write!(
                out,
                "{comma}\n{{\"name\":{},{},\"cpu\":{cpu},\"ts\":{},\"sf\":\"{}\",\"weight\":{}}}",
                events[row.event],
                tasks[row.thread],
                Time(row.time),
                row.stack,
                row.period
            )?;
        }
        out.put("\n]}\n")?;
        out.close()
    }
}
