//! Finishing a recording: the agent's stream becomes a perf.data, and copied stacks become call chains.

use super::{
    Parsed,
    attr::{Attr, field},
    chains::{CUT, ChainMaker},
    layout::Layout,
    records::{Frame, kind},
    sample::RawSample,
    scan::{self, Scan},
    tasks::History,
};
use crate::{Error, Result, bytes::Bytes, in_order};
use std::{
    fs::File,
    io::{BufWriter, Write},
};
use tracehost_model::{Builder, FileRange, Unwinder};
use tracehost_recorder::pack::Packer;

const HEADER_SIZE: usize = 8;
const MAX_RECORD_SIZE: usize = u16::MAX as usize / 8 * 8;

/// A file that the agent sent, because it could not be pulled by its path.
#[derive(Debug)]
pub struct SentFile {
    /// Its path in the recording.
    pub path: String,
    /// Its bytes, in pieces.
    pub parts: Vec<FileRange>,
    /// Whether all of it arrived.
    pub is_whole: bool,
}

/// A recording as its recorder left it.
pub struct Unfinished {
    scan: Scan,
    layout: Layout,
    /// The records, in pieces that can be rewritten apart.
    pieces: Vec<FileRange>,
    keeps_copies: bool,
}

/// Whether an event's samples lose their copied stacks.
pub(super) fn has_copies(sample_type: u64) -> bool {
    let needed = field::CALLCHAIN | field::REGS_USER | field::STACK_USER;
    sample_type & needed == needed && sample_type & field::BRANCH_STACK == 0
}

impl Unfinished {
    /// None: it needs no finishing, or holds what rewriting would break.
    pub fn open(file: &FileRange, keeps_copies: bool) -> Result<Option<Self>> {
        let scan = scan::scan(file, &Vec::new)?;
        let can_shrink = !keeps_copies && scan.attrs.list.iter().any(|attr| has_copies(attr.sample_type));
        let is_plain = !scan.big_endian && !scan.aux.is_present() && !scan.is_compressed;
        if !is_plain || !(scan.is_packed || can_shrink) {
            return Ok(None);
        }
        let Some((layout, data)) = Layout::read(file)? else { return Ok(None) };
        let first_sent = scan.sent_from.unwrap_or(data.offset + data.length);
        let starts = scan.chunks.iter().map(|chunk| chunk.offset);
        let edges: Vec<u64> = [data.offset].into_iter().chain(starts).chain([first_sent]).collect();
        let piece = |edges: &[u64]| data.slice(edges[0].saturating_sub(data.offset), edges[1].saturating_sub(edges[0]));
        Ok(Some(Self { pieces: edges.windows(2).map(piece).collect(), scan, layout, keeps_copies }))
    }

    /// The files that came with it. The finished recording does not hold them.
    pub fn sent_files(&self) -> &[SentFile] {
        &self.scan.sent
    }

    /// Writes the finished perf.data. `builder` is used only to follow the mappings.
    pub fn write(mut self, unwinder: &dyn Unwinder, builder: &mut Builder, file: &mut File) -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 20, file);
        if !self.keeps_copies {
            self.layout.remove_copies();
        }
        self.layout.write_start(&mut out)?;
        if self.keeps_copies {
            // An unpacked piece is too large to be held in memory.
            let mut rewriter = Rewriter::new(&self.scan, None);
            for piece in &self.pieces {
                rewriter.piece(piece, &mut out)?;
            }
        } else {
            let history = History::replay(&mut self.scan, unwinder, &|_, _| None, builder);
            in_order(
                self.pieces.len(),
                || Rewriter::new(&self.scan, Some(ChainMaker::new(&self.scan, &history, unwinder))),
                |rewriter, index| {
                    let mut bytes = Vec::new();
                    rewriter.piece(&self.pieces[index], &mut bytes).map(|()| bytes)
                },
                |bytes| Ok(out.write_all(&bytes)?),
            )?;
        }
        self.layout.write_end(&mut out)?;
        Ok(out.flush()?)
    }
}

struct Rewriter<'a> {
    scan: &'a Scan,
    /// None: the copies stay.
    chains: Option<ChainMaker<'a>>,
    packer: Packer,
    chain: Vec<u64>,
    record: Vec<u8>,
}

impl<'a> Rewriter<'a> {
    fn new(scan: &'a Scan, chains: Option<ChainMaker<'a>>) -> Self {
        Self { scan, chains, packer: Packer::default(), chain: Vec::new(), record: Vec::new() }
    }

    fn piece(&mut self, piece: &FileRange, out: &mut impl Write) -> Result<()> {
        let (bytes, mut unpacked) = (piece.to_vec()?, Vec::new());
        let mut rest = Bytes::new(&bytes, false);
        while let Some(frame) = Frame::parse(rest).filter(Frame::is_plausible) {
            let offset = piece.offset + (bytes.len() - rest.rest.len()) as u64;
            let Some(record) = rest.take(frame.stride()) else { break };
            let damaged = || Error::at(offset, "a damaged sample");
            let body = match frame.kind {
                kind::SAMPLE => &record[HEADER_SIZE..],
                kind::PACKED_SAMPLE => {
                    self.packer.unpack(&record[HEADER_SIZE..], &mut unpacked).ok_or_else(damaged)?;
                    &unpacked
                }
                kind::PACKING_RESET => {
                    self.packer.reset();
                    continue;
                }
                _ => {
                    out.write_all(record)?;
                    continue;
                }
            };
            self.sample(frame.misc, body).ok_or_else(damaged)?;
            out.write_all(&self.record)?;
        }
        Ok(())
    }

    /// Puts the finished record into `self.record`.
    fn sample(&mut self, misc: u16, body: &[u8]) -> Parsed {
        let attr = self.scan.attrs.list.get(self.scan.attrs.of_sample(Bytes::new(body, false)))?;
        self.record.clear();
        self.record.resize(HEADER_SIZE, 0);
        if self.chains.is_some() && has_copies(attr.sample_type) {
            self.append_unwound(attr, misc, body)?;
        } else {
            self.record.extend_from_slice(body);
        }
        let size = u16::try_from(self.record.len()).ok()?;
        self.record[..4].copy_from_slice(&kind::SAMPLE.to_le_bytes());
        self.record[4..6].copy_from_slice(&misc.to_le_bytes());
        self.record[6..HEADER_SIZE].copy_from_slice(&size.to_le_bytes());
        Some(())
    }

    /// Appends the fields up to the raw data, with the whole call chain in place of the kernel's.
    fn append_unwound(&mut self, attr: &Attr, misc: u16, body: &[u8]) -> Parsed {
        let sample = RawSample::parse(attr, Bytes::new(body, false))?;
        let chain_start = sample.chain.as_ptr().addr() - body.as_ptr().addr();
        let raw_size = if attr.has(field::RAW) { size_of::<u32>() + sample.raw.len() } else { 0 };
        let raw = body.get(chain_start + sample.chain.len()..)?.get(..raw_size)?;
        self.chain.clear();
        self.chains.as_mut()?.append(&sample, attr, misc, &mut self.chain);
        let room = MAX_RECORD_SIZE.checked_sub(HEADER_SIZE + chain_start + raw_size)? / 8;
        if self.chain.len() > room {
            self.chain.truncate(room.checked_sub(1)?);
            self.chain.push(CUT);
        }
        self.record.extend_from_slice(&body[..chain_start - size_of::<u64>()]);
        self.record.extend((self.chain.len() as u64).to_le_bytes());
        self.record.extend(self.chain.iter().flat_map(|word| word.to_le_bytes()));
        self.record.extend_from_slice(raw);
        Some(())
    }
}
