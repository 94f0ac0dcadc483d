//! LLDB's Intel PT bundles: a trace.json, and the files that it names.

use crate::{Error, Result, bytes::Bytes};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use tracehost_model::{
    Addressing, BuildId, FileOffset, FileRange, Image, Module, ModuleId, ModuleKind, ProcessorTrace, Profile, SourceId,
    Switch, TraceBuffer, TracedProcess, text,
};

/// Where LLDB takes a kernel to be loaded when the bundle does not say.
const DEFAULT_KERNEL_ADDRESS: u64 = 0xffff_ffff_8100_0000;

/// JSON has no 64-bit integers that every writer keeps exact, so they may also be decimal or hexadecimal strings.
#[derive(Deserialize, Clone, Copy)]
#[serde(try_from = "serde_json::Value")]
struct Number(u64);

impl TryFrom<serde_json::Value> for Number {
    type Error = String;
    fn try_from(value: serde_json::Value) -> std::result::Result<Self, String> {
        let from_text = |text: &str| match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        };
        let number = value.as_u64().or_else(|| from_text(value.as_str()?.trim()));
        number.map(Self).ok_or_else(|| format!("{value} is not an exact unsigned 64-bit number"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Description {
    r#type: String,
    cpu_info: CpuInfo,
    processes: Option<Vec<Process>>,
    cpus: Option<Vec<Cpu>>,
    tsc_perf_zero_conversion: Option<Conversion>,
    kernel: Option<Kernel>,
}

#[derive(Deserialize)]
struct CpuInfo {
    vendor: String,
    family: Number,
    model: Number,
    stepping: Number,
}

#[derive(Deserialize)]
struct Process {
    pid: Number,
    triple: Option<String>,
    threads: Vec<Thread>,
    #[serde(default)]
    modules: Vec<Binary>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    tid: Number,
    ipt_trace: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binary {
    system_path: String,
    file: Option<String>,
    load_address: Number,
    uuid: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cpu {
    id: Number,
    ipt_trace: String,
    context_switch_trace: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Conversion {
    time_mult: Number,
    time_shift: Number,
    time_zero: Number,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kernel {
    load_address: Option<Number>,
    file: String,
}

/// Reads a trace.json whose relative paths start at `folder`. Gives the files that it names for its modules.
///
/// Its load addresses are already LLDB's, which [`Image::offset`] being `u64::MAX` says.
pub fn read(json: &[u8], folder: &Path, source: SourceId, profile: &mut Profile) -> Result<Vec<(ModuleId, PathBuf)>> {
    let json = text::decode(json).map_err(Error::Unusable)?;
    let bundle: Description = serde_json::from_str(&json).map_err(|error| Error::Unusable(error.to_string()))?;
    let open = |name: &str| {
        FileRange::open(&folder.join(name))
            .map_err(|error| Error::Unusable(format!("cannot open `{name}`, which it names: {error}")))
    };
    let (mut trace, mut files) = (ProcessorTrace::default(), Vec::new());
    let cpu = bundle.cpu_info;
    let mut numbers = vec![("family", cpu.family), ("model", cpu.model), ("stepping", cpu.stepping)];
    if let Some(clock) = bundle.tsc_perf_zero_conversion {
        numbers.extend([
            ("time-mult", clock.time_mult),
            ("time-shift", clock.time_shift),
            ("time-zero", clock.time_zero),
        ]);
    }
    trace.properties.extend(numbers.into_iter().map(|(key, value)| (key.into(), value.0.to_string())));
    let side = if bundle.kernel.is_some() { "kernel" } else { "user" };
    trace.properties.extend([
        ("kind".into(), bundle.r#type),
        ("vendor".into(), cpu.vendor),
        (side.into(), "true".into()),
    ]);

    let mut image = |module: Module, file: &str, address| {
        let module = profile.add_module(module);
        files.push((module, folder.join(file)));
        Image { module, address, offset: FileOffset(u64::MAX) }
    };
    for process in bundle.processes.unwrap_or_default() {
        trace.properties.extend(process.triple.map(|triple| ("triple".into(), triple)));
        let mut traced = TracedProcess { pid: process.pid.0 as i32, ..TracedProcess::default() };
        for thread in process.threads {
            let tid = thread.tid.0 as i32;
            traced.tids.push(tid);
            if let Some(name) = thread.ipt_trace {
                trace.buffers.push(TraceBuffer {
                    tid: Some(tid),
                    pieces: vec![open(&name)?],
                    ..TraceBuffer::default()
                });
            }
        }
        for binary in process.modules {
            let mut module = Module::new(source, &binary.system_path, ModuleKind::Native, Addressing::FileOffset);
            // LLDB makes up a 4-byte UUID for a file that has no build id.
            module.build_id = binary
                .uuid
                .and_then(|uuid| hex::decode(uuid.replace('-', "")).ok())
                .filter(|id| id.len() > 4)
                .and_then(|id| BuildId::new(&id));
            traced.images.push(image(
                module,
                binary.file.as_ref().unwrap_or(&binary.system_path),
                binary.load_address.0,
            ));
        }
        trace.processes.push(traced);
    }
    if let Some(kernel) = bundle.kernel {
        let module = Module::new(source, "[kernel.kallsyms]", ModuleKind::Kernel, Addressing::Virtual);
        let images =
            vec![image(module, &kernel.file, kernel.load_address.map_or(DEFAULT_KERNEL_ADDRESS, |address| address.0))];
        trace.processes.push(TracedProcess { pid: -1, tids: Vec::new(), images });
    }
    for cpu in bundle.cpus.unwrap_or_default() {
        let id = cpu.id.0 as u32;
        trace.buffers.push(TraceBuffer {
            cpu: Some(id),
            pieces: vec![open(&cpu.ipt_trace)?],
            ..TraceBuffer::default()
        });
        let switches = switches(&open(&cpu.context_switch_trace)?.to_vec()?)
            .map_err(|offset| Error::at(offset, format!("`{}` has a damaged record", cpu.context_switch_trace)))?;
        trace.switches.insert(id, switches);
    }
    profile.processor_traces.push(trace);
    Ok(files)
}

/// The PERF_RECORD_SWITCH_CPU_WIDE records of a context switch trace, or the offset of a damaged record.
fn switches(data: &[u8]) -> std::result::Result<Vec<Switch>, u64> {
    let (mut rest, mut switches) = (Bytes::new(data, false), Vec::new());
    while !rest.rest.is_empty() {
        let offset = (data.len() - rest.rest.len()) as u64;
        let mut next = || {
            let (kind, misc, size) = (rest.u32()?, rest.u16()?, rest.u16()?);
            let mut body = rest.part(u64::from(size).checked_sub(8)?)?;
            if kind == 15 {
                let (other, task) = ((body.i32()?, body.i32()?), (body.i32()?, body.i32()?));
                switches.push(Switch { time: body.u64()?, leaving: misc & 1 << 13 != 0, task, other });
            }
            Some(())
        };
        next().ok_or(offset)?;
    }
    Ok(switches)
}
