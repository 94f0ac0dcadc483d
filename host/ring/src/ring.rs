//! A queue of records that many threads write and one process reads.
//!
//! A writer reserves its words, fills them, and writes the header last. A header holds its own position, so the reader
//! tells it from what an earlier lap left without clearing anything. The order of the reservations is that of the heap:
//! an address is freed in the ring before it is allocated again.

use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

const MAX_WORDS: usize = 1 << 20;
/// Makes a header unlike an address, a time or a count.
const STAMP_MASK: u64 = 0xa7_5c3e_91d6;
const STAMP_SHIFT: u32 = 24;
const KIND_SHIFT: u32 = 16;

/// On a cache line of its own.
#[repr(C, align(64))]
struct Position(AtomicU64);

/// The queue.
#[repr(C)]
pub struct Ring {
    /// One less than the number of words in use.
    mask: AtomicU32,
    /// These two count words, and never wrap.
    head: Position,
    tail: Position,
    words: [AtomicU64; MAX_WORDS],
}

fn stamp(position: u64) -> u64 {
    (position ^ STAMP_MASK) << STAMP_SHIFT
}

impl Ring {
    /// The most bytes that it can hold.
    pub const MAX_BYTES: usize = 8 * MAX_WORDS;

    /// Sets how much of it is used, which is a power of two. The reader does so before anything is written.
    pub fn set_size(&self, bytes: usize) {
        self.mask.store((bytes / 8 - 1) as u32, Relaxed);
    }

    #[inline]
    fn word(&self, position: u64, mask: u32) -> &AtomicU64 {
        &self.words[(position as u32 & mask) as usize % MAX_WORDS]
    }

    /// How many words have been read.
    pub fn words_read(&self) -> u64 {
        self.tail.0.load(Acquire)
    }

    /// Whether over a quarter of it waits to be read.
    pub fn is_filling(&self) -> bool {
        self.head.0.load(Relaxed).wrapping_sub(self.words_read()) > u64::from(self.mask.load(Relaxed) / 4)
    }

    /// Room for a record of `length` words. None: the ring is full.
    #[inline]
    pub fn reserve(&self, length: u16) -> Option<Reservation<'_>> {
        let mask = self.mask.load(Relaxed);
        let limit = self.words_read() + u64::from(mask);
        let advance = |head: u64| Some(head + 1 + u64::from(length)).filter(|end| *end <= limit);
        let start = self.head.0.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(Reservation { ring: self, mask, start, next: start + 1, length })
    }
}

/// A record that is being written. The reader waits for it.
pub struct Reservation<'a> {
    ring: &'a Ring,
    mask: u32,
    start: u64,
    next: u64,
    length: u16,
}

impl Reservation<'_> {
    /// Adds words, of those that were reserved.
    #[inline]
    pub fn extend(&mut self, words: impl IntoIterator<Item = u64>) {
        for word in words {
            self.ring.word(self.next, self.mask).store(word, Relaxed);
            self.next += 1;
        }
    }

    /// Hands it to the reader.
    #[inline]
    pub fn commit(self, kind: u8) {
        let header = stamp(self.start) | u64::from(kind) << KIND_SHIFT | u64::from(self.length);
        self.ring.word(self.start, self.mask).store(header, Release);
    }
}

/// The reader's place. It trusts nothing in the ring, which the program may have overwritten.
#[derive(Default)]
pub struct RingReader {
    position: u64,
}

impl RingReader {
    /// Copies the next record into `body`, and gives its kind and its words. None: it is not yet written.
    #[inline]
    pub fn next<'a>(&mut self, ring: &Ring, body: &'a mut [u64; 1 << 16]) -> Option<(u8, &'a [u64])> {
        let mask = ring.mask.load(Relaxed);
        let header = ring.word(self.position, mask).load(Acquire);
        if header >> STAMP_SHIFT != stamp(self.position) >> STAMP_SHIFT {
            return None;
        }
        let body = &mut body[..usize::from(header as u16)];
        for word in body.iter_mut() {
            self.position += 1;
            *word = ring.word(self.position, mask).load(Relaxed);
        }
        self.position += 1;
        Some(((header >> KIND_SHIFT) as u8, body))
    }

    /// Passes over a word of a record whose writer has died. False: the ring has no more.
    pub fn skip_word(&mut self, ring: &Ring) -> bool {
        let unread = ring.head.0.load(Relaxed).wrapping_sub(self.position);
        let has_more = (1..=MAX_WORDS as u64).contains(&unread);
        self.position += u64::from(has_more);
        has_more
    }

    /// Gives the writers the room of what has been read.
    pub fn release(&self, ring: &Ring) {
        ring.tail.0.store(self.position, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static RINGS: [Ring; 2] = [const {
        Ring {
            mask: AtomicU32::new(0),
            head: Position(AtomicU64::new(0)),
            tail: Position(AtomicU64::new(0)),
            words: [const { AtomicU64::new(0) }; MAX_WORDS],
        }
    }; 2];

    #[test]
    fn each_writers_records_arrive_whole_and_in_order_over_many_laps() {
        let ring = &RINGS[0];
        ring.set_size(4096);
        let write = |writer: u8| {
            for number in 0..5000u64 {
                let length = 1 + number as u16 % 7;
                let mut room = loop {
                    match ring.reserve(length) {
                        Some(room) => break room,
                        None => std::thread::yield_now(),
                    }
                };
                room.extend((0..length).map(|_| number));
                room.commit(writer);
            }
        };
        std::thread::scope(|scope| {
            for writer in 0..4 {
                scope.spawn(move || write(writer));
            }
            let mut reader = RingReader::default();
            let mut body = [0; 1 << 16];
            let mut expected = [0u64; 4];
            while expected != [5000; 4] {
                if let Some((writer, words)) = reader.next(ring, &mut body) {
                    let number = &mut expected[usize::from(writer)];
                    assert_eq!(words, vec![*number; 1 + *number as usize % 7]);
                    *number += 1;
                } else {
                    reader.release(ring);
                    std::thread::yield_now();
                }
            }
        });
    }

    #[test]
    fn what_follows_a_dead_writers_record_can_be_reached() {
        let ring = &RINGS[1];
        ring.set_size(4096);
        ring.reserve(3).unwrap().extend([1, 2]);
        let mut room = ring.reserve(1).unwrap();
        room.extend([7]);
        room.commit(9);
        let mut reader = RingReader::default();
        let mut body = [0; 1 << 16];
        for _ in 0..4 {
            assert_eq!(reader.next(ring, &mut body), None);
            assert!(reader.skip_word(ring));
        }
        assert_eq!(reader.next(ring, &mut body), Some((9, &[7][..])));
        assert!(!reader.skip_word(ring));
    }
}
