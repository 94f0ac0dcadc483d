//! A view, and its tables of inputs, threads and modules.

use crate::{
    Detail, Options, Recorded, Request, Stacks, cached,
    derived::{self, Extent},
    repeats::{self, Repeats},
    samples::Shown,
    selection::Selection,
    stacks::{self, RawStacks},
    unmatched,
};
use foldhash::HashSet;
use std::{
    borrow::Cow,
    io,
    ops::Range,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};
use tracehost_model::{
    Finding, Id, Module, Part, Profile, SAMPLES_FOR_SHARES, SourceId, Span, StringId, Table, TaskId, Thread, ThreadId,
    Time, TrackId,
};

/// A recording's times count from a whole multiple of this, if they cannot count from zero.
const ORIGIN_STEP: i64 = 1_000_000;

/// What one exporter's views are of, and what they have found.
pub struct Subject {
    pub(crate) recorded: Arc<dyn Recorded>,
    /// What the user said to it.
    pub options: Options,
    /// Its name.
    pub(crate) exporter: String,
    /// Whether it has nothing to write but samples, so that a trace's slices stand in for them.
    needs_samples: bool,
    /// Whether it writes slices as they are, so that none is left out for being in no stack.
    pub(crate) writes_timeline: bool,
    findings: Mutex<Vec<Finding>>,
}

impl Subject {
    /// For an exporter that also writes other things than samples.
    pub fn new(recorded: Arc<dyn Recorded>, options: Options, exporter: &str) -> Self {
        let exporter = exporter.into();
        Self { recorded, options, exporter, needs_samples: false, writes_timeline: false, findings: Mutex::default() }
    }

    /// For one that writes only samples.
    pub fn needing_samples(self) -> Self {
        Self { needs_samples: true, ..self }
    }

    /// For one that writes a timeline.
    pub fn writing_timeline(self) -> Self {
        Self { writes_timeline: true, ..self }
    }

    pub(crate) fn add_findings(&self, findings: &[Finding]) {
        let mut all = self.findings.lock().unwrap_or_else(PoisonError::into_inner);
        for finding in findings {
            if !all.contains(finding) {
                all.push(finding.clone());
            }
        }
    }

    /// The views' own findings so far, each once.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// A thread, with what a view knows of it.
pub struct ShownThread<'a> {
    /// Its row.
    pub thread: Cow<'a, Thread>,
    /// Which run of its input's command it counts for.
    pub run: Option<usize>,
    /// Whether it slept throughout. That is known only where wall-clock time is shown.
    pub is_idle: bool,
}

/// The command lines of a view's processes.
pub struct CommandLines {
    /// By thread, an index into `lines`, or none.
    pub of_thread: Vec<u32>,
    /// Each once.
    pub lines: Vec<String>,
}

/// What the user asked to see, in the shape that one exporter wants.
pub struct View {
    pub(crate) subject: Arc<Subject>,
    /// The user's, unless the request drops their filters.
    pub(crate) options: Options,
    pub(crate) request: Request,
    pub(crate) selection: Selection,
    /// By input.
    pub(crate) repeats: Vec<Repeats>,
    /// What is amiss with the user's filters.
    pub(crate) unmatched: Vec<Finding>,
    /// What the choice of the command or its baseline leaves out.
    sides: Option<Finding>,
    origin: Time,
    shown: OnceLock<Shown>,
    stacks: OnceLock<Arc<Stacks>>,
    pub(crate) event_counts: OnceLock<Vec<u64>>,
}

/// The plugin API's times are unsigned, and 0 is no time.
fn origin_of(times: Option<Span>) -> Time {
    match times {
        Some(times) if times.start < Time::ZERO => {
            Time::from_nanos((times.start.nanos() - 1).div_euclid(ORIGIN_STEP) * ORIGIN_STEP)
        }
        _ => Time::ZERO,
    }
}

impl View {
    /// Works out which threads and times pass. Samples are not looked at until they are asked for.
    pub fn open(subject: &Arc<Subject>, mut request: Request) -> io::Result<Self> {
        let profile = subject.recorded.profile();
        let options = if request.is_unfiltered { subject.options.unfiltered() } else { subject.options.clone() };
        request.or_slices |= subject.needs_samples;
        request.verbatim |= options.verbatim;
        let idle = if request.drops_idle_threads { subject.idle_tasks(&options)? } else { None };
        let is_dropped = |thread: &Thread| {
            idle.is_some_and(|idle| idle.contains(&thread.task))
                || repeats::is_of_other_side(profile, thread, &options, &request)
        };
        let mut view = Self {
            selection: Selection::new(profile, &options.filter, is_dropped)?,
            sides: repeats::describe_sides(profile, &options, &request),
            subject: subject.clone(),
            options,
            request,
            repeats: profile.sources.iter().map(Repeats::of).collect(),
            unmatched: Vec::new(),
            origin: origin_of(profile.time_range),
            shown: OnceLock::new(),
            stacks: OnceLock::new(),
            event_counts: OnceLock::new(),
        };
        // One that only gives context may lack the very frames that the user's options are for.
        if !view.request.is_unfiltered {
            view.unmatched = unmatched::find(&view)?;
        }
        subject.add_findings(&view.unmatched);
        subject.add_findings(view.sides.as_slice());
        Ok(view)
    }

    /// The tables that it is of.
    pub fn profile(&self) -> &Profile {
        self.subject.recorded.profile()
    }

    /// The user's options, as far as they hold.
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn shown(&self) -> io::Result<&Shown> {
        cached(&self.shown, || {
            let shown = Shown::choose(self)?;
            self.subject.add_findings(&shown.findings);
            Ok(shown)
        })
    }

    pub(crate) fn raw_stacks(&self, extent: Extent) -> io::Result<RawStacks<'_>> {
        RawStacks::new(&*self.subject.recorded, extent, &self.request)
    }

    pub(crate) fn build_stacks(&self, detail: Detail) -> io::Result<Stacks> {
        Stacks::build(&self.raw_stacks(self.shown()?.extent)?, detail, &self.options.narrowing)
    }

    /// Every stack, named and narrowed.
    pub fn stacks(&self) -> io::Result<&Arc<Stacks>> {
        cached(&self.stacks, || Ok(self.build_stacks(self.request.detail)?.into()))
    }

    /// The recording's own time at which the view's times are 0.
    pub fn time_origin(&self) -> i64 {
        self.origin.nanos()
    }

    /// A time as the view gives it. An unknown one is 0.
    #[inline]
    pub fn time(&self, time: Time) -> u64 {
        time.since(self.origin)
    }

    /// The first and last time that pass.
    pub fn time_range(&self) -> Option<(u64, u64)> {
        let span = self.selection.bounds(self.profile().time_range?)?;
        Some((self.time(span.start), self.time(span.end)))
    }

    /// The stretches of an input's time that pass for one of its threads, or with no thread, for any.
    pub fn passing_times(&self, source: SourceId, thread: ThreadId) -> Vec<(u64, u64)> {
        let recorded = self.profile().sources.get(source.index()).and_then(|source| source.time_range);
        let pieces = recorded.into_iter().flat_map(|recorded| self.selection.pieces_in(source, thread, recorded));
        pieces.map(|piece| (self.time(piece.start), self.time(piece.end))).collect()
    }

    /// By track: whether a slice that lies within another there is a part of it.
    pub fn nesting_tracks(&self) -> Vec<bool> {
        self.profile().timeline.tracks.rows().iter().map(|track| track.kind.nests()).collect()
    }

    /// By track: whether the filters keep its owner, so that its slices count in sums.
    pub fn counted_tracks(&self) -> Vec<bool> {
        let tracks = (0..self.profile().timeline.tracks.rows().len()).map(TrackId::at);
        tracks.map(|track| self.selection.keeps_thread(self.selection.owners.of_track(track))).collect()
    }

    /// The profile's threads, and then any that stand in for the owners of slices.
    pub(crate) fn thread_rows(&self) -> io::Result<impl Iterator<Item = Cow<'_, Thread>>> {
        let profile = self.profile();
        let stand_ins = if self.shown()?.extent.slices { self.selection.owners.stand_ins(profile) } else { Vec::new() };
        Ok(profile.threads.rows().iter().map(Cow::Borrowed).chain(stand_ins.into_iter().map(Cow::Owned)))
    }

    /// Every thread, whether or not it passes.
    pub fn threads(&self) -> io::Result<impl Iterator<Item = ShownThread<'_>>> {
        let derived = self.subject.recorded.derived();
        let idle = if self.shown()?.has_waits() { Some(&derived.waits(self.profile())?.idle_tasks) } else { None };
        Ok(self.thread_rows()?.map(move |thread| ShownThread {
            run: self.run_of(&thread),
            is_idle: idle.is_some_and(|idle| idle.contains(&thread.task)),
            thread,
        }))
    }

    /// The profile's threads, and then all that stand in for the owners of slices. No sample is read for them.
    pub fn threads_and_stand_ins(&self) -> Vec<Thread> {
        [self.profile().threads.rows(), &self.selection.owners.stand_ins(self.profile())].concat()
    }

    /// Whether the filters keep a thread.
    pub fn keeps_thread(&self, thread: ThreadId) -> bool {
        self.selection.keeps_thread(thread)
    }

    /// Which run of its input's command a thread counts for.
    pub fn run_of(&self, thread: &Thread) -> Option<usize> {
        self.repeats[thread.source.index()].run_of(thread)
    }

    /// Their processes' command lines.
    pub fn command_lines(&self) -> CommandLines {
        let mut lines = Table::<StringId, String>::default();
        let mut of_thread = Vec::new();
        for thread in self.threads_and_stand_ins() {
            let StringId(id) = thread.command_line.as_deref().map_or(StringId::NONE, |line| lines.intern(line));
            of_thread.push(id);
        }
        CommandLines { of_thread, lines: lines.rows().to_vec() }
    }

    /// The profile's modules, and then those of the frames that the view adds.
    pub fn modules(&self) -> impl Iterator<Item = Cow<'_, Module>> {
        let own = self.profile().modules.iter().map(Cow::Borrowed);
        own.chain(stacks::added_modules(self.profile(), &self.options.narrowing).into_iter().map(Cow::Owned))
    }

    /// The positions in one table of the rows that the exporter has left out.
    pub(crate) fn left_out(&self, table: fn(&Part) -> &Range<usize>) -> Vec<Range<usize>> {
        self.request.left_out.iter().map(|part| table(part).clone()).collect()
    }

    /// Those of the inputs, of their symbols, and of this view.
    pub fn findings(&self) -> io::Result<Vec<Finding>> {
        let mut findings: Vec<Finding> =
            self.profile().sources.iter().flat_map(|source| source.findings.clone()).collect();
        findings.extend(self.findings_of_names()?);
        findings.extend_from_slice(&self.unmatched);
        findings.extend_from_slice(self.sides.as_slice());
        findings.extend_from_slice(&self.shown()?.findings);
        Ok(findings)
    }

    /// What could not be named, with its share of the samples that pass.
    pub fn findings_of_names(&self) -> io::Result<Vec<Finding>> {
        let profile = self.profile();
        if profile.sample_count == 0 {
            return Ok(Vec::new());
        }
        let findings = &self.subject.recorded.names().findings;
        if findings.is_empty() || !self.options.is_filtered() {
            return Ok(findings.of_all(profile));
        }
        let mut findings = findings.of_samples(profile, &self.shown()?.some_passing(self, SAMPLES_FOR_SHARES)?);
        findings.retain(|finding| finding.share != Some(0.0));
        Ok(findings)
    }
}

impl Subject {
    /// The threads that slept throughout, if there are any and the user's own choice of threads does not stand.
    pub(crate) fn idle_tasks(&self, options: &Options) -> io::Result<Option<&HashSet<TaskId>>> {
        let profile = self.recorded.profile();
        let is_named = options.filter.events.iter().any(|name| derived::is_of_waits(name));
        if options.filter.chooses_threads() || !(is_named || derived::has_sampled_waits(profile)) {
            return Ok(None);
        }
        Ok(Some(&self.recorded.derived().waits(profile)?.idle_tasks).filter(|idle| !idle.is_empty()))
    }
}
