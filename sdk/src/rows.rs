//! What a decoder makes. Times are nanoseconds.
//!
//! Where the host takes one of a closed set of strings, there is an enum whose `name` gives it. [`Samples`] is the
//! easy and fast way to add stacks.

use crate::{NONE, Result};
pub use crate::{
    bindings::wit::rows::{Counter, Frame, Location, Log, Run, Sample, Slice, StackSamples},
    host::rows::{
        add_clock_snapshot, add_counted_event, add_counters, add_event, add_frames, add_image, add_logs, add_module,
        add_process_track, add_runs, add_samples, add_slices, add_slices_with_arguments, add_stack_samples, add_thread,
        add_thread_track, add_track, count_dropped, count_lost, count_unread_lines, name_process, set_property,
        use_clock, warn,
    },
};

/// How many frames and values a batch of samples holds before it goes to the host.
const BATCH: usize = 64 << 10;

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

impl Frame {
    /// A function by its name, with no address, file or line.
    pub fn named(module: u32, function: impl Into<String>) -> Self {
        Self { function: function.into(), ..Self::at(module, 0, false) }
    }

    /// An address for the host to name.
    pub fn at(image: u32, address: u64, is_return: bool) -> Self {
        Self { image, address, is_return, function: String::new(), file: String::new(), line: 0, inlined: false }
    }
}

/// Who a sample is of, when it was taken, and how many it stands for.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Taken {
    /// From [`add_thread`].
    pub thread: u32,
    /// 0 if unknown.
    pub time: u64,
    /// [`NONE`] if unknown.
    pub cpu: u32,
    /// How many samples.
    pub count: u64,
}

impl Taken {
    /// One sample of a thread, with no time or CPU.
    pub fn of(thread: u32) -> Self {
        Self { thread, time: 0, cpu: NONE, count: 1 }
    }
}

/// Collects frames and samples, and hands them to the host in batches. A decoder uses one, in place of
/// [`add_frames`] and [`add_stack_samples`], and ends it with [`Samples::finish`].
pub struct Samples {
    frames: Vec<Frame>,
    frame_count: u32,
    batch: StackSamples,
}

impl Default for Samples {
    fn default() -> Self {
        let batch = StackSamples {
            events: Vec::new(),
            time: Vec::new(),
            thread: Vec::new(),
            cpu: Vec::new(),
            count: Vec::new(),
            depth: Vec::new(),
            frames: Vec::new(),
            values: Vec::new(),
        };
        Self { frames: Vec::new(), frame_count: 0, batch }
    }
}

impl Samples {
    /// Gives a frame an id for stacks. It does not look for an equal one.
    pub fn frame(&mut self, frame: Frame) -> u32 {
        self.frames.push(frame);
        self.frame_count += 1;
        self.frame_count - 1
    }

    /// Adds a sample with a value in each of `events`. `stack` is innermost first.
    #[inline]
    pub fn add(&mut self, taken: Taken, stack: &[u32], events: &[u32], values: &[u64]) -> Result {
        if self.batch.frames.len() + self.batch.values.len() > BATCH || !self.batch.events.iter().eq(events) {
            self.flush()?;
            self.batch.events = events.into();
        }
        let batch = &mut self.batch;
        batch.time.push(taken.time);
        batch.thread.push(taken.thread);
        batch.cpu.push(taken.cpu);
        batch.count.push(taken.count);
        batch.depth.push(stack.len() as u32);
        batch.frames.extend_from_slice(stack);
        batch.values.extend_from_slice(values);
        Ok(())
    }

    fn flush(&mut self) -> Result {
        if !self.frames.is_empty() {
            add_frames(&std::mem::take(&mut self.frames));
        }
        let batch = &mut self.batch;
        if !batch.time.is_empty() {
            add_stack_samples(batch)?;
        }
        for column in [&mut batch.time, &mut batch.count, &mut batch.values] {
            column.clear();
        }
        for column in [&mut batch.thread, &mut batch.cpu, &mut batch.depth, &mut batch.frames] {
            column.clear();
        }
        Ok(())
    }

    /// Hands over what is left.
    pub fn finish(mut self) -> Result {
        self.flush()
    }
}
