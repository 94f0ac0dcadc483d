//! `chrome-json`: the Trace Event format, in its object form.

use std::{fmt, io::Write};
use tracehost_plugin_shared::text::json;
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    output::File,
    profile::{self, Detail, Stacks, Thread},
    timeline,
};

struct ChromeJson;
tracehost_sdk::plugin!(ChromeJson: exporter);

/// The made-up process whose threads are the CPUs, and which owns tracks that no real one does.
const SYSTEM: i32 = 1 << 22;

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

fn trace_events(out: &mut File, threads: &[Thread], tasks: &[String]) -> Result {
    let name = |what: &str, task: &str, name: &str| {
        format!(r#"{{"ph":"M","name":"{what}_name",{task},"args":{{"name":{}}}}}"#, json(name))
    };
    let cpu_task = |cpu: u32| format!(r#""pid":{SYSTEM},"tid":{}"#, SYSTEM as u64 + 1 + u64::from(cpu));
    let system = format!(r#""pid":{SYSTEM},"tid":{SYSTEM}"#);
    out.put(name("process", &system, "System"))?;
    for (thread, task) in threads.iter().zip(tasks) {
        write!(out, ",\n{},\n{}", name("process", task, &thread.process_name), name("thread", task, &thread.name))?;
    }
    let (names, mut cpus): (Vec<String>, _) =
        (threads.iter().map(|thread| json(&thread.name)).collect(), std::collections::BTreeMap::new());
    for run in timeline::runs(true).filter(|run| !run.as_ref().is_ok_and(|run| threads[run.thread].tid == 0)) {
        let run = run?;
        let (task, start, length, tid) = (
            cpus.entry(run.cpu).or_insert_with(|| cpu_task(run.cpu)),
            Time(run.start),
            Time(run.end - run.start),
            threads[run.thread].tid,
        );
        let state = run.end_state.filter(char::is_ascii_alphabetic).unwrap_or('?');
        write!(
            out,
            ",\n{{\"ph\":\"X\",\"cat\":\"sched\",\"name\":{},{task},\"ts\":{start},\"dur\":{length},\"args\":{{\"tid\":{tid},\"end_state\":\"{state}\"}}}}",
            names[run.thread]
        )?;
    }
    cpus.iter().try_for_each(|(cpu, task)| write!(out, ",\n{}", name("thread", task, &format!("CPU {cpu}"))))?;
    let tracks = timeline::tracks();
    let owner = |track: usize| tasks.get(tracks[track].thread as usize).unwrap_or(&system);
    for (id, slice) in timeline::slices(true).enumerate() {
        let slice = slice?;
        let (task, name, start) = (owner(slice.track), json(&slice.name), Time(slice.start));
        if tracks[slice.track].kind == "thread" {
            write!(
                out,
                ",\n{{\"ph\":\"X\",\"cat\":\"slice\",\"name\":{name},{task},\"ts\":{start},\"dur\":{}}}",
                Time(slice.end - slice.start)
            )?;
        } else {
            for (phase, time) in [("b", start), ("e", Time(slice.end))] {
                write!(
                    out,
                    ",\n{{\"ph\":\"{phase}\",\"cat\":\"slice\",\"name\":{name},{task},\"ts\":{time},\"id2\":{{\"local\":\"{id:#x}\"}}}}"
                )?;
            }
        }
    }
    let labels: Vec<String> = tracks
        .iter()
        .map(|track| {
            json(&if track.cpu == NONE { track.name.clone() } else { format!("{} {}", track.name, track.cpu) })
        })
        .collect();
    for counter in timeline::counters(true) {
        let c = counter?;
        write!(
            out,
            ",\n{{\"ph\":\"C\",\"name\":{},{},\"ts\":{},\"args\":{{\"value\":{}}}}}",
            labels[c.track],
            owner(c.track),
            Time(c.time),
            c.value
        )?;
    }
    let kinds: Vec<String> = timeline::event_kinds().iter().map(|kind| json(&kind.name)).collect();
    for event in timeline::events(true) {
        let e = event?;
        let (name, task, time, fields) = (&kinds[e.kind], &tasks[e.thread], Time(e.time), json(&e.fields));
        write!(
            out,
            ",\n{{\"ph\":\"i\",\"s\":\"t\",\"cat\":\"event\",\"name\":{name},{task},\"ts\":{time},\"args\":{{\"cpu\":{},\"fields\":{fields}}}}}",
            e.cpu
        )?;
    }
    Ok(())
}

impl Exporter for ChromeJson {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let (mut out, threads, stacks) = (File::create()?, profile::threads(), Stacks::load(Detail::Function)?);
        let tasks: Vec<String> = threads.iter().map(task).collect();
        out.put("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")?;
        trace_events(&mut out, &threads, &tasks)?;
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
