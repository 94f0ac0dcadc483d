//! The events that a system call is made of.

use crate::tracepoint::{
    format::{Record, until_nul},
    meaning::split_signed,
};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

/// As many as say which descriptors a call uses.
pub(super) const KEPT_ARGUMENTS: usize = 5;

/// The low halves of a call's arguments.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Registers {
    pub values: [i32; KEPT_ARGUMENTS],
    /// Whether any of all six had more bits.
    pub is_wide: bool,
}

impl FromIterator<u64> for Registers {
    fn from_iter<T: IntoIterator<Item = u64>>(words: T) -> Self {
        let mut registers = Self::default();
        for (position, word) in words.into_iter().enumerate() {
            registers.is_wide |= word > u32::MAX.into();
            if let Some(value) = registers.values.get_mut(position) {
                *value = word as i32;
            }
        }
        registers
    }
}

/// What a probe of tracehost's own recorder saw within a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Seen {
    /// It looked a path up, or opened it.
    Path,
    /// It made a descriptor.
    Descriptor,
    /// It connected or bound a socket to an address.
    Address,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    /// Perfetto may leave the arguments out.
    Enter {
        number: i64,
        registers: Option<Registers>,
    },
    Exit {
        number: i64,
        result: i64,
    },
    Within(Seen, Vec<u8>),
}

impl Event {
    /// `NR 0 (3, 7ffd5ad8, 2000, 0, 0, 0)` or `NR 0 = 832`.
    pub fn of_text(text: &[u8]) -> Option<Self> {
        let (number, rest) = split_signed(text.strip_prefix(b"NR ")?)?;
        if let Some(result) = rest.strip_prefix(b" = ") {
            let (result, _) = split_signed(result)?;
            return Some(Self::Exit { number, result });
        }
        let list = str::from_utf8(rest.trim_ascii().strip_prefix(b"(")?.strip_suffix(b")")?).ok()?;
        let registers = list.split(", ").map(|word| u64::from_str_radix(word, 16).ok()).collect();
        Some(Self::Enter { number, registers })
    }

    /// The fields `id` and `args` are at these positions.
    pub fn enter(record: Record, id: usize, args: usize) -> Option<Self> {
        let size = record.format.fields.get(args)?.element_size;
        let mut words = crate::bytes::Bytes::new(record.bytes(args)?, record.kernel.big_endian);
        let registers = matches!(size, 4 | 8).then(|| std::iter::from_fn(|| words.uint(size)).collect());
        Some(Self::Enter { number: record.integer(id)?, registers })
    }

    /// The fields are the length of a `sockaddr`, its first 32 bytes, and the texts that start at its offsets 2 and 3.
    pub fn address(record: Record, [length, bytes, path, name]: [usize; 4]) -> Option<Self> {
        const UNIX: u16 = 1;
        const INET: u16 = 2;
        const INET6: u16 = 10;
        let bytes = record.bytes(bytes)?;
        let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
        let text = match u16::from_le_bytes(*bytes.first_chunk()?) {
            INET => SocketAddr::from((Ipv4Addr::from(*bytes.get(4..)?.first_chunk::<4>()?), port)).to_string().into(),
            INET6 => SocketAddr::from((Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?), port)).to_string().into(),
            UNIX => {
                let mut text = match until_nul(record.bytes(path)?) {
                    [] => [b"@", until_nul(record.bytes(name)?)].concat(),
                    path => path.to_vec(),
                };
                text.truncate(usize::try_from(record.integer(length)?).ok()?.checked_sub(size_of::<u16>())?);
                text
            }
            _ => return None,
        };
        Some(Self::Within(Seen::Address, text))
    }
}
