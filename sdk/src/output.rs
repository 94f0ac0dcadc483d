//! Where an exporter writes. Nothing appears before the export succeeds, or [`commit`] is called.

pub use crate::host::output::{commit, is_terminal};
use crate::{Result, host::output as host, text::Number};
use std::io;

const BUFFER: usize = 256 << 10;

/// A buffered file of the output. End it with [`File::close`].
pub struct File {
    file: host::File,
    buffer: Vec<u8>,
    used: usize,
}

/// A temporary file, for what would not fit in memory.
pub struct Scratch(host::Scratch);

impl Scratch {
    /// Makes an empty one.
    pub fn create() -> Result<Self> {
        Ok(Self(host::Scratch::create()?))
    }

    /// Adds bytes, and gives their offset.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        Ok(self.0.append(bytes)?)
    }

    /// Reads at most 16 MiB.
    pub fn read(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        Ok(self.0.read(offset, length)?)
    }
}

/// Writes the whole output at once.
pub fn write(bytes: &[u8]) -> Result {
    let mut file = File::create()?;
    file.put(bytes)?;
    file.close()
}

/// Copies the first and the last `N` bytes, which is all of them if there are at most twice `N`.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
    if let Some((to, from)) = to.first_chunk_mut::<N>().zip(from.first_chunk::<N>()) {
        *to = *from;
    }
    if let Some((to, from)) = to.last_chunk_mut::<N>().zip(from.last_chunk::<N>()) {
        *to = *from;
    }
}

impl File {
    fn open(path: Option<&str>) -> Result<Self> {
        Ok(Self { file: host::File::create(path)?, buffer: vec![0; BUFFER], used: 0 })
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
        let bytes = bytes.as_ref();
        let Some(room) = self.buffer.get_mut(self.used..self.used + bytes.len()) else { return self.overflow(bytes) };
        // In WebAssembly a copy of unknown length is a call into the host, which costs more than a short one does.
        match bytes.len() {
            1 => room[0] = bytes[0],
            2..4 => copy_ends::<2>(room, bytes),
            4..8 => copy_ends::<4>(room, bytes),
            8..16 => copy_ends::<8>(room, bytes),
            16..32 => copy_ends::<16>(room, bytes),
            _ => room.copy_from_slice(bytes),
        }
        self.used += bytes.len();
        Ok(())
    }

    /// Adds a weight as text, as [`Number`] shows it.
    #[inline]
    pub fn put_number(&mut self, value: f64) -> Result {
        match Number(value).whole() {
            Some(whole) => self.put(itoa::Buffer::new().format(whole)),
            None => self.put(Number(value).to_string()),
        }
    }

    #[cold]
    fn overflow(&mut self, bytes: &[u8]) -> Result {
        for chunk in bytes.chunks(BUFFER) {
            self.drain()?;
            self.buffer[..chunk.len()].copy_from_slice(chunk);
            self.used = chunk.len();
        }
        Ok(())
    }

    fn drain(&mut self) -> Result {
        Ok(self.file.write(&self.buffer[..std::mem::take(&mut self.used)])?)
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
        if self.used > 0 && !std::thread::panicking() {
            drop(self.drain());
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
