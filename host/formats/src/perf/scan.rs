//! The first pass: keep every record but the samples, and note where those lie.

use super::{
    attr::{Attr, Attrs},
    aux_records::AuxRecords,
    changes::{Change, Mapping, TimedChange},
    deferred::DeferredChains,
    facts::Facts,
    features::{self, Features},
    header,
    inflate::Inflater,
    ordered_events::{Attachment, OrderedEvents},
    records::{CHUNK_BYTES, Frame, MAX_RECORD, Window, kind, misc},
    sample::RawSample,
    simpleperf, skim,
};
use crate::{
    Error, Result,
    bytes::{Bytes, Parsed},
};
use foldhash::HashMap;
use std::collections::BTreeMap;
use tracehost_model::{FileRange, Switch, Symbol, count_of, parse_kallsyms};

/// The size of an entry in the old table of event types.
const EVENT_TYPE_SIZE: usize = 72;
const KSYMBOL_UNREGISTERED: u16 = 1;
const UPDATE_OF_NAME: u64 = 2;

/// Packed samples can be divided only where their packing starts anew. The agent does that long before this size.
const MAX_PACKED_CHUNK_BYTES: u64 = 256 << 20;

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

/// How some records end.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// With the last record, as the header says.
    Whole,
    /// Anywhere: whatever follows the last good record is what a killed recorder left.
    Unfinished,
}

/// Where some records lie.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    InFile,
    Decompressed,
}

#[derive(Default)]
pub(super) struct Scan {
    pub big_endian: bool,
    pub attrs: Attrs,
    pub features: Features,
    pub facts: Facts,
    pub changes: Vec<TimedChange>,
    /// Runs of whole records that hold samples.
    pub chunks: Vec<FileRange>,
    /// Whether it is the agent's stream.
    pub is_packed: bool,
    pub has_snapshots: bool,
    pub is_compressed: bool,
    /// The files that the agent sent after its samples, and where in the file they start.
    pub sent: Vec<SentFile>,
    pub sent_from: Option<u64>,
    pub aux: AuxRecords,
    pub ordered_events: OrderedEvents,
    pub deferred: DeferredChains,
    /// That of the first sample in the file, or 0.
    pub first_sample_time: u64,
    /// The latest time that the first pass saw.
    pub last_time: u64,

    /// Where it is cut short or damaged.
    pub damage: Vec<String>,
    /// How many records there are of each kind that is not known.
    pub unknown: BTreeMap<u32, u64>,
    pub throttled: u64,
    lost_records: u64,
    lost_samples: u64,
    /// Totals that perf 6.1 and later add at the end, which repeat what the kernel reported.
    lost_totals: u64,
    split: Vec<u8>,
    /// Paths by the ids of old simpleperf's DSO records.
    dso_paths: HashMap<u64, String>,
    unreadable_records: u64,
}

/// `parts` gives the files of further records that `perf record --threads` puts beside this one.
pub(super) fn scan(file: &FileRange, parts: &dyn Fn() -> Vec<FileRange>) -> Result<Scan> {
    let header = header::read(file)?;
    let mut scan = Scan { big_endian: header.big_endian, attrs: header.attrs, ..Scan::default() };
    let ending = if header.damage.is_some() { Ending::Unfinished } else { Ending::Whole };
    scan.damage.extend(header.damage);
    for entry in header.event_types.slice(0, 1 << 20).to_vec()?.chunks_exact(EVENT_TYPE_SIZE) {
        scan.features.add_event_type(Bytes::new(entry, scan.big_endian));
    }
    let mut is_split = false;
    for (feature, section) in header.features {
        if feature == features::INIT_MAP || feature == features::FACTS {
            scan.walk(section, ending, Storage::InFile)?;
        } else if feature == features::DIRECTORY {
            is_split = true;
        } else if Features::is_read(feature)
            && scan.features.add(feature, Bytes::new(&section.to_vec()?, scan.big_endian)).is_none()
        {
            scan.damage.push(format!("feature section {feature}, at offset {}, is damaged", section.offset));
        }
    }
    scan.walk(header.data, ending, Storage::InFile)?;
    if is_split {
        let parts = parts();
        if parts.is_empty() && scan.chunks.is_empty() {
            scan.damage.push("it is part of a folder that perf made, and its samples are not beside it".into());
        }
        for part in parts {
            scan.walk(part, ending, Storage::InFile)?;
        }
    }
    if scan.attrs.list.is_empty() {
        return Err(Error::at(file.length, "the file ends before it describes any event"));
    }
    if scan.unreadable_records > 0 {
        scan.damage.push(format!("{} could not be read", count_of(scan.unreadable_records, "record")));
    }
    scan.deferred.build_index()?;
    if let Some(first) = scan.chunks.first() {
        scan.first_sample_time = scan.time_of_sample(&first.slice(0, u16::MAX.into())).unwrap_or(0);
    }
    scan.features.name_events(&mut scan.attrs);
    for (id, purpose) in &scan.facts.purposes {
        if let Some(&index) = scan.attrs.by_id.get(id) {
            scan.attrs.list[index].purpose = *purpose;
        }
    }
    Ok(scan)
}

impl Scan {
    /// LOST records and the totals at the end count the same overflows. LOST_SAMPLES records count what the hardware dropped.
    pub fn lost(&self) -> u64 {
        self.lost_records.max(self.lost_totals).saturating_add(self.lost_samples)
    }

    /// None: no sample starts `record`.
    fn time_of_sample(&self, record: &FileRange) -> Parsed<u64> {
        let bytes = record.to_vec().ok()?;
        let record = Bytes::new(&bytes, self.big_endian);
        Frame::parse(record).filter(|frame| frame.kind == kind::SAMPLE)?;
        let body = record.at(8)?;
        Some(RawSample::parse(self.attrs.list.get(self.attrs.of_sample(body))?, body)?.time)
    }

    /// The frame of the record at `at`. None: the records end there.
    #[inline]
    fn frame_at(&mut self, window: &mut Window, at: u64, ending: Ending, storage: Storage) -> Result<Option<Frame>> {
        let frame = Frame::parse(Bytes::new(window.get(at, 16)?, self.big_endian));
        let offset = window.file.offset + at;
        match frame {
            Some(frame) if frame.is_plausible() && frame.stride() <= window.file.length - at => Ok(Some(frame)),
            _ if ending == Ending::Unfinished => Ok(None),
            Some(frame) if !frame.is_plausible() => {
                let place = if storage == Storage::Decompressed { " of the decompressed records" } else { "" };
                Err(Error::at(offset, format!("impossible record (type {}, size {}){place}", frame.kind, frame.size)))
            }
            _ => {
                self.damage.push(format!("the file is cut short inside the record at offset {offset}"));
                Ok(None)
            }
        }
    }

    fn walk(&mut self, data: FileRange, ending: Ending, storage: Storage) -> Result<()> {
        let mut window = Window::new(data.clone());
        let mut inflater = None;
        let mut at = 0;
        let mut chunk_start = None;
        let mut last_sample = 0..0;
        let runs = skim::find_runs(&data, &self.attrs, self.big_endian)?;
        while at < data.length
            && let Some(frame) = self.frame_at(&mut window, at, ending, storage)?
        {
            let mut end = at + frame.stride();
            if frame.kind == kind::SAMPLE {
                chunk_start.get_or_insert(at);
                last_sample = at..end;
                window.expect_records_of(frame.size);
                if let Some(run) = runs.get(&at) {
                    last_sample = run.last_sample.clone();
                    end = run.place.end;
                    window.expect_records_of(end - at);
                }
            } else if frame.kind != kind::PACKED_SAMPLE {
                let ends_chunk = frame.payload > 0 || matches!(frame.kind, kind::PACKING_RESET | kind::FILE_START);
                if ends_chunk && let Some(start) = chunk_start.take() {
                    self.chunks.push(data.slice(start, at - start));
                }
                if frame.kind == kind::PACKING_RESET {
                    chunk_start = Some(at);
                }
                let Some(body) = window.get(at, frame.size as usize)?.get(8..frame.size as usize) else {
                    self.damage.push("the file shrank while it was being read".into());
                    break;
                };
                let body = Bytes::new(body, self.big_endian);
                if matches!(frame.kind, kind::COMPRESSED | kind::COMPRESSED2) && storage == Storage::InFile {
                    let inflater = match &mut inflater {
                        Some(inflater) => inflater,
                        None => inflater.insert(Inflater::new(data.length)?),
                    };
                    inflater.feed(compressed_bytes(frame, body).unwrap_or_default(), data.offset + at)?;
                } else if self.record(frame, body, data.slice(at + frame.size, frame.payload)).is_none() {
                    self.unreadable_records += 1;
                }
            }
            at = end;
            let limit = if self.is_packed { MAX_PACKED_CHUNK_BYTES } else { CHUNK_BYTES };
            if let Some(start) = chunk_start.take_if(|start| at - *start >= limit) {
                self.chunks.push(data.slice(start, at - start));
            }
        }
        if let Some(start) = chunk_start {
            self.chunks.push(data.slice(start, at - start));
        }
        let last_sample = data.slice(last_sample.start, last_sample.end - last_sample.start);
        self.last_time = self.last_time.max(self.time_of_sample(&last_sample).unwrap_or(0));
        let Some(inflater) = inflater else { return Ok(()) };
        self.is_compressed = true;
        self.walk(inflater.finish()?, ending, Storage::Decompressed)
    }

    fn record(&mut self, frame: Frame, mut body: Bytes, payload: FileRange) -> Parsed {
        let whole = body;
        let change = match frame.kind {
            // A guest's mappings belong to another kernel.
            kind::MMAP | kind::MMAP2 if frame.misc & misc::MODE > misc::HYPERVISOR => return Some(()),
            kind::MMAP | kind::MMAP2 => Change::Map(Mapping::parse(frame, body, self.attrs.trailer(whole).time)?),
            kind::COMM => {
                let pid = body.i32()?;
                let tid = body.i32()?;
                let is_exec = frame.misc & misc::COMM_EXEC != 0;
                Change::Name { pid, tid, name: body.c_string().into_owned(), is_exec }
            }
            kind::FORK => {
                let pid = body.i32()?;
                let parent_pid = body.i32()?;
                let tid = body.i32()?;
                let parent_tid = body.i32()?;
                Change::Fork { pid, tid, parent_pid, parent_tid, copies_maps: frame.misc & misc::FORK_EXEC == 0 }
            }
            kind::EXIT => Change::Exit { pid: body.i32()?, tid: body.at(4)?.i32()? },
            kind::KSYMBOL => {
                let start = body.u64()?;
                let length = body.u32()?.into();
                let _kind = body.u16()?;
                let flags = body.u16()?;
                if flags & KSYMBOL_UNREGISTERED != 0 {
                    return Some(());
                }
                Change::Map(self.kernel_symbol(start, length, body.c_string().into_owned()))
            }
            _ => return self.side_record(frame, body, payload),
        };
        let time = self.attrs.trailer(whole).time;
        self.last_time = self.last_time.max(time);
        self.changes.push(TimedChange { time, change });
        Some(())
    }

    /// A BPF program or a trampoline was loaded.
    fn kernel_symbol(&mut self, start: u64, length: u64, path: String) -> Mapping {
        let file = self.features.files.entry(path.clone());
        let file = file.or_insert(simpleperf::File { kind: simpleperf::SYMBOL_MAP, ..Default::default() });
        file.symbols.push(Symbol { start, size: length, name: path.as_str().into() });
        Mapping { pid: -1, in_kernel: true, is_jit: true, start, length, path, ..Mapping::default() }
    }

    fn switch(&mut self, frame: Frame, mut body: Bytes) -> Parsed {
        let trailer = self.attrs.trailer(body);
        if !self.aux.is_present() {
            let attachment = if frame.kind == kind::SWITCH_CPU_WIDE { Attachment::Cpu } else { Attachment::Thread };
            self.ordered_events.add_switch(trailer, frame.misc, attachment);
            return Some(());
        }
        let other = if frame.kind == kind::SWITCH_CPU_WIDE { (body.i32()?, body.i32()?) } else { (-1, -1) };
        if let Some(cpu) = trailer.cpu {
            let leaving = frame.misc & misc::SWITCH_OUT != 0;
            let switch = Switch { time: trailer.time, leaving, task: (trailer.pid, trailer.tid), other };
            self.aux.switches.entry(cpu).or_default().push(switch);
        }
        Some(())
    }

    fn side_record(&mut self, frame: Frame, mut body: Bytes, payload: FileRange) -> Parsed {
        match frame.kind {
            kind::PACKING_RESET..=kind::FILE_DATA => self.agent_record(frame, body, payload)?,
            kind::STACK_SNAPSHOT => self.has_snapshots = true,
            fact if kind::is_fact(fact) => self.facts.add(fact, body, &mut self.changes)?,
            other if !kind::is_known(other) => *self.unknown.entry(other).or_default() += 1,
            kind::LOST => {
                self.lost_records = self.lost_records.saturating_add(body.at(8)?.u64()?);
                self.ordered_events.note_loss(body.at(0)?.u64()?, self.attrs.trailer(body).time);
            }
            kind::LOST_SAMPLES if frame.misc & misc::LOST_BY_FILTER == 0 => {
                let total =
                    if self.attrs.trailer(body).time == 0 { &mut self.lost_totals } else { &mut self.lost_samples };
                *total = total.saturating_add(body.u64()?);
            }
            kind::THROTTLE => self.throttled += 1,
            kind::AUX => self.aux.note_flags(body.at(16)?.u64()?, self.attrs.trailer(body)),
            kind::ITRACE_START => self.aux.started.push((body.i32()?, body.i32()?)),
            kind::SWITCH | kind::SWITCH_CPU_WIDE => self.switch(frame, body)?,
            kind::CALLCHAIN_DEFERRED => {
                let tid = self.attrs.trailer(body).tid;
                let cookie = body.u64()?;
                let count = body.u64()?;
                self.deferred.add(tid, cookie, body.take(count.checked_mul(8)?)?);
            }
            kind::ATTR => {
                let size = body.at(4)?.u32()?.max(64);
                let attr = Attr::parse(body.part(size.into())?)?;
                self.attrs.add(attr, body);
            }
            kind::EVENT_TYPE => self.features.add_event_type(body)?,
            kind::TRACING_DATA if payload.length == 0 => self.features.add_tracepoints(body.at(4)?.rest),
            kind::TRACING_DATA => self.features.add_tracepoints(&payload.slice(0, MAX_RECORD).to_vec().ok()?),
            kind::BUILD_ID => self.features.add_build_id(frame.misc, body)?,
            kind::AUXTRACE_INFO => self.aux.set_info(body)?,
            kind::AUXTRACE => self.aux.add_data(body, payload)?,
            kind::EVENT_UPDATE if body.u64()? == UPDATE_OF_NAME => {
                self.features.names_by_id.push((body.u64()?, body.c_string().into_owned()));
            }
            kind::TIME_CONV => self.aux.time_conversion = Some([body.u64()?, body.u64()?, body.u64()?]),
            kind::FEATURE => self.features.add(body.u64()? as usize, body)?,
            kind::KERNEL_SYMBOLS.. => return self.simpleperf_record(frame.kind, body),
            _ => {}
        }
        Some(())
    }

    /// `after` is the empty range at the record's end.
    fn agent_record(&mut self, frame: Frame, mut body: Bytes, after: FileRange) -> Parsed {
        let length = body.rest.len() as u64;
        match frame.kind {
            kind::PACKING_RESET => self.is_packed = true,
            kind::FILE_START => {
                self.sent_from.get_or_insert(after.offset - frame.size);
                self.sent.push(SentFile { path: body.c_string().into_owned(), parts: Vec::new(), is_whole: false });
            }
            _ if length == 0 => self.sent.last_mut()?.is_whole = true,
            _ => self.sent.last_mut()?.parts.push(FileRange { offset: after.offset - length, length, ..after }),
        }
        Some(())
    }

    fn simpleperf_record(&mut self, kind: u32, mut body: Bytes) -> Parsed {
        self.features.is_simpleperf = true;
        match kind {
            kind::KERNEL_SYMBOLS => {
                let size = body.u32()?;
                self.features.kernel_symbols = parse_kallsyms(body.take(size.into())?);
            }
            kind::DSO => {
                let kind = body.u64()?;
                let id = body.u64()?;
                let first_address = body.u64()?;
                let path = body.c_string().into_owned();
                self.features
                    .files
                    .insert(path.clone(), simpleperf::File { kind, first_address, ..Default::default() });
                self.dso_paths.insert(id, path);
            }
            kind::SYMBOL => {
                let start = body.u64()?;
                let size = body.u64()?;
                let id = body.u64()?;
                let file = self.features.files.get_mut(self.dso_paths.get(&id)?)?;
                file.symbols.push(Symbol { start, size, name: body.c_string().into() });
            }
            // A record too large for perf's 16-bit size comes in pieces.
            kind::SPLIT if (self.split.len() as u64) < MAX_RECORD => self.split.extend_from_slice(body.rest),
            kind::SPLIT_END => {
                let joined = std::mem::take(&mut self.split);
                let joined = Bytes::new(&joined, self.big_endian);
                let kind = Frame::parse(joined)?.kind;
                if kind == kind::TRACING_DATA {
                    self.features.add_tracepoints(joined.at(12)?.rest);
                } else if !matches!(kind, kind::SPLIT | kind::SPLIT_END) {
                    self.simpleperf_record(kind, joined.at(8)?)?;
                }
            }
            kind::EVENT_ID => {
                for _ in 0..body.u64()? {
                    let index = body.u64()? as usize;
                    let id = body.u64()?;
                    if index < self.attrs.list.len() {
                        self.attrs.by_id.insert(id, index);
                    }
                }
            }
            kind::SIMPLEPERF_TRACING_DATA => self.features.add_tracepoints(body.at(4)?.rest),
            _ => {}
        }
        Some(())
    }
}

fn compressed_bytes(frame: Frame, mut body: Bytes<'_>) -> Parsed<&[u8]> {
    if frame.kind == kind::COMPRESSED {
        return Some(body.rest);
    }
    // The second form is padded, and so states its length.
    let size = body.u64()?;
    body.take(size)
}
