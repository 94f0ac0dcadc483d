//! The tables `samples`, `stacks`, `frames` and `labels`.

use crate::{
    names::{Names, ORIGIN, TASK},
    table::{Cell, Table, Text, id, int, text, texts},
};
use tracehost_sdk::{
    NONE, Result,
    view::{Key, Row, Stacks, View},
};

const ROWS_AT_ONCE: usize = 256;

/// A stack or a set of labels that an input's samples have. Each input gets its own, so that joins can go by capture.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Used {
    source: u32,
    id: u32,
}

fn distinct(mut used: Vec<Used>) -> Vec<Used> {
    used.sort_unstable();
    used.dedup();
    used
}

fn write_samples(mut rows: impl Iterator<Item = Result<Row>>, view: &View, stacks: &Stacks, names: &Names) -> Result {
    let events = texts(view.events()?.iter().map(|event| &event.name));
    let columns = "time_ns:int64 event:text period:int64 stack_id:int64 frame_id:int64 weight:double labels_id:int64";
    let mut table = Table::create("samples", &format!("{ORIGIN} {TASK} {columns}"))?;
    loop {
        let rows: Vec<Row> = rows.by_ref().take(ROWS_AT_ONCE).collect::<Result<_>>()?;
        if rows.is_empty() {
            return table.close();
        }
        // In a loop of their own, the misses of the cache overlap.
        let innermost: Vec<u32> = rows.iter().map(|row| stacks.frame[row.stack as usize]).collect();
        table.add_rows(rows.len() as u32, |columns| {
            let [task @ .., time, event, period, stack, frame, weight, labels] = columns else { return };
            for same in rows.chunk_by(|one, other| one.thread == other.thread && one.cpu == other.cpu) {
                for (column, cell) in task.iter_mut().zip(names.task(same[0].thread, same[0].cpu)) {
                    column.repeat(cell, same.len() as u32);
                }
            }
            for (row, innermost) in rows.iter().zip(innermost) {
                time.repeat(if row.time == 0 { Cell::Int(None) } else { names.time(row.time) }, 1);
                event.repeat(text(&events[row.event]), 1);
                period.repeat(int(row.period.round() as i64), 1);
                stack.repeat(id(row.stack), 1);
                frame.repeat(id(innermost), 1);
                weight.repeat(Cell::Double(Some(row.period)), 1);
                labels.repeat(id(row.labels), 1);
            }
        })?;
    }
}

fn push_frame(table: &mut Table, source: u32, index: usize, stacks: &Stacks, names: &Names) -> Result {
    let frame = &stacks.frames[index];
    let module = stacks.module(frame);
    let strings = [
        stacks.string(frame.name),
        Some(&module.path),
        Some(&module.build_id),
        Some(&module.kind),
        stacks.string(frame.file),
    ];
    let strings = strings.map(|value| value.filter(|value| !value.is_empty()).map(Text::from));
    let line = Cell::Int((frame.line != 0).then_some(frame.line.into()));
    let own = [int(index)].into_iter().chain(strings.iter().map(|value| Cell::Text(value.as_ref())));
    table.push(names.origin(source).chain(own).chain([line, Cell::Bool(Some(frame.inlined))]))
}

fn write_stacks(used: Vec<Used>, stacks: &Stacks, names: &Names) -> Result {
    let mut members = Table::create("stacks", &format!("{ORIGIN} stack_id:int64 depth:int64 frame_id:int64"))?;
    let columns =
        "frame_id:int64 function:text module:text build_id:text kind:text file:text line:int64 inlined:boolean";
    let mut frames = Table::create("frames", &format!("{ORIGIN} {columns}"))?;
    let mut written_for = vec![NONE; stacks.frames.len()];
    let mut path = Vec::new();
    for Used { source, id: stack } in used {
        path.clear();
        path.extend(stacks.frames_of(stack));
        members.add_rows(path.len() as u32, |columns| {
            let [shared @ .., depths, frame_ids] = columns else { return };
            for (column, cell) in shared.iter_mut().zip(names.origin(source).chain([id(stack)])) {
                column.repeat(cell, path.len() as u32);
            }
            depths.extend_ids(0..path.len());
            frame_ids.extend_ids(path.iter().copied());
        })?;
        for &index in &path {
            if std::mem::replace(&mut written_for[index], source) != source {
                push_frame(&mut frames, source, index, stacks, names)?;
            }
        }
    }
    members.close()?;
    frames.close()
}

fn write_labels(used: Vec<Used>, view: &View, names: &Names) -> Result {
    let mut table = Table::create("labels", &format!("{ORIGIN} labels_id:int64 key:text value:text number:int64"))?;
    let sets = view.label_sets();
    for Used { source, id: set } in used {
        for label in &sets[set as usize] {
            let key = Text::from(&*label.key);
            let value = Text::from(&*label.value);
            let number = Cell::Int(label.number.as_ref().map(|(number, _)| *number));
            table.push(names.origin(source).chain([id(set), text(&key), text(&value), number]))?;
        }
    }
    table.close()
}

pub fn write(view: &View, names: &Names) -> Result {
    // The host works on these while the stacks are copied, and on the sums while the samples are written.
    let samples = view.samples()?;
    let totals = view.totals(&[Key::Source, Key::Labels])?;
    let stacks = view.stacks()?;
    write_samples(samples, view, &stacks, names)?;
    let mut used_stacks = Vec::new();
    let mut used_labels = Vec::new();
    for row in totals {
        let row = row?;
        let source = names.threads[row.thread].source;
        used_stacks.push(Used { source, id: row.stack });
        if row.labels != NONE {
            used_labels.push(Used { source, id: row.labels });
        }
    }
    write_stacks(distinct(used_stacks), &stacks, names)?;
    write_labels(distinct(used_labels), view, names)
}
