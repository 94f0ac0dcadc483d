//! The recording that a test makes up for an exporter. It goes into the host's own model.

use super::Harness;
use std::{collections::BTreeMap, ops::Range};
use tracehost_model::{
    Arguments, Builder, EndState, Event, ModuleKind, NamedFrame, Owner, Profile, Sample, Span, StackId, ThreadId, Time,
    TrackKind,
};

const EVENT: &str = "cpu-clock";
const PERIOD: u64 = 1000;
const PRIORITY: i32 = 120;
/// Up to this many samples of one call each get a time of their own.
const MAX_TIMED: u64 = 64 << 10;

/// A change of who runs. These reach the model in time order, whatever the order of the calls.
enum Switch {
    Wake { waker: ThreadId, thread: ThreadId },
    Run { thread: ThreadId, cpu: u32, end: u64, end_state: u8 },
}

pub(super) struct Recording {
    builder: Builder,
    /// By what the test calls them.
    threads: BTreeMap<String, ThreadId>,
    last_sample: u64,
    switches: Vec<(u64, Switch)>,
}

impl Default for Recording {
    fn default() -> Self {
        let mut builder = Builder::default();
        builder.begin_source("harness");
        Self { builder, threads: BTreeMap::new(), last_sample: 0, switches: Vec::new() }
    }
}

fn span(time: Range<u64>) -> Span {
    Span::new(Time::from_unsigned(time.start), Time::from_unsigned(time.end))
}

impl Recording {
    /// One that the test has not described is the next thread of process 1.
    fn thread(&mut self, key: &str) -> ThreadId {
        let tid = self.threads.len() as i32 + 1;
        *self.threads.entry(key.into()).or_insert_with(|| self.builder.named_thread(1, tid, key))
    }

    fn call(&mut self, caller: StackId, function: &str) -> StackId {
        let module = self.builder.named_module("/bin/app", ModuleKind::Native);
        let frame =
            self.builder.named_frame(module, 0, NamedFrame { function: function.into(), ..NamedFrame::default() });
        self.builder.stack(caller, frame)
    }

    fn add_samples(&mut self, thread: ThreadId, stack: StackId, count: u64) {
        let event = self.builder.event(Event::from_name(EVENT));
        let time = Time::from_unsigned(self.last_sample + PERIOD);
        self.builder.add_sample(Sample { time, count, ..Sample::new(event, thread, stack, (count * PERIOD) as f64) });
        self.last_sample += count * PERIOD;
    }

    /// `facts` become those of its one input.
    pub fn finish(mut self, facts: &BTreeMap<String, String>) -> Profile {
        self.builder.event(Event::from_name(EVENT));
        self.switches.sort_by_key(|(time, switch)| (*time, matches!(switch, Switch::Run { .. })));
        for (time, switch) in self.switches {
            match switch {
                Switch::Wake { waker, thread } => {
                    let task = self.builder.profile().threads[thread].task;
                    self.builder.wake(task, Time::from_unsigned(time), waker);
                }
                Switch::Run { thread, cpu, end, end_state } => {
                    self.builder.add_run(thread, cpu, span(time..end), PRIORITY, EndState::from_letter(end_state));
                }
            }
        }
        for (key, value) in facts {
            self.builder.source().set(key, value);
        }
        self.builder.finish()
    }
}

impl Harness {
    /// Describes the thread that later calls know as `key`. Any other key is the name of a thread of process 1.
    pub fn thread(mut self, key: &str, pid: i32, tid: i32, name: &str) -> Self {
        let thread = self.recording.builder.named_thread(pid, tid, name);
        self.recording.threads.insert(key.into(), thread);
        self
    }

    /// Adds `count` samples of `cpu-clock`, each with a period of 1,000. The stack is outermost first.
    pub fn samples(mut self, thread: &str, stack: &[&str], count: u64) -> Self {
        let recording = &mut self.recording;
        let thread = recording.thread(thread);
        let mut node = StackId::NONE;
        for function in if stack.is_empty() { &["[unknown]"] } else { stack } {
            node = recording.call(node, function);
        }
        if count > MAX_TIMED {
            recording.add_samples(thread, node, count);
        } else {
            for _ in 0..count {
                recording.add_samples(thread, node, 1);
            }
        }
        self
    }

    /// Adds a whole stack tree at once, for large inputs: function names, nodes as parent and index of a name, and
    /// sample counts by node.
    pub fn tree(mut self, names: Vec<String>, nodes: Vec<(u32, u32)>, counts: &[(u32, u64)]) -> Self {
        let recording = &mut self.recording;
        let thread = recording.thread("main");
        let mut stacks = Vec::with_capacity(nodes.len());
        for (parent, name) in nodes {
            let caller = stacks.get(parent as usize).copied().unwrap_or(StackId::NONE);
            stacks.push(recording.call(caller, &names[name as usize]));
        }
        for (node, count) in counts {
            recording.add_samples(thread, stacks[*node as usize], *count);
        }
        self
    }

    /// A thread holds a CPU, and leaves it in the state with this letter, such as `b'S'`. Its waits follow from its runs.
    pub fn run(mut self, thread: &str, cpu: u32, time: Range<u64>, end_state: u8) -> Self {
        let thread = self.recording.thread(thread);
        self.recording.switches.push((time.start, Switch::Run { thread, cpu, end: time.end, end_state }));
        self
    }

    /// One thread wakes another.
    pub fn wake(mut self, waker: &str, thread: &str, time: u64) -> Self {
        let waker = self.recording.thread(waker);
        let thread = self.recording.thread(thread);
        self.recording.switches.push((time, Switch::Wake { waker, thread }));
        self
    }

    /// Adds a slice to a thread's track.
    pub fn slice(mut self, thread: &str, name: &str, time: Range<u64>) -> Self {
        let thread = self.recording.thread(thread);
        let builder = &mut self.recording.builder;
        let track = builder.thread_track(builder.profile().threads[thread].task);
        builder.add_slice(track, span(time), name.as_bytes(), &Arguments::NONE);
        self
    }

    /// A counter changes.
    pub fn counter(mut self, name: &str, time: u64, value: f64) -> Self {
        let builder = &mut self.recording.builder;
        let track = builder.track(TrackKind::Counter, Owner::System, name.as_bytes(), "");
        builder.add_counter(track, Time::from_unsigned(time), value);
        self
    }

    /// A thread logs a line, at the level `I`.
    pub fn log(mut self, thread: &str, time: u64, tag: &str, message: &str) -> Self {
        let thread = self.recording.thread(thread);
        self.recording.builder.add_log(Time::from_unsigned(time), thread, b'I', tag.as_bytes(), message.as_bytes());
        self
    }
}
