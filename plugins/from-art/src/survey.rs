//! The first reading of a file: all that has to be known before its first record can be shown.

use super::{
    call_stack::{CallStack, Exit},
    header::{BlockLayout, Encoding, Header},
    input::Parsed,
    methods::Method,
    records::{self, Action, Record, Visitor},
    summary::Summary,
    times::{self, Clocks, Wrapping},
};
use foldhash::HashMap;
use tracehost_sdk::rows::Precision;

/// The sampler sleeps and then suspends all threads, which takes longer than this many nanoseconds. Most steps from
/// one entry or exit to the next are far shorter.
const MIN_SAMPLING_INTERVAL: u64 = 50_000;
/// A trace is instrumented if more than one of so many steps is shorter than that.
const STEPS_PER_SHORT_STEP: u64 = 10;
/// How many of the other steps the sampler's interval is estimated from.
const MAX_LONG_STEPS: usize = 1 << 16;

#[derive(Default)]
pub struct Thread {
    /// The id that the file lists it by. A record of versions 1 to 3 has only its low 16 bits.
    pub listed_id: Option<u32>,
    pub name: String,
    pub has_exited: bool,
    /// The methods that it was in when the trace began, and was seen to leave. Innermost first.
    pub earlier_calls: Vec<Option<u64>>,
    calls: CallStack,
    last_time: Option<u64>,
}

#[derive(Default)]
pub struct Survey {
    pub layout: BlockLayout,
    pub header: Option<Header>,
    pub summary: Summary,
    /// By the id in their records.
    pub threads: HashMap<u32, Thread>,
    pub methods: HashMap<u64, Method>,
    /// Whether every record up to the end of the recording is there.
    pub is_whole: bool,
    /// How often a thread's time moved on, and how often by less than a sampler's would.
    steps: u64,
    short_steps: u64,
    /// In nanoseconds.
    long_steps: Vec<u64>,
    last_time: u64,
    is_out_of_order: bool,
}

impl Survey {
    /// Also gives how the reading ended.
    pub fn of(artifact: usize) -> (Self, Parsed) {
        let (survey, outcome) = Self::assuming(artifact, BlockLayout::MethodFirst);
        let is_guessed = survey.header.is_some_and(|header| header.encoding == Encoding::Blocks(survey.layout));
        // Read in the wrong layout, a file goes astray at its first method.
        if is_guessed && outcome.is_err() {
            let (other, other_outcome) = Self::assuming(artifact, BlockLayout::Numbered);
            if other.methods.len() > survey.methods.len() || other_outcome.is_ok() {
                return (other, other_outcome);
            }
        }
        (survey, outcome)
    }

    fn assuming(artifact: usize, layout: BlockLayout) -> (Self, Parsed) {
        let mut survey = Self { layout, ..Self::default() };
        let outcome = records::read(artifact, layout, &mut survey);
        survey.is_whole = outcome.is_ok() && !survey.summary.has_overflowed;
        survey.take_in_summary();
        (survey, outcome)
    }

    fn take_in_summary(&mut self) {
        let has_long_ids = self.header.is_some_and(|header| matches!(header.encoding, Encoding::Blocks(_)));
        let id_in_records = |id: u32| if has_long_ids { id } else { id & 0xffff };
        for (id, name) in &self.summary.threads {
            let thread = self.threads.entry(id_in_records(*id)).or_default();
            thread.listed_id = Some(*id);
            thread.name.clone_from(name);
        }
        for id in self.summary.exited_threads() {
            self.threads.entry(id_in_records(id)).or_default().has_exited = true;
        }
        self.methods.extend(self.summary.methods.drain(..));
    }

    /// Without a summary, a single clock is taken for wall time, which is ART's default.
    pub fn clocks(&self, header: Header) -> Clocks {
        if header.has_two_clocks {
            Clocks::Both
        } else if header.is_of_cpu_time || self.summary.is_of_cpu_time {
            Clocks::Cpu
        } else {
            Clocks::Wall
        }
    }

    pub fn wrapping(&self, header: Header) -> Wrapping {
        let is_short = self.summary.elapsed.is_some_and(|elapsed| elapsed / 1000 <= u32::MAX.into());
        if is_short || !header.has_short_times() {
            Wrapping::Never
        } else if self.is_out_of_order {
            Wrapping::ByThread
        } else {
            Wrapping::ByFile
        }
    }

    /// A file does not say whether it was sampled, but its times do.
    pub fn precision(&self) -> Precision {
        if self.short_steps * STEPS_PER_SHORT_STEP > self.steps { Precision::Exact } else { Precision::Sampled }
    }

    /// The nanoseconds between two samples, if it was sampled and has wall times. A thread gets records only when its
    /// stack has changed, so this is the lower quartile of its steps.
    pub fn sampling_interval(&self, header: Header) -> Option<u64> {
        if self.precision() == Precision::Exact || self.clocks(header) == Clocks::Cpu {
            return None;
        }
        let mut steps = self.long_steps.clone();
        steps.sort_unstable();
        steps.get(steps.len() / 4).copied()
    }
}

impl Visitor for Survey {
    fn header(&mut self, header: Header) {
        self.header = Some(header);
    }

    fn summary(&mut self, text: &str) {
        self.summary = Summary::parse(text);
    }

    fn thread(&mut self, id: u32, name: String) {
        self.threads.entry(id).or_default().name = name;
    }

    fn method(&mut self, id: u64, method: Method) {
        self.methods.insert(id, method);
    }

    #[inline]
    fn record(&mut self, record: Record) -> Parsed {
        self.is_out_of_order |= !times::follows(record.time, self.last_time);
        self.last_time = record.time;
        let thread = self.threads.entry(record.thread).or_default();
        if let Some(header) = &self.header
            && let Some(last_time) = thread.last_time.replace(record.time)
            && record.time > last_time
        {
            self.steps += 1;
            let step = header.nanoseconds(record.time - last_time);
            if step < MIN_SAMPLING_INTERVAL {
                self.short_steps += 1;
            } else if self.long_steps.len() < MAX_LONG_STEPS {
                self.long_steps.push(step);
            }
        }
        match record.action {
            Action::Enter(method) => thread.calls.enter(method),
            Action::Exit(method) => {
                if let Exit::OfEarlierCall = thread.calls.exit(method) {
                    thread.earlier_calls.push(method);
                }
            }
        }
        Ok(())
    }
}
