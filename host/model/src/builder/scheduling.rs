//! Who ran when, and what each waited for in between.
//!
//! A recording sees either whole CPUs ([`Builder::switch`]) or only some threads ([`Builder::switch_in`] and
//! [`Builder::switch_out`]). Calls come in time order. Where perf and a kernel trace both saw a thread or a CPU at the
//! same time, the file that was read first has that time.

use super::Builder;
use crate::{DenseMap, EndState, LAUNCHER, NO_CPU, Run, Span, StringId, TaskId, ThreadId, ThreadState, Time};
use foldhash::HashMap;

/// The kernel's priority of a thread that is neither niced nor real-time.
pub(super) const DEFAULT_PRIORITY: i32 = 120;

const NO_RUN: Run = Run {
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

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    /// No switch of this file has been of it.
    Unseen,
    Running,
    Waiting,
}

#[derive(Clone, Copy)]
struct Task {
    activity: Activity,
    /// Its open run, in a recording of only some threads. While it waits, this holds what is known of the wait.
    run: Run,
}

/// What a CPU runs.
struct Cpu {
    task: TaskId,
    /// Its end is the time of the CPU's latest event.
    run: Run,
}

/// What a file follows, and so has every run of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Cpu(u32),
    /// This stands in for the CPU of a run that has none.
    AnyCpu,
    Task(TaskId),
}

#[derive(Default)]
pub(super) struct Tracker {
    /// By their ids.
    tasks: DenseMap<Task>,
    cpus: DenseMap<Cpu>,
    /// How many of those there are.
    cpu_count: usize,
    /// Since when this file has followed each subject.
    followed: HashMap<Subject, Time>,
    /// When the input's earlier files did.
    covered: HashMap<Subject, Vec<Span>>,
    /// The end of the last of those files that had a switch of each task, and so has its waits until then.
    seen_until: HashMap<TaskId, Time>,
    repeated: u64,
}

impl Tracker {
    #[inline]
    fn task(&mut self, task: TaskId) -> &mut Task {
        self.tasks.slot(task.0).get_or_insert(Task { activity: Activity::Unseen, run: NO_RUN })
    }

    fn follow(&mut self, subject: Subject, time: Time) {
        self.followed.entry(subject).or_insert(time);
    }

    /// The parts of `span` of which no earlier file says what a task did, on `cpu` if that is known.
    fn uncovered(&self, task: TaskId, cpu: u32, span: Span) -> Vec<Span> {
        let cpu = if cpu == NO_CPU { Subject::AnyCpu } else { Subject::Cpu(cpu) };
        let mut parts = vec![span];
        for covered in [cpu, Subject::Task(task)].iter().filter_map(|subject| self.covered.get(subject)).flatten() {
            parts = parts.into_iter().flat_map(|part| part.without(*covered)).collect();
        }
        parts
    }
}

/// The same run, with only that part of its wait which lies after `time`.
fn waiting_since(run: Run, time: Time) -> Run {
    let raised = |own: Time| own.known().map_or(own, |own| own.max(time));
    Run { slept: raised(run.slept), woken: raised(run.woken), ..run }
}

impl Builder {
    #[inline]
    fn push_run(&mut self, task: TaskId, run: Run) {
        if self.scheduling.covered.is_empty() {
            self.profile.timeline.runs.push(run);
        } else {
            self.push_uncovered(task, run);
        }
    }

    /// Adds what no earlier file has of a run and of its wait.
    fn push_uncovered(&mut self, task: TaskId, run: Run) {
        let parts = self.scheduling.uncovered(task, run.cpu, run.span());
        self.scheduling.repeated += u64::from(parts.is_empty());
        let seen_until = self.scheduling.seen_until.get(&task).copied();
        for Span { start, end } in parts {
            let waited = match seen_until {
                _ if start > run.start => Run { thread: run.thread, cpu: run.cpu, priority: run.priority, ..NO_RUN },
                Some(time) if time <= start => waiting_since(run, time),
                _ => run,
            };
            let end_state = if end == run.end { run.end_state } else { EndState::UNFINISHED };
            self.profile.timeline.runs.push(Run { start, end, end_state, ..waited });
        }
    }

    #[inline]
    fn begin_run(&mut self, task: TaskId, cpu: u32, time: Time, priority: i32) -> Run {
        let thread = self.thread(task, time);
        let running = Task { activity: Activity::Running, run: NO_RUN };
        let mut wait = std::mem::replace(self.scheduling.task(task), running).run;
        if wait.woken.max(wait.slept) > time || self.profile.threads[thread].is_launcher() {
            wait = NO_RUN;
        }
        Run { start: time, end: time, thread, cpu, priority, ..wait }
    }

    /// A run goes by the name that its thread ended it with, since `exec` comes early in one.
    #[inline]
    fn end_run(&mut self, task: TaskId, run: Run, time: Time, end_state: EndState) {
        let thread = self.thread(task, time);
        // The time of a CPU has no gaps, so only a recording of some threads can do without the launcher.
        if !(self.scheduling.cpu_count == 0 && self.profile.threads[thread].is_launcher()) {
            self.push_run(task, Run { end: time.max(run.start), end_state, thread, ..run });
        }
    }

    #[inline]
    fn begin_wait(&mut self, task: TaskId, time: Time, state: EndState) {
        let mut run = NO_RUN;
        if state.is_dead() {
            self.bury_task(task, time);
        } else if !self.is_idle_task(task) {
            run.slept = time;
            run.wait_state = state.wait_state();
        }
        *self.scheduling.task(task) = Task { activity: Activity::Waiting, run };
    }

    /// A CPU goes from one task to another: `sched_switch`. `state` is the one that `from` is left in.
    #[inline]
    pub fn switch(&mut self, cpu: u32, time: Time, from: Option<TaskId>, state: EndState, to: TaskId, priority: i32) {
        let next = Cpu { task: to, run: self.begin_run(to, cpu, time, priority) };
        match self.scheduling.cpus.slot(cpu).replace(next) {
            Some(Cpu { task, run }) if Some(task) == from => self.end_run(task, run, time, state),
            Some(Cpu { task, run }) => {
                if task != to {
                    self.scheduling.task(task).activity = Activity::Waiting;
                }
                self.push_run(task, run);
            }
            None => {
                self.scheduling.cpu_count += 1;
                self.scheduling.follow(Subject::Cpu(cpu), time);
                self.scheduling.follow(Subject::AnyCpu, time);
            }
        }
        if let Some(from) = from.filter(|from| *from != to) {
            self.begin_wait(from, time, state);
        }
    }

    /// Something else happened on a CPU, so its run has lasted at least until `time`.
    #[inline]
    pub fn extend_run(&mut self, cpu: u32, time: Time) {
        if let Some(Cpu { run, .. }) = self.scheduling.cpus.slot(cpu) {
            run.end = time.max(run.start);
        }
    }

    /// Events of a CPU were lost. Nobody knows who ran meanwhile, so its run ends with the last event that was seen.
    pub fn lose_track_of(&mut self, cpu: u32) {
        if let Some(Cpu { task, run }) = self.scheduling.cpus.slot(cpu).take() {
            self.scheduling.cpu_count -= 1;
            self.scheduling.task(task).activity = Activity::Waiting;
            self.push_run(task, run);
        }
    }

    /// A task has run with no run to show for it, so its wait does not last until its next one.
    pub fn forget_wait(&mut self, task: TaskId) {
        self.scheduling.task(task).run = NO_RUN;
    }

    /// A task gets a CPU, or is seen to have one.
    pub fn switch_in(&mut self, task: TaskId, cpu: u32, time: Time) {
        self.cover(time);
        let Task { activity, run } = *self.scheduling.task(task);
        if activity == Activity::Unseen {
            self.scheduling.follow(Subject::Task(task), run.woken.known().unwrap_or(time));
        }
        if activity != Activity::Running {
            self.scheduling.task(task).run = self.begin_run(task, cpu, time, DEFAULT_PRIORITY);
        }
    }

    /// Whether a task has been switched in or out in this file.
    pub fn has_run(&self, task: TaskId) -> bool {
        self.scheduling.tasks.get(task.0).is_some_and(|task| task.activity != Activity::Unseen)
    }

    /// A task leaves its CPU. A second report of one switch may say more exactly what state it is left in.
    pub fn switch_out(&mut self, task: TaskId, time: Time, state: EndState) {
        self.cover(time);
        let Task { activity, run } = *self.scheduling.task(task);
        match activity {
            Activity::Running => {
                self.end_run(task, run, time, state);
                self.begin_wait(task, time, state);
            }
            Activity::Unseen => {
                self.scheduling.follow(Subject::Task(task), time);
                self.begin_wait(task, time, state);
            }
            Activity::Waiting if run.wait_state == ThreadState::BLOCKED => {
                self.scheduling.task(task).run.wait_state = state.wait_state();
            }
            Activity::Waiting => {}
        }
    }

    /// A task is made runnable: `sched_waking` or `sched_wakeup`. `waker` is none in an interrupt.
    #[inline]
    pub fn wake(&mut self, task: TaskId, time: Time, waker: ThreadId) {
        let Task { activity, run } = self.scheduling.task(task);
        if *activity != Activity::Running && run.woken == Time::UNKNOWN {
            run.woken = time;
            run.waker = waker;
        }
    }

    /// The kernel says where a task that it wakes was blocked: `sched_blocked_reason`.
    pub fn set_blocked_reason(&mut self, task: TaskId, function: &str) {
        let reason = self.profile.timeline.blocked_reasons.intern(function);
        let Task { activity, run } = self.scheduling.task(task);
        if *activity != Activity::Running {
            run.blocked_reason = reason;
        }
    }

    /// A whole run, from a format that has them ready. A thread's runs come in their order.
    pub fn add_run(&mut self, thread: ThreadId, cpu: u32, span: Span, priority: i32, end_state: EndState) {
        let task = self.profile.threads[thread].task;
        let end = span.end.max(span.start);
        self.cover(span.start);
        self.cover(end);
        self.scheduling.follow(Subject::Task(task), span.start);
        let run = self.begin_run(task, cpu, span.start, priority);
        self.push_run(task, Run { end, end_state, thread, ..run });
        if end_state == EndState::UNFINISHED {
            self.scheduling.task(task).activity = Activity::Waiting;
        } else {
            self.begin_wait(task, end, end_state);
        }
    }

    /// Keeps what is known of a wait that has not ended by `end`.
    fn keep_open_wait(&mut self, task: TaskId, run: Run, end: Time) {
        if self.task_name(task, end) == Some(LAUNCHER.as_bytes()) {
            return;
        }
        let Some(first) = (Run { start: end, end, ..run }).wait().next() else { return };
        for part in self.scheduling.uncovered(task, NO_CPU, Span::new(first.span.start, end)) {
            let thread = self.thread(task, part.end);
            let woken = if run.woken > part.end { Time::UNKNOWN } else { run.woken };
            let wait = Run { start: part.end, end: part.end, thread, woken, ..run };
            self.profile.timeline.open_waits.push(waiting_since(wait, part.start));
        }
    }

    /// Ends each open run and wait with the part.
    pub(super) fn end_scheduling(&mut self) {
        let last = self.last_time();
        let sees_cpus = std::mem::take(&mut self.scheduling.cpu_count) > 0;
        for (_, Cpu { task, run }) in self.scheduling.cpus.take_all() {
            self.end_run(task, run, last, EndState::UNFINISHED);
        }
        for (id, Task { activity, run }) in self.scheduling.tasks.take_all() {
            let task = TaskId(id);
            let end = self.exit_time(task).unwrap_or(last).min(last);
            match activity {
                Activity::Running if run.thread != ThreadId::NONE => self.end_run(task, run, end, EndState::UNFINISHED),
                Activity::Running => {}
                _ if run.slept != Time::UNKNOWN || sees_cpus => self.keep_open_wait(task, run, end),
                _ => {}
            }
            if activity != Activity::Unseen {
                let seen_until = self.scheduling.seen_until.entry(task).or_insert(last);
                *seen_until = last.max(*seen_until);
            }
        }
        let Tracker { followed, covered, repeated, .. } = &mut self.scheduling;
        for (subject, since) in followed.drain() {
            covered.entry(subject).or_default().push(Span::new(since, last));
        }
        let repeated = std::mem::take(repeated);
        self.source().count_dropped("runs that another file of the capture has too", repeated);
    }
}
