//! A binary's functions as instructions, each with its source lines.

use crate::{binaries::Binary, demangle::demangle, dwarf, elf::Elf, names::file_symbols, symbol_table::SymbolTable};
use object::elf::{EM_386, EM_AARCH64, EM_ARM, EM_X86_64};
use std::{collections::BTreeSet, fmt::Display};
use yaxpeax_arch::{Arch, Decoder, LengthedInstruction, U8Reader};
use yaxpeax_arm::{armv7, armv8::a64};
use yaxpeax_x86::{long_mode, protected_mode};

/// How many bytes of code one call decodes at most.
const MAX_CODE: u64 = 8 << 20;
const PAGE: u64 = 4096;

/// A function at an instruction, and the line that it is in.
#[derive(Debug, Clone)]
pub struct Place {
    /// Its name, as frames have it.
    pub function: String,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
}

/// One instruction.
#[derive(Debug, Clone)]
pub struct Instruction {
    /// Its address in the module's file.
    pub address: u64,
    /// Its length in bytes.
    pub size: u32,
    /// Its assembly.
    pub text: String,
    /// The function that holds it, and then those that were inlined there, each into the one before.
    pub places: Vec<Place>,
}

/// What the bytes at an address are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Encoding {
    X86,
    X86_64,
    AArch64,
    Arm,
    Thumb,
    Data,
}

impl Encoding {
    fn of(elf: &Elf) -> Result<Self, String> {
        match elf.machine {
            EM_386 => Ok(Self::X86),
            EM_X86_64 => Ok(Self::X86_64),
            EM_AARCH64 => Ok(Self::AArch64),
            EM_ARM => Ok(Self::Arm),
            other => Err(format!("its ELF machine is {other}, and only x86, AArch64 and Arm can be disassembled")),
        }
    }

    /// The size of the instruction that `bytes` start with, and its text if it is understood.
    fn decode(self, bytes: &[u8]) -> (usize, Option<String>) {
        fn text<A: Arch<Instruction: Display>>(
            decoder: impl Decoder<A>,
            bytes: &[u8],
        ) -> Option<(String, A::Instruction)>
        where
            for<'a> U8Reader<'a>: yaxpeax_arch::Reader<A::Address, A::Word>,
        {
            let instruction = decoder.decode(&mut U8Reader::new(bytes)).ok()?;
            Some((instruction.to_string(), instruction))
        }
        let (size, text) = match self {
            Self::X86 => text(protected_mode::InstDecoder::default(), bytes)
                .map_or((1, None), |(text, found)| (found.len().to_const() as usize, Some(text))),
            Self::X86_64 => text(long_mode::InstDecoder::default(), bytes)
                .map_or((1, None), |(text, found)| (found.len().to_const() as usize, Some(text))),
            Self::AArch64 => (4, text(a64::InstDecoder::default(), bytes).map(|(text, _)| text)),
            Self::Arm => (4, text(armv7::InstDecoder::default(), bytes).map(|(text, _)| text)),
            Self::Thumb => {
                // The top five bits of the first halfword say whether a second follows.
                let is_wide = bytes.get(1).is_some_and(|high| high >> 3 >= 0b11101);
                (if is_wide { 4 } else { 2 }, text(armv7::InstDecoder::default_thumb(), bytes).map(|(text, _)| text))
            }
            Self::Data => (4, None),
        };
        (size.clamp(1, bytes.len()), text)
    }

    /// The address that the decoder's `$` stands for.
    fn origin(self, text: &str, address: u64, size: usize) -> u64 {
        match self {
            Self::X86 | Self::X86_64 => address.wrapping_add(size as u64),
            Self::AArch64 if text.starts_with("adrp") => address / PAGE * PAGE,
            Self::Thumb if text.starts_with("blx") => address.wrapping_add(4) & !3,
            Self::Thumb => address.wrapping_add(4),
            _ => address,
        }
    }
}

/// Replaces a final `$+0x10` with the address that it means, and the function there if that is another.
fn with_target(text: String, origin: u64, own: std::ops::Range<u64>, symbols: &SymbolTable) -> String {
    let target = || {
        let (before, distance) = text.rsplit_once('$')?;
        let (sign, digits) = distance.split_once("0x")?;
        let distance = u64::from_str_radix(digits, 16).ok()?;
        Some((before, if sign == "-" { origin.wrapping_sub(distance) } else { origin.wrapping_add(distance) }))
    };
    let Some((before, target)) = target() else { return text };
    match symbols.find(target) {
        Some(name) if !(own.start + 1..own.end).contains(&target) && !text.starts_with("adr") => {
            format!("{before}{target:#x} <{}>", tracehost_model::short_name(&demangle(&name)))
        }
        _ => format!("{before}{target:#x}"),
    }
}

fn raw(bytes: &[u8]) -> String {
    let bytes: Vec<String> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
    format!(".byte {}", bytes.join(", "))
}

/// Every instruction of the functions that hold `addresses`, in order.
pub fn disassemble(binary: &Binary, addresses: &[u64]) -> Result<Vec<Instruction>, String> {
    let code = binary.code.as_ref().ok_or("its binary was not found; give a folder that holds it with --symfs DIR")?;
    let usual = Encoding::of(code)?;
    let symbols = file_symbols(binary);
    let encoding_at = |address: u64| binary.encoding_at(address).map_or(usual, |(_, encoding)| encoding);
    let functions: BTreeSet<(u64, u64)> = addresses.iter().filter_map(|address| symbols.extent(*address)).collect();
    let mut instructions = Vec::new();
    let mut budget = MAX_CODE;
    let mut done = 0;
    for (start, end) in functions {
        let mut address = start.max(done);
        let function = symbols.find(start).map(|name| demangle(&name)).unwrap_or_default();
        budget = budget.checked_sub(end.saturating_sub(address)).ok_or("its code is too large to disassemble")?;
        let bytes = code.code_at(address, end.saturating_sub(address)).ok_or("its code is not in the binary")?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let encoding = encoding_at(address);
            let (size, text) = encoding.decode(rest);
            let text = match text {
                Some(text) => with_target(text.clone(), encoding.origin(&text, address, size), start..end, &symbols),
                None => raw(&rest[..size]),
            };
            let places = vec![Place { function: function.clone(), file: String::new(), line: 0 }];
            instructions.push(Instruction { address, size: size as u32, text, places });
            address += size as u64;
            rest = &rest[size..];
        }
        done = address;
    }
    add_lines(binary, &mut instructions);
    Ok(instructions)
}

fn add_lines(binary: &Binary, instructions: &mut [Instruction]) {
    let addresses: Vec<u64> = instructions.iter().map(|instruction| instruction.address).collect();
    let (scopes, _) = crate::names::file_scopes(binary, &addresses);
    for (instruction, scopes) in instructions.iter_mut().zip(scopes) {
        let place = |scope: dwarf::Scope| Place {
            function: scope.name.unwrap_or_default(),
            file: scope.file.unwrap_or_default(),
            line: scope.line,
        };
        let mut places: Vec<Place> = scopes.into_iter().rev().map(place).collect();
        if let Some(outermost) = places.first_mut() {
            outermost.function = instruction.places.swap_remove(0).function;
            instruction.places = places;
        }
    }
}
