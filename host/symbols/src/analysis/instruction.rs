//! What an instruction does to a frame, whatever the instruction set.

/// A register's DWARF number.
pub(super) type Register = u8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// `to = from + offset`.
    Add {
        to: Register,
        from: Register,
        offset: i64,
    },
    /// `to = left + right * factor`.
    AddScaled {
        to: Register,
        left: Register,
        right: Register,
        factor: i64,
    },
    Constant {
        to: Register,
        value: i64,
    },
    /// Replaces 16 bits of a constant.
    Insert {
        to: Register,
        bits: u16,
        shift: u32,
    },
    Load {
        to: Register,
        base: Register,
        offset: i64,
    },
    Store {
        from: Register,
        base: Register,
        offset: i64,
    },
    /// The register gets a value that is not followed.
    Clobber(Register),
}

/// Where execution goes after an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(super) enum Flow {
    #[default]
    Next,
    /// To the next, from an instruction of the kind that fills the gaps between functions.
    Padding,
    Call,
    SystemCall,
    Jump(u64),
    /// To the address in this register.
    Return(Register),
    /// To another function, through a table that the loader fills.
    TailCall,
    /// To a case of a `switch`, or to another function.
    IndirectJump,
    /// Nowhere: it traps.
    Stop,
}

#[derive(Debug, Default)]
pub(super) struct Instruction {
    pub size: u64,
    pub effects: Vec<Effect>,
    pub flow: Flow,
    /// Where execution may go in place of `flow`, with none of the effects.
    pub branch: Option<u64>,
    /// What a call of 64-bit code calls, if it says.
    pub callee: Option<u64>,
}

impl Instruction {
    pub fn of_size(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    pub fn add(&mut self, to: Register, from: Register, offset: i64) {
        self.effects.push(Effect::Add { to, from, offset });
    }

    pub fn constant(&mut self, to: Register, value: i64) {
        self.effects.push(Effect::Constant { to, value });
    }

    pub fn load(&mut self, to: Register, base: Register, offset: i64) {
        self.effects.push(Effect::Load { to, base, offset });
    }

    pub fn store(&mut self, from: Register, base: Register, offset: i64) {
        self.effects.push(Effect::Store { from, base, offset });
    }

    pub fn clobber(&mut self, register: Register) {
        self.effects.push(Effect::Clobber(register));
    }

    pub fn transfer(&mut self, direction: Direction, register: Register, base: Register, offset: i64) {
        match direction {
            Direction::Load => self.load(register, base, offset),
            Direction::Store => self.store(register, base, offset),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Load,
    Store,
}

/// A fixed-width instruction's bits.
#[derive(Clone, Copy)]
pub(super) struct Bits {
    pub word: u32,
}

impl Bits {
    pub fn matches(self, mask: u32, pattern: u32) -> bool {
        self.word & mask == pattern
    }

    pub fn has(self, bit: u32) -> bool {
        self.word >> bit & 1 != 0
    }

    pub fn field(self, lowest: u32, width: u32) -> i64 {
        i64::from(self.word >> lowest & ((1 << width) - 1))
    }

    pub fn signed(self, lowest: u32, width: u32) -> i64 {
        self.field(lowest, width) << (64 - width) >> (64 - width)
    }

    pub fn register(self, lowest: u32, width: u32) -> Register {
        self.field(lowest, width) as Register
    }

    /// A load if this bit is set.
    pub fn direction(self, bit: u32) -> Direction {
        if self.has(bit) { Direction::Load } else { Direction::Store }
    }

    /// 1 if this bit is set, and otherwise -1.
    pub fn sign(self, bit: u32) -> i64 {
        if self.has(bit) { 1 } else { -1 }
    }
}
