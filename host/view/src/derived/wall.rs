//! Time off the CPU, and wall-clock time.
//!
//! Samples and runs are walked together in time order. A wait gets the stack that was sampled as its thread was
//! switched out. Time on a CPU goes to the thread's next CPU sample, so that nothing of it is lost or counted twice.
//! Where only user space was sampled, what the samples do not account for was spent in the kernel.
//! Each row is one stretch of time, from its start, so that a filter can take a part of it.

use super::{DerivedEvent, StandIn, stand_in_stack, user_time::UserTime};
use foldhash::HashSet;
use std::{
    collections::{BTreeMap, VecDeque},
    io,
};
use tracehost_model::{
    Event, EventKind, EventRole, Finding, FindingKind, Id, NO_CPU, OFF_CPU, Order, Profile, Run, Sample, SourceId,
    Span, Spool, StackId, TaskId, Thread, ThreadId, ThreadState, Time, Unit, Wait,
};

/// A thread is idle throughout if one sleep takes this share of its recording.
const IDLE_PERCENT: u64 = 95;
/// It is not, if it was the first to wake after no thread ran for this share. Then the others waited for it.
const STALL_PERCENT: u64 = 5;

/// After this many runs without a sample, a thread's time goes to the sample before.
const MAX_UNCHARGED_RUNS: usize = 1 << 16;

/// What an event's samples say about time.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// The thread was on a CPU, for the sample's period.
    RanFor,
    /// It was on a CPU.
    Running,
    /// It was being switched out.
    Leaving,
    /// It waited for the sample's period, as `perf record --off-cpu` has it.
    Waited,
    Nothing,
}

impl Sign {
    fn of(event: &Event) -> Self {
        match event.kind {
            EventKind::ContextSwitch => Self::Leaving,
            // An input that has this very event is an export, whose waits were derived before.
            EventKind::OffCpuTime if event.name != OFF_CPU => Self::Waited,
            EventKind::CpuTime | EventKind::Cycles if event.role == EventRole::Sampled => {
                if event.unit == Unit::Nanoseconds { Self::RanFor } else { Self::Running }
            }
            _ => Self::Nothing,
        }
    }
}

fn signs(profile: &Profile) -> impl Iterator<Item = Sign> {
    profile.events.rows().iter().map(Sign::of)
}

pub(crate) fn has_scheduling(profile: &Profile) -> bool {
    !profile.timeline.runs.is_empty() || !profile.timeline.open_waits.is_empty()
}

/// Whether samples say where threads were, on or off the CPU, and how long they waited is known.
pub(crate) fn has_sampled_waits(profile: &Profile) -> bool {
    signs(profile).any(|sign| sign == Sign::Waited || (sign != Sign::Nothing && has_scheduling(profile)))
}

pub(super) fn may_have_wait_stacks(profile: &Profile) -> bool {
    signs(profile).any(|sign| sign == Sign::Waited || (sign == Sign::Leaving && has_scheduling(profile)))
}

/// Whether a collector says that the user had it record waits, which it may have got no stacks for.
pub(crate) fn were_waits_asked_for(profile: &Profile) -> bool {
    profile.sources.iter().any(|source| source.has_collector_note(OFF_CPU))
}

/// The samples of `off-cpu` and of `wall`.
#[derive(Default)]
pub(crate) struct Waits {
    pub samples: Spool<Sample>,
    /// Whether any wait has a recorded stack.
    pub has_stacks: bool,
    /// The threads that slept through nearly all of their recording, unless all did.
    pub idle_tasks: HashSet<TaskId>,
    /// What `wall` lacks.
    pub findings: Vec<Finding>,
}

/// Time on one CPU.
#[derive(Clone, Copy)]
struct Stretch {
    span: Span,
    cpu: u32,
}

#[derive(Default)]
struct Life {
    /// The thread's row in its latest run. None before its first.
    thread: Option<ThreadId>,
    /// What has gone to no sample of the runs that have started.
    uncharged: VecDeque<Stretch>,
    last_running: Option<StackId>,
    user_time: UserTime,
    last_leaving: Option<StackId>,
    longest_sleep: u64,
    /// The longest stretch in which no thread ran, and after which this one was the first to.
    longest_stall: u64,
}

impl Life {
    /// `length` is that of its recording.
    fn is_idle(&self, length: u64) -> bool {
        self.longest_sleep > length / 100 * IDLE_PERCENT && self.longest_stall <= length / 100 * STALL_PERCENT
    }

    /// How much of what is uncharged lies before `time`.
    fn uncharged_before(&self, time: Time) -> u64 {
        let begun = self.uncharged.iter().take_while(|stretch| stretch.span.start < time);
        begun.map(|stretch| stretch.span.end.min(time).since(stretch.span.start)).sum()
    }

    /// The time by which the first `length` of what is uncharged had passed.
    fn time_after(&self, mut length: u64) -> Time {
        for Stretch { span, .. } in &self.uncharged {
            if length <= span.length() {
                return span.start.after(length);
            }
            length -= span.length();
        }
        Time::MAX
    }

    /// Takes the earliest uncharged stretch, as far as it lies before `time`.
    fn charge_until(&mut self, time: Time) -> Option<Stretch> {
        let first = self.uncharged.front_mut()?;
        if first.span.end <= time {
            return self.uncharged.pop_front();
        }
        if time <= first.span.start {
            return None;
        }
        let span = Span::new(first.span.start, time);
        first.span.start = time;
        Some(Stretch { span, cpu: first.cpu })
    }
}

/// What is counted of one input.
#[derive(Default, Clone, Copy)]
struct Tally<'a> {
    /// The family of the events whose periods are taken for time on a CPU. Any other measures the same time again.
    clock: Option<&'a str>,
    has_runs: bool,
    /// The period of its clock, if that was sampled in user space alone.
    user_period: Option<u64>,
    /// The latest end of the runs that have started.
    busy_until: Option<Time>,
    running_samples: u64,
    /// Those of them of which no switch shows how long they ran.
    untimed_samples: u64,
}

struct Deriver<'a> {
    profile: &'a Profile,
    waits: Waits,
    lives: BTreeMap<TaskId, Life>,
    /// By input.
    tallies: Vec<Tally<'a>>,
    /// How many runs of a thread may wait for its next sample.
    max_uncharged: usize,
    /// By event: whether it is CPU time that was sampled in user space alone.
    is_user_clock: Vec<bool>,
}

impl Deriver<'_> {
    /// None for the idle task, and for tracehost's own launcher.
    fn life(&mut self, thread: ThreadId) -> Option<&mut Life> {
        let thread = &self.profile.threads[thread];
        (!thread.is_idle_task() && !thread.is_launcher()).then(|| self.lives.entry(thread.task).or_default())
    }

    fn push(&mut self, event: DerivedEvent, sample: Sample) {
        if sample.weight > 0.0 {
            self.waits.samples.push(Sample { event: event.id(self.profile), ..sample });
        }
    }

    /// Adds the wait before `run` to each of `events`.
    fn add_wait(&mut self, run: &Run, events: &[DerivedEvent]) {
        let Some(life) = self.life(run.thread) else { return };
        let recorded = life.last_leaving.take();
        for wait in run.wait().filter(|wait| matches!(wait.state, ThreadState::SLEEPING | ThreadState::BLOCKED)) {
            life.longest_sleep = life.longest_sleep.max(wait.span.length());
        }
        for Wait { span, state } in run.wait() {
            self.waits.has_stacks |= recorded.is_some();
            let stack = recorded.unwrap_or_else(|| stand_in_stack(self.profile, StandIn::State(state)));
            for event in events {
                let sample = Sample::new(event.id(self.profile), run.thread, stack, span.length() as f64);
                self.push(*event, Sample { time: span.start, state, ..sample });
            }
        }
    }

    /// Notes for how long no thread had run when the wait before `run` ended.
    fn add_stall(&mut self, run: &Run) {
        let source = self.profile.threads[run.thread].source.index();
        let busy_until = self.tallies[source].busy_until;
        let Some(life) = self.life(run.thread) else { return };
        if let Some(busy_until) = busy_until {
            let woken = run.woken.known().unwrap_or(run.start);
            life.longest_stall = life.longest_stall.max(woken.since(busy_until));
        }
        self.tallies[source].busy_until = busy_until.max(Some(run.end));
    }

    fn add_run(&mut self, run: Run) {
        self.add_stall(&run);
        self.add_wait(&run, &[DerivedEvent::Wall, DerivedEvent::OffCpu]);
        let max_uncharged = self.max_uncharged;
        let Some(life) = self.life(run.thread) else { return };
        life.thread = Some(run.thread);
        life.uncharged.push_back(Stretch { span: run.span(), cpu: run.cpu });
        if life.uncharged.len() > max_uncharged {
            self.charge_rest(run.thread);
        }
    }

    /// Gives what its thread ran before `until` to a sample.
    fn charge(&mut self, sample: Sample, until: Time) {
        while let Some(Stretch { span, cpu }) = self.life(sample.thread).and_then(|life| life.charge_until(until)) {
            self.push(DerivedEvent::Wall, Sample { time: span.start, weight: span.length() as f64, cpu, ..sample });
        }
    }

    /// Gives the first `length` of what a thread ran to the kernel.
    fn charge_kernel(&mut self, thread: ThreadId, length: u64) {
        let Some(life) = self.life(thread) else { return };
        if length == 0 {
            return;
        }
        let until = life.time_after(length);
        let stack = stand_in_stack(self.profile, StandIn::UnsampledKernel);
        self.charge(Sample::new(DerivedEvent::Wall.id(self.profile), thread, stack, 0.0), until);
    }

    /// Gives out what a thread ran after its last sample.
    fn charge_rest(&mut self, thread: ThreadId) {
        let user_period = self.tallies[self.profile.threads[thread].source.index()].user_period;
        let Some(life) = self.life(thread) else { return };
        let last = life.last_running;
        if let Some(period) = user_period {
            let in_kernel = life.user_time.kernel_part_of_rest(life.uncharged_before(Time::MAX), period);
            self.charge_kernel(thread, in_kernel);
        }
        let stack = last.unwrap_or_else(|| stand_in_stack(self.profile, StandIn::State(ThreadState::RUNNING)));
        self.charge(Sample::new(DerivedEvent::Wall.id(self.profile), thread, stack, 0.0), Time::MAX);
    }

    fn add_running(&mut self, sample: Sample, sign: Sign) {
        let profile = self.profile;
        let source = profile.threads[sample.thread].source.index();
        let is_user_clock = self.is_user_clock[sample.event.index()];
        if is_user_clock {
            self.tallies[source].user_period = Some(sample.weight as u64);
        }
        let Some(life) = self.life(sample.thread) else { return };
        if life.thread.is_some() {
            life.last_running = Some(sample.stack);
            if is_user_clock {
                let ran = life.uncharged_before(sample.time);
                let in_kernel = life.user_time.kernel_part(ran, sample.weight as u64);
                self.charge_kernel(sample.thread, in_kernel);
            }
            self.charge(sample, sample.time);
        } else if sign == Sign::RanFor {
            // It has been running since before its first switch.
            let family = profile.events[sample.event].family();
            if *self.tallies[source].clock.get_or_insert(family) == family {
                self.push(DerivedEvent::Wall, Sample { time: sample.time.before(sample.weight as u64), ..sample });
            }
        } else {
            self.tallies[source].untimed_samples += 1;
        }
        self.tallies[source].running_samples += 1;
    }

    /// Such a sample is taken as the wait ends. Where there are switches, those give the waits.
    fn add_waited(&mut self, sample: Sample) {
        let thread = &self.profile.threads[sample.thread];
        if !thread.is_idle_task() && !self.tallies[thread.source.index()].has_runs {
            self.waits.has_stacks = true;
            let time = sample.time.before(sample.weight as u64);
            let wait = Sample { time, state: ThreadState::BLOCKED, cpu: NO_CPU, ..sample };
            self.push(DerivedEvent::Wall, wait);
            self.push(DerivedEvent::OffCpu, wait);
        }
    }

    fn add_sample(&mut self, sample: Sample) {
        match Sign::of(&self.profile.events[sample.event]) {
            sign @ (Sign::RanFor | Sign::Running) => self.add_running(sample, sign),
            Sign::Waited => self.add_waited(sample),
            Sign::Leaving => {
                if let Some(life) = self.life(sample.thread) {
                    life.last_leaving = Some(sample.stack);
                }
            }
            Sign::Nothing => {}
        }
    }

    fn finish(mut self) -> Waits {
        let profile = self.profile;
        for wait in &profile.timeline.open_waits {
            self.add_wait(wait, &[DerivedEvent::Wall]);
        }
        let threads: Vec<ThreadId> = self.lives.values().filter_map(|life| life.thread).collect();
        for thread in threads {
            self.charge_rest(thread);
        }
        let lives = &self.lives;
        let is_idle = |thread: &&Thread| {
            let length = profile.sources[thread.source.index()].time_range.map_or(0, Span::length);
            lives.get(&thread.task).is_some_and(|life| life.is_idle(length))
        };
        let idle: HashSet<TaskId> = profile.threads.rows().iter().filter(is_idle).map(|thread| thread.task).collect();
        if idle.len() < lives.len() {
            self.waits.idle_tasks = idle;
        }
        for (source, tally) in self.tallies.iter().enumerate().filter(|(_, tally)| tally.untimed_samples > 0) {
            let finding = Finding::new(FindingKind::Skipped, "samples of which no switch shows how long they ran")
                .with_count(tally.untimed_samples)
                .with_share(tally.untimed_samples, tally.running_samples);
            self.waits.findings.push(Finding { source: SourceId::at(source), ..finding });
        }
        self.waits
    }
}

impl Waits {
    pub(super) fn derive(profile: &Profile) -> io::Result<Self> {
        let _span = tracing::debug_span!("wall").entered();
        let mut tallies = vec![Tally::default(); profile.sources.len()];
        profile.timeline.runs.for_each(|run| tallies[profile.threads[run.thread].source.index()].has_runs = true)?;
        let is_sampled = signs(profile).any(|sign| matches!(sign, Sign::RanFor | Sign::Running));
        let max_uncharged = if is_sampled { MAX_UNCHARGED_RUNS } else { 0 };
        let is_user_clock = |event: &Event| Sign::of(event) == Sign::RanFor && event.excludes_kernel();
        let is_user_clock = profile.events.rows().iter().map(is_user_clock).collect();
        let mut deriver =
            Deriver { profile, waits: Self::default(), lives: BTreeMap::new(), tallies, max_uncharged, is_user_clock };
        let mut samples = profile.samples.read(Order::Time)?;
        let mut runs = profile.timeline.runs.read(Order::Time)?;
        let mut sample = samples.next_row()?;
        while let Some(run) = runs.next_row()? {
            while let Some(earlier) = sample.take_if(|sample| sample.time < run.start) {
                deriver.add_sample(earlier);
                sample = samples.next_row()?;
            }
            deriver.add_run(run);
        }
        while let Some(later) = sample {
            deriver.add_sample(later);
            sample = samples.next_row()?;
        }
        Ok(deriver.finish())
    }
}
