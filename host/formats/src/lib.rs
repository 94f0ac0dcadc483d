//! Readers: bytes of a recording in, rows of the model out.
//!
//! This crate knows perf.data ([`perf`]), ftrace in all its containers ([`ftrace`]) and LLDB's trace bundles
//! ([`bundle`]), and tells them apart by content ([`sniff`]). It opens no binary and knows no target or plugin.
//! Nothing in it may panic or hang, whatever the bytes.

pub mod bundle;
mod bytes;
pub mod ftrace;
pub mod perf;
pub mod sniff;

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
fn expansion_limit(compressed: u64) -> u64 {
    compressed.saturating_mul(2000).saturating_add(64 << 20)
}

fn too_expanded() -> Error {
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
        return (0..jobs).try_for_each(|job| take(work(&mut state, job)?));
    }
    std::thread::scope(|scope| {
        let (state, work) = (&state, &work);
        let start = |first| {
            let (send, receive) = std::sync::mpsc::sync_channel(2);
            scope.spawn(move || {
                let mut state = state();
                (first..jobs).step_by(workers).all(|job| send.send(work(&mut state, job)).is_ok())
            });
            receive
        };
        let results: Vec<_> = (0..workers).map(start).collect();
        (0..jobs).try_for_each(|job| take(results[job % workers].recv().map_err(std::io::Error::other)??))
    })
}
