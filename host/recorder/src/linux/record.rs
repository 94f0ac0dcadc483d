//! The `record` command.

use super::{
    Result,
    binaries::Binaries,
    counters::Counters,
    events::{Event, field, flag},
    header,
    options::Options,
    output::{self, Output},
    procfs,
    records::{self, Fields, HEADER_SIZE, Identity, Mapping, Record, TRAILER_SIZE, u32_at, u64_at},
    sys,
};
use crate::{
    pack::{Packer, Sample},
    stream,
};
use alloc::{collections::BTreeMap, format, vec, vec::Vec};
use rustix::{
    event::{PollFd, PollFlags},
    fd::OwnedFd,
};

/// The longest that data stays in a ring, in milliseconds.
const ROUND: u32 = 100;
/// The packing starts anew once both are reached, so that the host can unpack the pieces on all its cores.
const RESET_AFTER_BYTES: usize = 512 << 10;
const RESET_AFTER_SAMPLES: usize = 4000;
/// Where a sample has its task and its id. The address and the time lie between.
const SAMPLE_TASK: usize = 8;
const SAMPLE_ID: usize = 24;
/// Where a trailer has its id.
const TRAILER_ID: usize = 16;
const MAX_BODY: usize = u16::MAX as usize - HEADER_SIZE;

/// Turns the kernel's records into the stream.
struct Writer {
    output: Output,
    events: Vec<Event>,
    /// Each of the kernel's ids, with the position of its event.
    event_of_id: BTreeMap<u64, usize>,
    binaries: Binaries,
    packer: Option<Packer>,
    bytes_since_reset: usize,
    samples_since_reset: usize,
    /// A sample's first part, with its id replaced.
    fields: Vec<u8>,
}

/// Cuts a sample's body into its parts. None: it has no user registers, as in a kernel thread.
fn split<'a>(event: &Event, body: &'a [u8]) -> Option<Sample<'a>> {
    if event.fields & field::REGS_USER == 0 {
        return None;
    }
    let mut at = 8 * (event.fields & (field::COMMON | field::PERIOD)).count_ones() as usize;
    at += 8 + 8 * u64_at(body, at)? as usize;
    if event.fields & field::RAW != 0 {
        at += 4 + u32_at(body, at)? as usize;
    }
    let (fields, mut rest) = body.split_at_checked(at)?;
    let has_registers = u64_at(rest, 0)? != 0;
    if !has_registers {
        return None;
    }
    let registers = rest.split_off(..8 + 8 * event.registers.mask.count_ones() as usize)?;
    let room = u64_at(rest, 0)? as usize;
    let filled = u64_at(rest, 8 + room).unwrap_or(0) as usize;
    Some(Sample {
        tid: u32_at(body, SAMPLE_TASK + 4)?,
        fields,
        registers,
        stack_pointer: u64_at(registers, 8 + 8 * event.registers.stack_pointer)?,
        stack: rest.get(8..8 + filled.min(room))?,
        is_whole: filled < room,
    })
}

impl Writer {
    fn push(&mut self, kind: u32, misc: u16, body: &[u8]) {
        self.output.queue.extend(records::header(kind, misc, body.len()));
        self.output.queue.extend_from_slice(body);
    }

    /// Replaces the kernel's id that lies `from_end` bytes before the end of the queue.
    fn replace_id(&mut self, from_end: usize) -> Option<()> {
        let at = self.output.queue.len().checked_sub(from_end)?;
        let event = self.event_of_id.get(&u64_at(&self.output.queue, at)?).copied().unwrap_or(0);
        self.output.queue[at..at + 8].copy_from_slice(&header::stream_id(event).to_ne_bytes());
        Some(())
    }

    fn reset_packing(&mut self) {
        if let Some(packer) = &mut self.packer {
            packer.reset();
            self.push(stream::PACKING_RESET, 0, &[]);
        }
        (self.bytes_since_reset, self.samples_since_reset) = (0, 0);
    }

    /// None: it was not packed, because packing is off or would make it too large for a record.
    fn pack_sample(&mut self, record: Record) -> Option<()> {
        if self.bytes_since_reset >= RESET_AFTER_BYTES && self.samples_since_reset >= RESET_AFTER_SAMPLES {
            self.reset_packing();
        }
        let (packer, body) = (self.packer.as_mut()?, record.body);
        let index = *self.event_of_id.get(&u64_at(body, SAMPLE_ID)?)?;
        let tid = u32_at(body, SAMPLE_TASK + 4)?;
        let whole = Sample { tid, fields: body, registers: &[], stack_pointer: 0, stack: &[], is_whole: false };
        let sample = split(&self.events[index], body).unwrap_or(whole);
        self.fields.clear();
        self.fields.extend_from_slice(sample.fields);
        self.fields[SAMPLE_ID..SAMPLE_ID + 8].copy_from_slice(&header::stream_id(index).to_ne_bytes());

        let queue = &mut self.output.queue;
        let start = queue.len();
        queue.extend([0; HEADER_SIZE]);
        packer.pack(&Sample { fields: &self.fields, ..sample }, queue);
        let size = queue.len() - start - HEADER_SIZE;
        if size > MAX_BODY {
            queue.truncate(start);
            self.reset_packing();
            return None;
        }
        queue[start..start + HEADER_SIZE].copy_from_slice(&records::header(stream::PACKED_SAMPLE, record.misc, size));
        self.bytes_since_reset += size;
        self.samples_since_reset += 1;
        Some(())
    }

    fn add(&mut self, bytes: &[u8]) -> Option<()> {
        let record = Record::parse(bytes)?;
        let pid_at = |at| u32_at(record.body, at).map(|pid| pid as i32);
        match record.kind {
            records::SAMPLE => {
                self.binaries.note_sample(pid_at(SAMPLE_TASK)?);
                return self.pack_sample(record).or_else(|| {
                    self.output.queue.extend_from_slice(bytes);
                    self.replace_id(record.body.len() - SAMPLE_ID)
                });
            }
            records::MMAP | records::MMAP2 => {
                let (mapping, trailer) = Mapping::parse(record)?;
                self.add_mapping(mapping, trailer);
                return self.replace_id(TRAILER_SIZE - TRAILER_ID);
            }
            // Both have the pid, the parent's pid, and then the tid.
            records::FORK => self.binaries.note_fork(pid_at(0)?, pid_at(4)?),
            records::EXIT if pid_at(0) == pid_at(8) => self.binaries.perf_maps.end(pid_at(0)?),
            _ => {}
        }
        self.output.queue.extend_from_slice(bytes);
        self.replace_id(TRAILER_SIZE - TRAILER_ID)
    }

    fn add_mapping(&mut self, mut mapping: Mapping, trailer: &[u8]) {
        let (reported_path, reported_identity) = (mapping.path.clone(), mapping.identity);
        self.binaries.identify(&mut mapping);
        // Where no files are sent, only a build id is better than what the kernel said.
        if self.packer.is_none() && (mapping.identity == Identity::Unknown || mapping.path.starts_with(b"/proc/")) {
            (mapping.path, mapping.identity) = (reported_path, reported_identity);
        }
        self.output.queue.extend(mapping.to_record(trailer));
    }

    /// Describes the kernel, and the processes that were running before the recording.
    fn add_existing(&mut self, pids: &[i32]) {
        let trailer = |pid, tid| records::early_trailer(pid, tid, header::stream_id(0));
        for mapping in procfs::kernel_mappings() {
            self.output.queue.extend(mapping.to_record(&trailer(mapping.pid, 0)));
        }
        for &pid in pids {
            for tid in procfs::threads(pid) {
                let Some(name) = procfs::thread_name(pid, tid) else { continue };
                let fields = Fields::default().task(pid, tid).padded(&name).bytes(&trailer(pid, tid));
                self.push(records::COMM, 0, &fields.0);
            }
            for mapping in procfs::mappings(pid) {
                self.add_mapping(mapping, &trailer(pid, pid));
            }
        }
    }

    fn drain(&mut self, counters: &mut Counters) -> Result {
        let mut has_records = false;
        for buffer in &mut counters.buffers {
            buffer.ring.drain(|record| {
                has_records = true;
                self.add(record);
            });
            self.output.send()?;
        }
        if has_records {
            self.push(records::FINISHED_ROUND, 0, &[]);
        }
        Ok(())
    }

    fn send_files(&mut self) -> Result {
        let mut binaries = core::mem::take(&mut self.binaries);
        binaries.perf_maps.look();
        let mut block = vec![0; 60 << 10];
        for (path, file) in binaries.to_send(|warning| output::log(&format!("warning: {warning}"))) {
            self.push(stream::FILE_START, 0, &Fields::default().padded(&path).0);
            // A JIT compiler may still be writing, so the end is fixed beforehand.
            let (mut offset, size) = (0, rustix::fs::fstat(file).map_or(0, |stat| stat.st_size as u64));
            while offset < size
                && let Ok(count @ 1..) = rustix::io::pread(file, &mut block[..], offset)
            {
                self.push(stream::FILE_DATA, 0, &block[..count]);
                self.output.send()?;
                offset += count as u64;
            }
            self.push(stream::FILE_DATA, 0, &[]);
        }
        Ok(())
    }
}

/// Whether a counter's thread, and all that it started, have ended.
fn has_hung_up(fd: &PollFd) -> bool {
    fd.revents().contains(PollFlags::HUP)
}

/// Waits for data, for room in the output, or for a signal. True: a signal has come.
///
/// Every counter of a ring is woken by its data, but one that has hung up is always ready. `watched` has the position
/// of a counter of each ring that has not.
fn wait(counters: &Counters, watched: &mut [usize], output: &Output, signals: &OwnedFd) -> bool {
    let backlog = output.backlog();
    let mut fds = Vec::from([PollFd::new(signals, PollFlags::IN)]);
    fds.extend(backlog.iter().map(|fd| PollFd::new(fd, PollFlags::OUT)));
    let first_ring = fds.len();
    let mut live = Vec::new();
    for (buffer, position) in counters.buffers.iter().zip(watched) {
        if let Some(counter) = buffer.counters.get(*position) {
            fds.push(PollFd::new(counter, PollFlags::IN));
            live.push(position);
        }
    }
    sys::poll(&mut fds, if live.is_empty() { 5 } else { ROUND });
    for (fd, position) in fds[first_ring..].iter().zip(live) {
        *position += usize::from(has_hung_up(fd));
    }
    fds[0].revents().contains(PollFlags::IN)
}

fn announce(counters: &Counters, options: &Options) {
    let sampled = counters.events.iter().find(|event| event.flags & flag::FREQ != 0);
    if let Some((event, wanted)) = sampled.zip(options.frequency)
        && event.rate < wanted
    {
        let rate = event.rate;
        output::log(&format!(
            "warning: kernel.perf_event_max_sample_rate limits the frequency to {rate}, not {wanted}"
        ));
    }
    if options.monotonic && !counters.is_monotonic() {
        output::log("warning: this kernel cannot record on the monotonic clock");
    }
    output::log("STARTED");
}

pub fn record(options: &Options) -> Result {
    let signals = sys::stop_signals().map_err(|error| format!("cannot wait for signals: {}", sys::describe(error)))?;
    sys::raise_limits();
    let mut counters = Counters::open(options)?;
    let ids =
        counters.events.iter().enumerate().flat_map(|(index, event)| event.ids.iter().map(move |id| (*id, index)));
    let mut writer = Writer {
        output: Output::open(options.output)?,
        events: counters.events.clone(),
        event_of_id: ids.collect(),
        binaries: Binaries::default(),
        packer: options.pack.then(Packer::default),
        bytes_since_reset: 0,
        samples_since_reset: 0,
        fields: Vec::new(),
    };
    writer.output.queue = header::start(&counters.events, options);
    writer.reset_packing();

    // Mappings are tracked before /proc is read, so that none is missed, and sampling starts after that slow step.
    let (tracking, sampling) = counters.buffers.split_at(counters.buffers.len() / 2);
    let enable = |buffers: &[super::counters::Buffer]| {
        let enabled = buffers.iter().flat_map(|buffer| &buffer.counters).try_for_each(sys::Counter::enable);
        enabled.map_err(|error| format!("cannot enable the events: {}", sys::describe(error)))
    };
    enable(tracking)?;
    writer.add_existing(&if options.all_cpus { procfs::processes() } else { options.pids.clone() });
    enable(sampling)?;
    announce(&counters, options);
    // Where standard error arrives late, the first bytes of the stream tell the host that recording has begun.
    writer.output.send()?;

    let mut watched = vec![0; counters.buffers.len()];
    let mut next_look = 0;
    while !wait(&counters, &mut watched, &writer.output, &signals) {
        writer.drain(&mut counters)?;
        let [now, _] = sys::clocks();
        let all_hung_up = counters.buffers.iter().zip(&watched).all(|(buffer, at)| *at >= buffer.counters.len());
        if all_hung_up && !options.pids.iter().any(|pid| procfs::is_alive(*pid)) {
            break;
        }
        if now >= next_look {
            writer.binaries.perf_maps.look();
            next_look = now + u64::from(ROUND) * 1_000_000;
        }
    }
    for counter in counters.all() {
        _ = counter.disable();
    }
    writer.drain(&mut counters)?;
    if options.pack {
        writer.send_files()?;
    }
    writer.output.flush()
}
