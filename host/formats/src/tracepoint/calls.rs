//! Kernel functions: the graph tracer's calls, the function tracer's, and the stacks that follow events.

use foldhash::HashMap;
use std::borrow::Cow;
use tracehost_model::{
    Builder, Event, EventId, EventRole, FunctionEntry, FunctionExit, KindId, Lane, LocationId, MAX_STACK_DEPTH,
    ModuleKind, NamedFrame, Precision, Sample, StackId, TaskId, ThreadId, Time, Unit,
};

/// The event whose samples are calls, each weighed by the time spent in the function itself.
const FUNCTION_TIME: &str = "function-time";
const KERNEL: &str = "[kernel.kallsyms]";

/// What an event says about kernel functions. A depth counts from any origin.
#[derive(Debug, PartialEq)]
pub(crate) enum Call<'a> {
    Enter {
        function: Cow<'a, str>,
        depth: i64,
    },
    /// A call ends, `duration` nanoseconds after it began.
    Exit {
        duration: Option<u64>,
        depth: i64,
    },
    /// A call that made none, printed as it begins.
    Leaf {
        function: Cow<'a, str>,
        duration: u64,
        depth: i64,
    },
    /// The function tracer saw a call.
    Seen {
        function: Cow<'a, str>,
        caller: Option<Cow<'a, str>>,
    },
    /// The stack of the event before, innermost first.
    Stack(Vec<Cow<'a, str>>),
}

/// Where and when an event happened.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub cpu: u32,
    /// Unknown if the trace has no times.
    pub time: Time,
    pub task: TaskId,
    pub thread: ThreadId,
}

/// Makes samples of what events say about kernel functions.
#[derive(Default)]
pub(super) struct Calls {
    frames: HashMap<String, LocationId>,
    /// The latest event of each of the first CPUs, to which a stack may follow.
    latest: Vec<Option<(KindId, Moment)>>,
    function_time: Option<EventId>,
}

fn traced_event(name: &str, unit: Unit) -> Event {
    Event { unit, role: EventRole::Counted, precision: Precision::Exact, ..Event::from_name(name) }
}

impl Moment {
    fn sample(self, event: EventId, stack: StackId, weight: u64) -> Sample {
        Sample { time: self.time, cpu: self.cpu, ..Sample::new(event, self.thread, stack, weight as f64) }
    }

    /// A task's calls nest, and those of the idle task on one CPU.
    fn lane(self, builder: &Builder) -> Lane {
        let is_idle = builder.profile().threads[self.thread].tid <= 0;
        Lane::keyed((KERNEL, self.task, is_idle.then_some(self.cpu)))
    }
}

impl Calls {
    #[inline]
    pub fn note_event(&mut self, kind: KindId, moment: Moment) {
        const MAX_CPUS: usize = 8192;
        let cpu = moment.cpu as usize;
        if cpu < MAX_CPUS {
            if self.latest.len() <= cpu {
                self.latest.resize(cpu + 1, None);
            }
            self.latest[cpu] = Some((kind, moment));
        }
    }

    fn frame(&mut self, function: &str, builder: &mut Builder) -> LocationId {
        if let Some(known) = self.frames.get(function) {
            return *known;
        }
        let module = builder.named_module(KERNEL, ModuleKind::Kernel);
        let frame = builder.named_frame(module, 0, NamedFrame { function: function.into(), ..NamedFrame::default() });
        self.frames.insert(function.into(), frame);
        frame
    }

    fn stack<'a>(&mut self, outermost_first: impl Iterator<Item = &'a Cow<'a, str>>, builder: &mut Builder) -> StackId {
        let mut stack = StackId::NONE;
        for function in outermost_first {
            let frame = self.frame(function, builder);
            stack = builder.stack(stack, frame);
        }
        stack
    }

    pub fn add(&mut self, call: Call, moment: Moment, builder: &mut Builder) {
        match call {
            Call::Enter { function, depth } => self.enter(&function, depth, moment, builder),
            Call::Exit { duration, depth } => self.exit(depth, duration, moment, builder),
            Call::Leaf { function, duration, depth } => {
                self.enter(&function, depth, moment, builder);
                self.exit(depth, Some(duration), moment, builder);
            }
            Call::Seen { function, caller } => {
                let stack = self.stack(caller.iter().chain([&function]), builder);
                let event = builder.event(traced_event("function", Unit::Count));
                builder.add_sample(moment.sample(event, stack, 1));
            }
            Call::Stack(functions) => self.add_stack(&functions, moment, builder),
        }
    }

    /// A stack makes a sample of the event before it.
    fn add_stack(&mut self, functions: &[Cow<str>], moment: Moment, builder: &mut Builder) {
        let latest = self.latest.get_mut(moment.cpu as usize).and_then(Option::take);
        let Some((kind, earlier)) = latest.filter(|(_, earlier)| earlier.thread == moment.thread) else { return };
        let stack = self.stack(functions.iter().take(MAX_STACK_DEPTH).rev(), builder);
        if stack != StackId::NONE {
            let event = builder.event(traced_event(&builder.profile().timeline.kinds[kind], Unit::Count));
            builder.add_sample(earlier.sample(event, stack, 1));
        }
    }

    fn enter(&mut self, name: &str, depth: i64, moment: Moment, builder: &mut Builder) {
        let frame = self.frame(name, builder);
        builder.enter_function(FunctionEntry { lane: moment.lane(builder), time: moment.time, depth, frame, name });
    }

    fn exit(&mut self, depth: i64, duration: Option<u64>, moment: Moment, builder: &mut Builder) {
        let exit = FunctionExit { lane: moment.lane(builder), time: moment.time, depth, duration, task: moment.task };
        let Some(call) = builder.exit_function(exit) else { return };
        let event =
            *self.function_time.get_or_insert_with(|| builder.event(traced_event(FUNCTION_TIME, Unit::Nanoseconds)));
        builder.add_sample(Sample { time: call.start, ..moment.sample(event, call.stack, call.own_time) });
    }
}

/// A name as the kernel prints it, without `+0x10/0x80`, ` [module]` or trace-cmd's ` (ffffffff81000000)`.
pub(super) fn function_name(text: &[u8]) -> Cow<'_, str> {
    let text = text.trim_ascii();
    String::from_utf8_lossy(text.split(|byte| matches!(byte, b'+' | b' ' | b'(')).next().unwrap_or(text))
}

/// `+ 12.100 us   |    name();`, as both the kernel and trace-cmd print the graph tracer's events.
pub(super) fn parse_graph(text: &[u8]) -> Option<Call<'_>> {
    let bar = memchr::memchr(b'|', text)?;
    let timing = &text[..bar];
    let call = text[bar + 1..].trim_ascii_start();
    let depth = (text.len() - bar - call.len()) as i64;
    let microseconds = str::from_utf8(timing).ok()?.split_ascii_whitespace().find_map(|word| word.parse::<f64>().ok());
    let duration = microseconds.map(|microseconds| (microseconds * 1000.0).round() as u64);
    // Newer kernels add a return value or a caller, as a comment.
    let call = call[..memchr::memmem::find(call, b"/*").unwrap_or(call.len())].trim_ascii_end();
    match call {
        [b'}', ..] => Some(Call::Exit { duration, depth }),
        [.., b'{'] => Some(Call::Enter { function: function_name(call), depth }),
        [.., b';'] => Some(Call::Leaf { function: function_name(call), duration: duration.unwrap_or(0), depth }),
        _ => None,
    }
}

/// `name <-caller`, or trace-cmd's name alone.
pub(super) fn parse_function(text: &[u8]) -> Option<Call<'_>> {
    let caller = memchr::memmem::find(text, b" <-").map(|at| {
        let rest = &text[at + 3..];
        function_name(rest.strip_prefix(b"-").unwrap_or(rest))
    });
    let function = function_name(text);
    (!function.is_empty()).then_some(Call::Seen { function, caller })
}

/// A line ` => name` for each frame.
pub(super) fn parse_stack(text: &[u8]) -> Call<'_> {
    let frames = text.split(|byte| *byte == b'\n').filter_map(|line| line.trim_ascii_start().strip_prefix(b"=>"));
    Call::Stack(frames.map(function_name).collect())
}
