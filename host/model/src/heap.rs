//! The events of a heap profile, whatever recorded it.

use crate::{Event, EventKind, EventRole, Label, LabelValue, Precision, Unit, event::closed_set};

/// The label of a sample whose weight is an estimate: its variance divided by its weight. The variance of a sum is
/// then the sum of each weight times this. A sample without it is certain, or in a sampled event, of unknown error.
pub const DISPERSION: &str = "dispersion";

closed_set! {
    /// What a heap profile says of some allocations. Each sample has the time at which they were made.
    HeapEvent {
        /// The bytes that were live when the heap was largest.
        Peak = "peak",
        /// The bytes that were live at the end.
        Leaked = "leaked",
        /// All their bytes.
        Allocated = "allocated",
        /// Their number.
        Allocations = "allocations",
        /// The number of those that were freed before their thread allocated again.
        ShortLived = "short-lived",
    }
}

impl HeapEvent {
    /// The one that an event is, by our name for it or by that of pprof, gperftools or Java's profilers.
    pub fn of(event: &Event) -> Option<Self> {
        if event.kind != EventKind::Heap {
            return None;
        }
        match event.name.as_str() {
            "inuse_space" | "space" => Some(Self::Leaked),
            "alloc_space" | "alloc" | "malloc" => Some(Self::Allocated),
            "alloc_objects" => Some(Self::Allocations),
            name => Self::ALL.iter().copied().find(|own| own.name() == name),
        }
    }

    /// That of its weights.
    pub fn unit(self) -> Unit {
        match self {
            Self::Peak | Self::Leaked | Self::Allocated => Unit::Bytes,
            Self::Allocations | Self::ShortLived => Unit::Count,
        }
    }

    /// The event, of a recording that has every allocation or only some.
    pub fn event(self, precision: Precision) -> Event {
        Event {
            name: self.name().into(),
            unit: self.unit(),
            role: EventRole::Sampled,
            kind: EventKind::Heap,
            precision,
            has_length: false,
        }
    }
}

impl Label {
    /// [`DISPERSION`], rounded to four significant bits so that samples share few labels. None for 0.
    pub fn dispersion(value: u64) -> Option<Self> {
        let step = 1 << value.checked_ilog2()?.saturating_sub(3);
        let rounded = value.saturating_add(step / 2) / step * step;
        let value = LabelValue::Number { value: rounded.try_into().unwrap_or(i64::MAX), unit: String::new() };
        Some(Self { key: DISPERSION.into(), value })
    }

    /// Its value, if it is that label.
    pub fn as_dispersion(&self) -> Option<f64> {
        match self.value {
            LabelValue::Number { value: value @ 0.., .. } if self.key == DISPERSION => Some(value as f64),
            _ => None,
        }
    }
}
