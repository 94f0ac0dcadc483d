//! The kernel's printf.

use super::format::{Kernel, until_nul};
use crate::bytes::Bytes;
use std::{borrow::Cow, io::Write};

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

/// Prints a code address by its function's name if that is known.
pub(super) fn function(kernel: &Kernel, address: u64, with_offset: bool, out: &mut Vec<u8>) {
    let text = match kernel.symbol(address) {
        Some((name, offset)) if with_offset => format!("{name}+{offset:#x}"),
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

/// Prints `template`. `next` gives each argument, told its size in bytes, or None for a string.
pub(super) fn print<'a>(
    mut template: &[u8],
    mut next: impl FnMut(Option<usize>) -> Option<Value<'a>>,
    kernel: &Kernel,
    out: &mut Vec<u8>,
) -> Option<()> {
    fn take<'t>(template: &mut &'t [u8], wanted: impl Fn(&u8) -> bool) -> &'t [u8] {
        let taken;
        (taken, *template) = template.split_at(template.iter().take_while(|byte| wanted(byte)).count());
        taken
    }
    loop {
        out.extend_from_slice(take(&mut template, |byte| *byte != b'%'));
        if template.split_off_first().is_none() {
            return Some(());
        }
        let flags = take(&mut template, |byte| b"-+ #0".contains(byte));
        let mut count = |template: &mut &[u8]| match take(template, |byte| byte.is_ascii_digit() || *byte == b'*') {
            b"*" => Some(next(Some(4))?.number()? as usize),
            digits => Some(crate::bytes::number(digits).map_or(0, |number| number.0 as usize)),
        };
        let width = count(&mut template)?.min(MAX_WIDTH);
        let precision =
            if take(&mut template, |byte| *byte == b'.').is_empty() { None } else { Some(count(&mut template)?) };
        let size = match take(&mut template, |byte| b"hlLzZt".contains(byte)) {
            b"" => 4,
            b"h" => 2,
            b"hh" => 1,
            b"ll" | b"L" => 8,
            _ => kernel.long_size,
        };
        let (start, conversion) = (out.len(), *template.split_off_first()?);
        match conversion {
            b'%' => out.push(b'%'),
            b'c' => out.push(next(Some(1))?.number()? as u8),
            b's' => {
                let text = match next(None)? {
                    Value::Bytes(bytes) => bytes,
                    Value::Number(address) => kernel
                        .strings
                        .get(&(address as u64))
                        .cloned()
                        .unwrap_or_else(|| format!("{address:x}").into())
                        .into(),
                };
                out.extend(until_nul(&text).iter().take(precision.unwrap_or(usize::MAX)));
            }
            b'p' => {
                pointer(take(&mut template, u8::is_ascii_alphanumeric), next(Some(kernel.long_size))?, kernel, out)?
            }
            _ => integer(conversion, flags, next(Some(size))?.number()?, size, out)?,
        }
        let numeric = !matches!(conversion, b's' | b'c');
        let width = match precision {
            Some(digits) if numeric => width.max(digits.min(MAX_WIDTH)),
            _ => width,
        };
        let missing = width.saturating_sub(out.len() - start);
        if missing > 0 {
            let prefix = if out[start..].starts_with(b"0x") { 2 } else { usize::from(out[start..].starts_with(b"-")) };
            let (at, fill) = match () {
                () if flags.contains(&b'-') => (out.len(), b' '),
                () if numeric && (flags.contains(&b'0') || precision.is_some()) => (start + prefix, b'0'),
                () => (start, b' '),
            };
            out.splice(at..at, std::iter::repeat_n(fill, missing));
        }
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
            function(kernel, address as u64, letter.is_ascii_uppercase(), out)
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
