//! `chrome-json`: the Trace Event format, in its object form.

mod events;
mod flows;

use std::{fmt, io::Write};
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    output::File,
    text::json,
    view::{Detail, Frame, Request, Stacks, Thread, View},
};

struct ChromeJson;
tracehost_sdk::plugin!(ChromeJson: exporter);

/// Nanoseconds, shown as the format's microseconds.
struct Microseconds(i64);

impl fmt::Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 0 {
            f.write_str("-")?;
        }
        let size = self.0.unsigned_abs();
        let mut digits = itoa::Buffer::new();
        f.write_str(digits.format(size / 1000))?;
        f.write_str(".")?;
        // The leading 1 keeps the fraction's zeros.
        f.write_str(&digits.format(1000 + size % 1000)[1..])
    }
}

/// A thread's pid and tid, as members of an object.
fn task(thread: &Thread) -> String {
    format!(r#""pid":{},"tid":{}"#, if thread.pid < 0 { thread.tid } else { thread.pid }.max(0), thread.tid.max(0))
}

fn write_stack_frames(out: &mut File, stacks: &Stacks) -> Result {
    let describe = |frame: &Frame| {
        format!(r#"":{{"name":{},"category":{}"#, json(&stacks.label(frame)), json(stacks.module(frame).name()))
    };
    let frames: Vec<String> = stacks.frames.iter().map(describe).collect();
    let mut digits = itoa::Buffer::new();
    for (node, (parent, frame)) in stacks.parent.iter().zip(&stacks.frame).enumerate() {
        out.put(if node == 0 { "\n\"" } else { ",\n\"" })?;
        out.put(digits.format(node))?;
        out.put(&frames[*frame as usize])?;
        if *parent != NONE {
            out.put(",\"parent\":\"")?;
            out.put(digits.format(*parent))?;
            out.put("\"")?;
        }
        out.put("}")?;
    }
    Ok(())
}

fn write_samples(out: &mut File, view: &View, tasks: &[String]) -> Result {
    let events: Vec<String> = view.events()?.iter().map(|event| json(&event.name)).collect();
    let origin = view.time_origin();
    let mut digits = itoa::Buffer::new();
    for (index, row) in view.samples()?.enumerate() {
        let row = row?;
        out.put(if index == 0 { "\n{\"name\":" } else { ",\n{\"name\":" })?;
        out.put(&events[row.event])?;
        out.put(",")?;
        out.put(&tasks[row.thread])?;
        out.put(",\"cpu\":")?;
        out.put(digits.format(if row.cpu == NONE { 0 } else { row.cpu }))?;
        let time = if row.time == 0 { 0 } else { origin.saturating_add_unsigned(row.time) };
        write!(out, ",\"ts\":{},\"sf\":\"", Microseconds(time))?;
        out.put(digits.format(row.stack))?;
        out.put("\",\"weight\":")?;
        out.put_number(row.period)?;
        out.put("}")?;
    }
    Ok(())
}

impl Exporter for ChromeJson {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let view = Request::recorded().detail(Detail::Function).open()?;
        let threads = view.threads()?;
        let tasks: Vec<String> = threads.iter().map(task).collect();
        let mut out = File::create()?;
        out.put("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")?;
        events::write(&mut out, &view, &threads, &tasks)?;
        out.put("\n],\"stackFrames\":{")?;
        write_stack_frames(&mut out, &view.stacks()?)?;
        out.put("\n},\"samples\":[")?;
        write_samples(&mut out, &view, &tasks)?;
        out.put("\n]}\n")?;
        out.close()
    }
}
