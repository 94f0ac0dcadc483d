//! `rows`. Like the host, it stops a plugin that gives a string which is not of its set.

use super::{Answer, context, with};
use crate::{
    harness::{Decoded, position_of},
    rows::{
        Addressing, Counter, EndState, Frame, Level, Log, ModuleKind, Run, Sample, Slice, StackSamples, TrackKind, Unit,
    },
};

fn check(what: &str, word: &str, set: &[&str]) {
    assert!(set.contains(&word), "it gave {word:?} as `{what}`, which must be one of {}", set.join(", "));
}

fn add(name: &str) -> u32 {
    with(|h| position_of(&mut h.seen.added, name.into()))
}

pub fn add_image(path: &str, addressing: &str, _build_id: &[u8]) -> u32 {
    check("addressing", addressing, Addressing::NAMES);
    add(path)
}
pub fn add_module(path: &str, kind: &str) -> u32 {
    check("kind", kind, ModuleKind::NAMES);
    add(path)
}
pub fn add_event(name: &str, unit: &str) -> u32 {
    check("unit", unit, Unit::NAMES);
    add(name)
}
pub fn add_counted_event(name: &str, unit: &str) -> u32 {
    add_event(name, unit)
}
pub fn add_thread(_pid: i32, _tid: i32, name: &str) -> u32 {
    add(name)
}
pub fn add_track(name: &str, kind: &str, _unit: &str) -> u32 {
    check("kind", kind, TrackKind::NAMES);
    add(name)
}
pub fn add_process_track(_pid: i32, name: &str, kind: &str, unit: &str) -> u32 {
    add_track(name, kind, unit)
}
pub fn add_thread_track(thread: u32) -> u32 {
    thread
}
pub fn add_samples(samples: &[Sample]) -> Answer {
    with(|h| h.seen.samples.extend_from_slice(samples));
    Ok(())
}
pub fn add_frames(frames: &[Frame]) {
    with(|h| h.seen.frames.extend_from_slice(frames));
}
pub fn add_stack_samples(samples: &StackSamples) -> Answer {
    if samples.values.len() != samples.time.len() * samples.events.len() {
        return Err("the columns of `stack-samples` do not match in length".into());
    }
    let (mut frames, mut values) = (samples.frames.iter(), samples.values.iter());
    with(|h| {
        let seen = &mut h.seen;
        for (row, depth) in samples.depth.iter().enumerate() {
            let mut stack: Vec<usize> = frames.by_ref().take(*depth as usize).map(|id| *id as usize).collect();
            stack.reverse();
            assert!(stack.iter().all(|id| *id < seen.frames.len()), "it used a frame id which it had not added");
            for (event, value) in samples.events.iter().zip(values.by_ref()) {
                seen.stacks.push(Decoded {
                    event: seen.added[*event as usize].clone(),
                    thread: seen.added[samples.thread[row] as usize].clone(),
                    time: samples.time[row],
                    stack: stack.clone(),
                    count: samples.count[row],
                    value: *value,
                });
            }
        }
    });
    Ok(())
}
pub fn add_slices(slices: &[Slice]) -> Answer {
    with(|h| h.seen.slices.extend_from_slice(slices));
    Ok(())
}
pub fn add_slices_with_arguments(slices: &[(Slice, Vec<(String, String)>)]) {
    with(|h| h.seen.slices.extend(slices.iter().map(|(slice, _)| slice.clone())));
}
pub fn add_counters(counters: &[Counter]) -> Answer {
    with(|h| h.seen.counters.extend_from_slice(counters));
    Ok(())
}
pub fn add_runs(runs: &[Run]) {
    runs.iter().for_each(|run| check("end-state", &run.end_state, EndState::NAMES));
    with(|h| h.seen.runs.extend_from_slice(runs));
}
pub fn add_logs(logs: &[Log]) {
    logs.iter().for_each(|log| check("level", &log.level, Level::NAMES));
    with(|h| h.seen.logs.extend_from_slice(logs));
}
pub fn name_process(pid: i32, name: &str) {
    context::log("process", &format!("{pid}={name}"));
}
pub fn add_clock_snapshot(readings: &[(String, u64)]) {
    context::log("clocks", &format!("{readings:?}"));
}
pub fn use_clock(name: &str) -> bool {
    context::log("clock", name);
    true
}
pub fn set_property(key: &str, value: &str) {
    context::log("property", &format!("{key}={value}"));
}
pub fn warn(message: &str) {
    context::log("warning", message);
}
fn count(level: &str, count: u64, rest: &str) {
    if count > 0 {
        context::log(level, format!("{count} {rest}").trim_end());
    }
}
pub fn count_lost(lost: u64) {
    count("lost", lost, "");
}
pub fn count_dropped(what: &str, dropped: u64) {
    count("dropped", dropped, what);
}
pub fn count_unread_lines(unread: u64, first: u64) {
    count("unread", unread, &format!("from line {first}"));
}
