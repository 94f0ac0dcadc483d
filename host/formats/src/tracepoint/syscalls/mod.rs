//! System calls: each `sys_enter` and its `sys_exit` become a slice, with the call's name, result, file and stack.
//!
//! A number means nothing until its [`abi`] is known, which may take the whole trace. So calls are paired and spooled as
//! they come, and named when the file ends.

mod abi;
mod descriptors;
mod event;
mod naming;
mod usage;

use super::calls::Moment;
use abi::Evidence;
pub(crate) use event::{Event, Registers, Seen};
use foldhash::HashMap;
use tracehost_model::{Blob, Blobs, Builder, Row, Spool, StackId, TaskId, ThreadId, Time};

/// `execve` and `execveat` in all the tables. After one, the exit may have the number of another table.
const EXEC_NUMBERS: [i32; 7] = [11, 59, AARCH64_EXECVE, 281, 322, 358, 387];
const AARCH64_EXECVE: i32 = 221;
/// The number of an exit whose registers have been replaced, as by `rt_sigreturn`.
const NO_NUMBER: i32 = -1;
/// How much is kept of what the probes saw within one call.
const MAX_DETAILS: usize = 16 << 10;
/// No table has more numbers.
const MAX_NUMBERS: usize = 1024;

mod flag {
    pub const HAS_REGISTERS: u32 = 1;
    pub const HAS_RETURNED: u32 = 1 << 1;
    /// It is of tracehost's launcher, and only changes descriptors.
    pub const IS_HIDDEN: u32 = 1 << 2;
    /// It is the launcher's `execve`, whose stack is none of the program's.
    pub const IS_LAUNCH: u32 = 1 << 3;
    /// It is no call: the process `pid` has made the process `number`.
    pub const IS_FORK: u32 = 1 << 4;
    /// It is no call: the process `pid` has ended.
    pub const IS_END: u32 = 1 << 5;
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Call {
    start: Time,
    end: Time,
    result: i64,
    /// What was [`Seen`]: each a byte for its kind, its text, and a NUL.
    details: Blob,
    arguments: [i32; event::KEPT_ARGUMENTS],
    number: i32,
    pid: i32,
    cpu: u32,
    thread: ThreadId,
    stack: StackId,
    /// An index into [`Syscalls::evidence`].
    evidence: u32,
    flags: u32,
}

impl Row for Call {
    type Key = Time;

    fn key(&self) -> Time {
        self.start
    }
}

struct Task {
    open: Option<Call>,
    details: Vec<u8>,
    /// The stack that was sampled since its last exit.
    stack: StackId,
    /// When the open call wrote a marker.
    marked: Option<Time>,
    evidence: u32,
    has_entered: bool,
}

/// A descriptor that a process had when the recording began.
pub(crate) struct Existing {
    pub pid: i32,
    pub descriptor: i32,
    pub name: String,
}

#[derive(Default)]
pub(crate) struct Syscalls {
    tasks: HashMap<TaskId, Task>,
    calls: Spool<Call>,
    details: Blobs,
    evidence: Vec<Evidence>,
    /// Set if the recording shows all that changes descriptors.
    pub existing: Option<Vec<Existing>>,
    /// Whether a stack was to be sampled for each call.
    pub has_stacks: bool,
    has_exits: bool,
    lost_enters: u64,
    lost_exits: u64,
}

fn new_evidence(all: &mut Vec<Evidence>) -> u32 {
    all.push(Evidence::default());
    all.len() as u32 - 1
}

impl Syscalls {
    fn task(&mut self, task: TaskId) -> &mut Task {
        self.tasks.entry(task).or_insert_with(|| Task {
            open: None,
            details: Vec::new(),
            stack: StackId::NONE,
            marked: None,
            evidence: new_evidence(&mut self.evidence),
            has_entered: false,
        })
    }

    pub(super) fn add(&mut self, event: Event, moment: Moment, pid: Option<i32>, builder: &Builder) {
        if moment.time == Time::UNKNOWN {
            return;
        }
        let is_launcher = builder.profile().threads[moment.thread].is_launcher();
        match event {
            Event::Enter { number, registers } => self.enter(number as i32, registers, moment, pid, is_launcher),
            Event::Exit { number, result } => self.exit(number as i32, result, moment, is_launcher),
            Event::Within(seen, text) => {
                let task = self.task(moment.task);
                if task.open.is_some() && task.details.len() < MAX_DETAILS {
                    task.details.extend([&[seen as u8 + 1], &text[..], &[0]].concat());
                }
            }
        }
    }

    fn enter(
        &mut self,
        number: i32,
        registers: Option<Registers>,
        moment: Moment,
        pid: Option<i32>,
        is_launcher: bool,
    ) {
        let task = self.task(moment.task);
        let mut flags = if registers.is_some() { flag::HAS_REGISTERS } else { 0 };
        if is_launcher {
            flags |= flag::IS_LAUNCH | flag::IS_HIDDEN;
        }
        let registers = registers.unwrap_or_default();
        let call = Call {
            start: moment.time,
            arguments: registers.values,
            number,
            pid: pid.unwrap_or(-1),
            cpu: moment.cpu,
            thread: moment.thread,
            evidence: task.evidence,
            flags,
            ..bytemuck::Zeroable::zeroed()
        };
        task.details.clear();
        task.marked = None;
        task.has_entered = true;
        self.lost_exits += u64::from(self.task(moment.task).open.replace(call).is_some());
        let evidence = &mut self.evidence[call.evidence as usize];
        evidence.is_wide |= registers.is_wide;
        if evidence.numbers.len() < MAX_NUMBERS {
            evidence.numbers.insert(number);
        }
    }

    fn exit(&mut self, number: i32, result: i64, moment: Moment, is_launcher: bool) {
        self.has_exits = true;
        let task = self.task(moment.task);
        let stack = std::mem::replace(&mut task.stack, StackId::NONE);
        let Some(mut call) = task.open.take() else {
            // A new task returns from its parent's call.
            let is_birth = !task.has_entered && result == 0;
            self.lost_enters += u64::from(!is_birth && !is_launcher);
            return;
        };
        let may_be_exec = result == 0 && EXEC_NUMBERS.contains(&call.number);
        if number != call.number && number != NO_NUMBER && !may_be_exec {
            self.lost_exits += 1;
            return;
        }
        let is_renamed = moment.thread != call.thread;
        call.end = task.marked.unwrap_or(moment.time).max(call.start);
        call.flags |= flag::HAS_RETURNED;
        if call.flags & flag::IS_LAUNCH != 0 && !is_launcher {
            call.flags &= !flag::IS_HIDDEN;
            call.thread = moment.thread;
        }
        self.keep(Call { result, stack, ..call }, moment.task);
        // The next program may have another table. Those numbers are also of other calls, which end no program.
        let is_of_aarch64 = call.number == AARCH64_EXECVE && self.evidence[call.evidence as usize].is_wide;
        if may_be_exec && (number != call.number || is_renamed || is_of_aarch64) {
            self.task(moment.task).evidence = new_evidence(&mut self.evidence);
        }
    }

    fn keep(&mut self, mut call: Call, task: TaskId) {
        if let Some(task) = self.tasks.get(&task).filter(|task| !task.details.is_empty()) {
            call.details = self.details.intern(&task.details);
        }
        self.calls.push(call);
    }

    /// A marker is written within a `write`, and so cannot nest with it. As in Perfetto, the call ends there.
    #[inline]
    pub(super) fn note_marker(&mut self, task: TaskId, time: Time) {
        if !self.tasks.is_empty()
            && let Some(task) = self.tasks.get_mut(&task)
        {
            task.marked.get_or_insert(time);
        }
    }

    /// A stack was sampled as a task entered a call.
    pub fn note_stack(&mut self, task: TaskId, stack: StackId) {
        self.task(task).stack = stack;
    }

    fn note_process(&mut self, flags: u32, pid: i32, number: i32, time: Time) {
        if self.existing.is_some() {
            self.calls.push(Call { start: time, pid, number, flags, ..bytemuck::Zeroable::zeroed() });
        }
    }

    pub fn note_fork(&mut self, parent: i32, child: i32, time: Time) {
        self.note_process(flag::IS_FORK, parent, child, time);
    }

    /// The last thread of a process has ended.
    pub fn note_end_of_process(&mut self, pid: i32, time: Time) {
        self.note_process(flag::IS_END, pid, 0, time);
    }

    /// A task has ended, or the recording has. Its open call never returned.
    pub fn end_task(&mut self, task: TaskId, time: Time) {
        if let Some(Task { open: Some(call), stack, .. }) = self.tasks.get(&task) {
            self.keep(Call { end: time.max(call.start), stack: *stack, ..*call }, task);
        }
        self.tasks.remove(&task);
    }

    /// Events were lost, so any open call may have returned.
    pub fn abandon(&mut self) {
        for task in self.tasks.values_mut() {
            self.lost_exits += u64::from(task.open.take().is_some());
            task.stack = StackId::NONE;
        }
    }

    pub(super) fn finish(mut self, builder: &mut Builder) -> std::io::Result<()> {
        // With only `sys_enter`, no length is known.
        if !self.has_exits {
            return Ok(());
        }
        let mut tasks: Vec<TaskId> = self.tasks.keys().copied().collect();
        tasks.sort_unstable();
        for task in tasks {
            self.end_task(task, builder.last_time());
        }
        builder.source().count_dropped("system calls that began before the trace", self.lost_enters);
        builder.source().count_dropped("system calls whose exit is not in the trace", self.lost_exits);
        naming::add_slices(self, builder)
    }
}
