//! Android's definitions, for tracehost plugins. The built-in `android-metrics`, `html`, `parquet`, `diff` and the
//! collectors take theirs from here.
//!
//! | Module | Says |
//! |---|---|
//! | [`startups`] | Which slices make an app's start-up, of what type it is, and when it is displayed |
//! | [`frames`] | Which slices are frames, and which of those are janky |
//! | [`explanation`] | Why a start-up or a frame took its time |
//! | [`categories`] | Which kernel events an atrace category stands for |
//! | [`apps`] | Which apps can be recorded, and how one is launched and measured |
//! | [`simpleperf`] | What simpleperf calls events, and what it changes on a device |
//!
//! Show each slice of [`for_each_whole_slice`] to [`startups::Markers`] and [`frames::Frames`].

pub mod apps;
pub mod categories;
pub mod explanation;
pub mod frames;
mod launches;
pub mod simpleperf;
mod slices;
pub mod startups;

pub use slices::{WholeSlice, for_each_whole_slice};

/// Whether a process belongs to an app. Where only the kernel's name for it is known, that is the last 15 bytes.
fn is_of_package(process: &str, package: &str) -> bool {
    const COMM_LENGTH: usize = 15;
    process.split(':').next() == Some(package) || (process.len() == COMM_LENGTH && package.ends_with(process))
}
