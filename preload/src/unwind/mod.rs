//! A record's stack.
//!
//! The library follows the plain rules of `.eh_frame`, which serve nearly every frame. From the first frame that has
//! none it sends a copy of the stack, and the host's unwinder does the rest. On 32-bit Arm that is the whole stack.

mod registers;
#[cfg(target_pointer_width = "64")]
mod rules;
mod stack;

use crate::{session::Session, sys, thread::THREAD};
use core::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicBool, AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use registers::Registers;
use stack::Stack;
use tracehost_ring::record::{Allocation, COPY_REGISTERS, Ending, LANES, MAX_FRAMES};

const MAX_COPIED_BYTES: usize = 256 << 10;

/// How often code has been unloaded.
static GENERATION: AtomicU32 = AtomicU32::new(0);
static HAS_SENT_COPY: AtomicBool = AtomicBool::new(false);

/// What a record is of.
#[derive(Clone, Copy)]
pub struct Subject {
    pub kind: u8,
    pub address: usize,
    pub size: usize,
    pub detail: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct Frame {
    pc: usize,
    sp: usize,
    /// How it was left.
    rule: u64,
}

struct Frames {
    /// The last stack that was written, outermost first.
    last: [Frame; MAX_FRAMES],
    last_count: usize,
    /// The generation of its rules.
    generation: u32,
    /// The one being walked, innermost first.
    walked: [Frame; MAX_FRAMES],
}

struct Lane {
    is_taken: AtomicBool,
    frames: UnsafeCell<Frames>,
}

/// Room for stacks, which is too large for each thread to have. It is valid as all zeros.
pub struct Lanes([Lane; LANES]);

impl Lanes {
    /// A thread mostly gets the same one, whose last stack is then much like its next.
    #[inline]
    fn take(&self, tid: u32) -> Option<usize> {
        let mut indexes = (0..LANES).map(|offset| (tid as usize + offset) % LANES);
        indexes.find(|index| !self.0[*index].is_taken.swap(true, Acquire))
    }
}

/// Code is about to be unloaded, or the process to end. A copy can be read only by the mappings of its time.
pub fn before_code_goes(session: Session) {
    if HAS_SENT_COPY.swap(false, Relaxed) {
        session.synchronize();
    }
}

/// Code may have been unloaded, so other code may come to have its addresses.
pub fn forget_code() {
    GENERATION.fetch_add(1, Relaxed);
}

#[cfg(target_pointer_width = "32")]
mod rules {
    use super::{Ending, Frames, Registers, Session, Stack};

    pub fn walk(_: Session, _: &mut Registers, _: &mut Stack, _: &mut Frames) -> (usize, Ending) {
        (0, Ending::Copy)
    }
}

/// Gives how many bytes of the stack it copied.
#[inline(never)]
pub fn write_with_stack(session: Session, subject: Subject) -> usize {
    let registers = Registers::here();
    let lanes = session.lanes();
    let tid = THREAD.tid();
    let Some(index) = lanes.take(tid).or_else(|| session.keep_trying(|| lanes.take(tid))) else {
        session.count_dropped();
        return 0;
    };
    let lane = &lanes.0[index];
    let start = Allocation {
        time: sys::now(),
        address: subject.address as u64,
        size: subject.size as u64,
        detail: subject.detail,
        tid,
        lane: index as u8,
        ending: Ending::Root,
        kept: 0,
        added: 0,
    };
    // SAFETY: this thread has taken the lane.
    let copied = write(session, subject.kind, start, registers, unsafe { &mut *lane.frames.get() });
    lane.is_taken.store(false, Release);
    copied
}

#[inline(always)]
fn write(session: Session, kind: u8, start: Allocation, mut registers: Registers, frames: &mut Frames) -> usize {
    let generation = GENERATION.load(Relaxed);
    if core::mem::replace(&mut frames.generation, generation) != generation {
        frames.last_count = 0;
    }
    let mut stack = Stack::from(registers.sp);
    let (count, ending) = rules::walk(session, &mut registers, &mut stack, frames);
    let walked = &frames.walked[..count];
    let last = &frames.last[..frames.last_count];
    let kept = last.iter().zip(walked.iter().rev()).take_while(|(old, new)| old == new).count();
    let added = &walked[..count - kept];
    let copy = if ending == Ending::Copy { stack.words_from(registers.sp, MAX_COPIED_BYTES) } else { 0..0 };
    let copy_words = if ending == Ending::Copy { COPY_REGISTERS + copy.len() / 8 } else { 0 };
    stack.remember();

    let Some(mut room) = session.reserve(Allocation::WORDS + added.len() + copy_words) else { return 0 };
    room.extend(Allocation { ending, kept: kept as u16, added: added.len() as u16, ..start }.to_words());
    room.extend(added.iter().rev().map(|frame| frame.pc as u64));
    if ending == Ending::Copy {
        HAS_SENT_COPY.store(true, Relaxed);
        room.extend(registers.to_words());
        // SAFETY: the range is readable. Other threads may write to it, which at worst spoils this one stack.
        room.extend(copy.clone().step_by(8).map(|address| unsafe { (address as *const u64).read_unaligned() }));
    }
    room.commit(kind);
    for (place, frame) in frames.last[kept..].iter_mut().zip(added.iter().rev()) {
        *place = *frame;
    }
    frames.last_count = count;
    copy.len()
}
