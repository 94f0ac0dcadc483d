//! A hardware trace, with the facts and the binaries that its decoder needs.

use super::{
    aux_records::{AuxRecords, TraceInfo},
    history::History,
    scan::Scan,
};
use std::collections::{BTreeMap, BTreeSet};
use tracehost_model::{
    Addressing, Builder, FileOffset, Finding, FindingKind, Image, ModuleKind, ProcessorTrace, TraceBuffer,
    TracedProcess,
};

/// By perf's number.
const KINDS: [&str; 5] = ["unknown", "intel-pt", "intel-bts", "cs-etm", "arm-spe"];
const TITLES: [&str; 5] = ["hardware", "Intel PT", "Intel BTS", "CoreSight ETM", "Arm SPE"];

fn undecoded(scan: &Scan, info: &TraceInfo, buffers: &[TraceBuffer], samples: u64) -> Finding {
    let bytes = buffers.iter().flat_map(|buffer| &buffer.pieces).map(|piece| piece.length).sum();
    let title = TITLES.get(info.kind as usize).unwrap_or(&TITLES[0]);
    let remedy = if scan.features.is_simpleperf {
        "`simpleperf inject` decodes it"
    } else {
        "`perf inject --itrace=i100usg --strip` makes samples of it"
    };
    let finding = Finding::new(FindingKind::UndecodedTrace, *title).with_count(bytes).with_remedy(remedy);
    if samples == 0 { finding.with_share(1, 1) } else { finding }
}

/// Adds the recording's hardware trace to the profile, if it has one. `samples` is how many it has beside that.
pub(super) fn collect(scan: &Scan, history: &History, samples: u64, builder: &mut Builder) {
    let Some(info) = &scan.aux.info else { return };
    let buffers = scan.aux.buffers();
    if buffers.is_empty() {
        return;
    }
    builder.source().add(undecoded(scan, info, &buffers, samples));
    let properties = properties(scan, info);
    let mut switches = scan.aux.switches.clone();
    for of_cpu in switches.values_mut() {
        of_cpu.sort_by_key(|switch| switch.time);
    }
    let mut processes = processes(&scan.aux, &buffers, history, builder);
    if properties.contains_key("kernel") {
        processes.push(TracedProcess { pid: -1, tids: Vec::new(), images: Vec::from_iter(kernel_image(history)) });
    }
    builder.add_processor_trace(ProcessorTrace { properties, buffers, processes, switches });
}

fn properties(scan: &Scan, info: &TraceInfo) -> BTreeMap<String, String> {
    let mut properties = BTreeMap::new();
    let mut set = |key: &str, value: &str| {
        properties.insert(key.to_string(), value.to_string());
    };
    set("kind", KINDS.get(info.kind as usize).unwrap_or(&KINDS[0]));
    set("triple", &format!("{}-*-linux", scan.features.get("arch").unwrap_or("x86_64")));
    let cpuid = scan.features.get("cpuid").unwrap_or("").split([',', '-']);
    for (key, value) in ["vendor", "family", "model", "stepping"].into_iter().zip(cpuid) {
        set(key, value);
    }
    // Intel PT's words start with the PMU's type, then the shift, multiplier and zero.
    let from_info = match info.words[..] {
        [_, shift, multiplier, zero, ..] if multiplier != 0 => Some([shift, multiplier, zero]),
        _ => None,
    };
    if let Some([shift, multiplier, zero]) = scan.aux.time_conversion.or(from_info) {
        set("time-shift", &shift.to_string());
        set("time-mult", &multiplier.to_string());
        set("time-zero", &zero.to_string());
    }
    let attr = scan.attrs.list.iter().find(|attr| Some(&attr.kind.into()) == info.words.first());
    if attr.is_none_or(|attr| attr.traces_user()) {
        set("user", "true");
    }
    if attr.is_some_and(|attr| attr.traces_kernel()) {
        set("kernel", "true");
    }
    properties
}

fn kernel_image(history: &History) -> Option<Image> {
    let regions = history.mappings.kernel_regions();
    let region = regions.iter().find(|region| history.module(region.module).kind == ModuleKind::Kernel)?;
    let address = match history.module(region.module).addressing {
        Addressing::Kernel { address: address @ 1.., .. } => address,
        _ => region.start,
    };
    Some(Image { module: region.module, address, offset: None })
}

fn processes(aux: &AuxRecords, buffers: &[TraceBuffer], history: &History, builder: &Builder) -> Vec<TracedProcess> {
    let pid_of = |tid: i32| builder.process_of(tid).unwrap_or(tid);
    let mut tasks: BTreeSet<(i32, i32)> =
        buffers.iter().filter_map(|buffer| buffer.tid).map(|tid| (pid_of(tid), tid)).collect();
    if tasks.is_empty() {
        // When all CPUs are traced, tracing starts once and everyone who then runs is in the trace. Those are the
        // processes whose mappings were recorded; when only some are traced, only theirs are.
        let ran = aux.switches.values().flatten().map(|switch| switch.task);
        tasks.extend(&aux.started);
        tasks.extend(ran.filter(|(pid, _)| history.mappings.has_process(*pid)));
    }
    let mut processes: BTreeMap<i32, TracedProcess> = BTreeMap::new();
    for (pid, tid) in tasks.into_iter().filter(|(pid, tid)| *pid > 0 && *tid > 0) {
        let process = processes.entry(pid).or_insert_with(|| TracedProcess {
            pid,
            tids: Vec::new(),
            images: images(pid, history),
        });
        process.tids.push(tid);
    }
    processes.into_values().collect()
}

/// The binaries of the last program that the process ran.
fn images(pid: i32, history: &History) -> Vec<Image> {
    let mut images = BTreeMap::new();
    for region in history.mappings.regions_of_last_program(pid) {
        let module = history.module(region.module);
        if !region.is_data && (module.is_file() || module.path == "[vdso]") {
            let offset = FileOffset(region.start.wrapping_add(region.bias));
            images.insert(region.module, Image { module: region.module, address: region.start, offset: Some(offset) });
        }
    }
    images.into_values().collect()
}
