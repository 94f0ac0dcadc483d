//! heapprofd's call stacks. A frame in a binary with a build id is left to the symbolizer, which falls back on the name
//! that the device gave it.

use crate::perfetto::{
    samples::module_at,
    sequence::{Context, State},
};
use foldhash::HashMap;
use std::collections::BTreeMap;
use tracehost_model::{
    Addressing, BuildId, Builder, EmbeddedSymbols, Location, LocationId, MAX_STACK_DEPTH, Module, ModuleId, ModuleKind,
    NamedFrame, SourceId, StackId, Symbol, TRUNCATED,
};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{callstack, frame, interned_data, mapping},
};

/// A longer name is cut, since any number of frames may refer to one string.
const MAX_NAME: usize = 4096;
/// Where bionic starts a process and a thread.
const ROOTS: [&str; 4] = ["_start", "_start_main", "__libc_init", "__start_thread"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    /// No code: the unwinder's error, which stands where the next caller would.
    Error,
    Root,
    Other,
}

impl Role {
    fn of(function: &str) -> Self {
        if function.starts_with("ERROR ") {
            Self::Error
        } else if ROOTS.contains(&function) {
            Self::Root
        } else {
            Self::Other
        }
    }
}

#[derive(Clone, Copy)]
struct Frame {
    location: LocationId,
    role: Role,
}

#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub id: StackId,
    /// Whether the unwinder failed only after a root, as it always does on Android 10 in 32-bit Arm code.
    pub has_harmless_error: bool,
}

#[derive(Clone, Copy)]
struct Mapped {
    module: ModuleId,
    /// Whether a binary that is found for it is certain to be the right one.
    is_identified: bool,
}

/// What a sequence's interned entries have become.
#[derive(Default)]
pub(in crate::perfetto) struct Resolved {
    mappings: HashMap<u64, Mapped>,
    frames: HashMap<u64, Frame>,
    stacks: HashMap<u64, Stack>,
}

#[derive(PartialEq, Eq, Hash)]
struct ModuleKey {
    path: String,
    build_id: Option<BuildId>,
    addressing: Addressing,
}

#[derive(Default)]
pub(super) struct Callstacks {
    modules: HashMap<ModuleKey, ModuleId>,
    /// The device's names, by address.
    names: BTreeMap<ModuleId, BTreeMap<u64, String>>,
    has_missing_entries: bool,
}

fn module_of(path: &str, source: SourceId) -> Module {
    let module = module_at(path, source);
    // A library that is mapped from an APK is `ARCHIVE!SONAME`.
    if let Some((archive, library)) = module.path.split_once(".apk!")
        && library.ends_with(".so")
    {
        let path = format!("{archive}.apk!/{}", library.trim_start_matches('/'));
        return Module::new(source, &path, ModuleKind::Native, Addressing::Virtual);
    }
    if path.contains("jit-cache") || path.contains("jit-code-cache") || path.contains("jit-zygote-cache") {
        return Module { kind: ModuleKind::Jit, addressing: Addressing::Process(-1), ..module };
    }
    if [".dex", ".vdex", ".jar", ".apk"].iter().any(|ending| path.ends_with(ending)) {
        return Module { kind: ModuleKind::Dex, addressing: Addressing::Opaque, ..module };
    }
    module
}

impl Callstacks {
    fn mapping(&mut self, id: u64, state: &mut State, builder: &mut Builder) -> Mapped {
        if let Some(known) = state.heap.mappings.get(&id) {
            return *known;
        }
        let fields = state.entry(interned_data::MAPPINGS, id).unwrap_or(Fields::new(&[]));
        let mut module = module_of(&state.mapping_path(&fields), builder.source_id());
        module.build_id = state.mapping_build_id(&fields);
        // Android 10, which states no exact offset, misses some libraries' load bias. Their addresses are then offsets
        // into the file.
        let may_lack_bias =
            fields.find_value(mapping::EXACT_OFFSET).is_none() && fields.get(mapping::LOAD_BIAS).uint() == 0;
        if may_lack_bias && module.addressing == Addressing::Virtual {
            module.addressing = Addressing::FileOffset;
        }
        let is_identified = module.kind == ModuleKind::Native && module.is_file() && module.build_id.is_some();
        let key =
            ModuleKey { path: module.path.clone(), build_id: module.build_id, addressing: module.addressing.clone() };
        let module = *self.modules.entry(key).or_insert_with(|| builder.add_module(module));
        let mapped = Mapped { module, is_identified };
        state.heap.mappings.insert(id, mapped);
        mapped
    }

    fn location(&mut self, mapped: Mapped, rel_pc: u64, function: String, builder: &mut Builder) -> LocationId {
        let Mapped { module, is_identified } = mapped;
        if !function.is_empty() {
            if !is_identified {
                return builder.named_frame(module, rel_pc, NamedFrame { function, ..NamedFrame::default() });
            }
            self.names.entry(module).or_default().entry(rel_pc).or_insert(function);
        }
        // Android's unwinder has moved each caller's address into the call already.
        builder.location(Location { module, address: rel_pc, is_return: false })
    }

    fn frame(&mut self, id: u64, state: &mut State, builder: &mut Builder) -> Frame {
        if let Some(known) = state.heap.frames.get(&id) {
            return *known;
        }
        let Some(fields) = state.entry(interned_data::FRAMES, id) else {
            self.has_missing_entries = true;
            return Frame { location: builder.marker_frame("[unknown]"), role: Role::Other };
        };
        let name = state.string(interned_data::FUNCTION_NAMES, fields.get(frame::FUNCTION_NAME_ID).uint()).bytes();
        let function = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME)]).into_owned();
        let mapping = fields.get(frame::MAPPING_ID).uint();
        let rel_pc = fields.get(frame::REL_PC).uint();
        let role = Role::of(&function);
        let location = if role == Role::Error {
            builder.marker_frame(TRUNCATED)
        } else {
            let mapped = self.mapping(mapping, state, builder);
            self.location(mapped, rel_pc, function, builder)
        };
        let frame = Frame { location, role };
        state.heap.frames.insert(id, frame);
        frame
    }

    /// The stack with this id, in the dump's own tables or else in its sequence's.
    pub fn stack(&mut self, id: u64, own_tables: &mut State, context: &mut Context) -> Stack {
        let is_own = own_tables.entry(interned_data::CALLSTACKS, id).is_some();
        let state = if is_own { own_tables } else { &mut context.sequence.state };
        let builder = &mut *context.builder;
        if let Some(known) = state.heap.stacks.get(&id) {
            return *known;
        }
        let entry = state.entry(interned_data::CALLSTACKS, id);
        self.has_missing_entries |= entry.is_none();
        let fields = entry.unwrap_or(Fields::new(&[]));
        // Outermost first.
        let ids: Vec<u64> = fields.every(callstack::FRAME_IDS).flat_map(Value::varints).collect();
        let innermost = &ids[ids.len().saturating_sub(MAX_STACK_DEPTH)..];
        let mut frames: Vec<Frame> = innermost.iter().map(|id| self.frame(*id, state, builder)).collect();
        let has_harmless_error =
            matches!(frames[..], [Frame { role: Role::Error, .. }, Frame { role: Role::Root, .. }, ..]);
        if has_harmless_error {
            frames.remove(0);
        }
        let mut stack = StackId::NONE;
        if ids.is_empty() || ids.len() > MAX_STACK_DEPTH {
            let marker = builder.marker_frame(if ids.is_empty() { "[unknown]" } else { TRUNCATED });
            stack = builder.stack(stack, marker);
        }
        for frame in frames {
            stack = builder.stack(stack, frame.location);
        }
        let stack = Stack { id: stack, has_harmless_error };
        state.heap.stacks.insert(id, stack);
        stack
    }

    /// Gives each module the device's names.
    pub fn finish(self, builder: &mut Builder) {
        for (module, names) in self.names {
            let symbols = names.into_iter().map(|(start, name)| Symbol { start, size: 1, name: name.into() });
            builder.embed_symbols(module, EmbeddedSymbols { bias: 0, symbols: symbols.collect() });
        }
        if self.has_missing_entries {
            builder.source().report_damage("it lacks some of the call stacks that its heap dumps refer to");
        }
    }
}
