//! Whatever describes a process's code: an ELF file, a jitdump or a perf map. Each is unwound through, and named.

use std::{error::Error, fs};
use tracehost_model::{
    Addressing, Arch, Builder, CodeMap, FileOffset, Location, Mapped, Module, ModuleKind, Position, Registers,
    Snapshot, Unwinder,
};
use tracehost_symbols::{Binaries, CodeFile, Origin, ProbeRequest, name_locations, plan_probes};

const ADDRESSES: u64 = 24;
const STACK_POINTER: u64 = 0x7000_0000;
const PID: i32 = 1;

/// By an ELF header's `e_machine`.
fn arch(bytes: &[u8]) -> Arch {
    match bytes.get(18) {
        Some(40) => Arch::Arm,
        Some(183) => Arch::Aarch64,
        _ => Arch::X86_64,
    }
}

/// Places all over the file, which its last byte shifts.
fn addresses(bytes: &[u8]) -> Vec<u64> {
    let step = bytes.len() as u64 / ADDRESSES;
    let shift = bytes.last().map_or(0, |byte| step * u64::from(*byte) / 256);
    (0..ADDRESSES).map(|index| index * step + shift).collect()
}

pub fn unwind_and_name(bytes: &[u8]) -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(format!("perf-{PID}.map"));
    fs::write(&path, bytes)?;
    let mut builder = Builder::default();
    let source = builder.begin_source("");
    let module = match bytes {
        [0x7f, ..] => Module::new(source, "/program", ModuleKind::Native, Addressing::FileOffset),
        [b'D', b'T', ..] => Module::new(source, "/jit-1.dump", ModuleKind::Jit, Addressing::FileOffset),
        _ => Module::new(source, "//anon", ModuleKind::Jit, Addressing::Process(PID)),
    };
    let id = builder.add_module(module.clone());
    let binaries = Binaries::default();
    binaries.set_origin(source, Origin { cache: Some(folder.path().into()), is_this_machine: false });
    binaries.set_file(id, path);
    binaries.generated_code(&module);

    let mapped = Mapped { start: 0, end: bytes.len() as u64, offset: FileOffset(0), id, module: &module };
    let find = |address: u64| (address < mapped.end).then_some(mapped);
    let code = CodeMap { era: 0, find: &find };
    let addresses = addresses(bytes);
    let stack: Vec<u8> = addresses.iter().flat_map(|address| address.to_le_bytes()).collect();
    let mut unwinder = binaries.for_thread();
    for &pc in &addresses {
        let registers = Registers { arch: arch(bytes), pc, values: [STACK_POINTER; 32] };
        let snapshot = Snapshot { start: STACK_POINTER, bytes: &stack };
        unwinder.unwind(&registers, &stack, code, &mut Vec::new());
        unwinder.join(&registers, &stack[..32], snapshot, code, &mut Vec::new());
        unwinder.role(pc, Position::AfterCall, code);
        builder.location(Location { module: id, address: pc, is_return: false });
    }
    name_locations(&builder.finish(), &binaries);
    Ok(())
}

/// Plans probes on every function of an ELF file, and then on its static probes. The recorder must read each plan.
pub fn plan(bytes: &[u8]) -> Result<(), Box<dyn Error>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    let mut builder = Builder::default();
    let module = Module::new(builder.begin_source(""), "/program", ModuleKind::Native, Addressing::FileOffset);
    let id = builder.add_module(module.clone());
    let binaries = Binaries::default();
    binaries.set_file(id, file.path().into());
    let binary = binaries.get(id, &module, 0);
    let files = [CodeFile { name: module.path.clone(), path: module.path, is_searched: true, binary }];
    let functions = ProbeRequest { functions: vec!["*".into()], ..ProbeRequest::default() };
    let static_probes = ProbeRequest { static_probes: vec!["*".into()], ..ProbeRequest::default() };
    for plan in [functions, static_probes].iter().filter_map(|request| plan_probes(&files, request).ok()) {
        assert!(plan.sites.lines().all(|line| tracehost_recorder::site::Site::parse(line).is_some()));
    }
    Ok(())
}
