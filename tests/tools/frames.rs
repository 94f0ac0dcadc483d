//! Stacks that are worked out from instructions alone, beside those that the compilers' own tables give.

use crate::support::*;
use std::collections::BTreeMap;
use tracehost_model::{
    Addressing, Arch, CodeMap, FileOffset, Mapped, Module, ModuleId, ModuleKind, Registers, SourceId, StackEnd,
    ThreadUnwinder, Unwinder,
};
use tracehost_symbols::Binaries;

const SAMPLES: usize = 4000;

/// What `interrupted.c` wrote.
fn samples(mut bytes: &[u8], arch: Arch) -> Vec<(Registers, &[u8])> {
    let mut samples = Vec::new();
    while let Some(header) = bytes.split_off(..34 * 8) {
        let words: Vec<u64> = header.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let registers = Registers { arch, pc: words[0], values: words[1..33].try_into().unwrap() };
        samples.push((registers, bytes.split_off(..words[33] as usize).unwrap()));
    }
    samples
}

/// Runs `work` on a process that has only this static program, at `base`.
fn with_program<T>(
    sandbox: &Sandbox,
    file: &str,
    base: u64,
    work: impl FnOnce(&mut dyn ThreadUnwinder, CodeMap) -> T,
) -> T {
    let binaries = Binaries::default();
    binaries.set_file(ModuleId(0), sandbox.path(file));
    let module = Module::new(SourceId(0), file, ModuleKind::Native, Addressing::FileOffset);
    let whole = Mapped { start: base, end: base + (4 << 20), offset: FileOffset(0), id: ModuleId(0), module: &module };
    let find = |address| (whole.start..whole.end).contains(&address).then_some(whole);
    work(&mut *binaries.for_thread(), CodeMap { era: 0, find: &find })
}

/// Each sample's addresses, if they reach a root.
fn unwind(sandbox: &Sandbox, file: &str, base: u64, samples: &[(Registers, &[u8])]) -> Vec<Option<Vec<u64>>> {
    with_program(sandbox, file, base, |unwinder, code| {
        let chain = |(registers, stack): &(Registers, &[u8])| {
            let mut chain = Vec::new();
            let end = unwinder.unwind(registers, stack, code, &mut chain);
            (end == StackEnd::Root).then_some(chain)
        };
        samples.iter().map(chain).collect()
    })
}

fn check(triple: &str, arch: Arch, base: u64, flags: &str) {
    let sandbox = Sandbox::new();
    // With one instruction in each block, QEMU takes a signal anywhere.
    let emulator = match triple.split('-').next().unwrap() {
        "x86_64" => String::new(),
        machine => format!("QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 qemu-{machine}"),
    };
    sandbox.sh(&format!(
        "{triple}-gcc -O2 -g -static -funwind-tables {flags} -o tables $ROOT/tests/programs/interrupted.c -lm
         {emulator} ./tables {SAMPLES} >samples
         {triple}-objcopy -g --rename-section .eh_frame=.a --rename-section .ARM.exidx=.b tables symbols
         {triple}-strip -o stripped symbols"
    ));
    let bytes = sandbox.bytes("samples");
    let samples = samples(&bytes, arch);
    assert_eq!(samples.len(), SAMPLES);
    let by_tables = unwind(&sandbox, "tables", base, &samples);
    for file in ["tables", "symbols", "stripped"] {
        let found = unwind(&sandbox, file, base, &samples);
        let whole = found.iter().flatten().count();
        let mut wrong = BTreeMap::<u64, usize>::new();
        for (found, right) in found.iter().zip(&by_tables) {
            if let Some((found, right)) = found.as_ref().zip(right.as_ref()).filter(|(found, right)| found != right) {
                let agreed = found.iter().zip(right).take_while(|(one, other)| one == other).last();
                *wrong.entry(*agreed.unwrap().0).or_default() += 1;
            }
        }
        println!("{triple} {flags} {file}: {whole} of {SAMPLES} whole, and wrong after {wrong:x?}");
        assert!(whole * 100 >= SAMPLES * 97, "{file}: {whole} are whole");
        assert!(wrong.values().sum::<usize>() * 400 <= SAMPLES, "{file}: wrong after {wrong:x?}");
    }
}

#[test]
fn x86_64_code_needs_no_tables() {
    check("x86_64-linux-gnu", Arch::X86_64, 0x40_0000, "");
}

#[test]
fn aarch64_code_needs_no_tables() {
    check("aarch64-linux-gnu", Arch::Aarch64, 0x40_0000, "-fomit-frame-pointer");
}

#[test]
fn thumb_code_needs_no_tables() {
    check("arm-linux-gnueabihf", Arch::Arm, 0x1_0000, "-mthumb");
}

#[test]
fn arm_code_beside_thumb_code_needs_no_tables() {
    check("arm-linux-gnueabihf", Arch::Arm, 0x1_0000, "-marm");
}

/// The address after each system call in objdump's listing, and its function.
fn system_calls(listing: &str) -> BTreeMap<u64, &str> {
    let mut calls = BTreeMap::new();
    let mut function = "";
    let mut is_after_call = false;
    for line in listing.lines() {
        if let Some((_, name)) = line.strip_suffix(">:").and_then(|line| line.split_once(" <")) {
            function = name.trim_start_matches('_');
        } else if let Some((address, instruction)) = line.trim().split_once(":\t") {
            if is_after_call {
                calls.insert(u64::from_str_radix(address, 16).unwrap(), function);
            }
            is_after_call = instruction.starts_with("svc") || instruction.starts_with("syscall");
        }
    }
    calls
}

#[test]
fn execve_is_told_from_every_other_system_call_of_a_stripped_c_library() {
    let sandbox = Sandbox::new();
    for (compiler, triple, base) in [
        ("musl-gcc", "x86_64-linux-gnu", 0x40_0000),
        ("x86_64-linux-gnu-gcc", "x86_64-linux-gnu", 0x40_0000),
        ("aarch64-linux-gnu-gcc", "aarch64-linux-gnu", 0x40_0000),
        ("arm-linux-gnueabihf-gcc", "arm-linux-gnueabihf", 0x1_0000),
    ] {
        let listing = sandbox.sh(&format!(
            "{compiler} -O2 -static -o execs $ROOT/tests/programs/execs.c
             {triple}-objdump -d --no-show-raw-insn execs
             {triple}-strip execs"
        ));
        let mut calls = system_calls(&listing.out);
        assert!(calls.len() > 10, "{compiler}: {calls:x?}");
        with_program(&sandbox, "execs", base, |unwinder, code| calls.retain(|pc, _| unwinder.follows_exec(*pc, code)));
        assert_eq!(Vec::from_iter(calls.into_values()), ["execve"], "{compiler}");
    }
}
