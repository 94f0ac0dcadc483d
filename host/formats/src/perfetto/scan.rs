//! The first pass: clocks, threads, facts and losses, and where the other packets lie.

use super::{
    bundles, clocks, descriptors::Descriptors, frames::Compositions, heap::Survey, packets, process_trees::ProcessTree,
    schema::Schema, statistics::Losses, window::Window,
};
use crate::Result;
use foldhash::HashMap;
use std::{collections::BTreeMap, ops::Range};
use tracehost_model::{Builder, FileRange, Finding, FindingKind, count_of};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{
        builtin_clock, ftrace_bundle, ftrace_clock, interned, interned_data, packet, sequence_flags, system_info,
        utsname,
    },
};

/// Packets that are closer together than this are read in one piece.
const NEAR: u64 = 4 << 10;
/// Small bundles are joined into chunks of up to this size.
const CHUNK: u64 = 16 << 10;
/// The kernel's own clock, where it is none that Perfetto has an id for.
const FTRACE_CLOCK: &str = "ftrace";

/// These are what a trace that has them was recorded for, so the user is warned that they are not read.
const HEAP_GRAPHS: &str = "packets of Java heap graphs";
const NEWER_SAMPLES: &str = "stack samples in a newer form";

/// What the commoner kinds of packet that are not read hold, by their numbers in `TracePacket`. None: nothing that
/// was traced.
fn unread_content(number: u64) -> Option<&'static str> {
    Some(match number {
        // Extensions' descriptors, the viewer's state and the trace's id.
        72 | 78 | 89 => return None,
        4 => "maps from inodes to files",
        5 | 51 => "packets of Chrome's metadata and older events",
        46 => "triggers",
        47 => "lists of installed packages",
        52 | 53 | 57 | 71 => "packets of GPU and graphics events",
        56 => HEAP_GRAPHS,
        61 => "packets of symbols",
        64 => "deobfuscation mappings",
        67 => "descriptions of CPUs",
        68 => "packets of memory maps",
        70 => "display states",
        84 => "packets of statsd atoms",
        86 => "packets of system properties",
        135 => NEWER_SAMPLES,
        _ => "packets of other data sources",
    })
}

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
    pub compositions: Compositions,
    pub heap_survey: Survey,
    /// Kernel symbols by id. A sequence starts a new table whenever it clears its state.
    pub symbols: Vec<HashMap<u64, Box<str>>>,
    /// The id of the trace's own clock.
    pub primary_clock: u64,
    trees: Vec<ProcessTree>,
    /// Kernel events from before this time are another session's.
    pub session_start: u64,
    /// From this time on, it has the kernel events of every CPU.
    pub whole_since: u64,
    pub has_wrapped: bool,
    pub kernel_clock: String,
    pub kernel_version: Option<(u32, u32)>,
}

struct Scanner {
    scan: Scan,
    symbols_of_sequence: HashMap<u64, usize>,
    losses: Losses,
    window: Window,
    unread: BTreeMap<&'static str, u64>,
    primary_clock: Option<u64>,
    damaged: u64,
    of_other_machines: u64,
}

impl Scan {
    /// Tells the builder of the process trees' entries, once their times can be converted.
    pub fn list_processes(&self, builder: &mut Builder) {
        let mut clocks = clocks::Conversions::new(self.primary_clock);
        for tree in &self.trees {
            tree.list(&mut clocks, builder);
        }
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
        let source = builder.source();
        let names = info.get(system_info::UTSNAME).fields();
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
        self.window.add_bundle(&bundle);
        let mut start = u64::MAX;
        let mut own_time = None;
        let mut boot_time = None;
        let mut has_event = false;
        // The kernel's events are in order. Only a small bundle can have been made up by hand.
        let is_small = place.end - place.start < NEAR;
        for (number, value) in bundle {
            match number {
                ftrace_bundle::EVENT if has_event && !is_small => {}
                ftrace_bundle::EVENT => {
                    start = start.min(bundles::time_of(value));
                    has_event = true;
                }
                ftrace_bundle::COMPACT_SCHED => start = start.min(bundles::compact_start(value)),
                ftrace_bundle::LOST_EVENTS => self.losses.bundle_gaps += u64::from(value.uint() != 0),
                ftrace_bundle::ERROR => {
                    builder.source().report_damage("Perfetto could not parse some of its kernel events");
                }
                ftrace_bundle::GENERIC_EVENT_DESCRIPTORS => self.scan.schema.add(&value.fields()),
                ftrace_bundle::FTRACE_CLOCK if value.uint() == ftrace_clock::MONO_RAW => {
                    self.scan.kernel_clock = clocks::name(builtin_clock::MONOTONIC_RAW).into();
                }
                ftrace_bundle::FTRACE_CLOCK if value.uint() != 0 => self.scan.kernel_clock = FTRACE_CLOCK.into(),
                ftrace_bundle::FTRACE_TIMESTAMP => own_time = Some(value.uint()),
                ftrace_bundle::BOOT_TIMESTAMP => boot_time = Some(value.uint()),
                _ => {}
            }
        }
        if let Some(own) = own_time
            && let Some(boot) = boot_time
        {
            builder.add_clock_snapshot([
                (FTRACE_CLOCK, clocks::timestamp(own)),
                (&*clocks::name(builtin_clock::BOOTTIME), clocks::timestamp(boot)),
            ]);
        }
        match self.scan.chunks.last_mut() {
            Some(last) if last.symbols == symbols && place.end - last.place.start <= CHUNK => {
                last.place.end = place.end;
                last.start = last.start.min(start);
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
        let mut sequence = 0;
        let mut follows_gap = false;
        let mut is_cleared = false;
        let mut is_other = false;
        let mut bundle = None;
        let mut interned = Fields::new(&[]);
        for (number, value) in &mut fields {
            is_cleared |= clears_state(number, value);
            match number {
                packet::FTRACE_EVENTS => bundle = Some(value.fields()),
                packet::TRUSTED_PACKET_SEQUENCE_ID => sequence = value.uint(),
                packet::PREVIOUS_PACKET_DROPPED => follows_gap = value.uint() != 0,
                packet::INTERNED_DATA => {
                    interned = value.fields();
                    is_other = true;
                }
                packet::PROCESS_TREE => self.scan.trees.push(ProcessTree::of_packet(&whole)),
                packet::SYSTEM_INFO => self.describe_system(&value.fields(), builder),
                packet::FTRACE_STATS => {
                    self.losses.add_ftrace_stats(&value.fields());
                    self.window.add_ftrace_stats(&value.fields());
                }
                packet::SERVICE_EVENT => self.window.add_service_event(&whole),
                packet::TRACE_STATS => self.losses.add_trace_stats(&value.fields()),
                packet::CLOCK_SNAPSHOT => {
                    self.primary_clock = self.primary_clock.or(clocks::primary(&value.fields()));
                    clocks::add_snapshot(&value.fields(), builder);
                    is_other = true;
                }
                packet::TRACK_DESCRIPTOR => {
                    self.scan.descriptors.add(value.fields());
                    is_other = true;
                }
                packet::FRAME_TIMELINE_EVENT => {
                    self.scan.compositions.add(&value.fields());
                    is_other = true;
                }
                packet::TRACE_CONFIG => self.scan.heap_survey.add_config(&value.fields()),
                packet::PROFILE_PACKET => {
                    self.scan.heap_survey.add_packet(&value.fields());
                    is_other = true;
                }
                packet::TRACK_EVENT
                | packet::PROCESS_DESCRIPTOR
                | packet::THREAD_DESCRIPTOR
                | packet::TRACE_PACKET_DEFAULTS
                | packet::PERF_SAMPLE
                | packet::STREAMING_PROFILE_PACKET
                | packet::ANDROID_LOG
                | packet::PROCESS_STATS
                | packet::SYS_STATS
                | packet::BATTERY
                | packet::POWER_RAILS => is_other = true,
                packet::SYNCHRONIZATION_MARKER => {}
                _ => {
                    if let Value::Bytes(_) = value
                        && let Some(content) = unread_content(number)
                    {
                        *self.unread.entry(content).or_default() += 1;
                    }
                }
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
        self.scan.primary_clock = self.primary_clock.unwrap_or(builtin_clock::BOOTTIME);
        builder.set_main_clock(&clocks::name(self.scan.primary_clock));
        let source = builder.source();
        for (content, count) in self.unread {
            if [HEAP_GRAPHS, NEWER_SAMPLES].contains(&content) {
                source.add(Finding::new(FindingKind::Skipped, content).with_count(count).with_share(count, count));
            } else {
                source.count_dropped(content, count);
            }
        }
        source.count_dropped("packets of other machines", self.of_other_machines);
        if self.damaged > 0 {
            source.report_damage(format!(
                "it is damaged, so {} could be read only in part",
                count_of(self.damaged, "packet")
            ));
        }
        if self.scan.kernel_clock == clocks::name(builtin_clock::BOOTTIME) {
            self.scan.session_start = self.window.session_start();
        }
        self.scan.whole_since = self.window.whole_since();
        self.scan.has_wrapped = self.losses.has_wrapped();
        self.losses.report(source);
        self.scan.chunks.sort_by_key(|chunk| chunk.start);
        self.scan
    }
}

fn is_compressed(mut packet: Fields) -> bool {
    packet.any(|(number, _)| matches!(number, packet::COMPRESSED_PACKETS | packet::ZSTD_COMPRESSED_PACKETS))
}

/// Shortens `file` to its whole packets.
pub(super) fn scan(file: &mut FileRange, builder: &mut Builder) -> Result<Scan> {
    let scan = Scan {
        file: file.clone(),
        chunks: Vec::new(),
        others: Vec::new(),
        schema: Schema::default(),
        descriptors: Descriptors::default(),
        symbols: vec![HashMap::default()],
        kernel_clock: clocks::name(builtin_clock::BOOTTIME).into(),
        kernel_version: None,
        primary_clock: builtin_clock::BOOTTIME,
        compositions: Compositions::default(),
        heap_survey: Survey::default(),
        trees: Vec::new(),
        session_start: 0,
        whole_since: 0,
        has_wrapped: false,
    };
    let mut scanner = Scanner {
        scan,
        symbols_of_sequence: HashMap::default(),
        losses: Losses::default(),
        window: Window::default(),
        unread: BTreeMap::new(),
        primary_clock: None,
        damaged: 0,
        of_other_machines: 0,
    };
    let mut first_compressed = None;
    let mut whole = packets::for_each(file, |place, fields| {
        match first_compressed {
            Some(_) => {}
            None if is_compressed(fields.clone()) => first_compressed = Some(place.start),
            None => scanner.add(place, fields, builder),
        }
        Ok(())
    })?;
    if let Some(start) = first_compressed {
        // Up to there, the expanded file is the same.
        let expanded = packets::expand(file)?;
        packets::for_each(&expanded.file.slice(start, u64::MAX), |place, fields| {
            scanner.add(start + place.start..start + place.end, fields, builder);
            Ok(())
        })?;
        scanner.scan.file = expanded.file;
        scanner.damaged += expanded.damaged;
        whole = expanded.whole;
    }
    if whole < file.length {
        let rest = file.length - whole;
        builder
            .source()
            .report_damage(format!("it is cut short or damaged at offset {whole}; {rest} bytes were not read"));
        file.length = whole;
    }
    Ok(scanner.finish(builder))
}
