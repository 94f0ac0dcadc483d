//! The addresses of the samples that are live. Every `free` asks, so nearly all are answered by one byte.

use crate::sys;
use core::sync::atomic::{
    AtomicPtr, AtomicU8, AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed},
};

const FILTER_SIZE: usize = 1 << 20;
const FIRST_LEVEL_BITS: u32 = 12;
const LEVELS: usize = 8;

/// How many samples share each slot. A count that has reached its limit stays there.
static FILTER: [AtomicU8; FILTER_SIZE] = [const { AtomicU8::new(0) }; FILTER_SIZE];

type Bucket = [AtomicUsize; 8];

/// Hash tables, each four times the one before. An address is in the first whose bucket had room, and never moves, so
/// no lock is needed.
static TABLES: [AtomicPtr<Bucket>; LEVELS] = [const { AtomicPtr::new(core::ptr::null_mut()) }; LEVELS];

/// Neighbours have neighbouring slots, so the filter misses the cache far less often than the heap does.
#[inline(always)]
fn count_of(address: usize) -> &'static AtomicU8 {
    let region = (address >> 25).wrapping_mul(0x4f1b_bcdd);
    &FILTER[(address >> 5).wrapping_add(region) % FILTER_SIZE]
}

#[inline(always)]
pub fn may_hold(address: usize) -> bool {
    count_of(address).load(Relaxed) != 0
}

fn bits_of(level: usize) -> u32 {
    FIRST_LEVEL_BITS + 2 * level as u32
}

/// None: that level has not been needed.
fn bucket(level: usize, address: usize) -> Option<&'static Bucket> {
    let table = core::ptr::NonNull::new(TABLES[level].load(Acquire))?;
    let index = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits_of(level));
    // SAFETY: the table has that many bits of buckets, and is never unmapped.
    Some(unsafe { table.add(index as usize).as_ref() })
}

#[cold]
fn add_level(level: usize) -> Option<()> {
    let table = sys::map_zeros(size_of::<Bucket>().checked_mul(1 << bits_of(level))?)?;
    // A table that loses the race is never touched, and so takes no memory.
    _ = TABLES[level].compare_exchange(core::ptr::null_mut(), table.as_ptr().cast(), AcqRel, Acquire);
    Some(())
}

fn replace(bucket: &Bucket, old: usize, new: usize) -> bool {
    bucket.iter().any(|slot| slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
}

fn change_count(address: usize, change: i8) {
    let changed = |count: u8| (count != u8::MAX).then(|| count.wrapping_add_signed(change));
    _ = count_of(address).fetch_update(Relaxed, Relaxed, changed);
}

/// None: there is no memory for it.
pub fn insert(address: usize) -> Option<()> {
    for level in 0..LEVELS {
        if bucket(level, address).is_none() {
            add_level(level)?;
        }
        if replace(bucket(level, address)?, 0, address) {
            change_count(address, 1);
            return Some(());
        }
    }
    None
}

/// False: it is no sample.
pub fn remove(address: usize) -> bool {
    let was_held = (0..LEVELS).map_while(|level| bucket(level, address)).any(|bucket| replace(bucket, address, 0));
    if was_held {
        change_count(address, -1);
    }
    was_held
}
