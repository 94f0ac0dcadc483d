//! What was lost, cut, unnamed or left out of an answer.

use crate::SourceId;

/// What sort of thing was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FindingKind {
    /// A filter matches nothing. The subject is the option as the user gave it.
    UnmatchedFilter,
    /// A filter cannot apply to an input, or is taken in a way that the user may not expect. The subject says how.
    ReinterpretedFilter,
    /// Samples were dropped by their stacks, so shares are of the rest. The count is of those that are kept.
    FilteredStacks,
    /// Events cannot be added up, so only one is shown. The subject is that one, and the count is of the others.
    OtherEvents,
    /// Threads that slept throughout are left out of wall-clock time.
    IdleThreads,
    /// An exporter that reads weights as whole positive numbers was given samples whose weights are not.
    RoundedWeights,
}

impl FindingKind {
    /// The name that plugins see.
    pub fn name(self) -> &'static str {
        match self {
            Self::UnmatchedFilter => "unmatched-filter",
            Self::ReinterpretedFilter => "reinterpreted-filter",
            Self::FilteredStacks => "filtered-stacks",
            Self::OtherEvents => "other-events",
            Self::IdleThreads => "idle-threads",
            Self::RoundedWeights => "rounded-weights",
        }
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
    /// What it is about, as its kind says.
    pub subject: String,
    /// How many things it is of.
    pub count: u64,
    /// Their part of the whole, from 0 to 1, if that is known.
    pub share: Option<f64>,
    /// What would help, if anything does.
    pub remedy: Option<String>,
}

impl Finding {
    /// One of no input, with no count, share or remedy yet.
    pub fn new(kind: FindingKind, subject: impl Into<String>) -> Self {
        Self { kind, source: SourceId::NONE, subject: subject.into(), count: 0, share: None, remedy: None }
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        match self.kind {
            FindingKind::UnmatchedFilter | FindingKind::ReinterpretedFilter | FindingKind::RoundedWeights => {
                Severity::Warning
            }
            FindingKind::FilteredStacks | FindingKind::OtherEvents | FindingKind::IdleThreads => Severity::Note,
        }
    }

    /// What was found, in words, without its input or its remedy.
    pub fn message(&self) -> String {
        let Self { subject, count, .. } = self;
        let percent = 100.0 * self.share.unwrap_or(0.0);
        match self.kind {
            FindingKind::UnmatchedFilter => format!("{subject} matches nothing"),
            FindingKind::ReinterpretedFilter => subject.clone(),
            FindingKind::FilteredStacks => {
                format!("the filters leave out {percent:.1}% of the samples, and shares are of the other {count}")
            }
            FindingKind::OtherEvents => format!("showing {subject}, since events cannot be added up"),
            FindingKind::IdleThreads if *count == 1 => "1 thread that was idle throughout is left out".into(),
            FindingKind::IdleThreads => format!("{count} threads that were idle throughout are left out"),
            FindingKind::RoundedWeights => {
                format!("`{subject}` reads only whole positive weights, so negative and fractional ones are rounded")
            }
        }
    }
}
