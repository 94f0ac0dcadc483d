//! Running a plugin: compiling it ([`Runtime`]), holding it to its limits, and answering its calls (`api`).
//!
//! An [`Instance`] can reach only what its [`Role`] holds. This crate does not know where a plugin came from, in
//! what order plugins run, or any plugin's name.

mod api;
mod backtrace;
mod capture_folder;
mod compile;
mod instance;
mod limits;
mod output;
mod recording;
mod role;
mod ui;

pub use backtrace::{Call, Crash};
pub use capture_folder::{CaptureFolder, Declared, StackCopies, part_path};
pub use compile::{Effort, Plugin, Runtime};
pub use instance::{Check, Failure, FailureKind, Instance, Step};
pub use output::{Destination, Output, Replacing, replace_folder};
pub use recording::{Artifact, Recording};
pub use role::{Acting, Arguments, Decoding, Exporting, PlanProbes, ProbeScope, Role};
pub use ui::{Amount, Interrupts, Progress, Typed, Ui};
