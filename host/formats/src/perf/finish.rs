//! Finishing a recording: the agent's stream becomes a perf.data, and copied stacks become call chains.

use super::{
    attr::{Attr, Purpose, field, has_replaceable_copies},
    chains::{ChainMaker, JOINED},
    changes::{Change, Mapping, TimedChange},
    cuts::Cut,
    history::History,
    joins::{JoinedChains, Joiner},
    layout::Layout,
    records::{Frame, kind},
    sample::RawSample,
    scan::{self, Scan, SentFile},
};
use crate::{
    Error, Result,
    bytes::{Bytes, Parsed},
    in_order,
};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufWriter, Write},
};
use tracehost_model::{Builder, FileRange, Unwinder};
use tracehost_recorder::{pack::Packer, snapshot};

const HEADER_SIZE: usize = 8;
const MAX_RECORD_SIZE: usize = u16::MAX as usize / 8 * 8;

/// What becomes of the copies of stacks in a recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StackCopies {
    /// They stay.
    Keep,
    /// Call chains take their place.
    Replace,
}

/// A recording as its recorder left it.
pub struct Unfinished {
    scan: Scan,
    layout: Layout,
    /// The records, in pieces that can be rewritten apart.
    pieces: Vec<FileRange>,
    keeps_copies: bool,
}

impl Unfinished {
    /// None: it needs no finishing, or holds what rewriting would break.
    pub fn open(file: &FileRange, copies: StackCopies) -> Result<Option<Self>> {
        let keeps_copies = copies == StackCopies::Keep;
        let scan = scan::scan(file, &Vec::new)?;
        let can_shrink = !keeps_copies && scan.attrs.list.iter().any(|attr| has_replaceable_copies(attr.sample_type));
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

    /// Lists the user binaries whose mappings have build ids. A path that stood for several has its last.
    fn list_build_ids(&mut self) {
        let mut latest = BTreeMap::new();
        for TimedChange { time, change } in &self.scan.changes {
            if let Change::Map(Mapping { in_kernel: false, build_id: Some(id), path, .. }) = change
                && !self.scan.features.build_ids.contains_key(path)
                && latest.get(path).is_none_or(|(known, _)| known <= time)
            {
                latest.insert(path, (*time, *id));
            }
        }
        for (path, (_, id)) in latest {
            self.layout.add_build_id(path, id);
        }
    }

    /// Writes the finished perf.data. `builder` is used only to follow the mappings.
    pub fn write(mut self, unwinder: &dyn Unwinder, builder: &mut Builder, file: &mut File) -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 20, file);
        self.list_build_ids();
        if !self.keeps_copies {
            self.layout.remove_copies();
        }
        let has_chains = |attr: &&Attr| attr.has(field::CALLCHAIN);
        if !self.keeps_copies
            && self.scan.attrs.list.iter().filter(has_chains).all(|attr| has_replaceable_copies(attr.sample_type))
        {
            self.layout.add_facts(&record_header(kind::CHAINS_CHECKED, 0, HEADER_SIZE as u16));
        }
        self.layout.write_start(&mut out)?;
        let history = History::replay(&mut self.scan, unwinder, &|_, _| None, builder);
        let rewriter = || Rewriter {
            scan: &self.scan,
            history: &history,
            keeps_copies: self.keeps_copies,
            chains: ChainMaker::new(&self.scan, &history, unwinder),
            chain: Vec::new(),
            record: Vec::new(),
        };
        if self.keeps_copies {
            // An unpacked piece is too large to be held in memory.
            let mut rewriter = rewriter();
            for piece in &self.pieces {
                self.layout.add_facts(&rewriter.piece(piece, &mut out)?);
            }
        } else {
            let rewrite = |rewriter: &mut Rewriter, index: usize| {
                let mut records = Vec::new();
                rewriter.piece(&self.pieces[index], &mut records).map(|facts| (records, facts))
            };
            in_order(self.pieces.len(), rewriter, rewrite, |(records, facts)| {
                self.layout.add_facts(&facts);
                Ok(out.write_all(&records)?)
            })?;
        }
        self.layout.write_end(&mut out)?;
        Ok(out.flush()?)
    }
}

fn record_header(kind: u32, misc: u16, size: u16) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes()].concat()
}

/// A record of a piece, unpacked.
enum Item<'a> {
    Sample {
        position: usize,
        misc: u16,
        body: &'a [u8],
    },
    Snapshot(snapshot::Header, &'a [u8]),
    /// These two have the record's header too.
    Fact(&'a [u8]),
    Other(&'a [u8]),
}

/// Hands over each record of the piece that starts at `offset`. `take` gives None for one that is damaged.
fn for_each_item(bytes: &[u8], offset: u64, mut take: impl FnMut(Item) -> Result<Parsed>) -> Result<()> {
    let mut packer = None::<Packer>;
    let mut unpacked = Vec::new();
    let mut rest = Bytes::little_endian(bytes);
    while let Some(frame) = Frame::parse(rest).filter(Frame::is_plausible) {
        let position = bytes.len() - rest.rest.len();
        let Some(record) = rest.take(frame.stride()) else { break };
        let damaged = || Error::at(offset + position as u64, "a damaged sample");
        let body = &record[HEADER_SIZE..];
        let item = match frame.kind {
            kind::SAMPLE => Item::Sample { position, misc: frame.misc, body },
            kind::PACKED_SAMPLE => {
                packer.get_or_insert_default().unpack(body, &mut unpacked).ok_or_else(damaged)?;
                Item::Sample { position, misc: frame.misc, body: &unpacked }
            }
            kind::PACKING_RESET => {
                packer = None;
                continue;
            }
            kind::STACK_SNAPSHOT => {
                let header =
                    snapshot::decode(body, packer.get_or_insert_default(), &mut unpacked).ok_or_else(damaged)?;
                Item::Snapshot(header, &unpacked)
            }
            fact if kind::is_fact(fact) => Item::Fact(record),
            _ => Item::Other(record),
        };
        take(item)?.ok_or_else(damaged)?;
    }
    Ok(())
}

struct Rewriter<'a> {
    scan: &'a Scan,
    history: &'a History,
    keeps_copies: bool,
    chains: ChainMaker<'a>,
    chain: Vec<u64>,
    record: Vec<u8>,
}

impl<'a> Rewriter<'a> {
    fn attr_of(&self, body: &[u8]) -> Parsed<&'a Attr> {
        self.scan.attrs.list.get(self.scan.attrs.of_sample(Bytes::little_endian(body)))
    }

    /// The launcher's system calls stay, since the command has the descriptors that they leave.
    fn is_of_launcher(&self, body: &[u8]) -> bool {
        let attr = self.attr_of(body).filter(|attr| attr.purpose != Purpose::Trace);
        let sample = attr.and_then(|attr| RawSample::parse(attr, Bytes::little_endian(body)));
        sample.is_some_and(|sample| self.history.launchers.contains(sample.tid, sample.time))
    }

    fn join(&mut self, bytes: &[u8], offset: u64) -> Result<JoinedChains> {
        let mut joiner = Joiner::default();
        let mut take = |item: Item| match item {
            Item::Sample { body, .. } if self.is_of_launcher(body) => Some(()),
            Item::Sample { position, body, .. } => {
                let attr = self.attr_of(body)?;
                if attr.purpose == Purpose::Trace {
                    return Some(());
                }
                joiner.add_sample(
                    position,
                    &RawSample::parse(attr, Bytes::little_endian(body))?,
                    attr,
                    &mut self.chains,
                );
                Some(())
            }
            Item::Snapshot(header, part) => {
                joiner.add_snapshot_part(header, part, &mut self.chains);
                Some(())
            }
            Item::Fact(_) | Item::Other(_) => Some(()),
        };
        for_each_item(bytes, offset, |item| Ok(take(item)))?;
        Ok(joiner.finish())
    }

    /// Writes a piece's finished records, and gives those that belong in tracehost's own section.
    fn piece(&mut self, piece: &FileRange, out: &mut impl Write) -> Result<Vec<u8>> {
        let bytes = piece.to_vec()?;
        let joined = if self.scan.has_snapshots { self.join(&bytes, piece.offset)? } else { JoinedChains::default() };
        let mut facts = Vec::new();
        for_each_item(&bytes, piece.offset, |item| {
            match item {
                Item::Sample { body, .. } if self.is_of_launcher(body) => {}
                Item::Sample { position, misc, body } => {
                    if self.sample(misc, body, joined.get(&position).map(Vec::as_slice)).is_none() {
                        return Ok(None);
                    }
                    out.write_all(&self.record)?;
                }
                Item::Snapshot(..) => {}
                Item::Fact(record) => facts.extend_from_slice(record),
                Item::Other(record) => out.write_all(record)?,
            }
            Ok(Some(()))
        })?;
        Ok(facts)
    }

    /// Puts the finished record into `self.record`.
    fn sample(&mut self, misc: u16, body: &[u8], joined: Option<&[u64]>) -> Parsed {
        let attr = self.attr_of(body)?;
        self.record.clear();
        self.record.resize(HEADER_SIZE, 0);
        let fits = |frames: &[u64]| body.len() + size_of_val(frames) + 64 <= MAX_RECORD_SIZE;
        if has_replaceable_copies(attr.sample_type) && (!self.keeps_copies || joined.is_some_and(fits)) {
            self.append_unwound(attr, misc, body, joined)?;
        } else {
            self.record.extend_from_slice(body);
        }
        let header = record_header(kind::SAMPLE, misc, u16::try_from(self.record.len()).ok()?);
        self.record[..HEADER_SIZE].copy_from_slice(&header);
        Some(())
    }

    /// Appends the fields that stay, with the whole call chain in place of the kernel's.
    fn append_unwound(&mut self, attr: &Attr, misc: u16, body: &[u8], joined: Option<&[u64]>) -> Parsed {
        let sample = RawSample::parse(attr, Bytes::little_endian(body))?;
        let chain_start = sample.chain.as_ptr().addr() - body.as_ptr().addr();
        let after_chain = body.get(chain_start + sample.chain.len()..)?;
        let raw_size = if attr.has(field::RAW) { size_of::<u32>() + sample.raw.len() } else { 0 };
        let kept = if self.keeps_copies { after_chain } else { after_chain.get(..raw_size)? };
        self.chain.clear();
        self.chains.append(&sample, attr, misc, joined, &mut self.chain);
        if self.keeps_copies {
            self.chain.push(JOINED);
        }
        let room = MAX_RECORD_SIZE.checked_sub(HEADER_SIZE + chain_start + kept.len())? / 8;
        if self.chain.len() > room {
            self.chain.truncate(room.checked_sub(1)?);
            self.chain.push(Cut::TooDeep as u64);
        }
        self.record.extend_from_slice(&body[..chain_start - size_of::<u64>()]);
        self.record.extend((self.chain.len() as u64).to_le_bytes());
        self.record.extend(self.chain.iter().flat_map(|word| word.to_le_bytes()));
        self.record.extend_from_slice(kept);
        Some(())
    }
}
