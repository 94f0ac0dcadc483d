//! What the user and an exporter each ask of a view.

use crate::{Detail, Filter, Narrowing};
use tracehost_model::{
    Part,
    intake::{Refusal, one_of},
};

/// What the user said after an exporter's name.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Which rows to keep.
    pub filter: Filter,
    /// What to leave out of stacks.
    pub narrowing: Narrowing,
    /// `--show-art-frames`.
    pub verbatim: bool,
    /// `--with-arguments`.
    pub with_arguments: bool,
    /// `--side baseline`.
    pub shows_baseline: bool,
}

impl Options {
    /// Whether any rows may be left out.
    pub fn is_filtered(&self) -> bool {
        self.filter != Filter::default() || self.narrowing.drops_samples()
    }

    /// The same with every row. Hidden frames stay hidden.
    pub(crate) fn unfiltered(&self) -> Self {
        let narrowing = Narrowing { focus: Vec::new(), ignore: Vec::new(), ..self.narrowing.clone() };
        Self { filter: Filter::default(), narrowing, ..*self }
    }
}

/// Which events an output can hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Events {
    /// Each one.
    #[default]
    All,
    /// The same, with the halves of a hybrid CPU's event as one.
    Joined,
    /// Those that have samples of their own.
    Sampled,
    /// One, with its halves joined; or several, if each only counts occurrences.
    Addable,
    /// The first, with its halves joined.
    One,
}

impl Events {
    /// From the plugin API's word.
    pub fn parse(word: &str) -> Result<Self, Refusal> {
        let set = [
            ("all", Self::All),
            ("joined", Self::Joined),
            ("sampled", Self::Sampled),
            ("addable", Self::Addable),
            ("one", Self::One),
        ];
        one_of("events", word, &set)
    }
}

/// Where wall-clock time stands, if the recording has stacks for waits and no event was chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Wall {
    /// It is not shown.
    #[default]
    Nowhere,
    /// In the place of the recorded events.
    Instead,
    /// Before them. That hides nothing, so it is enough that a collector was asked to record waits.
    Beside,
}

impl Wall {
    /// From the plugin API's word.
    pub fn parse(word: &str) -> Result<Self, Refusal> {
        one_of("wall", word, &[("nowhere", Self::Nowhere), ("instead", Self::Instead), ("beside", Self::Beside)])
    }
}

/// What a row's weight is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Weight {
    /// Its period, unless counting samples gives the same shares.
    #[default]
    Auto,
    /// Its number of samples.
    Samples,
    /// Its period.
    Period,
}

impl Weight {
    /// From the plugin API's word.
    pub fn parse(word: &str) -> Result<Self, Refusal> {
        one_of("weight", word, &[("auto", Self::Auto), ("samples", Self::Samples), ("period", Self::Period)])
    }
}

/// What an exporter wants.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// What tells frames apart.
    pub detail: Detail,
    /// Whether the frames of Android's runtime around Java methods stay.
    pub verbatim: bool,
    /// Which events its output can hold.
    pub events: Events,
    /// Where wall-clock time stands.
    pub wall: Wall,
    /// Whether threads that slept throughout stay in a wall-clock time that nobody named.
    pub keeps_idle_threads: bool,
    /// Whether those threads have no rows at all.
    pub drops_idle_threads: bool,
    /// Whether `slices` is shown if nothing was sampled.
    pub or_slices: bool,
    /// The event to show, unless the user chose any.
    pub event: Option<String>,
    /// What a row's weight is.
    pub weight: Weight,
    /// Whether the user's filters are dropped.
    pub is_unfiltered: bool,
    /// Whether the runs of a baseline are shown beside the command's.
    pub has_both_sides: bool,
    /// Files whose rows it copies as they are, and so does not read.
    pub left_out: Vec<Part>,
}
