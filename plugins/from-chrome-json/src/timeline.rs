//! Slices, flows and counters. The host sorts, pairs and joins them.

use super::event::{Event, number, text};
use serde_json::Value;
use tracehost_sdk::{
    NONE, Result,
    decoding::{arguments_of_json, id_of},
    rows::{self, FlowBinding, FlowRole, FlowStep, Phase, SliceEvent, Timeline, TrackKind},
};

fn process_track(pid: i32, name: &str, kind: TrackKind) -> u32 {
    match pid {
        0.. => rows::add_process_track(pid, name, kind.name(), ""),
        _ => rows::add_track(name, kind.name(), ""),
    }
}

/// An event's id within its category. One that is local also goes by its process.
fn scoped_id(event: &Event, pid: i32) -> u64 {
    match event.id2.get("local") {
        Some(id) => id_of((pid, text(&event.cat), text(id))),
        None => id_of((text(&event.cat), text(event.id2.get("global").unwrap_or(&event.id)))),
    }
}

fn bound_flow(event: &Event) -> Option<FlowStep> {
    let role = match (event.flow_in == true, event.flow_out == true) {
        (true, true) => FlowRole::Step,
        (true, false) => FlowRole::End,
        (false, true) => FlowRole::Start,
        (false, false) => return None,
    };
    if event.bind_id.is_null() {
        return None;
    }
    Some(FlowStep::new(id_of(text(&event.bind_id)), role))
}

pub fn slice(event: Event, track: u32, time: i64, phase: Phase) -> SliceEvent {
    let flows = Vec::from_iter(bound_flow(&event));
    let bare = SliceEvent::new(track, time, phase, text(&event.name));
    SliceEvent { flows, arguments: arguments_of_json(event.args), ..bare }
}

/// Each goes on its process's track of its own name.
pub fn async_slice(event: Event, pid: i32, time: i64, phase: Phase) -> SliceEvent {
    let track = match phase {
        Phase::End => NONE,
        Phase::Begin | Phase::Complete(_) => process_track(pid, &text(&event.name), TrackKind::Async),
    };
    SliceEvent { id: Some(scoped_id(&event, pid)), ..slice(event, track, time, phase) }
}

/// An event of the phase `s`, `t` or `f`.
pub fn add_flow(event: &Event, pid: i32, track: u32, time: i64, role: FlowRole, timeline: &mut Timeline) {
    let binding = if role == FlowRole::End && event.bp != "e" { FlowBinding::Next } else { FlowBinding::Enclosing };
    let id = id_of((scoped_id(event, pid), text(&event.name)));
    timeline.flow(FlowStep::new(id, role), track, time, binding);
}

/// Gives how many of the event's values are no numbers.
pub fn add_counters(event: &Event, pid: i32, time: i64, timeline: &mut Timeline) -> Result<u64> {
    let mut skipped = 0;
    for (series, value) in event.args.as_object().into_iter().flatten() {
        let Some(value) = number(value) else {
            skipped += 1;
            continue;
        };
        let series = if series == "value" { Value::Null } else { series.as_str().into() };
        let mut words = Vec::from([&event.name, &event.id, &series].map(text));
        words.retain(|word| !word.is_empty());
        timeline.counter(process_track(pid, &words.join(" "), TrackKind::Counter), time, value)?;
    }
    Ok(skipped)
}
