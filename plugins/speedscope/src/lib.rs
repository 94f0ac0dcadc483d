//! `speedscope`: its own JSON, with one sampled profile for each thread and event.

use std::{collections::BTreeMap, io::Write};
use tracehost_sdk::{
    Exporter, Result, context,
    output::File,
    text::{Number, json},
    view::{Detail, Events, Frame, Request, Stacks, View, Weight},
};

struct Speedscope;
tracehost_sdk::plugin!(Speedscope: exporter);

#[derive(serde::Deserialize)]
struct Options {
    weight: Weight,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    event: usize,
    /// speedscope takes no negative weights, so they are a profile of their own, without their signs.
    is_negative: bool,
    thread: usize,
}

struct Sample {
    stack: u32,
    weight: f64,
}

struct Profile {
    subject: Subject,
    /// In time order.
    samples: Vec<Sample>,
    total: f64,
}

/// The samples of each event and thread, the heaviest thread first. Equal neighbours become one.
fn profiles(view: &View) -> Result<Vec<Profile>> {
    let mut profiles: BTreeMap<Subject, Profile> = BTreeMap::new();
    for row in view.samples()? {
        let row = row?;
        let subject = Subject { event: row.event, is_negative: row.weight < 0.0, thread: row.thread };
        let profile = profiles.entry(subject).or_insert_with(|| Profile { subject, samples: Vec::new(), total: 0.0 });
        let weight = row.weight.abs();
        profile.total += weight;
        match profile.samples.last_mut() {
            Some(last) if last.stack == row.stack => last.weight += weight,
            _ => profile.samples.push(Sample { stack: row.stack, weight }),
        }
    }
    let mut profiles: Vec<Profile> = profiles.into_values().collect();
    profiles.sort_by(|a, b| a.subject.event.cmp(&b.subject.event).then(b.total.total_cmp(&a.total)));
    Ok(profiles)
}

fn write_samples(out: &mut File, stacks: &Stacks, samples: &[Sample]) -> Result {
    let mut path = Vec::new();
    let mut digits = itoa::Buffer::new();
    out.put("\"samples\":[")?;
    for (index, sample) in samples.iter().enumerate() {
        path.clear();
        path.extend(stacks.frames_of(sample.stack));
        out.put(if index == 0 { "[" } else { ",[" })?;
        for (depth, frame) in path.iter().enumerate().rev() {
            out.put(digits.format(*frame))?;
            out.put(if depth == 0 { "]" } else { "," })?;
        }
    }
    out.put("],\"weights\":[")?;
    for (index, sample) in samples.iter().enumerate() {
        out.put(if index == 0 { "" } else { "," })?;
        out.put_number(sample.weight)?;
    }
    out.put("]")
}

impl Exporter for Speedscope {
    type Options = Options;

    fn export(options: Options) -> Result {
        let view = Request::main().events(Events::All).weight(options.weight).detail(Detail::Function).open()?;
        let events = view.events()?;
        let threads = view.threads()?;
        let stacks = view.stacks()?;
        let frame = |frame: &Frame| {
            let file = stacks.string(frame.file).unwrap_or(&stacks.module(frame).path);
            format!(r#"{{"name":{},"file":{}}}"#, json(&stacks.label(frame)), json(file))
        };
        let frames = stacks.frames.iter().map(frame).collect::<Vec<_>>().join(",\n");
        let name = json(&view.sources()[0].name);
        let mut out = File::create()?;
        out.put(r#"{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"tracehost","#)?;
        write!(out, r#""name":{name},"activeProfileIndex":0,"shared":{{"frames":[{frames}]}},"profiles":["#)?;
        let profiles = profiles(&view)?;
        for (index, Profile { subject, samples, total }) in profiles.iter().enumerate() {
            let thread = &threads[subject.thread];
            let event = &events[subject.event];
            let sign = if subject.is_negative { ", negative" } else { "" };
            let name = json(format!("{} {} ({}{sign})", thread.name, thread.tid, event.name).trim_start());
            let unit = if event.weighs_periods && event.unit != "count" { &event.unit } else { "none" };
            let total = Number(*total);
            out.put(if index == 0 { "\n" } else { ",\n" })?;
            write!(out, r#"{{"type":"sampled","name":{name},"unit":"{unit}","startValue":0,"endValue":{total},"#)?;
            write_samples(&mut out, &stacks, samples)?;
            out.put("}")?;
        }
        if profiles.iter().any(|profile| profile.subject.is_negative) {
            context::note("speedscope takes no negative weights, so those are profiles of their own");
        }
        out.put("]}\n")?;
        out.close()
    }
}
