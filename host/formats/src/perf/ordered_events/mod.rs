//! Tracepoints and switches, which mean something only in time order.

mod calls;

use super::{
    attr::{Attr, Attrs, TRACEPOINT_TYPE, Trailer},
    batch::{Batch, PendingSample, Traced, part},
    changes::{Change, TimedChange},
    facts::Facts,
    features::Features,
    records::misc,
    threads,
};
use crate::{
    Result,
    tracepoint::{Events, Importer, Payload, Raw, Switches, schema::Schema},
};
use foldhash::HashMap;
use std::sync::Arc;
use tracehost_model::{
    Blob, BlobReader, Blobs, Builder, EndState, Finding, FindingKind, NO_CPU, Order, Row, Sample, Spool, SpoolReader,
    ThreadId, Time,
};

/// A recording that does not say has whole CPUs if this many of 100 switches start from the thread that the one before
/// went to.
const CONTINUOUS_PERCENT: u64 = 99;
const EVENTS_PER_STEP: usize = 4096;

mod kind {
    pub const TRACEPOINT: u32 = 0;
    pub const SWITCHED_IN: u32 = 1;
    pub const BLOCKED: u32 = 2;
    pub const PREEMPTED: u32 = 3;
    /// A sample shows the thread on a CPU.
    pub const SEEN: u32 = 4;
    /// The thread is forked, and so is runnable.
    pub const BORN: u32 = 5;
    pub const EXITED: u32 = 6;
    /// A tracepoint that is no sample, and so shows the thread on a CPU by itself.
    pub const TRACED: u32 = 7;
    /// The rest matter only to calls. Here `pid` makes the process `tid`.
    pub const FORKED: u32 = 8;
    pub const RAN_ANOTHER_PROGRAM: u32 = 9;
    pub const THREAD_ENDED: u32 = 10;
    pub const PROCESS_ENDED: u32 = 11;
    /// Trace events were lost just before.
    pub const GAP: u32 = 12;

    pub fn is_trace_event(kind: u32) -> bool {
        kind == TRACEPOINT || kind == TRACED
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct OrderedEvent {
    time: u64,
    record: Blob,
    pid: i32,
    tid: i32,
    cpu: u32,
    kind: u32,
}

impl Row for OrderedEvent {
    type Key = u64;

    fn key(&self) -> u64 {
        self.time
    }
}

/// What the samples of one event add.
#[derive(Clone, Copy, Default)]
struct EventUse {
    is_tracepoint: bool,
    is_switch: bool,
    /// For `sched_switch`, the position of the field `next_pid`.
    next_tid: Option<usize>,
}

/// What the event that made a switch record was attached to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attachment {
    Thread,
    Cpu,
}

#[derive(Default)]
pub(super) struct OrderedEvents {
    list: Spool<OrderedEvent>,
    records: Blobs,
    /// The stacks of system calls.
    pub call_stacks: Spool<Sample>,
    /// The id of the event that reported each loss, and its time.
    losses: Vec<(u64, u64)>,
    /// By event.
    uses: Vec<EventUse>,
    has_switch_records: bool,
    has_cpu_switch_records: bool,
    /// Old simpleperf has no switch records, and takes a wait to last until the thread's next sample.
    samples_end_waits: bool,
    /// Whom each CPU was last switched to.
    running: HashMap<u32, i32>,
    switches: u64,
    continuous_switches: u64,
    saw_idle_switch: bool,
}

impl OrderedEvents {
    pub fn add_switch(&mut self, trailer: Trailer, flags: u16, attachment: Attachment) {
        let kind = if flags & misc::SWITCH_OUT == 0 {
            kind::SWITCHED_IN
        } else if flags & misc::SWITCH_PREEMPTED == 0 {
            kind::BLOCKED
        } else {
            kind::PREEMPTED
        };
        let Trailer { pid, tid, time, cpu } = trailer;
        let record = Blob::default();
        if time != 0 {
            self.has_switch_records = true;
            self.has_cpu_switch_records |= attachment == Attachment::Cpu;
            self.list.push(OrderedEvent { time, record, pid, tid, cpu: cpu.unwrap_or(NO_CPU), kind });
        }
    }

    /// No switch record shows the wait before a thread's first run, or the end of its last.
    pub fn add_births_and_exits(&mut self, changes: &[TimedChange]) {
        if !self.has_switch_records {
            return;
        }
        for timed in changes.iter().filter(|timed| timed.time != 0) {
            let (pid, tid, kind) = match timed.change {
                Change::Fork { pid, tid, .. } => (pid, tid, kind::BORN),
                Change::Exit { pid, tid } => (pid, tid, kind::EXITED),
                _ => continue,
            };
            self.list.push(OrderedEvent { time: timed.time, record: Blob::default(), pid, tid, cpu: NO_CPU, kind });
        }
    }

    /// Works out what each event's samples are good for.
    pub fn expect(&mut self, attrs: &Attrs, features: &Features, builder: &Builder) {
        let use_of = |attr: &Attr| {
            let format = if attr.kind == TRACEPOINT_TYPE { features.schema.format(attr.config) } else { None };
            EventUse {
                // A kernel trace of the same capture has these events already.
                is_tracepoint: format.is_some_and(|format| !builder.has_events_already(&format.name)),
                is_switch: attr.is_switch(),
                next_tid: if attr.is_sched_switch() {
                    format.and_then(|format| format.position("next_pid"))
                } else {
                    None
                },
            }
        };
        let attrs = &attrs.list;
        self.uses = attrs.iter().map(use_of).collect();
        let traces_off_cpu = attrs.len() == 2 && attrs[0].kind != TRACEPOINT_TYPE && attrs[1].is_sched_switch();
        self.samples_end_waits = features.is_simpleperf && traces_off_cpu && !self.has_switch_records;
    }

    pub fn add_samples(&mut self, batch: &Batch, schema: &Schema) {
        let follows_threads = self.has_switch_records || self.samples_end_waits;
        if !follows_threads && batch.raws.is_empty() {
            return;
        }
        for &Traced { time, pid, tid, cpu, attr, ref raw } in &batch.traced {
            if self.uses[attr as usize].is_tracepoint {
                let record = self.records.push(part(&batch.raws, raw));
                self.list.push(OrderedEvent { time, record, pid, tid, cpu, kind: kind::TRACED });
            }
        }
        for sample in batch.samples.iter().filter(|sample| sample.time != 0) {
            let usage = self.uses[sample.attr as usize];
            let raw = part(&batch.raws, &sample.raw);
            let PendingSample { time, pid, tid, cpu, .. } = *sample;
            let row = OrderedEvent { time, record: Blob::default(), pid, tid, cpu, kind: kind::SEEN };
            if follows_threads {
                self.list.push(row);
            }
            if usage.is_tracepoint && !raw.is_empty() {
                self.list.push(OrderedEvent { record: self.records.push(raw), kind: kind::TRACEPOINT, ..row });
                if let Some(field) = usage.next_tid {
                    schema.with_event(raw, |event| self.count_switch(&event, cpu, field));
                }
            } else if usage.is_switch && follows_threads {
                self.list.push(OrderedEvent { kind: kind::BLOCKED, ..row });
            }
        }
    }

    fn count_switch(&mut self, event: &Raw, cpu: u32, next_tid: usize) {
        let Payload::Binary(record) = event.payload else { return };
        self.saw_idle_switch |= event.tid == 0;
        if let Some(before) = self.running.insert(cpu, record.integer(next_tid).unwrap_or(-1) as i32) {
            self.switches += 1;
            self.continuous_switches += u64::from(before == event.tid);
        }
    }

    fn whose_switches(&self) -> Switches {
        let is_continuous = self.switches > 0 && self.continuous_switches * 100 >= self.switches * CONTINUOUS_PERCENT;
        let follows_only_threads = self.has_switch_records && !self.has_cpu_switch_records;
        let sees_cpus = self.saw_idle_switch || (is_continuous && !follows_only_threads);
        if sees_cpus && !self.running.contains_key(&NO_CPU) {
            Switches::OfCpus
        } else if self.has_switch_records || self.samples_end_waits {
            Switches::OfSomeThreads
        } else {
            Switches::WithoutReturns
        }
    }

    pub fn import(self, mut schema: Schema, facts: Facts, builder: &mut Builder) -> Result<()> {
        if self.list.is_empty() {
            return Ok(());
        }
        schema.kernel.offer_symbols(&builder.source().kernel_symbols);
        let switches = self.whose_switches();
        let samples_end_waits = self.samples_end_waits;
        let sorted = Arc::new(Sorted { list: self.list, records: self.records, schema });
        let mut importer = Importer::new(switches, builder);
        calls::describe(facts, &mut importer, builder);
        let mut reader = sorted.clone().open()?;
        let mut stacks = self.call_stacks.read(Order::Time)?;
        let mut stack = stacks.next_row()?;
        let mut events = 0u64;
        let mut unknown = 0;
        while let Some(row) = reader.rows.next_row()? {
            while let Some(sample) = stack.take_if(|sample| sample.time <= threads::convert(builder.clock(), row.time))
            {
                importer.syscalls.note_stack(builder.profile().threads[sample.thread].task, sample.stack);
                stack = stacks.next_row()?;
            }
            if row.kind >= kind::FORKED {
                calls::follow(&row, &mut importer, builder);
            } else if row.kind != kind::TRACEPOINT && switches == Switches::OfSomeThreads && row.tid > 0 {
                follow_thread(&row, samples_end_waits, builder);
            }
            if kind::is_trace_event(row.kind) {
                events += 1;
                unknown += u64::from(!reader.show(&row, &mut |event| importer.add(event, builder))?);
            }
        }
        if unknown > 0 {
            let finding = Finding::new(FindingKind::Skipped, "tracepoint records whose format is not in the file");
            builder.source().add(finding.with_count(unknown).with_share(unknown, events));
        }
        if events > 0 {
            importer.finish(Arc::new(move || Ok(Box::new(sorted.clone().open()?) as Box<dyn Events>)), builder)?;
        }
        Ok(())
    }
}

fn follow_thread(row: &OrderedEvent, samples_end_waits: bool, builder: &mut Builder) {
    let time = threads::convert(builder.clock(), row.time);
    let task = threads::task(builder, row.pid, row.tid, time);
    match row.kind {
        kind::BORN => builder.wake(task, time, ThreadId::NONE),
        kind::EXITED if builder.has_run(task) => builder.cover(time),
        kind::EXITED => {}
        kind::SEEN | kind::TRACED if builder.has_run(task) && !samples_end_waits => {}
        kind::SEEN | kind::TRACED | kind::SWITCHED_IN => builder.switch_in(task, row.cpu, time),
        kind::PREEMPTED => builder.switch_out(task, time, EndState::RUNNABLE),
        _ => builder.switch_out(task, time, EndState::BLOCKED),
    }
}

struct Sorted {
    list: Spool<OrderedEvent>,
    records: Blobs,
    schema: Schema,
}

impl Sorted {
    fn open(self: Arc<Self>) -> Result<Reader> {
        Ok(Reader { rows: self.list.read(Order::Time)?, blobs: BlobReader::default(), sorted: self })
    }
}

struct Reader {
    sorted: Arc<Sorted>,
    rows: SpoolReader<OrderedEvent>,
    blobs: BlobReader,
}

impl Reader {
    /// False if the record's format is unknown.
    fn show(&mut self, row: &OrderedEvent, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        let OrderedEvent { time, record, pid, tid, cpu, .. } = *row;
        let shown = self.sorted.schema.with_event(self.blobs.get(&self.sorted.records, record)?, |event| {
            // In a pid namespace, perf's ids are not those of the record. A thread that exits has none.
            let tid = if tid > 0 { tid } else { event.tid };
            visit(&Raw { time: Time::from_unsigned(time), cpu, tid, pid: (pid > 0).then_some(pid), ..event });
        });
        Ok(shown.is_some())
    }
}

impl Events for Reader {
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        for _ in 0..EVENTS_PER_STEP {
            let Some(row) = self.rows.next_row()? else { return Ok(false) };
            if kind::is_trace_event(row.kind) {
                self.show(&row, visit)?;
            }
        }
        Ok(true)
    }

    fn finish(&mut self, _: &mut Builder) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_switches_of_a_few_threads_are_not_taken_for_whole_cpus_when_they_happen_to_join_up() {
        for (attachment, has_whole_cpus) in [(Attachment::Thread, false), (Attachment::Cpu, true)] {
            let mut events = OrderedEvents { switches: 1, continuous_switches: 1, ..OrderedEvents::default() };
            events.add_switch(Trailer { pid: 7, tid: 7, time: 100, cpu: Some(0) }, 0, attachment);
            assert_eq!(events.whose_switches() == Switches::OfCpus, has_whole_cpus);
        }
    }
}
