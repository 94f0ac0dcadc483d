//! What an exporter wants of a view.

use super::View;
use crate::{Result, host::view as host, profile::Detail};

/// Which events an output can hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Events {
    /// Each recorded one.
    All,
    /// The same, with the halves of a hybrid CPU's event as one.
    Joined,
    /// Those that have samples of their own, and not the counters that came along.
    Sampled,
    /// One, with its halves joined; or several, if each only counts occurrences.
    Addable,
    /// The first, with its halves joined.
    One,
}

/// Where wall-clock time stands, if the recording has stacks for waits and the user chose no event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wall {
    /// It is not shown.
    Nowhere,
    /// In the place of the recorded events.
    Instead,
    /// Before the recorded events.
    Beside,
}

/// What a row's weight is. It can be read from an option with the choices `auto`, `samples` and `period`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Weight {
    /// Its period, unless counting samples gives the same shares.
    #[default]
    Auto,
    /// Its number of samples.
    Samples,
    /// Its period.
    Period,
}

/// What an exporter wants, beside the user's options. The order of the calls does not matter.
pub struct Request(host::Request);

impl Request {
    /// Every recorded event, with frames told apart by name.
    pub fn recorded() -> Self {
        Self(host::Request::new())
    }

    /// The one event that says where the time went: wall-clock time if waits have stacks, or else the first that
    /// was sampled, or else the slices.
    pub fn main() -> Self {
        Self::recorded().events(Events::One).wall(Wall::Instead).or_slices()
    }

    /// Sets what tells frames apart.
    pub fn detail(self, detail: Detail) -> Self {
        self.0.detail(detail.name());
        self
    }

    /// Keeps the frames of Android's runtime around Java methods.
    pub fn verbatim(self) -> Self {
        self.0.verbatim();
        self
    }

    /// Sets which events the output can hold.
    pub fn events(self, events: Events) -> Self {
        self.0.events(match events {
            Events::All => "all",
            Events::Joined => "joined",
            Events::Sampled => "sampled",
            Events::Addable => "addable",
            Events::One => "one",
        });
        self
    }

    /// Sets where wall-clock time stands. Threads that slept throughout are left out of it.
    pub fn wall(self, place: Wall) -> Self {
        self.0.wall(match place {
            Wall::Nowhere => "nowhere",
            Wall::Instead => "instead",
            Wall::Beside => "beside",
        });
        self
    }

    /// Keeps the threads that slept throughout.
    pub fn keep_idle_threads(self) -> Self {
        self.0.keep_idle_threads();
        self
    }

    /// Shows the derived event `slices` if nothing was sampled.
    pub fn or_slices(self) -> Self {
        self.0.or_slices();
        self
    }

    /// Does what `--event` does, unless the user gave that option.
    pub fn event(self, name: &str) -> Self {
        self.0.event(name);
        self
    }

    /// Sets what a row's weight is.
    pub fn weight(self, weight: Weight) -> Self {
        self.0.weight(match weight {
            Weight::Auto => "auto",
            Weight::Samples => "samples",
            Weight::Period => "period",
        });
        self
    }

    /// Drops the user's filters, to read the context of what passed them.
    pub fn unfiltered(self) -> Self {
        self.0.unfiltered();
        self
    }

    /// Leaves out the rows that came from one of [`artifacts::all`](crate::artifacts::all).
    pub fn leave_out(self, artifact: usize) -> Self {
        self.0.leave_out(artifact as u32);
        self
    }

    /// Keeps the runs of `--baseline` too.
    pub fn both_sides(self) -> Self {
        self.0.both_sides();
        self
    }

    /// Opens the view.
    pub fn open(&self) -> Result<View> {
        Ok(View(host::View::open(&self.0)?))
    }
}
