//! What WebAssembly costs: two exporters' own code, run in the host and natively on the same stacks.

#[path = "../../../plugins/flamegraph/src/lib.rs"]
mod flamegraph;
#[path = "../../../plugins/folded/src/lib.rs"]
mod folded;

use super::{
    measure::{Bench, Figure, summary},
    recordings::Recording,
};
use anyhow::{Context, Result, anyhow};
use std::{collections::HashMap, hint::black_box, time::Instant};
use tracehost_sdk::{Exporter, NONE, harness::Harness};

/// A harness that holds these folded stacks.
fn harness(folded: &str) -> Result<Harness> {
    let mut names = Vec::new();
    let mut name_ids = HashMap::new();
    let mut nodes = Vec::new();
    let mut node_ids = HashMap::new();
    let mut counts = Vec::new();
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let leaf = stack.split(';').fold(NONE, |parent, name| {
            let name = *name_ids.entry(name).or_insert_with(|| {
                names.push(name.to_string());
                names.len() as u32 - 1
            });
            *node_ids.entry((parent, name)).or_insert_with(|| {
                nodes.push((parent, name));
                nodes.len() as u32 - 1
            })
        });
        counts.push((leaf, count.parse()?));
    }
    Ok(Harness::default().tree(names, nodes, &counts))
}

fn native<E: Exporter>(folded: &str) -> Result<f64> {
    let options = serde_json::json!({"weight": "samples", "root": "comm", "annotate": false});
    let harness = harness(folded)?;
    let options = serde_json::from_value(options)?;
    let start = Instant::now();
    let seen = harness.export::<E>(options);
    let all = start.elapsed();
    seen.result.map_err(|error| anyhow!("{error}"))?;
    // The harness keeps the output in memory, which the host does not, so the time to do that is taken off.
    let start = Instant::now();
    let mut copy = Vec::new();
    for block in seen.outputs[""].chunks(256 << 10) {
        copy.extend_from_slice(block);
    }
    black_box(&copy);
    Ok(all.saturating_sub(start.elapsed()).as_secs_f64())
}

/// The export step's time, less the host's own work within it, from what `-v` prints.
fn sandboxed(bench: &Bench, name: &str, input: &str) -> Result<f64> {
    let log = bench.output(&format!("tracehost run {name} -v -i {input} -o /dev/null 2>&1"))?;
    let busy = |span: &str| {
        let (_, rest) = log.split_once(&format!("{span}: close time.busy="))?;
        let time = rest.split(' ').next()?;
        let (number, unit) = time.split_at(time.find(char::is_alphabetic)?);
        Some(number.parse::<f64>().ok()? / 1e3f64.powi(["s", "ms", "µs", "ns"].iter().position(|u| *u == unit)? as i32))
    };
    let host: Option<f64> = ["symbolize", "stacks", "totals"].into_iter().map(busy).sum();
    busy("step=\"export\"}").zip(host).map(|(all, host)| all - host).context("-v printed no timings")
}

pub fn compare(bench: &Bench) -> Result<()> {
    let input = bench.recording(Recording::Stacks)?;
    let stacks = bench.output(&format!("tracehost run folded -q --root none -i {input}"))?;
    let median = |time: &dyn Fn() -> Result<f64>| {
        let runs = (0..7).map(|_| time().map(|seconds| Figure { seconds, megabytes: 0.0 }));
        runs.collect::<Result<_>>().map(summary)
    };
    let exporters =
        [("folded", native::<folded::Folded> as fn(&str) -> _), ("flamegraph", native::<flamegraph::Flamegraph>)];
    for (name, native) in exporters {
        let ours = median(&|| sandboxed(bench, name, input))?;
        let peer = median(&|| native(&stacks))?;
        bench.row(&format!("`{name}`'s own code"), ours, Some(("compiled natively", peer)));
    }
    Ok(())
}
