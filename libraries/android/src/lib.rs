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
//! | [`version`] | Which Android the target runs |
//! | [`perfetto`] | How each version lets the shell record with Perfetto |
//! | [`simpleperf`] | What simpleperf calls events, and what it changes on a device |
//!
//! Show each slice of [`for_each_whole_slice`] to [`startups::Markers`] and [`frames::Frames`].
//!
//! ```
//! use tracehost_android::{for_each_whole_slice, frames::Frames};
//! use tracehost_scheduling::Threads;
//! use tracehost_sdk::{Exporter, NoOptions, Result, harness::Harness, output, view::Request};
//!
//! struct Jank;
//! impl Exporter for Jank {
//!     type Options = NoOptions;
//!     fn export(_: NoOptions) -> Result {
//!         let threads = Threads::load()?;
//!         let mut frames = Frames::new(16_666_667);
//!         for_each_whole_slice(&Request::recorded().open()?, |slice| frames.add(slice, &threads))?;
//!         let app = frames.finish(None, 0).processes.pop().ok_or("there are no frames")?;
//!         output::write(format!("{} of {} janky", app.janky, app.frames).as_bytes())
//!     }
//! }
//!
//! let trace = Harness::default().thread("ui", 7, 7, "com.example");
//! let trace = trace.slice("ui", "Choreographer#doFrame", 0..5_000_000);
//! let trace = trace.slice("ui", "Choreographer#doFrame", 20_000_000..60_000_000);
//! assert_eq!(trace.export::<Jank>(NoOptions {}).text(), "1 of 2 janky");
//! ```

pub mod apps;
pub mod categories;
pub mod explanation;
pub mod frames;
mod launches;
pub mod perfetto;
pub mod simpleperf;
mod slices;
pub mod startups;
pub mod tables;
pub mod version;

pub use slices::{WholeSlice, for_each_whole_slice};

/// Whether a process belongs to an app. Where only the kernel's name for it is known, that is the last 15 bytes.
fn is_of_package(process: &str, package: &str) -> bool {
    const COMM_LENGTH: usize = 15;
    process.split(':').next() == Some(package) || (process.len() == COMM_LENGTH && package.ends_with(process))
}
