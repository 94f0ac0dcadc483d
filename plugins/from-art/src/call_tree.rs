//! Each stack's own time, and the samples that it becomes.
//!
//! A record takes a few bytes, and its stack may have hundreds of frames. The host limits a decoder's rows by the size
//! of its file, and each frame of each sample is a row. So a thread's times are summed by stack for a millisecond, and
//! for longer while its samples would outrun the file.

use super::{
    header::Header,
    survey::Survey,
    times::{Clocks, Times},
};
use foldhash::HashMap;
use tracehost_sdk::{
    Result, context,
    rows::{self, EventDescription, EventKind, EventRole, Frame, ModuleKind, Precision, Samples, Taken, Unit},
};

/// For how many nanoseconds times are summed, at least.
const RESOLUTION: u64 = 1_000_000;
/// The host allows 16 rows for a byte, and 2^20 more. Slices and names need some of them.
const ROWS_PER_BYTE_WHILE_READING: u64 = 6;
const ROWS_PER_BYTE_AT_END: u64 = 12;
const FREE_ROWS: u64 = 1 << 19;
/// What a sample takes besides its frames.
const ROWS_PER_SAMPLE: u64 = 4;
/// The host keeps no more frames of a stack than this.
const MAX_DEPTH: u32 = 8192;
const TRUNCATED: &str = "[truncated]";

/// A stack of one thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeId(u32);

struct Node {
    /// A root is its own parent.
    parent: NodeId,
    frame: u32,
    depth: u32,
    /// Its own time that is in no sample yet, and when the first of that began.
    unwritten: Times,
    since: u64,
}

impl Node {
    fn rows(&self, max_depth: u32) -> u64 {
        ROWS_PER_SAMPLE + u64::from(self.depth.min(max_depth))
    }
}

/// A thread's stacks whose times are in no sample yet.
pub struct Unwritten {
    thread: u32,
    nodes: Vec<NodeId>,
    rows: u64,
    since: Times,
}

impl Unwritten {
    pub fn new(thread: u32) -> Self {
        Self { thread, nodes: Vec::new(), rows: 0, since: Times::default() }
    }
}

pub struct CallTree<'a> {
    samples: &'a mut Samples,
    clocks: Clocks,
    events: Vec<u32>,
    start_time: u64,
    sampling_interval: Option<u64>,
    nodes: Vec<Node>,
    children: HashMap<(NodeId, u32), NodeId>,
    rows_written: u64,
    max_depth: u32,
    truncated_frame: Option<u32>,
    stack: Vec<u32>,
}

fn add_events(clocks: Clocks, precision: Precision) -> Vec<u32> {
    let cpu = EventDescription::new("cpu", Unit::Nanoseconds, EventKind::CpuTime, precision);
    let wall = EventDescription::new("wall", Unit::Nanoseconds, EventKind::WallTime, precision);
    let events = match clocks {
        Clocks::Cpu => vec![cpu],
        Clocks::Wall => vec![wall],
        Clocks::Both => vec![cpu, EventDescription { role: EventRole::Counted.name().into(), ..wall }],
    };
    events.iter().map(rows::add_described_event).collect()
}

impl<'a> CallTree<'a> {
    pub fn new(samples: &'a mut Samples, survey: &Survey, header: Header) -> Self {
        let clocks = survey.clocks(header);
        Self {
            samples,
            clocks,
            events: add_events(clocks, survey.precision()),
            start_time: header.start_time,
            sampling_interval: survey.sampling_interval(header),
            nodes: Vec::new(),
            children: HashMap::default(),
            rows_written: 0,
            max_depth: MAX_DEPTH,
            truncated_frame: None,
            stack: Vec::new(),
        }
    }

    pub fn add_frame(&mut self, frame: Frame) -> u32 {
        self.samples.frame(frame)
    }

    /// The empty stack of a new thread.
    pub fn add_root(&mut self) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        self.nodes.push(Node { parent: id, frame: 0, depth: 0, unwritten: Times::default(), since: 0 });
        id
    }

    #[inline]
    pub fn child(&mut self, parent: NodeId, frame: u32) -> NodeId {
        *self.children.entry((parent, frame)).or_insert_with(|| {
            let depth = self.nodes[parent.0 as usize].depth + 1;
            self.nodes.push(Node { parent, frame, depth, unwritten: Times::default(), since: 0 });
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node.0 as usize].parent
    }

    /// A thread had this stack from `start` to `end`. Time outside any method is left out.
    #[inline]
    pub fn charge(&mut self, unwritten: &mut Unwritten, id: NodeId, start: Times, end: Times) {
        let node = &mut self.nodes[id.0 as usize];
        let length = end.since(start);
        if node.depth == 0 || length == Times::default() {
            return;
        }
        if node.unwritten == Times::default() {
            if unwritten.nodes.is_empty() {
                unwritten.since = start;
            }
            node.since = start.wall;
            unwritten.nodes.push(id);
            unwritten.rows += node.rows(MAX_DEPTH);
        }
        node.unwritten.add(length);
    }

    /// How many more rows so much of the file allows.
    #[inline]
    fn room(&self, length: u64, rows_per_byte: u64) -> u64 {
        let allowed = FREE_ROWS + length * rows_per_byte;
        let is_written_twice = self.sampling_interval.is_some() && self.clocks == Clocks::Both;
        (if is_written_twice { allowed / 2 } else { allowed }).saturating_sub(self.rows_written)
    }

    /// Called at each of a thread's records. `offset` is how much of the file has been read.
    #[inline]
    pub fn write_if_due(&mut self, unwritten: &mut Unwritten, now: Times, offset: u64) -> Result {
        // Samples with no times are summed to the end.
        let is_due = now.since(unwritten.since).wall >= RESOLUTION;
        if is_due && unwritten.rows <= self.room(offset, ROWS_PER_BYTE_WHILE_READING) {
            self.write(unwritten)?;
        }
        Ok(())
    }

    /// Writes all that is left, with stacks as deep as a file of this length has rows for.
    pub fn finish(mut self, mut threads: Vec<Unwritten>, length: u64) -> Result {
        let room = self.room(length, ROWS_PER_BYTE_AT_END);
        let nodes = || threads.iter().flat_map(|thread| &thread.nodes).map(|id| &self.nodes[id.0 as usize]);
        while self.max_depth > 1 && nodes().map(|node| node.rows(self.max_depth)).sum::<u64>() > room {
            self.max_depth /= 2;
        }
        if self.max_depth < MAX_DEPTH {
            let depth = self.max_depth;
            context::warn(&format!(
                "there are so many deep stacks that some keep only their innermost {depth} frames; `--event slices` \
                 has them whole"
            ));
        }
        threads.iter_mut().try_for_each(|thread| self.write(thread))
    }

    fn write(&mut self, unwritten: &mut Unwritten) -> Result {
        for id in unwritten.nodes.drain(..) {
            self.fill_stack(id);
            let node = &mut self.nodes[id.0 as usize];
            let Times { wall, cpu } = std::mem::take(&mut node.unwritten);
            let mut taken = Taken::of(unwritten.thread);
            if self.clocks != Clocks::Cpu {
                taken.signed_time = Some(signed(self.start_time.saturating_add(node.since)));
            }
            let values: &[u64] = match self.clocks {
                Clocks::Cpu => &[cpu],
                Clocks::Wall => &[wall],
                Clocks::Both => &[cpu, wall],
            };
            self.add_samples(taken, values)?;
        }
        self.rows_written += std::mem::take(&mut unwritten.rows);
        Ok(())
    }

    /// In a sampled trace, a time stands for as many samples as fit in it. Their number tells `diff` its noise.
    fn add_samples(&mut self, mut taken: Taken, values: &[u64]) -> Result {
        let Some(interval) = self.sampling_interval else {
            return self.samples.add(taken, &self.stack, &self.events, values);
        };
        for (event, value) in self.events.iter().zip(values).filter(|(_, value)| **value > 0) {
            taken.count = (value.saturating_add(interval / 2) / interval).max(1);
            self.samples.add(taken, &self.stack, &[*event], &[*value])?;
        }
        Ok(())
    }

    fn fill_stack(&mut self, id: NodeId) {
        self.stack.clear();
        let mut node = &self.nodes[id.0 as usize];
        while node.depth > 0 && self.stack.len() < self.max_depth as usize {
            self.stack.push(node.frame);
            node = &self.nodes[node.parent.0 as usize];
        }
        if node.depth > 0 {
            let add = || {
                let module = rows::add_module(TRUNCATED, ModuleKind::Unknown.name());
                self.samples.frame(Frame::named(module, TRUNCATED))
            };
            self.stack.push(*self.truncated_frame.get_or_insert_with(add));
        }
    }
}

pub fn signed(time: u64) -> i64 {
    time.try_into().unwrap_or(i64::MAX)
}
