//! What each thread keeps: how far it is from its next sample, and whether it is inside the library.

use core::cell::Cell;
use tracehost_ring::sampling;

/// All zeros make a thread's first allocation take the slow path. It is small, since glibc takes it from each stack.
pub struct Thread {
    /// The bytes that may be allocated before the next sample.
    gap: Cell<usize>,
    /// The interval that the gap was drawn with. None until the first one is.
    interval: Cell<Option<u64>>,
    /// Set while an allocator or the library runs, whose own calls are not the program's.
    is_paused: Cell<bool>,
    random: Cell<u64>,
    tid: Cell<u32>,
    /// The last sample's address, and the gap just after it. The gap is unchanged until the thread allocates again.
    last_sample: Cell<[usize; 2]>,
    /// The start and the end of a part of its stack that is known to be readable.
    pub known_stack: Cell<[usize; 2]>,
}

#[thread_local]
pub static THREAD: Thread = Thread {
    gap: Cell::new(0),
    interval: Cell::new(None),
    is_paused: Cell::new(false),
    random: Cell::new(0),
    tid: Cell::new(0),
    last_sample: Cell::new([0; 2]),
    known_stack: Cell::new([0; 2]),
};

impl Thread {
    /// Counts an allocation. False: it reaches the next sample, and has not been counted.
    #[inline(always)]
    pub fn passes(&self, size: usize) -> bool {
        let gap = self.gap.get();
        if size < gap {
            self.gap.set(gap - size - 1);
        }
        size < gap
    }

    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.is_paused.get()
    }

    /// Runs `call` with all its allocations passing.
    #[inline(always)]
    pub fn paused<T>(&self, call: impl FnOnce() -> T) -> T {
        let gap = self.gap.replace(usize::MAX);
        let was_paused = self.is_paused.replace(true);
        let result = call();
        self.is_paused.set(was_paused);
        self.gap.set(gap);
        result
    }

    /// Whether `call` reaches one of our hooks. The thread is paused.
    pub fn counts_bytes_of(&self, call: impl FnOnce()) -> bool {
        let gap = self.gap.get();
        call();
        self.gap.get() != gap
    }

    /// Nothing is recorded, so its allocations may pass for a long time.
    pub fn rest(&self) {
        self.gap.set(usize::MAX);
    }

    /// The interval that an allocation which did not pass is sampled with. None: the thread had no gap yet, and the
    /// allocation passes its first.
    pub fn due_interval(&self, size: usize, present: u64) -> Option<u64> {
        if self.interval.get().is_none() {
            self.tid.set(rustix::thread::gettid().as_raw_pid() as u32);
            self.random.set(crate::sys::now() ^ u64::from(self.tid()) << 40);
            self.draw(present);
            if self.passes(size) {
                return None;
            }
        }
        self.interval.get()
    }

    /// SplitMix64.
    fn next_random(&self) -> u64 {
        let mut bits = self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random.set(bits);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    fn draw(&self, interval: u64) {
        self.interval.set(Some(interval));
        self.gap.set(sampling::gap(interval, self.next_random()).try_into().unwrap_or(usize::MAX));
    }

    /// A sample has been taken, and the next is to come with this interval.
    pub fn end_sample(&self, address: usize, interval: u64) {
        self.draw(interval);
        self.last_sample.set([address, self.gap.get()]);
    }

    /// Whether the thread has allocated nothing since this address.
    pub fn is_last_allocation(&self, address: usize) -> bool {
        self.last_sample.get() == [address, self.gap.get()]
    }

    pub fn tid(&self) -> u32 {
        match self.tid.get() {
            0 => rustix::thread::gettid().as_raw_pid() as u32,
            tid => tid,
        }
    }

    /// A forked child must not repeat its parent's random numbers.
    pub fn start_anew(&self) {
        self.gap.set(0);
        self.interval.set(None);
        self.tid.set(0);
    }
}
