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
use tracehost_sdk::{Exporter, NONE, harness::Harness, view::Request};
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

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

/// The seconds of the span that ends with this text, in a log as `-v` prints it.
fn busy(log: &str, span: &str) -> Option<f64> {
    let (_, rest) = log.split_once(&format!("{span}: close time.busy="))?;
    let time = rest.split(' ').next()?;
    let (number, unit) = time.split_at(time.find(char::is_alphabetic)?);
    let thousandths = ["s", "ms", "µs", "ns"].iter().position(|known| *known == unit)?;
    Some(number.parse::<f64>().ok()? / 1e3f64.powi(thousandths as i32))
}

/// The export step's time, less that for which it waits for the host's own work.
fn own_time(log: &str) -> Result<f64> {
    let all = busy(log, "step=\"export\"}");
    let host: Option<f64> = ["stacks", "first-batch"].into_iter().map(|span| busy(log, span)).sum();
    all.zip(host).map(|(all, host)| all - host).context("the log has no timings")
}

/// Runs an exporter in the span that the host gives it, once the harness has made its recording.
struct Spanned<E>(E);

impl<E: Exporter> Exporter for Spanned<E> {
    type Options = E::Options;

    fn export(options: E::Options) -> tracehost_sdk::Result {
        Request::recorded().open()?;
        tracing::debug_span!("plugin", step = "export").in_scope(|| E::export(options))
    }
}

fn native<E: Exporter>(folded: &str) -> Result<f64> {
    let options = serde_json::json!({"weight": "samples", "root": "comm", "annotate": false});
    let harness = harness(folded)?;
    let options = serde_json::from_value(options)?;
    let log = tempfile::NamedTempFile::new()?;
    let format = tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_span_events(FmtSpan::CLOSE);
    let logger = format.with_target(false).with_writer(log.reopen()?).finish();
    let seen = tracing::subscriber::with_default(logger, || harness.export::<Spanned<E>>(options));
    seen.result.map_err(|error| anyhow!("{error}"))?;
    // The harness keeps the output in memory, which the host does not, so the time to do that is taken off.
    let start = Instant::now();
    let mut copy = Vec::new();
    for block in seen.outputs[""].chunks(256 << 10) {
        copy.extend_from_slice(block);
    }
    black_box(&copy);
    let copying = start.elapsed().as_secs_f64();
    Ok(own_time(&std::fs::read_to_string(log)?)? - copying)
}

fn sandboxed(bench: &Bench, name: &str, input: &str) -> Result<f64> {
    let log = bench.output(&format!("tracehost run {name} -v -i {input} -o /dev/null 2>&1"))?;
    Ok(own_time(&log)? - busy(&log, "symbolize").context("the log has no time for naming")?)
}

pub fn compare(bench: &Bench) -> Result<()> {
    let input = bench.recording(Recording::Stacks)?;
    let stacks = bench.output(&format!("tracehost run folded -q --root none -i {input}"))?;
    let median = |time: &dyn Fn() -> Result<f64>| {
        let runs = (0..7).map(|_| time().map(|seconds| Figure { seconds, megabytes: 0.0, cores: 0.0 }));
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
