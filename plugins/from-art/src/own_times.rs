//! The stacks of a trace, and a sample for each stretch that a thread spent in one.

use super::{
    header::Header,
    survey::Survey,
    times::{Clocks, Times},
};
use foldhash::HashMap;
use tracehost_sdk::{
    Result,
    rows::{self, CallTree, EventDescription, EventKind, EventRole, Frame, Precision, Samples, Taken, Unit},
};

/// A stack. None is the empty one.
pub type Stack = Option<u32>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    caller: Stack,
    frame: u32,
}

pub struct OwnTimes<'a> {
    samples: &'a mut Samples,
    clocks: Clocks,
    events: Vec<u32>,
    start_time: u64,
    sampling_interval: Option<u64>,
    nodes: Vec<Node>,
    positions: HashMap<Node, u32>,
    tree: CallTree,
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
            nodes: Vec::new(),
            positions: HashMap::default(),
            tree: CallTree::default(),
        }
    }

    pub fn add_frame(&mut self, frame: Frame) -> u32 {
        self.samples.frame(frame)
    }

    #[inline]
    pub fn callee(&mut self, caller: Stack, frame: u32) -> Stack {
        Some(*self.positions.entry(Node { caller, frame }).or_insert_with_key(|node| {
            self.nodes.push(*node);
            self.nodes.len() as u32 - 1
        }))
    }

    pub fn caller(&self, stack: Stack) -> Stack {
        self.nodes[stack? as usize].caller
    }

    /// A thread had this stack from `start` to `end`. Time outside any method is left out.
    #[inline]
    pub fn charge(&mut self, thread: u32, stack: Stack, start: Times, end: Times) -> Result {
        let Some(node) = stack else { return Ok(()) };
        let Times { wall, cpu } = end.since(start);
        if wall == 0 && cpu == 0 {
            return Ok(());
        }
        let caller = |node: usize| self.nodes[node].caller.map(|caller| caller as usize);
        let stack = self.tree.stack(self.samples, node as usize, caller, |_, node| self.nodes[node].frame);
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
            taken.count = ((weight / interval as f64).round() as u64).max(1);
            self.samples.add_of_stack(taken, stack, &[*event], &[*weight])?;
        }
        Ok(())
    }
}

pub fn signed(time: u64) -> i64 {
    time.try_into().unwrap_or(i64::MAX)
}
