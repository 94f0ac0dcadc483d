//! The tables `events`, `fields` and `logs`.

use crate::{
    Cell, Context,
    Spread::{Few, Many, Unique},
    Table,
    context::Owner,
    definition::{Counts, Definition, Reader, Row, Scan},
    keyed::{Keyed, Keys},
};
use std::{io, sync::Arc};
use tracehost_model::{EventCount, Id, KindId, Profile, SourceId, ThreadId, TraceEvent};
use tracehost_view::{EventReader, LogLine, LogReader, MAX_BATCH_ROWS, Traced};

fn event_count(profile: &Profile) -> usize {
    profile.timeline.kind_counts.iter().sum::<u64>() as usize
}

/// A reader of the rows that `add` makes of each event, which it is given with its id.
fn rows_of_events<T: 'static>(
    context: Arc<Context>,
    mut add: impl FnMut(u64, &TraceEvent, &Context, &mut Vec<Row<T>>) + Send + 'static,
) -> io::Result<Reader<T>> {
    let mut events = EventReader::new(context.view.clone(), Traced::All);
    let mut next_id = 0;
    Ok(Box::new(move || {
        let mut rows = Vec::new();
        let mut has_more = true;
        while has_more && rows.len() < MAX_BATCH_ROWS {
            has_more = events.visit_next(|event| {
                add(next_id, event, &context, &mut rows);
                next_id += 1;
            })?;
        }
        Ok(rows)
    }))
}

struct Event {
    id: u64,
    time: u64,
    kind: KindId,
}

fn read_events(scan: Scan) -> io::Result<Reader<Event>> {
    rows_of_events(scan.context, |id, event, context, rows| {
        let own = Event { id, time: context.view.time(event.time), kind: event.kind };
        rows.push(Row { owner: context.thread_owner(event.thread, event.cpu), own });
    })
}

fn count_events(scan: Scan) -> io::Result<Option<Counts<Event>>> {
    let context = &scan.context;
    let row = |owner, kind| Row { owner, own: Event { id: 0, time: 0, kind } };
    // These are known for any trace.
    if scan.uses_only("name") {
        let kinds = context.view.event_kinds()?.enumerate().filter(|(_, (_, count))| *count > 0);
        let nobody = Owner::input(SourceId::NONE);
        return Ok(Some(kinds.map(|(kind, (_, count))| (row(nobody, KindId::at(kind)), count)).collect()));
    }
    let counted = |known: EventCount| (row(context.thread_owner(known.thread, known.cpu), known.kind), known.count);
    Ok(context.view.known_event_counts().map(|known| known.into_iter().map(counted).collect()))
}

fn events() -> Definition<Event> {
    Definition::new("events", "An event of a kernel trace", read_events)
        .sized(event_count)
        .counted_by(count_events)
        .task()
        .text("name", Many, |row, context| Cell::Text(&context.view.profile().timeline.kinds[row.own.kind]))
        .integer("time_ns", Unique, |row, context| context.time(row.own.time))
        .integer("event_id", Unique, |row, _| Cell::integer(row.own.id))
        .identities()
}

fn read_fields(scan: Scan) -> io::Result<Reader<Keyed>> {
    let mut keys = Keys::default();
    rows_of_events(scan.context, move |id, event, context, rows| {
        let owner = context.thread_owner(event.thread, event.cpu);
        event.fields.for_each(&mut |key, value| rows.push(Row { owner, own: keys.row(id, key, value) }));
    })
}

fn fields() -> Definition<Keyed> {
    Definition::new("fields", "A field of an event", read_fields)
        .sized(|profile| 5 * event_count(profile))
        .keyed_by("event_id")
}

fn read_logs(scan: Scan) -> io::Result<Reader<LogLine>> {
    let mut logs = LogReader::new(scan.context.view.clone())?;
    Ok(Box::new(move || {
        let row = |line: LogLine| Row {
            owner: Owner { thread: ThreadId(line.thread), ..Owner::input(line.source) },
            own: line,
        };
        Ok(logs.next_batch()?.into_iter().map(row).collect())
    }))
}

/// From Android's letter.
fn level_name(letter: u8) -> &'static str {
    match letter {
        b'V' => "verbose",
        b'D' => "debug",
        b'W' => "warning",
        b'E' => "error",
        b'F' => "fatal",
        _ => "info",
    }
}

fn logs() -> Definition<LogLine> {
    Definition::new("logs", "A line of a log", read_logs)
        .sized(|profile| profile.timeline.logs.len())
        .thread()
        .integer("time_ns", Unique, |row, context| context.time(row.own.time))
        .text("level", Few, |row, _| Cell::Text(level_name(row.own.level)))
        .text("tag", Many, |row, _| Cell::Text(&row.own.tag))
        .text("message", Unique, |row, _| Cell::Text(&row.own.message))
        .identities()
}

pub(crate) fn tables() -> Vec<Arc<dyn Table>> {
    vec![events().finish(), fields().finish(), logs().finish()]
}
