//! The kernel's printf.

use super::format::{Kernel, until_nul};
use crate::bytes::Bytes;
use std::{borrow::Cow, io::Write, iter::repeat_n};

const MAX_WIDTH: usize = 256;

#[derive(Debug)]
pub(super) enum Value<'a> {
    Number(i64),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    pub fn number(self) -> Option<i64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

/// Whether an address is printed with how far into its function it lies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Offset {
    Shown,
    Hidden,
}

/// Prints a code address by its function's name if that is known.
pub(super) fn function(kernel: &Kernel, address: u64, style: Offset, out: &mut Vec<u8>) {
    let text = match kernel.symbol(address) {
        Some((name, offset)) if style == Offset::Shown => format!("{name}+{offset:#x}"),
        Some((name, _)) => name.into(),
        None => format!("{address:#x}"),
    };
    out.extend_from_slice(text.as_bytes());
}

/// Prints with the arguments that `trace_printk` packed: strings in place, and numbers aligned to at most 4 bytes.
pub(super) fn print_packed(template: &[u8], packed: &[u8], kernel: &Kernel, out: &mut Vec<u8>) -> Option<()> {
    let mut at = 0usize;
    let next = |size: Option<usize>| {
        let Some(size) = size else {
            let text = until_nul(packed.get(at..)?);
            at += text.len() + 1;
            return Some(Value::Bytes(text.into()));
        };
        let start = at.next_multiple_of(size.clamp(1, 4));
        at = start + size;
        Some(Value::Number(Bytes::new(packed.get(start..)?, kernel.big_endian).uint(size)? as i64))
    };
    print(template, next, kernel, out)
}

/// Takes the bytes that are `wanted` off the front.
fn take<'t>(template: &mut &'t [u8], wanted: impl Fn(&u8) -> bool) -> &'t [u8] {
    let (taken, rest) = template.split_at(template.iter().take_while(|byte| wanted(byte)).count());
    *template = rest;
    taken
}

/// What follows a `%`.
struct Specifier<'t> {
    flags: &'t [u8],
    width: usize,
    precision: Option<usize>,
    /// That of an integer, in bytes.
    size: usize,
    conversion: u8,
}

impl<'t> Specifier<'t> {
    /// `star` gives the argument that a `*` stands for.
    fn parse(template: &mut &'t [u8], long_size: usize, mut star: impl FnMut() -> Option<i64>) -> Option<Self> {
        let mut count = |template: &mut &[u8]| match take(template, |byte| byte.is_ascii_digit() || *byte == b'*') {
            b"*" => Some(star()? as usize),
            digits => Some(crate::bytes::number(digits).unwrap_or(0) as usize),
        };
        let flags = take(template, |byte| b"-+ #0".contains(byte));
        let width = count(template)?.min(MAX_WIDTH);
        let precision = if take(template, |byte| *byte == b'.').is_empty() { None } else { Some(count(template)?) };
        let size = match take(template, |byte| b"hlLzZt".contains(byte)) {
            b"" => 4,
            b"h" => 2,
            b"hh" => 1,
            b"ll" | b"L" => 8,
            _ => long_size,
        };
        Some(Self { flags, width, precision, size, conversion: *template.split_off_first()? })
    }

    /// Pads what has been printed from `start` on.
    fn pad(&self, start: usize, out: &mut Vec<u8>) {
        let is_numeric = !matches!(self.conversion, b's' | b'c');
        let width = match self.precision {
            Some(digits) if is_numeric => self.width.max(digits.min(MAX_WIDTH)),
            _ => self.width,
        };
        let missing = width.saturating_sub(out.len() - start);
        if missing == 0 {
            return;
        }
        if self.flags.contains(&b'-') {
            out.extend(repeat_n(b' ', missing));
        } else if is_numeric && (self.flags.contains(&b'0') || self.precision.is_some()) {
            let prefix = if out[start..].starts_with(b"0x") { 2 } else { usize::from(out[start..].starts_with(b"-")) };
            out.splice(start + prefix..start + prefix, repeat_n(b'0', missing));
        } else {
            out.splice(start..start, repeat_n(b' ', missing));
        }
    }
}

/// Prints `template`. `next` gives each argument, told its size in bytes, or None for a string.
pub(super) fn print<'a>(
    mut template: &[u8],
    mut next: impl FnMut(Option<usize>) -> Option<Value<'a>>,
    kernel: &Kernel,
    out: &mut Vec<u8>,
) -> Option<()> {
    loop {
        out.extend_from_slice(take(&mut template, |byte| *byte != b'%'));
        if template.split_off_first().is_none() {
            return Some(());
        }
        let specifier = Specifier::parse(&mut template, kernel.long_size, || next(Some(4))?.number())?;
        let Specifier { flags, size, conversion, .. } = specifier;
        let start = out.len();
        match conversion {
            b'%' => out.push(b'%'),
            b'c' => out.push(next(Some(1))?.number()? as u8),
            b's' => {
                let text = string(next(None)?, kernel);
                out.extend(until_nul(&text).iter().take(specifier.precision.unwrap_or(usize::MAX)));
            }
            b'p' => {
                let kind = take(&mut template, u8::is_ascii_alphanumeric);
                pointer(kind, next(Some(kernel.long_size))?, kernel, out)?;
            }
            _ => integer(conversion, flags, next(Some(size))?.number()?, size, out)?,
        }
        specifier.pad(start, out);
    }
}

/// A string that is in the record, or is one of the kernel's constants.
fn string<'a>(value: Value<'a>, kernel: &'a Kernel) -> Cow<'a, [u8]> {
    match value {
        Value::Bytes(bytes) => bytes,
        Value::Number(address) => match kernel.strings.get(&(address as u64)) {
            Some(constant) => constant.into(),
            None => format!("{address:x}").into_bytes().into(),
        },
    }
}

fn integer(conversion: u8, flags: &[u8], value: i64, size: usize, out: &mut Vec<u8>) -> Option<()> {
    let unused = 64 - 8 * size.clamp(1, 8);
    let unsigned = (value as u64) << unused >> unused;
    match conversion {
        b'd' | b'i' => out.write_all(itoa::Buffer::new().format(value << unused >> unused).as_bytes()),
        b'u' => out.write_all(itoa::Buffer::new().format(unsigned).as_bytes()),
        b'x' if flags.contains(&b'#') => write!(out, "{unsigned:#x}"),
        b'x' => write!(out, "{unsigned:x}"),
        b'X' => write!(out, "{unsigned:X}"),
        b'o' => write!(out, "{unsigned:o}"),
        _ => return None,
    }
    .ok()
}

fn pointer(kind: &[u8], value: Value, kernel: &Kernel, out: &mut Vec<u8>) -> Option<()> {
    match (kind, value) {
        ([letter @ (b's' | b'f' | b'S' | b'F' | b'B'), ..], Value::Number(address)) => {
            let style = if letter.is_ascii_uppercase() { Offset::Shown } else { Offset::Hidden };
            function(kernel, address as u64, style, out);
        }
        (_, Value::Number(address)) => write!(out, "{address:0width$x}", width = 2 * kernel.long_size).ok()?,
        (b"I4", Value::Bytes(bytes)) => write!(out, "{}", std::net::Ipv4Addr::from(*bytes.first_chunk::<4>()?)).ok()?,
        (b"I6" | b"I6c", Value::Bytes(bytes)) => {
            write!(out, "{}", std::net::Ipv6Addr::from(*bytes.first_chunk::<16>()?)).ok()?
        }
        (b"M", Value::Bytes(bytes)) => {
            write!(out, "{}", bytes.first_chunk::<6>()?.map(|byte| format!("{byte:02x}")).join(":")).ok()?
        }
        _ => return None,
    }
    Some(())
}
