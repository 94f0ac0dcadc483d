//! Telling the builder what each event means.

use super::{
    Opener, Raw,
    binder::Binder,
    calls::{Calls, Moment},
    meaning::{AsyncForm, Interpreter, Meaning, Task},
    probes::Probes,
    replay::{Replay, Trace},
    syscalls::Syscalls,
    tally::{Place, Tally},
};
use std::sync::Arc;
use tracehost_model::{
    Arguments, Builder, ClockMap, DenseMap, Finding, FindingKind, KindId, Lane, NameSource, Origin, Owner, Span,
    TaskId, ThreadId, Time, TrackId, TrackKind,
};

/// Whose switches a container has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Switches {
    /// All, on each CPU that it covers.
    OfCpus,
    /// Only those out of the threads that were recorded.
    OfSomeThreads,
    /// The same, and nothing says when those threads ran again.
    WithoutReturns,
}

pub(crate) struct Importer {
    switches: Switches,
    clock: ClockMap,
    /// By the container's own numbers.
    kinds: Vec<Option<Kind>>,
    calls: Calls,
    binder: Binder,
    pub syscalls: Syscalls,
    pub probes: Probes,
    has_unmodelled: bool,
    tally: Tally,
    events: u64,
    /// How many of those are [early](Raw::is_early), and the time of the last.
    early_events: u64,
    last_early: Option<Time>,
}

struct Kind {
    id: KindId,
    interpreter: Interpreter,
    /// By CPU, the track of its counter, if it is one that has a counter on each.
    cpu_tracks: DenseMap<TrackId>,
}

/// The thread that an interrupt found running did not cause what the handler does.
fn is_in_interrupt(flags: &[u8]) -> bool {
    matches!(flags.get(2), Some(b'h' | b's' | b'H' | b'z' | b'Z'))
}

#[inline]
fn name_task(builder: &mut Builder, id: TaskId, task: Task, time: Time) {
    // Each CPU's idle task has tid 0, and a name of its own.
    if task.tid != 0 && !task.comm.is_empty() {
        builder.name_task(id, time, task.comm);
    }
}

impl Importer {
    pub fn new(switches: Switches, builder: &Builder) -> Self {
        Self {
            switches,
            clock: builder.clock().clone(),
            kinds: Vec::new(),
            calls: Calls::default(),
            binder: Binder::default(),
            syscalls: Syscalls::default(),
            probes: Probes::default(),
            has_unmodelled: false,
            tally: Tally::default(),
            events: 0,
            early_events: 0,
            last_early: None,
        }
    }

    #[inline]
    pub fn add(&mut self, event: &Raw, builder: &mut Builder) {
        if event.after_gap {
            builder.lose_track_of(event.cpu);
            self.abandon_calls(builder);
        }
        if self.kinds.len() <= event.kind {
            self.kinds.resize_with(event.kind + 1, || None);
        }
        let new_kind = || Kind {
            id: builder.event_kind(event.name),
            interpreter: Interpreter::new(event),
            cpu_tracks: DenseMap::default(),
        };
        let Kind { id: kind, interpreter, cpu_tracks } = self.kinds[event.kind].get_or_insert_with(new_kind);
        let kind = *kind;
        let meaning = interpreter.read(event.payload);
        self.has_unmodelled |= !meaning.as_ref().is_some_and(Meaning::becomes_a_row);
        let stated_time = self.clock.convert(event.time);
        // The timeline has no rows without a time.
        let time = stated_time.known().unwrap_or(Time::ZERO);
        builder.count_event(kind, time);
        let mut current = running_task(event, time, builder);
        if let Some(Meaning::Begin { pid, .. } | Meaning::Instant { pid, track: None, .. }) = meaning
            && event.pid.is_none()
        {
            current = builder.marking_task(current, pid, time);
        }
        let thread = builder.thread(current, time);
        self.tally.add(kind, time, Place { task: current, thread, tid: event.tid, cpu: event.cpu });
        self.events += 1;
        if event.is_early {
            self.early_events += 1;
            self.last_early = Some(time);
            return add_early(meaning, current, time, builder);
        }
        let moment = Moment { cpu: event.cpu, time: stated_time, task: current, thread };
        if let Some(Meaning::Begin { .. } | Meaning::End) = meaning {
            self.syscalls.note_marker(current, time);
        }
        match meaning {
            Some(Meaning::Switch { .. } | Meaning::Wake(_)) if self.switches == Switches::WithoutReturns => {}
            Some(Meaning::Switch { state, .. }) if self.switches == Switches::OfSomeThreads => {
                builder.switch_out(current, time, state);
            }
            Some(Meaning::Switch { from, state, to }) => {
                let leaving = match from.tid {
                    ..0 => None,
                    tid if tid == event.tid => Some(current),
                    tid => Some(builder.task(None, tid, time)),
                };
                if let Some(leaving) = leaving {
                    name_task(builder, leaving, from, time);
                }
                let coming = builder.living_task(to.tid, time);
                name_task(builder, coming, to, time);
                builder.switch(event.cpu, time, leaving, state, coming, to.priority);
            }
            Some(Meaning::Wake(task)) if task.tid > 0 => {
                let woken = builder.living_task(task.tid, time);
                name_task(builder, woken, task, time);
                builder.wake(woken, time, if is_in_interrupt(event.flags) { ThreadId::NONE } else { thread });
            }
            Some(Meaning::CpuCounter { name, unit, cpu, value }) => {
                let track = *cpu_tracks.slot(cpu).get_or_insert_with(|| cpu_track(builder, cpu, name, unit));
                builder.add_counter(track, time, value as f64);
            }
            Some(Meaning::Call(call)) => return self.calls.add(call, moment, builder),
            Some(Meaning::Binder(transaction)) => self.binder.add(transaction, current, time, builder),
            Some(Meaning::Syscall(call)) => self.syscalls.add(call, moment, event.pid, builder),
            Some(Meaning::Probe(hit)) => self.probes.add(hit, current, time, builder),
            Some(Meaning::End) => {
                let track = builder.find_thread_track(current).unwrap_or(TrackId::NONE);
                self.binder.end_failed_call(track, time, builder);
                builder.end_slice(Lane::of_track(track), time);
            }
            Some(meaning) => add_other(meaning, current, time, builder),
            None => {}
        }
        self.calls.note_event(kind, moment);
        builder.extend_run(event.cpu, time);
    }

    /// Events were lost, so any open call may have ended.
    pub fn abandon_calls(&mut self, builder: &mut Builder) {
        builder.abandon_functions();
        self.syscalls.abandon();
        self.probes.abandon(builder);
    }

    /// `open` gives the same events again.
    pub fn finish(self, open: Opener, builder: &mut Builder) -> crate::Result<()> {
        self.probes.finish(builder);
        self.syscalls.finish(builder)?;
        if self.early_events > 0 {
            let early = Finding::new(FindingKind::Skipped, "events from before every CPU has data");
            builder.source().add(early.with_count(self.early_events).with_share(self.early_events, self.events));
        }
        let threads = builder.thread_history();
        let trace = Trace {
            open,
            clock: self.clock,
            counts: self.tally.finish(&threads),
            threads,
            kinds: self.kinds.iter().map(|kind| kind.as_ref().map_or(KindId::NONE, |kind| kind.id)).collect(),
            has_unmodelled: self.has_unmodelled,
            last_early: self.last_early,
            kept: Default::default(),
            is_shared: false.into(),
        };
        builder.add_trace(Box::new(Replay(Arc::new(trace))));
        Ok(())
    }
}

/// The task that an event happened in, with what the event's columns say of it.
#[inline]
fn running_task(event: &Raw, time: Time, builder: &mut Builder) -> TaskId {
    let task = builder.task(None, event.tid, time);
    if let Some(pid) = event.pid {
        builder.set_process(task, pid);
    }
    if !event.comm.is_empty() && !event.comm.starts_with(b"<") {
        builder.suggest_name(task, NameSource::Column, event.comm);
    }
    task
}

fn cpu_track(builder: &mut Builder, cpu: u32, name: &str, unit: &str) -> TrackId {
    builder.track(TrackKind::Counter, Owner::Cpu(cpu), name.as_bytes(), unit)
}

fn process_track(builder: &mut Builder, kind: TrackKind, pid: i32, name: &[u8], time: Time) -> TrackId {
    let owner = builder.process(pid, time);
    builder.track(kind, owner, name, "")
}

/// The track of the thread that wrote a marker, which also says what process that thread is in.
fn marked_track(builder: &mut Builder, task: TaskId, pid: i32) -> TrackId {
    if pid > 0 {
        builder.set_process(task, pid);
    }
    builder.thread_track(task)
}

/// Takes only the names in an [early](Raw::is_early) event. Of a process's births and deaths, some may be missing.
fn add_early(meaning: Option<Meaning>, current: TaskId, time: Time, builder: &mut Builder) {
    match meaning {
        Some(Meaning::Switch { to: task, .. } | Meaning::Wake(task)) if task.tid > 0 => {
            let id = builder.living_task(task.tid, time);
            name_task(builder, id, task, time);
        }
        Some(meaning @ Meaning::Rename(_)) => add_other(meaning, current, time, builder),
        _ => {}
    }
}

/// Adds an event for which the importer keeps no state.
fn add_other(meaning: Meaning, current: TaskId, time: Time, builder: &mut Builder) {
    match meaning {
        Meaning::FrequencyLimits { cpu, min, max } => {
            for (name, limit) in [("Max Freq Limit", max), ("Min Freq Limit", min)] {
                if let Some(value) = limit {
                    let track = cpu_track(builder, cpu, name, "kHz");
                    builder.add_counter(track, time, value as f64);
                }
            }
        }
        Meaning::ClockRate { name, rate } => {
            let track = builder.track(TrackKind::Counter, Owner::System, name, "Hz");
            builder.add_counter(track, time, rate as f64);
        }
        Meaning::Counter { pid, name, value } => {
            let track = process_track(builder, TrackKind::Counter, pid, name, time);
            builder.add_counter(track, time, value);
        }
        Meaning::Begin { pid, name } => {
            let track = marked_track(builder, current, pid);
            builder.begin_slice(Lane::of_track(track), track, time, name);
        }
        Meaning::Instant { pid, track, name } => {
            let track = match track {
                Some(track) => process_track(builder, TrackKind::Async, pid, track, time),
                None => marked_track(builder, current, pid),
            };
            builder.add_slice(track, Span::at(time), name, &Arguments::NONE);
        }
        Meaning::AsyncBegin { pid, track, name, cookie, form } => {
            let track = process_track(builder, TrackKind::Async, pid, track, time);
            let lane = Lane::keyed((track, cookie, form));
            if form == AsyncForm::OnTrack || !builder.has_open_slice(lane) {
                builder.begin_slice(lane, track, time, name);
            }
        }
        Meaning::AsyncEnd { pid, track, cookie, form } => {
            let track = process_track(builder, TrackKind::Async, pid, track, time);
            builder.end_slice(Lane::keyed((track, cookie, form)), time);
        }
        Meaning::Birth { tid, is_thread } => {
            builder.begin_task(tid, if is_thread { Origin::Sibling(current) } else { Origin::Process(tid) }, time);
        }
        Meaning::Freed { tid } => builder.free_task(tid, time),
        Meaning::Rename(task) => {
            let id = if task.tid < 0 { current } else { builder.task(None, task.tid, time) };
            name_task(builder, id, task, time);
        }
        Meaning::Blocked { tid, function } => {
            let task = builder.task(None, tid, time);
            builder.set_blocked_reason(task, &function);
        }
        Meaning::Switch { .. } | Meaning::Wake(_) | Meaning::Call(_) | Meaning::Binder(_) => {}
        Meaning::CpuCounter { .. } | Meaning::End | Meaning::Syscall(_) | Meaning::Probe(_) => {}
    }
}
