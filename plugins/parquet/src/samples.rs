//! The tables `samples`, `stacks`, `frames` and `labels`.

use crate::{
    names::{Names, ORIGIN, TASK},
    table::{Cell, Table, id, int, text, texts},
};
use parquet::data_type::ByteArray;
use tracehost_sdk::{
    NONE, Result,
    view::{Key, Stacks, View},
};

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

fn write_samples(view: &View, stacks: &Stacks, names: &Names) -> Result {
    let events = texts(view.events()?.iter().map(|event| &event.name));
    let columns = "time_ns:int64 event:text period:int64 stack_id:int64 frame_id:int64 weight:double labels_id:int64";
    let mut table = Table::create("samples", &format!("{ORIGIN} {TASK} {columns}"))?;
    for row in view.samples()? {
        let row = row?;
        table.push(names.task(row.thread, row.cpu).chain([
            if row.time == 0 { Cell::Int(None) } else { names.time(row.time) },
            text(&events[row.event]),
            int(row.period.round() as i64),
            id(row.stack),
            id(stacks.frame[row.stack as usize]),
            Cell::Double(Some(row.period)),
            id(row.labels),
        ]))?;
    }
    table.close()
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
    let strings = strings.map(|value| value.filter(|value| !value.is_empty()).map(ByteArray::from));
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
    for Used { source, id: stack } in used {
        for (depth, index) in stacks.frames_of(stack).enumerate() {
            members.push(names.origin(source).chain([id(stack), int(depth), int(index)]))?;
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
            let key = ByteArray::from(&*label.key);
            let value = ByteArray::from(&*label.value);
            let number = Cell::Int(label.number.as_ref().map(|(number, _)| *number));
            table.push(names.origin(source).chain([id(set), text(&key), text(&value), number]))?;
        }
    }
    table.close()
}

pub fn write(view: &View, names: &Names) -> Result {
    let stacks = view.stacks()?;
    write_samples(view, &stacks, names)?;
    let mut used_stacks = Vec::new();
    let mut used_labels = Vec::new();
    for row in view.totals(&[Key::Source, Key::Labels])? {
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
