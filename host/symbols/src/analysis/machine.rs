//! Registers and stack slots along one path through a function, in terms of the registers at the path's start.

use super::{
    abi::Abi,
    instruction::{Effect, Register},
};
use crate::unwind::rule::{Rule, Source};

/// A prologue's stores come first, so later ones can be let go.
const MAX_SLOTS: usize = 40;
/// No frame is larger than the usual limit on a stack.
const MAX_FRAME: i64 = 8 << 20;
/// On x86-64, the column of the return address.
const RETURN_COLUMN: Register = 16;

/// Stands for a stack pointer that was last set to an unknown value. What is pushed there can still be popped.
const LOST_STACK: Register = 32;

/// A register's value at the start, plus an offset.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Address {
    base: Register,
    offset: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value {
    Unknown,
    Constant(i64),
    Initial(Address),
    /// What memory held there at the start.
    Loaded(Address),
}

impl Value {
    fn initial(base: Register) -> Self {
        Self::Initial(Address { base, offset: 0 })
    }

    fn plus(self, step: i64) -> Self {
        match self {
            _ if step == 0 => self,
            Self::Constant(value) => Self::Constant(value.wrapping_add(step)),
            Self::Initial(Address { base, offset }) => match offset.checked_add(step) {
                Some(offset) if (-MAX_FRAME..MAX_FRAME).contains(&offset) => Self::Initial(Address { base, offset }),
                _ => Self::Unknown,
            },
            Self::Unknown | Self::Loaded(_) => Self::Unknown,
        }
    }
}

#[derive(Clone)]
pub(super) struct Machine {
    abi: &'static Abi,
    registers: [Value; 32],
    slots: Vec<(Address, Value)>,
}

impl Machine {
    pub fn new(abi: &'static Abi) -> Self {
        Self { abi, registers: std::array::from_fn(|number| Value::initial(number as Register)), slots: Vec::new() }
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    fn read(&self, place: Value) -> Value {
        let Value::Initial(address) = place else { return Value::Unknown };
        let stored = self.slots.iter().find(|(slot, _)| *slot == address);
        stored.map_or(Value::Loaded(address), |(_, value)| *value)
    }

    fn write(&mut self, place: Value, value: Value) {
        let Value::Initial(address) = place else { return };
        // The stack pointer may have been set from any register.
        let is_stack = matches!(self.get(self.abi.stack_pointer), Value::Initial(top) if top.base == address.base);
        if !is_stack && address.base != self.abi.stack_pointer {
            return;
        }
        if let Some((_, old)) = self.slots.iter_mut().find(|(slot, _)| *slot == address) {
            *old = value;
        } else if self.slots.len() < MAX_SLOTS {
            self.slots.push((address, value));
        }
    }

    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Add { to, from, offset } => self.assign(to, self.get(from).plus(offset)),
            Effect::AddScaled { to, left, right, factor } => match self.get(right) {
                Value::Constant(value) => self.assign(to, self.get(left).plus(value.wrapping_mul(factor))),
                _ => self.assign(to, Value::Unknown),
            },
            Effect::Constant { to, value } => self.assign(to, Value::Constant(value)),
            Effect::Insert { to, bits, shift } => match self.get(to) {
                Value::Constant(old) => {
                    self.assign(to, Value::Constant(old & !(0xffff << shift) | i64::from(bits) << shift))
                }
                _ => self.assign(to, Value::Unknown),
            },
            Effect::Load { to, base, offset } => self.assign(to, self.read(self.get(base).plus(offset))),
            Effect::Store { from, base, offset } => self.write(self.get(base).plus(offset), self.get(from)),
            Effect::Clobber(register) => self.assign(register, Value::Unknown),
        }
    }

    fn assign(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register)] = value;
        if register == self.abi.stack_pointer && !matches!(value, Value::Initial(_)) {
            self.slots.retain(|(slot, _)| slot.base != LOST_STACK);
            self.registers[usize::from(register)] = Value::initial(LOST_STACK);
        }
    }

    /// A callee has returned. Assembly may know that it leaves other scratch registers alone, and compiled code does
    /// not read them.
    pub fn note_return(&mut self) {
        for register in [0].into_iter().chain(self.abi.link_register) {
            self.apply(Effect::Clobber(register));
        }
    }

    /// How far a register points above the stack pointer at the start.
    pub fn height_of(&self, register: Register) -> Option<i64> {
        match self.get(register) {
            Value::Initial(address) if address.base == self.abi.stack_pointer => Some(address.offset),
            _ => None,
        }
    }

    /// Leaves for another function, which then returns to this one's caller. Gives the register of that address.
    pub fn tail_call(&mut self) -> Register {
        self.abi.link_register.unwrap_or_else(|| {
            let stack_pointer = self.abi.stack_pointer;
            self.apply(Effect::Load { to: RETURN_COLUMN, base: stack_pointer, offset: 0 });
            self.apply(Effect::Add { to: stack_pointer, from: stack_pointer, offset: self.abi.word });
            RETURN_COLUMN
        })
    }

    /// The rule for the start of a path that has just returned through `return_register`.
    pub fn rule_at_start(&self, return_register: Register) -> Option<Rule> {
        let return_address = self.get(return_register);
        let cfa = match (self.get(self.abi.stack_pointer), return_address) {
            // Code that pops its own arguments loses track of the stack pointer, but not of this slot.
            (_, Value::Loaded(slot)) if self.abi.link_register.is_none() => {
                Address { offset: slot.offset + self.abi.word, ..slot }
            }
            (Value::Initial(cfa), _) => cfa,
            _ => return None,
        };
        let is_stack = |base| base == self.abi.stack_pointer || self.abi.preserved.contains(&base);
        if !is_stack(cfa.base) || (cfa.base == self.abi.stack_pointer && cfa.offset < 0) {
            return None;
        }
        let source = |value| match value {
            Value::Loaded(slot) if slot.base == cfa.base => Some(Source::Saved(slot.offset - cfa.offset)),
            Value::Loaded(slot) if is_stack(slot.base) => Some(Source::SavedAt(slot.base, slot.offset)),
            Value::Initial(Address { base, offset: 0 }) if base != LOST_STACK => Some(Source::Register(base, 0)),
            _ => None,
        };
        let mut registers = vec![(return_register, source(return_address)?)];
        for &register in self.abi.preserved {
            if self.get(register) != Value::initial(register) {
                registers.extend(source(self.get(register)).map(|source| (register, source)));
            }
        }
        let cfa = Source::Register(cfa.base, cfa.offset);
        Some(Rule { cfa, registers: registers.into(), return_register, is_signal: false })
    }

    /// The height of the slot in which a register's first value is kept, unless that slot has been popped.
    fn slot_of(&self, register: Register) -> Option<i64> {
        let lowest = self.height_of(self.abi.stack_pointer).unwrap_or(i64::MIN);
        let is_live = |slot: &Address| slot.base == self.abi.stack_pointer && slot.offset >= lowest;
        let holds = |(slot, value): &&(Address, Value)| *value == Value::initial(register) && is_live(slot);
        self.slots.iter().find(holds).map(|(slot, _)| slot.offset)
    }

    /// The rule for the end of a path that started where its function was entered.
    pub fn rule_at_end(&self) -> Option<Rule> {
        let abi = self.abi;
        let is_x86 = abi.link_register.is_none();
        // An x86 call has pushed its return address.
        let cfa_height = if is_x86 { abi.word } else { 0 };
        // Only on x86 is a frame pointer that points to its own slot sure to be one, and not a local's address.
        let candidates = if is_x86 { abi.frame_pointers } else { &[] };
        let is_chained =
            |pointer: &Register| self.slot_of(*pointer).is_some_and(|slot| Some(slot) == self.height_of(*pointer));
        let chained = candidates.iter().copied().filter(is_chained);
        let mut bases = chained.chain([abi.stack_pointer]).chain(abi.frame_pointers.iter().copied());
        let cfa = bases.find_map(|base| Some(Source::Register(base, cfa_height - self.height_of(base)?)))?;

        let saved = |register: Register| Some((register, Source::Saved(self.slot_of(register)? - cfa_height)));
        let mut registers: Vec<_> = abi.preserved.iter().copied().filter_map(saved).collect();
        match abi.link_register {
            None => registers.push((RETURN_COLUMN, Source::Saved(-abi.word))),
            Some(link) if self.slot_of(link).is_some() => registers.extend(saved(link)),
            Some(link) if self.get(link) == Value::initial(link) => {}
            Some(_) => return None,
        }
        let return_register = abi.link_register.unwrap_or(RETURN_COLUMN);
        Some(Rule { cfa, registers: registers.into(), return_register, is_signal: false })
    }
}
