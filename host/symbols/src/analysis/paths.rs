//! Following every path from an instruction, those with the fewest calls first.
//!
//! A call may not return, and then what lies after it belongs to another path or another function. So the fewer calls
//! a path has, the more it can be believed.

use super::{
    code::Code,
    instruction::{Effect, Flow, Register},
    machine::{Machine, Value},
};
use foldhash::HashSet;
use std::{collections::VecDeque, ops::Range};

/// How many instructions one search follows at most.
const MAX_STEPS: usize = 20_000;

#[derive(Clone)]
pub(super) struct Path {
    pub address: u64,
    pub machine: Machine,
    /// The stack pointer's height at the last call, if it made one and that is known.
    pub call_height: Option<i64>,
    pub has_called: bool,
}

/// What a path has come to.
pub(super) enum Event {
    /// The address that is looked for.
    Goal,
    Call,
    Return(Register),
    TailCall,
    IndirectJump,
    /// One whose number is known.
    SystemCall(i64),
}

pub(super) struct Paths<'a, 'b> {
    code: &'a mut Code<'b>,
    /// No path runs on over its end.
    function: Option<Range<u64>>,
    goal: Option<u64>,
    waiting: VecDeque<Path>,
    visited: HashSet<u64>,
}

impl<'a, 'b> Paths<'a, 'b> {
    pub fn new(code: &'a mut Code<'b>, function: Option<Range<u64>>, start: Path, goal: Option<u64>) -> Self {
        Self { code, function, goal, waiting: [start].into(), visited: HashSet::default() }
    }

    /// Runs a path until something happens to it. None: it has ended, or met another.
    fn advance(&mut self, mut path: Path) -> Option<(Event, Path)> {
        let abi = self.code.set.abi();
        loop {
            if self.visited.len() >= MAX_STEPS || !self.visited.insert(path.address) {
                return None;
            }
            if Some(path.address) == self.goal {
                return Some((Event::Goal, path));
            }
            let Some(instruction) = self.code.instruction(path.address) else {
                // Generated code jumps to stubs that have no copy here.
                return Some((Event::IndirectJump, path));
            };
            if let Some(address) = instruction.branch {
                self.waiting.push_front(Path { address, ..path.clone() });
            }
            for effect in instruction.effects {
                path.machine.apply(effect);
            }
            path.address = path.address.wrapping_add(instruction.size);
            let can_go_on = Some(path.address) == self.goal || !self.is_at_end(&path);
            match instruction.flow {
                Flow::Jump(target) => path.address = target,
                Flow::Return(register) => return Some((Event::Return(register), path)),
                Flow::TailCall => return Some((Event::TailCall, path)),
                Flow::IndirectJump => return Some((Event::IndirectJump, path)),
                Flow::Stop => return None,
                Flow::Call => {
                    path.machine.note_return();
                    path.call_height = path.machine.height_of(abi.stack_pointer);
                    path.has_called = true;
                    self.waiting.extend(can_go_on.then(|| path.clone()));
                    return Some((Event::Call, path));
                }
                Flow::SystemCall => {
                    if let Some(number) = self.system_call(&mut path, can_go_on) {
                        return Some((Event::SystemCall(number), path));
                    }
                }
                Flow::Next | Flow::Padding if can_go_on => {}
                Flow::Next | Flow::Padding => return None,
            }
        }
    }

    fn is_at_end(&self, path: &Path) -> bool {
        self.function.as_ref().is_some_and(|function| path.address == function.end)
    }

    /// Gives the call's number if that is known, and then queues what follows it.
    fn system_call(&mut self, path: &mut Path, can_go_on: bool) -> Option<i64> {
        let abi = self.code.set.abi();
        let number = path.machine.get(abi.system_call_register);
        path.machine.apply(Effect::Clobber(0));
        let Value::Constant(number) = number else { return None };
        let is_signal_return = abi.signal_frames.iter().any(|frame| frame.system_call == number);
        if can_go_on && number != abi.exit_thread && number != abi.exit_process && !is_signal_return {
            self.waiting.push_front(path.clone());
        }
        Some(number)
    }
}

impl Iterator for Paths<'_, '_> {
    type Item = (Event, Path);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let path = self.waiting.pop_front()?;
            if let Some(found) = self.advance(path) {
                return Some(found);
            }
        }
    }
}
