//! A process's stacks as a tree, each node of which is written once.

use super::{
    code::Code,
    stream::{Body, Stream},
};
use crate::heap_stream::{self, Machine, ROOT, TOO_DEEP};
use alloc::{vec, vec::Vec};
use core::hash::{BuildHasher, Hasher};
use hashbrown::HashMap;
use tracehost_ring::record::{Allocation, COPY_REGISTERS, Ending, LANES};

#[derive(Clone, Copy)]
struct Frame {
    address: u64,
    /// A hash of it and all its callers.
    path: u64,
}

/// The last stack of one of the library's lanes.
#[derive(Default, Clone)]
struct Lane {
    /// What the paths start from.
    root: Option<u32>,
    /// Outermost first.
    frames: Vec<Frame>,
}

pub struct Stacks {
    process: u64,
    machine: Machine,
    lanes: Vec<Lane>,
    /// By path, so that a known stack takes one look-up at any depth.
    nodes: HashMap<u64, u32>,
    /// By a hash of the addresses of code in them, and of where those lie. Copies that agree in that unwind alike.
    copies: HashMap<u64, u32>,
    count: u32,
    unwritten: Body,
    last_address: u64,
}

/// The words of a copy, each with its position.
fn words(machine: Machine, copy: &[u64]) -> impl Iterator<Item = (u64, u64)> {
    let parts = if machine == Machine::Arm { 2 } else { 1 };
    let bits = 64 / parts;
    let split = move |word: &u64| {
        let word = *word;
        (0..parts).map(move |part| word >> (part * bits) & u64::MAX >> (64 - bits))
    };
    (0..).zip(copy.iter().flat_map(split))
}

impl Stacks {
    pub fn new(process: u64, machine: Machine) -> Self {
        Self {
            process,
            machine,
            lanes: vec![Lane::default(); LANES],
            nodes: HashMap::new(),
            copies: HashMap::new(),
            count: TOO_DEEP + 1,
            unwritten: Body::default(),
            last_address: 0,
        }
    }

    /// Writes the nodes that are new. They must come before any record that changes or uses them.
    pub fn flush(&mut self, stream: &mut Stream) {
        if !self.unwritten.is_empty() {
            stream.write_for(self.process, heap_stream::STACKS, &mut self.unwritten);
            self.last_address = 0;
        }
    }

    /// Addresses have got other meanings, so later stacks share no node with earlier ones.
    pub fn forget(&mut self) {
        self.nodes.clear();
        self.copies.clear();
    }

    /// Only words that point into code or into the stack itself are kept, so no data of the program leaves the target.
    fn add_copy(&mut self, copy: &[u64], code: &Code, stream: &mut Stream) -> Option<u32> {
        let (&[pc, sp, fp, thumb_fp], copy) = copy.split_first_chunk::<COPY_REGISTERS>()?;
        let stack = sp..=sp.saturating_add(8 * copy.len() as u64);
        // Pointer authentication signs an address in the bits above those that user space has.
        let mask = if self.machine == Machine::Aarch64 { u64::MAX >> (sp | pc | 1).leading_zeros() } else { u64::MAX };
        let is_code = |word: u64| code.find(word & mask).is_some();
        let in_stack = |word: u64| if stack.contains(&word) { word } else { 0 };

        let mut hash = self.copies.hasher().build_hasher();
        for word in [pc, in_stack(fp).saturating_sub(sp), in_stack(thumb_fp).saturating_sub(sp)] {
            hash.write_u64(word);
        }
        for (position, word) in words(self.machine, copy).filter(|(_, word)| is_code(*word)) {
            hash.write_u64(position);
            hash.write_u64(word & mask);
        }
        if let Some(known) = self.copies.get(&hash.finish()) {
            return Some(*known);
        }

        self.flush(stream);
        let mut body = Body::default();
        body.number(pc).number(sp).number(in_stack(fp)).number(in_stack(thumb_fp));
        body.number(words(self.machine, copy).count() as u64);
        let mut next = 0;
        for (position, word) in words(self.machine, copy).filter(|(_, word)| is_code(*word) || stack.contains(word)) {
            body.number(position - next).number(word);
            next = position + 1;
        }
        stream.write_for(self.process, heap_stream::COPY, &mut body);
        self.copies.insert(hash.finish(), self.count);
        self.count += 1;
        Some(self.count - 1)
    }

    /// The stack of a record, of which `rest` is what follows its start. None: the record makes no sense.
    #[inline]
    pub fn add(&mut self, start: &Allocation, rest: &[u64], code: &Code, stream: &mut Stream) -> Option<u32> {
        let (added, copy) = rest.split_at_checked(start.added.into())?;
        let root = match start.ending {
            Ending::Root => ROOT,
            Ending::TooDeep => TOO_DEEP,
            Ending::Copy => self.add_copy(copy, code, stream)?,
        };
        let lane = self.lanes.get_mut(usize::from(start.lane))?;
        lane.frames.truncate(start.kept.into());
        let hashed = if lane.root.replace(root) == Some(root) { lane.frames.len() } else { 0 };
        lane.frames.extend(added.iter().map(|address| Frame { address: *address, path: 0 }));
        let mut path = lane.frames[..hashed].last().map_or(root.into(), |frame| frame.path);
        for frame in &mut lane.frames[hashed..] {
            path = self.nodes.hasher().hash_one((path, frame.address));
            frame.path = path;
        }

        let known = |(depth, frame): (usize, &Frame)| Some((depth + 1, *self.nodes.get(&frame.path)?));
        let (depth, mut node) = lane.frames.iter().enumerate().rev().find_map(known).unwrap_or((0, root));
        for frame in &lane.frames[depth..] {
            self.unwritten.number(self.count - node - 1).number(frame.address ^ self.last_address);
            self.last_address = frame.address;
            node = self.count;
            self.nodes.insert(frame.path, node);
            self.count += 1;
        }
        if self.unwritten.is_full() {
            self.flush(stream);
        }
        Some(node)
    }

    /// The innermost address of a lane's last stack that passes a test.
    pub fn innermost(&self, lane: u8, is_wanted: impl Fn(u64) -> bool) -> Option<u64> {
        self.lanes.get(usize::from(lane))?.frames.iter().map(|frame| frame.address).rfind(|address| is_wanted(*address))
    }
}
