//! What a uprobe stands for. The host chooses that, and the recording keeps it for whoever reads it.

/// A set of the things that it means when a probe is hit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Roles(pub u32);

impl Roles {
    /// A function is entered.
    pub const ENTERS: Self = Self(1);
    /// That function may jump to another, which then has the same frame.
    pub const TAIL_CALLS: Self = Self(1 << 1);
    /// That function may jump back to its own first instruction.
    pub const LOOPS: Self = Self(1 << 2);
    /// A function returns.
    pub const LEAVES: Self = Self(1 << 3);
    /// A function jumps to one whose end is not probed.
    pub const ESCAPES: Self = Self(1 << 4);
    /// A function jumps to one whose end the kernel's return probe shows.
    pub const HANDS_OVER: Self = Self(1 << 5);
    /// The function is entered that a handler of an exception calls first.
    pub const CATCHES: Self = Self(1 << 6);
    /// A `longjmp` has set the stack pointer, and is about to jump.
    pub const JUMPS: Self = Self(1 << 7);
    /// The first of a pair of static probes.
    pub const BEGINS: Self = Self(1 << 8);
    /// The second.
    pub const ENDS: Self = Self(1 << 9);
    /// A static probe that has no partner.
    pub const MARKS: Self = Self(1 << 10);
    /// An exception is thrown.
    pub const THROWS: Self = Self(1 << 11);

    /// Whether it has one.
    #[inline]
    pub fn has(self, role: Self) -> bool {
        self.0 & role.0 != 0
    }

    /// Adds some.
    pub fn add(&mut self, roles: Self) {
        self.0 |= roles.0;
    }
}

/// A place for a uprobe. As text it is one line of the plan that the recorder reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Site<'a> {
    /// Its path on the target. It holds no tab and no line break, and neither does the name.
    pub file: &'a str,
    /// Of the instruction, in the file.
    pub offset: u64,
    /// The four bytes there.
    pub code: u32,
    /// The offset of the counter that tells the program of a static probe that it is wanted, or 0.
    pub semaphore: u64,
    /// What a hit means.
    pub roles: Roles,
    /// That of its slice.
    pub name: &'a str,
}

impl<'a> Site<'a> {
    /// Reads a line.
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split('\t');
        Some(Self {
            file: fields.next()?,
            offset: fields.next()?.parse().ok()?,
            code: fields.next()?.parse().ok()?,
            semaphore: fields.next()?.parse().ok()?,
            roles: Roles(fields.next()?.parse().ok()?),
            name: fields.next()?,
        })
    }
}

impl core::fmt::Display for Site<'_> {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        let Self { file, offset, code, semaphore, roles: Roles(roles), name } = self;
        write!(formatter, "{file}\t{offset}\t{code}\t{semaphore}\t{roles}\t{name}")
    }
}
