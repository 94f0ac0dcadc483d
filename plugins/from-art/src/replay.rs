//! The second reading of a file, which follows each thread's stack from record to record.

use super::{
    call_stack::{CallStack, Exit},
    header::Header,
    input::Parsed,
    own_times::{OwnTimes, Stack, signed},
    records::{Action, Record, Visitor},
    survey::{self, Survey},
    times::{Clocks, Converter, Times},
};
use foldhash::HashMap;
use tracehost_sdk::{
    Result,
    rows::{self, Arguments, Frame, ModuleKind, Phase, Samples, SliceEvent, Timeline, Value},
};

/// The file does not say which dex file a method is in.
const MODULE: &str = "[java]";
const UNKNOWN_METHOD: &str = "[unknown]";

struct Thread {
    id: u32,
    /// None without wall times, since each thread's CPU time is a clock of its own.
    track: Option<u32>,
    has_exited: bool,
    calls: CallStack,
    stack: Stack,
    /// Those of its last record.
    times: Times,
}

/// A method as the host knows it.
#[derive(Clone, Copy)]
struct AddedMethod<'a> {
    name: &'a str,
    frame: u32,
}

pub struct Replay<'a> {
    survey: &'a Survey,
    header: Header,
    converter: Converter,
    module: u32,
    own_times: OwnTimes<'a>,
    timeline: Timeline,
    threads: Vec<Thread>,
    thread_indexes: HashMap<u32, usize>,
    methods: HashMap<Option<u64>, AddedMethod<'a>>,
    exits_without_entry: u64,
}

impl<'a> Replay<'a> {
    pub fn new(survey: &'a Survey, header: Header, samples: &'a mut Samples) -> Self {
        let clocks = survey.clocks(header);
        rows::use_clock(if survey.summary.is_of_dalvik { "realtime" } else { "monotonic" });
        Self {
            survey,
            header,
            converter: Converter::new(header, clocks, survey.wrapping(header)),
            module: rows::add_module(MODULE, ModuleKind::Dex.name()),
            own_times: OwnTimes::new(samples, survey, header),
            timeline: Timeline::default(),
            threads: Vec::new(),
            thread_indexes: HashMap::default(),
            methods: HashMap::default(),
            exits_without_entry: 0,
        }
    }

    fn method(&mut self, id: Option<u64>) -> AddedMethod<'a> {
        *self.methods.entry(id).or_insert_with(|| {
            let method = id.and_then(|id| self.survey.methods.get(&id));
            let name = method.map_or(UNKNOWN_METHOD, |method| &method.name);
            let file = method.map(|method| method.file.clone()).unwrap_or_default();
            AddedMethod { name, frame: self.own_times.add_frame(Frame { file, ..Frame::named(self.module, name) }) }
        })
    }

    /// Called at a thread's first record. Gives its index.
    fn add_thread(&mut self, record: &Record) -> usize {
        let unlisted = survey::Thread::default();
        let surveyed = self.survey.threads.get(&record.thread).unwrap_or(&unlisted);
        let tid = surveyed.listed_id.unwrap_or(record.thread).cast_signed();
        let id = rows::add_thread(self.survey.summary.pid.unwrap_or(-1), tid, &surveyed.name);
        let mut stack = None;
        for method in surveyed.earlier_calls.iter().rev() {
            let frame = self.method(*method).frame;
            stack = self.own_times.callee(stack, frame);
        }
        self.threads.push(Thread {
            id,
            track: (self.survey.clocks(self.header) != Clocks::Cpu).then(|| rows::add_thread_track(id)),
            has_exited: surveyed.has_exited,
            calls: CallStack::default(),
            stack,
            times: self.converter.times(record, Times::default()),
        });
        self.thread_indexes.insert(record.thread, self.threads.len() - 1);
        self.threads.len() - 1
    }

    /// An event at the time of the thread's last record.
    fn slice_event(&self, thread: &Thread, phase: Phase, name: &'a str) -> Option<SliceEvent<'a>> {
        let time = signed(self.header.start_time.saturating_add(thread.times.wall));
        Some(SliceEvent::new(thread.track?, time, phase, name))
    }

    fn enter(&mut self, index: usize, id: u64) {
        let method = self.method(Some(id));
        let thread = &mut self.threads[index];
        thread.calls.enter(id);
        thread.stack = self.own_times.callee(thread.stack, method.frame);
        if let Some(begin) = self.slice_event(&self.threads[index], Phase::Begin, method.name) {
            self.timeline.slice(begin);
        }
    }

    fn exit(&mut self, index: usize, method: Option<u64>) {
        let thread = &mut self.threads[index];
        match thread.calls.exit(method) {
            Exit::Ends(count) => {
                for _ in 0..count {
                    self.end_call(index, &Arguments::default());
                }
            }
            Exit::OfEarlierCall => {
                thread.stack = self.own_times.caller(thread.stack);
                self.exits_without_entry += 1;
            }
            Exit::Stray => self.exits_without_entry += 1,
        }
    }

    fn end_call(&mut self, index: usize, arguments: &Arguments) {
        let thread = &mut self.threads[index];
        thread.stack = self.own_times.caller(thread.stack);
        if let Some(end) = self.slice_event(&self.threads[index], Phase::End, "") {
            self.timeline.slice_with_arguments(end, arguments);
        }
    }

    /// The calls that are still open last until the trace was stopped. If the thread had exited by then, or records
    /// are missing, nothing is known after its last record.
    fn end_thread(&mut self, index: usize) -> Result {
        let thread = &mut self.threads[index];
        if self.survey.is_whole
            && !thread.has_exited
            && thread.track.is_some()
            && let Some(elapsed) = self.survey.summary.elapsed
        {
            let end = Times { wall: elapsed.max(thread.times.wall), ..thread.times };
            self.own_times.charge(thread.id, thread.stack, thread.times, end)?;
            thread.times = end;
        }
        let mut mark = Arguments::default();
        mark.push("unfinished", Value::Boolean(true));
        for _ in 0..thread.calls.depth() {
            self.end_call(index, &mark);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result {
        for index in 0..self.threads.len() {
            self.end_thread(index)?;
        }
        rows::count_dropped("slices of methods that have an exit and no entry", self.exits_without_entry);
        self.timeline.finish()
    }
}

impl Visitor for Replay<'_> {
    #[inline]
    fn record(&mut self, record: Record) -> Parsed {
        let index = self.thread_indexes.get(&record.thread).copied().unwrap_or_else(|| self.add_thread(&record));
        let thread = &mut self.threads[index];
        let now = self.converter.times(&record, thread.times);
        self.own_times.charge(thread.id, thread.stack, thread.times, now)?;
        thread.times = now;
        match record.action {
            Action::Enter(method) => self.enter(index, method),
            Action::Exit(method) => self.exit(index, method),
        }
        Ok(())
    }
}
