//! From paired calls to slices, and to samples of the time in them.

use super::{
    Call, Registers, Seen, Syscalls,
    abi::Abi,
    descriptors::{self, Descriptors, Details, Target},
    flag,
    usage::{self, Effect, Subject},
};
use foldhash::HashMap;
use std::io;
use tracehost_model::{
    Arguments, BlobReader, Builder, Event, EventId, EventRole, Finding, FindingKind, LocationId, ModuleKind,
    NamedFrame, Order, Precision, SYSCALL, SYSCALL_TIME, Sample, Span, StackId, UNFINISHED, Unit, Value,
};

/// A result from here to -1 is an error's number.
const LEAST_ERROR: i64 = -4095;
/// The module of the frame that names a call.
const MODULE: &str = "[syscalls]";
const NO_STACK: &str = "[no stack]";

/// What the calls of one number share.
struct Kind {
    name: String,
    subject: Subject,
    effect: Effect,
    frame: Option<LocationId>,
}

impl Kind {
    fn of(abi: Option<Abi>, number: i32) -> Self {
        let name = abi.and_then(|abi| abi.name_of(number)).map_or_else(|| format!("syscall_{number}"), String::from);
        let (subject, effect) = usage::of(&name);
        Self { name, subject, effect, frame: None }
    }

    /// A call's stack, with the call itself on top.
    fn stack(&mut self, callers: StackId, builder: &mut Builder) -> StackId {
        let callers = if callers == StackId::NONE {
            let marker = builder.marker_frame(NO_STACK);
            builder.stack(StackId::NONE, marker)
        } else {
            callers
        };
        let frame = *self.frame.get_or_insert_with(|| {
            let module = builder.named_module(MODULE, ModuleKind::Kernel);
            builder.named_frame(module, 0, NamedFrame { function: self.name.clone(), ..NamedFrame::default() })
        });
        builder.stack(callers, frame)
    }
}

/// None if the trace names no machine that there is a table for, and its numbers fit none.
fn machine(calls: &Syscalls, builder: &mut Builder) -> Option<Abi> {
    let source = builder.source();
    let stated = source.get("arch").filter(|arch| !arch.is_empty());
    let named = stated.or(source.get("kernel")).and_then(Abi::named_in);
    if named.is_some() {
        return named;
    }
    let guessed = if stated.is_some() { None } else { Abi::guess(&calls.evidence) };
    let sentence = match (guessed, stated) {
        (Some(abi), _) => {
            format!("it names no machine, so system calls are named as on {}, which their numbers fit", abi.title())
        }
        (None, Some(arch)) => format!("system calls go by their numbers, since those of {arch} are unknown"),
        (None, None) => "system calls go by their numbers, since it names no machine".into(),
    };
    source.add(Finding::new(FindingKind::UnknownMachine, sentence));
    guessed
}

/// The first path and the first address are the call's own. Any others are the kernel's.
fn details(packed: &[u8]) -> Details<'_> {
    let mut details = Details::default();
    for (kind, text) in packed.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
        let text = String::from_utf8_lossy(text);
        match kind - 1 {
            kind if kind == Seen::Path as u8 => _ = details.path.get_or_insert(text),
            kind if kind == Seen::Address as u8 => _ = details.address.get_or_insert(text),
            _ => details.made.extend(text.parse::<i32>()),
        }
    }
    details
}

fn describe(call: &descriptors::Call, target: &Target, arguments: &mut Arguments) {
    if let Some(descriptor) = target.descriptor {
        arguments.push("fd", Value::Signed(descriptor.into()));
    }
    for (key, name) in [("file", &target.file), ("to_file", &target.destination)] {
        if let Some(name) = name {
            arguments.push(key, Value::Text(name.as_bytes()));
        }
    }
    let Some(result) = call.result else {
        if call.effect != Effect::Exit {
            arguments.push(UNFINISHED, Value::Bool(true));
        }
        return;
    };
    arguments.push("result", Value::Signed(result));
    if (LEAST_ERROR..0).contains(&result) {
        let name = syscalls::Errno::new(-result as i32).name();
        return arguments.push("error", name.unwrap_or(&format!("E{}", -result)).into());
    }
    if matches!(call.effect, Effect::Read | Effect::Copy(_)) {
        arguments.push("read_bytes", Value::Signed(call.bytes_taken(result)));
    }
    if matches!(call.effect, Effect::Write | Effect::Copy(_)) {
        arguments.push("written_bytes", Value::Signed(result));
    }
}

/// The samples of the event `syscall-time`.
struct Times {
    event: EventId,
    calls: u64,
    without_stack: u64,
}

impl Times {
    fn new(builder: &mut Builder) -> Self {
        let event = Event {
            unit: Unit::Nanoseconds,
            role: EventRole::Counted,
            precision: Precision::Exact,
            has_length: true,
            ..Event::from_name(SYSCALL_TIME)
        };
        Self { event: builder.event(event), calls: 0, without_stack: 0 }
    }

    /// Gives the sample's stack.
    fn add(&mut self, row: &Call, span: Span, kind: &mut Kind, builder: &mut Builder) -> StackId {
        self.calls += 1;
        self.without_stack += u64::from(row.stack == StackId::NONE && row.flags & flag::IS_LAUNCH == 0);
        let stack = kind.stack(row.stack, builder);
        let sample = Sample::new(self.event, row.thread, stack, span.length() as f64);
        builder.add_sample(Sample { time: span.start, cpu: row.cpu, ..sample });
        stack
    }

    fn finish(self, builder: &mut Builder) {
        if self.without_stack > 0 {
            let finding = Finding::new(FindingKind::MissingStacks, "").with_count(self.without_stack);
            let remedy = "a larger --buffer-size or a smaller --stack-size keeps more";
            builder.source().add(finding.with_share(self.without_stack, self.calls).with_remedy(remedy));
        }
    }
}

pub(super) fn add_slices(mut calls: Syscalls, builder: &mut Builder) -> io::Result<()> {
    let _span = tracing::debug_span!("syscalls").entered();
    let machine = machine(&calls, builder);
    let abis: Vec<Option<Abi>> = calls.evidence.iter().map(|task| Some(machine?.of_task(task))).collect();
    let mut descriptors = calls.existing.take().map(|existing| {
        let mut descriptors = Descriptors::default();
        for one in existing {
            descriptors.add_existing(one.pid, one.descriptor, &one.name);
        }
        descriptors
    });
    let mut times = calls.has_stacks.then(|| Times::new(builder));
    let mut kinds = HashMap::default();
    let mut texts = BlobReader::default();
    let mut arguments = Arguments::default();
    let mut rows = calls.calls.read(Order::Time)?;
    while let Some(row) = rows.next_row()? {
        match &mut descriptors {
            Some(descriptors) if row.flags == flag::IS_FORK => descriptors.fork(row.pid, row.number, row.start),
            Some(descriptors) if row.flags == flag::IS_END => descriptors.forget(row.pid),
            _ => {}
        }
        if row.flags & (flag::IS_FORK | flag::IS_END) != 0 {
            continue;
        }
        let abi = abis[row.evidence as usize];
        let kind = kinds.entry((abi, row.number)).or_insert_with(|| Kind::of(abi, row.number));
        let call = descriptors::Call {
            name: &kind.name,
            subject: if row.flags & flag::HAS_REGISTERS != 0 { kind.subject } else { Subject::Nothing },
            effect: kind.effect,
            pid: row.pid,
            start: row.start,
            end: if kind.effect == Effect::Exit { row.start } else { row.end },
            registers: Registers { values: row.arguments, is_wide: false },
            result: (row.flags & flag::HAS_RETURNED != 0).then_some(row.result),
            details: details(texts.get(&calls.details, row.details)?),
        };
        let target = descriptors.as_mut().map_or_else(|| call.bare_target(), |descriptors| descriptors.apply(&call));
        if row.flags & flag::IS_HIDDEN != 0 {
            continue;
        }
        let span = Span::new(call.start, call.end);
        arguments.clear();
        arguments.push(SYSCALL, Value::Signed(row.number.into()));
        describe(&call, &target, &mut arguments);
        if let Some(times) = &mut times {
            arguments.push_stack(times.add(&row, span, kind, builder));
        }
        let track = builder.thread_track(builder.profile().threads[row.thread].task);
        builder.add_slice(track, span, kind.name.as_bytes(), &arguments);
    }
    if let Some(times) = times {
        times.finish(builder);
    }
    builder.source().set("has-syscalls", "true");
    Ok(())
}
