//! The names of tasks. A task has one row in the profile for each name under which it did something.

use super::{
    Builder,
    processes::{Descriptions, Process},
    tasks::MAX_SEARCHED,
};
use crate::{Id, ProcessId, Span, TaskId, Thread, ThreadId, Time, command_runs::run_of};
use foldhash::HashMap;

/// How many bytes of a thread's name the kernel keeps.
pub const COMM_LENGTH: usize = 15;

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

/// A name that an event stated.
struct Naming {
    since: Time,
    name: Box<[u8]>,
    /// None until something happens under this name.
    row: ThreadId,
}

/// A name for a task that no event names.
struct Hint {
    source: NameSource,
    name: Box<[u8]>,
}

/// What one task has been called.
pub(super) struct TaskNames {
    /// In time order. The first also stands for all earlier times.
    stated: Vec<Naming>,
    /// The part that first named it.
    named_in_part: u32,
    hint: Option<Hint>,
    /// Its row from before it had a name.
    unnamed_row: ThreadId,
}

impl Default for TaskNames {
    fn default() -> Self {
        Self { stated: Vec::new(), named_in_part: 0, hint: None, unnamed_row: ThreadId::NONE }
    }
}

impl TaskNames {
    /// A position in `stated`.
    #[inline]
    fn at(&self, time: Time) -> Option<usize> {
        let last = self.stated.len().checked_sub(1)?;
        if self.stated[last].since <= time {
            return Some(last);
        }
        Some(self.stated.partition_point(|naming| naming.since <= time).saturating_sub(1))
    }

    /// When the task last gave up the name of this row for another.
    fn end_of_row(&self, row: ThreadId) -> Option<Time> {
        let position = self.stated.iter().rposition(|naming| naming.row == row)?;
        Some(self.stated.get(position + 1)?.since)
    }

    /// Rows are made as they are first used, which need not be in the order of their names.
    fn latest_row(&self) -> ThreadId {
        let mut rows = self.stated.iter().map(|naming| naming.row);
        rows.rfind(|row| *row != ThreadId::NONE).unwrap_or(self.unnamed_row)
    }

    fn last(&self) -> Option<&[u8]> {
        self.stated.last().map(|naming| &*naming.name).or(self.hint.as_ref().map(|hint| &*hint.name))
    }

    fn is_made_up(&self) -> bool {
        self.stated.is_empty() && self.hint.as_ref().is_none_or(|hint| hint.source == NameSource::Placeholder)
    }
}

/// An entry of a list of threads.
struct Listed {
    /// When the list was begun, if that is known.
    time: Time,
    pid: Option<i32>,
    tid: i32,
    name: Box<[u8]>,
}

#[derive(Default)]
pub(super) struct Tracker {
    rows: HashMap<(TaskId, Box<[u8]>), ThreadId>,
    /// Later lists come last.
    listed: Vec<Listed>,
    /// Where the current input's rows start.
    first_row: usize,
}

/// Android names a main thread after the end of its package, and others keep the start of a long name.
pub fn is_shortened(short: &[u8], long: &[u8]) -> bool {
    short.len() == COMM_LENGTH && (long.starts_with(short) || long.ends_with(short))
}

/// A row that a tid stood for from some time on.
#[derive(Debug)]
struct Tenure {
    since: Time,
    row: ThreadId,
}

/// Which row each tid stood for at each time, for reading a trace again.
#[derive(Debug, Default)]
pub struct ThreadHistory {
    by_tid: HashMap<i32, Vec<Tenure>>,
}

impl ThreadHistory {
    /// The row of `tid` at `time`.
    #[inline]
    pub fn at(&self, tid: i32, time: Time) -> Option<ThreadId> {
        Some(self.tenure(tid, time)?.row)
    }

    /// The row of `tid` at all of these times, if it is one.
    pub fn throughout(&self, tid: i32, times: Span) -> Option<ThreadId> {
        let first = self.tenure(tid, times.start)?;
        (first.since == self.tenure(tid, times.end)?.since).then_some(first.row)
    }

    #[inline]
    fn tenure(&self, tid: i32, time: Time) -> Option<&Tenure> {
        let tenures = self.by_tid.get(&tid.max(-1))?;
        let begun = tenures.partition_point(|tenure| tenure.since <= time);
        tenures.get(begun.saturating_sub(1))
    }
}

impl Builder {
    /// An event states a task's name: a switch, a wake-up, a renaming, or perf's COMM record.
    #[inline]
    pub fn name_task(&mut self, task: TaskId, time: Time, name: &[u8]) {
        if self.task_name(task, time) != Some(name) {
            self.rename_task(task, time, name);
        }
    }

    #[cold]
    fn rename_task(&mut self, task: TaskId, time: Time, name: &[u8]) {
        let names = &mut self.tasks[task].names;
        let is_other_file = names.named_in_part != self.part_number;
        match names.at(time).map(|position| &mut names.stated[position]) {
            None => names.named_in_part = self.part_number,
            // Another file has the same name, whole or as the kernel cut it.
            Some(old) if is_other_file && is_shortened(name, &old.name) => return,
            Some(old) if is_other_file && is_shortened(&old.name, name) => {
                old.name = name.into();
                if old.row != ThreadId::NONE {
                    self.profile.threads.pushed(old.row).name = String::from_utf8_lossy(name).into();
                }
                return;
            }
            Some(_) => {}
        }
        let row = std::mem::replace(&mut names.unnamed_row, ThreadId::NONE);
        if row != ThreadId::NONE {
            self.profile.threads.pushed(row).name = String::from_utf8_lossy(name).into();
            self.threads.rows.insert((task, name.into()), row);
        }
        let place = names.stated.partition_point(|naming| naming.since <= time);
        names.stated.insert(place, Naming { since: time, name: name.into(), row });
    }

    /// A task's name at `time`, if an event has stated one.
    #[inline]
    pub fn task_name(&self, task: TaskId, time: Time) -> Option<&[u8]> {
        let names = &self.tasks[task].names;
        Some(&names.stated[names.at(time)?].name)
    }

    /// Offers a name for a task that no event names.
    #[inline]
    pub fn suggest_name(&mut self, task: TaskId, source: NameSource, name: &[u8]) {
        let names = &mut self.tasks[task].names;
        let is_better = |old: &Hint| old.source <= source && *old.name != *name;
        if names.stated.is_empty() && names.hint.as_ref().is_none_or(is_better) {
            names.hint = Some(Hint { source, name: name.into() });
        }
    }

    /// A list of threads, such as `ps` prints, has this entry. It fills in what events do not say.
    pub fn list_thread(&mut self, pid: Option<i32>, tid: i32, name: &[u8]) {
        self.list_thread_at(Time::UNKNOWN, pid, tid, name);
    }

    /// The same for a list that was begun at `time`.
    pub fn list_thread_at(&mut self, time: Time, pid: Option<i32>, tid: i32, name: &[u8]) {
        self.threads.listed.push(Listed { time, pid, tid, name: name.into() });
    }

    fn new_row(&mut self, task: TaskId, name: &[u8]) -> ThreadId {
        self.profile.threads.push(Thread {
            source: self.source_id(),
            task,
            process: ProcessId::NONE,
            pid: -1,
            tid: self.tasks[task].tid,
            name: String::from_utf8_lossy(name).into(),
            is_latest: true,
            process_name: String::new(),
            command_line: None,
            run: None,
        })
    }

    /// The row of a task under the name that it had at `time`.
    #[inline]
    pub fn thread(&mut self, task: TaskId, time: Time) -> ThreadId {
        let names = &self.tasks[task].names;
        let position = names.at(time);
        match position.map_or(names.unnamed_row, |position| names.stated[position].row) {
            ThreadId::NONE => self.first_use(task, position),
            row => row,
        }
    }

    #[cold]
    fn first_use(&mut self, task: TaskId, position: Option<usize>) -> ThreadId {
        let Some(position) = position else {
            let row = self.new_row(task, b"");
            self.tasks[task].names.unnamed_row = row;
            return row;
        };
        let name = self.tasks[task].names.stated[position].name.clone();
        let known = self.threads.rows.get(&(task, name.clone())).copied();
        let row = known.unwrap_or_else(|| self.new_row(task, &name));
        self.threads.rows.insert((task, name), row);
        self.tasks[task].names.stated[position].row = row;
        row
    }

    /// The times around `time` at which a task's tid stands for the same row as then.
    pub fn same_thread_during(&self, task: TaskId, time: Time) -> Span {
        let tasks = &self.tasks;
        let tid = tasks[task].tid;
        let (begun, _) = tasks.around(tid, time);
        let of_task = tenure(begun.len().saturating_sub(1), |at| Some(tasks[*tasks.with_tid(tid).get(at)?].since));
        let names = &tasks[task].names;
        let of_name = tenure(names.at(time).unwrap_or(0), |at| Some(names.stated.get(at)?.since));
        Span::new(of_task.start.max(of_name.start), of_task.end.min(of_name.end))
    }

    /// The row of a thread that is known by ids and a name, at no particular time. -1 is an unknown id, and an empty
    /// name leaves the thread what name it has or gets.
    pub fn named_thread(&mut self, pid: i32, tid: i32, name: &str) -> ThreadId {
        let name = name.as_bytes();
        let task = if tid < 0 { self.tasks.anonymous(pid, name) } else { self.timeless_task(pid, tid) };
        if let Some(row) = self.threads.rows.get(&(task, name.into())) {
            return *row;
        }
        let names = &mut self.tasks[task].names;
        let latest = names.stated.last().map_or(Time::UNKNOWN, |naming| naming.since);
        if name.is_empty() {
            names.hint.get_or_insert(Hint { source: NameSource::Placeholder, name: Box::default() });
        } else {
            self.name_task(task, latest, name);
        }
        self.thread(task, latest)
    }

    /// The rows that have been used so far.
    pub fn thread_history(&self) -> ThreadHistory {
        let mut history = ThreadHistory::default();
        for task in self.tasks.current() {
            let tenures = history.by_tid.entry(task.tid).or_default();
            let first = tenures.len();
            for naming in task.names.stated.iter().filter(|naming| naming.row != ThreadId::NONE) {
                tenures.push(Tenure { since: naming.since, row: naming.row });
            }
            if task.names.unnamed_row != ThreadId::NONE {
                tenures.push(Tenure { since: task.since, row: task.names.unnamed_row });
            }
            if let Some(first) = tenures.get_mut(first) {
                first.since = task.since;
            }
        }
        for tenures in history.by_tid.values_mut() {
            tenures.sort_by_key(|tenure| tenure.since);
        }
        history
    }

    /// A list with no time may be from before or after the trace, so its entry counts only where it cannot be of
    /// another task.
    fn listed_task(&mut self, entry: &Listed) -> Option<TaskId> {
        if entry.time != Time::UNKNOWN && !self.tasks.with_tid(entry.tid).is_empty() {
            return self.task_listed_at(entry.time, None, entry.tid);
        }
        let tasks = &mut self.tasks;
        match tasks.with_tid(entry.tid) {
            [] => Some(tasks.create(entry.pid, entry.tid, Time::UNKNOWN)),
            [only] => Some(*only),
            several => {
                let is_named_so = |id: &TaskId| tasks[*id].names.stated.iter().any(|naming| naming.name == entry.name);
                let latest = || several.iter().rev().take(MAX_SEARCHED).copied();
                let mut of_process = latest().filter(|id| entry.pid.is_some() && tasks[*id].pid == entry.pid);
                match (of_process.next(), of_process.next()) {
                    (Some(only), None) => Some(only),
                    _ => latest().find(is_named_so),
                }
            }
        }
    }

    fn apply_lists(&mut self) {
        let mut listed = std::mem::take(&mut self.threads.listed);
        // The first entry of a thread wins: one that knows the process, and of those the latest.
        listed.sort_by_key(|entry| entry.pid.is_some());
        for entry in listed.into_iter().rev() {
            let Some(id) = self.listed_task(&entry) else { continue };
            let task = &mut self.tasks[id];
            task.pid = task.pid.or(entry.pid);
            if !entry.name.is_empty() && task.names.hint.as_ref().is_none_or(|hint| hint.source < NameSource::List) {
                task.names.hint = Some(Hint { source: NameSource::List, name: entry.name });
            }
        }
    }

    /// The last name of a process's main thread, unless that is made up.
    fn name_of_main_thread(&self, process: Process) -> Option<String> {
        let names = &self.tasks[process.main?].names;
        if names.is_made_up() {
            return None;
        }
        let name = names.last()?;
        Some(String::from_utf8_lossy(name).into())
    }

    /// The name of a process that no list has.
    fn name_of_unlisted(&self, process: Process) -> Option<String> {
        // The idle tasks have pid 0, and are no process.
        if process.pid == 0 {
            return None;
        }
        let guess = self.processes.guessed_name(process);
        let Some(own) = self.name_of_main_thread(process) else { return guess.cloned() };
        Some(guess.filter(|guess| is_shortened(own.as_bytes(), guess.as_bytes())).cloned().unwrap_or(own))
    }

    /// Gives a row all that has been learnt about its task.
    fn settle_row(&mut self, id: ThreadId, descriptions: &Descriptions) {
        let mut row = self.profile.threads[id].clone();
        let task = &self.tasks[row.task];
        if task.names.unnamed_row == id {
            let unknown: &[u8] = if task.tid == 0 { b"swapper" } else { b"<...>" };
            row.name = String::from_utf8_lossy(task.names.last().unwrap_or(unknown)).into();
        }
        row.is_latest = task.names.latest_row() == id;
        row.process_name.clone_from(&row.name);
        let runs = &self.profile.sources[row.source.index()].runs;
        row.run = run_of(runs, task.pid.unwrap_or(task.tid), task.since).map(|run| run as u32);
        if let Some(process) = self.tasks.process(row.task) {
            let description = descriptions.of(process);
            let end = task.names.end_of_row(id).or(task.exited).or(self.tasks.next_birth(process));
            row.pid = process.pid;
            row.process = self.processes.id(process);
            row.command_line =
                self.command_lines.before(process.pid, end.unwrap_or(Time::MAX)).or(description.command_line);
            if let Some(name) = description.name.or_else(|| self.name_of_unlisted(process)) {
                row.process_name = name;
            }
        }
        *self.profile.threads.pushed(id) = row;
    }

    /// Called as an input ends.
    pub(super) fn settle_threads(&mut self) {
        self.apply_lists();
        self.tasks.inherit_processes();
        let descriptions = self.describe_processes();
        let row_count = self.profile.threads.rows().len();
        for id in (self.threads.first_row..row_count).map(ThreadId::at) {
            self.settle_row(id, &descriptions);
        }
        self.threads = Tracker { first_row: row_count, ..Tracker::default() };
        self.tasks.end_source();
        self.processes.end_source();
    }
}

/// When the entry at `position` holds, of a list whose entries each hold from their `since` until the next. The first
/// also stands for all earlier times.
fn tenure(position: usize, since: impl Fn(usize) -> Option<Time>) -> Span {
    let start = if position == 0 { Time::UNKNOWN } else { since(position).unwrap_or(Time::UNKNOWN) };
    Span::new(start, since(position + 1).map_or(Time::MAX, |next| next.before(1)))
}
