//! Slices, their arguments, and the flows between them.

use super::{Size, Values, fill};
use crate::{
    View,
    sources::{holds_command_line, outermost_key},
};
use std::{collections::BTreeSet, io, sync::Arc};
use tracehost_model::{self as model, BlobReader, Id, Order, Slice, Span, SpoolReader, StackId, UNFINISHED, Value};

/// Slices by column.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct Slices {
    pub start: Vec<u64>,
    pub end: Vec<u64>,
    pub track: Vec<u32>,
    pub name: Vec<String>,
}

/// Reads slices.
pub struct SliceReader {
    view: Arc<View>,
    rows: SpoolReader<Slice>,
    texts: BlobReader,
    last_batch: Vec<Slice>,
}

impl SliceReader {
    /// From the first on.
    pub fn new(view: Arc<View>, order: Order) -> io::Result<Self> {
        let rows = view.profile().timeline.slices.read_without(order, &view.left_out(|part| &part.slices))?;
        Ok(Self { view, rows, texts: BlobReader::default(), last_batch: Vec::new() })
    }

    /// The next ones, cut to what passes.
    pub fn next_batch(&mut self) -> io::Result<Slices> {
        let view = &self.view;
        let timeline = &view.profile().timeline;
        let mut slices = Slices::default();
        let mut bytes = 0;
        self.last_batch.clear();
        fill(&mut self.rows, |slice| {
            if let Some(span) = view.clip_on(slice.track, slice.span()) {
                let name = timeline.slice_name(&slice, &mut self.texts)?;
                bytes += name.len();
                slices.start.push(view.time(span.start));
                slices.end.push(view.time(span.end));
                slices.track.push(slice.track.0);
                slices.name.push(String::from_utf8_lossy(name).into());
                self.last_batch.push(slice);
            }
            Ok(Size { rows: self.last_batch.len(), bytes })
        })?;
        Ok(slices)
    }

    /// What flows know the last batch's slices by.
    pub fn ids(&self) -> Vec<u32> {
        self.last_batch.iter().map(|slice| slice.id.0).collect()
    }

    /// For each of the last batch's slices, whether its end is not in the recording.
    pub fn unfinished(&mut self) -> io::Result<Vec<bool>> {
        let timeline = &self.view.profile().timeline;
        let mut marks = vec![false; self.last_batch.len()];
        for (slice, mark) in self.last_batch.iter().zip(&mut marks) {
            timeline.slice_arguments(slice, &mut self.texts, |key, value| {
                *mark |= key == UNFINISHED && value == Value::Bool(true);
            })?;
        }
        Ok(marks)
    }

    /// For each of the last batch's slices, the stack that it began on, as an id among the view's. It may be none.
    pub fn stacks(&mut self) -> io::Result<Vec<StackId>> {
        let mut stacks = Vec::with_capacity(self.last_batch.len());
        for slice in &self.last_batch {
            let raw = self.view.profile().timeline.slice_stack(slice, &mut self.texts)?;
            stacks.push(if raw == StackId::NONE { raw } else { self.view.stacks()?.of_raw[raw.index()] });
        }
        Ok(stacks)
    }

    /// Shows `visit` the arguments of one of the last batch's slices. Unless the user asked for command lines, an argument
    /// that holds one anywhere inside it is left out whole.
    pub fn visit_arguments(&mut self, row: usize, mut visit: impl FnMut(&str, Value)) -> io::Result<()> {
        let timeline = &self.view.profile().timeline;
        let slice = &self.last_batch[row];
        let mut hidden = BTreeSet::new();
        if !self.view.options.with_arguments {
            timeline.slice_arguments(slice, &mut self.texts, |key, value| {
                if holds_command_line(key, value) {
                    hidden.insert(outermost_key(key).to_string());
                }
            })?;
        }
        timeline.slice_arguments(slice, &mut self.texts, |key, value| {
            if hidden.is_empty() || !hidden.contains(outermost_key(key)) {
                visit(key, value);
            }
        })
    }

    /// The arguments of the last batch's slices.
    pub fn arguments(&mut self) -> io::Result<Values> {
        let mut values = Values::default();
        for row in 0..self.last_batch.len() {
            values.begin_row();
            self.visit_arguments(row, |key, value| values.push(key, value))?;
        }
        Ok(values)
    }

    /// The same as text: each one's row, key and value.
    pub fn printed_arguments(&mut self) -> io::Result<Vec<(u32, String, String)>> {
        let mut printed = Vec::new();
        for row in 0..self.last_batch.len() {
            self.visit_arguments(row, |key, value| printed.push((row as u32, key.into(), value.to_string())))?;
        }
        Ok(printed)
    }
}

/// One side of a flow.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct FlowEnd {
    pub slice: u32,
    pub track: u32,
    pub start: u64,
}

/// One slice led to another.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct Flow {
    pub cause: FlowEnd,
    pub effect: FlowEnd,
}

/// Reads the flows between slices whose starts pass.
pub struct FlowReader {
    view: Arc<View>,
    rows: SpoolReader<model::Flow>,
}

impl FlowReader {
    /// From the first on.
    pub fn new(view: Arc<View>) -> io::Result<Self> {
        let rows = view.profile().timeline.flows.read_without(Order::Time, &view.left_out(|part| &part.flows))?;
        Ok(Self { view, rows })
    }

    /// The next ones.
    pub fn next_batch(&mut self) -> io::Result<Vec<Flow>> {
        let view = &self.view;
        let passing = |end: model::FlowEnd| {
            view.clip_on(end.track, Span::at(end.start))?;
            Some(FlowEnd { slice: end.slice.0, track: end.track.0, start: view.time(end.start) })
        };
        let mut flows = Vec::new();
        fill(&mut self.rows, |flow| {
            flows.extend(passing(flow.from).zip(passing(flow.to)).map(|(cause, effect)| Flow { cause, effect }));
            Ok(Size::of_rows(flows.len()))
        })?;
        Ok(flows)
    }
}
