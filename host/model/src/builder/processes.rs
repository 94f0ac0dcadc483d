//! Processes over time.
//!
//! A process lives as long as its main thread's task, so a pid that is used again belongs to a new one. Its name and
//! its listed command line go by that identity.

use super::{Builder, Owner};
use crate::{Id, ProcessId, TaskId, Time, text::without_options};
use foldhash::HashMap;
use std::sync::Arc;

/// One process of the current input.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Process {
    pub pid: i32,
    /// None if the recording never shows the main thread.
    pub main: Option<TaskId>,
}

/// What something other than its main thread says of a process.
#[derive(Default, Clone)]
pub(super) struct Description {
    pub name: Option<String>,
    pub command_line: Option<Arc<str>>,
}

struct Listing {
    pid: i32,
    /// Unknown if it is of every process that had the pid.
    time: Time,
    description: Description,
}

#[derive(Default)]
pub(super) struct Tracker {
    /// Of the current input. A later one overrides an earlier.
    listings: Vec<Listing>,
    /// By main thread.
    guessed_names: HashMap<TaskId, String>,
    /// How many processes earlier inputs have.
    earlier: usize,
    ids: HashMap<Process, ProcessId>,
}

impl Tracker {
    pub fn id(&mut self, process: Process) -> ProcessId {
        let next = ProcessId::at(self.earlier + self.ids.len());
        *self.ids.entry(process).or_insert(next)
    }

    pub fn guessed_name(&self, process: Process) -> Option<&String> {
        self.guessed_names.get(&process.main?)
    }

    pub fn end_source(&mut self) {
        self.earlier += self.ids.len();
        self.ids.clear();
        self.guessed_names.clear();
    }
}

impl Description {
    fn update(&mut self, newer: &Self) {
        if newer.name.is_some() {
            self.name.clone_from(&newer.name);
        }
        if newer.command_line.is_some() {
            self.command_line.clone_from(&newer.command_line);
        }
    }
}

/// The descriptions of an input's processes.
#[derive(Default)]
pub(super) struct Descriptions {
    of_process: HashMap<Process, Description>,
    of_pid: HashMap<i32, Description>,
}

impl Descriptions {
    /// What is said of a pid at no particular time is the program's own word, and overrides any list.
    pub fn of(&self, process: Process) -> Description {
        let mut description = self.of_process.get(&process).cloned().unwrap_or_default();
        if let Some(timeless) = self.of_pid.get(&process.pid) {
            description.update(timeless);
        }
        description
    }
}

fn shown_name(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| String::from_utf8_lossy(without_options(name.as_bytes())).into())
}

impl Builder {
    /// Every process with this pid has this name, whatever its main thread is called. An empty one says nothing.
    pub fn name_process(&mut self, pid: i32, name: &str) {
        let description = Description { name: shown_name(name), command_line: None };
        self.processes.listings.push(Listing { pid, time: Time::UNKNOWN, description });
    }

    /// A list of processes that was taken at `time` has this entry.
    pub fn list_process(&mut self, pid: i32, time: Time, name: &str, command_line: &str) {
        let description = Description { name: shown_name(name), command_line: Some(command_line.into()) };
        self.processes.listings.push(Listing { pid, time: time.max(Time::MIN), description });
    }

    /// Something suggests a name for a process. It is taken if no list has the process, and its main
    /// thread has no name or a part of that one.
    pub fn guess_process_name(&mut self, owner: Owner, name: &str) {
        if let Owner::Process(main) = owner {
            self.processes.guessed_names.insert(main, name.into());
        }
    }

    /// Gives each listing to its process, once all tasks of the input are known.
    pub(super) fn describe_processes(&mut self) -> Descriptions {
        let mut descriptions = Descriptions::default();
        for Listing { pid, time, description } in std::mem::take(&mut self.processes.listings) {
            let known = match time.known() {
                Some(time) => {
                    let main = self.task_listed_at(time, Some(pid), pid);
                    descriptions.of_process.entry(Process { pid, main }).or_default()
                }
                None => descriptions.of_pid.entry(pid).or_default(),
            };
            known.update(&description);
        }
        descriptions
    }
}
