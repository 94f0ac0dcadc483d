//! What is known of the frame at an address: which of the tables and analyses to believe, and whether it is a root.

use super::{
    roots,
    rule::{Rule, Step},
    runtimes,
};
use crate::{
    analysis::{Analysis, InstructionSet, guess_arm_or_thumb},
    binaries::{Binaries, Binary},
    disassemble::Encoding,
    elf::Elf,
    go::GoFrame,
    perf_map::PerfMap,
    symbol_table::SymbolTable,
};
use foldhash::HashMap;
use gimli::UnwindContext;
use object::elf::{EM_AARCH64, EM_ARM, EM_X86_64};
use std::ops::Range;
use tracehost_model::{
    Addressing, Arch, CodeMap, FileOffset, FrameRole, Module, ModuleId, ModuleKind, Position, SourceId, VirtualAddress,
};

/// A frame's program counter, within its module.
pub(super) struct Place<'a> {
    pub id: ModuleId,
    module: &'a Module,
    pub offset: u64,
    position: Position,
    /// On 32-bit Arm, what the lowest bit of its return address said.
    pub is_thumb: Option<bool>,
}

impl<'a> Place<'a> {
    pub fn find(pc: u64, position: Position, code: CodeMap<'a>) -> Option<Self> {
        let mapped = (code.find)(position.within(pc))?;
        let FileOffset(start_offset) = mapped.offset;
        let offset = start_offset.wrapping_add(pc.wrapping_sub(mapped.start));
        Some(Self { id: mapped.id, module: mapped.module, offset, position, is_thumb: None })
    }
}

/// A frame's program counter, in an ELF file.
struct Linked<'a> {
    binary: &'a Binary,
    elf: &'a Elf,
    pc: u64,
    position: Position,
    is_thumb: Option<bool>,
}

impl<'a> Linked<'a> {
    fn new(binary: &'a Binary, place: &Place) -> Option<Self> {
        let elf = binary.code.as_deref().or(binary.debug.as_deref())?;
        let within = place.position.within(place.offset);
        let VirtualAddress(address) = elf.address_of(FileOffset(within.wrapping_sub(binary.member_offset)));
        Some(Self {
            binary,
            elf,
            pc: address.wrapping_add(place.offset.wrapping_sub(within)),
            position: place.position,
            is_thumb: place.is_thumb,
        })
    }

    fn address(&self) -> u64 {
        self.position.within(self.pc)
    }

    fn function(&self) -> Option<Range<u64>> {
        let by_symbol = self.binary.kept_symbols().stated_extent(self.address());
        by_symbol.or_else(|| self.binary.unwind_tables().function_at(self.address()))
    }

    /// Runs `work` on the instructions here. None: they cannot be followed.
    fn analyse<T>(&self, work: impl FnOnce(&mut Analysis) -> Option<T>) -> Option<T> {
        self.analyse_within(self.function(), work)
    }

    fn analyse_within<T>(
        &self,
        function: Option<Range<u64>>,
        work: impl FnOnce(&mut Analysis) -> Option<T>,
    ) -> Option<T> {
        let code = self.binary.code.as_deref()?;
        let read = |address, length| code.code_at(address, length);
        let set = match code.machine {
            EM_X86_64 => InstructionSet::X86_64,
            EM_AARCH64 => InstructionSet::Aarch64,
            EM_ARM if self.is_thumb == Some(true) => InstructionSet::Thumb,
            EM_ARM if self.is_thumb == Some(false) => InstructionSet::Arm,
            // In a stripped file, the last symbol may be another function's.
            EM_ARM => match self.binary.encoding_at(self.address()).zip(function.as_ref()) {
                Some(((start, Encoding::Arm), function)) if start >= function.start => InstructionSet::Arm,
                Some(((start, Encoding::Thumb), function)) if start >= function.start => InstructionSet::Thumb,
                _ => guess_arm_or_thumb(&read, self.pc),
            },
            _ => return None,
        };
        work(&mut Analysis::new(set, &read, self.pc, self.position, function))
    }

    /// Whether the code itself shows that it has no caller.
    fn is_entry_or_clone(&self) -> bool {
        // The lowest bit of an Arm entry point says that it is Thumb code.
        let entry = self.elf.entry & !u64::from(self.elf.machine == EM_ARM);
        let is_start = |code: &mut Analysis| Some((entry != 0 && code.is_entered_from(entry)) || code.is_in_clone());
        self.analyse(is_start) == Some(true)
    }

    fn go_frame(&self) -> Option<GoFrame> {
        let table = self.binary.go_table()?;
        let frame = table.frame(self.address())?;
        let starts_stack = || table.name(self.address()).is_some_and(|name| roots::GO_STACK_STARTS.contains(&&*name));
        Some(if self.position == Position::AfterCall && starts_stack() { GoFrame::Outermost } else { frame })
    }

    fn rule_without_dwarf(&self) -> Option<Rule> {
        let by_table = || self.binary.unwind_tables().body_rule(self.address());
        let by_code = || self.analyse(|code| code.rule());
        match self.position {
            Position::AfterCall => by_table().or_else(by_code),
            // It may be in a prologue or an epilogue.
            Position::Interrupted => by_code().or_else(by_table),
        }
    }
}

/// The function that a call names.
#[derive(Clone, Copy)]
pub(super) struct Callee {
    /// From the return address.
    pub distance: u64,
    pub may_tail_call: bool,
}

pub(super) struct Finder<'a> {
    binaries: &'a Binaries,
    context: UnwindContext<usize>,
    perf_maps: HashMap<(SourceId, i32), Option<PerfMap>>,
    embedded: HashMap<ModuleId, SymbolTable>,
}

impl<'a> Finder<'a> {
    pub fn new(binaries: &'a Binaries) -> Self {
        Self { binaries, context: UnwindContext::new(), perf_maps: HashMap::default(), embedded: HashMap::default() }
    }

    fn binary(&self, place: &Place) -> std::sync::Arc<Binary> {
        self.binaries.get(place.id, place.module, place.position.within(place.offset))
    }

    pub fn lacks_binary(&self, place: &Place) -> bool {
        place.module.kind == ModuleKind::Native && self.binary(place).code.is_none()
    }

    pub fn step(&mut self, place: &Place, arch: Arch) -> Step {
        let binary = self.binary(place);
        match Linked::new(&binary, place) {
            Some(linked) => self.step_in_file(&linked, arch),
            None => match in_jitdump(&binary, place, arch).or_else(|| self.by_perf_map(place, arch)) {
                Some(rule) => Step::Rule(rule),
                // There the register may still point to an interpreted frame, far above the caller.
                None if binary.generated().is_some_and(|dump| dump.is_of_hotspot) => Step::DeadEnd,
                None => Step::FramePointer,
            },
        }
    }

    /// Whether the next link of a chain of frame pointers is this frame's own caller.
    pub fn keeps_frame_pointer(&mut self, place: &Place, arch: Arch) -> bool {
        let is_go = Linked::new(&self.binary(place), place).is_some_and(|linked| linked.go_frame().is_some());
        match self.step(place, arch) {
            Step::Rule(rule) => is_go || rule.has_frame_record(arch),
            Step::FramePointer | Step::SwitchedStack => true,
            Step::DeadEnd | Step::Outermost => false,
        }
    }

    fn step_in_file(&mut self, linked: &Linked, arch: Arch) -> Step {
        let go_frame = linked.go_frame();
        if go_frame.is_none()
            && let Some(rule) = linked.binary.unwind_tables().exact_rule(linked.address(), &mut self.context)
        {
            if rule.is_outermost() {
                return Step::Outermost;
            }
            // The loader's entry point has a table that takes it for a function.
            let is_near_entry = linked.pc.wrapping_sub(linked.elf.entry) < 256;
            return if is_near_entry && linked.is_entry_or_clone() { Step::Outermost } else { Step::Rule(rule) };
        }
        if let Some(rule) = linked.analyse(|code| code.signal_rule()) {
            return Step::Rule(rule);
        }
        match go_frame {
            Some(GoFrame::Outermost) => Step::Outermost,
            Some(GoFrame::SwitchesStack) => Step::SwitchedStack,
            Some(GoFrame::Size(size)) => Step::Rule(runtimes::go_frame(size, arch)),
            None if linked.is_entry_or_clone() => Step::Outermost,
            None => linked.rule_without_dwarf().map_or(Step::FramePointer, Step::Rule),
        }
    }

    fn by_perf_map(&mut self, place: &Place, arch: Arch) -> Option<Rule> {
        let Addressing::Process(pid @ 0..) = place.module.addressing else { return None };
        let source = place.module.source;
        let map = self.perf_maps.entry((source, pid)).or_insert_with(|| self.binaries.perf_map(source, pid));
        let symbol = map.as_ref()?.find(place.position.within(place.offset))?;
        match &*symbol.name {
            runtimes::JAVA_INTERPRETER => runtimes::java_interpreter(arch),
            _ => runtimes::python_trampoline(symbol, place.offset, place.position, arch),
        }
    }

    /// Whether a call returns to this place.
    pub fn follows_call(&self, place: &Place, arch: Arch) -> bool {
        let binary = self.binary(place);
        let answer = match Linked::new(&binary, place) {
            Some(linked) => linked.analyse(|code| Some(code.follows_call())),
            None => analyse_generated(&binary, place, arch, |code| Some(code.follows_call())),
        };
        answer == Some(true)
    }

    /// Whether the system call `execve` returns to this place.
    pub fn follows_exec(&self, place: &Place) -> bool {
        let binary = self.binary(place);
        let Some(linked) = Linked::new(&binary, place) else { return false };
        linked.analyse(|code| Some(code.follows_exec())) == Some(true)
    }

    /// What the call that returns to this place calls, if that is a function of the same file's unwind table.
    pub fn callee(&self, place: &Place) -> Option<Callee> {
        let binary = self.binary(place);
        let linked = Linked::new(&binary, place)?;
        linked.analyse_within(None, |code| {
            let start = code.callee()?;
            let function = binary.unwind_tables().function_at(start).filter(|function| function.start == start)?;
            Some(Callee { distance: start.wrapping_sub(linked.pc), may_tail_call: code.may_tail_call(function) })
        })
    }

    /// How far a place lies from the start of its function, or 0 if that is not known.
    pub fn offset_in_function(&self, place: &Place) -> u64 {
        let binary = self.binary(place);
        let within = place.position.within(place.offset);
        let in_file = |linked: Linked| {
            let by_table = binary.unwind_tables().function_at(linked.address());
            Some(linked.address() - by_table.or_else(|| linked.function())?.start)
        };
        let generated = || Some(within - binary.generated()?.function_at(within)?.offset);
        Linked::new(&binary, place).map_or_else(generated, in_file).unwrap_or(0)
    }

    pub fn role(&mut self, place: &Place) -> FrameRole {
        let binary = self.binary(place);
        let by_embedded = self.role_by_embedded_symbol(place);
        let Some(linked) = Linked::new(&binary, place) else {
            let is_native = place.module.kind == ModuleKind::Native;
            return by_embedded.unwrap_or(if is_native { FrameRole::Unknown } else { FrameRole::Inner });
        };
        if let Some(frame) = linked.go_frame() {
            return if matches!(frame, GoFrame::Outermost) { FrameRole::Root } else { FrameRole::Inner };
        }
        let by_symbol = binary.kept_symbols().find(linked.address()).map(|symbol| roots::role_of(&symbol));
        if let Some(role @ (FrameRole::Root | FrameRole::Main)) = by_symbol.or(by_embedded) {
            return role;
        }
        let rule = binary.unwind_tables().exact_rule(linked.address(), &mut self.context);
        // A stripped C library has no names for the functions that call `main` and a thread's own.
        let ends_thread = || linked.analyse(|code| Some(code.ends_thread())) == Some(true);
        if rule.is_some_and(|rule| rule.is_outermost()) || linked.is_entry_or_clone() || ends_thread() {
            FrameRole::Root
        } else {
            FrameRole::Inner
        }
    }

    fn role_by_embedded_symbol(&mut self, place: &Place) -> Option<FrameRole> {
        let embedded = place.module.embedded.as_ref()?;
        let symbols = self.embedded.entry(place.id).or_insert_with(|| SymbolTable::from_symbols(&embedded.symbols));
        let symbol = symbols.find(place.position.within(place.offset).wrapping_add(embedded.bias))?;
        Some(roots::role_of(&symbol))
    }
}

/// Runs `work` on a jitdump's copy of the function at a place.
fn analyse_generated<T>(
    binary: &Binary,
    place: &Place,
    arch: Arch,
    work: impl FnOnce(&mut Analysis) -> Option<T>,
) -> Option<T> {
    let function = binary.generated()?.function_at(place.position.within(place.offset))?;
    let copy = binary.jit_dump.as_ref()?.slice(function.offset, function.size);
    let read = |offset: u64, length| {
        let bytes = copy.slice(offset.checked_sub(function.offset)?, length).to_vec().ok()?;
        // A recorder that may not read the process leaves zeros.
        bytes.iter().any(|byte| *byte != 0).then_some(bytes)
    };
    read(function.offset, 64)?;
    let set = match arch {
        Arch::X86_64 => InstructionSet::X86_64,
        Arch::Aarch64 => InstructionSet::Aarch64,
        Arch::X86 | Arch::Arm => return None,
    };
    let range = function.offset..function.offset + function.size;
    work(&mut Analysis::new(set, &read, place.offset, place.position, Some(range)))
}

fn in_jitdump(binary: &Binary, place: &Place, arch: Arch) -> Option<Rule> {
    match &*binary.generated()?.function_at(place.position.within(place.offset))?.name {
        runtimes::JAVA_INTERPRETER => runtimes::java_interpreter(arch),
        runtimes::JAVA_EXCEPTION_BLOB => runtimes::java_exception_blob(place.position, arch),
        _ => analyse_generated(binary, place, arch, |code| code.rule()),
    }
}
