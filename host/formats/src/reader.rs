//! What a reader declares of its format, and what it may ask of the place that a file came from.

use crate::Result;
use std::io;
use tracehost_model::{Builder, FileRange, ModuleId, Source, Unwinder};

/// Feeds a file to the builder. It may shorten the file to the part that is whole.
type Read = fn(&mut FileRange, &dyn ReaderContext, &mut Builder) -> Result<()>;

/// When a file is read, among those of a capture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadOrder {
    /// First, since a trace of whole CPUs has the most of the scheduling, the threads and the clocks.
    Trace,
    /// After traces, to whose rows it adds.
    Samples,
    /// Last, so that a CPU's samples stay the main event.
    Heap,
}

/// One format.
pub struct Reader {
    /// The format's name, as a collector declares it.
    pub format: &'static str,
    /// Whether a file with this start is of the format.
    pub matches: fn(&[u8]) -> bool,
    /// Reads one.
    pub read: Read,
    /// When it is read.
    pub order: ReadOrder,
    /// What such a file is most often called, for advice.
    pub usual_name: Option<&'static str>,
    /// A folder that has a file of this name is one recording, which is read from that file.
    pub folder_marker: Option<&'static str>,
    /// Whether a raw file of this name is a part of the recording beside it, and none by itself.
    pub is_companion: fn(&str) -> bool,
    /// In a capture, the format of the same collector's artifacts that are read with this one.
    pub companion_format: Option<&'static str>,
    /// In a capture, the format of the same collector's artifacts that are not whole as long as this one is there.
    pub supersedes: Option<&'static str>,
    /// Set if exporters copy such files into their output. It gives a file without its commands' arguments.
    pub remove_arguments: Option<fn(&FileRange) -> io::Result<FileRange>>,
    /// Whether a file has copies of the threads' stacks, which may hold secrets.
    pub has_stack_memory: fn(&FileRange) -> Result<bool>,
}

impl Reader {
    /// The reader of a trace that is one file.
    pub(crate) const fn new(format: &'static str, matches: fn(&[u8]) -> bool, read: Read) -> Self {
        Self {
            format,
            matches,
            read,
            order: ReadOrder::Trace,
            usual_name: None,
            folder_marker: None,
            is_companion: |_| false,
            companion_format: None,
            supersedes: None,
            remove_arguments: None,
            has_stack_memory: |_| Ok(false),
        }
    }
}

/// An artifact of a reader's [`companion_format`](Reader::companion_format).
#[derive(Debug, Clone)]
pub struct Companion {
    /// Its name within the capture.
    pub name: String,
    /// Its bytes.
    pub file: FileRange,
}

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
pub trait ReaderContext {
    /// What unwinds copied stacks. `facts` tell where the recording was made.
    fn unwinder(&self, facts: &Source) -> &dyn Unwinder;
    /// Opens a file that belongs to the recording.
    fn open(&self, name: &str, kind: NamedFile) -> io::Result<FileRange>;
    /// Opens the artifacts that are read with this one.
    fn companions(&self) -> io::Result<Vec<Companion>>;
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
