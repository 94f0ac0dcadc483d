//! Who ran when, and what each waited for in between.
//!
//! A recording sees either whole CPUs ([`Builder::switch`]) or only some threads ([`Builder::switch_in`] and
//! [`Builder::switch_out`]). Calls come in time order.

use super::Builder;
use crate::{EndState, Id, NO_CPU, Run, Span, StringId, TaskId, ThreadId, ThreadState, Time};
use foldhash::HashMap;

const DEFAULT_PRIORITY: i32 = 120;

#[derive(Clone, Copy)]
struct Task {
    is_running: bool,
    has_run: bool,
    /// Its open run, in a recording of only some threads. While it waits, this holds what is known of the wait.
    run: Run,
}

const UNKNOWN: Run = Run {
    start: Time::UNKNOWN,
    end: Time::UNKNOWN,
    woken: Time::UNKNOWN,
    slept: Time::UNKNOWN,
    waker: ThreadId::NONE,
    thread: ThreadId::NONE,
    cpu: NO_CPU,
    blocked_reason: StringId::NONE,
    priority: DEFAULT_PRIORITY,
    end_state: EndState::UNFINISHED,
    wait_state: ThreadState::SLEEPING,
    padding: 0,
};

#[derive(Default)]
pub(super) struct Tracker {
    tasks: HashMap<TaskId, Task>,
    /// What each CPU runs. The run's end is the time of the CPU's latest event.
    cpus: HashMap<u32, (Run, TaskId)>,
    /// The first and last time of the runs of this part, and of the input's earlier parts.
    times: Option<Span>,
    covered: Option<Span>,
    repeated: u64,
}

impl Tracker {
    #[inline]
    fn task(&mut self, task: TaskId) -> &mut Task {
        self.tasks.entry(task).or_insert(Task { is_running: false, has_run: false, run: UNKNOWN })
    }
}

impl Builder {
    #[inline]
    fn push_run(&mut self, run: Run) {
        let scheduling = &mut self.scheduling;
        // Where perf and a kernel trace both saw the switches, the file that was read first has them.
        if scheduling.covered.is_some_and(|covered| covered.intersection(run.span()).is_some()) {
            scheduling.repeated += 1;
            return;
        }
        run.span().widen(&mut scheduling.times);
        self.profile.timeline.runs.push(run);
    }

    #[inline]
    fn begin_run(&mut self, task: TaskId, cpu: u32, time: Time, priority: i32) -> Run {
        let thread = self.thread(task, time);
        let state = self.scheduling.task(task);
        let mut wait = std::mem::replace(state, Task { is_running: true, has_run: true, run: UNKNOWN }).run;
        if wait.woken.max(wait.slept) > time {
            wait = UNKNOWN;
        }
        Run { start: time, end: time, thread, cpu, priority, ..wait }
    }

    #[inline]
    fn begin_wait(&mut self, task: TaskId, time: Time, state: EndState) {
        let mut run = UNKNOWN;
        if state.is_dead() {
            self.bury_task(task, time);
        } else if !self.is_idle_task(task) {
            (run.slept, run.wait_state) = (time, state.wait_state());
        }
        *self.scheduling.task(task) = Task { is_running: false, has_run: true, run };
    }

    /// A CPU goes from one task to another: `sched_switch`. `state` is the letter that `from` is left in.
    #[inline]
    pub fn switch(&mut self, cpu: u32, time: Time, from: Option<TaskId>, state: EndState, to: TaskId, priority: i32) {
        let next = self.begin_run(to, cpu, time, priority);
        match self.scheduling.cpus.insert(cpu, (next, to)) {
            Some((run, task)) if Some(task) == from => {
                // A run goes by the name that its thread ended it with, since `exec` comes early in one.
                let thread = self.thread(task, time);
                self.push_run(Run { end: time.max(run.start), end_state: state, thread, ..run });
            }
            Some((run, task)) => {
                self.scheduling.task(task).is_running = task == to;
                self.push_run(run);
            }
            None => {}
        }
        if let Some(from) = from.filter(|from| *from != to) {
            self.begin_wait(from, time, state);
        }
    }

    /// Something else happened on a CPU, so its run has lasted at least until `time`.
    #[inline]
    pub fn extend_run(&mut self, cpu: u32, time: Time) {
        if let Some((run, _)) = self.scheduling.cpus.get_mut(&cpu) {
            run.end = time.max(run.start);
        }
    }

    /// Events of a CPU were lost. Nobody knows who ran meanwhile, so its run ends with the last event that was seen.
    pub fn lose_track_of(&mut self, cpu: u32) {
        if let Some((run, task)) = self.scheduling.cpus.remove(&cpu) {
            self.scheduling.task(task).is_running = false;
            self.push_run(run);
        }
    }

    /// A task has run with no run to show for it, so its wait does not last until its next one.
    pub fn forget_wait(&mut self, task: TaskId) {
        self.scheduling.task(task).run = UNKNOWN;
    }

    /// A task gets a CPU, or is seen to have one.
    pub fn switch_in(&mut self, task: TaskId, cpu: u32, time: Time) {
        self.cover(time);
        if !self.scheduling.task(task).is_running {
            self.scheduling.task(task).run = self.begin_run(task, cpu, time, DEFAULT_PRIORITY);
        }
    }

    /// Whether a task has been switched in or out in this file.
    pub fn has_run(&self, task: TaskId) -> bool {
        self.scheduling.tasks.get(&task).is_some_and(|task| task.has_run)
    }

    /// A task leaves its CPU. A second report of one switch may say more exactly what state it is left in.
    pub fn switch_out(&mut self, task: TaskId, time: Time, state: EndState) {
        self.cover(time);
        let Task { is_running, has_run, run } = *self.scheduling.task(task);
        if is_running {
            let thread = self.thread(task, time);
            self.push_run(Run { end: time.max(run.start), end_state: state, thread, ..run });
        }
        if is_running || !has_run {
            self.begin_wait(task, time, state);
        } else if run.wait_state == ThreadState::BLOCKED {
            self.scheduling.task(task).run.wait_state = state.wait_state();
        }
    }

    /// A task is made runnable: `sched_waking` or `sched_wakeup`. `waker` is none in an interrupt.
    #[inline]
    pub fn wake(&mut self, task: TaskId, time: Time, waker: ThreadId) {
        let state = self.scheduling.task(task);
        if !state.is_running && state.run.woken == Time::UNKNOWN {
            (state.run.woken, state.run.waker) = (time, waker);
        }
    }

    /// The kernel says where a task that it wakes was blocked: `sched_blocked_reason`.
    pub fn set_blocked_reason(&mut self, task: TaskId, function: &str) {
        let reason = self.profile.timeline.blocked_reasons.intern(function);
        let state = self.scheduling.task(task);
        if !state.is_running {
            state.run.blocked_reason = reason;
        }
    }

    /// A whole run, from a format that has them ready. A thread's runs come in their order.
    pub fn add_run(
        &mut self,
        thread: ThreadId,
        cpu: u32,
        Span { start, end }: Span,
        priority: i32,
        end_state: EndState,
    ) {
        let (task, end) = (self.profile.threads[thread].task, end.max(start));
        self.cover(start);
        self.cover(end);
        let run = self.begin_run(task, cpu, start, priority);
        self.push_run(Run { end, end_state, thread, ..run });
        if end_state == EndState::UNFINISHED {
            self.scheduling.task(task).is_running = false;
        } else {
            self.begin_wait(task, end, end_state);
        }
    }

    /// Ends each open run and wait with the part.
    pub(super) fn end_scheduling(&mut self) {
        let last = self.last_time();
        let mut cpus: Vec<_> = self.scheduling.cpus.drain().map(|(_, open)| open).collect();
        cpus.sort_by_key(|(run, _)| run.cpu);
        let sees_cpus = !cpus.is_empty();
        for (run, task) in cpus {
            let thread = self.thread(task, last);
            self.push_run(Run { end: last.max(run.start), thread, ..run });
        }
        let mut tasks: Vec<_> = self.scheduling.tasks.drain().collect();
        tasks.sort_by_key(|(task, _)| task.index());
        for (task, Task { is_running, run, .. }) in tasks {
            let end = self.exit_time(task).unwrap_or(last).min(last);
            if is_running && run.thread != ThreadId::NONE {
                let thread = self.thread(task, end);
                self.push_run(Run { end: end.max(run.start), thread, ..run });
            } else if !is_running && self.scheduling.covered.is_none() && (run.slept != Time::UNKNOWN || sees_cpus) {
                let wait = Run { start: end, end, ..run };
                if wait.wait().next().is_some() {
                    let thread = self.thread(task, end);
                    self.profile.timeline.open_waits.push(Run { thread, ..wait });
                }
            }
        }
        if let Some(times) = self.scheduling.times.take() {
            times.widen(&mut self.scheduling.covered);
        }
        let repeated = std::mem::take(&mut self.scheduling.repeated);
        self.source().count_dropped("runs that another file of the capture has too", repeated);
    }
}
