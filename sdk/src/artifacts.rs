//! The raw files of the inputs.

pub use crate::{
    bindings::wit::artifacts::Artifact,
    host::artifacts::{all, format, read},
};
use std::io;

/// How much a [`Reader`] asks the host for at a time.
pub(crate) const BLOCK: u32 = 256 << 10;

/// All of an artifact, by its position in [`all`].
pub fn read_all(index: usize) -> crate::Result<Vec<u8>> {
    crate::read_pieces(|offset, length| read(index as u32, offset, length))
}

/// Reads an artifact from its start, a block at a time.
pub struct Reader {
    index: u32,
    /// Where the next block starts.
    offset: u64,
    block: io::Cursor<Vec<u8>>,
}

impl Reader {
    /// For the artifact at this position in [`all`].
    pub fn new(index: usize) -> Self {
        Self { index: index as u32, offset: 0, block: io::Cursor::default() }
    }
}

impl io::BufRead for Reader {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.block.fill_buf()?.is_empty() {
            let block = read(self.index, self.offset, BLOCK).map_err(io::Error::other)?;
            self.offset += block.len() as u64;
            self.block = io::Cursor::new(block);
        }
        self.block.fill_buf()
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.block.consume(amount);
    }
}

impl io::Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::BufRead::fill_buf(self)?;
        self.block.read(buffer)
    }
}
