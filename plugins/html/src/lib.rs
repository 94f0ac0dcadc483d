//! `html`: one page that holds its data, its style and its script.
//!
//! The page gets two blocks. One is JSON: facts and names. The other is base64 of varints: the stack tree as
//! (distance to the parent, frame), then runs of equal samples as (count, thread, event, time bucket, node, line).

use base64::{Engine, engine::general_purpose::STANDARD};
use foldhash::HashMap;
use serde_json::{Value, json};
use tracehost_plugin_shared::{proto::Proto, text::xml};
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    output::File,
    profile::{self, Detail, Stacks},
    timeline,
};

struct Html;
tracehost_sdk::plugin!(Html: exporter);

/// Into how many parts the recording's time is cut, which is how finely a range can be selected.
const BUCKETS: u64 = 400;
const FACTS: [&str; 9] = ["device", "command", "app", "kernel", "arch", "cpu", "incomplete", "lost", "warning"];

struct Clock(u64, u64);

impl Clock {
    fn bucket(&self, time: u64) -> u64 {
        (time.saturating_sub(self.0) / self.1).min(BUCKETS - 1)
    }
}

/// Writes as much of `numbers` as makes whole groups of base64, once there is a good deal.
fn drain(numbers: &mut Proto, out: &mut File) -> Result {
    if numbers.0.len() < 1 << 16 {
        Ok(())
    } else {
        out.put(STANDARD.encode(numbers.0.drain(..numbers.0.len() / 3 * 3)))
    }
}

/// Writes the block of numbers, and gives what the JSON must say of it.
fn samples(clock: &Clock, out: &mut File) -> Result<Value> {
    // Of the tree by line, only each node's own line is needed. It goes before the tree by function is loaded.
    let (by_line, line_of, lines) = {
        let stacks = Stacks::load(Detail::Line)?;
        let lines: Vec<String> = stacks
            .frames
            .iter()
            .map(|frame| stacks.string(frame.file).map_or(String::new(), |file| format!("{file}:{}", frame.line)))
            .collect();
        (stacks.samples()?, stacks.frame, lines)
    };
    let (mut used, mut numbers) = (HashMap::default(), Proto::default());
    let stacks = Stacks::load(Detail::Function)?;
    for (node, (parent, frame)) in stacks.parent.iter().zip(&stacks.frame).enumerate() {
        drain(
            numbers.varint(if *parent == NONE { 0 } else { node as u64 - u64::from(*parent) }).varint((*frame).into()),
            out,
        )?;
    }
    let (mut run, mut runs) = (None::<(u64, [u64; 5])>, 0u64);
    let mut emit = |(count, key): (u64, [u64; 5])| {
        runs += 1;
        drain(key.into_iter().fold(numbers.varint(count), Proto::varint), out)
    };
    for (row, with_line) in stacks.samples()?.zip(by_line) {
        let (row, next) = (row?, used.len() as u64);
        let line = *used.entry(line_of[with_line?.stack as usize]).or_insert(next);
        let key = [row.thread as u64, row.event as u64, clock.bucket(row.time), row.stack.into(), line];
        match &mut run {
            Some((count, known)) if *known == key => *count += 1,
            _ => run.replace((1, key)).map_or(Ok(()), &mut emit)?,
        }
    }
    run.map_or(Ok(()), emit)?;
    out.put(STANDARD.encode(&numbers.0))?;
    let mut hot_lines = vec![""; used.len()];
    used.into_iter().for_each(|(frame, index)| hot_lines[index as usize] = &lines[frame as usize]);
    let frames: Vec<Value> = stacks
        .frames
        .iter()
        .map(|frame| json!([stacks.label(frame), stacks.module(frame).name(), stacks.module(frame).kind]))
        .collect();
    Ok(json!({"nodes": stacks.parent.len(), "runs": runs, "frames": frames, "lines": hot_lines}))
}

/// Each scheduled thread's share of every bucket, in hundredths.
fn activity(clock: &Clock, threads: &[profile::Thread]) -> Result<Vec<Value>> {
    let mut busy = std::collections::BTreeMap::new();
    for run in timeline::runs(false).filter(|run| !run.as_ref().is_ok_and(|run| threads[run.thread].tid == 0)) {
        let run = run?;
        let times = busy.entry(run.thread).or_insert_with(|| vec![0u64; BUCKETS as usize]);
        for bucket in clock.bucket(run.start)..=clock.bucket(run.end) {
            let start = clock.0 + bucket * clock.1;
            times[bucket as usize] += run.end.min(start.saturating_add(clock.1)).saturating_sub(run.start.max(start));
        }
    }
    Ok(busy
        .into_iter()
        .map(|(thread, times)| {
            json!([thread, times.iter().map(|time| time.saturating_mul(100).div_ceil(clock.1)).collect::<Vec<_>>()])
        })
        .collect())
}

impl Exporter for Html {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let (sources, threads, (first, last)) =
            (profile::sources(), profile::threads(), profile::time_range().unwrap_or_default());
        let clock = Clock(first, (last - first) / BUCKETS + 1);
        let title = sources.iter().map(|source| source.name.as_str()).collect::<Vec<_>>().join(", ");
        let mut out = File::create()?;
        out.put(
            include_str!("page.html").replace("/* style */", include_str!("page.css")).replace("{title}", &xml(&title)),
        )?;
        out.put(r#"<script type="text/plain" id="numbers">"#)?;
        let mut data = samples(&clock, &mut out)?;
        let facts =
            sources.iter().flat_map(|source| &source.properties).filter(|(key, _)| FACTS.contains(&key.as_str()));
        data["facts"] = json!(facts.collect::<Vec<_>>());
        (data["buckets"], data["seconds"]) = (json!(BUCKETS), json!((last - first) as f64 / 1e9));
        data["events"] = profile::events().iter().map(|event| json!([event.name, event.samples])).collect();
        data["threads"] = threads
            .iter()
            .map(|thread| if thread.tid < 0 { thread.name.clone() } else { format!("{} {}", thread.name, thread.tid) })
            .collect();
        data["activity"] = activity(&clock, &threads)?.into();
        let (tracks, mut counts) = (timeline::tracks(), std::collections::BTreeMap::<usize, u64>::new());
        timeline::counters(false)
            .try_for_each(|counter| counter.map(|counter| *counts.entry(counter.track).or_default() += 1))?;
        let counters =
            counts.into_iter().map(|(track, count)| json!([format!("counter {}", tracks[track].name), count]));
        data["traced"] = timeline::event_kinds()
            .iter()
            .filter(|kind| kind.count > 0)
            .map(|kind| json!([kind.name, kind.count]))
            .chain(counters)
            .collect();
        // Without a `<`, no name can end the script element.
        let data = data.to_string().replace('<', "\\u003c");
        let script = [include_str!("data.js"), include_str!("flame.js"), include_str!("page.js")].concat();
        out.put(format!("</script>\n<script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{script}</script>\n</html>\n"))?;
        out.close()
    }
}
