//! Write a tracehost plugin: one struct, one trait, and one line of [`plugin!`].
//!
//! ```
//! use tracehost_sdk::{Exporter, NoOptions, Result, output, view::Request};
//!
//! struct Count;
//! tracehost_sdk::plugin!(Count: exporter);
//!
//! impl Exporter for Count {
//!     type Options = NoOptions;
//!     fn export(_: NoOptions) -> Result {
//!         let samples: u64 = Request::recorded().open()?.events()?.iter().map(|event| event.samples).sum();
//!         output::write(format!("{samples} samples\n").as_bytes())
//!     }
//! }
//! ```
//!
//! | To | Implement | And use |
//! |---|---|---|
//! | record | [`Collector`] | [`target`], [`capture`], [`recorder`], [`processes`], [`kernel`] |
//! | measure each run of the command | [`EachRun`] | [`runs`] |
//! | read a format of your own | [`Decoder`] | [`artifacts`], [`rows`], [`decoding`], [`json`] |
//! | say whether a file is of that format | [`Recognizer`] | |
//! | rewrite frames before exporters see them | [`Transform`] | [`context`] |
//! | write a recording out | [`Exporter`] | [`view`], [`sql`], [`code`], [`listing`], [`processor_trace`], [`text`], [`output`] |
//! | do that with one input at a time | [`Series`] | The same |
//! | say when a `--baseline` has been run often enough | [`Judge`] | [`runs`] |
//! | act on a target | [`Command`] | [`target`] |
//! | add checks to `tracehost doctor` | [`Doctor`] | [`target`] |
//!
//! Each trait has a worked example.
//!
//! The crates `tracehost-flamegraph`, `tracehost-scheduling`, `tracehost-android` and `tracehost-metrics` build on this one.
//!
//! Outside WebAssembly the same calls go to the `harness` module, so `cargo test` needs no host and no device.

pub mod artifacts;
#[doc(hidden)]
pub mod bindings;
pub mod code;
pub mod decoding;
#[doc(hidden)]
pub mod glue;
#[cfg(not(target_family = "wasm"))]
pub mod harness;
pub mod json;
pub mod kernel;
pub mod listing;
pub mod output;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
mod printing;
pub mod processes;
pub mod profile;
pub mod recorder;
mod roles;
pub mod rows;
pub mod runs;
pub mod sql;
pub mod target;
pub mod text;
pub mod timeline;
pub mod view;

#[cfg(target_family = "wasm")]
use bindings::wit as host;
pub use bindings::wit::context::Check;
#[cfg(not(target_family = "wasm"))]
use harness::host;
pub use roles::{
    acting::{Collector, Command, Doctor, EachRun},
    exporting::{Exporter, Judge, Series},
    reading::{Decoder, Recognizer, Transform},
};

/// No id.
pub const NONE: u32 = u32::MAX;

/// Why a step did not succeed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The user asked for something impossible. tracehost exits with 2.
    Usage(String),
    /// A gate could not tell. tracehost exits with 3.
    Inconclusive(String),
    /// Anything else. tracehost exits with 1.
    Failed(String),
}

/// The result of a step.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Usage(message) | Self::Inconclusive(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Error {}

macro_rules! failures {
    ($($from:ty),*) => {$(
        impl From<$from> for Error {
            fn from(error: $from) -> Self {
                Self::Failed(error.to_string())
            }
        }
    )*};
}
failures!(String, &str, std::io::Error, std::fmt::Error, serde_json::Error, json::Error);

/// The options of a plugin that has none.
#[derive(Debug, Default, Clone, Copy, serde::Deserialize)]
pub struct NoOptions {}

impl Check {
    /// Something that is usable as it is.
    pub fn passed(subject: &str, finding: impl Into<String>) -> Self {
        Self { subject: subject.into(), ok: true, finding: finding.into() }
    }

    /// Something that is not usable. `finding` says what would help.
    pub fn failed(subject: &str, finding: impl Into<String>) -> Self {
        Self { subject: subject.into(), ok: false, finding: finding.into() }
    }
}

/// Registers a type as the plugin, in any of the roles `collector`, `each_run`, `decoder`, `recognizer`,
/// `transform`, `exporter`, `judge`, `series`, `command` and `doctor`.
#[macro_export]
macro_rules! plugin {
    ($plugin:ty: $($role:ident),+) => {$(
        // A native linker would reject the exports' names, so there the role is only checked.
        #[cfg(not(target_family = "wasm"))]
        const _: fn() = $crate::glue::$role::<$plugin>;
        #[cfg(target_family = "wasm")]
        const _: () = {
            type Entry = $crate::glue::Entry<$plugin>;
            $crate::bindings::$role::register!(Entry);
        };
    )+};
}

/// The run that the plugin is part of.
pub mod context {
    use crate::{Error, Result, host::context as host};

    /// The plugin's options, by name.
    pub fn options<T: serde::de::DeserializeOwned>() -> Result<T> {
        serde_json::from_str(&host::arguments())
            .map_err(|error| Error::Usage(format!("the options do not fit: {error}")))
    }

    /// All of the file that the user gave to an option of type `file`. `index` picks one of a repeated option's values.
    pub fn read_file(option: &str, index: usize) -> Result<Vec<u8>> {
        crate::read_pieces(|offset, length| host::read_file(option, index as u32, offset, length))
    }

    /// The same as text, however it was saved. It may be a pipe, or `-` for standard input, and have up to 16 MiB.
    pub fn read_text(option: &str, index: usize) -> Result<String> {
        Ok(host::read_text(option, index as u32)?)
    }

    /// A fact about the run: `subcommand`, `verbose`, `capture`, `has-command`, `command-pid` (from `start` on),
    /// `host-arch` or `host-version`.
    pub fn setting(name: &str) -> Option<String> {
        host::setting(name)
    }

    /// Tells the user something.
    pub fn note(message: &str) {
        host::log("note", message);
    }

    /// Warns the user.
    pub fn warn(message: &str) {
        host::log("warning", message);
    }

    /// Tells the user something if they passed `-v`.
    pub fn debug(message: &str) {
        host::log("debug", message);
    }

    /// Tells the user something once the capture is whole.
    pub fn hint(message: &str) {
        host::log("hint", message);
    }

    /// Writes a subcommand's result to standard output.
    pub fn print(text: &str) {
        host::print(text);
    }

    /// Waits, for at most a minute.
    pub fn sleep(milliseconds: u32) {
        host::sleep(milliseconds);
    }
}

/// The capture being written. Names are relative paths.
pub mod capture {
    pub use crate::host::capture::{annotate, append, append_from, declare, remove, report_lost, size, unwind_stacks};
}

/// What a [`Transform`] is given.
pub mod transform {
    pub use crate::bindings::transform::exports::tracehost::plugin::transform::Frame;
}

/// Reads to the end of something that the host gives by offset and length.
fn read_pieces(read: impl Fn(u64, u32) -> std::result::Result<Vec<u8>, String>) -> Result<Vec<u8>> {
    const PIECE: u32 = 16 << 20;
    let mut bytes = read(0, PIECE)?;
    let mut last = bytes.len();
    while last == PIECE as usize {
        let piece = read(bytes.len() as u64, PIECE)?;
        last = piece.len();
        bytes.extend(piece);
    }
    Ok(bytes)
}

/// Hardware instruction traces.
pub mod processor_trace {
    pub use crate::{
        bindings::wit::processor_trace::{Buffer, Image, Switch, TracedProcess},
        host::processor_trace::{buffers, find_binary, processes, property, switches},
    };
}
