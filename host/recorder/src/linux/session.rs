//! One recording: each of the kernel's records goes to the stream, and to whoever needs to know of it.

use super::{
    Result,
    binaries::Binaries,
    calls::Calls,
    counters::{Buffer, Counters},
    events::Purpose,
    header,
    jvm::Jvms,
    moved_text::{self, FileCode},
    node_logs::NodeLogs,
    options::Options,
    output::{self, Output},
    perf_maps::PerfMaps,
    processes::Processes,
    procfs,
    records::{self, Fields, Identity, Mapping, Record, u32_at},
    stacks::Stacks,
    sys::{self, MILLISECOND},
    totals::Totals,
    writer::Writer,
};
use crate::stream;
use alloc::{collections::BTreeSet, format, vec::Vec};

/// The longest that data stays in a ring, or in the queue.
const MAX_ROUND_DURATION: u64 = 100 * MILLISECOND;

pub struct Session<'a> {
    options: &'a Options<'a>,
    own_pid: i32,
    pub writer: Writer,
    pub processes: Processes,
    binaries: Binaries,
    file_code: FileCode,
    perf_maps: PerfMaps,
    /// The processes that have mapped Node, and have only one thread so far.
    starting_nodes: BTreeSet<i32>,
    node_logs: NodeLogs,
    jvms: Jvms,
    stacks: Stacks,
    totals: Totals,
    /// The processes that ended in this round.
    ended: Vec<i32>,
    next_round: u64,
}

impl<'a> Session<'a> {
    pub fn new(counters: &Counters, calls: &Calls, options: &'a Options) -> Result<Self> {
        let mut output = Output::open(options.output)?;
        output.queue = header::start(&counters.events, options);
        calls.write_facts(&counters.events, &mut output);
        Ok(Self {
            options,
            own_pid: rustix::process::getpid().as_raw_pid(),
            writer: Writer::new(output, &counters.events, options.pack),
            processes: Processes::default(),
            binaries: Binaries::default(),
            file_code: FileCode::default(),
            perf_maps: PerfMaps::new(&options.temporary_maps),
            starting_nodes: BTreeSet::new(),
            node_logs: NodeLogs::default(),
            jvms: Jvms::new(counters.is_monotonic()),
            stacks: Stacks::new(counters.is_monotonic(), counters.frequency()),
            totals: Totals::new(counters.events.len()),
            ended: Vec::new(),
            next_round: 0,
        })
    }

    fn note_runtime(&mut self, mapping: &Mapping) {
        let name = mapping.file_name();
        let is_node = [&b"node"[..], b"nodejs"].contains(&name) || name.starts_with(b"libnode.");
        if name.starts_with(b"libjvm.so") && self.options.asks_jvms {
            self.jvms.add(mapping.pid);
        } else if is_node && self.options.temporary_maps.contains(&"node") {
            self.starting_nodes.insert(mapping.pid);
        }
    }

    /// Node is mapped inside `execve`, before its options can be read. It starts threads before it writes any file.
    fn note_thread(&mut self, pid: i32) {
        if self.starting_nodes.remove(&pid) {
            self.node_logs.add(pid);
            // Under `--jitless` it writes a map, though it generates no code.
            self.perf_maps.expect(pid);
        }
        self.node_logs.note_thread(pid);
    }

    fn add_mapping(&mut self, mut mapping: Mapping, trailer: &[u8]) {
        if !mapping.is_anonymous() {
            self.file_code.add(&mapping);
            self.note_runtime(&mapping);
        } else if let Some(moved) = self.file_code.moved(&mapping) {
            mapping = moved;
        } else {
            self.perf_maps.expect(mapping.pid);
            self.jvms.note_anonymous_code(&mapping, records::time_in_trailer(trailer).unwrap_or(0));
        }
        let reported = mapping.clone();
        self.binaries.identify(&mut mapping);
        // Where no files are sent, only a build id is better than what the kernel said.
        if !self.options.pack && (mapping.identity == Identity::Unknown || mapping.path.starts_with(b"/proc/")) {
            mapping = reported;
        }
        self.writer.add_other(&mapping.to_record(trailer));
    }

    /// Describes the kernel, and the processes that were running before the recording.
    pub fn add_existing(&mut self, pids: &[i32]) {
        let trailer = |pid, tid| records::early_trailer(pid, tid, header::stream_id(0));
        for mapping in procfs::kernel_mappings() {
            self.writer.output.queue.extend(mapping.to_record(&trailer(mapping.pid, 0)));
        }
        for &pid in pids {
            for tid in procfs::threads(pid) {
                let Some(name) = procfs::thread_name(pid, tid) else { continue };
                let fields = Fields::default().task(pid, tid).padded(&name).bytes(&trailer(pid, tid));
                self.writer.output.push(records::COMM, &fields.buffer);
            }
            // A command that waits to be run is still tracehost's own shell.
            if !self.options.is_launched {
                self.processes.note_exec(pid, 0);
            }
            let areas = procfs::areas(pid);
            // A JVM's library must be known before its generated code.
            for is_anonymous in [false, true] {
                for (index, area) in areas.iter().enumerate() {
                    if area.is_code && area.mapping.is_anonymous() == is_anonymous {
                        let moved = is_anonymous.then(|| moved_text::moved_earlier(&areas, index)).flatten();
                        self.add_mapping(moved.unwrap_or(area.mapping.clone()), &records::early_trailer(pid, pid, 0));
                    }
                }
            }
        }
    }

    /// A process ends, or runs another program.
    fn end_program(&mut self, pid: i32) {
        self.jvms.end(pid);
        self.perf_maps.end(pid);
        self.starting_nodes.remove(&pid);
        self.node_logs.end(pid);
        self.file_code.forget(pid);
    }

    fn add_sample(&mut self, record: Record) -> Option<()> {
        let mut sample = self.writer.parse_sample(record.body)?;
        self.totals.note_sample(sample.event, sample.period);
        if sample.purpose != Purpose::Samples && sample.pid == self.own_pid {
            return Some(());
        }
        if sample.purpose == Purpose::Trace {
            self.writer.add_sample(record, &sample);
            return Some(());
        }
        self.stacks.trim(&mut sample.parts);
        self.processes.note_sample(sample.pid);
        for part in [sample.parts.fields, sample.parts.stack] {
            self.jvms.note_words(sample.pid, part);
        }
        if self.options.pack && !sample.parts.registers.is_empty() {
            self.stacks.note_sample(sample.pid, sample.time, &sample.parts);
        }
        self.writer.add_sample(record, &sample);
        Some(())
    }

    fn add(&mut self, bytes: &[u8]) -> Option<()> {
        let record = Record::parse(bytes)?;
        let id_at = |at| u32_at(record.body, at).map(|id| id as i32);
        let pid = id_at(0)?;
        match record.kind {
            records::SAMPLE => return self.add_sample(record),
            records::MMAP | records::MMAP2 => {
                let (mapping, trailer) = Mapping::parse(record)?;
                self.add_mapping(mapping, trailer);
                return Some(());
            }
            records::COMM if record.misc & records::MISC_COMM_EXEC != 0 => {
                self.end_program(pid);
                self.stacks.note_exec(pid);
                self.processes.note_exec(pid, records::time_in_trailer(bytes)?);
            }
            // Both have the pid, the parent's pid, and then the tid.
            records::FORK if pid == id_at(4)? => self.note_thread(pid),
            records::FORK => self.processes.note_fork(pid, id_at(4)?),
            records::EXIT => {
                self.stacks.forget(id_at(8)?);
                if pid == id_at(8)? {
                    self.end_program(pid);
                    self.processes.note_exit(pid);
                    self.ended.push(pid);
                }
            }
            _ => {}
        }
        self.writer.add_other(bytes);
        Some(())
    }

    /// Empties a ring of the stacks of system calls. They are left out for as long as the calls themselves are at risk.
    fn drain_call_stacks(&mut self, buffer: &mut Buffer, others: &[Buffer]) {
        let mut is_pressed = false;
        buffer.ring.drain(|record| {
            is_pressed |= self.writer.output.is_far_behind() || others.iter().any(|other| other.ring.is_filling());
            if !is_pressed && Record::parse(record).is_some_and(|record| record.kind != records::LOST) {
                self.add(record);
            }
        });
    }

    /// Empties the rings of mappings, names and forks. A process may fork on one CPU and `exec` on another, so those
    /// records are put in order.
    fn drain_changes(&mut self, tracking: &mut [Buffer], calls: &mut Calls) {
        let mut changes: Vec<Vec<u8>> = Vec::new();
        for buffer in tracking {
            buffer.ring.drain(|record| changes.push(record.into()));
        }
        changes.sort_by_key(|record| records::time_in_trailer(record));
        for record in changes {
            if let Some(uprobes) = &mut calls.uprobes
                && !self.options.all_cpus
            {
                uprobes.note_change(&record);
            }
            self.add(&record);
        }
        if self.options.pack {
            self.processes.write_command_lines(&mut self.writer.output);
        }
    }

    /// Empties the rings.
    pub fn drain(&mut self, counters: &mut Counters, calls: &mut Calls) -> Result {
        let start = self.writer.output.position();
        let tracking_count = counters.tracking_count();
        let (tracking, rest) = counters.buffers.split_at_mut(tracking_count);
        self.drain_changes(tracking, calls);
        let first_of_stacks = rest.partition_point(|buffer| buffer.purpose != Some(Purpose::CallStacks));
        let (sampling, call_stacks) = rest.split_at_mut(first_of_stacks);
        for buffer in sampling.iter_mut() {
            buffer.ring.drain(|record| _ = self.add(record));
            self.writer.output.send_if_large()?;
        }
        for buffer in call_stacks {
            self.drain_call_stacks(buffer, sampling);
            self.writer.output.send_if_large()?;
        }
        for pid in self.ended.drain(..).filter(|pid| !self.processes.was_sampled(*pid)) {
            self.perf_maps.discard(pid);
        }
        if self.writer.output.position() > start {
            self.writer.output.push(records::FINISHED_ROUND, &[]);
        }
        Ok(())
    }

    fn write_snapshots(&mut self) {
        self.stacks.write_snapshots(&mut self.writer, |pid, words| self.jvms.note_words(pid, words));
        // Only now does the piece hold the snapshots that follow its samples.
        self.writer.end_piece_if_full();
    }

    /// Does what is due after a drain. Gives the time at which more will be.
    pub fn work(&mut self) -> Result<u64> {
        let now = sys::now();
        if self.stacks.pacer.allows_reading(now) {
            self.write_snapshots();
        }
        let for_stacks = self.stacks.pacer.next_look(now, self.stacks.is_due());
        let wishes = [for_stacks, self.jvms.advance(now), self.node_logs.look(now)];
        if now >= self.next_round {
            if !self.jvms.are_busy() {
                self.perf_maps.look();
            }
            self.writer.output.send()?;
            self.next_round = now + MAX_ROUND_DURATION;
        }
        Ok(wishes.into_iter().flatten().fold(self.next_round, u64::min))
    }

    fn write_facts(&mut self, relevant: &BTreeSet<i32>) {
        let output = &mut self.writer.output;
        for path in self.binaries.unchanged_without_id(relevant) {
            output.push(stream::HELD_FILE, &Fields::default().padded(path).buffer);
        }
        for &pid in relevant {
            if let Some(jvm) = self.jvms.found(pid).filter(|jvm| jvm.dump.is_some()) {
                output.push(
                    stream::JIT_DUMP,
                    &Fields::default().u64(pid as u64).u64(jvm.since).padded(&dump_path(pid)).buffer,
                );
            }
        }
    }

    fn write_files(&mut self, relevant: &BTreeSet<i32>) -> Result {
        for (path, file) in self.binaries.to_send(relevant, |warning| output::log(&format!("warning: {warning}"))) {
            self.writer.add_file(&path, &[file])?;
        }
        for &pid in relevant {
            let jvm = self.jvms.found(pid);
            let maps: Vec<_> = self.perf_maps.found(pid).chain(jvm.as_ref().map(|jvm| jvm.map)).collect();
            if !maps.is_empty() {
                self.writer.add_file(format!("/tmp/perf-{pid}.map").as_bytes(), &maps)?;
            }
            if let Some(dump) = jvm.and_then(|jvm| jvm.dump) {
                self.writer.add_file(&dump_path(pid), &[dump])?;
            }
        }
        Ok(())
    }

    /// Called when the counters are off and their rings are empty.
    pub fn write_totals(&mut self, counters: &Counters) {
        self.write_snapshots();
        self.totals.write(counters, &mut self.writer, self.options);
    }

    /// Writes the rest, which may take long.
    pub fn finish(mut self) -> Result {
        if self.options.pack {
            self.jvms.finish();
            self.perf_maps.look();
            let relevant = self.processes.relevant();
            self.write_facts(&relevant);
            self.write_files(&relevant)?;
        }
        self.writer.output.flush()
    }
}

/// Where the recording has the jitdump that the recorder wrote for a JVM.
fn dump_path(pid: i32) -> Vec<u8> {
    format!("/proc/{pid}/jit-{pid}.dump").into()
}
