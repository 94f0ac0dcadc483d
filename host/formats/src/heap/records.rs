//! Cutting a heap recording into its records.

use crate::perf::SentFile;
use std::io::{self, BufReader, Read};
use tracehost_model::FileRange;
use tracehost_recorder::heap_stream::{FILE_DATA, FILE_START, MAGIC, MAX_BODY};

pub(super) struct Record<'a> {
    pub kind: u8,
    /// Where its body lies.
    pub offset: u64,
    pub body: &'a [u8],
}

pub(super) struct Records {
    input: BufReader<FileRange>,
    position: u64,
    body: Vec<u8>,
}

impl Records {
    /// None: it does not start as this version's do.
    pub fn open(file: &FileRange) -> io::Result<Option<Self>> {
        let position = MAGIC.len() as u64;
        let input = BufReader::with_capacity(256 << 10, file.slice(position, u64::MAX));
        Ok((file.slice(0, position).to_vec()? == MAGIC).then_some(Self { input, position, body: Vec::new() }))
    }

    fn byte(&mut self) -> io::Result<Option<u8>> {
        self.position += 1;
        (&mut self.input).bytes().next().transpose()
    }

    fn length(&mut self) -> io::Result<Option<usize>> {
        let mut length = 0;
        for shift in [0, 7, 14] {
            let Some(byte) = self.byte()? else { break };
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(Some(length).filter(|length| *length <= MAX_BODY));
            }
        }
        Ok(None)
    }

    /// None at the end, and at a record that is not whole.
    pub fn next(&mut self) -> io::Result<Option<Record<'_>>> {
        let Some(kind) = self.byte()? else { return Ok(None) };
        let Some(length) = self.length()? else { return Ok(None) };
        self.body.clear();
        let is_whole = (&mut self.input).take(length as u64).read_to_end(&mut self.body)? == length;
        let offset = self.position;
        self.position += length as u64;
        Ok(is_whole.then_some(Record { kind, offset, body: &self.body }))
    }
}

/// The binaries that came with a heap recording. None: the file is none.
pub fn sent_files(file: &FileRange) -> io::Result<Option<Vec<SentFile>>> {
    let mut files = Vec::<SentFile>::new();
    let Some(mut records) = Records::open(file)? else { return Ok(None) };
    while let Some(Record { kind, offset, body }) = records.next()? {
        match (kind, files.last_mut()) {
            (FILE_START, _) => {
                files.push(SentFile { path: String::from_utf8_lossy(body).into(), parts: Vec::new(), is_whole: false });
            }
            (FILE_DATA, Some(last)) if body.is_empty() => last.is_whole = true,
            (FILE_DATA, Some(last)) => last.parts.push(file.slice(offset, body.len() as u64)),
            _ => {}
        }
    }
    Ok(Some(files))
}
