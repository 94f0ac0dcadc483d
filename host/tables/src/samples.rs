//! The tables `samples`, `labels`, `stacks` and `frames`.

use crate::{
    Cell, Context, NamedStacks,
    Spread::{Few, Many, Unique},
    Table,
    context::Owner,
    definition::{Definition, Reader, Row, Scan, all_at_once},
};
use std::{io, sync::Arc};
use tracehost_model::{Id, Label, LabelSetId, LabelValue, SourceId, StackId, ThreadId, ThreadState};
use tracehost_view::{Frame, MAX_BATCH_ROWS};

struct Sample {
    time: u64,
    event: u32,
    stack: u32,
    innermost: u32,
    labels: u32,
    state: ThreadState,
    count: u64,
    period: f64,
}

fn read_samples(scan: Scan) -> io::Result<Reader<Sample>> {
    let context = scan.context;
    let mut cursor = context.view.samples()?;
    let stacks = context.view.stacks()?.clone();
    Ok(Box::new(move || {
        let batch = cursor.next_batch()?;
        let row = |at: usize| Row {
            owner: context.thread_owner(ThreadId(batch.thread[at]), batch.cpu[at]),
            own: Sample {
                time: batch.time[at],
                event: batch.event[at],
                stack: batch.stack[at],
                innermost: stacks.tree.frames()[batch.stack[at] as usize],
                labels: batch.labels[at],
                state: ThreadState(batch.state[at]),
                count: batch.samples[at],
                period: batch.period[at],
            },
        };
        Ok((0..batch.time.len()).map(row).collect())
    }))
}

fn event_name<'a>(row: &Row<Sample>, context: &'a Context) -> Cell<'a> {
    // The events were chosen when the samples were opened.
    context.view.events().map_or(Cell::Null, |events| Cell::Text(&events[row.own.event as usize].event.name))
}

fn samples() -> Definition<Sample> {
    Definition::new("samples", "A sample", read_samples)
        .sized(|profile| profile.samples.len())
        .task()
        .integer("time_ns", Unique, |row, context| match row.own.time {
            0 => Cell::Null,
            time => context.time(time),
        })
        .text("event", Few, event_name)
        .integer("period", Unique, |row, _| Cell::Integer(row.own.period.round() as i64))
        .integer("stack_id", Unique, |row, _| Cell::id(row.own.stack))
        .integer("frame_id", Unique, |row, _| Cell::id(row.own.innermost))
        .real("weight", |row, _| Cell::Real(row.own.period))
        .integer("labels_id", Many, |row, _| Cell::id(row.own.labels))
        .text("state", Few, |row, _| Cell::Text(row.own.state.name()))
        .integer("sample_count", Few, |row, _| Cell::integer(row.own.count))
        .identities()
}

/// A stack or a set of labels that an input's samples have. Each input gets its own, so that joins can go by capture.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sampled<I> {
    source: SourceId,
    id: I,
}

/// What the samples that pass refer to, each once and in order.
#[derive(Default)]
pub(crate) struct Referred {
    stacks: Vec<Sampled<StackId>>,
    label_sets: Vec<Sampled<LabelSetId>>,
}

impl Referred {
    pub fn find(context: &Context) -> io::Result<Self> {
        let mut found = Self::default();
        let mut totals = context.view.totals(&tracehost_view::Keys::parse(&["source".into(), "labels".into()])?)?;
        loop {
            let batch = totals.next_batch()?;
            if batch.stack.is_empty() {
                break;
            }
            for at in 0..batch.stack.len() {
                let source = context.threads[batch.thread[at] as usize].source;
                found.stacks.push(Sampled { source, id: StackId(batch.stack[at]) });
                if LabelSetId(batch.labels[at]) != LabelSetId::NONE {
                    found.label_sets.push(Sampled { source, id: LabelSetId(batch.labels[at]) });
                }
            }
        }
        found.stacks.sort_unstable();
        found.stacks.dedup();
        found.label_sets.sort_unstable();
        found.label_sets.dedup();
        Ok(found)
    }
}

struct SetLabel {
    set: LabelSetId,
    label: Label,
    printed: String,
}

fn read_labels(scan: Scan) -> io::Result<Reader<SetLabel>> {
    let profile = scan.context.view.profile();
    if profile.label_sets.rows().is_empty() {
        return all_at_once(Vec::new());
    }
    let mut rows = Vec::new();
    for &Sampled { source, id: set } in &scan.context.referred()?.label_sets {
        for label in profile.labels(set) {
            let own = SetLabel { set, label: label.clone(), printed: label.value.to_string() };
            rows.push(Row { owner: Owner::input(source), own });
        }
    }
    all_at_once(rows)
}

fn labels() -> Definition<SetLabel> {
    Definition::new("labels", "A label of the samples that have a `labels_id`", read_labels)
        .sized(|profile| profile.label_sets.rows().len())
        .integer("labels_id", Unique, |row, _| Cell::id(row.own.set.0))
        .text("key", Few, |row, _| Cell::Text(&row.own.label.key))
        .text("value", Many, |row, _| Cell::Text(&row.own.printed))
        .integer("number", Unique, |row, _| match row.own.label.value {
            LabelValue::Number { value, .. } => Cell::Integer(value),
            LabelValue::Text(_) => Cell::Null,
        })
}

struct Member {
    stack: StackId,
    depth: u32,
    frame: u32,
}

fn read_stacks(scan: Scan) -> io::Result<Reader<Member>> {
    let stacks = scan.context.stacks()?.clone();
    let mut unread = scan.context.referred()?.stacks.clone().into_iter();
    Ok(Box::new(move || {
        let mut rows = Vec::new();
        while rows.len() < MAX_BATCH_ROWS
            && let Some(Sampled { source, id: stack }) = unread.next()
        {
            for (depth, frame) in (0..).zip(stacks.frames_of(stack.index())) {
                rows.push(Row { owner: Owner::input(source), own: Member { stack, depth, frame: frame as u32 } });
            }
        }
        Ok(rows)
    }))
}

fn stacks() -> Definition<Member> {
    const USUAL_DEPTH: usize = 20;
    Definition::new("stacks", "A frame of a stack. The innermost has depth 0", read_stacks)
        .sized(|profile| profile.stacks.parents().len().min(profile.samples.len()) * USUAL_DEPTH)
        .integer("stack_id", Unique, |row, _| Cell::id(row.own.stack.0))
        .integer("depth", Few, |row, _| Cell::integer(row.own.depth))
        .integer("frame_id", Unique, |row, _| Cell::id(row.own.frame))
}

struct UsedFrame {
    id: u32,
    stacks: Arc<NamedStacks>,
}

impl UsedFrame {
    fn frame(&self) -> &Frame {
        &self.stacks.stacks.frames[self.id as usize]
    }
}

fn read_frames(scan: Scan) -> io::Result<Reader<UsedFrame>> {
    let stacks = scan.context.stacks()?;
    let tree = &stacks.stacks.tree;
    // The last input for which each was seen. A node's callers were seen with it.
    let mut nodes = vec![SourceId::NONE; tree.parents().len()];
    let mut frames = vec![SourceId::NONE; stacks.stacks.frames.len()];
    let mut rows = Vec::new();
    for &Sampled { source, id: mut node } in &scan.context.referred()?.stacks {
        while node != StackId::NONE && std::mem::replace(&mut nodes[node.index()], source) != source {
            let id = tree.frames()[node.index()];
            if std::mem::replace(&mut frames[id as usize], source) != source {
                rows.push(Row { owner: Owner::input(source), own: UsedFrame { id, stacks: stacks.clone() } });
            }
            node = StackId(tree.parents()[node.index()]);
        }
    }
    all_at_once(rows)
}

fn frames() -> Definition<UsedFrame> {
    Definition::new("frames", "A line of a function", read_frames)
        .sized(|profile| profile.locations.rows().len())
        .integer("frame_id", Unique, |row, _| Cell::id(row.own.id))
        .text("function", Many, |row, _| row.own.stacks.string(row.own.frame().name))
        .text("module", Many, |row, _| Cell::known(&row.own.stacks.module(row.own.frame()).name))
        .text("build_id", Many, |row, _| Cell::known(row.own.stacks.build_id(row.own.frame())))
        .text("kind", Few, |row, _| Cell::Text(row.own.stacks.module(row.own.frame()).kind.name()))
        .text("file", Many, |row, _| row.own.stacks.string(row.own.frame().file))
        .integer("line", Many, |row, _| match row.own.frame().line {
            0 => Cell::Null,
            line => Cell::integer(line),
        })
        .boolean("inlined", |row, _| Cell::integer(row.own.frame().inlined))
}

pub(crate) fn tables() -> Vec<Arc<dyn Table>> {
    vec![samples().finish(), labels().finish(), stacks().finish(), frames().finish()]
}
