//! Opening the events on every CPU, with what this kernel and this user allow.

use super::{
    Result,
    events::{
        self, Event, EventCode, Purpose, ReadFormat, SW_DUMMY, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_SOFTWARE, flag,
    },
    options::{CallGraph, Options},
    output, procfs,
    sys::{self, Counter, Ring},
    tracepoints,
};
use alloc::{format, string::String, vec, vec::Vec};
use rustix::io::Errno;

pub const THIS_THREAD: i32 = 0;
pub const ANY: i32 = -1;
/// The smallest ring that holds the largest record.
const MIN_RING_BYTES: usize = 128 << 10;
const SW_EMULATION_FAULTS: u64 = 8;
/// A larger ring is there to outlast a stall, and not to be read later.
const MAX_WATERMARK: usize = 1 << 20;
const TRACKING_RING_BYTES: usize = 128 << 10;
/// The frames that change too fast for a snapshot must lie within the copy, and rustc's take more than 32K.
const LARGE_COPY: u32 = 48 << 10;
/// In a smaller ring, or at no steady rate, such copies would soon be lost.
const RING_FOR_LARGE_COPIES: usize = 2 << 20;

/// The counters that write into one ring. The first is the one that was mapped.
pub struct Buffer {
    pub counters: Vec<Counter>,
    pub ring: Ring,
    /// That of its events. None: it has the records of mappings, names and forks.
    pub purpose: Option<Purpose>,
}

pub struct Counters {
    pub events: Vec<Event>,
    /// Those of mappings, names and forks come first, so that a binary is found before its process can end.
    pub buffers: Vec<Buffer>,
    /// The processes that they were opened on. None for all CPUs.
    pub pids: Vec<i32>,
}

/// The optional flags that this kernel knows. Each came with a later version than 3.10.
fn supported(flags: &[u64], options: &Options) -> u64 {
    let is_known = |flag: &&u64| {
        let mut probe = Event::quiet(0);
        probe.flags |= **flag;
        !options.oldest_kernel
            && !matches!(Counter::open(probe.attr(), THIS_THREAD, ANY), Err(Errno::INVAL | Errno::TOOBIG))
    };
    flags.iter().filter(is_known).fold(0, |all, flag| all | flag)
}

/// On Intel's hybrid CPUs, a generic hardware event has to name the PMU of the core that it is opened on.
pub fn hybrid_pmus() -> Vec<(u64, Vec<i32>)> {
    let pmu = |name: &&str| {
        let folder = format!("/sys/bus/event_source/devices/{name}");
        Some((procfs::read_text(&format!("{folder}/type"))?.parse().ok()?, procfs::cpu_list(&format!("{folder}/cpus"))))
    };
    ["cpu_core", "cpu_atom", "cpu_lowpower"].iter().filter_map(pmu).collect()
}

/// Opens an event. Until it has been opened once, it gives up what the kernel refuses and the user did not ask for.
pub fn open(event: &mut Event, pid: i32, cpu: i32, pmu: u64) -> rustix::io::Result<Counter> {
    loop {
        let pmu = if matches!(event.kind, TYPE_HARDWARE | TYPE_HW_CACHE) { pmu } else { 0 };
        let attr = Event { config: event.config | pmu << 32, ids: Vec::new(), name: String::new(), ..*event }.attr();
        let has_both_sides = event.flags & (flag::EXCLUDE_KERNEL | flag::EXCLUDE_USER) == 0;
        match Counter::open(attr, pid, cpu) {
            result if !event.ids.is_empty() => return result,
            Err(Errno::ACCESS | Errno::PERM) if has_both_sides && !event.needs_kernel() => {
                event.flags |= flag::USER_ONLY;
                event.name += ":u";
            }
            // Some PMUs cannot tell a guest from its host.
            Err(Errno::INVAL | Errno::OPNOTSUPP) if event.flags & flag::EXCLUDE_GUEST != 0 => {
                event.flags &= !flag::EXCLUDE_GUEST;
            }
            result => return result,
        }
    }
}

pub fn explain(event: &Event, error: Errno) -> String {
    let name = &event.name;
    let reason = sys::describe(error);
    match error {
        Errno::NOENT | Errno::OPNOTSUPP | Errno::NODEV => format!("the {name} event is not supported here"),
        Errno::ACCESS | Errno::PERM => {
            format!(
                "cannot open {name}: {reason}; see kernel.perf_event_paranoid, and in a container its seccomp profile"
            )
        }
        Errno::NOSYS => "the kernel was built without CONFIG_PERF_EVENTS".into(),
        Errno::MFILE => format!("cannot open {name}: {reason}; raise `ulimit -n`, or record all CPUs"),
        Errno::INVAL if event.stack_size > 0 => {
            format!("cannot open {name}: {reason}; if this kernel cannot copy stacks, use --call-graph fp")
        }
        _ => format!("cannot open {name}: {reason}"),
    }
}

/// For each CPU, the counters of all the events and tasks.
fn open_on_each_cpu(events: &mut [Event], tasks: &[i32]) -> Result<Vec<Vec<Counter>>> {
    let pmus = hybrid_pmus();
    let mut by_cpu = Vec::new();
    for cpu in procfs::online_cpus() {
        let pmu = pmus.iter().find(|(_, cpus)| cpus.contains(&cpu)).map_or(0, |(kind, _)| *kind);
        let mut counters = Vec::new();
        for event in events.iter_mut() {
            for task in tasks {
                match open(event, *task, cpu, pmu) {
                    Ok(counter) => {
                        event.ids.push(counter.read().map_err(|error| explain(event, error))?.id);
                        counters.push(counter);
                    }
                    // The thread has ended meanwhile.
                    Err(Errno::SRCH) => {}
                    Err(error) => return Err(explain(event, error)),
                }
            }
        }
        if !counters.is_empty() {
            by_cpu.push(counters);
        }
    }
    if by_cpu.is_empty() {
        return Err("there is no such process".into());
    }
    Ok(by_cpu)
}

fn map_ring(counter: &Counter, bytes: usize) -> rustix::io::Result<Ring> {
    Ring::map(counter, (bytes / rustix::param::page_size()).next_power_of_two())
}

/// The largest ring, up to `bytes`, that this user may lock for each CPU. It is found by trying.
fn lockable(mut bytes: usize, cpus: usize) -> usize {
    let map_one = |bytes| {
        // The kernel maps an inherited event only if it is bound to one CPU.
        let mut event = Event::quiet(SW_EMULATION_FAULTS);
        event.flags &= !flag::INHERIT;
        let counter = Counter::open(event.attr(), THIS_THREAD, ANY)?;
        Ok((map_ring(&counter, bytes)?, counter))
    };
    while bytes > MIN_RING_BYTES && (0..cpus).map(|_| map_one(bytes)).collect::<rustix::io::Result<Vec<_>>>().is_err() {
        bytes /= 2;
    }
    bytes
}

/// Gives each CPU's counters one ring.
fn map_rings(by_cpu: Vec<Vec<Counter>>, mut bytes: usize, purpose: Option<Purpose>) -> Result<Vec<Buffer>> {
    let rings = loop {
        match by_cpu.iter().map(|counters| map_ring(&counters[0], bytes)).collect::<rustix::io::Result<Vec<_>>>() {
            Ok(rings) => break rings,
            Err(_) if bytes > MIN_RING_BYTES => bytes /= 2,
            Err(error) => {
                return Err(format!("cannot map a buffer: {}; raise kernel.perf_event_mlock_kb", sys::describe(error)));
            }
        }
    };
    for counters in &by_cpu {
        for counter in &counters[1..] {
            counter
                .write_into(&counters[0])
                .map_err(|error| format!("cannot share a buffer: {}", sys::describe(error)))?;
        }
    }
    Ok(by_cpu.into_iter().zip(rings).map(|(counters, ring)| Buffer { counters, ring, purpose }).collect())
}

/// About a tenth of a second of copied stacks at the default rate, or of system calls at the highest, as far as the
/// machine's memory allows.
fn ring_bytes(options: &Options, purpose: Purpose, cpus: usize) -> usize {
    if let Some(bytes) = options.ring_bytes {
        return bytes.clamp(MIN_RING_BYTES, 1 << 30).next_power_of_two();
    }
    let wanted = match options.call_graph {
        _ if purpose == Purpose::Trace => 16 << 20,
        CallGraph::Dwarf(_) => 8 << 20,
        _ => 2 << 20,
    };
    let memory = procfs::field("/proc/meminfo", "MemTotal");
    let kilobytes = memory.and_then(|text| text.trim_end_matches(" kB").parse::<u64>().ok()).unwrap_or(u32::MAX.into());
    let affordable = (kilobytes * 1024 / 32 / cpus as u64).clamp(2 * MIN_RING_BYTES as u64, wanted);
    1 << affordable.ilog2()
}

fn parse_events(options: &Options) -> Result<Vec<Event>> {
    let arch = sys::machine().arch;
    let mut events = Vec::new();
    for text in &options.events {
        events.extend(Event::parse(text, options, &arch)?);
    }
    if options.switch_events {
        if supported(&[flag::CONTEXT_SWITCH], options) == 0 {
            return Err("records of context switches need Linux 4.3".into());
        }
        events[0].flags |= flag::CONTEXT_SWITCH;
    }
    Ok(events)
}

/// Opens each event once, disabled, and leaves it as the kernel took it.
///
/// Closing the last counter of a tracepoint makes the kernel wait for all CPUs, so the caller keeps these for as long
/// as it opens others.
fn try_events(events: &mut [Event], options: &Options) -> Result<Vec<Counter>> {
    let first_cpu = procfs::online_cpus().first().copied().unwrap_or(0);
    let pid = if options.all_cpus { ANY } else { THIS_THREAD };
    let cpu = if options.all_cpus { first_cpu } else { ANY };
    events.iter_mut().map(|event| open(event, pid, cpu, 0).map_err(|error| explain(event, error))).collect()
}

/// The descendants of these processes, less those that this user may not record.
pub fn recordable_descendants(pids: &[i32]) -> Vec<i32> {
    let is_denied = |pid: &i32| {
        matches!(Counter::open(Event::quiet(SW_EMULATION_FAULTS).attr(), *pid, ANY), Err(Errno::ACCESS | Errno::PERM))
    };
    let (denied, allowed): (Vec<i32>, Vec<i32>) = procfs::descendants(pids).into_iter().partition(is_denied);
    if let Some(first) = denied.first() {
        let count = denied.len();
        output::log(&format!("warning: this user may not record {count} of the child processes, such as {first}"));
    }
    allowed
}

/// The event that reports mappings, names and forks. It has rings of its own: these wake the recorder at once, and a
/// flood of samples cannot fill them.
fn tracking_event(options: &Options, clock: u64) -> Event {
    let has_dummy = !options.oldest_kernel && Counter::open(Event::quiet(SW_DUMMY).attr(), THIS_THREAD, ANY).is_ok();
    let mut tracker = Event::quiet(if has_dummy { SW_DUMMY } else { SW_EMULATION_FAULTS });
    tracker.name = "the event that reports mappings".into();
    tracker.watermark = 1;
    tracker.flags |= clock | flag::MMAP | flag::COMM | flag::TASK;
    tracker.flags |= supported(&[flag::MMAP2, flag::COMM_EXEC, flag::BUILD_ID], options);
    tracker
}

/// Opens events of one purpose, with a ring on each CPU.
fn open_with_rings(events: &mut [Event], tasks: &[i32], options: &Options) -> Result<Vec<Buffer>> {
    let purpose = events[0].purpose;
    let cpus = procfs::online_cpus().len().max(1);
    let wanted = ring_bytes(options, purpose, cpus);
    let bytes = lockable(wanted, cpus);
    if options.ring_bytes.is_some() && bytes < wanted {
        let kilobytes = bytes >> 10;
        output::log(&format!("warning: each CPU's buffer has only {kilobytes}K; raise `ulimit -l` for more"));
    }
    let has_room = options.call_graph == CallGraph::Dwarf(None) && bytes >= RING_FOR_LARGE_COPIES;
    for event in events.iter_mut() {
        if has_room && event.flags & flag::FREQ != 0 {
            event.stack_size = LARGE_COPY;
        }
        event.watermark = (bytes / 8).min(MAX_WATERMARK) as u32;
    }
    map_rings(open_on_each_cpu(events, tasks)?, bytes, Some(purpose))
}

impl Counters {
    /// Opens the options' events, and then the `added`. They are left disabled.
    pub fn open(options: &Options, added: Vec<Event>) -> Result<Self> {
        // This comes first so that a refusal names the user's event, and not one of the recorder's own.
        let mut events = parse_events(options)?;
        events.extend(added);
        let _trials = try_events(&mut events, options)?;
        let mut pids = options.pids.clone();
        if options.children {
            pids.extend(recordable_descendants(&options.pids));
        }
        let with_lost = Event { read_format: ReadFormat::IdAndLost, ..Event::quiet(SW_EMULATION_FAULTS) };
        let counts_lost = !options.oldest_kernel && Counter::open(with_lost.attr(), THIS_THREAD, ANY).is_ok();
        let read_format = if counts_lost { ReadFormat::IdAndLost } else { ReadFormat::Id };
        let clock = if options.monotonic { supported(&[flag::USE_CLOCKID], options) } else { 0 };
        let tasks =
            if options.all_cpus { vec![ANY] } else { pids.iter().flat_map(|pid| procfs::threads(*pid)).collect() };

        let mut tracker = Event { read_format, ..tracking_event(options, clock) };
        let tracking = open_on_each_cpu(core::slice::from_mut(&mut tracker), &tasks)?;
        let for_all_cpus = ring_bytes(options, Purpose::Samples, procfs::online_cpus().len().max(1)) / 16;
        let tracking_bytes = if options.all_cpus { TRACKING_RING_BYTES.max(for_all_cpus) } else { TRACKING_RING_BYTES };
        let mut buffers = map_rings(tracking, tracking_bytes, None)?;

        for event in &mut events {
            event.flags |= clock;
            event.read_format = read_format;
        }
        for alike in events.chunk_by_mut(|one, next| one.purpose == next.purpose) {
            buffers.extend(open_with_rings(alike, &tasks, options)?);
        }
        events[0].ids.extend(tracker.ids);
        Ok(Self { events, buffers, pids })
    }

    pub fn all(&self) -> impl Iterator<Item = &Counter> {
        self.buffers.iter().flat_map(|buffer| &buffer.counters)
    }

    /// How many of the buffers are those of mappings, names and forks.
    pub fn tracking_count(&self) -> usize {
        self.buffers.partition_point(|buffer| buffer.purpose.is_none())
    }

    /// That of the first event that is sampled at a frequency.
    pub fn frequency(&self) -> Option<u64> {
        self.events.iter().find(|event| event.flags & flag::FREQ != 0).map(|event| event.rate)
    }

    pub fn is_monotonic(&self) -> bool {
        self.events[0].flags & flag::USE_CLOCKID != 0
    }
}

/// The `check` command. Nothing is recorded.
pub fn check(options: &Options) -> Result {
    let mut events = parse_events(options)?;
    try_events(&mut events, options)?;
    print_names(&events)
}

fn print_names(events: &[Event]) -> Result {
    for event in events {
        output::print(&event.name)?;
    }
    Ok(())
}

/// The `names` command.
pub fn names(options: &Options) -> Result {
    print_names(&parse_events(options)?)
}

/// The `children` command.
pub fn print_children(pids: &[i32]) -> Result {
    for pid in recordable_descendants(pids) {
        output::print(&format!("{pid}"))?;
    }
    Ok(())
}

/// The `list` command.
pub fn list() -> Result {
    let mut names = Vec::new();
    for EventCode { name: spellings, kind, config } in events::generic() {
        let mut event = Event { kind, rate: 100_000, ..Event::quiet(config) };
        if kind != TYPE_SOFTWARE {
            event.flags &= !flag::USER_ONLY;
        }
        if open(&mut event, THIS_THREAD, ANY, 0).is_ok() {
            names.extend(spellings.split(' ').next().map(String::from));
        }
    }
    names.extend(tracepoints::find("*", "*").into_iter().map(|(name, _)| name));
    output::print(&names.join("\n"))
}
