//! What the user asked to see of a recording. A [`View`] is made of the user's [`Options`] and an exporter's
//! [`Request`], and never changes.
//!
//! | It decides | In |
//! |---|---|
//! | Which rows pass the filters | `filter`, `selection`, `windows` |
//! | Whom slices count for | `owners` |
//! | Which events are shown, and what a sample weighs | `samples` |
//! | The events `off-cpu`, `wall` and `slices` | `derived` |
//! | Which runs of a command are shown, and the cost of one | `repeats` |
//! | The one tree of named frames, narrowed | `stacks` |
//! | Which texts an exporter may see | `sources` |
//!
//! Rows come in the columns of the plugin API, so that the sandbox and the SDK's test harness only hand them on. This
//! crate knows no file format, no binary and no output format.

mod ahead;
mod current;
mod derived;
mod filter;
mod owners;
mod records;
mod repeats;
mod request;
mod samples;
mod selection;
mod sources;
mod stacks;
#[cfg(test)]
mod tests;
mod timeline;
mod unmatched;
mod view;
mod windows;

pub use ahead::ReadAhead;
pub use current::{Current, ListedEvent, OpenStacks, WholeBatch, WholeCursor};
pub use derived::Derived;
pub use filter::{Filter, LabelFilter, TimeRange};
pub use request::{Events, Options, Request, Wall, Weight};
pub use samples::{Batch, Cursor, Keys, ShownEvent};
pub use stacks::{Detail, Frame, Narrowing, Stacks};
pub use timeline::*;
use tracehost_model::{Names, Profile};
pub use view::{CommandLines, ShownThread, Subject, View};

/// How many rows a batch holds at most.
pub const MAX_BATCH_ROWS: usize = 16 << 10;

/// What views are of.
pub trait Recorded: Send + Sync {
    /// Its tables.
    fn profile(&self) -> &Profile;
    /// The names of its locations. They are asked for only when stacks are.
    fn names(&self) -> &Names;
    /// Where its derived events are kept, so that all views share them.
    fn derived(&self) -> &Derived;
}

/// A profile whose locations have been named already.
pub struct Named {
    profile: Profile,
    names: Names,
    derived: Derived,
}

impl Named {
    /// From both parts.
    pub fn new(profile: Profile, names: Names) -> Self {
        Self { profile, names, derived: Derived::default() }
    }

    /// From a profile all of whose frames came with their names.
    pub fn of_named_frames(profile: Profile) -> Self {
        let mut names = Names::for_profile(&profile);
        names.set_named_frames(&profile, str::to_string);
        Self::new(profile, names)
    }
}

impl Recorded for Named {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn derived(&self) -> &Derived {
        &self.derived
    }
}

/// The value in `cell`, which `make` gives the first time that it succeeds.
pub fn cached<T>(cell: &std::sync::OnceLock<T>, make: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = make()?;
    Ok(cell.get_or_init(|| value))
}
