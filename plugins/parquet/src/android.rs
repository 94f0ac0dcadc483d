//! The tables `startups` and `ui_frames`, as `android-metrics` finds them.

use crate::{
    names::{Names, ORIGIN},
    table::{Cell, Table, Text, int, text},
};
use tracehost_android::{
    for_each_whole_slice,
    frames::Frames,
    startups::{Markers, Startup},
};
use tracehost_scheduling::Threads;
use tracehost_sdk::{Result, view::View};

fn write_startups(startups: &[Startup], names: &Names) -> Result {
    let times = "start_ns:int64 duration_ns:int64 initial_display_ns:int64 full_display_ns:int64";
    let mut table = Table::create("startups", &format!("{ORIGIN} package:text type:text {times}"))?;
    for startup in startups {
        let package = Text::from(&*startup.package);
        let kind = startup.kind.map(Text::from);
        table.push(names.origin(startup.source).chain([
            text(&package),
            Cell::Text(kind.as_ref()),
            int(startup.start_ns.recorded()),
            int(startup.duration_ns),
            Cell::Int(startup.initial_display_ns.map(u64::cast_signed)),
            Cell::Int(startup.full_display_ns.map(u64::cast_signed)),
        ]))?;
    }
    table.close()
}

fn write_frames(frames: &Frames, names: &Names) -> Result {
    let columns = "pid:int64 process:text start_ns:int64 duration_ns:int64 jank:text unfinished:boolean late:text";
    let mut table = Table::create("ui_frames", &format!("{ORIGIN} {columns}"))?;
    for frame in frames.all() {
        let process = Text::from(&*frame.process);
        let jank = frame.jank.as_deref().map(Text::from);
        let late = frame.late.map(Text::from);
        table.push(names.origin(frame.source).chain([
            int(frame.pid),
            text(&process),
            int(frame.start_ns.recorded()),
            int(frame.duration_ns),
            Cell::Text(jank.as_ref()),
            Cell::Bool(Some(frame.is_unfinished)),
            Cell::Text(late.as_ref()),
        ]))?;
    }
    table.close()
}

pub fn write(view: &View, names: &Names) -> Result {
    let threads = Threads::load()?;
    let mut markers = Markers::default();
    let mut frames = Frames::new(tracehost_android::frames::USUAL_BUDGET);
    for_each_whole_slice(view, |slice| {
        markers.add(slice, &threads);
        frames.add(slice, &threads);
    })?;
    write_startups(&markers.finish(&threads).finished, names)?;
    write_frames(&frames, names)
}
