//! Walking a copied stack: by unwind tables where there are any, else by what the instructions say, and else by
//! frame pointer.

mod cfi;
mod exidx;
mod memory;
mod quick;
mod roots;
pub(crate) mod rule;
mod runtimes;
mod state;
mod steps;

use crate::{binaries::Binaries, jitdump::JitDump};
pub(crate) use cfi::Tables;
use foldhash::HashMap;
use memory::{Copied, Joined, Memory};
use quick::{Pointers, QuickStep};
use rule::{Source, Step};
pub(crate) use runtimes::JAVA_INTERPRETER;
use state::{Layout, State};
use steps::{Callee, Finder, Place};
use tracehost_model::{
    Arch, CodeMap, FrameRole, GeneratedCode, Join, MAX_STACK_DEPTH, Module, ModuleId, Overlap, Position, Registers,
    Snapshot, StackEnd, ThreadUnwinder, Unwinder,
};

/// How many addresses a cache holds before it starts again.
const MAX_CACHED: usize = 1 << 19;
/// How many frames may have no size. Only those of leaves and of small stubs do.
const MAX_EMPTY_FRAMES: usize = 64;

/// What has been found out about addresses.
struct Cache<T> {
    by_address: HashMap<(u64, u64), T>,
    /// Behind the other map, so that many processes of one program share the work.
    by_offset: HashMap<(ModuleId, u64), T>,
}

impl<T: Copy> Cache<T> {
    fn new() -> Self {
        Self { by_address: HashMap::default(), by_offset: HashMap::default() }
    }

    /// None: nothing is mapped there.
    #[inline]
    fn get(&mut self, pc: u64, position: Position, code: CodeMap, learn: impl FnOnce(Place) -> T) -> Option<T> {
        match self.by_address.get(&(code.era, position.within(pc))) {
            Some(known) => Some(*known),
            None => self.insert(pc, position, code, learn),
        }
    }

    #[cold]
    fn insert(&mut self, pc: u64, position: Position, code: CodeMap, learn: impl FnOnce(Place) -> T) -> Option<T> {
        let place = Place::find(pc, position, code)?;
        let key = (place.id, position.within(place.offset));
        let found = *self.by_offset.entry(key).or_insert_with(|| learn(place));
        if self.by_address.len() > MAX_CACHED {
            self.by_address.clear();
        }
        self.by_address.insert((code.era, position.within(pc)), found);
        Some(found)
    }
}

struct Walker<'a> {
    finder: Finder<'a>,
    steps: Vec<Step>,
    /// The same, one for one.
    quick_steps: Vec<QuickStep>,
    /// Whether the last stack reached a root. If not, the next one seldom does.
    was_whole: bool,
    /// Positions in `steps`.
    step_at: Cache<u32>,
    roles: Cache<FrameRole>,
    return_addresses: Cache<bool>,
    frame_pointers: Cache<bool>,
    exec_calls: Cache<bool>,
    /// How far each lies from its function's start.
    function_offsets: Cache<u64>,
    callees: Cache<Option<Callee>>,
}

impl Unwinder for Binaries {
    fn for_thread(&self) -> Box<dyn ThreadUnwinder + '_> {
        Box::new(Walker {
            finder: Finder::new(self),
            steps: Vec::new(),
            quick_steps: Vec::new(),
            was_whole: true,
            step_at: Cache::new(),
            roles: Cache::new(),
            return_addresses: Cache::new(),
            frame_pointers: Cache::new(),
            exec_calls: Cache::new(),
            function_offsets: Cache::new(),
            callees: Cache::new(),
        })
    }

    fn generated_code(&self, dump: &Module) -> Option<Vec<GeneratedCode>> {
        Some(JitDump::read(&self.search(None, dump, 0).jit_dump?).loads)
    }
}

/// The bits of a return address that say where it leads.
fn address_mask(registers: &Registers) -> u64 {
    let stack_pointer = registers.stack_pointer();
    match registers.arch {
        // Pointer authentication signs return addresses in the bits above those that user addresses use.
        Arch::Aarch64 => u64::MAX >> (stack_pointer | registers.pc | ((1 << 39) - 1)).leading_zeros(),
        Arch::Arm => !1,
        Arch::X86_64 | Arch::X86 => u64::MAX,
    }
}

/// Whether a call names the function of the frame that it seems to have made.
#[derive(PartialEq)]
enum CallFit {
    True,
    False,
    /// It names no function, or one that may have jumped to another.
    Unknown,
}

/// How far a walk came.
struct Stop {
    pc: u64,
    position: Position,
    step: Option<u32>,
    has_sampled_fp: bool,
    ran_out: bool,
}

impl Walker<'_> {
    #[inline]
    fn step(&mut self, pc: u64, position: Position, is_thumb: Option<bool>, arch: Arch, code: CodeMap) -> Option<u32> {
        self.step_at.get(pc, position, code, |mut place| {
            place.is_thumb = is_thumb;
            let step = self.finder.step(&place, arch);
            self.quick_steps.push(QuickStep::of(&step, Layout::of(arch)));
            self.steps.push(step);
            self.steps.len() as u32 - 1
        })
    }

    fn follows_call(&mut self, address: u64, arch: Arch, code: CodeMap) -> bool {
        let learn = |place: Place| self.finder.follows_call(&place, arch);
        self.return_addresses.get(address, Position::AfterCall, code, learn) == Some(true)
    }

    /// The start of the function at an address, or failing that the address.
    fn function_of(&mut self, pc: u64, position: Position, code: CodeMap) -> u64 {
        let offset = self.function_offsets.get(pc, position, code, |place| self.finder.offset_in_function(&place));
        position.within(pc).wrapping_sub(offset.unwrap_or(0))
    }

    /// How the call of the frame at `index` in a chain fits the frame before it.
    fn call_fit(&mut self, chain: &[u64], index: usize, code: CodeMap) -> CallFit {
        let named = self.callees.get(chain[index], Position::AfterCall, code, |place| self.finder.callee(&place));
        let Some(Some(Callee { distance, may_tail_call })) = named else { return CallFit::Unknown };
        let inner_position = if index == 1 { Position::Interrupted } else { Position::AfterCall };
        if chain[index].wrapping_add(distance) == self.function_of(chain[index - 1], inner_position, code) {
            CallFit::True
        } else if may_tail_call {
            CallFit::Unknown
        } else {
            CallFit::False
        }
    }

    /// The caller of an interrupted frame that nothing describes, and which may be a leaf with no frame record.
    fn leave_unknown_leaf(&mut self, state: &mut State<impl Memory>, arch: Arch, code: CodeMap) -> Option<u64> {
        let recorded = state.recorded_return_address();
        if let Some(lr) = state.layout.lr {
            let in_register = state.registers[lr];
            return if recorded == Some(in_register) { state.follow_frame_pointer() } else { Some(in_register) };
        }
        let on_top = state.memory.read(state.sp()).filter(|word| self.follows_call(*word, arch, code));
        if on_top.is_none() || recorded.is_some_and(|address| (code.find)(address).is_some()) {
            return state.follow_frame_pointer();
        }
        state.registers[state.layout.sp] += state.layout.word;
        on_top
    }

    /// None: [`Walker::walk`] must find the chain, since [`quick`] rules alone lead to no root.
    #[inline]
    fn walk_quickly(&mut self, sampled: &Registers, copy: &[u8], code: CodeMap, chain: &mut Vec<u64>) -> Option<()> {
        let mask = address_mask(sampled);
        let Layout { sp, fp, lr, .. } = Layout::of(sampled.arch);
        let values = &sampled.values;
        let mut pointers = Pointers { sp: values[sp], fp: values[fp], lr: lr.map(|lr| values[lr]) };
        let mut memory = copied(sampled, copy);
        let mut pc = sampled.pc;
        let mut position = Position::Interrupted;
        let mut is_thumb = None;
        for _ in 0..MAX_STACK_DEPTH {
            let index = self.step(pc, position, is_thumb, sampled.arch, code)?;
            chain.push(pc);
            let rule = match self.quick_steps[index as usize] {
                QuickStep::Rule(rule) => rule,
                QuickStep::Outermost => return Some(()),
                QuickStep::Other => return None,
            };
            let sp_before = pointers.sp;
            let caller = rule.follow(&mut pointers, &mut memory)?;
            let is_leaf = pointers.sp == sp_before && position == Position::Interrupted && caller & mask != pc;
            pc = Some(caller & mask).filter(|pc| *pc != 0 && (pointers.sp > sp_before || is_leaf))?;
            is_thumb = Some(caller & 1 != 0);
            position = Position::AfterCall;
        }
        None
    }

    /// None: it reached a frame that has no caller.
    #[inline]
    fn walk(
        &mut self,
        sampled: &Registers,
        first_position: Position,
        memory: &mut impl Memory,
        code: CodeMap,
        chain: &mut Vec<u64>,
    ) -> Option<Stop> {
        let mask = address_mask(sampled);
        let mut state = State::new(sampled, memory);
        let mut position = first_position;
        let mut is_thumb = None;
        let mut stop = Stop { pc: state.pc, position, step: None, has_sampled_fp: true, ran_out: false };
        for depth in 0..MAX_STACK_DEPTH {
            let index = self.step(state.pc, position, is_thumb, sampled.arch, code);
            if index.is_none() && depth > 0 {
                break;
            }
            let has_sampled_fp = state.fp() == sampled.values[state.layout.fp];
            stop = Stop { pc: state.pc, position, step: index, has_sampled_fp, ran_out: false };
            let step = index.map_or(&Step::FramePointer, |index| &self.steps[index as usize]);
            // Callers are named by the byte before their address. No call led to a signal's trampoline, or to the
            // instruction that the signal interrupted, so those are given as one byte later.
            let is_trampoline = matches!(step, Step::Rule(rule) if rule.is_signal);
            let was_not_called = is_trampoline || position == Position::Interrupted;
            let is_caller = depth > 0 || first_position == Position::AfterCall;
            chain.push(state.pc.wrapping_add((is_caller && was_not_called).into()));

            let sp_before = state.sp();
            let has_rule = matches!(step, Step::Rule(_));
            let caller = match step {
                Step::Outermost => return None,
                Step::Rule(rule) => state.follow(rule),
                Step::DeadEnd => None,
                _ if position == Position::AfterCall => state.follow_frame_pointer(),
                Step::FramePointer | Step::SwitchedStack => self.leave_unknown_leaf(&mut state, sampled.arch, code),
            };
            let ran_out = state.memory.take_ran_out();
            is_thumb = if is_trampoline { None } else { caller.map(|pc| pc & 1 != 0) };
            let caller = caller.map(|pc| pc & mask);
            // AArch64's entry points clear both registers of a frame record, and may then jump and not call.
            if sampled.arch == Arch::Aarch64 && caller == Some(0) && state.fp() == 0 && has_rule && is_caller {
                return None;
            }
            let is_in_place = state.sp() == sp_before && caller != Some(state.pc) && depth < MAX_EMPTY_FRAMES;
            // A signal's handler may have a stack of its own.
            let has_moved = state.sp() > sp_before || is_in_place || is_trampoline;
            let Some(caller) = caller.filter(|caller| *caller != 0 && has_moved) else {
                stop.ran_out = ran_out;
                break;
            };
            state.memory.end_frame(caller);
            state.pc = caller;
            position = if is_trampoline { Position::Interrupted } else { Position::AfterCall };
        }
        Some(stop)
    }

    #[cold]
    fn explain(&mut self, stop: Stop, arch: Arch, code: CodeMap) -> StackEnd {
        let step = stop.step.map(|index| &self.steps[index as usize]);
        let is_by_fp = |number: u8| usize::from(number) == Layout::of(arch).fp && stop.has_sampled_fp;
        match step {
            Some(Step::Rule(rule)) if stop.ran_out => match rule.cfa {
                Source::Register(number, _) if is_by_fp(number) => StackEnd::FirstFrameBeyondCopy,
                _ => StackEnd::BeyondCopy,
            },
            Some(Step::SwitchedStack) if stop.has_sampled_fp && stop.position == Position::AfterCall => {
                StackEnd::FirstFrameBeyondCopy
            }
            _ => match self.role(stop.pc, stop.position, code) {
                FrameRole::Root => StackEnd::Root,
                _ if Place::find(stop.pc, stop.position, code)
                    .is_some_and(|place| self.finder.lacks_binary(&place)) =>
                {
                    StackEnd::MissingBinary
                }
                _ if stop.ran_out => StackEnd::BeyondCopy,
                _ => StackEnd::NoCaller,
            },
        }
    }
}

fn copied<'a>(registers: &Registers, bytes: &'a [u8]) -> Copied<'a> {
    Copied::new(registers.stack_pointer(), bytes, Layout::of(registers.arch).word)
}

impl ThreadUnwinder for Walker<'_> {
    fn unwind(&mut self, registers: &Registers, copy: &[u8], code: CodeMap, chain: &mut Vec<u64>) -> StackEnd {
        let start = chain.len();
        if self.was_whole && self.walk_quickly(registers, copy, code, chain).is_some() {
            return StackEnd::Root;
        }
        chain.truncate(start);
        let stop = self.walk(registers, Position::Interrupted, &mut copied(registers, copy), code, chain);
        self.was_whole = stop.is_none();
        match stop {
            Some(stop) => self.explain(stop, registers.arch, code),
            None => StackEnd::Root,
        }
    }

    fn unwind_callers(&mut self, registers: &Registers, copy: &[u8], code: CodeMap, chain: &mut Vec<u64>) -> StackEnd {
        let stop = self.walk(registers, Position::AfterCall, &mut copied(registers, copy), code, chain);
        stop.map_or(StackEnd::Root, |stop| self.explain(stop, registers.arch, code))
    }

    fn join(
        &mut self,
        registers: &Registers,
        copy: &[u8],
        snapshot: Snapshot,
        code: CodeMap,
        chain: &mut Vec<u64>,
    ) -> Option<Join> {
        let mut memory = Joined::new(copied(registers, copy), snapshot);
        if let Some(stop) = self.walk(registers, Position::Interrupted, &mut memory, code, chain)
            && self.role(stop.pc, stop.position, code) != FrameRole::Root
        {
            return None;
        }
        let sampled = self.function_of(registers.pc, Position::Interrupted, code);
        let mask = address_mask(registers);
        let mut join = memory.join(sampled, |address| self.function_of(address & mask, Position::AfterCall, code))?;
        // A frame that has returned stays in memory, and may then lie under a call that its caller made later.
        let first_outer = chain.len().checked_sub(memory.outer_count).filter(|first| *first > 0)?;
        for index in first_outer..chain.len() {
            match self.call_fit(chain, index, code) {
                CallFit::False => return None,
                CallFit::True if index == first_outer => join.overlap = join.overlap.max(Overlap::Function),
                CallFit::True | CallFit::Unknown => {}
            }
        }
        Some(join)
    }

    fn keeps_frame_pointer(&mut self, return_address: u64, arch: Arch, code: CodeMap) -> bool {
        let learn = |place: Place| self.finder.keeps_frame_pointer(&place, arch);
        self.frame_pointers.get(return_address, Position::AfterCall, code, learn) == Some(true)
    }

    fn follows_exec(&mut self, pc: u64, code: CodeMap) -> bool {
        self.exec_calls.get(pc, Position::Interrupted, code, |place| self.finder.follows_exec(&place)) == Some(true)
    }

    fn has_false_caller(&mut self, chain: &[u64], code: CodeMap) -> bool {
        (1..chain.len()).any(|index| self.call_fit(chain, index, code) == CallFit::False)
    }

    #[inline]
    fn role(&mut self, address: u64, position: Position, code: CodeMap) -> FrameRole {
        self.roles.get(address, position, code, |place| self.finder.role(&place)).unwrap_or(FrameRole::Unmapped)
    }
}
