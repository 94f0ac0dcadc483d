//! Which samples pass, and with how much of their weight.

use super::Choice;
use crate::{View, derived::DerivedEvent, selection::Selection};
use std::{io, ops::Range};
use tracehost_model::{EventId, Id, Sample, Span, Spool, Time};

/// The filters on samples, beside those on threads and times.
pub(super) struct Sieve {
    /// By stack. Empty if all pass.
    stacks: Vec<bool>,
    /// By set of labels, if only some pass.
    label_sets: Option<Vec<bool>>,
    /// By thread: whether it is left out of wall-clock time. Empty if none is.
    idle_threads: Vec<bool>,
    /// How many threads that is, whatever their names.
    pub idle_count: usize,
    /// Whether there are no filters at all.
    passes_all: bool,
    wall: EventId,
    /// By recorded event: whether its samples are of moments.
    is_of_moments: Vec<bool>,
}

impl Sieve {
    pub fn new(view: &View, choice: &Choice) -> io::Result<Self> {
        let profile = view.profile();
        let narrowing = &view.options.narrowing;
        let filter = &view.options.filter;
        let wall = DerivedEvent::Wall.id(profile);
        let sets_idle_aside = choice.names.is_empty() && choice.has(wall) && !view.request.keeps_idle_threads;
        let idle = if sets_idle_aside { view.subject.idle_tasks(&view.options)? } else { None };
        let stacks = if narrowing.drops_samples() {
            narrowing.kept_stacks(&view.raw_stacks(choice.extent)?)?
        } else {
            Vec::new()
        };
        let sets = profile.label_sets.rows();
        Ok(Self {
            passes_all: stacks.is_empty() && filter.labels.is_empty() && idle.is_none() && view.selection.keeps_all(),
            stacks,
            label_sets: (!filter.labels.is_empty()).then(|| sets.iter().map(|set| filter.keeps_labels(set)).collect()),
            idle_threads: idle.map_or(Vec::new(), |idle| {
                profile.threads.rows().iter().map(|thread| idle.contains(&thread.task)).collect()
            }),
            idle_count: idle.map_or(0, |idle| idle.len()),
            wall,
            is_of_moments: profile.events.rows().iter().map(|event| !event.has_length).collect(),
        })
    }

    pub fn is_idle(&self, sample: &Sample) -> bool {
        sample.event == self.wall && self.idle_threads.get(sample.thread.index()) == Some(&true)
    }

    /// A sample's period, if it passes. Of one that stands for a stretch of time, only the part that passes counts.
    #[inline]
    pub fn period(&self, selection: &Selection, sample: &Sample) -> Option<f64> {
        if self.passes_all { Some(sample.weight) } else { self.filtered_period(selection, sample) }
    }

    fn filtered_period(&self, selection: &Selection, sample: &Sample) -> Option<f64> {
        let has_labels = self.label_sets.as_ref().is_none_or(|sets| sets.get(sample.labels.index()) == Some(&true));
        if !has_labels || self.is_idle(sample) || self.stacks.get(sample.stack.index()) == Some(&false) {
            return None;
        }
        let Some(stretch) = self.stretch(sample) else {
            return selection.keeps_moment(sample.thread, sample.time).then_some(sample.weight);
        };
        let length: u64 = selection.pieces(sample.thread, stretch).map(Span::length).sum();
        (length > 0).then_some(length as f64)
    }

    #[inline]
    pub fn has_length(&self, sample: &Sample) -> bool {
        self.is_of_moments.get(sample.event.index()) != Some(&true)
    }

    /// The time that a sample stands for, unless it is of a moment.
    #[inline]
    fn stretch(&self, sample: &Sample) -> Option<Span> {
        if !self.has_length(sample) {
            return None;
        }
        let start = sample.time.known()?;
        Some(Span::new(start, start.after(sample.weight as u64)))
    }

    /// When the part of a sample that passes starts.
    #[inline]
    pub fn start(&self, selection: &Selection, sample: &Sample) -> Time {
        if self.passes_all {
            return sample.time;
        }
        let first = self.stretch(sample).and_then(|stretch| selection.pieces(sample.thread, stretch).next());
        first.map_or(sample.time, |piece| piece.start)
    }
}

/// Where samples are kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Store {
    Recorded,
    Waits,
    Slices,
}

impl Store {
    /// Those that hold any of `events`.
    pub fn of(view: &View, events: impl Iterator<Item = EventId>) -> Vec<Self> {
        let profile = view.profile();
        let store = |event: EventId| match event {
            _ if event.index() < profile.events.rows().len() => Self::Recorded,
            _ if event == DerivedEvent::Slices.id(profile) => Self::Slices,
            _ => Self::Waits,
        };
        let used: Vec<Self> = events.map(store).collect();
        [Self::Recorded, Self::Waits, Self::Slices].into_iter().filter(|store| used.contains(store)).collect()
    }

    /// The positions of the rows that the exporter has left out.
    pub fn left_out(self, view: &View) -> Vec<Range<usize>> {
        if self == Self::Recorded { view.left_out(|part| &part.samples) } else { Vec::new() }
    }

    /// Shows `visit` its other rows, a few thousand at a time.
    pub fn for_each_block(self, view: &View, visit: impl FnMut(&[Sample])) -> io::Result<()> {
        self.samples(view)?.for_each_block_without(&self.left_out(view), visit)
    }

    pub fn samples(self, view: &View) -> io::Result<&Spool<Sample>> {
        let profile = view.profile();
        let derived = view.subject.recorded.derived();
        Ok(match self {
            Self::Recorded => &profile.samples,
            Self::Waits => &derived.waits(profile)?.samples,
            Self::Slices => &derived.slices(profile)?.samples,
        })
    }
}
