//! The tables `slices`, `arguments`, `flows`, `counters`, `waits`, `events` and `fields`.

use crate::{
    names::{Names, ORIGIN, TASK},
    table::{Cell, Table, Text, id, int, text, texts},
};
use tracehost_sdk::{
    Result,
    timeline::{Track, Value},
    view::{Argument, Order, Traced, View},
};

/// A key, and its value in the one column that has its type.
const VALUE: &str = "key:text int_value:int64 real_value:double bool_value:boolean text_value:text";

/// The columns of [`VALUE`].
#[derive(Default)]
struct Typed {
    key: Text,
    int: Option<i64>,
    real: Option<f64>,
    truth: Option<bool>,
    text: Option<Text>,
}

impl Typed {
    /// An unsigned number keeps its bits, as in Perfetto's tables.
    fn of_argument(key: &str, value: &Argument) -> Self {
        let empty = Self { key: key.into(), ..Self::default() };
        match value {
            Argument::Signed(number) => Self { int: Some(*number), ..empty },
            Argument::Unsigned(number) => Self { int: Some(number.cast_signed()), ..empty },
            Argument::Float(number) => Self { real: Some(*number), ..empty },
            Argument::Bool(truth) => Self { truth: Some(*truth), ..empty },
            text => Self { text: Some(text.to_string().into()), ..empty },
        }
    }

    fn of_field(key: &str, value: Value) -> Self {
        let empty = Self { key: key.into(), ..Self::default() };
        match value {
            Value::Signed(number) => Self { int: Some(number), ..empty },
            Value::Unsigned(number) => Self { int: Some(number.cast_signed()), ..empty },
            Value::Text(bytes) => Self { text: Some((&*String::from_utf8_lossy(bytes)).into()), ..empty },
            _ => empty,
        }
    }

    fn cells(&self) -> [Cell<'_>; 5] {
        let key = text(&self.key);
        [key, Cell::Int(self.int), Cell::Double(self.real), Cell::Bool(self.truth), Cell::Text(self.text.as_ref())]
    }
}

fn owner<'a>(track: &Track, names: &'a Names) -> impl Iterator<Item = Cell<'a>> + use<'a> {
    names.task_in(track.source, track.thread as usize, track.cpu)
}

fn slices(view: &View, tracks: &[Track], names: &Names) -> Result {
    let columns = "kind:text track:text name:text start_ns:int64 duration_ns:int64 slice_id:int64";
    let mut slices = Table::create("slices", &format!("{ORIGIN} {TASK} {columns}"))?;
    let sched = Text::from("sched");
    for run in view.runs(Order::Time)? {
        let run = run?;
        slices.push(names.task(run.thread, run.cpu).chain([
            text(&sched),
            Cell::Text(None),
            text(&names.comms[run.thread]),
            names.time(run.start),
            int(run.end - run.start),
            Cell::Int(None),
        ]))?;
    }
    let mut arguments = Table::create("arguments", &format!("{ORIGIN} slice_id:int64 {VALUE}"))?;
    let kinds = texts(tracks.iter().map(|track| &track.kind));
    let titles = texts(tracks.iter().map(|track| &track.name));
    for slice in view.slices_with_arguments(Order::Time)? {
        let slice = slice?;
        let track = &tracks[slice.track];
        let name = Text::from(slice.name);
        slices.push(owner(track, names).chain([
            text(&kinds[slice.track]),
            text(&titles[slice.track]),
            text(&name),
            names.time(slice.start),
            int(slice.end - slice.start),
            id(slice.id),
        ]))?;
        for (key, value) in &slice.arguments {
            let typed = Typed::of_argument(key, value);
            arguments.push(names.origin(track.source).chain([id(slice.id)]).chain(typed.cells()))?;
        }
    }
    slices.close()?;
    arguments.close()
}

fn flows(view: &View, tracks: &[Track], names: &Names) -> Result {
    let mut table = Table::create("flows", &format!("{ORIGIN} from_slice_id:int64 to_slice_id:int64"))?;
    for flow in view.flows()? {
        let flow = flow?;
        let origin = names.origin(tracks[flow.cause.track as usize].source);
        table.push(origin.chain([id(flow.cause.slice), id(flow.effect.slice)]))?;
    }
    table.close()
}

fn counters(view: &View, tracks: &[Track], names: &Names) -> Result {
    let mut table =
        Table::create("counters", &format!("{ORIGIN} {TASK} name:text unit:text time_ns:int64 value:double"))?;
    let titles = texts(tracks.iter().map(|track| &track.name));
    let units = texts(tracks.iter().map(|track| &track.unit));
    for counter in view.counters(Order::Time)? {
        let counter = counter?;
        table.push(owner(&tracks[counter.track], names).chain([
            text(&titles[counter.track]),
            text(&units[counter.track]),
            names.time(counter.time),
            Cell::Double(Some(counter.value)),
        ]))?;
    }
    table.close()
}

fn waits(view: &View, names: &Names) -> Result {
    let columns =
        "state:text start_ns:int64 duration_ns:int64 waker_tid:int64 waker_comm:text reason:text unfinished:boolean";
    let mut table = Table::create("waits", &format!("{ORIGIN} {TASK} {columns}"))?;
    let reasons = texts(view.blocked_reasons().iter());
    for wait in view.waits()? {
        let wait = wait?;
        let state = Text::from(wait.state.name());
        table.push(names.task(wait.thread, wait.cpu).chain([
            text(&state),
            names.time(wait.start),
            int(wait.end - wait.start),
            Cell::Int(wait.waker.map(|waker| names.threads[waker].tid.into())),
            Cell::Text(wait.waker.map(|waker| &names.comms[waker])),
            Cell::Text(wait.reason.map(|reason| &reasons[reason])),
            Cell::Bool(Some(wait.is_unfinished)),
        ]))?;
    }
    table.close()
}

/// The trace events that are in no other table.
fn events(view: &View, names: &Names) -> Result {
    let mut events = Table::create("events", &format!("{ORIGIN} {TASK} name:text time_ns:int64 event_id:int64"))?;
    let mut fields = Table::create("fields", &format!("{ORIGIN} event_id:int64 {VALUE}"))?;
    let kinds = texts(view.event_kinds()?.iter().map(|kind| &kind.name));
    let mut number = 0u64;
    view.for_each_event(Traced::Unmodelled, |event| {
        let own = [text(&kinds[event.kind]), names.time(event.time), int(number)];
        events.push(names.task(event.thread, event.cpu).chain(own))?;
        for (key, value) in event.fields {
            let typed = Typed::of_field(key, *value);
            fields.push(names.origin(names.threads[event.thread].source).chain([int(number)]).chain(typed.cells()))?;
        }
        number += 1;
        Ok(())
    })?;
    events.close()?;
    fields.close()
}

pub fn write(view: &View, names: &Names) -> Result {
    let tracks = view.tracks();
    slices(view, &tracks, names)?;
    flows(view, &tracks, names)?;
    counters(view, &tracks, names)?;
    waits(view, names)?;
    events(view, names)
}
