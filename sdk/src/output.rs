//! Where an exporter writes. Nothing appears before the export succeeds, or [`commit`] is called.

pub use crate::host::output::commit;
use crate::{Result, host::output as host};
use std::io;

const BUFFER: usize = 256 << 10;

/// A buffered file of the output. End it with [`File::close`].
pub struct File {
    file: host::File,
    buffer: Vec<u8>,
}

/// Writes the whole output at once.
pub fn write(bytes: &[u8]) -> Result {
    let mut file = File::create()?;
    file.put(bytes)?;
    file.close()
}

impl File {
    fn open(path: Option<&str>) -> Result<Self> {
        Ok(Self { file: host::File::create(path)?, buffer: Vec::with_capacity(BUFFER + 4096) })
    }

    /// Opens the output, which is one file or standard output.
    pub fn create() -> Result<Self> {
        Self::open(None)
    }

    /// Opens a file in an output that is a folder.
    pub fn create_in_folder(path: &str) -> Result<Self> {
        Self::open(Some(path))
    }

    /// Has the host compress it, at a level from 1 to 9.
    pub fn gzip(self, level: u8) -> Result<Self> {
        self.file.gzip(level)?;
        Ok(self)
    }

    /// Adds bytes.
    #[inline]
    pub fn put(&mut self, bytes: impl AsRef<[u8]>) -> Result {
        self.buffer.extend_from_slice(bytes.as_ref());
        if self.buffer.len() >= BUFFER { self.drain() } else { Ok(()) }
    }

    fn drain(&mut self) -> Result {
        self.file.write(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    /// Whether [`File::overwrite`] works. It does not on standard output, or with gzip.
    pub fn is_seekable(&self) -> bool {
        self.file.seekable()
    }

    /// Replaces bytes that were written before.
    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result {
        self.drain().and_then(|()| Ok(self.file.overwrite(offset, bytes)?))
    }

    /// Has the host add a range of one of [`artifacts::all`](crate::artifacts::all).
    pub fn copy_artifact(&mut self, index: usize, offset: u64, length: u64) -> Result {
        self.drain().and_then(|()| Ok(self.file.copy_artifact(index as u32, offset, length)?))
    }

    /// Has the host add one of [`processor_trace::buffers`](crate::processor_trace::buffers).
    pub fn copy_buffer(&mut self, index: usize) -> Result {
        self.drain().and_then(|()| Ok(self.file.copy_buffer(index as u32)?))
    }

    /// Has the host add a module's binary.
    pub fn copy_binary(&mut self, module: u32) -> Result {
        self.drain().and_then(|()| Ok(self.file.copy_binary(module)?))
    }

    /// Writes what is buffered, and closes it.
    pub fn close(mut self) -> Result {
        self.drain().and_then(|()| Ok(self.file.close()?))
    }
}

impl Drop for File {
    /// The host remembers a failed write, and then does not let the output appear.
    fn drop(&mut self) {
        if !self.buffer.is_empty() && !std::thread::panicking() {
            let bytes = std::mem::take(&mut self.buffer);
            drop(self.file.write(&bytes));
        }
    }
}

impl io::Write for File {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put(bytes).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.drain().map_err(io::Error::other)
    }
}
