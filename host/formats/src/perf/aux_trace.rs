//! AUX data: hardware traces, and the facts that their decoder needs.

use super::{Parsed, attr::Trailer, scan::Scan, tasks::History};
use crate::bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use tracehost_model::{
    Addressing, Builder, FileOffset, FileRange, Image, ModuleKind, ProcessorTrace, Switch, TraceBuffer, TracedProcess,
};

#[derive(Default)]
pub(super) struct AuxRecords {
    /// The kind of trace, and its recorder's private words.
    info: Option<(u32, Vec<u64>)>,
    /// By perf's index of the buffer: the data, and the position in the kernel's ring at which it ends.
    buffers: BTreeMap<u32, (TraceBuffer, u64)>,
    /// Where the kernel said that it had dropped data.
    truncations: Vec<Trailer>,
    /// Threads whose tracing started.
    pub started: Vec<(i32, i32)>,
    pub switches: Vec<(u32, Switch)>,
    /// Shift, multiplier and zero.
    pub time_conversion: Option<[u64; 3]>,
}

impl AuxRecords {
    pub fn is_present(&self) -> bool {
        self.info.is_some()
    }

    pub fn set_info(&mut self, mut body: Bytes) -> Parsed {
        let (kind, _) = (body.u32()?, body.u32()?);
        self.info = Some((kind, std::iter::from_fn(|| body.u64()).collect()));
        Some(())
    }

    pub fn note_flags(&mut self, flags: u64, trailer: Trailer) {
        let (truncated, partial) = (1, 4);
        if flags & (truncated | partial) != 0 {
            self.truncations.push(trailer);
        }
    }

    pub fn add_data(&mut self, mut body: Bytes, data: FileRange) -> Parsed {
        let (size, position, _reference) = (body.u64()?, body.u64()?, body.u64()?);
        let (index, tid, cpu) = (body.u32()?, body.i32()?, body.i32()?);
        let (cpu, tid) = (u32::try_from(cpu).ok(), (cpu < 0).then_some(tid));
        let (buffer, end) =
            self.buffers.entry(index).or_insert((TraceBuffer { cpu, tid, ..TraceBuffer::default() }, position));
        // Each piece is padded to 8 bytes, so the next may start up to 7 before this one's end.
        buffer.gaps += u32::from(position > *end || end.saturating_sub(position) > 7);
        *end = position.saturating_add(size);
        buffer.pieces.push(data);
        Some(())
    }
}

/// Adds the recording's hardware trace to the profile, if it has one.
pub(super) fn collect(scan: &Scan, history: &History, builder: &mut Builder) {
    let aux = &scan.aux;
    let Some((kind, words)) = &aux.info else { return };
    if aux.buffers.is_empty() {
        return;
    }
    let mut trace = ProcessorTrace::default();
    let mut set = |key: &str, value: String| trace.properties.insert(key.into(), value);
    set(
        "kind",
        ["unknown", "intel-pt", "intel-bts", "cs-etm", "arm-spe"].get(*kind as usize).unwrap_or(&"unknown").to_string(),
    );
    set("triple", format!("{}-*-linux", scan.features.get("arch").unwrap_or("x86_64")));
    for (key, value) in ["vendor", "family", "model", "stepping"]
        .into_iter()
        .zip(scan.features.get("cpuid").unwrap_or("").split([',', '-']))
    {
        set(key, value.into());
    }
    // Intel PT's words start with the PMU's type, then the shift, multiplier and zero.
    let from_info = words.get(1..4).and_then(|words| words.try_into().ok()).filter(|words: &[u64; 3]| words[1] != 0);
    for (key, value) in ["time-shift", "time-mult", "time-zero"]
        .into_iter()
        .zip(aux.time_conversion.or(from_info).into_iter().flatten())
    {
        set(key, value.to_string());
    }
    let attr = scan.attrs.list.iter().find(|attr| Some(&attr.kind.into()) == words.first());
    let (user, kernel) = attr.map_or((true, false), |attr| (attr.traces_user(), attr.traces_kernel()));
    for side in [user.then_some("user"), kernel.then_some("kernel")].into_iter().flatten() {
        set(side, "true".into());
    }

    for (buffer, _) in aux.buffers.values() {
        let here =
            |at: &&Trailer| if buffer.cpu.is_some() { at.cpu == buffer.cpu } else { Some(at.task.1) == buffer.tid };
        trace.buffers.push(TraceBuffer {
            gaps: buffer.gaps + aux.truncations.iter().filter(here).count() as u32,
            ..buffer.clone()
        });
    }
    for (cpu, switch) in &aux.switches {
        trace.switches.entry(*cpu).or_default().push(*switch);
    }
    trace.switches.values_mut().for_each(|switches| switches.sort_by_key(|switch| switch.time));
    trace.processes = processes(aux, &trace, history, builder);
    if kernel {
        let is_kernel = |module: &tracehost_model::Module| module.kind == ModuleKind::Kernel;
        let regions = history.spaces.regions(history.kernel_view());
        let images = regions.iter().filter(|region| is_kernel(history.module(region.module))).take(1).map(|region| {
            let address = match history.module(region.module).addressing {
                Addressing::Kernel { address: address @ 1.., .. } => address,
                _ => region.start,
            };
            Image { module: region.module, address, offset: None }
        });
        trace.processes.push(TracedProcess { pid: -1, tids: Vec::new(), images: images.collect() });
    }
    builder.add_processor_trace(trace);
}

fn processes(aux: &AuxRecords, trace: &ProcessorTrace, history: &History, builder: &Builder) -> Vec<TracedProcess> {
    let pid_of = |tid: i32| builder.process_of(tid).unwrap_or(tid);
    let mut tasks: BTreeSet<(i32, i32)> =
        trace.buffers.iter().filter_map(|buffer| buffer.tid).map(|tid| (pid_of(tid), tid)).collect();
    if tasks.is_empty() {
        // When all CPUs are traced, tracing starts once and everyone who then runs is in the trace. Those are the
        // processes whose mappings were recorded; when only some are traced, only theirs are.
        let ran = aux.switches.iter().map(|(_, switch)| switch.task);
        tasks.extend(aux.started.iter().copied().chain(ran.filter(|(pid, _)| history.processes.contains_key(pid))));
    }
    let mut processes: BTreeMap<i32, TracedProcess> = BTreeMap::new();
    for (pid, tid) in tasks.into_iter().filter(|(pid, tid)| *pid > 0 && *tid > 0) {
        processes
            .entry(pid)
            .or_insert_with(|| TracedProcess { pid, tids: Vec::new(), images: images(pid, history) })
            .tids
            .push(tid);
    }
    processes.into_values().collect()
}

/// The binaries of the last program that the process ran.
fn images(pid: i32, history: &History) -> Vec<Image> {
    let Some((_, space)) = history.processes.get(&pid).and_then(|spaces| spaces.last()) else { return Vec::new() };
    let view = history.spaces.latest(*space);
    let mut regions = history.spaces.regions(view);
    if history.processes[&pid].len() > 1 && view.version > 0 {
        regions.drain(..regions.len() - view.version as usize);
    }
    let mut images = BTreeMap::new();
    for region in regions.iter().filter(|region| !region.is_data) {
        let module = history.module(region.module);
        if module.is_file() || module.path == "[vdso]" {
            let offset = FileOffset(region.start.wrapping_add(region.bias));
            images.insert(region.module, Image { module: region.module, address: region.start, offset: Some(offset) });
        }
    }
    images.into_values().collect()
}
