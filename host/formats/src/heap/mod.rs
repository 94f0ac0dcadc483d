//! The recording of the `heap` collector, as [`heap_stream`] describes it.
//!
//! It is read in one pass, and what is kept meanwhile follows the live samples and the distinct stacks.

mod groups;
mod peak;
mod records;
mod rows;
mod stacks;

use crate::{
    Error, ReadOrder, Reader, ReaderContext, Result,
    bytes::{Bytes, Parsed},
    command_line,
};
use foldhash::{HashMap, HashSet};
use groups::{Change, Groups};
use peak::Peak;
use records::Records;
pub use records::sent_files;
use rows::Rows;
use stacks::{Modules, Stacks};
use std::collections::{BTreeMap, BTreeSet};
use tracehost_model::{
    Arch, Builder, ClockMap, FileRange, Finding, FindingKind, Origin, Owner, ThreadUnwinder, Time, TrackId, TrackKind,
    text,
};
use tracehost_recorder::heap_stream::{self, Blind, End, Machine};

/// All of [`heap_stream::MAGIC`] but the version.
const SIGNATURE: &[u8] = heap_stream::MAGIC.split_at(heap_stream::MAGIC.len() - 1).0;

const MAX_NAMES_SHOWN: usize = 4;

pub(crate) const READER: Reader =
    Reader { order: ReadOrder::Heap, ..Reader::new("heap", |head| head.starts_with(SIGNATURE), read) };

struct Process {
    pid: i32,
    /// Its position among the command's runs, each of which has a peak of its own.
    run: Option<usize>,
    stacks: Stacks,
    groups: Groups,
    /// Those of the tick that is being read.
    changes: Vec<Change>,
    live_track: TrackId,
    resident_track: TrackId,
}

struct Importer<'a> {
    builder: &'a mut Builder,
    unwinder: Box<dyn ThreadUnwinder + 'a>,
    clock: ClockMap,
    modules: Modules,
    rows: Rows,
    processes: BTreeMap<u64, Process>,
    process_count: u64,
    /// The processes that have changes in this tick.
    changed: BTreeSet<u64>,
    /// A process that comes with one of these is another.
    exited_pids: HashSet<i32>,
    peaks: HashMap<Option<usize>, Peak>,
    not_loaded: BTreeSet<String>,
    with_own_malloc: BTreeSet<String>,
    is_finished: bool,
}

fn bytes_field<'a>(body: &mut Bytes<'a>) -> Parsed<&'a [u8]> {
    let length = body.varint()?;
    body.take(length)
}

fn id_field(body: &mut Bytes) -> Parsed<i32> {
    body.varint()?.try_into().ok()
}

impl Importer<'_> {
    fn time(&self, body: &mut Bytes) -> Parsed<Time> {
        Some(self.clock.convert(Time::from_unsigned(body.varint()?)))
    }

    fn start_process(&mut self, number: u64, body: &mut Bytes) -> Parsed {
        let pid = id_field(body)?;
        let time = self.time(body)?;
        let arches = [(Machine::X86_64, Arch::X86_64), (Machine::Aarch64, Arch::Aarch64), (Machine::Arm, Arch::Arm)];
        let machine = body.varint()?;
        let (_, arch) = arches.into_iter().find(|(known, _)| *known as u64 == machine)?;
        if number != self.process_count {
            return None;
        }
        self.process_count += 1;
        let builder = &mut *self.builder;
        let main = if self.exited_pids.remove(&pid) {
            builder.begin_task(pid, Origin::Process(pid), time)
        } else {
            builder.task(Some(pid), pid, time)
        };
        builder.name_task(main, time, bytes_field(body)?);
        builder.set_command_line(pid, time, Some(&command_line::quoted(bytes_field(body)?)));
        builder.cover(time);
        let process = Process {
            pid,
            run: builder.source().run_of(pid, time),
            stacks: Stacks::new(pid, arch),
            groups: Groups::default(),
            changes: Vec::new(),
            live_track: builder.track(TrackKind::Counter, Owner::Process(main), b"heap live", "bytes"),
            resident_track: builder.track(TrackKind::Counter, Owner::Process(main), b"mem.rss", "bytes"),
        };
        builder.add_counter(process.live_track, time, 0.0);
        self.processes.insert(number, process);
        Some(())
    }

    /// All processes move to the tick's highest point before any moves on.
    fn end_tick(&mut self, body: &mut Bytes) -> Parsed {
        let start = self.time(body)?;
        let high_time = self.time(body)?;
        let end_time = self.time(body)?;
        let changed = std::mem::take(&mut self.changed);
        for number in &changed {
            let process = self.processes.get_mut(number)?;
            let peak = self.peaks.entry(process.run).or_default();
            for change in &process.changes {
                if let Some(birth) = &change.birth {
                    let stack = process.stacks.get(birth.stack)?;
                    let origin = self.rows.add_birth(process.pid, start, stack, birth, self.builder);
                    process.groups.add(change.slot, origin, peak)?;
                    let passing = birth.bytes.saturating_sub(change.at_high.bytes);
                    peak.passing_bytes = peak.passing_bytes.saturating_add(passing);
                }
                let origin = process.groups.set(change.slot, change.at_high, peak)?;
                self.rows.add_short_lived(origin, change.short_lived, self.builder);
            }
            self.builder.add_counter(process.live_track, high_time, process.groups.live_bytes as f64);
        }
        for number in &changed {
            self.peaks.get_mut(&self.processes.get(number)?.run)?.check();
        }
        for number in &changed {
            let process = self.processes.get_mut(number)?;
            let peak = self.peaks.get_mut(&process.run)?;
            let at_high = process.groups.live_bytes;
            for change in process.changes.drain(..) {
                process.groups.set(change.slot, change.at_end, peak)?;
                process.groups.remove_if_empty(change.slot, peak);
            }
            if process.groups.live_bytes != at_high {
                self.builder.add_counter(process.live_track, end_time, process.groups.live_bytes as f64);
            }
            // Where the processes of two runs overlap, the tick's highest point need not be that of either.
            peak.check();
        }
        Some(())
    }

    fn end_process(&mut self, mut process: Process, end: End) {
        let peak = self.peaks.entry(process.run).or_default();
        peak.check_end();
        if end != End::Exec {
            for (origin, live) in process.groups.live() {
                self.rows.add_leak(origin, live, self.builder);
            }
        }
        process.groups.remove_all(peak);
    }

    fn read_end(&mut self, number: u64, body: &mut Bytes) -> Parsed {
        let time = self.time(body)?;
        let code = body.varint()?;
        let end = [End::Exit, End::Exec, End::Stop].into_iter().find(|end| *end as u64 == code)?;
        self.rows.dropped = self.rows.dropped.saturating_add(body.varint()?);
        let process = self.processes.remove(&number)?;
        self.builder.cover(time);
        if end == End::Exit {
            self.exited_pids.insert(process.pid);
            for track in [process.live_track, process.resident_track] {
                self.builder.add_counter(track, time, 0.0);
            }
        }
        self.end_process(process, end);
        Some(())
    }

    fn read_of_process(&mut self, kind: u8, number: u64, body: &mut Bytes) -> Parsed {
        let clock = &self.clock;
        let time = |body: &mut Bytes| Some(clock.convert(Time::from_unsigned(body.varint()?)));
        let process = self.processes.get_mut(&number)?;
        let builder = &mut *self.builder;
        match kind {
            heap_stream::MAPPING => process.stacks.add_mapping(body, &mut self.modules, builder)?,
            heap_stream::STACKS => process.stacks.add_nodes(body, builder)?,
            heap_stream::COPY => process.stacks.add_copy(body, &mut *self.unwinder, builder)?,
            heap_stream::THREAD => {
                let tid = id_field(body)?;
                let time = time(body)?;
                let task = builder.task(Some(process.pid), tid, time);
                builder.name_task(task, time, bytes_field(body)?);
            }
            heap_stream::RESIDENT => builder.add_counter(process.resident_track, time(body)?, body.varint()? as f64),
            _ => {
                self.changed.insert(number);
                while !body.rest.is_empty() {
                    process.changes.push(Change::parse(body)?);
                }
            }
        }
        Some(())
    }

    /// None: the record makes no sense.
    fn read_record(&mut self, kind: u8, body: &mut Bytes) -> Parsed {
        use heap_stream::{
            COPY, END, FINISH, GROUPS, MAPPING, PROCESS, RESIDENT, SETTINGS, STACKS, THREAD, TICK, UNSEEN,
        };
        match kind {
            SETTINGS => self.rows.set_interval(body.varint()?.checked_sub(1), self.builder),
            PROCESS => self.start_process(body.varint()?, body)?,
            MAPPING | STACKS | COPY | THREAD | RESIDENT | GROUPS => self.read_of_process(kind, body.varint()?, body)?,
            TICK => self.end_tick(body)?,
            END => self.read_end(body.varint()?, body)?,
            UNSEEN => {
                let has_own_malloc = body.varint()? == Blind::OwnMalloc as u64;
                let names = if has_own_malloc { &mut self.with_own_malloc } else { &mut self.not_loaded };
                names.insert(String::from_utf8_lossy(bytes_field(body)?).into());
            }
            FINISH => self.is_finished = true,
            _ => {}
        }
        Some(())
    }

    fn report_unseen(&mut self) {
        let source = self.builder.source();
        let unseen = |names: &BTreeSet<String>, cause: &str| {
            let names = text::first_few(names.iter().map(|name| format!("`{name}`")), MAX_NAMES_SHOWN);
            Finding::new(FindingKind::UnseenAllocations, format!("the allocations of {names} are missing: {cause}"))
        };
        if !self.not_loaded.is_empty() {
            let cause = "a static or setuid program does not load the heap library, and one that is sandboxed or has \
                         no free descriptor cannot use it";
            source.add(unseen(&self.not_loaded, cause));
        }
        if !self.with_own_malloc.is_empty() {
            let finding = unseen(&self.with_own_malloc, "an executable's own malloc cannot be replaced");
            source.add(finding.with_remedy("link the allocator dynamically, or see what it maps with --mmap"));
        }
        if self.process_count == 0 {
            source.add(Finding::new(FindingKind::UnseenAllocations, "no process loaded the heap library"));
        }
    }

    fn finish(mut self) {
        for process in std::mem::take(&mut self.processes).into_values() {
            self.end_process(process, End::Stop);
        }
        let mut peaks = Vec::from_iter(self.peaks.drain());
        peaks.sort_by_key(|(run, _)| *run);
        for (_, peak) in &peaks {
            self.rows.add_peak(peak, self.builder);
        }
        self.report_unseen();
        self.rows.report(self.builder.source());
    }
}

fn read(file: &mut FileRange, context: &dyn ReaderContext, builder: &mut Builder) -> Result<()> {
    let mut records = Records::open(file)?
        .ok_or_else(|| Error::Unusable("it is a heap recording of a later tracehost, or is cut short".into()))?;
    builder.use_clock("monotonic");
    let mut importer = Importer {
        unwinder: context.unwinder(builder.source()).for_thread(),
        clock: builder.clock().clone(),
        modules: Modules::default(),
        rows: Rows::new(builder),
        builder,
        processes: BTreeMap::new(),
        process_count: 0,
        changed: BTreeSet::new(),
        exited_pids: HashSet::default(),
        peaks: HashMap::default(),
        not_loaded: BTreeSet::new(),
        with_own_malloc: BTreeSet::new(),
        is_finished: false,
    };
    let mut offset = 0;
    while let Some(record) = records.next()? {
        offset = record.offset;
        if importer.read_record(record.kind, &mut Bytes::little_endian(record.body)).is_none() {
            importer.is_finished = false;
            break;
        }
    }
    if !importer.is_finished {
        importer.builder.source().report_damage(format!(
            "its heap recording is cut short or damaged after offset {offset}, so what was live there counts as leaked"
        ));
    }
    importer.finish();
    Ok(())
}
