//! The filters on threads and times, worked out for one profile.

use crate::{
    Filter,
    owners::{Owner, Owners},
    windows::{Unmatched, Windows},
};
use std::io;
use tracehost_model::{Id, Profile, Source, SourceId, Span, Thread, ThreadId, Time};

/// The times that pass of each input.
struct BySource {
    spans: Vec<Option<Span>>,
    /// The input of each thread and stand-in.
    of_thread: Vec<SourceId>,
}

pub(crate) struct Selection {
    pub owners: Owners,
    /// By thread or stand-in. Empty if all pass.
    threads: Vec<bool>,
    /// The range that passes, of any input.
    time: Option<Span>,
    /// Set if the inputs differ.
    by_source: Option<BySource>,
    windows: Option<Windows>,
    keeps_all: bool,
}

/// The part of a stretch, or the moment, that lies in a range. The range's end is no part of it.
#[inline]
fn clip(span: Span, range: Span) -> Option<Span> {
    let only_touches = span.start < span.end && span.end == range.start;
    if only_touches || span.start >= range.end {
        return None;
    }
    span.intersection(range)
}

impl Selection {
    /// `is_dropped` tells the threads that do not pass, whatever the filter says.
    pub fn new(profile: &Profile, filter: &Filter, is_dropped: impl Fn(&Thread) -> bool) -> io::Result<Self> {
        let keeps = |thread: &Thread| filter.keeps_thread(thread) && !is_dropped(thread);
        let mut threads: Vec<bool> = profile.threads.rows().iter().map(keeps).collect();
        let owners = Owners::of(profile);
        let keeps_owner = |owner: &Owner| match profile.threads.rows().get(owner.member.index()) {
            Some(member) => filter.keeps_process_of(member) && keeps(member),
            None => !filter.chooses_threads(),
        };
        threads.extend(owners.others.iter().map(keeps_owner));
        if !threads.contains(&false) {
            threads.clear();
        }
        let span_of = |source: &Source| match filter.time.zip(source.time_range) {
            Some((wanted, recorded)) => wanted.within(recorded),
            None => Some(Span::ALL),
        };
        let spans: Vec<Option<Span>> = profile.sources.iter().map(span_of).collect();
        let time = spans.iter().flatten().copied().reduce(Span::union);
        let by_source = spans.iter().any(|span| *span != spans[0]).then(|| {
            let own = profile.threads.rows().iter().map(|thread| thread.source);
            BySource { of_thread: own.chain(owners.others.iter().map(|owner| owner.source)).collect(), spans }
        });
        let windows = if filter.slices.is_empty() { None } else { Some(Windows::of_slices(profile, &owners, filter)?) };
        let mut selection = Self { owners, threads, time, by_source, windows, keeps_all: false };
        selection.keeps_all = selection.threads.is_empty() && selection.keeps_all_times();
        Ok(selection)
    }

    /// Whether a thread that passes does so at every time.
    pub fn keeps_all_times(&self) -> bool {
        self.time == Some(Span::ALL) && self.by_source.is_none() && self.windows.is_none()
    }

    /// Whether every thread and every time passes.
    pub fn keeps_all(&self) -> bool {
        self.keeps_all
    }

    /// Whether rows of this thread pass. Rows of no thread always do.
    #[inline]
    pub fn keeps_thread(&self, thread: ThreadId) -> bool {
        self.threads.get(thread.index()).is_none_or(|keep| *keep)
    }

    /// The names of `--slice` that keep nothing.
    pub fn unmatched_slices(&self) -> &[Unmatched] {
        self.windows.as_ref().map_or(&[], |windows| &windows.unmatched)
    }

    /// The part of a recording's times that passes, without regard to threads or to the gaps between slices.
    pub fn bounds(&self, recorded: Span) -> Option<Span> {
        let passing = self.time?.intersection(recorded)?;
        match &self.windows {
            Some(windows) => passing.intersection(windows.bounds()?),
            None => Some(passing),
        }
    }

    /// The parts that pass of a stretch of one thread's time.
    #[inline]
    pub fn pieces(&self, thread: ThreadId, span: Span) -> impl Iterator<Item = Span> {
        let source = self.by_source.as_ref().and_then(|by_source| by_source.of_thread.get(thread.index()));
        self.pieces_in(source.copied().unwrap_or(SourceId::NONE), thread, span)
    }

    /// The same for a row of an input that may be of no thread.
    #[inline]
    pub fn pieces_in(&self, source: SourceId, thread: ThreadId, span: Span) -> impl Iterator<Item = Span> {
        let clipped = if self.keeps_all { Some(span) } else { self.clip_in(source, thread, span) };
        let windows = match (clipped, &self.windows) {
            (None, _) => &[][..],
            (Some(_), None) => &[Span::ALL],
            (Some(clipped), Some(windows)) => windows.within(thread, clipped),
        };
        let clipped = clipped.unwrap_or(span);
        windows.iter().map(move |window| Span::new(clipped.start.max(window.start), clipped.end.min(window.end)))
    }

    fn clip_in(&self, source: SourceId, thread: ThreadId, span: Span) -> Option<Span> {
        let own = self.by_source.as_ref().and_then(|by_source| by_source.spans.get(source.index()));
        let range = own.copied().unwrap_or(self.time)?;
        if self.keeps_thread(thread) { clip(span, range) } else { None }
    }

    /// Whether something that a thread did at one moment passes.
    #[inline]
    pub fn keeps_moment(&self, thread: ThreadId, time: Time) -> bool {
        self.pieces(thread, Span::at(time)).next().is_some()
    }
}
