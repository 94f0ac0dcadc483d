//! Which thread a tid stands for, over time and across the files of one input.
//!
//! A *task* is one thread from its birth to its death. A tid that is used again belongs to a new task.

use super::{Builder, Lane, processes::Process, threads::TaskNames};
use crate::{Id, TaskId, Time};
use foldhash::HashMap;

/// Two reports of a birth that are no further apart than this, with no death between, are of one birth.
const SAME_BIRTH: u64 = 1_000_000_000;
/// How far the times of one moment may differ between two files.
const CLOCK_SKEW: u64 = 1_000_000;
/// How long after its timestamp a list of processes may still be being taken.
const LONGEST_LISTING: u64 = 1_000_000_000;
/// How many tasks of one tid are tried on each side of a time, to find the one of the right process.
pub(super) const MAX_SEARCHED: usize = 16;
const RECENT_SLOTS: usize = 32;

/// What a new task belongs to.
#[derive(Debug, Clone, Copy)]
pub enum Origin {
    /// The process with this id.
    Process(i32),
    /// The same process as this task.
    Sibling(TaskId),
    /// The recording does not say.
    Unknown,
}

pub(super) struct Task {
    pub tid: i32,
    pub pid: Option<i32>,
    sibling: Option<TaskId>,
    /// Its birth, or else when it was first seen.
    pub since: Time,
    birth_is_known: bool,
    /// When it began to exit.
    pub exited: Option<Time>,
    /// When it left a CPU for the last time.
    died: Option<Time>,
    /// When its tid became free.
    freed: Option<Time>,
    pub names: TaskNames,
}

impl Task {
    fn has_ended_by(&self, time: Time) -> bool {
        self.exited.or(self.died).or(self.freed).is_some_and(|end| end <= time)
    }

    /// When its tid became free, if that was before `time`. [`Time::MAX`] asks for no time in particular.
    fn freed_before(&self, time: Time) -> Option<Time> {
        self.freed.filter(|freed| *freed < time && time != Time::MAX)
    }

    /// Whether a birth that is reported at `time` is its own.
    fn may_be_born_at(&self, time: Time) -> bool {
        let slack = if self.birth_is_known { SAME_BIRTH } else { CLOCK_SKEW };
        !self.has_ended_by(time) && self.since.after(slack) >= time
    }
}

/// The only task that a tid has had.
#[derive(Clone, Copy)]
struct Sole {
    tid: i32,
    task: TaskId,
}

#[derive(Default)]
pub(super) struct Tracker {
    /// Those of all inputs.
    all: Vec<Task>,
    /// Where the current input's start.
    first: usize,
    /// The current input's, in order of `since`.
    by_tid: HashMap<i32, Vec<TaskId>>,
    /// A cache of that, by the tid's lowest bits. Nearly every event of a trace asks for a task that was just asked for.
    recent: [Option<Sole>; RECENT_SLOTS],
    /// Those whose tid is unknown, by process and name.
    anonymous: HashMap<(i32, Box<[u8]>), TaskId>,
    /// Those that were asked for at no particular time, by pid and tid. Many processes may share such a tid.
    timeless: HashMap<(i32, i32), TaskId>,
}

impl std::ops::Index<TaskId> for Tracker {
    type Output = Task;

    #[inline]
    fn index(&self, id: TaskId) -> &Task {
        &self.all[id.index()]
    }
}

impl std::ops::IndexMut<TaskId> for Tracker {
    #[inline]
    fn index_mut(&mut self, id: TaskId) -> &mut Task {
        &mut self.all[id.index()]
    }
}

impl Tracker {
    /// The current input's.
    pub fn current(&self) -> &[Task] {
        &self.all[self.first..]
    }

    /// The current input's that had `tid`, oldest first.
    #[inline]
    pub fn with_tid(&self, tid: i32) -> &[TaskId] {
        self.by_tid.get(&tid).map_or(&[], Vec::as_slice)
    }

    /// Those that had `tid`, as those that had begun by `time` and the rest.
    #[inline]
    pub fn around(&self, tid: i32, time: Time) -> (&[TaskId], &[TaskId]) {
        let tasks = self.with_tid(tid);
        tasks.split_at(tasks.partition_point(|task| self[*task].since <= time))
    }

    #[inline]
    fn find(&self, pid: Option<i32>, tid: i32, time: Time) -> Option<TaskId> {
        let fits = |task: &TaskId| pid.is_none() || self[*task].pid.is_none_or(|own| Some(own) == pid);
        if let [only] = self.with_tid(tid) {
            return Some(*only).filter(fits);
        }
        let (earlier, later) = self.around(tid, time);
        earlier.iter().rev().take(MAX_SEARCHED).chain(later.iter().take(MAX_SEARCHED)).copied().find(fits)
    }

    #[inline]
    fn recent(&mut self, tid: i32) -> &mut Option<Sole> {
        &mut self.recent[tid as usize % RECENT_SLOTS]
    }

    fn find_or_create(&mut self, pid: Option<i32>, tid: i32, time: Time) -> TaskId {
        if tid < 0 {
            return self.anonymous(pid.unwrap_or(-1), b"");
        }
        let Some(task) = self.find(pid, tid, time) else { return self.create(pid, tid, time) };
        if let Some(freed) = self[task].freed_before(time) {
            return self.create(pid, tid, freed.after(1));
        }
        self[task].pid = self[task].pid.or(pid);
        if self.with_tid(tid).len() == 1 && self[task].freed.is_none() {
            *self.recent(tid) = Some(Sole { tid, task });
        }
        task
    }

    pub fn create(&mut self, pid: Option<i32>, tid: i32, since: Time) -> TaskId {
        let id = TaskId::at(self.all.len());
        self.all.push(Task {
            tid,
            pid: if tid == 0 { pid.or(Some(0)) } else { pid },
            sibling: None,
            since,
            birth_is_known: false,
            exited: None,
            died: None,
            freed: None,
            names: TaskNames::default(),
        });
        *self.recent(tid) = None;
        if tid >= 0 {
            let (earlier, _) = self.around(tid, since);
            let place = earlier.len();
            self.by_tid.entry(tid).or_default().insert(place, id);
        }
        id
    }

    pub fn anonymous(&mut self, pid: i32, name: &[u8]) -> TaskId {
        if let Some(task) = self.anonymous.get(&(pid, name.into())) {
            return *task;
        }
        let task = self.create(Some(pid), -1, Time::UNKNOWN);
        self.anonymous.insert((pid, name.into()), task);
        task
    }

    /// Threads that came and went between two lists are in neither, but their makers may be.
    pub fn inherit_processes(&mut self) {
        for id in (self.first..self.all.len()).map(TaskId::at) {
            if let Task { pid: None, sibling: Some(sibling), .. } = self[id] {
                self[id].pid = self[sibling].pid;
            }
        }
    }

    /// The process that a task is a thread of.
    pub fn process(&self, id: TaskId) -> Option<Process> {
        let task = &self[id];
        let pid = task.pid.filter(|pid| *pid >= 0)?;
        let main = if task.tid == pid { Some(id) } else { self.find(Some(pid), pid, task.since) };
        Some(Process { pid, main })
    }

    /// When the next process with the same pid was born, if one was.
    pub fn next_birth(&self, process: Process) -> Option<Time> {
        let (_, later) = self.around(process.pid, self[process.main?].since);
        let next = &self[*later.first()?];
        next.birth_is_known.then_some(next.since)
    }

    pub fn end_source(&mut self) {
        let all = std::mem::take(&mut self.all);
        *self = Self { first: all.len(), all, ..Self::default() };
    }
}

impl Builder {
    /// The task that had `tid` at `time`, in the process `pid` if that is known.
    #[inline]
    pub fn task(&mut self, pid: Option<i32>, tid: i32, time: Time) -> TaskId {
        match *self.tasks.recent(tid) {
            Some(sole) if sole.tid == tid && pid.is_none() => sole.task,
            _ => self.tasks.find_or_create(pid, tid, time),
        }
    }

    /// The last task that had these ids. -1 is an unknown id.
    pub(super) fn timeless_task(&mut self, pid: i32, tid: i32) -> TaskId {
        if let Some(known) = self.tasks.timeless.get(&(pid, tid)) {
            return *known;
        }
        let id = self.task((pid >= 0).then_some(pid), tid, Time::MAX);
        self.tasks.timeless.insert((pid, tid), id);
        id
    }

    /// The task that is woken or switched in. If the last one with this tid has died, that is a new one.
    #[inline]
    pub fn living_task(&mut self, tid: i32, time: Time) -> TaskId {
        let id = self.task(None, tid, time);
        match self.tasks[id].died {
            Some(death) if death < time => self.tasks.create(None, tid, time),
            _ => id,
        }
    }

    /// The task that writes a marker in the name of the process `pid`. Where a trace has no scheduling, only this shows
    /// that a tid has gone to a thread of another process.
    #[inline]
    pub fn marking_task(&mut self, task: TaskId, pid: i32, time: Time) -> TaskId {
        if pid <= 0 || self.tasks[task].pid.is_none_or(|own| own == pid) || self.has_run(task) {
            return task;
        }
        let tid = self.tasks[task].tid;
        // A main thread stands for its process, whose asynchronous slices may go on.
        let is_main = self.tasks[task].pid == Some(tid);
        let is_in_slice = self.find_thread_track(task).is_some_and(|track| self.has_open_slice(Lane::of_track(track)));
        if is_main || is_in_slice { task } else { self.tasks.create(Some(pid), tid, time) }
    }

    /// A thread is born: `task_newtask`, or perf's FORK record.
    pub fn begin_task(&mut self, tid: i32, origin: Origin, time: Time) -> TaskId {
        let tasks = &mut self.tasks;
        let pid = if let Origin::Process(pid) = origin { Some(pid) } else { None };
        let known = tasks.find(pid, tid, time.after(CLOCK_SKEW)).filter(|id| tasks[*id].may_be_born_at(time));
        let id = known.unwrap_or_else(|| tasks.create(pid, tid, time));
        let task = &mut tasks[id];
        task.pid = task.pid.or(pid);
        task.birth_is_known = time != Time::UNKNOWN;
        if let Origin::Sibling(sibling) = origin {
            task.sibling = Some(sibling);
        }
        id
    }

    /// A thread begins to exit: perf's EXIT record. It may run a little longer.
    pub fn exit_task(&mut self, task: TaskId, time: Time) {
        self.tasks[task].exited = Some(time);
    }

    /// A tid is free for another thread: `sched_process_free`.
    pub fn free_task(&mut self, tid: i32, time: Time) {
        if tid > 0
            && let Some(task) = self.tasks.find(None, tid, time)
        {
            self.tasks[task].freed.get_or_insert(time);
            *self.tasks.recent(tid) = None;
        }
    }

    /// A thread leaves a CPU for the last time.
    pub(super) fn bury_task(&mut self, task: TaskId, time: Time) {
        self.tasks[task].died = Some(time);
    }

    pub(super) fn exit_time(&self, task: TaskId) -> Option<Time> {
        self.tasks[task].exited
    }

    #[inline]
    pub(super) fn is_idle_task(&self, task: TaskId) -> bool {
        self.tasks[task].tid == 0
    }

    /// A task is found to belong to a process, unless that was known.
    #[inline]
    pub fn set_process(&mut self, task: TaskId, pid: i32) {
        self.tasks[task].pid.get_or_insert(pid);
    }

    /// The pid of the last task that had `tid`.
    pub fn process_of(&self, tid: i32) -> Option<i32> {
        self.tasks[self.tasks.find(None, tid, Time::MAX)?].pid
    }

    /// The task that a list which was begun at `time` means by these ids, if the recording shows it.
    pub(super) fn task_listed_at(&self, time: Time, pid: Option<i32>, tid: i32) -> Option<TaskId> {
        let tasks = &self.tasks;
        let listed_by = time.after(LONGEST_LISTING);
        let mut id = tasks.find(pid, tid, time)?;
        if tasks[id].has_ended_by(time) {
            id = tasks.find(pid, tid, listed_by)?;
        }
        let is_born_later = tasks[id].birth_is_known && tasks[id].since > listed_by;
        let is_gone = tasks[id].freed_before(time).is_some();
        (!is_born_later && !is_gone).then_some(id)
    }
}
