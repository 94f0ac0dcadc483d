//! Who is who, over time and across the files of one input.
//!
//! A *task* is one thread from its birth to its death. A tid that is used again belongs to a new task. A task has one
//! row in the profile for each name under which it did something.

use super::Builder;
use crate::{Id, ProcessId, SourceId, Span, TaskId, Thread, ThreadId, Time, filter::COMM_LENGTH};
use foldhash::HashMap;

/// Two reports of a birth that are no further apart than this, with no death between, are of one birth.
const SAME_BIRTH: u64 = 1_000_000_000;
/// How far the times of one moment may differ between two files.
const CLOCK_SKEW: u64 = 1_000_000;
/// How many tasks of one tid are tried on each side of a time, to find the one of the right process.
const SEARCHED: usize = 16;

/// Where a name came from that no event stated. A better one replaces a worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameSource {
    /// It is made up.
    Placeholder,
    /// A list of threads that was taken at some time.
    List,
    /// The column of a text trace, which comes from the kernel's cache.
    Column,
}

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

struct Naming {
    since: Time,
    name: Box<[u8]>,
    /// None until something happens under this name.
    row: ThreadId,
}

struct Task {
    tid: i32,
    pid: Option<i32>,
    sibling: Option<TaskId>,
    /// Its birth, or else when it was first seen.
    since: Time,
    birth_is_known: bool,
    /// When it began to exit, and when it left a CPU for the last time.
    exited: Option<Time>,
    died: Option<Time>,
    /// In time order. The first also stands for all earlier times.
    names: Vec<Naming>,
    /// The part that first named it.
    named_in_part: u32,
    hint: Option<(NameSource, Box<[u8]>)>,
    /// Its row from before it had a name.
    unnamed_row: ThreadId,
}

impl Task {
    #[inline]
    fn naming_at(&self, time: Time) -> Option<usize> {
        let last = self.names.len().checked_sub(1)?;
        if self.names[last].since <= time {
            return Some(last);
        }
        Some(self.names.partition_point(|naming| naming.since <= time).saturating_sub(1))
    }

    /// When it last stopped going by the name of this row.
    fn end_of_row(&self, row: ThreadId) -> Time {
        let next = self.names.iter().rposition(|naming| naming.row == row).and_then(|at| self.names.get(at + 1));
        next.map(|naming| naming.since).or(self.exited).unwrap_or(Time::MAX)
    }

    fn last_name(&self) -> Option<&[u8]> {
        self.names.last().map(|naming| &*naming.name).or(self.hint.as_ref().map(|hint| &*hint.1))
    }
}

#[derive(Default)]
pub(super) struct Tracker {
    /// Those of all inputs.
    tasks: Vec<Task>,
    /// The current input's, in order of `since`.
    by_tid: HashMap<i32, Vec<TaskId>>,
    /// Tasks whose tid is unknown, by process and name.
    anonymous: HashMap<(i32, Box<[u8]>), TaskId>,
    rows: HashMap<(TaskId, Box<[u8]>), ThreadId>,
    process_names: HashMap<i32, String>,
    /// Each listed thread's process, tid and name. Later lists come last.
    listed: Vec<(Option<i32>, i32, Box<[u8]>)>,
    /// Where the current input's tasks and rows start.
    first_task: usize,
    first_row: usize,
}

/// Android names a main thread after the end of its package, and others keep the start of a long name.
fn is_shortened(short: &[u8], long: &[u8]) -> bool {
    short.len() == COMM_LENGTH && (long.starts_with(short) || long.ends_with(short))
}

impl Tracker {
    /// How many of `tasks` had begun by `time`.
    #[inline]
    fn begun(&self, tasks: &[TaskId], time: Time) -> usize {
        tasks.partition_point(|task| self.tasks[task.index()].since <= time)
    }

    #[inline]
    fn find(&self, pid: Option<i32>, tid: i32, time: Time) -> Option<TaskId> {
        let tasks = self.by_tid.get(&tid)?;
        let fits = |task: &&TaskId| pid.is_none() || self.tasks[task.index()].pid.is_none_or(|own| Some(own) == pid);
        if let [only] = &tasks[..] {
            return Some(only).filter(fits).copied();
        }
        let (earlier, later) = tasks.split_at(self.begun(tasks, time));
        earlier.iter().rev().take(SEARCHED).chain(later.iter().take(SEARCHED)).find(fits).copied()
    }

    fn create(&mut self, pid: Option<i32>, tid: i32, since: Time) -> TaskId {
        self.tasks.push(Task {
            tid,
            pid: if tid == 0 { pid.or(Some(0)) } else { pid },
            sibling: None,
            since,
            birth_is_known: false,
            exited: None,
            died: None,
            names: Vec::new(),
            named_in_part: 0,
            hint: None,
            unnamed_row: ThreadId::NONE,
        });
        let id = TaskId::at(self.tasks.len() - 1);
        if tid >= 0 {
            let place = self.by_tid.get(&tid).map_or(0, |tasks| self.begun(tasks, since));
            self.by_tid.entry(tid).or_default().insert(place, id);
        }
        id
    }

    fn anonymous(&mut self, pid: i32, name: &[u8]) -> TaskId {
        if let Some(task) = self.anonymous.get(&(pid, name.into())) {
            return *task;
        }
        let task = self.create(Some(pid), -1, Time::UNKNOWN);
        self.anonymous.insert((pid, name.into()), task);
        task
    }

    /// A list may be from before or after the trace, so an entry counts only where it cannot be of another task.
    fn apply_lists(&mut self) {
        let mut listed = std::mem::take(&mut self.listed);
        // The first entry of a thread wins: one that knows the process, and of those the latest.
        listed.sort_by_key(|entry| entry.0.is_some());
        for (pid, tid, name) in listed.into_iter().rev() {
            let is_named_so = |id: &&TaskId| self.tasks[id.index()].names.iter().any(|naming| naming.name == name);
            let id = match self.by_tid.get(&tid).map(Vec::as_slice) {
                None => self.create(pid, tid, Time::UNKNOWN),
                Some([only]) => *only,
                Some(several) => match several.iter().rev().take(SEARCHED).find(is_named_so) {
                    Some(id) => *id,
                    None => continue,
                },
            };
            let task = &mut self.tasks[id.index()];
            task.pid = task.pid.or(pid);
            if !name.is_empty() && task.hint.as_ref().is_none_or(|hint| hint.0 < NameSource::List) {
                task.hint = Some((NameSource::List, name));
            }
        }
    }

    /// Threads that came and went between two lists are in neither, but their makers may be.
    fn inherit_processes(&mut self) {
        for index in self.first_task..self.tasks.len() {
            if let Task { pid: None, sibling: Some(sibling), .. } = self.tasks[index] {
                self.tasks[index].pid = self.tasks[sibling.index()].pid;
            }
        }
    }

    fn process_name(&self, task: &Task) -> Option<String> {
        let pid = task.pid.filter(|pid| *pid > 0)?;
        if let Some(name) = self.process_names.get(&pid) {
            return Some(name.clone());
        }
        let main = if task.tid == pid { task } else { &self.tasks[self.find(Some(pid), pid, task.since)?.index()] };
        let is_made_up = main.names.is_empty() && main.hint.as_ref()?.0 == NameSource::Placeholder;
        if is_made_up { None } else { Some(String::from_utf8_lossy(main.last_name()?).into()) }
    }
}

/// Which row each tid stood for at each time, for reading a trace again.
#[derive(Debug, Default)]
pub struct ThreadHistory(HashMap<i32, Vec<(Time, ThreadId)>>);

impl ThreadHistory {
    /// The row of `tid` at `time`.
    #[inline]
    pub fn at(&self, tid: i32, time: Time) -> Option<ThreadId> {
        let rows = self.0.get(&tid.max(-1))?;
        Some(rows.get(rows.partition_point(|row| row.0 <= time).saturating_sub(1))?.1)
    }
}

impl Builder {
    /// The task that had `tid` at `time`, in the process `pid` if that is known.
    #[inline]
    pub fn task(&mut self, pid: Option<i32>, tid: i32, time: Time) -> TaskId {
        let threads = &mut self.threads;
        if tid < 0 {
            return threads.anonymous(pid.unwrap_or(-1), b"");
        }
        let Some(id) = threads.find(pid, tid, time) else { return threads.create(pid, tid, time) };
        let task = &mut threads.tasks[id.index()];
        task.pid = task.pid.or(pid);
        id
    }

    /// The task that is woken or switched in. If the last one with this tid has died, that is a new one.
    #[inline]
    pub fn living_task(&mut self, tid: i32, time: Time) -> TaskId {
        let id = self.task(None, tid, time);
        match self.threads.tasks[id.index()].died {
            Some(death) if death < time => self.threads.create(None, tid, time),
            _ => id,
        }
    }

    /// A thread is born: `task_newtask`, or perf's FORK record.
    pub fn begin_task(&mut self, tid: i32, origin: Origin, time: Time) -> TaskId {
        let threads = &mut self.threads;
        let pid = if let Origin::Process(pid) = origin { Some(pid) } else { None };
        let is_this_one = |id: &TaskId| {
            let task = &threads.tasks[id.index()];
            let is_alive = task.exited.or(task.died).is_none_or(|end| end > time);
            is_alive && task.since.after(if task.birth_is_known { SAME_BIRTH } else { CLOCK_SKEW }) >= time
        };
        let known = threads.find(pid, tid, time.after(CLOCK_SKEW)).filter(is_this_one);
        let id = known.unwrap_or_else(|| threads.create(pid, tid, time));
        let task = &mut threads.tasks[id.index()];
        (task.pid, task.birth_is_known) = (task.pid.or(pid), time != Time::UNKNOWN);
        if let Origin::Sibling(sibling) = origin {
            task.sibling = Some(sibling);
        }
        id
    }

    /// A thread begins to exit: perf's EXIT record. It may run a little longer.
    pub fn exit_task(&mut self, task: TaskId, time: Time) {
        self.threads.tasks[task.index()].exited = Some(time);
    }

    /// A thread leaves a CPU for the last time.
    pub(super) fn bury_task(&mut self, task: TaskId, time: Time) {
        self.threads.tasks[task.index()].died = Some(time);
    }

    pub(super) fn exit_time(&self, task: TaskId) -> Option<Time> {
        self.threads.tasks[task.index()].exited
    }

    #[inline]
    pub(super) fn is_idle_task(&self, task: TaskId) -> bool {
        self.threads.tasks[task.index()].tid == 0
    }

    /// A task is found to belong to a process, unless that was known.
    #[inline]
    pub fn set_process(&mut self, task: TaskId, pid: i32) {
        self.threads.tasks[task.index()].pid.get_or_insert(pid);
    }

    /// The process of the last task that had `tid`.
    pub fn process_of(&self, tid: i32) -> Option<i32> {
        self.threads.tasks[self.threads.find(None, tid, Time::MAX)?.index()].pid
    }

    /// A process has this name, whatever its main thread is called.
    pub fn name_process(&mut self, pid: i32, name: &str) {
        let name = String::from_utf8_lossy(crate::text::without_options(name.as_bytes()));
        self.threads.process_names.insert(pid, name.into());
    }

    /// An event states a task's name: a switch, a wake-up, a renaming, or perf's COMM record.
    #[inline]
    pub fn name_task(&mut self, id: TaskId, time: Time, name: &[u8]) {
        let task = &self.threads.tasks[id.index()];
        if task.naming_at(time).is_none_or(|at| *task.names[at].name != *name) {
            self.rename_task(id, time, name);
        }
    }

    #[cold]
    fn rename_task(&mut self, id: TaskId, time: Time, name: &[u8]) {
        let task = &mut self.threads.tasks[id.index()];
        match task.naming_at(time).map(|at| &mut task.names[at]) {
            None => task.named_in_part = self.part_number,
            // Another file has the same name, whole or as the kernel cut it.
            Some(old) if task.named_in_part != self.part_number && is_shortened(name, &old.name) => return,
            Some(old) if task.named_in_part != self.part_number && is_shortened(&old.name, name) => {
                old.name = name.into();
                if old.row != ThreadId::NONE {
                    self.profile.threads.pushed(old.row).name = String::from_utf8_lossy(name).into();
                }
                return;
            }
            Some(_) => {}
        }
        let row = std::mem::replace(&mut task.unnamed_row, ThreadId::NONE);
        if row != ThreadId::NONE {
            self.profile.threads.pushed(row).name = String::from_utf8_lossy(name).into();
            self.threads.rows.insert((id, name.into()), row);
        }
        let place = task.names.partition_point(|naming| naming.since <= time);
        task.names.insert(place, Naming { since: time, name: name.into(), row });
    }

    /// A task's name at `time`, if an event has stated one.
    pub fn task_name(&self, task: TaskId, time: Time) -> Option<&[u8]> {
        let task = &self.threads.tasks[task.index()];
        Some(&task.names[task.naming_at(time)?].name)
    }

    /// Offers a name for a task that no event names.
    #[inline]
    pub fn suggest_name(&mut self, task: TaskId, source: NameSource, name: &[u8]) {
        let task = &mut self.threads.tasks[task.index()];
        if task.names.is_empty() && task.hint.as_ref().is_none_or(|old| old.0 <= source && *old.1 != *name) {
            task.hint = Some((source, name.into()));
        }
    }

    /// A list of threads, such as `ps` prints, has this entry. It fills in what events do not say.
    pub fn list_thread(&mut self, pid: Option<i32>, tid: i32, name: &[u8]) {
        self.threads.listed.push((pid, tid, name.into()));
    }

    fn new_row(&mut self, source: SourceId, task: TaskId, name: &[u8]) -> ThreadId {
        let (tid, name) = (self.threads.tasks[task.index()].tid, String::from_utf8_lossy(name).into());
        self.profile.threads.push(Thread {
            source,
            task,
            process: ProcessId::NONE,
            pid: -1,
            tid,
            name,
            process_name: String::new(),
            command_line: None,
        })
    }

    /// The row of a task under the name that it had at `time`.
    #[inline]
    pub fn thread(&mut self, id: TaskId, time: Time) -> ThreadId {
        let task = &self.threads.tasks[id.index()];
        let naming = task.naming_at(time);
        match naming.map_or(task.unnamed_row, |at| task.names[at].row) {
            ThreadId::NONE => self.first_use(id, naming),
            row => row,
        }
    }

    #[cold]
    fn first_use(&mut self, id: TaskId, naming: Option<usize>) -> ThreadId {
        let Some(at) = naming else {
            let row = self.new_row(self.source_id(), id, b"");
            self.threads.tasks[id.index()].unnamed_row = row;
            return row;
        };
        let key = (id, self.threads.tasks[id.index()].names[at].name.clone());
        let row = self.threads.rows.get(&key).copied().unwrap_or_else(|| self.new_row(self.source_id(), id, &key.1));
        self.threads.rows.insert(key, row);
        self.threads.tasks[id.index()].names[at].row = row;
        row
    }

    /// The times around `time` at which a task's tid stands for the same row as then.
    pub fn same_thread_during(&self, id: TaskId, time: Time) -> Span {
        let threads = &self.threads;
        let task = &threads.tasks[id.index()];
        let tasks = threads.by_tid.get(&task.tid).map_or(&[][..], Vec::as_slice);
        let since = |at: usize| tasks.get(at).map(|task| threads.tasks[task.index()].since);
        let (begun, named) = (threads.begun(tasks, time).max(1), task.naming_at(time).unwrap_or(0));
        let first_task = if begun > 1 { since(begun - 1) } else { None };
        let first_name = if named > 0 { Some(task.names[named].since) } else { None };
        let next = since(begun).into_iter().chain(task.names.get(named + 1).map(|naming| naming.since)).min();
        Span::new(first_task.max(first_name).unwrap_or(Time::UNKNOWN), next.map_or(Time::MAX, |next| next.before(1)))
    }

    /// The row of a thread that is known by ids and a name, at no particular time. -1 is an unknown id.
    pub fn named_thread(&mut self, pid: i32, tid: i32, name: &str) -> ThreadId {
        let id = if tid < 0 {
            self.threads.anonymous(pid, name.as_bytes())
        } else {
            self.task(Some(pid).filter(|pid| *pid >= 0), tid, Time::MAX)
        };
        if let Some(row) = self.threads.rows.get(&(id, name.as_bytes().into())) {
            return *row;
        }
        let latest = self.threads.tasks[id.index()].names.last().map_or(Time::UNKNOWN, |naming| naming.since);
        self.name_task(id, latest, name.as_bytes());
        self.thread(id, latest)
    }

    /// The rows that have been used so far.
    pub fn thread_history(&self) -> ThreadHistory {
        let mut history = ThreadHistory::default();
        for task in &self.threads.tasks[self.threads.first_task..] {
            let named = task.names.iter().map(|naming| (naming.since, naming.row));
            let mut rows = named.chain([(Time::UNKNOWN, task.unnamed_row)]).filter(|(_, row)| *row != ThreadId::NONE);
            let first = rows.next().map(|(_, row)| (task.since, row));
            history.0.entry(task.tid).or_default().extend(first.into_iter().chain(rows));
        }
        for rows in history.0.values_mut() {
            rows.sort_by_key(|row| row.0);
        }
        history
    }

    /// Gives each row of the input that ends all that has been learnt about its task.
    pub(super) fn settle_threads(&mut self) {
        self.threads.apply_lists();
        self.threads.inherit_processes();
        let row_count = self.profile.threads.rows().len();
        let mut processes = HashMap::default();
        for id in (self.threads.first_row..row_count).map(ThreadId::at) {
            let row = self.profile.threads.pushed(id);
            let task = &self.threads.tasks[row.task.index()];
            row.pid = task.pid.unwrap_or(-1);
            if row.pid >= 0 {
                row.process = *processes.entry(row.pid).or_insert(ProcessId(id.0));
            }
            if task.unnamed_row == id {
                let unknown: &[u8] = if task.tid == 0 { b"swapper" } else { b"<...>" };
                row.name = String::from_utf8_lossy(task.last_name().unwrap_or(unknown)).into();
            }
            row.command_line = self.command_lines.before(row.pid, task.end_of_row(id));
            row.process_name = self.threads.process_name(task).unwrap_or_else(|| row.name.clone());
        }
        let tasks = std::mem::take(&mut self.threads.tasks);
        self.threads = Tracker { first_task: tasks.len(), first_row: row_count, tasks, ..Tracker::default() };
    }
}
