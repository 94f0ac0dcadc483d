//! Filters that match nothing or cannot apply, and what there is to match.

use crate::{
    Filter, View,
    derived::{self, Extent},
    filter::{is_cut_comm, matches_comm, matches_event_kind, picks_event},
    samples::Choice,
    windows::Unmatched,
};
use std::time::Duration;
use std::{collections::BTreeSet, io};
use tracehost_model::{Finding, FindingKind, Id, Profile, Source, text::first_few};

/// How many names a message lists.
const MAX_NAMES_SHOWN: usize = 12;

/// What there is, with those that are most like `wanted` first.
fn there_are(names: impl Iterator<Item = String>, wanted: &str) -> String {
    let mut names = Vec::from_iter(BTreeSet::from_iter(names));
    names.sort_by_key(|name| !name.contains(wanted.trim_matches('*')));
    match names.len() {
        0 => "there are none".into(),
        1 => format!("there is only {}", names[0]),
        _ => format!("there are {}", first_few(names, MAX_NAMES_SHOWN)),
    }
}

/// `there_is` says what could have matched.
fn unmatched(option: &str, value: impl std::fmt::Display, there_is: &str) -> Finding {
    Finding::new(FindingKind::UnmatchedFilter, format!("--{option} {value} matches nothing: {there_is}"))
}

fn check_slices(filter: &Filter, Unmatched { name, longest }: &Unmatched) -> Finding {
    let Some((least, longest)) = filter.longer_than.zip(*longest) else {
        let finding = Finding::new(FindingKind::UnmatchedFilter, format!("--slice {name} matches nothing"));
        return finding.with_remedy("`report` lists the slices");
    };
    let there_is = format!("the longest {name} lasts {:.3?}", Duration::from_nanos(longest));
    unmatched("longer-than", format!("{:?}", Duration::from_nanos(least)), &there_is)
}

fn check_events(view: &View, findings: &mut Vec<Finding>) {
    let timeline = &view.profile().timeline;
    let events = Choice::existing(view);
    let sampled = events.iter().map(|(_, event)| event.name.clone());
    let kinds = timeline.kinds.rows().iter().zip(&timeline.kind_counts).filter(|(_, count)| **count > 0);
    let names: Vec<String> = sampled.chain(kinds.map(|(name, _)| name.clone())).collect();
    for wanted in &view.options.filter.events {
        let is_picked = events.iter().any(|(_, event)| picks_event(wanted, event));
        if !is_picked && !names.iter().any(|name| matches_event_kind(wanted, name)) {
            let remedy = derived::is_of_waits(wanted).then(|| "record with --off-cpu to get it".into());
            findings.push(Finding { remedy, ..unmatched("event", wanted, &there_are(names.iter().cloned(), wanted)) });
        }
    }
}

fn check_comms(filter: &Filter, profile: &Profile, findings: &mut Vec<Finding>) {
    let names = || profile.threads.rows().iter().map(|thread| &thread.name).filter(|name| !name.is_empty());
    for wanted in &filter.comms {
        match names().find(|name| matches_comm(wanted, name)) {
            Some(name) if is_cut_comm(wanted, name) && !wanted.contains(['*', '?']) => {
                let how = format!("the kernel cuts names short, so --comm {wanted} is taken to mean {name}");
                findings.push(Finding::new(FindingKind::ReinterpretedFilter, how));
            }
            Some(_) => {}
            None => {
                let is_prefix = names().any(|name| name.starts_with(wanted));
                let remedy = is_prefix.then(|| format!("'{wanted}*' matches by the start"));
                findings.push(Finding { remedy, ..unmatched("comm", wanted, &there_are(names().cloned(), wanted)) });
            }
        }
    }
}

/// `known` has each id with a name.
fn check_ids(option: &str, wanted: &[i32], known: &[(i32, &String)], findings: &mut Vec<Finding>) {
    for id in wanted.iter().filter(|id| known.iter().all(|(other, _)| other != *id)) {
        let names = known.iter().filter(|(id, _)| *id >= 0).map(|(id, name)| format!("{id} ({name})"));
        findings.push(unmatched(option, id, &there_are(names, &id.to_string())));
    }
}

fn check_time(filter: &Filter, source: &Source) -> Option<Finding> {
    let wanted = filter.time?;
    let name = &source.name;
    let Some(recorded) = source.time_range else {
        let how = format!("--time cannot apply to {name}, which has no times; all of it is kept");
        return Some(Finding::new(FindingKind::ReinterpretedFilter, how));
    };
    let length = recorded.length() as f64 / 1e9;
    let first = recorded.start.nanos() as f64 / 1e9;
    let last = recorded.end.nanos() as f64 / 1e9;
    let sentence =
        format!("--time matches nothing of {name}: it lasts {length:.6} s, from {first:.6} s to {last:.6} s");
    wanted.within(recorded).is_none().then(|| Finding::new(FindingKind::UnmatchedFilter, sentence))
}

fn check_labels(filter: &Filter, profile: &Profile, findings: &mut Vec<Finding>) {
    let all = || profile.label_sets.rows().iter().flatten();
    for wanted in filter.labels.iter().filter(|wanted| !all().any(|label| wanted.matches(label))) {
        let has_key = all().any(|label| label.key == wanted.key);
        let alike = all().filter(|label| !has_key || label.key == wanted.key);
        let there_is = there_are(alike.map(|label| format!("{}={}", label.key, label.value)), &wanted.value);
        let is_thread = profile.threads.rows().iter().any(|thread| thread.name == wanted.value);
        let remedy = is_thread.then(|| format!("--comm {} picks the thread of that name", wanted.value));
        findings.push(Finding { remedy, ..unmatched("label", format!("{}={}", wanted.key, wanted.value), &there_is) });
    }
}

fn check_frames(view: &View, findings: &mut Vec<Finding>) -> io::Result<()> {
    let narrowing = &view.options.narrowing;
    for (option, patterns) in [("focus", &narrowing.focus), ("ignore", &narrowing.ignore), ("hide", &narrowing.hide)] {
        for pattern in patterns {
            let raw = view.raw_stacks(Choice::of(view)?.extent)?;
            let patterns = std::slice::from_ref(pattern);
            if raw.with_match(patterns)?.contains(&true) {
                continue;
            }
            let mut verbatim = view.raw_stacks(Extent::default())?;
            verbatim.is_tidy = false;
            let remedy = if raw.is_tidy && verbatim.with_match(patterns)?.contains(&true) {
                "the frames of Android's runtime are left out, unless you pass --show-art-frames"
            } else {
                "`report --order total` lists them"
            };
            let sentence = format!("--{option} {pattern} matches no function");
            findings.push(Finding::new(FindingKind::UnmatchedFilter, sentence).with_remedy(remedy));
        }
    }
    Ok(())
}

fn check_modules(view: &View, findings: &mut Vec<Finding>) {
    let profile = view.profile();
    for pattern in &view.options.narrowing.hide_modules {
        let hit: BTreeSet<_> = profile.locations.rows().iter().map(|location| location.module).collect();
        let derived = derived::modules(profile);
        let modules = || hit.iter().map(|module| &profile.modules[module.index()]).chain(&derived);
        let paths = || modules().map(|module| &module.name);
        if !paths().any(|path| pattern.is_match(path)) {
            let names = paths().map(|path| path.rsplit('/').next().unwrap_or(path).to_string());
            findings.push(unmatched("hide-module", pattern, &there_are(names, pattern.as_str())));
        }
    }
}

pub(crate) fn find(view: &View) -> io::Result<Vec<Finding>> {
    let filter = &view.options.filter;
    let profile = view.profile();
    let mut findings = Vec::new();
    check_events(view, &mut findings);
    check_comms(filter, profile, &mut findings);
    if filter.chooses_threads() {
        let threads = profile.threads.rows();
        let processes: Vec<_> = threads.iter().map(|thread| (thread.pid, &thread.process_name)).collect();
        check_ids("pid", &filter.pids, &processes, &mut findings);
        let tasks: Vec<_> = threads.iter().map(|thread| (thread.tid, &thread.name)).collect();
        check_ids("tid", &filter.tids, &tasks, &mut findings);
    }
    findings.extend(profile.sources.iter().filter_map(|source| check_time(filter, source)));
    check_labels(filter, profile, &mut findings);
    check_frames(view, &mut findings)?;
    check_modules(view, &mut findings);
    findings.extend(view.selection.unmatched_slices().iter().map(|slices| check_slices(filter, slices)));
    Ok(findings)
}
