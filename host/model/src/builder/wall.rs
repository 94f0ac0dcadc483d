//! The derived events: time off the CPU, and wall-clock time.
//!
//! Samples and runs are walked together in time order. A wait gets the stack that was sampled as its thread was
//! switched out. Time on a CPU goes to the thread's next CPU sample, so that nothing of it is lost or counted twice.

use super::Builder;
use crate::{
    Event, EventId, EventKind, EventRole, Id, NO_CPU, Order, Precision, Run, Sample, Span, StackId, TaskId, ThreadId,
    ThreadState, Unit, Wait,
};
use std::{collections::BTreeMap, io};

/// The event whose samples are the waits that ended within the recording.
pub const OFF_CPU: &str = "off-cpu";
/// The event in which each thread's time on and off the CPU adds up to its life.
pub const WALL: &str = "wall";

/// A thread is idle throughout if one sleep takes this share of its recording.
const IDLE_PERCENT: u64 = 95;

/// What an event's samples say about time.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// The thread was on a CPU. With `is_time`, for the sample's period.
    Running {
        is_time: bool,
    },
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
                Self::Running { is_time: event.unit == Unit::Nanoseconds }
            }
            _ => Self::Nothing,
        }
    }
}

#[derive(Default, Clone, Copy)]
struct Life {
    /// The latest run that has started, and the length of those before it.
    run: Option<Run>,
    earlier_runs: u64,
    /// How much of its time in runs has gone to samples.
    charged: u64,
    last_running: Option<StackId>,
    last_leaving: Option<StackId>,
    longest_sleep: u64,
}

struct Deriver<'a> {
    builder: &'a mut Builder,
    off_cpu: EventId,
    wall: EventId,
    lives: BTreeMap<TaskId, Life>,
    /// The stacks that stand in where none was recorded.
    stand_ins: BTreeMap<ThreadState, StackId>,
    /// By source.
    has_runs: Vec<bool>,
    untimed: Vec<u64>,
}

impl Deriver<'_> {
    /// None for the idle task.
    fn life(&mut self, thread: ThreadId) -> Option<&mut Life> {
        let thread = &self.builder.profile.threads[thread];
        (thread.tid != 0).then(|| self.lives.entry(thread.task).or_default())
    }

    fn stand_in(&mut self, state: ThreadState) -> StackId {
        *self.stand_ins.entry(state).or_insert_with(|| {
            let frame = self.builder.marker_frame(&format!("[{}]", state.name()));
            self.builder.stack(StackId::NONE, frame)
        })
    }

    fn push(&mut self, event: EventId, sample: Sample) {
        if sample.weight > 0.0 {
            self.builder.profile.samples.push(Sample { event, ..sample });
        }
    }

    fn wait_before(&mut self, run: &Run, has_ended: bool) {
        let Some(life) = self.life(run.thread) else { return };
        let recorded = life.last_leaving.take();
        for Wait { span, state } in run.wait() {
            if let (ThreadState::SLEEPING | ThreadState::BLOCKED, Some(life)) = (state, self.life(run.thread)) {
                life.longest_sleep = life.longest_sleep.max(span.length());
            }
            self.builder.profile.has_wait_stacks |= recorded.is_some();
            let stack = recorded.unwrap_or_else(|| self.stand_in(state));
            let sample =
                Sample { time: span.start, state, ..Sample::new(self.wall, run.thread, stack, span.length() as f64) };
            self.push(self.wall, sample);
            if has_ended {
                self.push(self.off_cpu, sample);
            }
        }
    }

    fn run(&mut self, run: Run) {
        self.wait_before(&run, true);
        let Some(life) = self.life(run.thread) else { return };
        if let Some(earlier) = life.run.replace(run) {
            life.earlier_runs = life.earlier_runs.saturating_add(earlier.span().length());
        }
    }

    fn sample(&mut self, sample: Sample, sign: Sign) {
        let source = self.builder.profile.threads[sample.thread].source.index();
        let has_runs = self.has_runs[source];
        let Some(life) = self.life(sample.thread) else { return };
        match (sign, life.run) {
            (Sign::Leaving, _) => life.last_leaving = Some(sample.stack),
            (Sign::Running { .. }, Some(run)) => {
                let so_far = life.earlier_runs.saturating_add(sample.time.clamp(run.start, run.end).since(run.start));
                let weight = so_far.saturating_sub(life.charged) as f64;
                (life.charged, life.last_running) = (so_far.max(life.charged), Some(sample.stack));
                self.push(self.wall, Sample { weight, ..sample });
            }
            // It has been running since before its first switch.
            (Sign::Running { is_time: true }, None) => self.push(self.wall, sample),
            (Sign::Running { is_time: false }, None) => self.untimed[source] += 1,
            (Sign::Waited, _) if !has_runs => {
                self.builder.profile.has_wait_stacks = true;
                // Such a sample is taken as the wait ends.
                let time = sample.time.before(sample.weight as u64);
                let wait = Sample { time, state: ThreadState::BLOCKED, cpu: NO_CPU, ..sample };
                self.push(self.wall, wait);
                self.push(self.off_cpu, wait);
            }
            (Sign::Waited | Sign::Nothing, _) => {}
        }
    }

    /// Gives out what each thread ran after its last sample, and finds the idle ones.
    fn finish(mut self) {
        for wait in self.builder.profile.timeline.open_waits.clone() {
            self.wait_before(&wait, false);
        }
        let mut idle = foldhash::HashSet::default();
        let lives = std::mem::take(&mut self.lives);
        for life in lives.values() {
            let Some(run) = life.run else { continue };
            let rest = life.earlier_runs.saturating_add(run.span().length()).saturating_sub(life.charged);
            let stack = life.last_running.unwrap_or_else(|| self.stand_in(ThreadState::RUNNING));
            self.push(self.wall, Sample { time: run.end, ..Sample::new(self.wall, run.thread, stack, rest as f64) });
        }
        let profile = &mut self.builder.profile;
        for thread in profile.threads.rows() {
            let length = profile.sources[thread.source.index()].time_range.map_or(0, Span::length);
            if lives.get(&thread.task).is_some_and(|life| life.longest_sleep > length / 100 * IDLE_PERCENT) {
                idle.insert(thread.task);
            }
        }
        if idle.len() < lives.len() {
            profile.idle_tasks = idle;
        }
        for (source, untimed) in profile.sources.iter_mut().zip(self.untimed) {
            source.count_dropped("samples that `wall` lacks, since no switch shows how long they ran", untimed);
        }
    }
}

impl Builder {
    pub(super) fn derive_waits(&mut self, is_wanted: bool) -> io::Result<()> {
        let profile = &self.profile;
        let signs: Vec<Sign> = profile.events.rows().iter().map(Sign::of).collect();
        let has_stacks = signs.iter().any(|sign| *sign != Sign::Nothing);
        let has_scheduling = !profile.timeline.runs.is_empty() || !profile.timeline.open_waits.is_empty();
        if !(signs.contains(&Sign::Waited) || (has_scheduling && (has_stacks || is_wanted))) {
            return Ok(());
        }
        let mut has_runs = vec![false; profile.sources.len()];
        profile.timeline.runs.for_each(|run| has_runs[profile.threads[run.thread].source.index()] = true)?;
        let (mut samples, mut runs) = (profile.samples.read(Order::Time)?, profile.timeline.runs.read(Order::Time)?);
        let mut deriver = Deriver {
            off_cpu: self.event(Event {
                role: EventRole::Derived,
                precision: Precision::Exact,
                ..Event::from_name(OFF_CPU)
            }),
            wall: self.event(Event { role: EventRole::Derived, ..Event::from_name(WALL) }),
            builder: self,
            lives: BTreeMap::new(),
            stand_ins: BTreeMap::new(),
            untimed: vec![0; has_runs.len()],
            has_runs,
        };
        let mut sample = samples.next_row()?;
        while let Some(run) = runs.next_row()? {
            while let Some(earlier) = sample.take_if(|sample| sample.time < run.start) {
                deriver.sample(earlier, signs[earlier.event.index()]);
                sample = samples.next_row()?;
            }
            deriver.run(run);
        }
        while let Some(later) = sample {
            deriver.sample(later, signs[later.event.index()]);
            sample = samples.next_row()?;
        }
        deriver.finish();
        Ok(())
    }
}
