//! The only way into the model, for readers and decoders alike.
//!
//! Each concern has a tracker of its own, whose methods are events of the domain: [`tasks`], [`threads`],
//! [`processes`], [`command_lines`], [`clocks`], [`scheduling`], [`tracks`], [`calls`], [`flows`] and
//! [`stacks`]. A decoder reaches them through [`intake`]. An input is a *source*, and each of its files a *part*. The
//! parts of a source share its threads and clocks. Times are on the source's main clock: see [`Builder::clock`].

mod calls;
mod clocks;
mod command_lines;
mod decoded_stacks;
mod flows;
pub mod intake;
mod losses;
mod packed_slices;
mod processes;
mod scheduling;
mod stacks;
mod tasks;
#[cfg(test)]
mod tests;
mod threads;
mod tracks;

use crate::{
    EventSource, Finding, FindingKind, Id, KindId, Part, ProcessorTrace, Profile, Source, SourceId, Span, Time,
};
pub use calls::{FunctionCall, FunctionEntry, FunctionExit, Lane, Phase, SliceEvent, UNFINISHED};
pub use clocks::ClockMap;
pub use flows::{FlowBinding, FlowRole, FlowStep};
pub use stacks::TRUNCATED;
pub use tasks::Origin;
pub use threads::{COMM_LENGTH, NameSource, ThreadHistory, is_shortened};
pub use tracks::Owner;

/// Makes a [`Profile`].
#[derive(Default)]
pub struct Builder {
    profile: Profile,
    tasks: tasks::Tracker,
    threads: threads::Tracker,
    processes: processes::Tracker,
    command_lines: command_lines::Tracker,
    clocks: clocks::Tracker,
    scheduling: scheduling::Tracker,
    tracks: tracks::Tracker,
    calls: calls::Tracker,
    flows: flows::Tracker,
    stacks: stacks::Tracker,
    decoded_stacks: decoded_stacks::Tracker,
    /// The current part's first trace, and its times.
    first_trace_of_part: usize,
    part_times: Option<Span>,
    /// How many slices have begun.
    slice_count: u32,
    /// How many parts have ended.
    part_number: u32,
    /// How many trace events of each kind there were before the current source, and before the current part.
    counts_before_source: Vec<u64>,
    counts_before_part: Vec<u64>,
    /// What had been read before the current part.
    before_part: losses::Totals,
}

impl Builder {
    /// Starts an input, and ends the one before. It comes before any other call.
    pub fn begin_source(&mut self, name: &str) -> SourceId {
        self.end_source();
        let id = SourceId::at(self.profile.sources.len());
        self.profile.sources.push(Source::new(id, name));
        id
    }

    fn end_source(&mut self) {
        if self.profile.sources.is_empty() {
            return;
        }
        self.end_part();
        self.source().end();
        self.settle_tracks();
        self.settle_threads();
        self.command_lines = command_lines::Tracker::default();
        self.end_clocks_of_source();
        self.scheduling = scheduling::Tracker::default();
        self.stacks.end_source();
        self.counts_before_source.clone_from(&self.profile.timeline.kind_counts);
    }

    /// The current input.
    pub fn source_id(&self) -> SourceId {
        SourceId::at(self.profile.sources.len() - 1)
    }

    /// The current input, to add facts and counts to.
    pub fn source(&mut self) -> &mut Source {
        let id = self.source_id();
        &mut self.profile.sources[id.index()]
    }

    /// What has been built so far.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// A file has been read. Whatever is still open ends with its last row. Gives the rows that came from it.
    pub fn end_part(&mut self) -> Part {
        self.end_scheduling();
        let paired = self.end_calls();
        let slices = self.profile.timeline.slices.end_part();
        if let Err(error) = paired.and_then(|()| self.join_flows(&slices)) {
            self.source().add(Finding::new(FindingKind::ReadFailure, error.to_string()));
        }
        self.end_decoded_stacks();
        self.report_clock_of_part();
        self.weigh_losses_of_part();
        if let Some(times) = self.part_times.take() {
            times.widen(&mut self.profile.time_range);
            times.widen(&mut self.source().time_range);
        }
        self.start_clock_of_part();
        self.part_number += 1;
        let timeline = &mut self.profile.timeline;
        self.counts_before_part.clone_from(&timeline.kind_counts);
        let traces = self.first_trace_of_part..timeline.traces.len();
        self.first_trace_of_part = traces.end;
        Part {
            samples: self.profile.samples.end_part(),
            runs: timeline.runs.end_part(),
            slices,
            flows: timeline.flows.end_part(),
            counters: timeline.counters.end_part(),
            logs: timeline.logs.end_part(),
            traces,
        }
    }

    /// Widens the recording's time range to hold `time`, if that is known.
    #[inline]
    pub fn cover(&mut self, time: Time) {
        if time != Time::UNKNOWN {
            Span::at(time).widen(&mut self.part_times);
        }
    }

    /// The last time of the current file so far. Unknown if it has none.
    pub fn last_time(&self) -> Time {
        self.part_times.map_or(Time::UNKNOWN, |times| times.end)
    }

    /// The id of a kind of trace event.
    pub fn event_kind(&mut self, name: &str) -> KindId {
        let timeline = &mut self.profile.timeline;
        let kind = timeline.kinds.intern(name);
        timeline.kind_counts.resize(timeline.kinds.rows().len(), 0);
        kind
    }

    /// Whether an earlier file of this input had trace events of this name.
    pub fn has_events_already(&self, name: &str) -> bool {
        let Some(kind) = self.profile.timeline.kinds.find(name) else { return false };
        let count = |counts: &[u64]| counts.get(kind.index()).copied().unwrap_or(0);
        count(&self.counts_before_part) > count(&self.counts_before_source)
    }

    /// A trace event happened.
    #[inline]
    pub fn count_event(&mut self, kind: KindId, time: Time) {
        self.profile.timeline.kind_counts[kind.index()] += 1;
        self.cover(time);
    }

    /// Says how to read the counted events again.
    pub fn add_trace(&mut self, trace: Box<dyn EventSource>) {
        self.profile.timeline.traces.push(trace);
    }

    /// Adds a hardware instruction trace.
    pub fn add_processor_trace(&mut self, trace: ProcessorTrace) {
        self.profile.processor_traces.push(trace);
    }

    /// Ends the last input.
    pub fn finish(mut self) -> Profile {
        self.end_source();
        self.profile.stacks.finish();
        self.profile.samples.shrink();
        let timeline = &mut self.profile.timeline;
        timeline.runs.shrink();
        timeline.slices.shrink();
        timeline.flows.shrink();
        timeline.counters.shrink();
        timeline.logs.shrink();
        self.profile
    }
}
