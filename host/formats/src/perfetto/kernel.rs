//! The merged kernel events, as those of any other container.

use super::{
    bundles::{Body, Event},
    clocks::timestamp,
    event::{Class, Layout, Message, Switch, Waking, is_generic},
    merge::Batches,
    scan::Scan,
    stored::{self, Stored},
};
use crate::{
    Result,
    tracepoint::{
        Decoded, Events, Importer, Payload, Raw, Reviver, Switches, flag_letters,
        meaning::{Meaning, Task},
    },
};
use foldhash::HashMap;
use std::sync::Arc;
use tracehost_model::{Builder, DenseMap, EndState, Finding, FindingKind, count_of};
use tracehost_protobuf::{
    Fields,
    perfetto::{ftrace_event, generic_event},
};

/// The first two kinds are those that have a compact encoding.
const SWITCH: usize = 0;
const WAKING: usize = 1;
const MAX_KINDS: usize = 1 << 16;

struct Kind {
    name: String,
    class: Class,
}

#[derive(Default)]
struct Cpu {
    /// None until its first switch, and after a gap.
    tid: Option<i32>,
    priority: i32,
    comm: Vec<u8>,
    after_gap: bool,
}

/// A compact event from a CPU whose thread is not known yet. It is no whole event, but still says something.
enum Partial<'a> {
    Switch(Task<'a>),
    Waking,
}

enum Seen<'a, 'b> {
    Whole(&'a Raw<'b>),
    Partial(&'a Event, Partial<'b>),
}

struct Stream {
    scan: Arc<Scan>,
    batches: Batches,
    cpus: DenseMap<Cpu>,
    kinds: Vec<Kind>,
    by_field: DenseMap<usize>,
    by_name: HashMap<Vec<u8>, usize>,
    damaged: u64,
    before_session: u64,
    is_out_of_order: bool,
}

/// Bits above the first six moved in Linux 4.14. Without a version, Perfetto takes the kernel for an older one.
fn end_state(bits: u32, version: Option<(u32, u32)>) -> EndState {
    const OLD_NO_LOAD: u32 = 0x400;
    let is_new = version.is_some_and(|version| version >= (4, 14));
    let letters: &[u8] = if is_new { b"SDTtXZPI" } else { b"SDTtXZxSSP" };
    if !is_new && bits & OLD_NO_LOAD != 0 {
        return EndState::from_letter(b'I');
    }
    letters.get(bits.trailing_zeros() as usize).copied().map_or(EndState::RUNNABLE, EndState::from_letter)
}

impl Stream {
    fn new(scan: Arc<Scan>) -> Result<Self> {
        let kinds = [("sched_switch", Class::Other), ("sched_waking", Class::Wake)];
        let mut by_field = DenseMap::default();
        *by_field.slot(ftrace_event::SCHED_WAKING as u32) = Some(WAKING);
        Ok(Self {
            batches: Batches::merged(scan.clone())?,
            scan,
            cpus: DenseMap::default(),
            kinds: kinds.map(|(name, class)| Kind { name: name.into(), class }).into(),
            by_field,
            by_name: HashMap::default(),
            damaged: 0,
            before_session: 0,
            is_out_of_order: false,
        })
    }

    /// None: there are too many.
    #[inline]
    fn kind(&mut self, field: u32, message: &Fields) -> Option<usize> {
        self.by_field.get(field).copied().or_else(|| self.kind_by_name(field, message))
    }

    fn kind_by_name(&mut self, field: u32, message: &Fields) -> Option<usize> {
        let generic_name = is_generic(field).then(|| message.get(generic_event::EVENT_NAME));
        let known = generic_name.and_then(|name| self.by_name.get(name.bytes()));
        if known.is_some() || self.kinds.len() == MAX_KINDS {
            return known.copied();
        }
        let name = if let Some(name) = generic_name {
            self.by_name.insert(name.bytes().into(), self.kinds.len());
            name.text().into()
        } else {
            *self.by_field.slot(field) = Some(self.kinds.len());
            self.scan.schema.get(field).map_or(format!("event_{field}"), |schema| schema.name.clone())
        };
        self.kinds.push(Kind { class: Class::of(&name, field), name });
        Some(self.kinds.len() - 1)
    }

    /// `from` is none in the compact encoding.
    #[inline]
    fn switch(&mut self, event: &Event, from: Option<Task>, bits: u32, to: Task, visit: &mut impl FnMut(Seen)) {
        let cpu = self.cpus.slot(event.cpu).get_or_insert_default();
        let after_gap = std::mem::take(&mut cpu.after_gap);
        match from.or(cpu.tid.map(|tid| Task { comm: &cpu.comm, tid, priority: cpu.priority })) {
            Some(from) => {
                let switch = Switch { from, state_bits: bits, state: end_state(bits, self.scan.kernel_version), to };
                let header = Header { tid: from.tid, kind: SWITCH, name: "sched_switch", after_gap };
                header.show(event, &switch, &self.scan, visit);
            }
            None => visit(Seen::Partial(event, Partial::Switch(to))),
        }
        cpu.tid = Some(to.tid);
        cpu.priority = to.priority;
        cpu.comm.clear();
        cpu.comm.extend_from_slice(to.comm);
    }

    /// `woken` is whom it wakes, if that has been decoded already.
    #[inline]
    fn full(
        &mut self,
        event: &Event,
        layout: Layout,
        fields: Fields,
        woken: Option<Task>,
        visit: &mut impl FnMut(Seen),
    ) {
        let field = layout.field;
        let Some(index) = self.kind(field, &fields) else {
            self.damaged += 1;
            return;
        };
        let Kind { name, class } = &self.kinds[index];
        let message = Message::new(*class, layout, fields, &self.scan).waking(woken);
        if *class == Class::Rename
            && let Some(Meaning::Rename(task)) = message.meaning()
        {
            let tid = if task.tid < 0 { event.tid } else { task.tid };
            for cpu in self.cpus.values_mut().filter(|cpu| cpu.tid == Some(tid)) {
                cpu.comm = task.comm.into();
            }
        }
        let after_gap = self.cpus.slot(event.cpu).as_mut().is_some_and(|cpu| std::mem::take(&mut cpu.after_gap));
        Header { tid: event.tid, kind: index, name, after_gap }.show(event, &message, &self.scan, visit);
    }

    fn next_batch(&mut self, mut visit: impl FnMut(Seen)) -> Result<bool> {
        let Some(batch) = self.batches.next()? else { return Ok(false) };
        self.damaged += batch.damaged;
        self.is_out_of_order |= batch.is_out_of_order;
        for event in &batch.events {
            if event.time < self.scan.session_start {
                self.before_session += 1;
                continue;
            }
            let block = &batch.blocks[event.block as usize];
            let layout = |field| Layout { field, symbols: block.symbols };
            match event.body {
                Body::Full { field, message } => {
                    self.full(event, layout(field), Fields::new(block.get(message)), None, &mut visit);
                }
                Body::FullWake { field, message, woken } => {
                    let fields = Fields::new(block.get(message));
                    self.full(event, layout(field), fields, Some(block.task(woken)), &mut visit);
                }
                Body::FullSwitch { from, state, to } => {
                    self.switch(event, Some(block.task(from)), state, block.task(to), &mut visit);
                }
                Body::Switch { state, to } => self.switch(event, None, state, block.task(to), &mut visit),
                Body::Waking { target_cpu, woken } => match self.cpus.get(event.cpu).and_then(|cpu| cpu.tid) {
                    Some(waker) => {
                        let waking = Waking { task: block.task(woken), target_cpu };
                        let header = Header { tid: waker, kind: WAKING, name: "sched_waking", after_gap: false };
                        header.show(event, &waking, &self.scan, &mut visit);
                    }
                    None => visit(Seen::Partial(event, Partial::Waking)),
                },
                Body::Gap => {
                    *self.cpus.slot(event.cpu) = Some(Cpu { after_gap: true, ..Cpu::default() });
                }
            }
        }
        Ok(true)
    }
}

/// What a [`Raw`] event has that an [`Event`] does not say itself.
struct Header<'a> {
    /// Who was running.
    tid: i32,
    kind: usize,
    name: &'a str,
    after_gap: bool,
}

impl Header<'_> {
    #[inline]
    fn show(self, event: &Event, fields: &dyn Decoded, scan: &Scan, visit: &mut impl FnMut(Seen)) {
        let Self { tid, kind, name, after_gap } = self;
        visit(Seen::Whole(&Raw {
            time: timestamp(event.time),
            cpu: event.cpu,
            tid,
            pid: None,
            comm: b"",
            flags: &flag_letters(event.flags, 0),
            kind,
            name,
            payload: Payload::Decoded(fields),
            after_gap,
            is_early: event.time < scan.whole_since,
        }));
    }
}

impl Reviver for Scan {
    fn revive(&self, bytes: &[u8], visit: &mut dyn FnMut(Payload)) {
        let Some(stored) = stored::take(bytes) else { return };
        match stored {
            Stored::Message { layout, fields } => {
                // No other class is printed in a way of its own.
                let class = if u64::from(layout.field) == ftrace_event::PRINT { Class::Print } else { Class::Other };
                visit(Payload::Decoded(&Message::new(class, layout, fields, self)));
            }
            Stored::Switch { from, state_bits, to } => {
                let state = end_state(state_bits, self.kernel_version);
                visit(Payload::Decoded(&Switch { from, state_bits, state, to }));
            }
            Stored::Waking(waking) => visit(Payload::Decoded(&waking)),
        }
    }
}

impl Events for Stream {
    fn reviver(&self) -> Option<Arc<dyn Reviver>> {
        Some(self.scan.clone())
    }

    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        self.next_batch(|seen| {
            if let Seen::Whole(event) = seen {
                visit(event);
            }
        })
    }

    fn finish(&mut self, builder: &mut Builder) -> Result<()> {
        let source = builder.source();
        source.count_dropped("kernel events from before the tracing session", self.before_session);
        if self.damaged > 0 {
            source.report_damage(format!(
                "it is damaged, so at least {} could not be read",
                count_of(self.damaged, "kernel event")
            ));
        }
        if self.is_out_of_order {
            source.add(Finding::new(
                FindingKind::Anomaly,
                "too many of its bundles overlap in time, so some events were read out of order",
            ));
        }
        Ok(())
    }
}

/// A CPU's first compact switch starts no run, as in Perfetto's trace processor, so that the two count alike.
fn skip_first_run(event: &Event, task: Task, builder: &mut Builder) {
    let time = builder.clock().convert(timestamp(event.time));
    let id = builder.living_task(task.tid, time);
    if task.tid != 0 {
        builder.name_task(id, time, task.comm);
    }
    builder.cover(time);
    builder.lose_track_of(event.cpu);
    builder.forget_wait(id);
}

pub(super) fn import(scan: Arc<Scan>, builder: &mut Builder) -> Result<()> {
    if scan.chunks.is_empty() {
        return Ok(());
    }
    builder.use_clock(&scan.kernel_clock);
    let mut stream = Stream::new(scan.clone())?;
    let mut importer = Importer::new(Switches::OfCpus, builder);
    let mut partial = 0;
    let mut add = |seen: Seen| match seen {
        Seen::Whole(event) => importer.add(event, builder),
        Seen::Partial(event, what) => {
            partial += 1;
            if let Partial::Switch(task) = what {
                skip_first_run(event, task, builder);
            }
        }
    };
    while stream.next_batch(&mut add)? {}
    stream.finish(builder)?;
    builder.source().count_dropped("scheduling events from before a CPU's thread was known", partial);
    importer.finish(Arc::new(move || Ok(Box::new(Stream::new(scan.clone())?))), builder)?;
    Ok(())
}
