//! Samples, handed to the host in batches.

use super::{Frame, Stack, WeightedSamples, add_frames, add_stacks, add_weighted_samples};
use crate::{NONE, Result, artifacts};

/// How many frames and weights a batch holds before it goes to the host.
const BATCH: usize = 64 << 10;
/// The time of a sample that has none.
const NO_TIME: i64 = i64::MIN;

/// Who a sample is of, when it was taken, and how many it stands for.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Taken {
    /// From [`add_thread`](super::add_thread).
    pub thread: u32,
    /// 0 if unknown.
    pub time: u64,
    /// A time that may be 0 or negative. If it is set, it holds in the place of `time`.
    pub signed_time: Option<i64>,
    /// [`NONE`] if unknown.
    pub cpu: u32,
    /// How many samples.
    pub count: u64,
    /// From [`add_labels`](super::add_labels), or [`NONE`].
    pub labels: u32,
}

impl Taken {
    /// One sample of a thread, with no time, CPU or labels.
    pub fn of(thread: u32) -> Self {
        Self { thread, time: 0, signed_time: None, cpu: NONE, count: 1, labels: NONE }
    }

    fn time_for_host(&self) -> i64 {
        match self.signed_time {
            Some(time) => time.max(NO_TIME + 1),
            None if self.time == 0 => NO_TIME,
            None => self.time.try_into().unwrap_or(i64::MAX),
        }
    }
}

/// Collects frames and samples, and hands them to the host in batches. A decoder uses one, in place of
/// [`add_frames`] and [`add_weighted_samples`], and ends it with [`Samples::finish`].
pub struct Samples {
    frames: Vec<Frame>,
    frame_count: u32,
    stacks: Vec<Stack>,
    stack_count: u32,
    batch: WeightedSamples,
    form: Form,
}

/// How the rows of a batch give their stacks.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Frames,
    Ids,
}

impl Default for Samples {
    fn default() -> Self {
        let batch = WeightedSamples {
            events: Vec::new(),
            time: Vec::new(),
            thread: Vec::new(),
            cpu: Vec::new(),
            count: Vec::new(),
            labels: Vec::new(),
            depth: Vec::new(),
            frames: Vec::new(),
            weights: Vec::new(),
        };
        Self { frames: Vec::new(), frame_count: 0, stacks: Vec::new(), stack_count: 0, batch, form: Form::Frames }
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
        self.add_row(taken, stack, events)?;
        self.batch.weights.extend(values.iter().map(|value| *value as f64));
        Ok(())
    }

    /// The same with weights that may be negative or fractional. They must be finite.
    #[inline]
    pub fn add_weighted(&mut self, taken: Taken, stack: &[u32], events: &[u32], weights: &[f64]) -> Result {
        self.add_row(taken, stack, events)?;
        self.batch.weights.extend(weights.iter().copied());
        Ok(())
    }

    /// Gives the stack of `frame` on top of `caller` an id. [`CallTree`](super::CallTree) is the easy way to them.
    pub fn stack(&mut self, caller: u32, frame: u32) -> u32 {
        self.stacks.push(Stack { caller, frame });
        self.stack_count += 1;
        self.stack_count - 1
    }

    /// As [`add_weighted`](Self::add_weighted), for a stack that has an id.
    #[inline]
    pub fn add_of_stack(&mut self, taken: Taken, stack: u32, events: &[u32], weights: &[f64]) -> Result {
        self.begin_row(taken, events, Form::Ids)?;
        self.batch.frames.push(stack);
        self.batch.weights.extend(weights.iter().copied());
        Ok(())
    }

    #[inline]
    fn add_row(&mut self, taken: Taken, stack: &[u32], events: &[u32]) -> Result {
        self.begin_row(taken, events, Form::Frames)?;
        self.batch.depth.push(stack.len() as u32);
        self.batch.frames.extend_from_slice(stack);
        Ok(())
    }

    #[inline]
    fn begin_row(&mut self, taken: Taken, events: &[u32], form: Form) -> Result {
        let is_full = self.batch.frames.len() + self.batch.weights.len() > BATCH;
        if is_full || self.form != form || !self.batch.events.iter().eq(events) {
            self.form = form;
            self.flush()?;
            self.batch.events = events.into();
        }
        let batch = &mut self.batch;
        batch.time.push(taken.time_for_host());
        batch.thread.push(taken.thread);
        batch.cpu.push(taken.cpu);
        batch.count.push(taken.count);
        batch.labels.push(taken.labels);
        Ok(())
    }

    fn flush(&mut self) -> Result {
        if !self.frames.is_empty() {
            add_frames(&std::mem::take(&mut self.frames));
        }
        if !self.stacks.is_empty() {
            add_stacks(&std::mem::take(&mut self.stacks));
        }
        let batch = &mut self.batch;
        if !batch.time.is_empty() {
            add_weighted_samples(batch)?;
        }
        batch.time.clear();
        batch.thread.clear();
        batch.cpu.clear();
        batch.count.clear();
        batch.labels.clear();
        batch.depth.clear();
        batch.frames.clear();
        batch.weights.clear();
        Ok(())
    }

    /// Calls `read` for each artifact until it fails, and hands over what it added even then.
    pub fn of_each_artifact(mut read: impl FnMut(usize, &mut Self) -> Result) -> Result {
        let mut samples = Self::default();
        let outcome = (0..artifacts::all().len()).try_for_each(|artifact| read(artifact, &mut samples));
        samples.finish()?;
        outcome
    }

    /// Hands over what is left.
    pub fn finish(mut self) -> Result {
        self.flush()
    }
}
