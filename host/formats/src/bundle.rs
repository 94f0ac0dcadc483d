//! LLDB's Intel PT bundles: a trace.json, and the files that it names.

use crate::{Error, NamedFile, Reader, ReaderContext, Result, bytes::Bytes};
use memchr::memmem;
use serde::Deserialize;
use tracehost_model::{
    Addressing, BuildId, Builder, FileRange, Image, Module, ModuleKind, ProcessorTrace, Switch, TraceBuffer,
    TracedProcess, text,
};

pub(crate) const READER: Reader = Reader { folder_marker: Some("trace.json"), ..Reader::new("bundle", matches, read) };

const KEYS: [&[u8]; 6] = [b"type", b"cpuInfo", b"processes", b"cpus", b"tscPerfZeroConversion", b"kernel"];
const MAX_DESCRIPTION: u64 = 256 << 20;
const PERF_RECORD_SWITCH_CPU_WIDE: u32 = 15;
const PERF_RECORD_MISC_SWITCH_OUT: u16 = 1 << 13;

/// Where LLDB takes a kernel to be loaded when the bundle does not say.
const DEFAULT_KERNEL_ADDRESS: u64 = 0xffff_ffff_8100_0000;

/// JSON has no 64-bit integers that every writer keeps exact, so they may also be decimal or hexadecimal strings.
#[derive(Deserialize, Clone, Copy)]
#[serde(try_from = "serde_json::Value")]
struct Number {
    value: u64,
}

impl TryFrom<serde_json::Value> for Number {
    type Error = String;
    fn try_from(value: serde_json::Value) -> std::result::Result<Self, String> {
        let from_text = |text: &str| match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        };
        let number = value.as_u64().or_else(|| from_text(value.as_str()?.trim()));
        number.map(|value| Self { value }).ok_or_else(|| format!("{value} is not an exact unsigned 64-bit number"))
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

/// Any profile may have a function or a file of these names, so only the keys of the outer object count.
fn matches(head: &[u8]) -> bool {
    let mut json = tracehost_json::Reader::of_bytes(head);
    let mut has_cpu_info = false;
    let mut has_other_keys = false;
    if json.enter_object().is_err() {
        return false;
    }
    while let Ok(Some(key)) = json.next_key() {
        let is_type = key == b"type";
        has_cpu_info |= key == b"cpuInfo";
        has_other_keys |= !KEYS.contains(&key);
        match json.scalar() {
            Ok(value) if is_type && value.bytes() == b"intel-pt" => return true,
            Ok(_) => {}
            Err(_) => break,
        }
    }
    (has_cpu_info || memmem::find(head, b"\"iptTrace\":").is_some()) && !has_other_keys
}

impl Description {
    fn properties(&self) -> Vec<(String, String)> {
        let cpu = &self.cpu_info;
        let mut numbers = vec![("family", cpu.family), ("model", cpu.model), ("stepping", cpu.stepping)];
        if let Some(clock) = &self.tsc_perf_zero_conversion {
            numbers.push(("time-mult", clock.time_mult));
            numbers.push(("time-shift", clock.time_shift));
            numbers.push(("time-zero", clock.time_zero));
        }
        let side = if self.kernel.is_some() { "kernel" } else { "user" };
        let words = [("kind", self.r#type.clone()), ("vendor", cpu.vendor.clone()), (side, "true".into())];
        let numbers = numbers.into_iter().map(|(key, number)| (key, number.value.to_string()));
        numbers.chain(words).map(|(key, value)| (key.into(), value)).collect()
    }
}

impl Binary {
    fn build_id(&self) -> Option<BuildId> {
        let id = hex::decode(self.uuid.as_ref()?.replace('-', "")).ok()?;
        // LLDB makes up a 4-byte UUID for a file that has no build id.
        if id.len() > 4 { BuildId::new(&id) } else { None }
    }
}

fn read(file: &mut FileRange, context: &dyn ReaderContext, builder: &mut Builder) -> Result<()> {
    let json = text::decode(&file.slice(0, MAX_DESCRIPTION).to_vec()?).map_err(Error::Unusable)?;
    let bundle: Description = serde_json::from_str(&json).map_err(|error| Error::Unusable(error.to_string()))?;
    let open = |name: &str, kind| {
        let refusal = |error| Error::Unusable(format!("cannot open `{name}`, which it names: {error}"));
        context.open(name, kind).map_err(refusal)
    };
    let source = builder.source_id();
    let mut trace =
        ProcessorTrace { properties: bundle.properties().into_iter().collect(), ..ProcessorTrace::default() };
    let mut image = |module: Module, file: &str, address| {
        let module = builder.add_module(module);
        context.set_binary(module, file);
        Image { module, address, offset: None }
    };
    for process in bundle.processes.unwrap_or_default() {
        if let Some(triple) = process.triple {
            trace.properties.insert("triple".into(), triple);
        }
        let mut traced = TracedProcess { pid: process.pid.value as i32, ..TracedProcess::default() };
        for thread in process.threads {
            let tid = thread.tid.value as i32;
            traced.tids.push(tid);
            if let Some(name) = thread.ipt_trace {
                let pieces = vec![open(&name, NamedFile::InstructionTrace)?];
                trace.buffers.push(TraceBuffer { tid: Some(tid), pieces, ..TraceBuffer::default() });
            }
        }
        for binary in process.modules {
            let mut module = Module::new(source, &binary.system_path, ModuleKind::Native, Addressing::FileOffset);
            module.build_id = binary.build_id();
            let file = binary.file.as_ref().unwrap_or(&binary.system_path);
            traced.images.push(image(module, file, binary.load_address.value));
        }
        trace.processes.push(traced);
    }
    if let Some(kernel) = bundle.kernel {
        let module = Module::new(source, "[kernel.kallsyms]", ModuleKind::Kernel, Addressing::Virtual);
        let address = kernel.load_address.map_or(DEFAULT_KERNEL_ADDRESS, |address| address.value);
        trace.processes.push(TracedProcess {
            pid: -1,
            tids: Vec::new(),
            images: vec![image(module, &kernel.file, address)],
        });
    }
    for cpu in bundle.cpus.unwrap_or_default() {
        let id = cpu.id.value as u32;
        let pieces = vec![open(&cpu.ipt_trace, NamedFile::InstructionTrace)?];
        trace.buffers.push(TraceBuffer { cpu: Some(id), pieces, ..TraceBuffer::default() });
        let switches = switches(&open(&cpu.context_switch_trace, NamedFile::SwitchTrace)?.to_vec()?)
            .map_err(|offset| Error::at(offset, format!("`{}` has a damaged record", cpu.context_switch_trace)))?;
        trace.switches.insert(id, switches);
    }
    builder.add_processor_trace(trace);
    Ok(())
}

impl NamedFile {
    /// Whether a file with this start is what it is said to be.
    pub fn matches(self, head: &[u8]) -> bool {
        /// Intel PT's synchronisation packet, without which nothing can be decoded.
        const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];
        match self {
            Self::Numbered(_) => true,
            Self::InstructionTrace => head.is_empty() || memmem::find(head, &PSB).is_some(),
            Self::SwitchTrace => head.is_empty() || Bytes::little_endian(head).u32().is_some_and(|kind| kind < 32),
        }
    }
}

/// The PERF_RECORD_SWITCH_CPU_WIDE records of a context switch trace, or the offset of a damaged record.
fn switches(data: &[u8]) -> std::result::Result<Vec<Switch>, u64> {
    let mut rest = Bytes::little_endian(data);
    let mut switches = Vec::new();
    while !rest.rest.is_empty() {
        let offset = (data.len() - rest.rest.len()) as u64;
        let mut next = || {
            let kind = rest.u32()?;
            let misc = rest.u16()?;
            let size = rest.u16()?;
            let mut body = rest.part(u64::from(size).checked_sub(8)?)?;
            if kind == PERF_RECORD_SWITCH_CPU_WIDE {
                let other = (body.i32()?, body.i32()?);
                let task = (body.i32()?, body.i32()?);
                switches.push(Switch {
                    time: body.u64()?,
                    leaving: misc & PERF_RECORD_MISC_SWITCH_OUT != 0,
                    task,
                    other,
                });
            }
            Some(())
        };
        next().ok_or(offset)?;
    }
    Ok(switches)
}
