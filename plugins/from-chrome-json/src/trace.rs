//! What each event means. The host sorts, pairs and joins slices and flows.

use super::{
    event::{Event, Member},
    stacks::Stacks,
    tasks::Tasks,
    v8::Profiles,
};
use std::collections::BTreeMap;
use tracehost_sdk::{
    NONE, Result,
    decoding::id_of,
    json::{self, Reader},
    rows::{self, FlowBinding, FlowRole, FlowStep, Phase, Samples, SliceEvent, Timeline, TrackKind},
};

pub struct Trace<'a> {
    tasks: Tasks,
    timeline: Timeline,
    pub stacks: Stacks,
    profiles: Profiles,
    samples: &'a mut Samples,
    skipped: BTreeMap<&'static str, u64>,
    /// How many entries were events of the format, and how many were not.
    understood: u64,
    foreign: u64,
}

/// An event's id within its category. One that is local also goes by its process.
fn scoped_id(event: &Event, pid: i32) -> u64 {
    id_of((event.has_local_id.then_some(pid), event[Member::Category].bytes(), event.id().bytes()))
}

fn bound_flow(event: &Event) -> Option<FlowStep> {
    if !event[Member::BindId].is_set() {
        return None;
    }
    let role = match (event[Member::FlowIn].bytes(), event[Member::FlowOut].bytes()) {
        (b"true", b"true") => FlowRole::Step,
        (b"true", _) => FlowRole::End,
        (_, b"true") => FlowRole::Start,
        _ => return None,
    };
    Some(FlowStep::new(id_of(event[Member::BindId].bytes()), role))
}

#[inline]
fn slice(event: &Event, track: u32, time: i64, phase: Phase) -> SliceEvent<'_> {
    let bare = SliceEvent::new(track, time, phase, event[Member::Name].text());
    match bound_flow(event) {
        Some(step) => SliceEvent { flows: vec![step], ..bare },
        None => bare,
    }
}

/// One of the values of a counter event.
struct Series {
    name: Vec<u8>,
    value: Option<f64>,
}

fn read_series(json: &mut Reader) -> json::Result<Vec<Series>> {
    let mut all = Vec::new();
    json.enter_object()?;
    while let Some(name) = json.next_key()? {
        let name = if name == b"value" { Vec::new() } else { name.into() };
        all.push(Series { name, value: json.scalar()?.number() });
    }
    Ok(all)
}

fn read_name(json: &mut Reader) -> json::Result<String> {
    let mut name = String::new();
    json.enter_object()?;
    while let Some(key) = json.next_key()? {
        match key {
            b"name" => name = json.scalar()?.text().into(),
            _ => json.skip()?,
        }
    }
    Ok(name)
}

impl<'a> Trace<'a> {
    pub fn new(samples: &'a mut Samples) -> Self {
        Self {
            tasks: Tasks::default(),
            timeline: Timeline::default(),
            stacks: Stacks::default(),
            profiles: Profiles::default(),
            samples,
            skipped: BTreeMap::new(),
            understood: 0,
            foreign: 0,
        }
    }

    pub fn skip(&mut self, what: &'static str) {
        *self.skipped.entry(what).or_default() += 1;
    }

    /// Counts an entry that the format has no place for.
    pub fn skip_foreign(&mut self, what: &'static str) {
        self.skip(what);
        self.foreign += 1;
    }

    fn metadata(&mut self, event: &Event, json: &mut Reader) -> Result {
        let task = self.tasks.of(event);
        match event[Member::Name].bytes() {
            b"thread_name" => self.tasks.thread_names.insert(task, event.read_arguments(json, read_name)?),
            b"process_name" => self.tasks.process_names.insert(task.pid, event.read_arguments(json, read_name)?),
            _ => None,
        };
        Ok(())
    }

    fn slice(&mut self, event: &Event, time: i64, phase: Phase) {
        let task = self.tasks.of(event);
        let slice = slice(event, self.tasks.track(task), time, phase);
        self.timeline.slice_with_arguments(slice, &event.flattened.arguments);
    }

    /// Each goes on its process's track of its own name.
    fn async_slice(&mut self, event: &Event, time: i64, phase: Phase) {
        let pid = self.tasks.of(event).pid;
        let track = match phase {
            Phase::End => NONE,
            _ => self.tasks.process_track(pid, event[Member::Name].bytes(), TrackKind::Async),
        };
        let slice = SliceEvent { id: Some(scoped_id(event, pid)), ..slice(event, track, time, phase) };
        self.timeline.slice_with_arguments(slice, &event.flattened.arguments);
    }

    fn flow(&mut self, event: &Event, time: i64, role: FlowRole) {
        let task = self.tasks.of(event);
        let ends_in_next = role == FlowRole::End && event[Member::BindingPoint].bytes() != b"e";
        let binding = if ends_in_next { FlowBinding::Next } else { FlowBinding::Enclosing };
        let id = id_of((scoped_id(event, task.pid), event[Member::Name].bytes()));
        self.timeline.flow(FlowStep::new(id, role), self.tasks.track(task), time, binding);
    }

    fn counters(&mut self, event: &Event, json: &mut Reader, time: i64) -> Result {
        let pid = self.tasks.of(event).pid;
        for Series { name, value } in event.read_arguments(json, read_series)? {
            let Some(value) = value else {
                self.skip("counter values that are no number");
                continue;
            };
            let mut words = vec![event[Member::Name].bytes(), event[Member::Id].bytes(), &name];
            words.retain(|word| !word.is_empty());
            self.timeline.counter(
                self.tasks.process_track(pid, &words.join(&b' '), TrackKind::Counter),
                time,
                value,
            )?;
        }
        Ok(())
    }

    /// Takes an entry of `samples`, or an event that is one. `json` is just after it.
    pub fn add_sample(&mut self, sample: &Event, json: &mut Reader) -> Result {
        if !sample[Member::Stack].is_set() {
            self.skip("samples with no stack");
            return Ok(());
        }
        self.understood += 1;
        self.stacks.add_sample(self.tasks.of(sample), sample);
        self.stacks.make_room(json, &mut self.tasks, self.samples)
    }

    /// Takes an entry of `traceEvents`. `json` is just after it.
    pub fn add(&mut self, event: &Event, json: &mut Reader) -> Result {
        match (event[Member::Phase].bytes(), event.nanoseconds(Member::Time)) {
            // Writers end the array with an empty object, to be rid of the last comma.
            _ if !event.has_members => Ok(()),
            ([b'M'], _) => {
                self.understood += 1;
                self.metadata(event, json)
            }
            ([phase], Some(time)) => {
                self.understood += 1;
                self.add_timed(event, json, *phase, time)
            }
            ([_], None) => {
                self.skip_foreign("events with no time");
                Ok(())
            }
            _ => {
                self.skip_foreign("entries that are no events");
                Ok(())
            }
        }
    }

    fn add_timed(&mut self, event: &Event, json: &mut Reader, phase: u8, time: i64) -> Result {
        match phase {
            b'P' | b'I' | b'i' if Profiles::takes(event) => {
                if self.profiles.read(self.tasks.of(event), time, event, json).is_err() {
                    rows::warn("a part of a V8 profile in it is not understood, and is left out");
                }
            }
            b'B' => self.slice(event, time, Phase::Begin),
            b'E' => self.slice(event, time, Phase::End),
            b'X' => match event.nanoseconds(Member::Duration).map(u64::try_from) {
                Some(Ok(duration)) => self.slice(event, time, Phase::Complete(duration)),
                _ => self.skip("complete events with no duration"),
            },
            b'i' | b'I' | b'R' => self.slice(event, time, Phase::Complete(0)),
            b'b' | b'S' => self.async_slice(event, time, Phase::Begin),
            b'e' | b'F' => self.async_slice(event, time, Phase::End),
            b'n' | b'T' | b'p' => self.async_slice(event, time, Phase::Complete(0)),
            b's' => self.flow(event, time, FlowRole::Start),
            b't' => self.flow(event, time, FlowRole::Step),
            b'f' => self.flow(event, time, FlowRole::End),
            b'C' => self.counters(event, json, time)?,
            b'P' => self.add_sample(event, json)?,
            b'N' | b'O' | b'D' => self.skip("object events"),
            b'V' | b'v' => self.skip("memory dumps"),
            _ => self.skip("events of other phases"),
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result {
        self.timeline.finish()?;
        self.stacks.finish(&mut self.tasks, self.samples)?;
        self.profiles.finish(&mut self.tasks, self.samples)?;
        self.tasks.finish();
        for (what, count) in self.skipped {
            rows::count_dropped(what, count);
        }
        let all = self.understood + self.foreign;
        let foreign =
            format!("{} of its {all} entries are no trace events: each needs a `ph` and a `ts`", self.foreign);
        if self.foreign > self.understood {
            return Err(foreign.into());
        }
        if 10 * self.foreign > all {
            rows::warn(&foreign);
        }
        Ok(())
    }
}
