//! `speedscope`: its own JSON, with one sampled profile for each thread and event.

use std::{cmp::Reverse, collections::BTreeMap, io::Write};
use tracehost_sdk::{
    Exporter, Result,
    output::File,
    profile::{self, Detail, Frame, Row, Stacks},
    text::json,
    weights::{Weights, prefer_wall},
};

struct Speedscope;
tracehost_sdk::plugin!(Speedscope: exporter);

#[derive(serde::Deserialize)]
struct Options {
    weight: String,
}

/// Stacks and their weights, in time order.
type Samples = Vec<(u32, u64)>;

fn total(samples: &Samples) -> u64 {
    samples.iter().map(|sample| sample.1).fold(0, u64::saturating_add)
}

/// The samples of each event and thread, the heaviest thread first. Equal neighbours become one.
fn profiles(stacks: &Stacks, weights: &Weights) -> Result<Vec<((usize, usize), Samples)>> {
    let mut profiles: BTreeMap<(usize, usize), Samples> = BTreeMap::new();
    for row in stacks.samples()? {
        let row = row?;
        let samples = profiles.entry((row.event, row.thread)).or_default();
        match samples.last_mut() {
            Some((stack, weight)) if *stack == row.stack => *weight = weight.saturating_add(weights.of(&row)),
            _ => samples.push((row.stack, weights.of(&row))),
        }
    }
    let mut profiles = Vec::from_iter(profiles);
    profiles.sort_by_cached_key(|((event, _), samples)| (*event, Reverse(total(samples))));
    Ok(profiles)
}

fn write_samples(out: &mut File, stacks: &Stacks, samples: &Samples) -> Result {
    let (mut path, mut digits) = (Vec::new(), itoa::Buffer::new());
    out.put("\"samples\":[")?;
    for (index, (stack, _)) in samples.iter().enumerate() {
        path.clear();
        path.extend(stacks.frames_of(*stack));
        out.put(if index == 0 { "[" } else { ",[" })?;
        for (depth, frame) in path.iter().enumerate().rev() {
            out.put(digits.format(*frame))?;
            out.put(if depth == 0 { "]" } else { "," })?;
        }
    }
    out.put("],\"weights\":[")?;
    for (index, (_, weight)) in samples.iter().enumerate() {
        out.put(if index == 0 { "" } else { "," })?;
        out.put(digits.format(*weight))?;
    }
    out.put("]")
}

impl Exporter for Speedscope {
    type Options = Options;

    fn export(options: Options) -> Result {
        if options.weight != "samples" {
            prefer_wall();
        }
        let (stacks, threads) = (Stacks::load(Detail::Function)?, profile::threads());
        let totals: Vec<Row> = stacks.totals(&["thread"])?.collect::<Result<_>>()?;
        let weights = Weights::new(&options.weight, profile::events(), &totals);
        let frame = |frame: &Frame| {
            let file = stacks.string(frame.file).unwrap_or(&stacks.module(frame).path);
            format!(r#"{{"name":{},"file":{}}}"#, json(&stacks.label(frame)), json(file))
        };
        let frames = stacks.frames.iter().map(frame).collect::<Vec<_>>().join(",\n");
        let (mut out, name) = (File::create()?, json(&profile::sources()[0].name));
        out.put(r#"{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"tracehost","#)?;
        write!(out, r#""name":{name},"activeProfileIndex":0,"shared":{{"frames":[{frames}]}},"profiles":["#)?;
        for (index, ((event, thread), samples)) in profiles(&stacks, &weights)?.iter().enumerate() {
            let (thread, kind) = (&threads[*thread], &weights.events[*event]);
            let name = json(&format!("{} {} ({})", thread.name, thread.tid, kind.name));
            let unit = if weights.by_period(*event) && kind.unit != "count" { &kind.unit } else { "none" };
            out.put(if index == 0 { "\n" } else { ",\n" })?;
            write!(
                out,
                r#"{{"type":"sampled","name":{name},"unit":"{unit}","startValue":0,"endValue":{},"#,
                total(samples)
            )?;
            write_samples(&mut out, &stacks, samples)?;
            out.put("}")?;
        }
        out.put("]}\n")?;
        out.close()
    }
}
