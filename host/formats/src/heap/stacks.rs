//! A process's mappings, and its stacks as the model's.

use super::bytes_field;
use crate::{
    bytes::{Bytes, Parsed},
    perf::is_anonymous,
};
use foldhash::HashMap;
use std::collections::BTreeMap;
use tracehost_model::{
    Addressing, Arch, BuildId, Builder, CodeMap, FileOffset, Id, Location, MAX_STACK_DEPTH, Mapped, Module, ModuleId,
    ModuleKind, Registers, StackEnd, StackId, TRUNCATED, ThreadUnwinder,
};
use tracehost_recorder::heap_stream::{ROOT, TOO_DEEP, mapping};

const UNKNOWN: &str = "[unknown]";
const MAX_COPY_BYTES: u64 = 1 << 20;

/// Those of all processes.
#[derive(Default)]
pub(super) struct Modules {
    known: HashMap<(String, Option<BuildId>, Addressing), ModuleId>,
    /// How often any process's mappings have changed.
    changes: u64,
}

#[derive(Clone, Copy)]
struct Area {
    end: u64,
    module: ModuleId,
    /// What its first address is in its module.
    offset: u64,
    is_library: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Stack {
    id: StackId,
    depth: u16,
    pub is_truncated: bool,
}

impl Stack {
    const ROOT: Self = Self { id: StackId::NONE, depth: 0, is_truncated: false };

    fn truncated(builder: &mut Builder) -> Self {
        let marker = builder.marker_frame(TRUNCATED);
        Self { id: builder.stack(StackId::NONE, marker), depth: 0, is_truncated: true }
    }

    /// A sample needs a frame.
    pub fn or_unknown(self, builder: &mut Builder) -> StackId {
        if self.id != StackId::NONE {
            return self.id;
        }
        let marker = builder.marker_frame(UNKNOWN);
        builder.stack(StackId::NONE, marker)
    }
}

pub(super) struct Stacks {
    pid: i32,
    arch: Arch,
    /// By their starts.
    areas: BTreeMap<u64, Area>,
    era: u64,
    /// By number. [`TOO_DEEP`] is made when it is first called from.
    stacks: Vec<Stack>,
}

impl Stacks {
    pub fn new(pid: i32, arch: Arch) -> Self {
        Self { pid, arch, areas: BTreeMap::new(), era: 0, stacks: vec![Stack::ROOT; 2] }
    }

    pub fn get(&self, number: u64) -> Parsed<Stack> {
        self.stacks.get(usize::try_from(number).ok()?).copied()
    }

    pub fn add_mapping(&mut self, body: &mut Bytes, modules: &mut Modules, builder: &mut Builder) -> Parsed {
        let start = body.varint()?;
        let end = start.checked_add(body.varint()?)?;
        let file_offset = body.varint()?;
        let bits = body.varint()?;
        let build_id = BuildId::new(bytes_field(body)?);
        let path = String::from_utf8_lossy(bytes_field(body)?);
        let mut module = Module::new(builder.source_id(), &path, ModuleKind::Native, Addressing::FileOffset);
        module.build_id = build_id;
        module.was_held = bits & mapping::HELD != 0;
        let mut offset = file_offset;
        if is_anonymous(&path) {
            module.name = format!("[JIT] tid {}", self.pid);
            module.kind = ModuleKind::Jit;
            module.addressing = Addressing::Process(self.pid);
            offset = start;
        }
        let key = (module.path.clone(), build_id, module.addressing.clone());
        let module = *modules.known.entry(key).or_insert_with(|| builder.add_module(module));
        while let Some((&covered, _)) = self.areas.range(..end).next_back().filter(|(_, old)| old.end > start) {
            self.areas.remove(&covered);
        }
        self.areas.insert(start, Area { end, module, offset, is_library: bits & mapping::LIBRARY != 0 });
        modules.changes += 1;
        self.era = modules.changes;
        Some(())
    }

    fn area_at(&self, address: u64) -> Option<(u64, Area)> {
        let (start, area) = self.areas.range(..=address).next_back()?;
        (address < area.end).then_some((*start, *area))
    }

    /// The preloaded library's own frames are left out.
    fn called_from(&self, caller: Stack, return_address: u64, builder: &mut Builder) -> Stack {
        let (module, address) = match self.area_at(return_address.wrapping_sub(1)) {
            Some((_, area)) if area.is_library => return caller,
            Some((start, area)) => (area.module, area.offset.wrapping_add(return_address.wrapping_sub(start))),
            None => (builder.named_module(UNKNOWN, ModuleKind::Unknown), return_address),
        };
        let caller = if usize::from(caller.depth) < MAX_STACK_DEPTH { caller } else { Stack::truncated(builder) };
        let frame = builder.location(Location { module, address, is_return: true });
        Stack { id: builder.stack(caller.id, frame), depth: caller.depth + 1, ..caller }
    }

    pub fn add_nodes(&mut self, body: &mut Bytes, builder: &mut Builder) -> Parsed {
        let mut address = 0;
        while !body.rest.is_empty() {
            let number = (self.stacks.len() as u64 - 1).checked_sub(body.varint()?)?;
            address ^= body.varint()?;
            let caller = if number == u64::from(TOO_DEEP) { Stack::truncated(builder) } else { self.get(number)? };
            let stack = self.called_from(caller, address, builder);
            self.stacks.push(stack);
        }
        Some(())
    }

    fn parse_copy(&self, body: &mut Bytes) -> Parsed<(Registers, Vec<u8>)> {
        // DWARF's numbers of the frame pointers, and the size of a word.
        let (fp, thumb_fp, word) = match self.arch {
            Arch::Arm => (11, Some(7), 4),
            Arch::Aarch64 => (29, None, 8),
            Arch::X86_64 | Arch::X86 => (6, None, 8),
        };
        let mut registers = Registers { arch: self.arch, pc: body.varint()?, values: [0; 32] };
        for register in [Some(self.arch.stack_pointer()), Some(fp), thumb_fp] {
            let value = body.varint()?;
            if let Some(register) = register {
                registers.values[register] = value;
            }
        }
        let size = body.varint()?.checked_mul(word as u64).filter(|size| *size <= MAX_COPY_BYTES)?;
        let mut copy = vec![0; size as usize];
        let mut words = copy.chunks_exact_mut(word);
        while !body.rest.is_empty() {
            let place = words.nth(body.varint()?.try_into().ok()?)?;
            place.copy_from_slice(&body.varint()?.to_le_bytes()[..word]);
        }
        Some((registers, copy))
    }

    pub fn add_copy(&mut self, body: &mut Bytes, unwinder: &mut dyn ThreadUnwinder, builder: &mut Builder) -> Parsed {
        let (registers, copy) = self.parse_copy(body)?;
        let modules = &builder.profile().modules;
        let find = |address| {
            let (start, Area { end, module, offset, .. }) = self.area_at(address)?;
            Some(Mapped { start, end, offset: FileOffset(offset), id: module, module: &modules[module.index()] })
        };
        let mut chain = Vec::new();
        let end = unwinder.unwind_callers(&registers, &copy, CodeMap { era: self.era, find: &find }, &mut chain);
        let mut stack = if end == StackEnd::Root { self.get(ROOT.into())? } else { Stack::truncated(builder) };
        for address in chain.into_iter().rev() {
            stack = self.called_from(stack, address, builder);
        }
        self.stacks.push(stack);
        Some(())
    }
}
