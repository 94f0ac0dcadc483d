//! Snapshots of a thread's whole stack.
//!
//! A snapshot is cut into parts, and each is a record: a [`Header`], and then its words as [`Packer`] codes them. The
//! packer has the thread's last sample and snapshot to go by, so a record holds little more than what has changed.

use crate::pack::Packer;
use alloc::vec::Vec;

/// The usual limit on a stack's size.
pub const MAX_BYTES: usize = 8 << 20;
/// Even if none of it can be packed, a part fits in a record.
const PART_BYTES: usize = 48 << 10;

/// What each record of a snapshot starts with.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Header {
    /// The thread.
    pub tid: u32,
    /// When it was read, on the samples' clock.
    pub time: u64,
    /// The address of the snapshot's first byte.
    pub start: u64,
    /// How many bytes the whole snapshot has.
    pub length: u32,
    /// How many of them come before this part.
    pub offset: u32,
}

/// Hands over the body of each record of a snapshot. `start` and the length of `stack` are multiples of 8.
pub fn encode(tid: u32, time: u64, start: u64, stack: &[u8], packer: &mut Packer, mut take: impl FnMut(&[u8])) {
    let mut body = Vec::new();
    for (offset, part) in (0u32..).step_by(PART_BYTES).zip(stack.chunks(PART_BYTES)) {
        body.clear();
        body.extend(tid.to_le_bytes());
        body.extend([time, start].map(u64::to_le_bytes).as_flattened());
        body.extend([stack.len() as u32, offset].map(u32::to_le_bytes).as_flattened());
        packer.pack_stack(tid, start + u64::from(offset), part, &mut body);
        take(&body);
    }
}

/// Replaces `part` with the bytes of one record. None: it is damaged.
pub fn decode(mut body: &[u8], packer: &mut Packer, part: &mut Vec<u8>) -> Option<Header> {
    fn next<const N: usize>(body: &mut &[u8]) -> Option<[u8; N]> {
        body.split_off(..N)?.try_into().ok()
    }
    let header = Header {
        tid: u32::from_le_bytes(next(&mut body)?),
        time: u64::from_le_bytes(next(&mut body)?),
        start: u64::from_le_bytes(next(&mut body)?),
        length: u32::from_le_bytes(next(&mut body)?),
        offset: u32::from_le_bytes(next(&mut body)?),
    };
    if header.length as usize > MAX_BYTES {
        return None;
    }
    let left = header.length.checked_sub(header.offset)?;
    part.clear();
    packer.unpack_stack(
        header.tid,
        header.start.checked_add(header.offset.into())?,
        PART_BYTES.min(left as usize),
        body,
        part,
    )?;
    Some(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_snapshot_comes_back_as_it_was_and_costs_only_what_changed() {
        let mut memory: Vec<u8> = (0..300_000u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let mut packer = Packer::default();
        let mut unpacker = Packer::default();
        for (round, depth) in [200_000, 300_000, 100_008, 250_000].into_iter().enumerate() {
            memory[299_000 - 777 * round] ^= 1;
            let stack = &memory[memory.len() - depth..];
            let mut decoded = Vec::new();
            let mut size = 0;
            encode(7, 0, 0x10_0000 - depth as u64, stack, &mut packer, |body| {
                let mut part = Vec::new();
                assert_eq!(decode(body, &mut unpacker, &mut part).unwrap().offset as usize, decoded.len());
                decoded.extend(part);
                size += body.len();
            });
            assert!(decoded == stack && (round < 2 || size < 300), "{round}: {size}");
        }
    }
}
