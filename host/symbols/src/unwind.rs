//! Walking a copied stack: by call frame information where there is any, and by frame pointer elsewhere.

use crate::{
    binaries::Binaries,
    cfi::{Rule, Source},
    jitdump::JitDump,
};
use foldhash::HashMap;
use gimli::{EvaluationResult, UnwindContext, Value};
use tracehost_model::{
    Arch, FileOffset, GeneratedCode, MAX_STACK_DEPTH, Mapped, Module, ModuleId, Registers, StackEnd, ThreadUnwinder,
    Unwinder,
};

/// The usual limit on a stack's size.
const MAX_STACK_BYTES: u64 = 8 << 20;

/// What to do at an address.
#[derive(Clone, Copy)]
enum Step {
    Rule(u32),
    FramePointer,
}

struct Walker<'a> {
    binaries: &'a Binaries,
    context: UnwindContext<usize>,
    rules: Vec<Rule>,
    by_address: HashMap<(u64, u64), Step>,
    /// Behind the other map, so that many processes of one program share the work.
    by_offset: HashMap<(ModuleId, u64), Step>,
}

impl Unwinder for Binaries {
    fn for_thread(&self) -> Box<dyn ThreadUnwinder + '_> {
        Box::new(Walker {
            binaries: self,
            context: UnwindContext::new(),
            rules: Vec::new(),
            by_address: HashMap::default(),
            by_offset: HashMap::default(),
        })
    }

    fn generated_code(&self, dump: &Module) -> Option<Vec<GeneratedCode>> {
        Some(JitDump::read(&self.search(None, dump, 0).jit_dump?).loads)
    }
}

/// A thread's registers and the copy of its stack.
struct State<'a> {
    pc: u64,
    registers: [u64; 32],
    stack: &'a [u8],
    stack_start: u64,
    word: u64,
    /// The DWARF numbers of the stack pointer, the frame pointer and the link register.
    sp: usize,
    fp: usize,
    lr: Option<usize>,
    /// Whether the last step needed bytes past the copy's end.
    ran_out: bool,
}

impl State<'_> {
    #[inline]
    fn read(&self, address: u64) -> Option<u64> {
        let bytes = self.stack.get(usize::try_from(address.wrapping_sub(self.stack_start)).ok()?..)?;
        if self.word == 8 {
            Some(u64::from_le_bytes(*bytes.first_chunk()?))
        } else {
            Some(u32::from_le_bytes(*bytes.first_chunk()?).into())
        }
    }

    /// Whether a word lies past the copy, and near enough to be on the same stack.
    fn lies_beyond(&self, address: u64) -> bool {
        let depth = address.wrapping_sub(self.stack_start);
        depth < MAX_STACK_BYTES && depth + self.word > self.stack.len() as u64
    }

    #[inline]
    fn value(&self, source: &Source, cfa: Option<u64>) -> Option<u64> {
        match source {
            Source::Saved(offset) => self.read(cfa?.wrapping_add_signed(*offset)),
            Source::Register(number, offset) => {
                Some(self.registers[usize::from(*number & 31)].wrapping_add_signed(*offset))
            }
            Source::Frame(offset) => Some(cfa?.wrapping_add_signed(*offset)),
            Source::Expression(program, is_address) => {
                self.evaluate(program, cfa).and_then(|value| if *is_address { self.read(value) } else { Some(value) })
            }
            Source::Undefined => None,
        }
    }

    #[cold]
    fn evaluate(&self, program: &[u8], cfa: Option<u64>) -> Option<u64> {
        let encoding = gimli::Encoding { address_size: self.word as u8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = gimli::Evaluation::new(gimli::EndianSlice::new(program, gimli::LittleEndian), encoding);
        evaluation.set_max_iterations(256);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        // On x86, the number after the last general register stands for the program counter.
        let pc = if self.lr.is_some() { 32 } else { 2 * self.word as u16 };
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.read(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value =
                        if register.0 == pc { self.pc } else { *self.registers.get(usize::from(register.0))? };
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

    /// Moves to the caller, and gives its program counter.
    #[inline]
    fn follow(&mut self, rule: &Rule) -> Option<u64> {
        let cfa = self.value(&rule.cfa, None)?;
        // Most rules only reload saved registers, which can be done in place; others must see the old values.
        let mut computed = Vec::new();
        for (number, source) in &rule.registers {
            if !matches!(source, Source::Saved(_)) {
                computed.push((*number, self.value(source, Some(cfa)).unwrap_or(0)));
            }
        }
        self.registers[self.sp] = cfa;
        for (number, source) in &rule.registers {
            if let Source::Saved(offset) = source {
                // In an epilogue, a register that was already popped lies below the copy and still has its value.
                match self.read(cfa.wrapping_add_signed(*offset)) {
                    Some(value) => self.registers[usize::from(*number & 31)] = value,
                    None if *number == rule.return_register => {
                        self.ran_out = self.lies_beyond(cfa.wrapping_add_signed(*offset));
                        return None;
                    }
                    None => {}
                }
            }
        }
        computed.into_iter().for_each(|(number, value)| self.registers[usize::from(number & 31)] = value);
        Some(self.registers[usize::from(rule.return_register & 31)])
    }

    fn follow_frame_pointer(&mut self) -> Option<u64> {
        let frame = Some(self.registers[self.fp]).filter(|frame| *frame >= self.registers[self.sp])?;
        self.ran_out = self.lies_beyond(frame.wrapping_add(self.word));
        let (caller_frame, pc) = (self.read(frame)?, self.read(frame.wrapping_add(self.word))?);
        (self.registers[self.fp], self.registers[self.sp]) = (caller_frame, frame.wrapping_add(2 * self.word));
        Some(pc)
    }
}

impl Walker<'_> {
    /// Why the last step could not find its caller in the copy. `fp` is the frame pointer's number.
    #[cold]
    fn end_beyond_copy(&self, step: Option<Step>, fp: usize, has_sampled_fp: bool) -> StackEnd {
        let Some(Step::Rule(index)) = step else { return StackEnd::MaybeBeyondCopy };
        match self.rules[index as usize].cfa {
            Source::Register(number, _) if usize::from(number) == fp && has_sampled_fp => {
                StackEnd::FirstFrameBeyondCopy
            }
            _ => StackEnd::BeyondCopy,
        }
    }

    /// None: nothing is mapped there.
    #[cold]
    fn learn(&mut self, space: u64, address: u64, mapped: Option<Mapped>) -> Option<Step> {
        let mapped = mapped?;
        let offset = mapped.offset.0.wrapping_add(address - mapped.start);
        let step = *self.by_offset.entry((mapped.id, offset)).or_insert_with(|| {
            let binary = self.binaries.get(mapped.id, mapped.module, offset);
            let linked = binary
                .code
                .as_ref()
                .or(binary.debug.as_ref())
                .map(|elf| elf.address_of(FileOffset(offset.wrapping_sub(binary.member_offset))));
            linked.and_then(|address| binary.rule(address, &mut self.context)).map_or(Step::FramePointer, |rule| {
                self.rules.push(rule);
                Step::Rule(self.rules.len() as u32 - 1)
            })
        });
        if self.by_address.len() > 1 << 19 {
            self.by_address.clear();
        }
        self.by_address.insert((space, address), step);
        Some(step)
    }
}

impl ThreadUnwinder for Walker<'_> {
    fn unwind<'a>(
        &mut self,
        registers: Registers,
        stack: &[u8],
        space: u64,
        mapped: &dyn Fn(u64) -> Option<Mapped<'a>>,
        chain: &mut Vec<u64>,
    ) -> StackEnd {
        let (word, sp, fp, lr) = match registers.arch {
            Arch::X86_64 => (8, 7, 6, None),
            Arch::X86 => (4, 4, 5, None),
            Arch::Aarch64 => (8, 31, 29, Some(30)),
            Arch::Arm => (4, 13, 11, Some(14)),
        };
        let stack_start = registers.values[sp];
        let mask = match registers.arch {
            // Pointer authentication signs return addresses in the bits above those that user addresses use.
            Arch::Aarch64 => u64::MAX >> (stack_start | registers.pc | ((1 << 39) - 1)).leading_zeros(),
            Arch::Arm => !1,
            _ => u64::MAX,
        };
        let mut state = State {
            pc: registers.pc,
            registers: registers.values,
            stack,
            stack_start,
            word,
            sp,
            fp,
            lr,
            ran_out: false,
        };
        let mut is_return = false;
        for depth in 0..MAX_STACK_DEPTH {
            let address = state.pc.wrapping_sub(is_return.into());
            let step =
                self.by_address.get(&(space, address)).copied().or_else(|| self.learn(space, address, mapped(address)));
            if step.is_none() && depth > 0 {
                return StackEnd::NoCaller;
            }
            // Callers are named by the byte before their address. No call led to a signal's trampoline, or to the
            // instruction that the signal interrupted, so those are given as one byte later.
            let is_trampoline = matches!(step, Some(Step::Rule(index)) if self.rules[index as usize].is_signal);
            chain.push(state.pc.wrapping_add((depth > 0 && (is_trampoline || !is_return)).into()));
            let before = state.registers[sp];
            let caller = match (step, lr) {
                (Some(Step::Rule(index)), _) => {
                    let rule = &self.rules[index as usize];
                    is_return = !rule.is_signal;
                    state.follow(rule)
                }
                // A leaf that nothing describes, such as a PLT stub, still has its caller in the link register.
                (_, Some(lr))
                    if depth == 0
                        && state.read(state.registers[fp].wrapping_add(word)) != Some(state.registers[lr]) =>
                {
                    is_return = true;
                    Some(state.registers[lr])
                }
                _ => {
                    is_return = true;
                    state.follow_frame_pointer()
                }
            };
            let moved = state.registers[sp] > before;
            match caller.map(|pc| pc & mask) {
                Some(pc) if pc != 0 && (moved || (pc != state.pc && state.registers[sp] == before && depth < 64)) => {
                    state.pc = pc
                }
                _ if state.ran_out => {
                    return self.end_beyond_copy(step, fp, state.registers[fp] == registers.values[fp]);
                }
                _ => return StackEnd::NoCaller,
            }
        }
        StackEnd::BeyondCopy
    }
}
