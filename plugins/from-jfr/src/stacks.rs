//! From a chunk's stack traces to the host's frames.

use super::{
    chunk::{Chunk, Object},
    names,
};
use foldhash::HashMap;
use tracehost_sdk::{
    NONE,
    decoding::{KERNEL, Modules},
    rows::{self, Frame, MAX_STACK_DEPTH, ModuleKind, Samples, TRUNCATED},
};

/// A recording does not say which jar a class is from.
const JAVA_MODULE: &str = "[java]";
const UNKNOWN: &str = "[unknown]";
/// async-profiler gives these descriptors to functions that are not Java's, and their library as their class.
const NATIVE_DESCRIPTOR: &str = "()L;";
const KERNEL_DESCRIPTOR: &str = "(Lk;)L;";

#[derive(Clone, PartialEq, Eq, Hash)]
struct Method {
    module: u32,
    name: String,
    file: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FrameKey {
    /// An index into [`Frames::methods`].
    method: usize,
    line: u32,
    inlined: bool,
}

/// The frames of all chunks, each added once.
#[derive(Default)]
pub struct Frames {
    modules: Modules,
    java_module: Option<u32>,
    methods: Vec<Method>,
    method_indexes: HashMap<Method, usize>,
    ids: HashMap<FrameKey, u32>,
    /// Each stack of all chunks, by its caller and its innermost frame.
    stacks: HashMap<(u32, u32), u32>,
}

impl Frames {
    fn describe(&mut self, method: Option<Object>) -> Method {
        let text = |field| method.and_then(|method| method.text(field)).unwrap_or_default();
        let class = method.and_then(|method| method.constant("type")?.text("name")).unwrap_or_default();
        let name = Some(text("name")).filter(|name| !name.is_empty()).unwrap_or_else(|| UNKNOWN.into());
        match text("descriptor").as_str() {
            KERNEL_DESCRIPTOR => Method { module: self.modules.get(KERNEL), name, file: String::new() },
            descriptor if descriptor == NATIVE_DESCRIPTOR || class.is_empty() => {
                Method { module: self.modules.get(&class), name, file: String::new() }
            }
            _ => Method {
                module: *self.java_module.get_or_insert_with(|| rows::add_module(JAVA_MODULE, ModuleKind::Jit.name())),
                name: format!("{}.{name}", names::class_name(&class)),
                file: names::source_path(&class),
            },
        }
    }

    fn method_index(&mut self, method: Option<Object>) -> usize {
        let method = self.describe(method);
        self.index_of(method)
    }

    fn index_of(&mut self, method: Method) -> usize {
        *self.method_indexes.entry(method).or_insert_with_key(|method| {
            self.methods.push(method.clone());
            self.methods.len() - 1
        })
    }

    #[inline]
    fn id(&mut self, key: FrameKey, samples: &mut Samples) -> u32 {
        *self.ids.entry(key).or_insert_with(|| {
            let Method { module, name, file } = self.methods[key.method].clone();
            samples.frame(Frame { file, line: key.line, inlined: key.inlined, ..Frame::named(module, name) })
        })
    }

    #[inline]
    fn stack(&mut self, caller: u32, frame: u32, samples: &mut Samples) -> u32 {
        *self.stacks.entry((caller, frame)).or_insert_with(|| samples.stack(caller, frame))
    }

    /// The stack of one frame that stands for those which are missing.
    fn mark(&mut self, name: &str, samples: &mut Samples) -> u32 {
        let module = rows::add_module(name, ModuleKind::Unknown.name());
        let method = self.index_of(Method { module, name: name.into(), file: String::new() });
        let frame = self.id(FrameKey { method, line: 0, inlined: false }, samples);
        self.stack(NONE, frame, samples)
    }
}

#[derive(Clone, Copy)]
pub struct Stack {
    pub id: u32,
    pub is_truncated: bool,
}

/// A frame as a chunk has it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct WrittenFrame {
    method: u64,
    /// -1 in a method without lines.
    line: i32,
    kind: u64,
}

/// One chunk's stacks, each read when it is first needed.
pub struct Stacks<'a> {
    chunk: &'a Chunk<'a>,
    frames: &'a mut Frames,
    unknown: Option<Stack>,
    /// These go by the keys of constants.
    stacks: HashMap<u64, Stack>,
    methods: HashMap<u64, usize>,
    known_frames: HashMap<WrittenFrame, u32>,
}

impl<'a> Stacks<'a> {
    pub fn new(chunk: &'a Chunk<'a>, frames: &'a mut Frames) -> Self {
        let stacks = HashMap::default();
        Self { chunk, frames, unknown: None, stacks, methods: HashMap::default(), known_frames: HashMap::default() }
    }

    /// The stack of a sample that has none.
    pub fn unknown(&mut self, samples: &mut Samples) -> Stack {
        *self.unknown.get_or_insert_with(|| Stack { id: self.frames.mark(UNKNOWN, samples), is_truncated: false })
    }

    #[inline]
    pub fn get(&mut self, type_id: u64, key: u64, samples: &mut Samples) -> Stack {
        if let Some(stack) = self.stacks.get(&key) {
            return *stack;
        }
        let stack = self.chunk.constant(type_id, key).and_then(|trace| self.read(trace, samples));
        let stack = stack.unwrap_or_else(|| self.unknown(samples));
        self.stacks.insert(key, stack);
        stack
    }

    fn read(&mut self, trace: Object, samples: &mut Samples) -> Option<Stack> {
        let chunk = self.chunk;
        let (field, mut cursor) = trace.field("frames").filter(|(field, _)| field.is_array)?;
        let frame_type = chunk.types.get(field.type_id)?;
        let method_at = frame_type.position("method")?;
        let line_at = frame_type.position("lineNumber")?;
        let type_at = frame_type.position("type")?;
        let constant = |at: usize, key| chunk.constant(frame_type.fields[at].type_id, key);
        let mut ids = Vec::new();
        let depth = cursor.number()?;
        let kept = depth.min(MAX_STACK_DEPTH as u64);
        let mut numbers = Vec::new();
        for _ in 0..kept {
            chunk.types.read_numbers(frame_type, &mut cursor, &mut numbers)?;
            let frame =
                WrittenFrame { method: numbers[method_at], line: numbers[line_at] as i32, kind: numbers[type_at] };
            let id = *self.known_frames.entry(frame).or_insert_with(|| {
                let add_method = || self.frames.method_index(constant(method_at, frame.method));
                let method = *self.methods.entry(frame.method).or_insert_with(add_method);
                let inlined = constant(type_at, frame.kind)
                    .and_then(|kind| kind.own_text())
                    .is_some_and(|kind| kind == "Inlined");
                self.frames.id(FrameKey { method, line: frame.line.max(0).cast_unsigned(), inlined }, samples)
            });
            ids.push(id);
        }
        let is_truncated = kept < depth || trace.number("truncated").is_some_and(|flag| flag != 0);
        let mut id = if is_truncated { self.frames.mark(TRUNCATED, samples) } else { NONE };
        for frame in ids.into_iter().rev() {
            id = self.frames.stack(id, frame, samples);
        }
        (id != NONE).then_some(Stack { id, is_truncated })
    }
}
