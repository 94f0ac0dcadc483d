//! Kernel functions: the graph tracer's calls, the function tracer's, and the stacks that follow events.

use foldhash::HashMap;
use std::borrow::Cow;
use tracehost_model::{
    Arguments, Builder, Event, EventId, EventRole, KindId, LocationId, MAX_STACK_DEPTH, ModuleKind, NamedFrame,
    Precision, Sample, Span, StackId, TaskId, ThreadId, Time, Unit,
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

struct Open {
    frame: LocationId,
    stack: StackId,
    depth: i64,
    start: Time,
    /// How long its calls have taken.
    in_callees: u64,
}

#[derive(Default)]
pub(super) struct Calls {
    frames: HashMap<String, LocationId>,
    /// By task, and for the idle task by CPU too.
    open: HashMap<(TaskId, u32), Vec<Open>>,
    /// The latest event of each of the first CPUs.
    latest: Vec<Option<(Time, KindId, ThreadId)>>,
    function_time: Option<EventId>,
    unmatched: u64,
}

fn traced_event(name: &str, unit: Unit) -> Event {
    Event { unit, role: EventRole::Counted, precision: Precision::Exact, ..Event::from_name(name) }
}

impl Calls {
    #[inline]
    pub fn note_event(&mut self, cpu: u32, time: Time, kind: KindId, thread: ThreadId) {
        const MAX_CPUS: u32 = 8192;
        if cpu < MAX_CPUS {
            if self.latest.len() <= cpu as usize {
                self.latest.resize(cpu as usize + 1, None);
            }
            self.latest[cpu as usize] = Some((time, kind, thread));
        }
    }

    /// After lost events, the calls that were open may have ended.
    pub fn forget_open_calls(&mut self) {
        self.unmatched += self.open.drain().map(|(_, calls)| calls.len() as u64).sum::<u64>();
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

    pub fn add(&mut self, call: Call, cpu: u32, time: Time, task: TaskId, builder: &mut Builder) {
        let thread = builder.thread(task, time);
        let key = (task, if builder.profile().threads[thread].tid > 0 { 0 } else { cpu });
        match call {
            Call::Enter { function, depth } => self.enter(key, &function, depth, time, builder),
            Call::Exit { duration, depth } => self.exit(key, depth, (cpu, time), duration, builder),
            Call::Leaf { function, duration, depth } => {
                self.enter(key, &function, depth, time, builder);
                self.exit(key, depth, (cpu, time), Some(duration), builder);
            }
            Call::Seen { function, caller } => {
                let stack = self.stack(caller.iter().chain([&function]), builder);
                let event = builder.event(traced_event("function", Unit::Count));
                builder.add_sample(Sample { time, cpu, ..Sample::new(event, thread, stack, 1.0) });
            }
            Call::Stack(functions) => {
                let latest = self.latest.get_mut(cpu as usize).and_then(Option::take);
                let Some((time, kind, thread)) = latest.filter(|latest| latest.2 == thread) else { return };
                let stack = self.stack(functions.iter().take(MAX_STACK_DEPTH).rev(), builder);
                if stack != StackId::NONE {
                    let name = builder.profile().timeline.kinds[kind].clone();
                    let event = builder.event(traced_event(&name, Unit::Count));
                    builder.add_sample(Sample { time, cpu, ..Sample::new(event, thread, stack, 1.0) });
                }
            }
        }
    }

    fn enter(&mut self, key: (TaskId, u32), function: &str, depth: i64, start: Time, builder: &mut Builder) {
        let frame = self.frame(function, builder);
        let open = self.open.entry(key).or_default();
        while open.len() >= MAX_STACK_DEPTH || open.last().is_some_and(|call| call.depth >= depth) {
            open.pop();
            self.unmatched += 1;
        }
        let stack = builder.stack(open.last().map_or(StackId::NONE, |caller| caller.stack), frame);
        open.push(Open { frame, stack, depth, start, in_callees: 0 });
    }

    fn exit(
        &mut self,
        key: (TaskId, u32),
        depth: i64,
        (cpu, time): (u32, Time),
        duration: Option<u64>,
        builder: &mut Builder,
    ) {
        let open = self.open.entry(key).or_default();
        while open.pop_if(|call| call.depth > depth).is_some() {
            self.unmatched += 1;
        }
        let Some(call) = open.pop_if(|call| call.depth == depth) else {
            self.unmatched += 1;
            return;
        };
        let duration = duration.unwrap_or(time.since(call.start));
        if let Some(caller) = open.last_mut() {
            caller.in_callees = caller.in_callees.saturating_add(duration);
        }
        let event =
            *self.function_time.get_or_insert_with(|| builder.event(traced_event(FUNCTION_TIME, Unit::Nanoseconds)));
        let (thread, own) = (builder.thread(key.0, time), duration.saturating_sub(call.in_callees));
        builder.add_sample(Sample { time: call.start, cpu, ..Sample::new(event, thread, call.stack, own as f64) });
        if call.start != Time::UNKNOWN {
            let name = builder.profile().named_frames[&call.frame].function.clone();
            let track = builder.thread_track(key.0);
            builder.add_slice(
                track,
                Span::new(call.start, call.start.after(duration)),
                name.as_bytes(),
                &Arguments::NONE,
            );
        }
    }

    pub fn finish(mut self, builder: &mut Builder) {
        self.forget_open_calls();
        builder.source().count_dropped("kernel function calls whose start or end is not in the trace", self.unmatched);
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
    let (timing, call) = (&text[..bar], text[bar + 1..].trim_ascii_start());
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
