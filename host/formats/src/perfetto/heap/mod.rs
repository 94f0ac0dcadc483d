//! heapprofd's profiles.
//!
//! heapprofd writes *dumps*: for each process, heap and call stack, the totals since it began. [`survey`] looks ahead
//! at what there is, [`dumps`] joins a dump's packets, [`callstacks`] resolves its stacks, [`ledger`] turns the totals
//! into amounts with times, and [`faults`] says what is missing.

mod callstacks;
mod dumps;
mod faults;
mod ledger;
mod sampling;
mod survey;

pub(super) use callstacks::Resolved;
pub(super) use survey::Survey;

use super::sequence::Context;
use callstacks::Callstacks;
use dumps::{Assembly, Dump, HeapDump};
use faults::Faults;
use ledger::{Amount, Ledger, Site};
use std::collections::BTreeMap;
use tracehost_model::{
    Builder, Finding, FindingKind, HeapEvent, Label, LabelValue, Precision, Sample, ThreadId, Time, TrackKind, Unit,
};
use tracehost_protobuf::{Fields, perfetto::ART_HEAP};

const HEAP_LABEL: &str = "heap";
const LIVE_TRACK: &str = "heap live";

/// One allocator of one process.
struct Heap {
    name: String,
    /// heapprofd does not say which thread allocated.
    thread: ThreadId,
    /// The mean number of bytes between samples, if that is known.
    interval: Option<u64>,
    ledger: Ledger,
    /// The last dump of a recording with `dump_at_max`.
    maximum: Vec<Amount>,
    live_bytes: u64,
    last_dump: Time,
}

impl Heap {
    fn new(dump: &HeapDump, builder: &mut Builder) -> Self {
        Self {
            name: dump.name.clone(),
            thread: builder.named_thread(dump.pid, -1, ""),
            interval: None,
            ledger: Ledger::default(),
            maximum: Vec::new(),
            live_bytes: 0,
            last_dump: Time::UNKNOWN,
        }
    }

    /// ART reports no frees. Those in its dumps are only addresses that were used again.
    fn has_frees(&self) -> bool {
        self.name != ART_HEAP
    }

    fn precision(&self) -> Precision {
        if self.interval == Some(1) { Precision::Exact } else { Precision::Sampled }
    }

    fn add_sample(&self, event: HeapEvent, amount: Amount, builder: &mut Builder) {
        let weight = if event.unit() == Unit::Bytes { amount.bytes } else { amount.samples };
        if weight == 0 {
            return;
        }
        let mut labels = vec![Label { key: HEAP_LABEL.into(), value: LabelValue::Text(self.name.clone()) }];
        if event.unit() == Unit::Bytes
            && let Some(interval @ 2..) = self.interval
        {
            labels.extend(Label::dispersion(sampling::dispersion(interval, amount.bytes, amount.samples)));
        }
        let sample = Sample {
            time: amount.time,
            count: amount.samples.max(1),
            labels: builder.label_set(labels),
            ..Sample::new(builder.event(event.event(self.precision())), self.thread, amount.stack, weight as f64)
        };
        builder.add_sample(sample);
    }

    /// Adds the samples that had to wait for the last dump.
    fn finish(&self, builder: &mut Builder) {
        if !self.has_frees() {
            return;
        }
        for amount in self.ledger.at_peak().chain(self.maximum.iter().copied()) {
            self.add_sample(HeapEvent::Peak, amount, builder);
        }
        for amount in self.ledger.live() {
            self.add_sample(HeapEvent::Leaked, amount, builder);
        }
    }
}

/// A process as one session of heapprofd saw it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ProcessKey {
    sequence: u64,
    pid: i32,
}

#[derive(Default)]
struct Process {
    heaps: BTreeMap<String, Heap>,
    /// The sum of its heaps'. It wraps, so that a heap's part can always be taken out again.
    live_bytes: u64,
}

pub(super) struct HeapProfiles<'a> {
    survey: &'a Survey,
    /// By sequence.
    assemblies: BTreeMap<u64, Assembly>,
    processes: BTreeMap<ProcessKey, Process>,
    callstacks: Callstacks,
    faults: Faults,
    has_samples: bool,
}

impl<'a> HeapProfiles<'a> {
    pub fn new(survey: &'a Survey, builder: &mut Builder) -> Self {
        // The first event is the default, whichever gets a sample first. A sampled heap takes the exactness back.
        for event in survey.events() {
            builder.event(event.event(Precision::Exact));
        }
        Self {
            survey,
            assemblies: BTreeMap::new(),
            processes: BTreeMap::new(),
            callstacks: Callstacks::default(),
            faults: Faults::default(),
            has_samples: false,
        }
    }

    /// Takes in a `ProfilePacket`.
    pub fn add(&mut self, packet: Fields, context: &mut Context) {
        self.faults.add_packet(&packet, context);
        let assembly = self.assemblies.entry(context.id).or_default();
        let Some(Dump { heaps, mut tables }) = assembly.add(packet, context) else { return };
        for dump in heaps {
            let mut sites = Vec::new();
            for entry in &dump.entries {
                let stack = self.callstacks.stack(entry.callstack, &mut tables, context);
                if stack.has_harmless_error {
                    self.faults.excuse_unwinding_errors(context.id, dump.pid, entry.callstack, entry.totals.samples);
                }
                sites.push(Site { callstack: entry.callstack, stack: stack.id });
            }
            self.has_samples |= !sites.is_empty();
            self.add_heap_dump(&dump, &sites, context);
        }
    }

    /// `sites` are those of the dump's entries.
    fn add_heap_dump(&mut self, dump: &HeapDump, sites: &[Site], context: &mut Context) {
        let builder = &mut *context.builder;
        let process = self.processes.entry(ProcessKey { sequence: context.id, pid: dump.pid }).or_default();
        let heap = process.heaps.entry(dump.name.clone()).or_insert_with(|| Heap::new(dump, builder));
        // ART samples by itself, and a sample weighs only its own object's size.
        if heap.has_frees() {
            heap.interval = dump.interval.filter(|bytes| *bytes > 0).or(self.survey.interval());
        }
        let live_before = heap.live_bytes;
        let entries = sites.iter().copied().zip(dump.entries.iter().map(|entry| entry.totals));
        if dump.is_at_maximum {
            heap.maximum = entries.map(|(site, totals)| totals.allocated_at(site.stack, dump.time)).collect();
            heap.live_bytes = heap.maximum.iter().map(|amount| amount.bytes).fold(0, u64::saturating_add);
        } else {
            for amount in heap.ledger.add_dump(dump.time, entries) {
                heap.add_sample(HeapEvent::Allocated, amount, builder);
                heap.add_sample(HeapEvent::Allocations, amount, builder);
            }
            heap.live_bytes = heap.ledger.live_bytes();
        }
        if !heap.has_frees() {
            return;
        }
        // A dump has the time of the last allocation, which stands still while a process only frees.
        let is_stale = dump.time <= heap.last_dump && !dump.is_at_maximum;
        let time = if is_stale { context.time.unwrap_or(dump.time) } else { dump.time };
        heap.last_dump = dump.time;
        process.live_bytes = process.live_bytes.wrapping_sub(live_before).wrapping_add(heap.live_bytes);
        if time != Time::UNKNOWN {
            let owner = builder.process(dump.pid, time);
            let track = builder.track(TrackKind::Counter, owner, LIVE_TRACK.as_bytes(), "bytes");
            builder.add_counter(track, time, process.live_bytes as f64);
        }
    }

    fn heaps(&self) -> impl Iterator<Item = &Heap> {
        self.processes.values().flat_map(|process| process.heaps.values())
    }

    /// What its events say less exactly than their names promise.
    fn describe_limits(&self) -> Option<Finding> {
        let of_totals = || self.heaps().filter(|heap| heap.ledger.dump_count() > 0);
        let mut limits = Vec::new();
        match of_totals().filter(|heap| heap.has_frees()).map(|heap| heap.ledger.dump_count()).max() {
            None => {}
            Some(1) => limits.push("`peak` is only that of heapprofd's one dump".into()),
            Some(count) => limits.push(format!("`peak` is the largest of heapprofd's {count} dumps")),
        }
        if of_totals().any(|heap| heap.precision() == Precision::Sampled) {
            limits.push("`allocations` counts only those that were sampled".into());
        }
        if of_totals().any(|heap| !heap.has_frees()) {
            limits.push("ART's `allocated` is the size of the sampled objects alone".into());
        }
        (!limits.is_empty()).then(|| Finding::new(FindingKind::CoarseHeapProfile, limits.join(", and ")))
    }

    pub fn finish(self, builder: &mut Builder) {
        for heap in self.heaps() {
            heap.finish(builder);
        }
        if let Some(name) = self.survey.only_program() {
            // A list of processes may be from before its exec, or have missed it.
            for key in self.processes.keys() {
                builder.name_process(key.pid, name);
            }
        }
        let source = builder.source();
        if self.assemblies.values().any(Assembly::is_under_way) {
            source.report_damage("it ends within a heap dump, which is left out");
        }
        if self.heaps().any(|heap| heap.ledger.is_inconsistent) {
            source.report_damage("the totals of its heap dumps contradict each other");
        }
        if self.has_samples {
            if let Some(limits) = self.describe_limits() {
                source.add(limits);
            }
        } else if self.survey.is_heap_profile() {
            source.add(faults::no_samples(!self.processes.is_empty()));
        }
        self.faults.report(source);
        self.callstacks.finish(builder);
    }
}
