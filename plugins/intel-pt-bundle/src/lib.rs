//! `intel-pt-bundle`: a folder that LLDB's `trace load` takes, with nothing outside it.

use serde_json::{Value, json};
use std::collections::BTreeMap;
use tracehost_sdk::{
    Exporter, Result, context,
    output::File,
    processor_trace::{self as trace, Buffer, Switch, TracedProcess},
    view::{Module, Request},
};

struct Bundle;
tracehost_sdk::plugin!(Bundle: exporter);

#[derive(serde::Deserialize)]
struct Options {
    compact: bool,
    kernel: bool,
}

fn number(name: &str) -> Result<u64> {
    Ok(trace::property(name)
        .and_then(|value| value.parse().ok())
        .ok_or(format!("the recording does not state its `{name}`, which LLDB needs"))?)
}

/// A PERF_RECORD_SWITCH_CPU_WIDE in the one layout that LLDB reads.
fn encode(switch: &Switch, time: u64) -> Vec<u8> {
    let header = [15, 32 << 16 | i32::from(switch.leaving) << 13];
    let words = header.into_iter().chain([switch.other_pid.max(0), switch.other_tid.max(0), switch.pid, switch.tid]);
    words.flat_map(i32::to_le_bytes).chain(time.to_le_bytes()).collect()
}

fn switches(cpu: u32) -> impl Iterator<Item = Switch> {
    let mut first = 0;
    std::iter::from_fn(move || {
        let batch = trace::switches(cpu, first);
        first += batch.len() as u64;
        (!batch.is_empty()).then_some(batch)
    })
    .flatten()
}

fn copy_buffer(index: usize, buffer: &Buffer, path: String) -> Result<String> {
    if buffer.gaps > 0 {
        context::warn(&format!(
            "{path} has {} gaps where trace data was lost; LLDB shows a decoding error at each",
            buffer.gaps
        ));
    }
    let mut file = File::create_in_folder(&path)?;
    file.copy_buffer(index)?;
    file.close().map(|()| path)
}

/// With `pids`, only their switches and the CPUs where they ran.
fn cpus(buffers: &[Buffer], pids: Option<Vec<i32>>) -> Result<Vec<Value>> {
    // LLDB wants each switch at a later TSC tick than the one before.
    let tick = (number("time-mult")? >> number("time-shift")?.min(63)) + 1;
    let mut cpus = Vec::new();
    for (index, buffer) in buffers.iter().enumerate() {
        let Some(id) = buffer.cpu else { continue };
        let mut kept =
            switches(id).filter(|switch| pids.as_ref().is_none_or(|pids| pids.contains(&switch.pid))).peekable();
        if pids.is_some() && kept.peek().is_none() {
            continue;
        }
        let path = format!("cpus/{id}.perf_context_switch_trace");
        let mut file = File::create_in_folder(&path)?;
        let mut earliest = 0;
        for switch in kept {
            file.put(encode(&switch, switch.time.max(earliest)))?;
            earliest = switch.time.max(earliest).saturating_add(tick);
        }
        file.close()?;
        let trace = copy_buffer(index, buffer, format!("cpus/{id}.intelpt_trace"))?;
        cpus.push(json!({"id": id, "iptTrace": trace, "contextSwitchTrace": path}));
    }
    Ok(cpus)
}

/// A binary in the bundle.
#[derive(Clone)]
struct Copied {
    path: String,
    build_id: String,
}

/// Copies each binary once.
struct Binaries {
    modules: Vec<Module>,
    /// By module. None if it was not found.
    copies: BTreeMap<u32, Option<Copied>>,
}

impl Binaries {
    fn copy(&mut self, id: u32) -> Result<Option<Copied>> {
        if let Some(copy) = self.copies.get(&id) {
            return Ok(copy.clone());
        }
        let module = &self.modules[id as usize];
        let name = if module.path == "[kernel.kallsyms]" { "vmlinux" } else { &module.path };
        let mut path = name
            .split(['/', '\\'])
            .filter(|part| !matches!(*part, "" | "." | ".."))
            .fold(String::from("modules"), |path, part| path + "/" + part);
        // One path may have held two different files.
        if self.copies.values().flatten().any(|copy| copy.path == path) {
            path = format!("{path}.{id}");
        }
        let copy = trace::find_binary(id).map(|build_id| Copied { path, build_id });
        match &copy {
            Some(copy) => {
                let mut file = File::create_in_folder(&copy.path)?;
                file.copy_binary(id)?;
                file.close()?;
            }
            None => context::warn(&format!(
                "{name} was not found, so its instructions cannot be decoded; supply it with --symfs"
            )),
        }
        Ok(self.copies.entry(id).or_insert(copy).clone())
    }

    fn process(&mut self, process: &TracedProcess, buffers: &[Buffer]) -> Result<Value> {
        let mut threads = Vec::new();
        let mut modules = Vec::new();
        for &tid in &process.tids {
            match buffers.iter().position(|buffer| buffer.tid == Some(tid)) {
                Some(index) => {
                    let trace = copy_buffer(index, &buffers[index], format!("threads/{tid}.intelpt_trace"))?;
                    threads.push(json!({"tid": tid, "iptTrace": trace}));
                }
                None if buffers.iter().any(|buffer| buffer.cpu.is_some()) => threads.push(json!({"tid": tid})),
                None => {}
            }
        }
        for image in &process.images {
            let Some(Copied { path, build_id }) = self.copy(image.module)? else { continue };
            let mut module = json!({
                "systemPath": self.modules[image.module as usize].path,
                "file": path,
                "loadAddress": format!("{:#x}", image.load_address),
            });
            if !build_id.is_empty() {
                module["uuid"] = build_id.to_uppercase().into();
            }
            modules.push(module);
        }
        let triple = trace::property("triple").unwrap_or("x86_64-*-linux".into());
        Ok(json!({"pid": process.pid, "triple": triple, "threads": threads, "modules": modules}))
    }
}

impl Exporter for Bundle {
    type Options = Options;

    fn export(options: Options) -> Result {
        if let Some(kind) = trace::property("kind").filter(|kind| kind != "intel-pt") {
            return Err(format!("its hardware trace is {kind}, and LLDB decodes only Intel PT").into());
        }
        let cpu = json!({
            "vendor": trace::property("vendor"),
            "family": number("family")?,
            "model": number("model")?,
            "stepping": number("stepping")?,
        });
        let mut bundle = json!({"type": "intel-pt", "cpuInfo": cpu});
        let buffers = trace::buffers();
        let mut binaries = Binaries { modules: Request::recorded().open()?.modules(), copies: BTreeMap::new() };
        let per_cpu = buffers.iter().any(|buffer| buffer.cpu.is_some());
        let (kernel, processes): (Vec<_>, Vec<_>) =
            trace::processes().into_iter().partition(|process| process.pid == -1);
        let is_kernel = options.kernel || trace::property("user").is_none();
        if is_kernel {
            let image = match kernel.first().and_then(|kernel| kernel.images.first()) {
                Some(image) if per_cpu => image,
                _ => return Err("it has no trace of the kernel by CPU".into()),
            };
            let copy = binaries
                .copy(image.module)?
                .ok_or("a kernel bundle needs the kernel's image: give the folder of its vmlinux with --symfs")?;
            bundle["kernel"] = json!({"loadAddress": format!("{:#x}", image.load_address), "file": copy.path});
        } else if processes.is_empty() {
            return Err(if trace::property("filtered").is_some() {
                "none of the chosen processes was traced"
            } else {
                "no process was traced"
            }
            .into());
        } else {
            bundle["processes"] =
                processes.iter().map(|process| binaries.process(process, &buffers)).collect::<Result<_>>()?;
        }
        if per_cpu {
            let pids = (options.compact && !is_kernel).then(|| processes.iter().map(|process| process.pid).collect());
            bundle["cpus"] = cpus(&buffers, pids)?.into();
        }
        if per_cpu || trace::property("time-mult").is_some() {
            // As a string, the zero stays exact in readers whose numbers are doubles.
            bundle["tscPerfZeroConversion"] = json!({"timeMult": number("time-mult")?, "timeShift": number("time-shift")?, "timeZero": number("time-zero")?.to_string()});
        }
        let mut file = File::create_in_folder("trace.json")?;
        file.put(format!("{bundle:#}\n"))?;
        file.close()
    }
}
