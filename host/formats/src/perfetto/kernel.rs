//! The merged kernel events, as those of any other container.

use super::{
    bundles::{self, Batch, Block, Body, Event},
    clocks::timestamp,
    event::{Class, Message, Switch, Waking},
    scan::Scan,
};
use crate::{
    Result,
    tracepoint::{
        Decoded, Events, Importer, Payload, Raw, Switches, flag_letters,
        meaning::{Meaning, Task},
    },
};
use foldhash::HashMap;
use std::{
    io,
    sync::{Arc, mpsc},
};
use tracehost_model::{Builder, EndState, Finding, FindingKind};
use tracehost_protobuf::{
    Fields,
    perfetto::{ftrace_event, generic_event, sched_switch},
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
    batches: mpsc::Receiver<io::Result<Batch>>,
    cpus: HashMap<u32, Cpu>,
    kinds: Vec<Kind>,
    by_field: HashMap<u32, usize>,
    by_name: HashMap<Vec<u8>, usize>,
    damaged: u64,
    is_out_of_order: bool,
}

/// Bits above these six moved in Linux 4.14. Without a version, Perfetto takes the kernel for an older one.
fn state_letter(bits: u32, version: Option<(u32, u32)>) -> u8 {
    const OLD_NO_LOAD: u32 = 0x400;
    let is_new = version.is_some_and(|version| version >= (4, 14));
    let letters: &[u8] = if is_new { b"SDTtXZPI" } else { b"SDTtXZxSSP" };
    if !is_new && bits & OLD_NO_LOAD != 0 {
        return b'I';
    }
    letters.get(bits.trailing_zeros() as usize).copied().unwrap_or(b'R')
}

impl Stream {
    fn new(scan: Arc<Scan>) -> Self {
        let kinds = [("sched_switch", Class::Other), ("sched_waking", Class::Wake)];
        Self {
            batches: bundles::merged(scan.clone()),
            scan,
            cpus: HashMap::default(),
            kinds: kinds.map(|(name, class)| Kind { name: name.into(), class }).into(),
            by_field: HashMap::from_iter([(ftrace_event::SCHED_WAKING as u32, WAKING)]),
            by_name: HashMap::default(),
            damaged: 0,
            is_out_of_order: false,
        }
    }

    #[inline]
    fn kind(&mut self, field: u32, message: &Fields) -> Option<usize> {
        let is_generic = u64::from(field) == ftrace_event::GENERIC;
        let generic_name = || message.get(generic_event::EVENT_NAME);
        let known = if is_generic { self.by_name.get(generic_name().bytes()) } else { self.by_field.get(&field) };
        if known.is_some() || self.kinds.len() == MAX_KINDS {
            return known.copied();
        }
        let name = if is_generic {
            self.by_name.insert(generic_name().bytes().into(), self.kinds.len());
            generic_name().text().into()
        } else {
            self.by_field.insert(field, self.kinds.len());
            self.scan.schema.0.get(&field.into()).map_or(format!("event_{field}"), |schema| schema.name.clone())
        };
        self.kinds.push(Kind { class: Class::of(&name, is_generic), name });
        Some(self.kinds.len() - 1)
    }

    /// `from` is none in the compact encoding.
    #[inline]
    fn switch(&mut self, event: &Event, from: Option<Task>, bits: u32, to: Task, visit: &mut impl FnMut(Seen)) {
        let cpu = self.cpus.entry(event.cpu).or_default();
        let after_gap = std::mem::take(&mut cpu.after_gap);
        match from.or(cpu.tid.map(|tid| Task { comm: &cpu.comm, tid, priority: cpu.priority })) {
            Some(from) => {
                let switch = Switch {
                    from,
                    state: (bits, EndState::from_letter(state_letter(bits, self.scan.kernel_version))),
                    to,
                };
                show(event, from.tid, (SWITCH, "sched_switch"), &switch, after_gap, visit);
            }
            None => visit(Seen::Partial(event, Partial::Switch(to))),
        }
        (cpu.tid, cpu.priority) = (Some(to.tid), to.priority);
        cpu.comm.clear();
        cpu.comm.extend_from_slice(to.comm);
    }

    #[inline]
    fn full(&mut self, event: &Event, field: u32, fields: Fields, block: &Block, visit: &mut impl FnMut(Seen)) {
        if u64::from(field) == ftrace_event::SCHED_SWITCH {
            let task = |comm, tid, priority| Task {
                comm: fields.get(comm).bytes(),
                tid: fields.get(tid).int32(),
                priority: fields.get(priority).int32(),
            };
            let from = task(sched_switch::PREV_COMM, sched_switch::PREV_PID, sched_switch::PREV_PRIO);
            let to = task(sched_switch::NEXT_COMM, sched_switch::NEXT_PID, sched_switch::NEXT_PRIO);
            return self.switch(event, Some(from), fields.get(sched_switch::PREV_STATE).uint() as u32, to, visit);
        }
        let Some(index) = self.kind(field, &fields) else {
            self.damaged += 1;
            return;
        };
        let Kind { name, class } = &self.kinds[index];
        let unknown = super::schema::EventType { name: String::new(), fields: Vec::new() };
        let is_generic = u64::from(field) == ftrace_event::GENERIC;
        let schema = (!is_generic).then(|| self.scan.schema.0.get(&field.into()).unwrap_or(&unknown));
        let message = Message { class: *class, schema, fields, symbols: &self.scan.symbols[block.symbols] };
        if *class == Class::Rename
            && let Some(Meaning::Rename(task)) = message.meaning()
        {
            let tid = if task.tid < 0 { event.tid } else { task.tid };
            for cpu in self.cpus.values_mut().filter(|cpu| cpu.tid == Some(tid)) {
                cpu.comm = task.comm.into();
            }
        }
        let after_gap = self.cpus.get_mut(&event.cpu).is_some_and(|cpu| std::mem::take(&mut cpu.after_gap));
        show(event, event.tid, (index, name), &message, after_gap, visit);
    }

    fn next_batch(&mut self, mut visit: impl FnMut(Seen)) -> Result<bool> {
        let Some(batch) = self.batches.recv().ok().transpose()? else { return Ok(false) };
        self.damaged += batch.damaged;
        self.is_out_of_order |= batch.is_out_of_order;
        for event in &batch.events {
            let block = &batch.blocks[event.block as usize];
            let task = |comm, priority: i16| Task { comm: block.get(comm), tid: event.tid, priority: priority.into() };
            match event.body {
                Body::Full { field, message } => {
                    self.full(event, field, Fields::new(block.get(message)), block, &mut visit)
                }
                Body::Switch { state, priority, comm } => {
                    self.switch(event, None, state, task(comm, priority), &mut visit)
                }
                Body::Waking { target_cpu, priority, comm } => {
                    match self.cpus.get(&event.cpu).and_then(|cpu| cpu.tid) {
                        Some(waker) => {
                            let waking = Waking { task: task(comm, priority), target_cpu };
                            show(event, waker, (WAKING, "sched_waking"), &waking, false, &mut visit);
                        }
                        None => visit(Seen::Partial(event, Partial::Waking)),
                    }
                }
                Body::Gap => drop(self.cpus.insert(event.cpu, Cpu { after_gap: true, ..Cpu::default() })),
            }
        }
        Ok(true)
    }
}

#[inline]
fn show(
    event: &Event,
    tid: i32,
    kind: (usize, &str),
    fields: &dyn Decoded,
    after_gap: bool,
    visit: &mut impl FnMut(Seen),
) {
    visit(Seen::Whole(&Raw {
        time: timestamp(event.time),
        cpu: event.cpu,
        tid,
        pid: None,
        comm: b"",
        flags: &flag_letters(event.flags, 0),
        kind: kind.0,
        name: kind.1,
        payload: Payload::Decoded(fields),
        after_gap,
    }));
}

impl Events for Stream {
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        self.next_batch(|seen| {
            if let Seen::Whole(event) = seen {
                visit(event);
            }
        })
    }

    fn finish(&mut self, builder: &mut Builder) -> Result<()> {
        let source = builder.source();
        if self.damaged > 0 {
            source.report_damage(format!("{} kernel events or bundles are damaged, and were not read", self.damaged));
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
    let (mut stream, mut importer) = (Stream::new(scan.clone()), Importer::new(Switches::OfCpus, builder));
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
    importer.finish(Arc::new(move || Ok(Box::new(Stream::new(scan.clone())))), builder);
    Ok(())
}
