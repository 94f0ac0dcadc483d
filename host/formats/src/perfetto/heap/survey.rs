//! What the first pass learns of a trace's heap profiles.

use super::dumps;
use std::collections::BTreeSet;
use tracehost_model::HeapEvent;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{ART_HEAP, HEAPPROFD_SOURCE, data_source, heap_dump, heapprofd_config, profile_packet, trace_config},
};

#[derive(Default)]
pub(in crate::perfetto) struct Survey {
    /// Whether heapprofd was asked for, or wrote anything.
    is_heap_profile: bool,
    /// What the trace's config asks for.
    intervals: BTreeSet<u64>,
    programs: BTreeSet<String>,
    has_other_targets: bool,
    /// What its dumps have.
    has_maximum: bool,
    has_totals: bool,
    has_frees: bool,
}

impl Survey {
    /// Takes in a `TraceConfig`.
    pub fn add_config(&mut self, config: &Fields) {
        for entry in config.every(trace_config::DATA_SOURCES) {
            let source = entry.fields().get(data_source::CONFIG).fields();
            if source.get(data_source::NAME).text() != HEAPPROFD_SOURCE {
                continue;
            }
            let own = source.get(data_source::HEAPPROFD_CONFIG).fields();
            self.is_heap_profile = true;
            self.intervals.insert(own.get(heapprofd_config::SAMPLING_INTERVAL_BYTES).uint());
            self.programs.extend(own.every(heapprofd_config::PROCESS_CMDLINE).map(|name| name.text().into()));
            self.has_other_targets |= own.find_value(heapprofd_config::PID).is_some();
            self.has_other_targets |= own.get(heapprofd_config::ALL).uint() != 0;
        }
    }

    /// Takes in a `ProfilePacket`.
    pub fn add_packet(&mut self, packet: &Fields) {
        self.is_heap_profile = true;
        for dump in packet.every(profile_packet::PROCESS_DUMPS).map(Value::fields) {
            let Some(sample) = dump.find_value(heap_dump::SAMPLES) else { continue };
            let has_frees = dump.get(heap_dump::HEAP_NAME).text() != ART_HEAP;
            if dumps::is_at_maximum(&sample.fields()) {
                self.has_maximum |= has_frees;
            } else {
                self.has_totals = true;
                self.has_frees |= has_frees;
            }
        }
    }

    pub(super) fn is_heap_profile(&self) -> bool {
        self.is_heap_profile
    }

    /// Those that its dumps can tell, the default first.
    pub(super) fn events(&self) -> Vec<HeapEvent> {
        let mut events = Vec::new();
        if self.has_frees || self.has_maximum {
            events.push(HeapEvent::Peak);
        }
        if self.has_frees {
            events.push(HeapEvent::Leaked);
        }
        if self.has_totals {
            events.extend([HeapEvent::Allocated, HeapEvent::Allocations]);
        }
        events
    }

    /// The sampling interval, for the dumps of Android 10 and 11, which do not state theirs.
    pub(super) fn interval(&self) -> Option<u64> {
        only(&self.intervals).copied().filter(|interval| *interval > 0)
    }

    /// The name that each profiled process must have had, if the config picks them by one.
    pub(super) fn only_program(&self) -> Option<&str> {
        if self.has_other_targets {
            return None;
        }
        only(&self.programs).map(String::as_str).filter(|name| !name.contains('*'))
    }
}

fn only<T: Ord>(set: &BTreeSet<T>) -> Option<&T> {
    if set.len() == 1 { set.first() } else { None }
}
