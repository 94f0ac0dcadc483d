//! The stacks of a trace, and a sample for each stretch that a thread spent in one.

use super::{
    header::Header,
    survey::Survey,
    times::{Clocks, Times},
};
use tracehost_sdk::{
    Result,
    decoding::sample_count,
    rows::{self, Call, EventDescription, EventKind, EventRole, Frame, GrowingTree, Precision, Samples, Taken, Unit},
};

/// A stack. None is the empty one.
pub type Stack = Option<u32>;

pub struct OwnTimes<'a> {
    samples: &'a mut Samples,
    clocks: Clocks,
    events: Vec<u32>,
    start_time: u64,
    sampling_interval: Option<u64>,
    tree: GrowingTree,
}

fn add_events(clocks: Clocks, precision: Precision) -> Vec<u32> {
    let describe = |name, kind| EventDescription {
        has_length: true,
        ..EventDescription::new(name, Unit::Nanoseconds, kind, precision)
    };
    let cpu = describe("cpu", EventKind::CpuTime);
    let wall = describe("wall", EventKind::WallTime);
    let events = match clocks {
        Clocks::Cpu => vec![cpu],
        Clocks::Wall => vec![wall],
        Clocks::Both => vec![cpu, EventDescription { role: EventRole::Counted.name().into(), ..wall }],
    };
    events.iter().map(rows::add_described_event).collect()
}

impl<'a> OwnTimes<'a> {
    pub fn new(samples: &'a mut Samples, survey: &Survey, header: Header) -> Self {
        let clocks = survey.clocks(header);
        Self {
            samples,
            clocks,
            events: add_events(clocks, survey.precision()),
            start_time: header.start_time,
            sampling_interval: survey.sampling_interval(header),
            tree: GrowingTree::default(),
        }
    }

    pub fn add_frame(&mut self, frame: Frame) -> u32 {
        self.samples.frame(frame)
    }

    #[inline]
    pub fn callee(&mut self, caller: Stack, frame: u32) -> Stack {
        Some(self.tree.node(Call { caller, frame }))
    }

    pub fn caller(&self, stack: Stack) -> Stack {
        self.tree.call(stack?).caller
    }

    /// A thread had this stack from `start` to `end`. Time outside any method is left out.
    #[inline]
    pub fn charge(&mut self, thread: u32, stack: Stack, start: Times, end: Times) -> Result {
        let Some(node) = stack else { return Ok(()) };
        let Times { wall, cpu } = end.since(start);
        if wall == 0 && cpu == 0 {
            return Ok(());
        }
        let stack = self.tree.stack(self.samples, node, |_, frame| frame);
        let mut taken = Taken::of(thread);
        if self.clocks != Clocks::Cpu {
            taken.signed_time = Some(signed(self.start_time.saturating_add(start.wall)));
        }
        let weights: &[f64] = match self.clocks {
            Clocks::Cpu => &[cpu as f64],
            Clocks::Wall => &[wall as f64],
            Clocks::Both => &[cpu as f64, wall as f64],
        };
        let Some(interval) = self.sampling_interval else {
            return self.samples.add_of_stack(taken, stack, &self.events, weights);
        };
        // In a sampled trace, a time stands for as many samples as fit in it. Their number tells `diff` its noise.
        for (event, weight) in self.events.iter().zip(weights).filter(|(_, weight)| **weight > 0.0) {
            taken.count = sample_count(weight / interval as f64);
            self.samples.add_of_stack(taken, stack, &[*event], &[*weight])?;
        }
        Ok(())
    }
}

pub fn signed(time: u64) -> i64 {
    time.try_into().unwrap_or(i64::MAX)
}
