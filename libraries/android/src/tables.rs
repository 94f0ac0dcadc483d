//! The tables `startups` and `ui_frames`, as `android-metrics` finds them.

use crate::{
    for_each_whole_slice,
    frames::{Frames, USUAL_BUDGET},
    startups::Markers,
};
use tracehost_scheduling::Threads;
use tracehost_sdk::{
    Result,
    sql::{Database, Table, Value},
    view::View,
};

/// Their names.
pub const NAMES: [&str; 2] = ["startups", "ui_frames"];

/// Their columns.
pub fn descriptions() -> [Table; 2] {
    let [startups, frames] = NAMES;
    let origin = [("device", "text"), ("capture", "text")];
    let of_startups = [
        ("package", "text"),
        ("type", "text"),
        ("start_ns", "integer"),
        ("duration_ns", "integer"),
        ("initial_display_ns", "integer"),
        ("full_display_ns", "integer"),
    ];
    let of_frames = [
        ("pid", "integer"),
        ("process", "text"),
        ("start_ns", "integer"),
        ("duration_ns", "integer"),
        ("jank", "text"),
        ("unfinished", "boolean"),
        ("late", "text"),
    ];
    [
        Table::new(startups, "A start-up of an Android app", &[&origin[..], &of_startups].concat()),
        Table::new(frames, "A frame that an Android app drew", &[&origin[..], &of_frames].concat()),
    ]
}

/// Reads the view's slices, and adds both tables to its database.
pub fn add(view: &View, database: &Database) -> Result {
    let threads = Threads::load()?;
    let mut markers = Markers::default();
    let mut frames = Frames::new(USUAL_BUDGET);
    for_each_whole_slice(view, |slice| {
        markers.add(slice, &threads);
        frames.add(slice, &threads);
    })?;
    let origins = database.select("SELECT device, capture FROM captures", &[])?;
    let row = |source: u32, own: &[Value]| [&origins[source as usize], own].concat();
    let mut startup_rows = Vec::new();
    for startup in markers.finish(&threads).finished {
        let own = [
            startup.package.as_str().into(),
            startup.kind.into(),
            startup.start_ns.recorded().into(),
            startup.duration_ns.cast_signed().into(),
            startup.initial_display_ns.map(u64::cast_signed).into(),
            startup.full_display_ns.map(u64::cast_signed).into(),
        ];
        startup_rows.push(row(startup.source, &own));
    }
    let mut frame_rows = Vec::new();
    for frame in frames.all() {
        let own = [
            i64::from(frame.pid).into(),
            (&*frame.process).into(),
            frame.start_ns.recorded().into(),
            frame.duration_ns.cast_signed().into(),
            frame.jank.as_deref().into(),
            frame.is_unfinished.into(),
            frame.late.into(),
        ];
        frame_rows.push(row(frame.source, &own));
    }
    let [startups, ui_frames] = descriptions();
    database.add_table(&startups, &startup_rows)?;
    database.add_table(&ui_frames, &frame_rows)
}
