//! Telling the user of filters that match nothing or cannot apply, and of what there is to match.

use std::{collections::BTreeSet, io};
use tracehost_model::{EventRole, Filter, Id, Profile, matches_comm, matches_event};
use tracehost_runtime::Exporting;
use tracehost_symbols::matches_any_frame;

/// How many names a message lists.
const LISTED: usize = 12;

/// What there is, with those that are most like `wanted` first.
fn there_are(names: impl Iterator<Item = String>, wanted: &str) -> String {
    let mut names = Vec::from_iter(BTreeSet::from_iter(names));
    names.sort_by_key(|name| !name.contains(wanted.trim_matches('*')));
    match names.len() {
        0 => "there are none".into(),
        1 => format!("there is only {}", names[0]),
        2..=LISTED => format!("there are {}", names.join(", ")),
        count => format!("there are {} and {} more", names[..LISTED].join(", "), count - LISTED),
    }
}

fn check_events(filter: &Filter, profile: &Profile, warnings: &mut Vec<String>) {
    let sampled = profile.events.rows().iter().map(|event| event.name.clone());
    let kinds = profile.timeline.kinds.rows().iter().zip(&profile.timeline.kind_counts);
    let names: Vec<String> =
        sampled.chain(kinds.filter(|(_, count)| **count > 0).map(|(name, _)| name.clone())).collect();
    for wanted in &filter.events {
        let bare = wanted.split_once(':').map(|(_, bare)| bare);
        if !names.iter().any(|name| matches_event(wanted, name) || bare == Some(name)) {
            let advice = if matches!(&**wanted, "wall" | "off-cpu") { "; record with --off-cpu to get it" } else { "" };
            warnings.push(format!(
                "--event {wanted} matches nothing: {}{advice}",
                there_are(names.iter().cloned(), wanted)
            ));
        }
    }
}

fn check_threads(filter: &Filter, profile: &Profile, warnings: &mut Vec<String>) {
    let threads = profile.threads.rows();
    for wanted in &filter.comms {
        let names = || threads.iter().map(|thread| &thread.name).filter(|name| !name.is_empty());
        match names().find(|name| matches_comm(wanted, name)) {
            Some(name) if name.len() < wanted.len() && wanted.starts_with(name) && !wanted.contains(['*', '?']) => {
                warnings.push(format!("the kernel cuts names short, so --comm {wanted} is taken to mean {name}"));
            }
            Some(_) => {}
            None => {
                let is_prefix = names().any(|name| name.starts_with(wanted));
                let advice = if is_prefix { format!("; '{wanted}*' matches by the start") } else { String::new() };
                warnings
                    .push(format!("--comm {wanted} matches nothing: {}{advice}", there_are(names().cloned(), wanted)));
            }
        }
    }
    let processes: Vec<_> = threads.iter().map(|thread| (thread.pid, &thread.process_name)).collect();
    let tasks: Vec<_> = threads.iter().map(|thread| (thread.tid, &thread.name)).collect();
    for (option, wanted, known) in [("pid", &filter.pids, processes), ("tid", &filter.tids, tasks)] {
        for id in wanted.iter().filter(|id| known.iter().all(|(other, _)| other != *id)) {
            let names = known.iter().filter(|(id, _)| *id >= 0).map(|(id, name)| format!("{id} ({name})"));
            warnings.push(format!("--{option} {id} matches nothing: {}", there_are(names, &id.to_string())));
        }
    }
}

fn check_time(filter: &Filter, profile: &Profile, warnings: &mut Vec<String>) {
    let Some(wanted) = filter.time else { return };
    for source in &profile.sources {
        let Some(times) = source.time_range else {
            warnings.push(format!("--time cannot apply to {}, which has no times; all of it is kept", source.name));
            continue;
        };
        let kept = wanted.within(times);
        if kept.start > times.end || kept.end < times.start {
            let [length, first, last] =
                [times.length().cast_signed(), times.start.nanos(), times.end.nanos()].map(|time| time as f64 / 1e9);
            let name = &source.name;
            warnings.push(format!(
                "--time matches nothing of {name}: it lasts {length:.6} s, from {first:.6} s to {last:.6} s"
            ));
        }
    }
}

fn check_frames(exporting: &Exporting, warnings: &mut Vec<String>) {
    let (narrowing, recording) = (&exporting.narrowing, &exporting.recording);
    for (option, patterns) in [("focus", &narrowing.focus), ("ignore", &narrowing.ignore), ("hide", &narrowing.hide)] {
        for pattern in
            patterns.iter().filter(|pattern| !matches_any_frame(pattern, &recording.profile, recording.names()))
        {
            warnings.push(format!("--{option} {pattern} matches no function; `report --order total` lists them"));
        }
    }
    for pattern in &narrowing.hide_modules {
        let hit: BTreeSet<_> = recording.profile.locations.rows().iter().map(|location| location.module).collect();
        let paths = || hit.iter().map(|module| &recording.profile.modules[module.index()].name);
        if !paths().any(|path| pattern.is_match(path)) {
            let names = paths().map(|path| path.rsplit('/').next().unwrap_or(path).to_string());
            warnings.push(format!("--hide-module {pattern} matches nothing: {}", there_are(names, pattern.as_str())));
        }
    }
}

/// What to say of an exporter's filters.
#[derive(Default)]
pub(crate) struct Findings {
    pub warnings: Vec<String>,
    pub note: Option<String>,
}

pub(crate) fn check(exporting: &Exporting) -> io::Result<Findings> {
    let (filter, profile, mut findings) = (&exporting.filter, &exporting.recording.profile, Findings::default());
    check_events(filter, profile, &mut findings.warnings);
    check_threads(filter, profile, &mut findings.warnings);
    check_time(filter, profile, &mut findings.warnings);
    check_frames(exporting, &mut findings.warnings);
    if !exporting.is_filtered() {
        return Ok(findings);
    }
    let selection = exporting.select()?;
    if selection.misses_slices() {
        let names = filter.slices.join(", ");
        findings.warnings.push(format!("--slice {names} matches nothing; `report` lists the slices"));
    }
    let (mut kept, mut all) = (0u64, 0u64);
    profile.samples.for_each(|sample| {
        if selection.events[sample.event.index()] && profile.events[sample.event].role != EventRole::Counted {
            all = all.saturating_add(sample.count);
            kept = kept.saturating_add(if selection.weight(sample).is_some() { sample.count } else { 0 });
        }
    })?;
    if kept == 0 && all > 0 && findings.warnings.is_empty() {
        findings.warnings.push(format!("none of the {all} samples passes all the filters"));
    } else if kept > 0 && exporting.narrowing.drops_samples() {
        findings.note = Some(format!("{kept} of {all} samples pass the filters, and shares are of those"));
    }
    Ok(findings)
}
