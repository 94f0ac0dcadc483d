//! A sample's whole call chain, from the recorded one, a copied stack, branch records or a deferred record.
//!
//! A chain is whole only if it reached a root. Any other ends with the [`Cut`] that says why.

use super::{
    attr::{Attr, field},
    cuts::Cut,
    deferred::DeferredReader,
    history::History,
    records::misc,
    sample::{self, BRANCH_ENTRY_SIZE, Family, RawSample},
    scan::Scan,
};
use crate::bytes::Bytes;
use foldhash::HashMap;
use tracehost_model::{
    CodeMap, FrameRole, Join, MAX_STACK_DEPTH, Position, ProcessMemory, Registers, Snapshot, StackEnd, ThreadUnwinder,
    Unwinder,
};

/// Values from here up in a call chain are not addresses: they say whose addresses follow.
pub(super) const FIRST_MARKER: u64 = -4095i64 as u64;
pub(super) const KERNEL: u64 = -128i64 as u64;
pub(super) const USER: u64 = -512i64 as u64;
/// A cookie follows, by which a later record gives the user part.
const USER_DEFERRED: u64 = -640i64 as u64;
const ELSEWHERE: u64 = -32i64 as u64;
/// Ends a chain that a snapshot made whole, in a sample that keeps its copy. perf passes over such a marker.
pub(super) const JOINED: u64 = USER;
/// No code lies in the first page.
const LOWEST_ADDRESS: u64 = 4096;
/// How many frames may follow the caller of `main` in a whole chain. Each chain that is cut pays for the search.
const MAX_JUNK_FRAMES: usize = 4;
/// How long `execve` is taken to last on either side of its record, where nothing else shows that a sample is in it.
const LONGEST_EXEC: u64 = 200_000_000;
const USUAL_EXEC: u64 = 2_000_000;

/// A sample whose stack goes on beyond its copy.
pub(super) struct DeepSample {
    pub pid: i32,
    pub time: u64,
    pub registers: Registers,
    pub copy: Vec<u8>,
}

pub(super) struct ChainMaker<'a> {
    scan: &'a Scan,
    history: &'a History,
    unwinder: Box<dyn ThreadUnwinder + 'a>,
    arch: Option<&'a str>,
    deferred: DeferredReader,
    /// Each process's, as it was last asked for.
    memories: HashMap<i32, ProcessMemory>,
    scratch: Vec<u64>,
}

/// simpleperf has moved each caller's address back into the call, so one more makes it a return address. The first
/// address of each side is no caller's.
fn make_returns(chain: &mut [u64]) {
    for at in 1..chain.len() {
        if chain[at - 1] < FIRST_MARKER && (1..FIRST_MARKER - 1).contains(&chain[at]) {
            chain[at] += 1;
        }
    }
}

/// Where the parts of the chain that is being made lie, at the end of a list of chains.
#[derive(Clone, Copy)]
struct Parts {
    /// The marker of its user part, or its end if it has none.
    user_marker: usize,
    is_in_user: bool,
}

impl Parts {
    #[inline]
    fn of(chain: &[u64], start: usize) -> Self {
        let found = chain[start..].iter().position(|word| *word == USER);
        Self { user_marker: found.map_or(chain.len(), |position| start + position), is_in_user: found == Some(0) }
    }

    /// The user's program counter, and then its callers.
    #[inline]
    fn user<'a>(&self, chain: &'a [u64]) -> &'a [u64] {
        chain.get(self.user_marker + 1..).unwrap_or_default()
    }

    /// With precise sampling the sampled address is better than the registers', so it stays.
    fn replace_user(&self, frames: &[u64], chain: &mut Vec<u64>) {
        if self.is_in_user {
            chain.truncate(self.user_marker + 2);
            chain.extend(frames.iter().skip(1));
        } else {
            chain.truncate(self.user_marker);
            chain.push(USER);
            chain.extend(frames);
        }
    }
}

impl<'a> ChainMaker<'a> {
    pub fn new(scan: &'a Scan, history: &'a History, unwinder: &'a dyn Unwinder) -> Self {
        Self {
            scan,
            history,
            unwinder: unwinder.for_thread(),
            arch: scan.features.get("arch"),
            deferred: DeferredReader::default(),
            memories: HashMap::default(),
            scratch: Vec::new(),
        }
    }

    /// Runs `work` with a process's code at one moment.
    #[inline]
    fn with_code<T>(&mut self, pid: i32, time: u64, work: impl FnOnce(&mut dyn ThreadUnwinder, CodeMap) -> T) -> T {
        let history = self.history;
        let time = history.time(time);
        let memory = self.memories.entry(pid).or_insert_with(|| history.mappings.memory(pid, time));
        if !memory.valid.contains(time) {
            *memory = history.mappings.memory(pid, time);
        }
        let find = |address| history.mapped(memory.user, address);
        work(&mut *self.unwinder, CodeMap { era: memory.user.era(), find: &find })
    }

    /// Appends a marker, the sampled address, and then its callers with their markers. `joined` is its user part, if
    /// a snapshot has given that.
    #[inline]
    pub fn append(&mut self, raw: &RawSample, attr: &Attr, misc: u16, joined: Option<&[u64]>, chain: &mut Vec<u64>) {
        let start = chain.len();
        let mut cut = self.append_recorded(raw, attr, misc, chain);
        let parts = Parts::of(chain, start);
        if let Some(frames) = joined {
            return parts.replace_user(frames, chain);
        }
        if !raw.stack.is_empty() && matches!(parts.user(chain), [_, _, .., JOINED]) {
            return chain.truncate(chain.len() - 1);
        }
        if !raw.calls.is_empty() {
            self.add_branch_calls(raw, parts, chain);
            cut = self.check_root(raw, parts, chain).map(|_| Cut::NoCaller);
        } else if !parts.is_in_user && self.is_inside_exec(raw, attr, parts.user(chain)) {
            return chain.truncate(parts.user_marker);
        } else if let Some(registers) = self.registers(raw, attr) {
            cut = self.unwind(raw, &registers, parts, chain);
        } else if attr.has(field::CALLCHAIN) && !self.scan.facts.are_chains_checked {
            cut = cut.or_else(|| self.check_root(raw, parts, chain));
        }
        if !parts.is_in_user && self.is_spoiled_by_exec(raw, cut, parts.user(chain)) {
            return chain.truncate(parts.user_marker);
        }
        chain.extend(cut.map(|cut| cut as u64));
    }

    /// Appends the chain as the recording has it, and says if that is known to be cut.
    #[inline]
    fn append_recorded(&mut self, raw: &RawSample, attr: &Attr, misc: u16, chain: &mut Vec<u64>) -> Option<Cut> {
        let start = chain.len();
        let is_simpleperf = self.scan.features.is_simpleperf;
        let mode = match misc & misc::MODE {
            _ if attr.is_off_cpu_time() => USER,
            misc::KERNEL => KERNEL,
            misc::USER => USER,
            _ => ELSEWHERE,
        };
        chain.extend([mode, raw.ip]);
        let mut cut = append_words(raw.chain, self.scan.big_endian, chain);
        let recorded = &chain[start + 2..];
        let max_stack = usize::from(attr.max_stack);
        let address_count = || recorded.iter().filter(|word| **word < FIRST_MARKER).count();
        if let [.., USER_DEFERRED, cookie] = *recorded {
            chain.truncate(chain.len() - 2);
            cut = cut.or(self.join_deferred(raw.tid, cookie, chain));
        } else if recorded.len() >= max_stack && !is_simpleperf && address_count() == max_stack {
            cut = Some(Cut::KernelLimit);
        }
        // The recorded chain repeats the sampled address, or with precise sampling has the interrupted one.
        let recorded = &chain[start + 2..];
        let markers = recorded.iter().take_while(|word| **word >= FIRST_MARKER).count();
        if let Some(&first) = recorded.get(markers) {
            let same_side = markers == 0 || recorded[markers - 1] == mode;
            if first == raw.ip || (same_side && !is_simpleperf) {
                chain.drain(start + 2..start + 3 + markers);
            }
        }
        if is_simpleperf {
            make_returns(&mut chain[start + 1..]);
        }
        // A chain of frame pointers may end with any small number, which must not be taken for a mark.
        while let Some(mark) = Cut::of(&chain[start + 2..]) {
            chain.pop();
            cut = cut.or(attr.has_marked_chains().then_some(mark));
        }
        cut
    }

    /// Even an empty copy tells whether the kernel's frame pointers can be believed. simpleperf has unwound its own.
    #[inline]
    pub fn registers(&self, raw: &RawSample, attr: &Attr) -> Option<Registers> {
        let (abi, bytes) = raw.registers?;
        let can_unwind = !raw.stack.is_empty() || (attr.has(field::STACK_USER) && !self.scan.features.is_simpleperf);
        if !can_unwind {
            return None;
        }
        let family = Family::of(self.arch, attr.user_registers)?;
        Some(sample::registers(family, attr.user_registers, abi, bytes))
    }

    /// While `execve` replaces a program, the thread's registers are still the old one's, and its stack is gone.
    #[inline]
    fn is_inside_exec(&self, raw: &RawSample, attr: &Attr, user: &[u64]) -> bool {
        let [pc] = *user else { return false };
        if !raw.stack.is_empty() {
            return false;
        }
        let mappings = &self.history.mappings;
        let time = self.history.time(raw.time);
        let execs = mappings.nearest_execs(raw.pid, time);
        // With no attempt to copy the stack, all that is known is that the frame pointer led nowhere.
        let reach = if attr.has(field::STACK_USER) { LONGEST_EXEC } else { USUAL_EXEC };
        if execs.next.is_some_and(|exec| time.after(reach) >= exec) {
            return true;
        }
        let Some(exec) = execs.last else { return false };
        let space = mappings.memory(raw.pid, time).user;
        // An address that was never mapped may also be the new program's, if records were lost.
        let is_old_code = mappings.find(space, pc).is_some() || exec.after(LONGEST_EXEC) >= time;
        is_old_code && !mappings.has_own(space, pc)
    }

    /// Whether a user chain is that of a thread in `execve`, however long that takes, and shows that the stack is no
    /// longer its own. A copy may then hold the new program's bytes, or the frames of a parent that `vfork` let go on.
    #[inline]
    fn is_spoiled_by_exec(&mut self, raw: &RawSample, cut: Option<Cut>, user: &[u64]) -> bool {
        let Some(&pc) = user.first() else { return false };
        let has_copy = !raw.stack.is_empty();
        let leads_nowhere = match cut {
            None => false,
            Some(_) if user.len() == 1 => true,
            Some(Cut::NoCaller) => true,
            Some(Cut::BeyondCopy) => has_copy && !raw.stack_is_partial,
            Some(_) => false,
        };
        if !leads_nowhere && !has_copy {
            return false;
        }
        self.with_code(raw.pid, raw.time, |unwinder, code| {
            unwinder.follows_exec(pc, code) && (leads_nowhere || unwinder.has_false_caller(user, code))
        })
    }

    fn join_deferred(&mut self, tid: i32, cookie: u64, chain: &mut Vec<u64>) -> Option<Cut> {
        let Some(words) = self.scan.deferred.get(&mut self.deferred, tid, cookie) else {
            return Some(Cut::NeverJoined);
        };
        chain.push(USER);
        append_words(words, self.scan.big_endian, chain)
    }

    /// Replaces the user part of the chain with one from the CPU's branch records.
    fn add_branch_calls(&self, raw: &RawSample, parts: Parts, chain: &mut Vec<u64>) {
        chain.truncate(parts.user_marker + 2);
        if chain.len() == parts.user_marker {
            chain.push(USER);
        }
        let entries = raw.calls.chunks_exact(BRANCH_ENTRY_SIZE);
        let calls = entries.filter_map(|entry| Bytes::new(entry, self.scan.big_endian).u64());
        // A branch record holds the call's own address, which one more turns into a return address.
        chain.extend(calls.map(|call| call.wrapping_add(1)));
    }

    /// Says if the user part of a chain of frame pointers did not reach a root. A root's own frame pointer may hold
    /// anything, so what follows one is dropped.
    #[inline]
    fn check_root(&mut self, raw: &RawSample, parts: Parts, chain: &mut Vec<u64>) -> Option<Cut> {
        let user = parts.user(chain);
        if user.is_empty() {
            return None;
        }
        match self.with_code(raw.pid, raw.time, |unwinder, code| outermost_role(unwinder, code, user)) {
            (FrameRole::Root | FrameRole::Main, count) => {
                chain.truncate(parts.user_marker + 1 + count);
                None
            }
            (FrameRole::Unknown, _) => Some(Cut::MissingBinary),
            (FrameRole::Inner | FrameRole::Unmapped, _) => Some(Cut::FramePointers),
        }
    }

    /// Replaces the user part of the chain with one from the copied stack. Where that stops short, the kernel's chain
    /// of frame pointers continues it if the two agree.
    fn unwind(&mut self, raw: &RawSample, registers: &Registers, parts: Parts, chain: &mut Vec<u64>) -> Option<Cut> {
        let mut frames = std::mem::take(&mut self.scratch);
        frames.clear();
        let by_pointers = parts.user(chain).get(1..).unwrap_or_default();
        let cut = self.with_code(raw.pid, raw.time, |unwinder, code| {
            let end = unwinder.unwind(registers, raw.stack, code, &mut frames);
            let cut = match end {
                StackEnd::Root => return None,
                _ if frames.len() >= MAX_STACK_DEPTH => return Some(Cut::TooDeep),
                StackEnd::NoCaller => Cut::NoCaller,
                StackEnd::MissingBinary => Cut::MissingBinary,
                StackEnd::BeyondCopy | StackEnd::FirstFrameBeyondCopy => Cut::BeyondCopy,
            };
            let shared = agreement(by_pointers, &frames[1..]).or((end == StackEnd::FirstFrameBeyondCopy).then_some(0));
            let unwound = frames.len();
            for &caller in shared.map_or(&[][..], |count| &by_pointers[count..]) {
                // After code that keeps no frame pointer, the kernel skips callers, or follows whatever the register holds.
                let is_linked = match frames[..] {
                    [_, .., callee] => unwinder.keeps_frame_pointer(callee, registers.arch, code),
                    _ => end == StackEnd::FirstFrameBeyondCopy,
                };
                if !is_linked || (code.find)(caller.wrapping_sub(1)).is_none() {
                    break;
                }
                frames.push(caller);
            }
            let is_whole = frames.len() > unwound
                && matches!(outermost_role(unwinder, code, &frames), (FrameRole::Root | FrameRole::Main, _));
            (!is_whole).then_some(cut)
        });
        parts.replace_user(&frames, chain);
        self.scratch = frames;
        cut
    }

    /// None: the sample's copy is enough, or a snapshot would not help.
    pub fn deep_sample(&mut self, raw: &RawSample, attr: &Attr) -> Option<DeepSample> {
        let registers = self.registers(raw, attr)?;
        let mut frames = std::mem::take(&mut self.scratch);
        frames.clear();
        let end = self
            .with_code(raw.pid, raw.time, |unwinder, code| unwinder.unwind(&registers, raw.stack, code, &mut frames));
        self.scratch = frames;
        let is_deep = matches!(end, StackEnd::BeyondCopy | StackEnd::FirstFrameBeyondCopy);
        is_deep.then(|| DeepSample { pid: raw.pid, time: raw.time, registers, copy: raw.stack.into() })
    }

    /// Appends the user part of a sample's chain, as it would be with this snapshot.
    pub fn join(&mut self, sample: &DeepSample, snapshot: Snapshot, frames: &mut Vec<u64>) -> Option<Join> {
        self.with_code(sample.pid, sample.time, |unwinder, code| {
            unwinder.join(&sample.registers, &sample.copy, snapshot, code, frames)
        })
    }
}

/// The role of the outermost true frame, and how many frames there are up to that one.
#[inline]
fn outermost_role(unwinder: &mut dyn ThreadUnwinder, code: CodeMap, user: &[u64]) -> (FrameRole, usize) {
    let mut role_at = |index: usize| match user[index] {
        LOWEST_ADDRESS.. if index > 0 => unwinder.role(user[index], Position::AfterCall, code),
        _ if index > 0 => FrameRole::Unmapped,
        pc => unwinder.role(pc, Position::Interrupted, code),
    };
    let outermost =
        (0..user.len()).rev().map(|index| (role_at(index), index)).find(|(role, _)| *role != FrameRole::Unmapped);
    let Some((role, last)) = outermost else { return (FrameRole::Unmapped, 0) };
    if matches!(role, FrameRole::Root | FrameRole::Main) {
        return (role, last + 1);
    }
    // What calls `main` keeps no frame pointer, and the junk that the kernel finds beyond it may lie in code.
    let calls_main =
        |&index: &usize| role_at(index - 1) == FrameRole::Main && (index == last || role_at(index) == FrameRole::Root);
    match (1..=last).rev().take(MAX_JUNK_FRAMES + 1).find(calls_main) {
        Some(index) => (FrameRole::Root, index + 1),
        None => (role, last + 1),
    }
}

/// How much of a chain of frame pointers leads up to the last unwound frame. None: it does not pass through that one.
///
/// It may lack frames, as it does the caller of a leaf, but any that is not in the unwound chain ends the agreement.
fn agreement(by_pointers: &[u64], unwound: &[u64]) -> Option<usize> {
    let mut count = 0;
    let mut has_last = true;
    for address in unwound {
        has_last = by_pointers.get(count) == Some(address);
        count += usize::from(has_last);
    }
    has_last.then_some(count)
}

/// Says if there were too many to keep.
#[inline]
fn append_words(bytes: &[u8], big_endian: bool, chain: &mut Vec<u64>) -> Option<Cut> {
    let (words, _) = bytes.as_chunks::<8>();
    let kept = words[..words.len().min(MAX_STACK_DEPTH)].iter();
    if big_endian {
        chain.extend(kept.map(|word| u64::from_be_bytes(*word)));
    } else {
        chain.extend(kept.map(|word| u64::from_le_bytes(*word)));
    }
    (words.len() > MAX_STACK_DEPTH).then_some(Cut::TooDeep)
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
