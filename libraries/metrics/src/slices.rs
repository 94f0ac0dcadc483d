//! Metrics that come from a trace's slices.

use crate::{Noise, Side, Values};
use std::collections::BTreeMap;
use tracehost_android::{for_each_whole_slice, startups::Markers};
use tracehost_scheduling::Threads;
use tracehost_sdk::{Result, rows::Unit, view::Order};
use wildcard::WildcardBuilder;

/// The position of the run that was under way at a time.
fn run_at(side: &Side, time: u64) -> Option<usize> {
    let last = side.runs.partition_point(|run| run.start.is_some_and(|start| start <= time)).checked_sub(1)?;
    let run = &side.runs[last];
    (time - run.start? <= run.wall?).then_some(last)
}

/// The time in the slices of a name, in which `*` matches any text. One inside another of them counts once.
pub(crate) fn named(side: &Side, pattern: &str) -> Result<Option<Values>> {
    let pattern = WildcardBuilder::new(pattern.as_bytes()).without_one_metasymbol().without_escape().build();
    let pattern = pattern.map_err(|error| error.to_string())?;
    let view = side.request().open()?;
    let tracks = view.tracks();
    let is_counted = view.counted_tracks();
    let threads = view.threads()?;
    let mut each = vec![0.0; side.count()];
    let mut outside = 0.0;
    let mut covered_until = BTreeMap::new();
    for slice in view.slices(Order::Time)? {
        let slice = slice?;
        let track = &tracks[slice.track];
        if track.source as usize != side.input || !is_counted[slice.track] || !pattern.is_match(slice.name.as_bytes()) {
            continue;
        }
        let covered = covered_until.entry(slice.track).or_insert(0);
        if track.kind == "thread" && slice.end <= *covered {
            continue;
        }
        *covered = slice.end;
        let by_thread = threads.get(track.thread as usize).and_then(|thread| side.run_of(thread));
        let run = by_thread.or_else(|| run_at(side, slice.start));
        *run.map_or(&mut outside, |run| &mut each[run]) += (slice.end - slice.start) as f64;
    }
    if covered_until.is_empty() {
        return Ok(None);
    }
    Ok(side.spread_over_runs(Unit::Nanoseconds.name(), each, outside, Noise::Exact))
}

/// The length of each start-up of an app in the trace. Where the input has two sides, those within this side's runs.
pub(crate) fn startups(side: &Side) -> Result<Option<Values>> {
    let view = side.request().open()?;
    let threads = Threads::load()?;
    let mut markers = Markers::default();
    for_each_whole_slice(&view, |slice| markers.add(slice, &threads))?;
    let mut startups = markers.finish(&threads).finished;
    startups.retain(|startup| startup.source as usize == side.input);
    startups.retain(|startup| side.is_whole_input() || run_at(side, startup.start_ns.time).is_some());
    if let Some([one, other]) = startups.array_windows().find(|[one, other]| one.package != other.package) {
        let name = &side.source.name;
        return Err(
            format!("{name} has start-ups of {} and of {}; choose with --time", one.package, other.package).into()
        );
    }
    let each: Vec<f64> = startups.iter().map(|startup| startup.duration_ns as f64).collect();
    Ok((!each.is_empty()).then(|| Values::new(Unit::Nanoseconds.name(), each, Noise::Timing)))
}
