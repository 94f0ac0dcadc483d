//! The first pass: keep every record but the samples, and note where those lie.

use super::{
    Parsed,
    attr::{Attr, Attrs},
    aux_trace::AuxRecords,
    features::{self, Features},
    header,
    records::{AUXTRACE, Frame, MAX_RECORD, SAMPLE, TRACING_DATA, Window},
    simpleperf,
};
use crate::{Error, Result, bytes::Bytes, expansion_limit, too_expanded};
use std::io::{BufWriter, Write};
use tracehost_model::{BuildId, FileRange, Switch, Symbol};
use zstd::stream::raw::{Decoder, Operation};

/// About how many bytes of samples one worker takes at a time.
const CHUNK: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct Mapping {
    pub pid: i32,
    pub in_kernel: bool,
    pub is_data: bool,
    /// simpleperf's mark for JIT code, whose symbols have run-time addresses.
    pub is_jit: bool,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub build_id: Option<BuildId>,
    pub path: String,
}

/// A record that changes what later samples mean.
#[derive(Debug)]
pub(super) enum Change {
    Map(Mapping),
    Name { pid: i32, tid: i32, name: String, is_exec: bool },
    Fork { pid: i32, tid: i32, parent_pid: i32, parent_tid: i32, copies_maps: bool },
}

#[derive(Default)]
pub(super) struct Scan {
    pub big_endian: bool,
    pub attrs: Attrs,
    pub features: Features,
    pub changes: Vec<(u64, Change)>,
    /// Runs of whole records that hold samples.
    pub chunks: Vec<FileRange>,
    pub aux: AuxRecords,
    pub warnings: Vec<String>,
    lost_records: u64,
    lost_samples: u64,
    /// Totals that perf 6.1 and later add at the end, which repeat what the kernel reported.
    lost_totals: u64,
    split: Vec<u8>,
    /// Paths by the ids of old simpleperf's DSO records.
    dso_paths: foldhash::HashMap<u64, String>,
    damaged: u64,
}

/// The compressed records of a file are one zstd stream, cut without regard to the records inside.
struct Inflater {
    decoder: Decoder<'static>,
    out: BufWriter<std::fs::File>,
    buffer: Vec<u8>,
    budget: u64,
}

impl Inflater {
    fn new(compressed: u64) -> Result<Self> {
        let out = BufWriter::new(tempfile::tempfile()?);
        Ok(Self { decoder: Decoder::new()?, out, buffer: vec![0; 256 << 10], budget: expansion_limit(compressed) })
    }

    fn feed(&mut self, mut input: &[u8], offset: u64) -> Result<()> {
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
}

pub(super) fn scan(file: FileRange, parts: Vec<FileRange>) -> Result<Scan> {
    let header = header::read(&file)?;
    let mut scan = Scan { big_endian: header.big_endian, attrs: header.attrs, ..Scan::default() };
    let unfinished = header.warning.is_some();
    scan.warnings.extend(header.warning);
    for entry in header.event_types.slice(0, 1 << 20).to_vec()?.chunks_exact(72) {
        scan.features.add_event_type(Bytes::new(entry, scan.big_endian));
    }
    let mut is_split = false;
    for (feature, section) in header.features {
        if feature == features::INIT_MAP {
            scan.walk(section, unfinished, false)?;
        } else if feature == features::DIRECTORY {
            is_split = true;
        } else if Features::is_read(feature)
            && scan.features.add(feature, Bytes::new(&section.to_vec()?, scan.big_endian)).is_none()
        {
            scan.warnings.push(format!("feature section {feature}, at offset {}, is damaged", section.offset));
        }
    }
    scan.walk(header.data, unfinished, false)?;
    if is_split && parts.is_empty() && scan.chunks.is_empty() {
        scan.warnings.push("it is part of a folder that perf made, and its samples are not beside it".into());
    }
    parts.into_iter().filter(|_| is_split).try_for_each(|part| scan.walk(part, unfinished, false))?;
    if scan.attrs.list.is_empty() {
        return Err(Error::at(file.length, "the file ends before it describes any event"));
    }
    if scan.damaged > 0 {
        scan.warnings.push(format!("{} records are too short for their type and were skipped", scan.damaged));
    }
    scan.features.name_events(&mut scan.attrs);
    Ok(scan)
}

impl Scan {
    pub fn lost(&self) -> u64 {
        self.lost_records.max(self.lost_totals).saturating_add(self.lost_samples)
    }

    /// With `unfinished`, whatever follows the last good record is what a killed recorder left, and no error.
    pub fn walk(&mut self, data: FileRange, unfinished: bool, inflated: bool) -> Result<()> {
        let mut window = Window::new(data.clone());
        let mut inflater = None;
        let (mut at, mut chunk_start) = (0, None);
        while at < data.length {
            let frame = Frame::parse(Bytes::new(window.get(at, 16)?, self.big_endian));
            if let Some(frame) = frame.filter(|frame| !frame.is_plausible()) {
                if unfinished {
                    break;
                }
                let place = if inflated { " of the decompressed records" } else { "" };
                let what = format!("impossible record (type {}, size {}){place}", frame.kind, frame.size);
                return Err(Error::at(data.offset + at, what));
            }
            let Some(frame) = frame.filter(|frame| frame.stride() <= data.length - at) else {
                if !unfinished {
                    self.warnings
                        .push(format!("the file is cut short inside the record at offset {}", data.offset + at));
                }
                break;
            };
            if frame.kind == SAMPLE {
                chunk_start.get_or_insert(at);
                // Copied stacks make samples so large that reading only their headers is faster.
                window.read_ahead = if frame.size > 4096 { 64 } else { 128 << 10 };
            } else {
                if frame.payload > 0 {
                    self.chunks.extend(chunk_start.take().map(|start| data.slice(start, at - start)));
                }
                let payload = data.slice(at + frame.size, frame.payload);
                let Some(body) = window.get(at, frame.size as usize)?.get(8..frame.size as usize) else {
                    self.warnings.push("the file shrank while it was being read".into());
                    break;
                };
                let mut body = Bytes::new(body, self.big_endian);
                if matches!(frame.kind, 81 | 83) && !inflated {
                    // The second form is padded, and so states its length.
                    let input =
                        if frame.kind == 83 { body.u64().and_then(|size| body.take(size)) } else { Some(body.rest) };
                    let inflater = match &mut inflater {
                        Some(inflater) => inflater,
                        None => inflater.insert(Inflater::new(data.length)?),
                    };
                    inflater.feed(input.unwrap_or_default(), data.offset + at)?;
                } else if self.record(frame, body, payload).is_none() {
                    self.damaged += 1;
                }
            }
            at += frame.stride();
            if let Some(start) = chunk_start.take_if(|start| at - *start >= CHUNK) {
                self.chunks.push(data.slice(start, at - start));
            }
        }
        self.chunks.extend(chunk_start.map(|start| data.slice(start, at - start)));
        match inflater {
            Some(inflater) => {
                self.walk(FileRange::whole(inflater.out.into_inner().map_err(|e| e.into_error())?)?, unfinished, true)
            }
            None => Ok(()),
        }
    }

    fn record(&mut self, frame: Frame, mut body: Bytes, payload: FileRange) -> Parsed {
        let whole = body;
        let change = match frame.kind {
            1 | 10 => match mapping(frame, body)? {
                // A guest's mappings belong to another kernel.
                _ if frame.misc & 7 > 3 => return Some(()),
                mapping => Change::Map(mapping),
            },
            3 => {
                let (pid, tid) = (body.i32()?, body.i32()?);
                Change::Name { pid, tid, name: body.c_string().into_owned(), is_exec: frame.misc & 1 << 13 != 0 }
            }
            7 => {
                let (pid, parent_pid, tid, parent_tid) = (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
                Change::Fork { pid, tid, parent_pid, parent_tid, copies_maps: frame.misc & 1 << 13 == 0 }
            }
            // KSYMBOL: a BPF program or a trampoline was loaded.
            17 => {
                let (start, length, _kind, flags) = (body.u64()?, body.u32()?.into(), body.u16()?, body.u16()?);
                if flags & 1 != 0 {
                    return Some(());
                }
                let path = body.c_string().into_owned();
                let symbols = vec![Symbol { start, size: length, name: path.as_str().into() }];
                self.features
                    .files
                    .entry(path.clone())
                    .or_insert(simpleperf::File { kind: simpleperf::SYMBOL_MAP, ..Default::default() })
                    .symbols
                    .extend(symbols);
                Change::Map(Mapping {
                    pid: -1,
                    in_kernel: true,
                    is_data: false,
                    is_jit: true,
                    start,
                    length,
                    offset: 0,
                    build_id: None,
                    path,
                })
            }
            _ => return self.side_record(frame, body, payload),
        };
        self.changes.push((self.attrs.trailer(whole).time, change));
        Some(())
    }

    fn side_record(&mut self, frame: Frame, mut body: Bytes, payload: FileRange) -> Parsed {
        match frame.kind {
            2 => self.lost_records = self.lost_records.saturating_add(body.at(8)?.u64()?),
            // Bit 15 marks samples that a BPF filter dropped on purpose.
            13 if frame.misc & 1 << 15 == 0 => {
                let total =
                    if self.attrs.trailer(body).time == 0 { &mut self.lost_totals } else { &mut self.lost_samples };
                *total = total.saturating_add(body.u64()?);
            }
            11 => self.aux.note_flags(body.at(16)?.u64()?, self.attrs.trailer(body)),
            12 => self.aux.started.push((body.i32()?, body.i32()?)),
            14 | 15 if self.aux.is_present() => {
                let trailer = self.attrs.trailer(body);
                let other = if frame.kind == 15 { (body.i32()?, body.i32()?) } else { (-1, -1) };
                let switch =
                    Switch { time: trailer.time, leaving: frame.misc & 1 << 13 != 0, task: trailer.task, other };
                self.aux.switches.extend(trailer.cpu.map(|cpu| (cpu, switch)));
            }
            64 => {
                let size = body.at(4)?.u32()?.max(64);
                let attr = Attr::parse(body.part(size.into())?)?;
                self.attrs.add(attr, body);
            }
            65 => self.features.add_event_type(body)?,
            TRACING_DATA if payload.length == 0 => self.features.add_tracepoints(body.at(4)?.rest),
            TRACING_DATA => self.features.add_tracepoints(&payload.slice(0, MAX_RECORD).to_vec().ok()?),
            67 => self.features.add_build_id(frame.misc, body)?,
            70 => self.aux.set_info(body)?,
            AUXTRACE => self.aux.add_data(body, payload)?,
            78 if body.u64()? == 2 => self.features.names_by_id.push((body.u64()?, body.c_string().into_owned())),
            79 => self.aux.time_conversion = Some([body.u64()?, body.u64()?, body.u64()?]),
            80 => self.features.add(body.u64()? as usize, body)?,
            32769.. => return self.simpleperf_record(frame.kind, body),
            _ => {}
        }
        Some(())
    }

    fn simpleperf_record(&mut self, kind: u32, mut body: Bytes) -> Parsed {
        self.features.is_simpleperf = true;
        match kind {
            32769 => {
                let size = body.u32()?;
                self.features.kernel_symbols = simpleperf::parse_kallsyms(body.take(size.into())?);
            }
            32770 => {
                let (kind, id, first_address) = (body.u64()?, body.u64()?, body.u64()?);
                let path = body.c_string().into_owned();
                self.features
                    .files
                    .insert(path.clone(), simpleperf::File { kind, first_address, ..Default::default() });
                self.dso_paths.insert(id, path);
            }
            32771 => {
                let (start, size, id) = (body.u64()?, body.u64()?, body.u64()?);
                let file = self.features.files.get_mut(self.dso_paths.get(&id)?)?;
                file.symbols.push(Symbol { start, size, name: body.c_string().into() });
            }
            // A record too large for perf's 16-bit size comes in pieces.
            32772 if (self.split.len() as u64) < MAX_RECORD => self.split.extend_from_slice(body.rest),
            32773 => {
                let joined = std::mem::take(&mut self.split);
                let joined = Bytes::new(&joined, self.big_endian);
                let kind = Frame::parse(joined)?.kind;
                if kind == TRACING_DATA {
                    self.features.add_tracepoints(joined.at(12)?.rest);
                } else if !matches!(kind, 32772 | 32773) {
                    self.simpleperf_record(kind, joined.at(8)?)?;
                }
            }
            32774 => {
                for _ in 0..body.u64()? {
                    let (index, id) = (body.u64()? as usize, body.u64()?);
                    if index < self.attrs.list.len() {
                        self.attrs.by_id.insert(id, index);
                    }
                }
            }
            32777 => self.features.add_tracepoints(body.at(4)?.rest),
            _ => {}
        }
        Some(())
    }
}

fn mapping(frame: Frame, mut body: Bytes) -> Parsed<Mapping> {
    let (pid, _tid, start, length, offset) = (body.i32()?, body.i32()?, body.u64()?, body.u64()?, body.u64()?);
    let (mut build_id, mut protection) = (None, 0);
    if frame.kind == 10 {
        let identity = body.take(24)?;
        if frame.misc & 1 << 14 != 0 {
            build_id = BuildId::new(&identity[4..][..usize::from(identity[0]).min(20)]);
        }
        (protection, _) = (body.u32()?, body.u32()?);
    }
    let (in_kernel, is_data, is_jit) = (frame.misc & 7 == 1, frame.misc & 1 << 13 != 0, protection & 0x4000 != 0);
    Some(Mapping {
        pid,
        in_kernel,
        is_data,
        is_jit,
        start,
        length,
        offset,
        build_id,
        path: body.c_string().into_owned(),
    })
}
