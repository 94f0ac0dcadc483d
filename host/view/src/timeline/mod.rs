//! Reading what passes of the timeline, in batches. Each reader gives them until an empty one.

mod placement;
mod scheduling;
mod slice_totals;
mod slices;
mod trace_events;
mod tracks;
mod values;

use crate::MAX_BATCH_ROWS;
pub use placement::{Placement, PlacementReader};
pub use scheduling::{RunReader, Runs, WaitReader, Waits};
pub use slice_totals::SliceTotal;
pub use slices::{Flow, FlowEnd, FlowReader, SliceReader, Slices};
use std::io;
pub use trace_events::{EventReader, PrintedEvents, TraceEvents, Traced, TypedEvents};
use tracehost_model::{Order, Row, SpoolReader, TrackKind};
pub use tracks::{CounterReader, Counters, LogLine, LogReader};
pub use values::{Field, Values};

/// How many bytes of text make a batch whole, however few its rows are.
const MAX_BATCH_BYTES: usize = 16 << 20;

/// From the plugin API's `ordered`.
pub fn order(is_ordered: bool) -> Order {
    if is_ordered { Order::Time } else { Order::Any }
}

/// What the plugin API calls a track. Slices that nest and are no thread's need no more care than any that overlap.
pub fn track_kind(kind: TrackKind) -> &'static str {
    match kind {
        TrackKind::Thread => "thread",
        TrackKind::Nested | TrackKind::Async => "async",
        TrackKind::Counter => "counter",
    }
}

/// How large a batch has grown.
struct Size {
    rows: usize,
    bytes: usize,
}

impl Size {
    fn of_rows(rows: usize) -> Self {
        Self { rows, bytes: 0 }
    }
}

/// Offers rows to `take` until it has a batch.
#[inline]
fn fill<T: Row>(reader: &mut SpoolReader<T>, mut take: impl FnMut(T) -> io::Result<Size>) -> io::Result<()> {
    reader.take_rows_while(|row| take(row).map(|size| size.rows < MAX_BATCH_ROWS && size.bytes < MAX_BATCH_BYTES))
}
