//! Writing the records of [`heap_stream`].

use crate::{
    heap_stream::{self, MAX_BODY},
    linux::{Result, output::Output},
};
use alloc::{vec, vec::Vec};
use rustix::fd::OwnedFd;

const FILE_BLOCK: usize = 60 << 10;

#[derive(Default)]
pub struct Body(Vec<u8>);

impl Body {
    #[inline]
    pub fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.extend_from_slice(bytes);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a list should go on in another record.
    pub fn is_full(&self) -> bool {
        self.0.len() > MAX_BODY / 2
    }
}

pub struct Stream {
    pub output: Output,
}

impl Stream {
    pub fn new(mut output: Output) -> Self {
        output.queue.extend_from_slice(heap_stream::MAGIC);
        Self { output }
    }

    fn push(&mut self, kind: u8, parts: [&[u8]; 2]) {
        let queue = &mut self.output.queue;
        queue.push(kind);
        queue.extend_from_slice(&Body::default().number((parts[0].len() + parts[1].len()) as u64).0);
        for part in parts {
            queue.extend_from_slice(part);
        }
    }

    /// Writes a record, and empties the body.
    pub fn write(&mut self, kind: u8, body: &mut Body) {
        self.push(kind, [&body.0, &[]]);
        body.0.clear();
    }

    /// The same for a record of a process.
    pub fn write_for(&mut self, process: u64, kind: u8, body: &mut Body) {
        self.push(kind, [&Body::default().number(process).0, &body.0]);
        body.0.clear();
    }

    pub fn write_file(&mut self, path: &[u8], file: &OwnedFd) -> Result {
        self.push(heap_stream::FILE_START, [path, &[]]);
        let mut block = vec![0; FILE_BLOCK];
        let mut offset = 0;
        while let Ok(count @ 1..) = rustix::io::pread(file, &mut block[..], offset) {
            self.push(heap_stream::FILE_DATA, [&block[..count], &[]]);
            self.output.send()?;
            offset += count as u64;
        }
        self.push(heap_stream::FILE_DATA, [&[], &[]]);
        Ok(())
    }
}
