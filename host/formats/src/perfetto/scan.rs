//! The first pass: clocks, threads, facts and losses, and where the other packets lie.

use super::{
    arguments::CommandLine, bundles, clocks, descriptors::Descriptors, packets, schema::Schema, statistics::Losses,
};
use crate::Result;
use foldhash::HashMap;
use std::{collections::BTreeMap, ops::Range};
use tracehost_model::{Builder, FileRange, Time};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{
        builtin_clock, ftrace_bundle, ftrace_clock, interned, interned_data, packet, process_tree, sequence_flags,
        system_info, tree_process, tree_thread, utsname,
    },
};

/// Packets that are closer together than this are read in one piece.
const NEAR: u64 = 4 << 10;
/// Small bundles are joined into chunks of up to this size.
const CHUNK: u64 = 16 << 10;
/// The kernel's own clock, where it is none that Perfetto has an id for.
const FTRACE_CLOCK: &str = "ftrace";

/// The names of the commoner kinds of packet that are not read.
const UNREAD: &[(u64, &str)] = &[
    (4, "inode_file_map"),
    (5, "chrome_events"),
    (33, "trace_config"),
    (37, "profile_packet"),
    (46, "trigger"),
    (47, "packages_list"),
    (51, "chrome_metadata"),
    (52, "gpu_counter_event"),
    (53, "gpu_render_stage_event"),
    (56, "heap_graph"),
    (57, "graphics_frame_event"),
    (61, "module_symbols"),
    (64, "deobfuscation_mapping"),
    (67, "cpu_info"),
    (68, "smaps_packet"),
    (69, "service_event"),
    (70, "initial_display_state"),
    (71, "gpu_mem_total_event"),
    (72, "extension_descriptor"),
    (78, "ui_state"),
    (84, "statsd_atom"),
    (86, "android_system_property"),
    (89, "trace_uuid"),
    (135, "stack_sample"),
];

/// Packets that hold kernel events.
pub(super) struct Chunk {
    pub place: Range<u64>,
    /// The time of its first event.
    pub start: u64,
    /// An index into [`Scan::symbols`].
    pub symbols: usize,
}

pub(super) struct Scan {
    /// Without compression.
    pub file: FileRange,
    /// By their start.
    pub chunks: Vec<Chunk>,
    /// Where the packets lie that are neither kernel events nor taken in here.
    pub others: Vec<Range<u64>>,
    pub schema: Schema,
    pub descriptors: Descriptors,
    /// Kernel symbols by id. A sequence starts a new table whenever it clears its state.
    pub symbols: Vec<HashMap<u64, Box<str>>>,
    pub kernel_clock: String,
    pub kernel_version: Option<(u32, u32)>,
}

struct Scanner {
    scan: Scan,
    symbols_of_sequence: HashMap<u64, usize>,
    losses: Losses,
    unread: BTreeMap<u64, u64>,
    damaged: u64,
    of_other_machines: u64,
}

fn list_threads(tree: &Fields, packet: &Fields, builder: &mut Builder) {
    let time = packet.find_value(packet::TIMESTAMP).map_or(Time::MAX, |time| clocks::timestamp(time.uint()));
    for process in tree.every(process_tree::PROCESSES).map(Value::fields) {
        let pid = process.get(tree_process::PID).int32();
        let command = CommandLine::of(&process, tree_process::CMDLINE);
        builder.list_thread(Some(pid), pid, command.program());
        if !command.program().is_empty() {
            let line = crate::command_line::quoted(&command.joined());
            builder.list_process(pid, time, &String::from_utf8_lossy(command.program()), &line);
        }
    }
    for thread in tree.every(process_tree::THREADS).map(Value::fields) {
        let pid = thread.find_value(tree_thread::TGID).map(Value::int32);
        builder.list_thread(pid, thread.get(tree_thread::TID).int32(), thread.get(tree_thread::NAME).bytes());
    }
}

/// Whether a packet says that its sequence's earlier state no longer holds.
pub(super) fn clears_state(number: u64, value: Value) -> bool {
    match number {
        packet::SEQUENCE_FLAGS => value.uint() & sequence_flags::INCREMENTAL_STATE_CLEARED != 0,
        packet::INCREMENTAL_STATE_CLEARED => value.uint() != 0,
        _ => false,
    }
}

impl Scanner {
    fn describe_system(&mut self, info: &Fields, builder: &mut Builder) {
        let (source, names) = (builder.source(), info.get(system_info::UTSNAME).fields());
        let release = names.get(utsname::RELEASE).text();
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().ok());
        self.scan.kernel_version = numbers.next().flatten().zip(numbers.next().flatten());
        source.set("kernel", release);
        source.set("arch", names.get(utsname::MACHINE).text());
        source.set("android-build", info.get(system_info::ANDROID_BUILD_FINGERPRINT).text());
        if let Some(version) = info.find_value(system_info::ANDROID_SDK_VERSION) {
            source.set("android-sdk", version.uint().to_string());
        }
    }

    fn symbol_table(&mut self, sequence: u64, interned: &Fields) -> usize {
        let tables = &mut self.scan.symbols;
        for symbol in interned.every(interned_data::KERNEL_SYMBOLS).map(Value::fields) {
            let index = *self.symbols_of_sequence.entry(sequence).or_insert_with(|| {
                tables.push(HashMap::default());
                tables.len() - 1
            });
            tables[index].insert(symbol.get(interned::IID).uint(), symbol.get(interned::STR).text().into());
        }
        self.symbols_of_sequence.get(&sequence).copied().unwrap_or(0)
    }

    fn add_bundle(&mut self, place: Range<u64>, bundle: Fields, symbols: usize, builder: &mut Builder) {
        let (mut start, mut clock_pair, mut has_event) = (u64::MAX, [None; 2], false);
        // The kernel's events are in order. Only a small bundle can have been made up by hand.
        let is_small = place.end - place.start < NEAR;
        for (number, value) in bundle {
            match number {
                ftrace_bundle::EVENT if has_event && !is_small => {}
                ftrace_bundle::EVENT => (start, has_event) = (start.min(bundles::time_of(value)), true),
                ftrace_bundle::COMPACT_SCHED => start = start.min(bundles::compact_start(value)),
                ftrace_bundle::LOST_EVENTS => self.losses.bundle_gaps += u64::from(value.uint() != 0),
                ftrace_bundle::ERROR => {
                    builder.source().count_dropped("pages of kernel events that Perfetto could not parse", 1);
                    builder.source().report_damage("Perfetto could not parse some of its kernel events");
                }
                ftrace_bundle::GENERIC_EVENT_DESCRIPTORS => self.scan.schema.add(&value.fields()),
                ftrace_bundle::FTRACE_CLOCK if value.uint() == ftrace_clock::MONO_RAW => {
                    self.scan.kernel_clock = clocks::name(builtin_clock::MONOTONIC_RAW).into();
                }
                ftrace_bundle::FTRACE_CLOCK if value.uint() != 0 => self.scan.kernel_clock = FTRACE_CLOCK.into(),
                ftrace_bundle::FTRACE_TIMESTAMP => clock_pair[0] = Some(value.uint()),
                ftrace_bundle::BOOT_TIMESTAMP => clock_pair[1] = Some(value.uint()),
                _ => {}
            }
        }
        if let [Some(own), Some(boot)] = clock_pair {
            builder.add_clock_snapshot([
                (FTRACE_CLOCK, clocks::timestamp(own)),
                (&*clocks::name(builtin_clock::BOOTTIME), clocks::timestamp(boot)),
            ]);
        }
        match self.scan.chunks.last_mut() {
            Some(last) if last.symbols == symbols && place.end - last.place.start <= CHUNK => {
                (last.place.end, last.start) = (place.end, last.start.min(start));
            }
            _ => self.scan.chunks.push(Chunk { place, start, symbols }),
        }
    }

    fn add(&mut self, place: Range<u64>, mut fields: Fields, builder: &mut Builder) {
        if bundles::is_of_another_machine(&fields) {
            self.of_other_machines += 1;
            return;
        }
        let whole = fields.clone();
        let (mut sequence, mut follows_gap, mut is_cleared, mut is_other) = (0, false, false, false);
        let (mut bundle, mut interned) = (None, Fields::new(&[]));
        for (number, value) in &mut fields {
            is_cleared |= clears_state(number, value);
            match number {
                packet::FTRACE_EVENTS => bundle = Some(value.fields()),
                packet::TRUSTED_PACKET_SEQUENCE_ID => sequence = value.uint(),
                packet::PREVIOUS_PACKET_DROPPED => follows_gap = value.uint() != 0,
                packet::INTERNED_DATA => (interned, is_other) = (value.fields(), true),
                packet::PROCESS_TREE => list_threads(&value.fields(), &whole, builder),
                packet::SYSTEM_INFO => self.describe_system(&value.fields(), builder),
                packet::FTRACE_STATS => self.losses.add_ftrace_stats(&value.fields()),
                packet::TRACE_STATS => self.losses.add_trace_stats(&value.fields()),
                packet::CLOCK_SNAPSHOT => {
                    clocks::add_snapshot(&value.fields(), builder);
                    is_other = true;
                }
                packet::TRACK_DESCRIPTOR => {
                    self.scan.descriptors.add(value.fields());
                    is_other = true;
                }
                packet::TRACK_EVENT
                | packet::PROCESS_DESCRIPTOR
                | packet::THREAD_DESCRIPTOR
                | packet::TRACE_PACKET_DEFAULTS
                | packet::PERF_SAMPLE
                | packet::STREAMING_PROFILE_PACKET
                | packet::ANDROID_LOG
                | packet::FRAME_TIMELINE_EVENT
                | packet::PROCESS_STATS
                | packet::SYS_STATS
                | packet::BATTERY
                | packet::POWER_RAILS => is_other = true,
                packet::SYNCHRONIZATION_MARKER => {}
                _ if matches!(value, Value::Bytes(_)) => *self.unread.entry(number.min(2000)).or_default() += 1,
                _ => {}
            }
        }
        self.damaged += u64::from(!fields.rest().is_empty());
        self.losses.note_packet(sequence, follows_gap);
        if is_cleared {
            self.symbols_of_sequence.remove(&sequence);
        }
        let symbols = self.symbol_table(sequence, &interned);
        if let Some(bundle) = bundle {
            self.add_bundle(place, bundle, symbols, builder);
        } else if is_other || is_cleared || follows_gap {
            match self.scan.others.last_mut() {
                Some(last) if place.start - last.end < NEAR => last.end = place.end,
                _ => self.scan.others.push(place),
            }
        }
    }

    fn finish(mut self, builder: &mut Builder) -> Scan {
        builder.set_main_clock(&clocks::name(builtin_clock::BOOTTIME));
        let source = builder.source();
        for (number, count) in self.unread {
            let known = UNREAD.iter().find(|kind| kind.0 == number);
            let what = known.map_or(format!("packets of kind {number}"), |kind| format!("{} packets", kind.1));
            source.count_dropped(&what, count);
        }
        source.count_dropped("packets of other machines", self.of_other_machines);
        if self.damaged > 0 {
            source.report_damage(format!("{} packets are damaged, and were read only in part", self.damaged));
        }
        self.losses.report(source);
        self.scan.chunks.sort_by_key(|chunk| chunk.start);
        self.scan
    }
}

/// Whether any packet is compressed.
fn find_compression(file: &FileRange) -> Result<bool> {
    let mut found = false;
    packets::for_each(file, |_, mut fields| {
        found |= fields.any(|field| matches!(field.0, packet::COMPRESSED_PACKETS | packet::ZSTD_COMPRESSED_PACKETS));
        Ok(())
    })?;
    Ok(found)
}

/// Shortens `file` to its whole packets.
pub(super) fn scan(file: &mut FileRange, builder: &mut Builder) -> Result<Scan> {
    let expanded = if find_compression(file)? { Some(packets::expand(file)?) } else { None };
    let plain = expanded.as_ref().map_or(file.clone(), |expanded| expanded.file.clone());
    let scan = Scan {
        file: plain.clone(),
        chunks: Vec::new(),
        others: Vec::new(),
        schema: Schema::default(),
        descriptors: Descriptors::default(),
        symbols: vec![HashMap::default()],
        kernel_clock: clocks::name(builtin_clock::BOOTTIME).into(),
        kernel_version: None,
    };
    let mut scanner = Scanner {
        scan,
        symbols_of_sequence: HashMap::default(),
        losses: Losses::default(),
        unread: BTreeMap::new(),
        damaged: expanded.as_ref().map_or(0, |expanded| expanded.damaged),
        of_other_machines: 0,
    };
    let read = packets::for_each(&plain, |place, fields| {
        scanner.add(place, fields, builder);
        Ok(())
    })?;
    let whole = expanded.map_or(read, |expanded| expanded.whole);
    if whole < file.length {
        let rest = file.length - whole;
        builder
            .source()
            .report_damage(format!("it is cut short or damaged at offset {whole}; {rest} bytes were not read"));
        file.length = whole;
    }
    Ok(scanner.finish(builder))
}
