//! Readers: bytes of a recording in, calls to the model's builder out.
//!
//! [`unpack`] makes a file plain, and each of [`READERS`] then says whether it is of its format. Readers know neither
//! each other nor any path, binary, target or plugin. Nothing here may panic or hang, whatever the bytes.

mod bundle;
mod bytes;
mod command_line;
mod descriptions;
mod ftrace;
mod guess;
pub mod heap;
pub mod perf;
mod perfetto;
mod reader;
mod thread_table;
mod tracepoint;
pub mod unpack;

pub use bytes::without_bom;
pub use descriptions::Description;
pub use guess::{foreign_folder, foreign_format, looks_like};
pub use reader::{Companion, FileNow, NamedFile, ReadOrder, Reader, ReaderContext};

/// How much of a file's start decides its format.
pub const HEAD: u64 = 64 << 10;

/// The formats that the host reads itself, in the order in which they are tried.
pub const READERS: &[Reader] = &[
    perf::READER,
    ftrace::DAT_READER,
    perfetto::READER,
    heap::READER,
    bundle::READER,
    ftrace::TEXT_READER,
    ftrace::STREAMED_READER,
];

/// Why a recording could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes make no sense.
    #[error("{what} at offset {offset} ({offset:#x})")]
    Malformed {
        /// Where.
        offset: u64,
        /// What is wrong.
        what: String,
    },
    /// The file as a whole cannot be used.
    #[error("{0}")]
    Unusable(String),
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    fn at(offset: u64, what: impl Into<String>) -> Self {
        Self::Malformed { offset, what: what.into() }
    }
}

/// The result of reading.
pub type Result<T> = std::result::Result<T, Error>;

/// How much `compressed` bytes may expand to. Idle DWARF stacks reach a ratio of a few hundred.
pub fn expansion_limit(compressed: u64) -> u64 {
    compressed.saturating_mul(2000).saturating_add(64 << 20)
}

/// The error for passing [`expansion_limit`].
pub fn too_expanded() -> Error {
    Error::Unusable("its compressed data expands more than 2,000 times, which no recording does".into())
}

/// Runs `work` on each job on all cores, and hands the results to `take` in the jobs' order.
///
/// Each worker keeps a state from `state`, and stays at most two results ahead.
fn in_order<S, T: Send>(
    jobs: usize,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(jobs).min(8);
    if workers <= 1 {
        let mut state = state();
        for job in 0..jobs {
            take(work(&mut state, job)?)?;
        }
        return Ok(());
    }
    std::thread::scope(|scope| {
        let state = &state;
        let work = &work;
        let start = |first| {
            let (send, receive) = std::sync::mpsc::sync_channel(2);
            scope.spawn(move || {
                let mut state = state();
                for job in (first..jobs).step_by(workers) {
                    if send.send(work(&mut state, job)).is_err() {
                        break;
                    }
                }
            });
            receive
        };
        let results: Vec<_> = (0..workers).map(start).collect();
        for job in 0..jobs {
            take(results[job % workers].recv().map_err(std::io::Error::other)??)?;
        }
        Ok(())
    })
}
