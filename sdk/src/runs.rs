//! The runs of the user's command, and what was measured of them.
//!
//! A collector that implements [`EachRun`](crate::EachRun) gives each run its own counts with [`add_measure`]. An
//! exporter reads them with [`View::command_runs`](crate::view::View::command_runs).

pub use crate::{
    bindings::wit::runs::{CommandRun, Measure},
    host::runs::{add_measure, add_process},
};
use crate::{context, rows::Unit};

impl Measure {
    /// One that was counted all the time.
    pub fn new(name: impl Into<String>, unit: Unit, value: f64) -> Self {
        Self { name: name.into(), unit: unit.name().into(), value, coverage: 1.0 }
    }

    /// Whether it shared a counter with others, and so is an estimate.
    pub fn is_scaled(&self) -> bool {
        self.coverage < 1.0
    }
}

impl CommandRun {
    /// Its CPU time, in user space and in the kernel.
    pub fn cpu(&self) -> Option<u64> {
        Some(self.user?.saturating_add(self.system?))
    }
}

/// Whether each launch of an app is a run, as with `--launch --repeat N`.
pub fn are_launches() -> bool {
    context::setting("repeats").is_some()
}
