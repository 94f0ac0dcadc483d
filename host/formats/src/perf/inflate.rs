//! The compressed records of a file, which are one zstd stream, cut without regard to the records inside.

use crate::{Error, Result, expansion_limit, too_expanded};
use std::io::{BufWriter, Write};
use tracehost_model::FileRange;
use zstd::stream::raw::{Decoder, Operation};

pub(super) struct Inflater {
    decoder: Decoder<'static>,
    out: BufWriter<std::fs::File>,
    buffer: Vec<u8>,
    budget: u64,
}

impl Inflater {
    pub fn new(compressed: u64) -> Result<Self> {
        let out = BufWriter::new(tempfile::tempfile()?);
        Ok(Self { decoder: Decoder::new()?, out, buffer: vec![0; 256 << 10], budget: expansion_limit(compressed) })
    }

    pub fn feed(&mut self, mut input: &[u8], offset: u64) -> Result<()> {
        loop {
            let step = self.decoder.run_on_buffers(input, &mut self.buffer);
            let step = step.map_err(|error| Error::at(offset, format!("damaged compressed record ({error})")))?;
            self.budget = self.budget.checked_sub(step.bytes_written as u64).ok_or_else(too_expanded)?;
            self.out.write_all(&self.buffer[..step.bytes_written])?;
            input = &input[step.bytes_read..];
            if input.is_empty() && step.bytes_written < self.buffer.len() {
                return Ok(());
            }
        }
    }

    pub fn finish(self) -> Result<FileRange> {
        Ok(FileRange::whole(self.out.into_inner().map_err(|error| error.into_error())?)?)
    }
}
