//! The user's filters, and sums over what passes them.

use crate::{
    COMM_LENGTH, EventId, EventRole, Id, NO_CPU, Part, Profile, Sample, SourceId, Span, StackId, ThreadId, ThreadState,
    Time, windows::Windows, without_core_kind,
};
use foldhash::HashMap;
use std::io;
use wildmatch::WildMatch;

/// A stretch of time as the user gave it, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimeRange {
    /// Its start, or 0.
    pub from: u64,
    /// Its end, which is excluded, or `u64::MAX`.
    pub to: u64,
    /// Whether the user said that these are the recording's own times.
    pub is_absolute: bool,
}

impl TimeRange {
    /// The first and last time that pass of an input. Times count from its start, unless they lie beyond its length,
    /// as those that are copied from a report do.
    pub fn within(self, times: Span) -> Span {
        let length = times.length();
        let first = times.start.since(Time::ZERO);
        let is_copied = if self.from > 0 { self.from > length } else { self.to > length.max(first) };
        let origin = if self.is_absolute || is_copied { Time::ZERO } else { times.start };
        Span::new(origin.after(self.from), origin.after(self.to).before(1))
    }
}

/// Whether `--event wanted` means the event of this name.
pub fn matches_event(wanted: &str, name: &str) -> bool {
    let matches = |name: &str| wanted == name || name.split(':').any(|part| part == wanted);
    matches(name) || without_core_kind(name).is_some_and(|name| matches(&name))
}

/// Whether `--comm wanted` means a thread of this name, which the kernel may have cut.
pub fn matches_comm(wanted: &str, name: &str) -> bool {
    let is_glob = wanted.contains(['*', '?']);
    wanted == name
        || (name.len() == COMM_LENGTH && wanted.starts_with(name))
        || (is_glob && WildMatch::new(wanted).matches(name))
}

/// What to keep. An empty list keeps everything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    /// Names of sampled events or trace events. `cycles` also matches `cycles:u`, and `switch` `sched:switch`.
    pub events: Vec<String>,
    /// Process ids.
    pub pids: Vec<i32>,
    /// Thread ids.
    pub tids: Vec<i32>,
    /// Thread names, with `*` and `?`.
    pub comms: Vec<String>,
    /// Whether the CPUs' idle threads are left out.
    pub no_idle: bool,
    /// A stretch of each input.
    pub time: Option<TimeRange>,
    /// Names of slices, outside of which nothing is kept.
    pub slices: Vec<String>,
}

/// A [`Filter`] worked out for one profile.
#[derive(Debug, Clone)]
pub struct Selection {
    /// By sampled event.
    pub events: Vec<bool>,
    /// By sampled event: the one that it is seen as. The halves of a hybrid CPU's event may be one.
    pub seen_as: Vec<EventId>,
    /// By node of the profile's tree, if only some stacks pass.
    pub stacks: Option<std::sync::Arc<[bool]>>,
    /// By kind of trace event.
    pub kinds: Vec<bool>,
    threads: Vec<bool>,
    any_thread: bool,
    /// The first and last time that pass, of any input.
    time: Span,
    /// The same by input, and each thread's input. Empty if all inputs have the same.
    times: Vec<Span>,
    sources: Vec<SourceId>,
    windows: Option<Windows>,
    /// Files whose rows the exporter copies as they are, and so does not read.
    pub left_out: Vec<Part>,
}

/// A sum of samples.
#[derive(Debug, Clone, Copy)]
pub struct Total {
    /// Their event.
    pub event: EventId,
    /// One of their threads.
    pub thread: ThreadId,
    /// Their CPU, if they were summed by it.
    pub cpu: u32,
    /// Their stack.
    pub stack: StackId,
    /// What their threads were doing, if they were summed by it.
    pub state: ThreadState,
    /// How many.
    pub samples: u64,
    /// Their weight.
    pub weight: f64,
}

impl Filter {
    /// Works out which rows of `profile` pass.
    pub fn select(&self, profile: &Profile) -> io::Result<Selection> {
        // A tracepoint is `sched:sched_switch` as a sampled event, and `sched_switch` as a trace event.
        let keeps_kind = |name: &String| {
            let is_qualified = |wanted: &String| wanted.split_once(':').is_some_and(|(_, bare)| bare == name);
            self.events.is_empty()
                || self.events.iter().any(|wanted| matches_event(wanted, name) || is_qualified(wanted))
        };
        let keeps_thread = |thread: &crate::Thread| {
            let is_named = self.comms.is_empty() || self.comms.iter().any(|wanted| matches_comm(wanted, &thread.name));
            is_named && self.keeps_task(thread.pid, thread.tid) && !(self.no_idle && thread.tid == 0)
        };
        let time_of = |source: &crate::Source| match (self.time, source.time_range) {
            (Some(wanted), Some(times)) => wanted.within(times),
            _ => Span::ALL,
        };
        let (threads, times) = (profile.threads.rows(), Vec::from_iter(profile.sources.iter().map(time_of)));
        let differ = times.iter().any(|time| *time != times[0]);
        let mut selection = Selection {
            events: profile.events.rows().iter().map(|event| event.role != EventRole::Derived).collect(),
            seen_as: (0..profile.events.rows().len()).map(EventId::at).collect(),
            stacks: None,
            kinds: profile.timeline.kinds.rows().iter().map(keeps_kind).collect(),
            threads: threads.iter().map(keeps_thread).collect(),
            any_thread: self.pids.is_empty() && self.tids.is_empty() && self.comms.is_empty() && !self.no_idle,
            time: times.iter().copied().reduce(Span::union).unwrap_or(Span::ALL),
            sources: if differ { threads.iter().map(|thread| thread.source).collect() } else { Vec::new() },
            times: if differ { times } else { Vec::new() },
            windows: if self.slices.is_empty() { None } else { Some(Windows::of_slices(profile, &self.slices)?) },
            left_out: Vec::new(),
        };
        if !self.events.is_empty() {
            selection.choose_events(profile, |name| self.events.iter().any(|wanted| matches_event(wanted, name)));
        }
        Ok(selection)
    }

    /// Whether a thread passes by its ids.
    pub fn keeps_task(&self, pid: i32, tid: i32) -> bool {
        listed(&self.pids, &pid) && listed(&self.tids, &tid)
    }
}

fn listed<T: PartialEq>(list: &[T], value: &T) -> bool {
    list.is_empty() || list.contains(value)
}

impl Selection {
    /// Lets only the events with a `wanted` name pass. Halves that are wanted by their common name are seen as one.
    pub fn choose_events(&mut self, profile: &Profile, wanted: impl Fn(&str) -> bool) {
        let mut first_halves = HashMap::default();
        for (index, event) in profile.events.rows().iter().enumerate() {
            self.events[index] = wanted(&event.name);
            self.seen_as[index] = match without_core_kind(&event.name) {
                Some(common) if wanted(&common) => {
                    *first_halves.entry((common, event.unit)).or_insert(EventId::at(index))
                }
                _ => EventId::at(index),
            };
        }
    }

    /// Whether rows of this thread pass. Rows of no thread always do.
    #[inline]
    pub fn keeps_thread(&self, thread: ThreadId) -> bool {
        self.any_thread || self.threads.get(thread.index()).is_none_or(|keep| *keep)
    }

    /// Leaves out the threads that slept throughout, and says how many those are.
    pub fn set_idle_threads_aside(&mut self, profile: &Profile) -> usize {
        let is_idle = |thread: &crate::Thread| profile.idle_tasks.contains(&thread.task);
        // The user's own choice of threads stands.
        if !self.any_thread || profile.idle_tasks.is_empty() {
            return 0;
        }
        (self.threads, self.any_thread) = (profile.threads.rows().iter().map(|row| !is_idle(row)).collect(), false);
        profile.idle_tasks.len()
    }

    /// Whether slices were asked for, and there is none of those names.
    pub fn misses_slices(&self) -> bool {
        self.windows.as_ref().is_some_and(|windows| windows.bounds().is_none())
    }

    /// The part of a stretch of time that passes, without regard to threads or to the gaps between slices.
    #[inline]
    pub fn clip(&self, span: Span) -> Option<Span> {
        let passing = match &self.windows {
            Some(windows) => windows.bounds()?.intersection(self.time)?,
            None => self.time,
        };
        passing.intersection(span)
    }

    /// The parts that pass of a stretch of one thread's time.
    #[inline]
    pub fn pieces(&self, thread: ThreadId, span: Span) -> impl Iterator<Item = Span> {
        self.pieces_in(self.sources.get(thread.index()).copied().unwrap_or(SourceId::NONE), thread, span)
    }

    /// The same for a row of an input that may be of no thread.
    #[inline]
    pub fn pieces_in(&self, source: SourceId, thread: ThreadId, span: Span) -> impl Iterator<Item = Span> {
        let clipped = match self.times.get(source.index()) {
            _ if !self.keeps_thread(thread) => None,
            None => self.clip(span),
            Some(times) => times.intersection(span).and_then(|span| self.clip(span)),
        };
        let windows = match (clipped, &self.windows) {
            (None, _) => &[][..],
            (Some(_), None) => &[Span::ALL],
            (Some(clipped), Some(windows)) => windows.within(thread, clipped),
        };
        windows.iter().filter_map(move |window| window.intersection(clipped?))
    }

    /// Whether something that a thread did at one moment passes.
    #[inline]
    pub fn keeps_moment(&self, thread: ThreadId, time: Time) -> bool {
        self.pieces(thread, Span::at(time)).next().is_some()
    }

    /// A sample's weight, if it passes. Of a wait, only the part that passes counts.
    #[inline]
    pub fn weight(&self, sample: &Sample) -> Option<f64> {
        if !self.events[sample.event.index()] || self.stacks.as_ref().is_some_and(|kept| !kept[sample.stack.index()]) {
            return None;
        }
        if sample.state == ThreadState::RUNNING || sample.time == Time::UNKNOWN {
            return self.keeps_moment(sample.thread, sample.time).then_some(sample.weight);
        }
        let pieces = self.pieces(sample.thread, Span::new(sample.time, sample.time.after(sample.weight as u64)));
        pieces.map(|piece| piece.length() as f64).reduce(|sum, length| sum + length)
    }

    /// Sums the samples that pass, by event, by `stacks[stack]`, by `groups[thread]`, and perhaps by CPU and state.
    ///
    /// `nodes` is above every id in `stacks`. Each group is named by one of its threads.
    pub fn totals(
        &self,
        profile: &Profile,
        (stacks, nodes): (&[StackId], usize),
        groups: &[ThreadId],
        (by_cpu, by_state): (bool, bool),
    ) -> io::Result<Vec<Total>> {
        // A stack's first sum is found by its id alone. Only one that has several needs the map.
        let (mut totals, mut first, mut others) = (Vec::<Total>::new(), vec![0u32; nodes], HashMap::default());
        let key = |total: &Total| (total.event, total.thread, total.stack, total.cpu, total.state);
        let mut places = Vec::new();
        profile.samples.for_each_block(|samples| {
            // In a loop of their own, the cache misses of many samples overlap.
            places.clear();
            places.extend(samples.iter().map(|sample| stacks[sample.stack.index()]).map(|id| (id, first[id.index()])));
            for (sample, &(stack, known)) in samples.iter().zip(&places) {
                let Some(weight) = self.weight(sample) else { continue };
                let zero = Total {
                    event: self.seen_as[sample.event.index()],
                    thread: groups[sample.thread.index()],
                    cpu: if by_cpu { sample.cpu } else { NO_CPU },
                    stack,
                    state: if by_state { sample.state } else { ThreadState::RUNNING },
                    samples: 0,
                    weight: 0.0,
                };
                let fresh = totals.len() as u32 + 1;
                let place = match if known == 0 { first[stack.index()] } else { known } {
                    0 => {
                        first[stack.index()] = fresh;
                        fresh
                    }
                    place if key(&totals[place as usize - 1]) == key(&zero) => place,
                    _ => *others.entry(key(&zero)).or_insert(fresh),
                };
                if place == fresh {
                    totals.push(zero);
                }
                let total = &mut totals[place as usize - 1];
                total.samples = total.samples.saturating_add(sample.count);
                total.weight += weight;
            }
        })?;
        totals.sort_unstable_by_key(key);
        Ok(totals)
    }
}
