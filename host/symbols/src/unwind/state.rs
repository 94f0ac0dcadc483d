//! A thread's registers, as they move from a frame to its caller.

use super::{
    memory::Memory,
    rule::{Rule, Source},
};
use gimli::{EvaluationResult, Value};
use tracehost_model::{Arch, Registers};

/// An architecture's word size, and the DWARF numbers of its special registers.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub word: u64,
    pub sp: usize,
    pub fp: usize,
    pub lr: Option<usize>,
}

impl Layout {
    pub fn of(arch: Arch) -> Self {
        let sp = arch.stack_pointer();
        match arch {
            Arch::X86_64 => Self { word: 8, sp, fp: 6, lr: None },
            Arch::X86 => Self { word: 4, sp, fp: 5, lr: None },
            Arch::Aarch64 => Self { word: 8, sp, fp: 29, lr: Some(30) },
            Arch::Arm => Self { word: 4, sp, fp: 11, lr: Some(14) },
        }
    }
}

pub(super) struct State<'a, M> {
    pub pc: u64,
    pub registers: [u64; 32],
    pub layout: Layout,
    pub memory: &'a mut M,
    /// On Arm, a frame record may lie anywhere in its frame, so following one leaves only a bound on the caller's
    /// stack pointer.
    is_sp_exact: bool,
}

impl<'a, M: Memory> State<'a, M> {
    pub fn new(registers: &Registers, memory: &'a mut M) -> Self {
        let layout = Layout::of(registers.arch);
        Self { pc: registers.pc, registers: registers.values, layout, memory, is_sp_exact: true }
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        self.registers[self.layout.sp]
    }

    #[inline]
    pub fn fp(&self) -> u64 {
        self.registers[self.layout.fp]
    }

    #[inline]
    fn register(&self, number: u8, offset: i64) -> u64 {
        self.registers[usize::from(number & 31)].wrapping_add_signed(offset)
    }

    #[inline]
    fn value(&mut self, source: &Source, cfa: Option<u64>) -> Option<u64> {
        match source {
            Source::Saved(offset) => self.memory.read(cfa?.wrapping_add_signed(*offset)),
            Source::SavedAt(number, offset) => self.memory.read(self.register(*number, *offset)),
            Source::Register(number, offset) => Some(self.register(*number, *offset)),
            Source::Frame(offset) => Some(cfa?.wrapping_add_signed(*offset)),
            Source::Expression(program) => self.evaluate(program, cfa),
            Source::SavedAtExpression(program) => {
                let address = self.evaluate(program, cfa)?;
                self.memory.read(address)
            }
            Source::Undefined => None,
        }
    }

    #[cold]
    fn evaluate(&mut self, program: &[u8], cfa: Option<u64>) -> Option<u64> {
        let word = self.layout.word;
        let encoding = gimli::Encoding { address_size: word as u8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = gimli::Evaluation::new(gimli::EndianSlice::new(program, gimli::LittleEndian), encoding);
        evaluation.set_max_iterations(256);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        // On x86, the number after the last general register stands for the program counter.
        let pc = if self.layout.lr.is_some() { 32 } else { 2 * word as u16 };
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.memory.read(address)?))
                }
                EvaluationResult::RequiresRegister { register: gimli::Register(number), .. } => {
                    let value = if number == pc { self.pc } else { *self.registers.get(usize::from(number))? };
                    evaluation.resume_with_register(Value::Generic(value))
                }
                _ => return None,
            }
            .ok()?;
        }
        match evaluation.as_result().first()?.location {
            gimli::Location::Address { address } => Some(address),
            _ => None,
        }
    }

    #[inline]
    fn cfa(&mut self, rule: &Rule) -> Option<u64> {
        if !self.is_sp_exact
            && let Some(Source::Saved(offset)) = rule.source_of(self.layout.fp as u8)
            && self.layout.word == 8
        {
            // The frame pointer points to the frame's record, whose place the rule knows.
            return Some(self.fp().wrapping_sub_signed(*offset));
        }
        self.value(&rule.cfa, None)
    }

    /// Moves to the caller, and gives its program counter.
    #[inline]
    pub fn follow(&mut self, rule: &Rule) -> Option<u64> {
        let cfa = self.cfa(rule)?;
        self.is_sp_exact = true;
        // Most rules only reload saved registers, which can be done in place; others must see the old values.
        let mut computed = Vec::new();
        for (number, source) in &rule.registers {
            if !matches!(source, Source::Saved(_)) {
                computed.push((*number, self.value(source, Some(cfa)).unwrap_or(0)));
            }
        }
        self.registers[self.layout.sp] = cfa;
        for (number, source) in &rule.registers {
            if let Source::Saved(offset) = source {
                // In an epilogue, a register that was already popped lies below the copy and still has its value.
                match self.memory.read(cfa.wrapping_add_signed(*offset)) {
                    Some(value) => self.registers[usize::from(*number & 31)] = value,
                    None if *number == rule.return_register => return None,
                    None => {}
                }
            }
        }
        for (number, value) in computed {
            self.registers[usize::from(number & 31)] = value;
        }
        Some(self.register(rule.return_register, 0))
    }

    /// The return address in the record that the frame pointer points to.
    pub fn recorded_return_address(&mut self) -> Option<u64> {
        let frame = Some(self.fp()).filter(|frame| *frame >= self.sp())?;
        self.memory.read(frame.wrapping_add(self.layout.word))
    }

    pub fn follow_frame_pointer(&mut self) -> Option<u64> {
        let pc = self.recorded_return_address()?;
        let frame = self.fp();
        self.registers[self.layout.fp] = self.memory.read(frame)?;
        self.registers[self.layout.sp] = frame.wrapping_add(2 * self.layout.word);
        self.is_sp_exact = self.layout.lr.is_none();
        Some(pc)
    }
}
