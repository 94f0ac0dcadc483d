//! The instructions of a binary, read as they are needed.

use super::{
    abi::InstructionSet,
    instruction::{Effect, Flow, Instruction},
};
use std::{collections::BTreeMap, ops::Range};

const WINDOW: u64 = 4096;
/// More than the longest instruction, with those that it makes conditional.
const LOOK_AHEAD: usize = 32;
/// How far from an address the start or the end of its function is looked for.
const MAX_SWEEP: u64 = 16 << 10;
/// How much of a function is searched for tail calls.
const MAX_FUNCTION: u64 = 256 << 10;

/// Gives up to so many bytes from an address on.
pub(crate) type ReadCode<'a> = &'a dyn Fn(u64, u64) -> Option<Vec<u8>>;

pub(super) struct Code<'a> {
    pub set: InstructionSet,
    read: ReadCode<'a>,
    windows: BTreeMap<u64, Vec<u8>>,
}

impl<'a> Code<'a> {
    pub fn new(set: InstructionSet, read: ReadCode<'a>) -> Self {
        Self { set, read, windows: BTreeMap::new() }
    }

    fn known_bytes(&self, address: u64) -> Option<&[u8]> {
        let (start, bytes) = self.windows.range(..=address).next_back()?;
        let rest = bytes.get(usize::try_from(address - start).ok()?..)?;
        (rest.len() >= LOOK_AHEAD || *start == address).then_some(rest)
    }

    pub fn instruction(&mut self, address: u64) -> Option<Instruction> {
        if self.known_bytes(address).is_none() {
            self.windows.insert(address, (self.read)(address, WINDOW)?);
        }
        let bytes = self.known_bytes(address)?;
        self.set.decode(&bytes[..bytes.len().min(LOOK_AHEAD)], address)
    }

    /// The call that returns to this address.
    pub fn call_before(&mut self, address: u64) -> Option<Instruction> {
        let sizes: &[u64] = match self.set {
            InstructionSet::X86_64 => &[5, 2, 3, 6, 7, 4],
            InstructionSet::Thumb => &[4, 2],
            InstructionSet::Aarch64 | InstructionSet::Arm => &[4],
        };
        sizes.iter().find_map(|size| {
            self.instruction(address.wrapping_sub(*size))
                .filter(|before| before.flow == Flow::Call && before.size == *size)
        })
    }

    /// Whether a function may jump to another, which would then return in its place.
    pub fn may_tail_call(&mut self, function: Range<u64>) -> bool {
        let stack_pointer = self.set.abi().stack_pointer;
        let mut at = function.start;
        let mut has_frame = false;
        while at < function.end {
            if at - function.start >= MAX_FUNCTION {
                return true;
            }
            let Some(instruction) = self.instruction(at) else { return true };
            let leaves = match instruction.flow {
                Flow::Jump(target) => !function.contains(&target),
                Flow::TailCall => true,
                // Within a frame, it is a `switch`.
                Flow::IndirectJump => !has_frame,
                _ => instruction.branch.is_some_and(|target| !function.contains(&target)),
            };
            if leaves {
                return true;
            }
            for effect in &instruction.effects {
                if let Effect::Add { to, offset, .. } = effect
                    && *to == stack_pointer
                {
                    has_frame = *offset < 0;
                }
            }
            // What follows a return is most likely another part of the body.
            has_frame |= matches!(instruction.flow, Flow::Return(_) | Flow::Call);
            at = at.saturating_add(instruction.size);
        }
        false
    }

    /// Where the function ends that starts here: after the first way out that no earlier branch leads past.
    pub fn end_of_function(&mut self, start: u64) -> Option<u64> {
        let mut at = start;
        let mut furthest = start;
        while at - start < MAX_SWEEP {
            let instruction = self.instruction(at)?;
            at = at.checked_add(instruction.size)?;
            furthest = furthest.max(instruction.branch.unwrap_or(0));
            match instruction.flow {
                Flow::Jump(target) if target >= at => furthest = furthest.max(target),
                Flow::Jump(_) | Flow::Return(_) | Flow::TailCall | Flow::Stop if at > furthest => return Some(at),
                _ => {}
            }
        }
        None
    }

    /// The places up to `address` that the instruction before does not lead to, nearest first. Every function starts
    /// at such a place.
    pub fn possible_starts(&mut self, address: u64) -> Vec<u64> {
        let is_readable =
            |distance: &u64| address.checked_sub(*distance).is_some_and(|at| (self.read)(at, 1).is_some());
        let mut reach = 0;
        // The segment may start nearer than that.
        for bit in (self.set.alignment().ilog2()..MAX_SWEEP.ilog2()).rev() {
            reach = Some(reach | 1 << bit).filter(is_readable).unwrap_or(reach);
        }
        let mut starts = Vec::new();
        let mut at = address - reach;
        let mut before = Flow::Stop;
        while at <= address {
            let undecodable = Instruction { flow: Flow::Stop, ..Instruction::of_size(self.set.alignment()) };
            let instruction = self.instruction(at).unwrap_or(undecodable);
            // A function may end with a call that does not return, or with constants that look like anything.
            let is_after_end = before != Flow::Next || self.saves_link_register(&instruction);
            if is_after_end && instruction.flow != Flow::Padding {
                starts.push(at);
            }
            if instruction.flow != Flow::Padding || before != Flow::Next {
                before = instruction.flow;
            }
            let Some(next) = at.checked_add(instruction.size) else { break };
            at = next;
        }
        starts.reverse();
        starts
    }

    /// 32-bit Arm keeps constants between its functions, so there a prologue is known by its first push.
    fn saves_link_register(&self, instruction: &Instruction) -> bool {
        let abi = self.set.abi();
        let is_push = |effect: &Effect| {
            matches!(*effect, Effect::Store { from, base, offset: ..0 }
                if Some(from) == abi.link_register && base == abi.stack_pointer)
        };
        abi.word == 4 && instruction.effects.iter().any(is_push)
    }
}
