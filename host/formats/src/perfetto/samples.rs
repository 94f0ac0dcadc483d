//! Stack samples: those of traced_perf, and Chrome's.

use super::{
    counts::Counts,
    descriptors::ThreadIds,
    sequence::{Context, State},
};
use foldhash::HashMap;
use tracehost_model::{
    Addressing, BuildId, Builder, Event, EventId, Location, LocationId, MAX_STACK_DEPTH, Module, ModuleId, ModuleKind,
    NO_CPU, NamedFrame, Precision, Sample, SourceId, StackId, TRUNCATED, Time, Unit,
};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{
        FIRST_OWN_SEQUENCE, callstack, frame, interned_data, packet_defaults, perf_sample, perf_sample_defaults,
        skip_reason, streaming_profile, timebase, tracepoint,
    },
};

/// perf's names for the values of `PerfEvents.Counter`, from 1 on.
const COUNTERS: &str = "cpu-clock page-faults task-clock context-switches cpu-migrations minor-faults major-faults \
    alignment-faults emulation-faults cycles instructions cache-references cache-misses branches branch-misses \
    bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles dummy";

/// What a sequence samples.
#[derive(Clone, Copy)]
struct Timebase {
    event: EventId,
    /// None if each sample's period follows from the count before.
    period: Option<u64>,
    /// Version 0.1.0 of the exporter kept one count for all CPUs.
    has_one_count: bool,
}

#[derive(Default)]
pub(super) struct Samples {
    /// By sequence.
    timebases: HashMap<u64, Timebase>,
    counts: Counts,
    modules: HashMap<(String, Option<BuildId>), ModuleId>,
}

fn timebase(context: &mut Context) -> Timebase {
    let defaults = context.sequence.state.default_for(packet_defaults::PERF_SAMPLE_DEFAULTS).fields();
    let base = defaults.get(perf_sample_defaults::TIMEBASE).fields();
    let traced = || base.get(timebase::TRACEPOINT).fields().find_value(tracepoint::NAME);
    let counter = COUNTERS.split(' ').nth(base.get(timebase::COUNTER).uint().saturating_sub(1) as usize);
    let name = match base.find_value(timebase::NAME).or_else(traced) {
        Some(name) => name.text(),
        None if base.find_value(timebase::RAW_EVENT).is_some() => "raw".into(),
        None => counter.unwrap_or("samples").into(),
    };
    let mut event = Event::from_name(&name);
    let is_time = event.unit == Unit::Nanoseconds;
    let period = base.find_value(timebase::PERIOD);
    let frequency = base.find_value(timebase::FREQUENCY);
    if traced().is_some() && period.is_some_and(|period| period.uint() == 1) {
        event.precision = Precision::Exact;
    }
    let by_frequency =
        if is_time { frequency.and_then(|rate| 1_000_000_000u64.checked_div(rate.uint())) } else { None };
    Timebase {
        event: context.builder.event(event),
        period: period.map(Value::uint).or(by_frequency),
        has_one_count: context.id < FIRST_OWN_SEQUENCE && base.clone().map(|(number, _)| number).eq([timebase::NAME]),
    }
}

pub(super) fn module_at(path: &str, source: SourceId) -> Module {
    match path.trim_start_matches('/') {
        "" => Module::new(source, "[unknown]", ModuleKind::Unknown, Addressing::Opaque),
        "kernel" | "[kernel.kallsyms]" => {
            Module::new(source, "[kernel.kallsyms]", ModuleKind::Kernel, Addressing::Opaque)
        }
        name if name.starts_with('[') => Module::new(source, name, ModuleKind::Native, Addressing::Opaque),
        path => Module::new(source, &format!("/{path}"), ModuleKind::Native, Addressing::Virtual),
    }
}

impl Samples {
    fn module(&mut self, id: u64, state: &mut State, builder: &mut Builder) -> ModuleId {
        if let Some(known) = state.modules.get(&id) {
            return *known;
        }
        let fields = state.entry(interned_data::MAPPINGS, id).unwrap_or(Fields::new(&[]));
        let module = module_at(&state.mapping_path(&fields), builder.source_id());
        let build_id = state.mapping_build_id(&fields);
        let key = (module.path.clone(), build_id);
        let module = *self.modules.entry(key).or_insert_with(|| builder.add_module(Module { build_id, ..module }));
        state.modules.insert(id, module);
        module
    }

    fn frame(&mut self, id: u64, state: &mut State, builder: &mut Builder) -> LocationId {
        if let Some(known) = state.frames.get(&id) {
            return *known;
        }
        let fields = state.entry(interned_data::FRAMES, id).unwrap_or(Fields::new(&[]));
        let text = |table, field| state.string(table, fields.get(field).uint()).text().into_owned();
        let named = NamedFrame {
            function: text(interned_data::FUNCTION_NAMES, frame::FUNCTION_NAME_ID),
            file: text(interned_data::SOURCE_PATHS, frame::SOURCE_PATH_IID),
            line: fields.get(frame::LINE_NUMBER).uint() as u32,
            inlined: false,
        };
        let mapping = fields.get(frame::MAPPING_ID).uint();
        let address = fields.get(frame::REL_PC).uint();
        let module = self.module(mapping, state, builder);
        // Android's unwinder has moved each caller's address into the call already.
        let location = if named.function.is_empty() {
            builder.location(Location { module, address, is_return: false })
        } else {
            builder.named_frame(module, address, named)
        };
        state.frames.insert(id, location);
        location
    }

    fn stack(&mut self, id: u64, context: &mut Context) -> StackId {
        let state = &mut context.sequence.state;
        let builder = &mut *context.builder;
        if let Some(known) = state.stacks.get(&id) {
            return *known;
        }
        let fields = state.entry(interned_data::CALLSTACKS, id).unwrap_or(Fields::new(&[]));
        // Outermost first.
        let frames: Vec<u64> = fields.every(callstack::FRAME_IDS).flat_map(Value::varints).collect();
        let mut stack = StackId::NONE;
        if frames.is_empty() || frames.len() > MAX_STACK_DEPTH {
            let marker = builder.marker_frame(if frames.is_empty() { "[unknown]" } else { TRUNCATED });
            stack = builder.stack(stack, marker);
        }
        for frame in &frames[frames.len().saturating_sub(MAX_STACK_DEPTH)..] {
            let location = self.frame(*frame, state, builder);
            stack = builder.stack(stack, location);
        }
        state.stacks.insert(id, stack);
        stack
    }

    pub fn add_perf_sample(&mut self, fields: Fields, context: &mut Context) {
        if let Some(lost) = fields.find_value(perf_sample::KERNEL_RECORDS_LOST) {
            return context.builder.source().count_lost_samples(lost.uint());
        }
        if fields.find_value(perf_sample::PRODUCER_EVENT).is_some() {
            return context.builder.source().report_damage("its sampling stopped early");
        }
        let base = *self.timebases.entry(context.id).or_insert_with(|| timebase(context));
        let cpu = fields.find_value(perf_sample::CPU).map_or(NO_CPU, |cpu| cpu.uint() as u32);
        let sample = self.kept_sample(&fields, base, context).map(|sample| Sample { cpu, ..sample });
        if base.period.is_none()
            && let Some(count) = fields.find_value(perf_sample::TIMEBASE_COUNT)
        {
            self.counts.add(context.id, if base.has_one_count { NO_CPU } else { cpu }, count.uint(), sample);
        } else if let Some(sample) = sample {
            context.builder.add_sample(sample);
        }
    }

    /// None if traced_perf skipped it.
    fn kept_sample(&mut self, fields: &Fields, base: Timebase, context: &mut Context) -> Option<Sample> {
        if let Some(reason) = fields.find_value(perf_sample::SAMPLE_SKIPPED_REASON) {
            match reason.uint() {
                skip_reason::NOT_IN_SCOPE => context.skip("samples of processes that were not asked for"),
                _ => context.builder.source().count_lost_samples(1),
            }
            return None;
        }
        if fields.find_value(perf_sample::FOLLOWER_COUNTS).is_some() {
            context.skip("samples' further counters");
        }
        let stack = self.stack(fields.get(perf_sample::CALLSTACK_IID).uint(), context);
        let time = context.time.unwrap_or(Time::UNKNOWN);
        let pid = fields.get(perf_sample::PID).int32();
        let tid = fields.get(perf_sample::TID).int32();
        let task = context.builder.task(Some(pid), tid, time);
        let thread = context.builder.thread(task, time);
        Some(Sample { time, ..Sample::new(base.event, thread, stack, base.period.unwrap_or(1) as f64) })
    }

    /// Adds the samples whose weights had to wait for all the others.
    pub fn finish(self, has_wrapped: bool, builder: &mut Builder) -> std::io::Result<()> {
        self.counts.finish(has_wrapped, builder)
    }

    pub fn add_streamed(&mut self, fields: Fields, context: &mut Context) {
        let ThreadIds { pid, tid } = context.sequence.thread.unwrap_or(ThreadIds { pid: -1, tid: -1 });
        let event = context.builder.event(Event::from_name("samples"));
        let mut deltas = fields.every(streaming_profile::TIMESTAMP_DELTA_US).flat_map(Value::varints);
        for id in fields.every(streaming_profile::CALLSTACK_IID).flat_map(Value::varints) {
            let stack = self.stack(id, context);
            let time = context.advance(deltas.next().unwrap_or(0));
            let task = context.builder.task(Some(pid), tid, time);
            let sample = Sample::new(event, context.builder.thread(task, time), stack, 1.0);
            context.builder.add_sample(Sample { time, ..sample });
        }
    }
}
