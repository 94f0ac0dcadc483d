//! A sample's whole call chain, from the recorded one, a copied stack, branch records or a deferred record.

use super::{
    attr::{Attr, field},
    records::misc,
    sample::{self, BRANCH_ENTRY_SIZE, RawSample},
    scan::Scan,
    tasks::History,
};
use crate::bytes::Bytes;
use tracehost_model::{BlobReader, FileOffset, MAX_STACK_DEPTH, Mapped, StackEnd, ThreadUnwinder, Unwinder};

/// Values from here up in a call chain are not addresses: they say whose addresses follow.
pub(super) const FIRST_MARKER: u64 = -4095i64 as u64;
pub(super) const KERNEL: u64 = -128i64 as u64;
pub(super) const USER: u64 = -512i64 as u64;
/// A cookie follows, by which a later record gives the user part.
const USER_DEFERRED: u64 = -640i64 as u64;
const ELSEWHERE: u64 = -32i64 as u64;
/// As the last entry: the stack went on. tracehost's own recordings hold it too.
pub(super) const CUT: u64 = 1;

pub(super) struct ChainMaker<'a> {
    scan: &'a Scan,
    history: &'a History,
    unwinder: Box<dyn ThreadUnwinder + 'a>,
    arch: Option<&'a str>,
    blobs: BlobReader,
    /// How many chains lack their deferred part.
    pub unjoined: u64,
}

/// simpleperf has moved each caller's address back into the call, so one more makes it a return address. The first
/// address of each side is no caller's.
fn make_returns(chain: &mut [u64]) {
    for at in 1..chain.len() {
        if chain[at - 1] < FIRST_MARKER && (CUT + 1..FIRST_MARKER - 1).contains(&chain[at]) {
            chain[at] += 1;
        }
    }
}

impl<'a> ChainMaker<'a> {
    pub fn new(scan: &'a Scan, history: &'a History, unwinder: &'a dyn Unwinder) -> Self {
        let (unwinder, arch) = (unwinder.for_thread(), scan.features.get("arch"));
        Self { scan, history, unwinder, arch, blobs: BlobReader::default(), unjoined: 0 }
    }

    /// Appends a marker, the sampled address, and then its callers with their markers.
    #[inline]
    pub fn append(&mut self, raw: &RawSample, attr: &Attr, misc: u16, chain: &mut Vec<u64>) {
        let start = chain.len();
        let mode = match misc & misc::MODE {
            _ if attr.is_off_cpu_time() => USER,
            misc::KERNEL => KERNEL,
            misc::USER => USER,
            _ => ELSEWHERE,
        };
        chain.extend([mode, raw.ip]);
        let mut is_cut = append_words(raw.chain, self.scan.big_endian, chain);
        let recorded = &chain[start + 2..];
        if let [.., USER_DEFERRED, cookie] = *recorded {
            chain.truncate(chain.len() - 2);
            is_cut |= self.join_deferred(raw.tid, cookie, chain);
        } else if recorded.len() >= attr.max_stack.into() && !self.scan.features.is_simpleperf {
            is_cut |= recorded.iter().filter(|word| **word < FIRST_MARKER).count() == usize::from(attr.max_stack);
        }
        // The recorded chain repeats the sampled address, or with precise sampling has the interrupted one.
        let recorded = &chain[start + 2..];
        let markers = recorded.iter().take_while(|word| **word >= FIRST_MARKER).count();
        if let Some(&first) = recorded.get(markers) {
            let same_side = markers == 0 || recorded[markers - 1] == mode;
            if first == raw.ip || (same_side && !self.scan.features.is_simpleperf) {
                chain.drain(start + 2..start + 3 + markers);
            }
        }
        if self.scan.features.is_simpleperf {
            make_returns(&mut chain[start + 1..]);
        }
        if !raw.calls.is_empty() {
            self.add_branch_calls(raw, start, chain);
        } else if self.can_unwind(raw, attr)
            && let Some(end) = self.unwind(raw, attr, start, chain)
        {
            // A copy also ends at a page that was never touched.
            is_cut = match end {
                StackEnd::NoCaller => false,
                StackEnd::MaybeBeyondCopy => raw.stack_is_partial,
                StackEnd::BeyondCopy | StackEnd::FirstFrameBeyondCopy => true,
            };
        }
        if is_cut && chain.last() != Some(&CUT) {
            chain.push(CUT);
        }
    }

    /// Even an empty copy tells whether the kernel's frame pointers can be believed. simpleperf's chains are whole.
    #[inline]
    fn can_unwind(&self, raw: &RawSample, attr: &Attr) -> bool {
        !raw.stack.is_empty() || (attr.has(field::STACK_USER) && !self.scan.features.is_simpleperf)
    }

    /// Says whether the chain is cut.
    fn join_deferred(&mut self, tid: i32, cookie: u64, chain: &mut Vec<u64>) -> bool {
        let deferred = &self.scan.deferred;
        let blob = deferred.by_cookie.get(&(tid, cookie));
        let Some(words) = blob.and_then(|blob| self.blobs.get(&deferred.chains, *blob).ok()) else {
            self.unjoined += 1;
            return true;
        };
        chain.push(USER);
        append_words(words, self.scan.big_endian, chain)
    }

    /// Replaces the user part of the chain with one from the CPU's branch records.
    fn add_branch_calls(&self, raw: &RawSample, start: usize, chain: &mut Vec<u64>) {
        let (in_user, user_part) = (chain[start] == USER, user_part(chain, start));
        chain.truncate(if in_user { user_part } else { user_part + 2 });
        if !in_user && chain.len() == user_part {
            chain.push(USER);
        }
        let entries = raw.calls.chunks_exact(BRANCH_ENTRY_SIZE);
        let calls = entries.filter_map(|entry| Bytes::new(entry, self.scan.big_endian).u64());
        // A branch record holds the call's own address, which one more turns into a return address.
        chain.extend(calls.map(|call| call.wrapping_add(1)));
    }

    /// Replaces the user part of the chain with one from the copied stack. None: the recorded chain still ends it.
    fn unwind(&mut self, raw: &RawSample, attr: &Attr, start: usize, chain: &mut Vec<u64>) -> Option<StackEnd> {
        let (in_user, user_part) = (chain[start] == USER, user_part(chain, start));
        let ((abi, bytes), is_arm) = raw.registers.zip(sample::is_arm(self.arch, attr.user_registers))?;
        let history = self.history;
        let context = history.context(raw.pid, raw.time);
        let mapped = |address| {
            let region = history.spaces.find(context.user, address)?;
            Some(Mapped {
                start: region.start,
                end: region.end,
                offset: FileOffset(region.start.wrapping_add(region.bias)),
                id: region.module,
                module: history.module(region.module),
            })
        };
        let recorded = chain.len();
        chain.push(USER);
        let registers = sample::registers(is_arm, attr.user_registers, abi, bytes);
        let end = self.unwinder.unwind(registers, raw.stack, context.user_era, &mapped, chain);
        // In user mode, the marker and the program counter stand at the start already.
        let unwound = (recorded + if in_user { 2 } else { 0 }).min(chain.len());
        let by_pointers = &chain[user_part..recorded];
        let shared = match end {
            // In a kernel sample, the marker and the program counter come before the callers.
            StackEnd::FirstFrameBeyondCopy => Some(by_pointers.len().min(if in_user { 0 } else { 2 })),
            _ => agreement(by_pointers, &chain[unwound..]),
        };
        // In code that keeps no frame pointer, the kernel follows whatever the register holds.
        let first = shared.map_or(recorded, |count| user_part + count);
        let last = first + chain[first..recorded].iter().take_while(|address| mapped(**address).is_some()).count();
        chain.extend_from_within(first..last);
        chain.drain(user_part..unwound);
        if first == last { Some(end) } else { (last < recorded).then_some(StackEnd::NoCaller) }
    }
}

/// How much of a chain of frame pointers leads up to the last unwound frame. None: it does not pass through that one.
///
/// It may lack frames, as it does the caller of a leaf, but any that is not in the unwound chain ends the agreement.
fn agreement(by_pointers: &[u64], unwound: &[u64]) -> Option<usize> {
    let (mut count, mut has_last) = (0, true);
    for address in unwound {
        has_last = by_pointers.get(count) == Some(address);
        count += usize::from(has_last);
    }
    has_last.then_some(count)
}

/// Says whether there were too many to keep.
#[inline]
fn append_words(bytes: &[u8], big_endian: bool, chain: &mut Vec<u64>) -> bool {
    let words = bytes.as_chunks::<8>().0;
    let kept = words[..words.len().min(MAX_STACK_DEPTH)].iter();
    if big_endian {
        chain.extend(kept.map(|word| u64::from_be_bytes(*word)));
    } else {
        chain.extend(kept.map(|word| u64::from_le_bytes(*word)));
    }
    words.len() > MAX_STACK_DEPTH
}

/// Where the user's callers start, with their marker if the sample was taken in the kernel.
fn user_part(chain: &[u64], start: usize) -> usize {
    match chain[start..].iter().position(|word| *word == USER) {
        Some(0) => start + 2,
        Some(position) => start + position,
        None => chain.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::{USER, make_returns};

    #[test]
    fn only_callers_addresses_of_simpleperf_are_moved() {
        let mut chain = [0x900, 0x910, USER, 0x100, 0x200, 0, 0x300];
        make_returns(&mut chain);
        assert_eq!(chain, [0x900, 0x911, USER, 0x100, 0x201, 0, 0x301]);
    }

    #[test]
    fn frame_pointers_agree_only_if_they_pass_through_the_last_unwound_frame() {
        for (by_pointers, unwound, expected) in [
            (&[2, 3, 4, 5][..], &[1, 2, 3][..], Some(2)),
            (&[7, 7, 7, 9], &[1, 7, 7], Some(2)),
            (&[2, 3], &[], Some(0)),
            (&[2, 99, 3, 4], &[1, 2, 3], None),
            (&[], &[1, 2], None),
        ] {
            assert_eq!(super::agreement(by_pointers, unwound), expected);
        }
    }
}
