//! What was lost, cut, unnamed or left out of an answer.
//!
//! A finding's kind and share decide how much it matters, and whether its input is whole. Who prints it, and when, is
//! not known here.

use crate::SourceId;

/// A smaller share than this cannot change an answer, and an input that lost no more is whole.
pub const SIGNIFICANT_SHARE: f64 = 0.01;

/// What sort of thing was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FindingKind {
    /// The reading of a file stopped. Outputs are still written, and the run fails. The subject is the error.
    ReadFailure,
    /// An unknown part of a file is missing: it is cut short or damaged, or does not say how much it lost. The subject
    /// is a sentence that says so.
    Damage,
    /// The recording of a capture did not end well. The subject says why.
    IncompleteCapture,
    /// The recorder dropped samples.
    LostSamples,
    /// The recorder dropped trace events, or what may be samples or events.
    LostEvents,
    /// The recorder dropped data that it counts in another unit. The subject is a plural phrase for that. Without a
    /// share, nobody knows how much is missing.
    LostData,
    /// The kernel paused sampling. The count is of the pauses.
    Throttled,
    /// Lines of text were not understood. The subject is the number of the first.
    UnreadLines,
    /// The samples add up to less than the kernel counted. The subject says of what, and why.
    Unsampled,
    /// A recording of samples has none. The subject says why that may be.
    NoSamples,
    /// Stacks did not reach a root. The subject says where most of them end.
    TruncatedStacks,
    /// A file holds things that are not read. The subject is a plural phrase for them.
    Skipped,
    /// A file has a hardware trace, which only an exporter that asks for it sees. The subject is the kind of trace, and
    /// the count its bytes. It has a share if the file has no samples.
    UndecodedTrace,
    /// Something else that puts a recording in doubt, such as a complaint of its recorder. The subject is a sentence.
    Anomaly,
    /// A program's allocations could not be recorded. The subject is a sentence that says which, and why.
    UnseenAllocations,
    /// System calls came faster than their stacks could be recorded.
    MissingStacks,
    /// A trace does not say which table its system calls are of. The subject is a sentence, as for the next two.
    UnknownMachine,
    /// Probes take a large part of the time that they measure. The count is of such functions.
    ProbeOverhead,
    /// Calls are timed only up to a jump to another function.
    TailCalls,
    /// An event of a heap profile says less than its name promises. The subject is a sentence that says which, and how.
    CoarseHeapProfile,
    /// No snapshot connects the clock of a file with that of the others. The subject says what was done about that.
    UnconnectedClock,
    /// A capture is read with another version of the plugin that recorded it. The subject names both.
    OtherDecoderVersion,
    /// A path stood for several files during a recording. The subject is the path.
    ReplacedFile,
    /// A binary was not found, or has no symbols. The subject is its name, as for the next five.
    MissingSymbols,
    /// A binary has symbols for only some of its functions, and the others are named by their addresses. The share is
    /// of the samples that were taken in those themselves, since nearly every stack passes through one of libc's.
    StrippedBinary,
    /// The file that was found for a binary has another build id.
    WrongBuild,
    /// The kernel, or one of its modules, has no symbols.
    MissingKernelSymbols,
    /// A binary's split DWARF was not found, so it lacks inlined functions.
    MissingSplitDwarf,
    /// A binary's file was taken on trust, because no build id was recorded.
    UnverifiedFile,
    /// A program ran code that it had generated, and did not name. The subject is the program.
    UnnamedJitCode,
    /// A filter matches nothing. The subject is a sentence that says so, and what there is.
    UnmatchedFilter,
    /// A filter cannot apply to an input, or is taken in a way that the user may not expect. The subject says how.
    ReinterpretedFilter,
    /// Samples were dropped by their stacks, so shares are of the rest. The subject is `samples`, with the count of
    /// those that are kept, or `time`.
    FilteredStacks,
    /// Events cannot be added up, so only one is shown. The subject is that one, and the count is of the others.
    OtherEvents,
    /// A heap profile's totals are estimates. The subject gives each one's error.
    SamplingError,
    /// `leaked` has no sample. The subject is what was recorded, such as "sampled allocation".
    NoLeaks,
    /// The halves of a hybrid CPU's event are shown as one. The subject is their common name.
    JoinedEvents,
    /// Threads that slept throughout are left out of wall-clock time.
    IdleThreads,
    /// The runs of a `--baseline` are left out.
    BaselineRuns,
    /// Slices that may overlap others are left out of the event `slices`, since they would count the same time again.
    AsyncSlices,
    /// An exporter that reads weights as whole positive numbers was given samples whose weights are not.
    RoundedWeights,
}

impl FindingKind {
    /// The name that plugins see.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadFailure => "read-failure",
            Self::Damage => "damage",
            Self::IncompleteCapture => "incomplete-capture",
            Self::LostSamples => "lost-samples",
            Self::LostEvents => "lost-events",
            Self::LostData => "lost-data",
            Self::Throttled => "throttled",
            Self::UnreadLines => "unread-lines",
            Self::Unsampled => "unsampled",
            Self::NoSamples => "no-samples",
            Self::TruncatedStacks => "truncated-stacks",
            Self::Skipped => "skipped",
            Self::UndecodedTrace => "undecoded-trace",
            Self::Anomaly => "anomaly",
            Self::UnseenAllocations => "unseen-allocations",
            Self::MissingStacks => "missing-stacks",
            Self::UnknownMachine => "unknown-machine",
            Self::ProbeOverhead => "probe-overhead",
            Self::TailCalls => "tail-calls",
            Self::CoarseHeapProfile => "coarse-heap-profile",
            Self::UnconnectedClock => "unconnected-clock",
            Self::OtherDecoderVersion => "other-decoder-version",
            Self::ReplacedFile => "replaced-file",
            Self::MissingSymbols => "missing-symbols",
            Self::StrippedBinary => "stripped-binary",
            Self::WrongBuild => "wrong-build",
            Self::MissingKernelSymbols => "missing-kernel-symbols",
            Self::MissingSplitDwarf => "missing-split-dwarf",
            Self::UnverifiedFile => "unverified-file",
            Self::UnnamedJitCode => "unnamed-jit-code",
            Self::UnmatchedFilter => "unmatched-filter",
            Self::ReinterpretedFilter => "reinterpreted-filter",
            Self::FilteredStacks => "filtered-stacks",
            Self::OtherEvents => "other-events",
            Self::SamplingError => "sampling-error",
            Self::NoLeaks => "no-leaks",
            Self::JoinedEvents => "joined-events",
            Self::IdleThreads => "idle-threads",
            Self::BaselineRuns => "baseline-runs",
            Self::AsyncSlices => "async-slices",
            Self::RoundedWeights => "rounded-weights",
        }
    }

    /// Whether it is of something that the input should hold, and does not.
    pub fn is_loss(self) -> bool {
        matches!(
            self,
            Self::ReadFailure
                | Self::Damage
                | Self::IncompleteCapture
                | Self::LostSamples
                | Self::LostEvents
                | Self::LostData
                | Self::Throttled
                | Self::UnreadLines
                | Self::UnseenAllocations
        )
    }

    /// Whether its subject is a name, and its share is of the samples that have to do with what has that name.
    /// One sentence can tell of several such findings.
    pub fn is_of_names(self) -> bool {
        matches!(
            self,
            Self::ReplacedFile
                | Self::MissingSymbols
                | Self::StrippedBinary
                | Self::WrongBuild
                | Self::MissingKernelSymbols
                | Self::MissingSplitDwarf
                | Self::UnverifiedFile
                | Self::UnnamedJitCode
        )
    }
}

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It cannot change the answer.
    Detail,
    /// The answer is right, and is of less than the user may think.
    Note,
    /// The answer could be wrong.
    Warning,
}

impl Severity {
    /// The name that plugins see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Detail => "detail",
            Self::Note => "note",
            Self::Warning => "warning",
        }
    }
}

/// One thing that an answer lacks.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// What sort it is.
    pub kind: FindingKind,
    /// Its input, or none if it is of them all.
    pub source: SourceId,
    /// Which of that input's files it is of, counted in the order of reading. A loss's share is of that file.
    pub part: usize,
    /// What it is about, as its kind says.
    pub subject: String,
    /// How many things it is of.
    pub count: u64,
    /// Their part of the whole, from 0 to 1, if that is known.
    pub share: Option<f64>,
    /// What would help, if anything does.
    pub remedy: Option<String>,
}

/// A count and its noun, whose plural ends in `s`.
pub fn count_of(count: u64, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// A share as a percentage, with no more digits than matter. Only a whole is 100%.
fn percentage(share: f64) -> String {
    match 100.0 * share {
        ..0.1 => "under 0.1%".into(),
        percent @ (..10.0 | 99.5..99.95) => format!("{percent:.1}%"),
        99.95..100.0 => "over 99.9%".into(),
        percent => format!("{percent:.0}%"),
    }
}

impl Finding {
    /// One of no input, with no count, share or remedy yet.
    pub fn new(kind: FindingKind, subject: impl Into<String>) -> Self {
        Self { kind, source: SourceId::NONE, part: 0, subject: subject.into(), count: 0, share: None, remedy: None }
    }

    /// A recording lacks `lost` things, and has `kept`. It gets the remedy that fits any recorder.
    pub fn loss(kind: FindingKind, subject: impl Into<String>, lost: u64, kept: u64) -> Self {
        let remedy = match kind {
            FindingKind::LostSamples => Some("record with a larger buffer or a lower frequency"),
            FindingKind::LostEvents | FindingKind::LostData => Some("record with a larger buffer or fewer events"),
            FindingKind::Throttled => Some("record with a lower frequency"),
            _ => None,
        };
        let finding = Self::new(kind, subject).with_count(lost).with_share(lost, lost.saturating_add(kept));
        Self { remedy: remedy.map(String::from), ..finding }
    }

    /// The same, of this many things.
    pub fn with_count(self, count: u64) -> Self {
        Self { count, ..self }
    }

    /// The same, of this part of a whole.
    pub fn with_share(self, part: u64, whole: u64) -> Self {
        Self { share: Some(if part == 0 { 0.0 } else { (part as f64 / whole as f64).min(1.0) }), ..self }
    }

    /// The same, with a remedy.
    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// How much it matters. What has an unknown extent matters, unless it was merely skipped.
    pub fn severity(&self) -> Severity {
        use FindingKind::*;
        match self.kind {
            UnmatchedFilter | ReinterpretedFilter | RoundedWeights => Severity::Warning,
            FilteredStacks | OtherEvents | IdleThreads | BaselineRuns | AsyncSlices | OtherDecoderVersion => {
                Severity::Note
            }
            UnknownMachine | SamplingError | NoLeaks | CoarseHeapProfile => Severity::Note,
            JoinedEvents => Severity::Detail,
            // No weight moves for want of these names, so they matter only once most of the answer is addresses.
            StrippedBinary if self.share.is_some_and(|share| share < 0.5) => Severity::Detail,
            Skipped if self.share.is_none() => Severity::Detail,
            UndecodedTrace if self.share.is_none() => Severity::Note,
            _ if self.share.is_some_and(|share| share < SIGNIFICANT_SHARE) => Severity::Detail,
            UnverifiedFile | StrippedBinary => Severity::Note,
            _ => Severity::Warning,
        }
    }

    /// What was found, in words, without its input or its remedy.
    pub fn message(&self) -> String {
        use FindingKind::*;
        let Self { subject, count, .. } = self;
        let share = self.share.map_or(String::new(), |share| format!(" ({})", percentage(share)));
        let was = if *count == 1 { "was" } else { "were" };
        match self.kind {
            ReadFailure | Damage | Anomaly | UnconnectedClock | OtherDecoderVersion | UnmatchedFilter
            | ReinterpretedFilter | UnknownMachine | ProbeOverhead | TailCalls | UnseenAllocations
            | CoarseHeapProfile => subject.clone(),
            MissingStacks => format!("{}{share} came too fast for a stack to be kept", count_of(*count, "system call")),
            IncompleteCapture => format!("it is not complete: {subject}"),
            LostSamples => format!("{}{share} {was} lost", count_of(*count, "sample")),
            LostEvents => format!("{}{share} {was} lost", count_of(*count, "event")),
            LostData => format!("the trace lost data: {subject}: {count}{share}"),
            Throttled => format!("the kernel paused sampling {}{share}", count_of(*count, "time")),
            UnreadLines if *count == 1 => format!("1 line{share} was not understood: line {subject}"),
            UnreadLines => format!("{count} lines{share} were not understood, the first being line {subject}"),
            Unsampled => format!("the samples miss {} of the {subject}", percentage(self.share.unwrap_or(0.0))),
            NoSamples => format!("it has no samples: {subject}"),
            TruncatedStacks if *count == 1 => format!("1 stack{share} is truncated {subject}"),
            TruncatedStacks => format!("{count} stacks{share} are truncated {subject}"),
            Skipped => format!("left out: {subject}: {count}{share}"),
            UndecodedTrace => format!("its {subject} trace of {count} bytes is not decoded into samples"),
            ReplacedFile | MissingSymbols | StrippedBinary | WrongBuild | MissingKernelSymbols | MissingSplitDwarf
            | UnverifiedFile | UnnamedJitCode => Self::message_of_names(&[self], 0),
            SamplingError => format!("allocations were sampled; with 95% confidence, the totals are {subject}"),
            NoLeaks => format!("leaked is 0 bytes: no {subject} was live at the end"),
            JoinedEvents => format!("showing {subject} on all kinds of core"),
            FilteredStacks => {
                let percent = 100.0 * self.share.unwrap_or(0.0);
                let rest = if subject == "samples" { format!("other {count}") } else { "rest".into() };
                format!("the filters leave out {percent:.1}% of the {subject}, and shares are of the {rest}")
            }
            OtherEvents => format!("showing {subject}, since events cannot be added up"),
            IdleThreads if *count == 1 => "1 thread that was idle throughout is left out".into(),
            IdleThreads => format!("{count} threads that were idle throughout are left out"),
            BaselineRuns => "the runs of the baseline are left out".into(),
            AsyncSlices if *count == 1 => "1 asynchronous slice is left out".into(),
            AsyncSlices => format!("{count} asynchronous slices are left out"),
            RoundedWeights => {
                format!("`{subject}` reads only whole positive weights, so negative and fractional ones are rounded")
            }
        }
    }

    /// One sentence for findings of one kind that [is of names](FindingKind::is_of_names), and `more` that go unnamed.
    pub fn message_of_names(findings: &[&Self], more: usize) -> String {
        let Some(first) = findings.first() else { return String::new() };
        let mut names = Vec::new();
        for Self { subject, share, .. } in findings {
            names.push(match share.map(percentage) {
                Some(share) if names.is_empty() => format!("{subject} (in {share} of the samples)"),
                Some(share) => format!("{subject} ({share})"),
                None => subject.clone(),
            });
        }
        let mut names = names.join(", ");
        if more > 0 {
            names += &format!(" and {more} more");
        }
        match first.kind {
            FindingKind::ReplacedFile => format!("there are no symbols for {names}: replaced during the recording"),
            FindingKind::WrongBuild => format!("there are no symbols for {names}: the file found has another build id"),
            FindingKind::StrippedBinary => format!("stripped functions are named by address in {names}"),
            FindingKind::MissingSplitDwarf => format!("inlined functions are missing in {names}"),
            FindingKind::UnverifiedFile => format!("no build id was recorded for {names}, so the names are unverified"),
            FindingKind::UnnamedJitCode => format!("there are no names for the JIT code of {names}"),
            _ => format!("there are no symbols for {names}"),
        }
    }

    /// A message, followed by this finding's remedy.
    pub fn with_remedy_after(&self, message: String) -> String {
        match &self.remedy {
            Some(remedy) => format!("{message}; {remedy}"),
            None => message,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{FindingKind::*, *};

    #[test]
    fn what_matters_is_one_percent_or_more_or_of_unknown_extent() {
        for (kind, share, severity) in [
            (LostSamples, Some(0.009), Severity::Detail),
            (LostSamples, Some(0.01), Severity::Warning),
            (LostData, None, Severity::Warning),
            (Damage, None, Severity::Warning),
            (Skipped, None, Severity::Detail),
            (Skipped, Some(0.5), Severity::Warning),
            (MissingSymbols, Some(0.0), Severity::Detail),
            (UnverifiedFile, Some(1.0), Severity::Note),
            (StrippedBinary, Some(0.4), Severity::Detail),
            (StrippedBinary, Some(0.5), Severity::Note),
        ] {
            assert_eq!(Finding { share, ..Finding::new(kind, "") }.severity(), severity, "{kind:?} {share:?}");
        }
    }

    #[test]
    fn a_message_agrees_with_its_count() {
        for (kind, subject, lost, kept, message) in [
            (LostSamples, "", 1, 49, "1 sample (2.0%) was lost"),
            (LostEvents, "", 2, 2, "2 events (50%) were lost"),
            (Throttled, "", 1, 9999, "the kernel paused sampling 1 time (under 0.1%)"),
            (UnreadLines, "7", 1, 9, "1 line (10%) was not understood: line 7"),
            (TruncatedStacks, "here", 1, 0, "1 stack (100%) is truncated here"),
            (TruncatedStacks, "here", 997, 3, "997 stacks (99.7%) are truncated here"),
        ] {
            assert_eq!(Finding::loss(kind, subject, lost, kept).message(), message);
        }
    }
}
