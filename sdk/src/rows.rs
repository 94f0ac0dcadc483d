//! What a decoder makes. Times are nanoseconds.
//!
//! Where the host takes one of a closed set of strings, there is an enum whose `name` gives it. [`Samples`] is the
//! easy and fast way to add stacks, and [`Timeline`] to add slices, flows and counters. The host pairs begins with
//! ends and joins flows, in whatever order they come. [`decoding`](crate::decoding) helps with reading the file.

mod call_tree;
mod growing_tree;
mod samples;
mod timeline;

pub use crate::{
    bindings::wit::rows::{
        Counter, CounterEvent, EventDescription, FlowEvent, FlowStep, Frame, Label, LabelValue, Location, Log,
        PackedArgument, PackedSlice, Quantity, Run, Sample, Slice, Stack, StackSamples, WeightedSamples,
    },
    host::rows::{
        add_clock_snapshot, add_counted_event, add_counter_events, add_counters, add_described_event, add_event,
        add_flow_events, add_frames, add_image, add_labels, add_logs, add_module, add_packed_slices, add_perf_event,
        add_process_track, add_runs, add_samples, add_slices, add_slices_with_arguments, add_stack_samples, add_stacks,
        add_thread, add_thread_track, add_track, add_weighted_samples, count_dropped, count_lost, count_unread_lines,
        name_process, set_property, use_clock, warn,
    },
};
pub use call_tree::CallTree;
pub use growing_tree::{Call, GrowingTree};
pub use samples::{Samples, Taken};
pub use timeline::{Arguments, Phase, SliceEvent, Timeline, Value};

/// How many frames of a stack the host keeps.
pub const MAX_STACK_DEPTH: usize = 8192;
/// The function and module of a frame that stands for a stack's missing outer end.
pub const TRUNCATED: &str = "[truncated]";

macro_rules! closed_set {
    ($(#[$doc:meta])* $set:ident { $($(#[$case_doc:meta])* $case:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $set {
            $($(#[$case_doc])* $case,)*
        }

        impl $set {
            /// The strings that the host takes.
            pub const NAMES: &[&str] = &[$($name),*];

            /// The string that the host takes.
            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}

closed_set! {
    /// What an image's addresses count from.
    Addressing {
        /// The start of its file.
        FileOffset = "file-offset",
        /// They are its own virtual addresses.
        Virtual = "virtual",
        /// The start of a kernel's .text.
        KernelText = "kernel-text",
        /// Nothing that a file could tell.
        None = "none",
        /// Where the first byte of its file is loaded.
        Relative = "relative",
    }
}

closed_set! {
    /// What an event's values are in.
    Unit {
        /// A plain number.
        Count = "count",
        /// Time.
        Nanoseconds = "nanoseconds",
        /// Memory.
        Bytes = "bytes",
    }
}

closed_set! {
    /// What a module of named frames holds.
    ModuleKind {
        /// Compiled code.
        Native = "native",
        /// The kernel's code.
        Kernel = "kernel",
        /// Code that a runtime made or interprets.
        Jit = "jit",
        /// Android's bytecode.
        Dex = "dex",
        /// It is not known.
        Unknown = "unknown",
    }
}

closed_set! {
    /// What a track holds that is not a thread's.
    TrackKind {
        /// The values of one counter.
        Counter = "counter",
        /// Slices that may overlap.
        Async = "async",
        /// Slices that are part of those that enclose them.
        Nested = "nested",
    }
}

closed_set! {
    /// The state that a thread leaves its CPU in.
    EndState {
        /// It was preempted.
        Runnable = "runnable",
        /// It waits for a lock, a timer, a pipe and so on.
        Sleeping = "sleeping",
        /// It is in uninterruptible sleep.
        Disk = "disk",
        /// Either of the last two.
        Blocked = "blocked",
        /// It has exited.
        Dead = "dead",
        /// The recording ended first.
        Running = "running",
    }
}

closed_set! {
    /// How much a log line matters.
    Level {
        /// Android's V.
        Verbose = "verbose",
        /// Android's D.
        Debug = "debug",
        /// Android's I.
        Info = "info",
        /// Android's W.
        Warning = "warning",
        /// Android's E.
        Error = "error",
        /// Android's F.
        Fatal = "fatal",
    }
}

closed_set! {
    /// Whether an event has samples of its own.
    EventRole {
        /// It has.
        Sampled = "sampled",
        /// Its weights come with another event's samples, and add nothing to their number.
        Counted = "counted",
    }
}

closed_set! {
    /// What an event measures.
    EventKind {
        /// Time on a CPU.
        CpuTime = "cpu-time",
        /// A CPU's cycles.
        Cycles = "cycles",
        /// A thread leaving its CPU.
        ContextSwitch = "context-switch",
        /// Time off the CPU. A sample is taken as its wait ends.
        OffCpuTime = "off-cpu-time",
        /// Time both on and off the CPU.
        WallTime = "wall-time",
        /// Allocations, or their bytes.
        Heap = "heap",
        /// Anything else.
        Other = "other",
    }
}

closed_set! {
    /// Whether an event's weights are estimates.
    Precision {
        /// Only some occurrences were recorded.
        Sampled = "sampled",
        /// Every occurrence was recorded.
        Exact = "exact",
    }
}

closed_set! {
    /// What a step is to its flow.
    FlowRole {
        /// The flow starts here.
        Start = "start",
        /// It arrives here, and goes on from here.
        Step = "step",
        /// It arrives here. It may arrive elsewhere too, from the same slice.
        End = "end",
        /// A step if the flow has started, and otherwise its start.
        StartOrStep = "start-or-step",
        /// It arrives here, and its id is free for another flow.
        Terminate = "terminate",
    }
}

closed_set! {
    /// Which slice of its track a flow event belongs to.
    FlowBinding {
        /// The innermost one at the event's time.
        Enclosing = "enclosing",
        /// The first one that begins at that time or later.
        Next = "next",
    }
}

impl EventDescription {
    /// An event that has samples of its own, for [`add_described_event`].
    pub fn new(name: impl Into<String>, unit: Unit, kind: EventKind, precision: Precision) -> Self {
        Self {
            name: name.into(),
            unit: unit.name().into(),
            role: EventRole::Sampled.name().into(),
            kind: kind.name().into(),
            precision: precision.name().into(),
            has_length: false,
        }
    }
}

impl Label {
    /// One whose value is text.
    pub fn text(key: impl Into<String>, text: impl Into<String>) -> Self {
        Self { key: key.into(), value: LabelValue::Text(text.into()) }
    }

    /// One whose value is a number. Its unit may be empty.
    pub fn number(key: impl Into<String>, value: i64, unit: impl Into<String>) -> Self {
        Self { key: key.into(), value: LabelValue::Number(Quantity { value, unit: unit.into() }) }
    }
}

impl Frame {
    /// A function by its name, with no address, file or line.
    pub fn named(module: u32, function: impl Into<String>) -> Self {
        let function = function.into();
        Self { image: module, address: 0, is_return: false, function, file: String::new(), line: 0, inlined: false }
    }

    /// An address for the host to name.
    pub fn at(image: u32, address: u64, is_return: bool) -> Self {
        Self { image, address, is_return, function: String::new(), file: String::new(), line: 0, inlined: false }
    }
}
