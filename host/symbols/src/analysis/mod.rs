//! Working out a frame from its function's instructions, where no unwind table describes it.
//!
//! The instructions are run on symbolic registers. A path from the address to a return shows where the return address
//! and the saved registers lie, and needs no symbols. A function that never returns is run from its start instead.

mod aarch64;
mod abi;
mod arm;
mod code;
mod instruction;
mod machine;
mod paths;
mod thumb;
mod x86_64;

use crate::unwind::rule::Rule;
pub(crate) use abi::InstructionSet;
use code::{Code, ReadCode};
use instruction::Flow;
use machine::{Machine, Value};
use paths::{Event, Path, Paths};
use std::ops::Range;
use tracehost_model::Position;

/// How many instructions a signal's trampoline, or the code that a program or a thread starts with, has at most.
const MAX_STUB: usize = 40;
/// How many places before an address are tried as the start of its function.
const MAX_STARTS: usize = 400;
/// Code that is further than this after an address is not taken for the same function's.
const MAX_FUNCTION: u64 = 32 << 10;
/// How many bytes before the end of a system call its number is looked for.
const MAX_SYSTEM_CALL: u64 = 16;

/// A system call whose number is known.
struct SystemCall {
    number: i64,
    return_address: u64,
}

/// An address in code that has no unwind table.
pub(crate) struct Analysis<'a> {
    code: Code<'a>,
    /// The next instruction to run.
    address: u64,
    position: Position,
    /// The function that holds it, if a symbol or a table says.
    function: Option<Range<u64>>,
}

/// Which of 32-bit Arm's two instruction sets the code at an address is in, by its looks.
pub(crate) fn guess_arm_or_thumb(read: ReadCode, address: u64) -> InstructionSet {
    let around = read(address.wrapping_sub(48), 96).or_else(|| read(address, 96)).unwrap_or_default();
    if address.is_multiple_of(4) && arm::looks_like_arm(&around) { InstructionSet::Arm } else { InstructionSet::Thumb }
}

/// Where a function ends whose symbol has no size. None: its instructions do not tell.
pub(crate) fn end_of_function(set: InstructionSet, read: ReadCode, start: u64) -> Option<u64> {
    Code::new(set, read).end_of_function(start)
}

impl<'a> Analysis<'a> {
    pub fn new(
        set: InstructionSet,
        read: ReadCode<'a>,
        address: u64,
        position: Position,
        function: Option<Range<u64>>,
    ) -> Self {
        Self { code: Code::new(set, read), address, position, function }
    }

    pub fn follows_call(&mut self) -> bool {
        self.code.call_before(self.address).is_some()
    }

    /// The function that the call before the address names.
    pub fn callee(&mut self) -> Option<u64> {
        self.code.call_before(self.address)?.callee
    }

    pub fn may_tail_call(&mut self, function: Range<u64>) -> bool {
        self.code.may_tail_call(function)
    }

    /// The system call that the instructions from `start` on lead to, if they do nothing else.
    fn system_call_from(&mut self, start: u64) -> Option<SystemCall> {
        let abi = self.code.set.abi();
        let mut machine = Machine::new(abi);
        let mut address = start;
        for _ in 0..4 {
            let instruction = self.code.instruction(address).filter(|instruction| instruction.branch.is_none())?;
            address = address.wrapping_add(instruction.size);
            match (instruction.flow, machine.get(abi.system_call_register)) {
                (Flow::SystemCall, Value::Constant(number)) => {
                    return Some(SystemCall { number, return_address: address });
                }
                (Flow::Next, _) => {}
                _ => return None,
            }
            for effect in instruction.effects {
                machine.apply(effect);
            }
        }
        None
    }

    fn next_system_call(&mut self) -> Option<i64> {
        Some(self.system_call_from(self.address)?.number)
    }

    /// Whether `execve` would return to the address.
    pub fn follows_exec(&mut self) -> bool {
        let set = self.code.set;
        (0..=MAX_SYSTEM_CALL).step_by(set.alignment() as usize).any(|distance| {
            self.system_call_from(self.address.wrapping_sub(distance))
                .is_some_and(|call| call.return_address == self.address && set.abi().exec.contains(&call.number))
        })
    }

    /// The rule of a signal's trampoline, if this is one.
    pub fn signal_rule(&mut self) -> Option<Rule> {
        let number = self.next_system_call()?;
        let abi = self.code.set.abi();
        abi.signal_rule(abi.signal_frames.iter().find(|frame| frame.system_call == number)?)
    }

    /// Whether the thread ends as soon as the call returns, as it does in `clone`.
    pub fn is_in_clone(&mut self) -> bool {
        self.position == Position::AfterCall && self.next_system_call() == Some(self.code.set.abi().exit_thread)
    }

    /// Whether the function ends its thread, as those do with which a C library starts one.
    pub fn ends_thread(&mut self) -> bool {
        let exit_thread = self.code.set.abi().exit_thread;
        let Some(function) = self.function.clone() else { return false };
        let start = self.start_here();
        Paths::new(&mut self.code, Some(function.clone()), start, None).any(|(event, path)| {
            matches!(event, Event::SystemCall(number) if number == exit_thread)
                && function.contains(&(path.address - 1))
        })
    }

    /// Whether the address lies in the straight run of instructions from a program's entry point, which has no caller.
    pub fn is_entered_from(&mut self, entry: u64) -> bool {
        let mut at = entry;
        let mut is_reached = false;
        for _ in 0..MAX_STUB {
            let Some(instruction) = self.code.instruction(at) else { break };
            let next = at.wrapping_add(instruction.size);
            is_reached |= self.address == if self.position == Position::AfterCall { next } else { at };
            match instruction.flow {
                // A library's entry point may be whatever function comes first.
                _ if instruction.branch.is_some() => return false,
                Flow::Return(_) => return false,
                Flow::Call if is_reached => break,
                // What follows may be another function, since the call need not return.
                Flow::Call if self.function.as_ref().is_some_and(|function| function.start >= next) => break,
                Flow::Next | Flow::Padding | Flow::Call => at = next,
                _ => break,
            }
        }
        is_reached
    }

    /// How to find the caller. None: the instructions do not tell.
    pub fn rule(&mut self) -> Option<Rule> {
        let mut by_indirect_jump = None;
        self.by_return(&mut by_indirect_jump).or_else(|| self.by_prologue()).or(by_indirect_jump)
    }

    fn start_here(&self) -> Path {
        let mut machine = Machine::new(self.code.set.abi());
        let has_called = self.position == Position::AfterCall;
        if has_called {
            machine.note_return();
        }
        Path { address: self.address, machine, call_height: has_called.then_some(0), has_called }
    }

    /// `by_indirect_jump` gets the rule that holds if such a jump is a tail call, and not one of a `switch`.
    fn by_return(&mut self, by_indirect_jump: &mut Option<Rule>) -> Option<Rule> {
        let abi = self.code.set.abi();
        let function = self.function.clone();
        if function.as_ref().is_some_and(|function| function.end == self.address) {
            return None;
        }
        let start = self.start_here();
        for (event, mut path) in Paths::new(&mut self.code, function.clone(), start, None) {
            let return_register = match event {
                Event::Return(register) => register,
                Event::TailCall | Event::IndirectJump => path.machine.tail_call(),
                Event::Goal | Event::Call | Event::SystemCall(_) => continue,
            };
            // A path that ran from a call into the next function finds the stack as that call left it.
            let height = path.machine.height_of(abi.stack_pointer);
            let has_no_frame = path.call_height.is_some_and(|at_call| height == Some(at_call + abi.word));
            if has_no_frame && abi.link_register.is_none() && function.is_none() {
                continue;
            }
            let Some(rule) = path.machine.rule_at_start(return_register) else { continue };
            if !matches!(event, Event::IndirectJump) {
                return Some(rule);
            }
            by_indirect_jump.get_or_insert(rule);
        }
        None
    }

    fn by_prologue(&mut self) -> Option<Rule> {
        if let Some(function) = &self.function {
            return self.by_prologue_at(function.start);
        }
        let own = if self.position == Position::AfterCall { self.code.set.alignment() } else { 0 };
        let starts = self.code.possible_starts(self.address.checked_sub(own)?);
        starts.into_iter().take(MAX_STARTS).find_map(|start| self.by_prologue_at(start))
    }

    /// None: no function that starts there leads to the address.
    fn by_prologue_at(&mut self, start: u64) -> Option<Rule> {
        let abi = self.code.set.abi();
        let is_guess = self.function.is_none();
        let first = Path { address: start, machine: Machine::new(abi), call_height: None, has_called: false };
        // The cases of a `switch`, and handlers of exceptions, have the frame that the rest of the body has.
        let mut body = None;
        let mut found = None;
        let mut goes_past = false;
        for (event, path) in Paths::new(&mut self.code, self.function.clone(), first, Some(self.address)) {
            let height = path.machine.height_of(abi.stack_pointer);
            goes_past |= height != Some(0) && path.address.wrapping_sub(self.address) < MAX_FUNCTION;
            match event {
                Event::Goal => {
                    found = Some(path);
                    break;
                }
                // In the middle of a function, the stack is already aligned as a callee needs it.
                Event::Call if abi.link_register.is_none() && !can_call_at(height, is_guess) => return None,
                Event::Call if path.machine.rule_at_end().is_none() => return None,
                _ if height.is_some_and(|height| height > abi.word) => return None,
                Event::Call if !is_guess => {
                    body.get_or_insert(path);
                }
                Event::IndirectJump if height != Some(0) => body = Some(path),
                _ => {}
            }
        }
        let can_be_in_body = !is_guess || goes_past || self.position == Position::AfterCall;
        let path = match found {
            Some(path) => path,
            None if can_be_in_body => body?,
            None => return None,
        };
        let height = path.machine.height_of(abi.stack_pointer);
        let has_frame = height.is_none_or(|height| height < 0);
        if height.is_some_and(|height| height > 0) || (!has_frame && (is_guess || path.has_called)) {
            return None;
        }
        path.machine.rule_at_end()
    }
}

/// Whether an x86-64 function may make a call with its stack pointer at this height. Code that knows its callee need
/// not keep the ABI's alignment, so that is demanded only where the function's start is a guess.
fn can_call_at(height: Option<i64>, is_guess: bool) -> bool {
    height.is_none_or(|height| height <= 0 && (!is_guess || height % 16 == -8))
}
