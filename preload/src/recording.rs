//! From an allocator's calls to records.

use crate::{
    real::Block,
    sampled,
    session::Session,
    start, sys,
    thread::THREAD,
    unwind::{self, Subject},
};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracehost_ring::record;

/// A copy of this many bytes of a stack takes about as long as a sample without one.
const COPIED_BYTES_PER_SAMPLE: usize = 2048;

/// Whether every address is a sample, so that none is kept in [`sampled`].
static IS_EXACT: AtomicBool = AtomicBool::new(false);

pub fn set_up(session: Session) {
    IS_EXACT.store(session.shared.settings.schedule.is_exact(), Relaxed);
}

/// Makes an allocation with `call`, which may itself call `malloc`.
#[inline(always)]
pub fn allocate(size: usize, mut call: impl FnMut() -> Block) -> Block {
    if THREAD.passes(size) { THREAD.paused(call) } else { sample(size, &mut call) }
}

/// The same for one that did not pass.
#[inline(never)]
pub fn sample(size: usize, call: &mut dyn FnMut() -> Block) -> Block {
    if THREAD.is_paused() {
        return call();
    }
    start::ensure();
    let Some(session) = Session::get() else {
        THREAD.rest();
        return THREAD.paused(call);
    };
    let schedule = &session.shared.settings.schedule;
    let Some(interval) = THREAD.due_interval(size, schedule.interval()) else { return THREAD.paused(call) };
    let block = THREAD.paused(call);
    if !block.is_null() {
        let subject = Subject { kind: record::ALLOCATE, address: block.addr(), size, detail: interval };
        if IS_EXACT.load(Relaxed) || sampled::insert(block.addr()).is_some() {
            let copied = THREAD.paused(|| unwind::write_with_stack(session, subject));
            schedule.count_sample(size as u64, 1 + (copied / COPIED_BYTES_PER_SAMPLE) as u64);
        } else {
            session.count_dropped();
        }
    }
    THREAD.end_sample(block.addr(), schedule.interval());
    block
}

/// False for nearly every block that is no sample.
#[inline(always)]
pub fn may_be_sampled(block: Block) -> bool {
    sampled::may_hold(block.addr()) || IS_EXACT.load(Relaxed)
}

/// Forgets a sample, and gives the kind of its record. None: the block is none.
fn take_sample(block: Block) -> Option<u8> {
    let is_sample =
        !block.is_null() && !THREAD.is_paused() && (IS_EXACT.load(Relaxed) || sampled::remove(block.addr()));
    let kind = if THREAD.is_last_allocation(block.addr()) { record::FREE_LAST } else { record::FREE };
    is_sample.then_some(kind)
}

/// Called before a block is freed, since another thread may get its address at once.
#[inline(always)]
pub fn release(block: Block) {
    if may_be_sampled(block) {
        release_if_sampled(block);
    }
}

#[inline(never)]
pub fn release_if_sampled(block: Block) {
    if let Some(kind) = take_sample(block)
        && let Some(mut room) = Session::get().and_then(|session| session.reserve(2))
    {
        room.extend([sys::now(), block.addr() as u64]);
        room.commit(kind);
    }
}

/// Moves or resizes a block with `call`. That counts as freeing it, and allocating anew.
#[inline(always)]
pub fn reallocate(block: Block, size: usize, mut call: impl FnMut() -> Block) -> Block {
    if may_be_sampled(block) { reallocate_if_sampled(block, size, &mut call) } else { allocate(size, call) }
}

#[inline(never)]
fn reallocate_if_sampled(block: Block, size: usize, call: &mut dyn FnMut() -> Block) -> Block {
    let Some(kind) = take_sample(block) else { return allocate(size, call) };
    // The record takes its place before the address is free, and says what happened once that is known.
    allocate(size, || {
        let room = Session::get().and_then(|session| session.reserve(2));
        let moved = call();
        let has_failed = moved.is_null() && size != 0;
        if let Some(mut room) = room {
            room.extend([sys::now(), block.addr() as u64]);
            room.commit(if has_failed { record::NOTHING } else { kind });
        }
        if has_failed && !IS_EXACT.load(Relaxed) {
            sampled::insert(block.addr());
        }
        moved
    })
}
