//! Readers: bytes of a recording in, calls to the model's builder out.
//!
//! [`unpack`] makes a file plain, and each of [`READERS`] then says whether it is of its format. Readers know neither
//! each other nor any path, binary, target or plugin. Nothing here may panic or hang, whatever the bytes.

mod bundle;
mod bytes;
mod command_line;
pub mod ftrace;
mod guess;
pub mod perf;
mod perfetto;
pub mod thread_table;
mod tracepoint;
pub mod unpack;

pub use guess::looks_like;
use std::io;
use tracehost_model::{Builder, FileRange, ModuleId, Source, Unwinder};

/// How much of a file's start decides its format.
pub const HEAD: u64 = 64 << 10;

/// One format.
pub struct Reader {
    /// The format's name, as a collector declares it.
    pub format: &'static str,
    /// Whether a file with this start is of the format.
    pub matches: fn(&[u8]) -> bool,
    /// Set if exporters copy such files into their output. It gives a file without its commands' arguments.
    pub remove_arguments: Option<fn(&FileRange) -> io::Result<FileRange>>,
    /// Feeds a file to the builder. It may shorten the file to the part that is whole.
    pub read: fn(&mut FileRange, &dyn Surroundings, &mut Builder) -> Result<()>,
}

/// The formats that the host reads itself, in the order in which they are tried.
pub const READERS: &[Reader] =
    &[perf::READER, ftrace::DAT_READER, perfetto::READER, bundle::READER, ftrace::TEXT_READER];

/// What a file named by a recording is said to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NamedFile {
    /// The recording's own name with this number added, as `perf record --threads` writes them.
    Numbered(u32),
    /// Intel PT packets.
    InstructionTrace,
    /// perf's switch records.
    SwitchTrace,
}

/// What a reader may ask of the place that its file came from.
pub trait Surroundings {
    /// What unwinds copied stacks. `facts` tell where the recording was made.
    fn unwinder(&self, facts: &Source) -> &dyn Unwinder;
    /// Opens a file that belongs to the recording.
    fn open(&self, name: &str, kind: NamedFile) -> io::Result<FileRange>;
    /// The recording says that a module's binary is the file `name`.
    fn set_binary(&self, module: ModuleId, name: &str);
    /// The file that is now at `path` of the machine where the recording was made, if that is this one.
    fn file_now(&self, facts: &Source, path: &str) -> Option<FileNow>;
}

/// A file that a recording mapped, as it is now.
#[derive(Debug, Clone, Copy)]
pub struct FileNow {
    /// Its inode.
    pub inode: u64,
    /// How many nanoseconds before the recording was finished it last changed. None if that was later.
    pub age_at_end: Option<u64>,
    /// The same for its content, as far as that can be told from a change of its names.
    pub content_age_at_end: Option<u64>,
}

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
