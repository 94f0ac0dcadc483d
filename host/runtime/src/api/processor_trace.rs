//! `processor-trace`.

use super::{State, wit::processor_trace as wit};
use crate::Recording;
use std::sync::Arc;
use tracehost_model::{Id, Image, ModuleId, ModuleKind, ProcessorTrace};
use tracehost_symbols::Elf;
use wasmtime::{Result, bail};

/// The file that holds a module's code.
pub(super) fn binary(recording: &Recording, module: u32) -> Option<Arc<Elf>> {
    recording.binaries.get(ModuleId(module), recording.profile.modules.get(module as usize)?, 0).code.clone()
}

fn load_address(recording: &Recording, image: &Image) -> u64 {
    let is_kernel = recording.profile.modules[image.module.index()].kind == ModuleKind::Kernel;
    if is_kernel {
        return image.address;
    }
    let Some(offset) = image.offset else { return image.address };
    let from_base =
        binary(recording, image.module.0).map_or(offset.0, |elf| elf.address_of(offset).0.wrapping_sub(elf.base().0));
    image.address.wrapping_sub(from_base)
}

impl State {
    pub(super) fn with_trace<T: Default>(&mut self, read: impl FnOnce(&Recording, &ProcessorTrace) -> T) -> Result<T> {
        let recording = self.recording()?;
        match &recording.profile.processor_traces[..] {
            [] => Ok(T::default()),
            [trace] => Ok(read(&recording, trace)),
            _ => bail!("hardware traces cannot be merged: give one input at a time"),
        }
    }
}

impl wit::Host for State {
    fn property(&mut self, name: String) -> Result<Option<String>> {
        let view = self.current_view()?;
        let filter = &view.options().filter;
        let filtered = !filter.pids.is_empty() || !filter.tids.is_empty();
        self.with_trace(|_, trace| {
            if name == "filtered" { filtered.then(|| "true".into()) } else { trace.properties.get(&name).cloned() }
        })
    }

    fn buffers(&mut self) -> Result<Vec<wit::Buffer>> {
        let describe = |buffer: &tracehost_model::TraceBuffer| wit::Buffer {
            cpu: buffer.cpu,
            tid: buffer.tid,
            size: buffer.pieces.iter().map(|piece| piece.length).sum(),
            gaps: buffer.gaps,
        };
        self.with_trace(|_, trace| trace.buffers.iter().map(describe).collect())
    }

    fn processes(&mut self) -> Result<Vec<wit::TracedProcess>> {
        let view = self.current_view()?;
        let filter = &view.options().filter;
        self.with_trace(|recording, trace| {
            let describe = |process: &tracehost_model::TracedProcess| {
                let tids: Vec<i32> =
                    process.tids.iter().copied().filter(|tid| filter.keeps_task(process.pid, *tid)).collect();
                let images = process
                    .images
                    .iter()
                    .map(|image| wit::Image { module: image.module.0, load_address: load_address(recording, image) });
                (process.pid == -1 || !tids.is_empty()).then(|| wit::TracedProcess {
                    pid: process.pid,
                    tids,
                    images: images.collect(),
                })
            };
            trace.processes.iter().filter_map(describe).collect()
        })
    }

    fn switches(&mut self, cpu: u32, first: u64) -> Result<Vec<wit::Switch>> {
        let describe = |switch: &tracehost_model::Switch| {
            let (pid, tid) = switch.task;
            let (other_pid, other_tid) = switch.other;
            wit::Switch { time: switch.time, leaving: switch.leaving, pid, tid, other_pid, other_tid }
        };
        self.with_trace(|_, trace| {
            trace
                .switches
                .get(&cpu)
                .map_or(&[][..], Vec::as_slice)
                .iter()
                .skip(first as usize)
                .take(1 << 16)
                .map(describe)
                .collect()
        })
    }

    fn find_binary(&mut self, module: u32) -> Result<Option<String>> {
        Ok(binary(&*self.recording()?, module).map(|elf| elf.build_id.map(|id| id.to_string()).unwrap_or_default()))
    }
}
