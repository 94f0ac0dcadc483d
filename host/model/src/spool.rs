//! Lists of rows that may be larger than memory.
//!
//! Time order comes from an external merge sort. The first ordered read sorts each block and keeps the result, and
//! every ordered read merges those blocks. A block that was pushed in order is read where it lies.

use crate::read_at;
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fmt::Debug,
    fs::File,
    io::{self, Seek, Write},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

const ROWS_PER_READ: usize = 2048;

pub(crate) fn spill_failure(error: &io::Error) -> String {
    format!("cannot write a temporary file in {}: {error}", std::env::temp_dir().display())
}

/// A row of a [`Spool`].
pub trait Row: bytemuck::Pod + Send + Sync {
    /// What rows are ordered by: a time, and whatever breaks ties.
    type Key: Ord + Copy + Debug + Send + Sync;

    /// How much memory a spool of them takes. Rows that are never sorted do as well with much less.
    const BLOCK_BYTES: usize = 4 << 20;

    /// This row's key.
    fn key(&self) -> Self::Key;
}

/// The order in which rows are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By [`Row::key`], and ties in the order pushed.
    Time,
    /// The cheapest, which is the order pushed.
    Any,
}

/// Rows in the order that they were pushed. Each full block moves to a temporary file.
#[derive(Debug)]
pub struct Spool<T> {
    tail: Vec<T>,
    spilled: RowFile,
    failure: Option<String>,
    /// The positions at which parts end. No sorted block spans one, so a part can be left out of a read.
    part_ends: Vec<usize>,
    sorted: Mutex<Sorted<T>>,
}

/// A temporary file of rows, which is made when the first are written.
#[derive(Debug, Default)]
struct RowFile {
    file: Option<Arc<File>>,
    rows: usize,
}

/// The rows that have been sorted so far.
#[derive(Debug)]
struct Sorted<T> {
    blocks: Vec<SortedBlock<T>>,
    file: RowFile,
}

#[derive(Debug)]
struct SortedBlock<T> {
    /// Where its rows are in the order pushed.
    positions: Range<usize>,
    rows: Stored<T>,
}

/// Some rows that lie one after another.
#[derive(Debug, Clone)]
enum Stored<T> {
    Memory(Arc<[T]>),
    Disk { file: Arc<File>, rows: Range<usize> },
}

impl RowFile {
    fn append<T: Row>(&mut self, rows: &[T]) -> io::Result<Stored<T>> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        let mut writer: &File = file;
        writer.seek(io::SeekFrom::Start((self.rows * size_of::<T>()) as u64))?;
        writer.write_all(bytemuck::cast_slice(rows))?;
        let first = self.rows;
        self.rows += rows.len();
        Ok(Stored::Disk { file: file.clone(), rows: first..self.rows })
    }
}

impl<T: Row> Stored<T> {
    /// Fills `buffer` with up to `most` rows, after the first `skipped`.
    fn load(&self, skipped: usize, most: usize, buffer: &mut Vec<T>) -> io::Result<()> {
        match self {
            Self::Memory(rows) => {
                let rest = &rows[skipped..];
                buffer.clear();
                buffer.extend_from_slice(&rest[..rest.len().min(most)]);
            }
            Self::Disk { file, rows } => {
                buffer.resize((rows.len() - skipped).min(most), T::zeroed());
                let bytes: &mut [u8] = bytemuck::cast_slice_mut(buffer);
                let offset = (rows.start + skipped) * size_of::<T>();
                if read_at(file, offset as u64, bytes)? < bytes.len() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
        }
        Ok(())
    }
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self {
            tail: Vec::new(),
            spilled: RowFile::default(),
            failure: None,
            part_ends: Vec::new(),
            sorted: Mutex::new(Sorted { blocks: Vec::new(), file: RowFile::default() }),
        }
    }
}

impl<T: Row> Spool<T> {
    const BLOCK_ROWS: usize = T::BLOCK_BYTES / size_of::<T>();

    /// Adds a row. A failure to write is reported by the next read.
    #[inline]
    pub fn push(&mut self, row: T) {
        self.tail.push(row);
        if self.tail.len() == Self::BLOCK_ROWS {
            self.spill();
        }
    }

    #[cold]
    fn spill(&mut self) {
        if let Err(error) = self.spilled.append(&self.tail) {
            self.failure = Some(spill_failure(&error));
        }
        self.tail.clear();
    }

    /// Frees the memory of a spool that is on disk for the most part, once few or no more rows will come.
    pub fn shrink(&mut self) {
        if self.spilled.rows > 0 {
            self.spill();
            self.tail = Vec::new();
        }
    }

    /// Ends a part, and gives the positions of the rows that were pushed since the last one ended.
    pub fn end_part(&mut self) -> Range<usize> {
        let start = self.part_ends.last().copied().unwrap_or(0);
        let end = self.len().max(start);
        if start < end {
            self.part_ends.push(end);
        }
        start..end
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.spilled.rows + self.tail.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Shows every row to `visit`, in the order pushed.
    pub fn for_each(&self, mut visit: impl FnMut(&T)) -> io::Result<()> {
        self.for_each_block(|rows| rows.iter().for_each(&mut visit))
    }

    /// The same, a few thousand rows at a time.
    pub fn for_each_block(&self, visit: impl FnMut(&[T])) -> io::Result<()> {
        self.for_each_block_without(&[], visit)
    }

    /// The same for all rows but those at the positions `left_out`.
    pub fn for_each_block_without(&self, left_out: &[Range<usize>], mut visit: impl FnMut(&[T])) -> io::Result<()> {
        self.check()?;
        for kept in subtract(0..self.len(), left_out) {
            if let Some(stored) = self.on_disk(kept.clone()) {
                let mut cursor = Cursor::new(stored);
                while cursor.refill()? {
                    visit(&cursor.buffer);
                }
            }
            for rows in self.in_tail(kept).chunks(ROWS_PER_READ) {
                visit(rows);
            }
        }
        Ok(())
    }

    /// Up to `most` of the rows at `positions`, in short runs that are spread evenly over them.
    pub fn spread(&self, positions: Range<usize>, most: usize) -> io::Result<Vec<T>> {
        const RUN: usize = 16;
        self.check()?;
        let stride = RUN * positions.len().div_ceil(most).max(1);
        let mut rows = Vec::new();
        let mut buffer = Vec::new();
        for start in positions.clone().step_by(stride) {
            let run = start..positions.end.min(start + RUN);
            if let Some(stored) = self.on_disk(run.clone()) {
                stored.load(0, RUN, &mut buffer)?;
                rows.extend_from_slice(&buffer);
            }
            rows.extend_from_slice(self.in_tail(run));
        }
        Ok(rows)
    }

    fn check(&self) -> io::Result<()> {
        match &self.failure {
            Some(failure) => Err(io::Error::other(failure.clone())),
            None => Ok(()),
        }
    }

    /// Those of the rows at `positions` that have spilled.
    fn on_disk(&self, positions: Range<usize>) -> Option<Stored<T>> {
        let rows = positions.start..positions.end.min(self.spilled.rows);
        if rows.is_empty() {
            return None;
        }
        let file = self.spilled.file.clone()?;
        Some(Stored::Disk { file, rows })
    }

    /// Those of the rows at `positions` that have not.
    fn in_tail(&self, positions: Range<usize>) -> &[T] {
        let first = self.spilled.rows;
        &self.tail[positions.start.saturating_sub(first)..positions.end.saturating_sub(first)]
    }

    /// Reads all rows.
    pub fn read(&self, order: Order) -> io::Result<SpoolReader<T>> {
        self.read_without(order, &[])
    }

    /// Reads all rows but those at the positions `left_out`.
    pub fn read_without(&self, order: Order, left_out: &[Range<usize>]) -> io::Result<SpoolReader<T>> {
        self.check()?;
        let pieces = match order {
            Order::Time => self.sorted_pieces(left_out)?,
            Order::Any => self.unsorted_pieces(left_out),
        };
        SpoolReader::new(pieces, order)
    }

    fn unsorted_pieces(&self, left_out: &[Range<usize>]) -> Vec<Stored<T>> {
        let mut pieces = Vec::new();
        for kept in subtract(0..self.len(), left_out) {
            pieces.extend(self.on_disk(kept.clone()));
            pieces.push(Stored::Memory(self.in_tail(kept).into()));
        }
        pieces
    }

    fn sorted_pieces(&self, left_out: &[Range<usize>]) -> io::Result<Vec<Stored<T>>> {
        let mut sorted = self.sorted.lock().unwrap_or_else(PoisonError::into_inner);
        let Sorted { blocks, file } = &mut *sorted;
        let mut start = blocks.last().map_or(0, |block| block.positions.end);
        while start < self.len() {
            let end = self.end_of_block(start);
            blocks.push(SortedBlock { positions: start..end, rows: self.sort(start..end, file)? });
            start = end;
        }
        let mut pieces = Vec::new();
        for block in blocks {
            for kept in subtract(block.positions.clone(), left_out) {
                pieces.push(if kept == block.positions { block.rows.clone() } else { self.sort(kept, file)? });
            }
        }
        Ok(pieces)
    }

    fn end_of_block(&self, start: usize) -> usize {
        let next_part = self.part_ends.partition_point(|end| *end <= start);
        let end_of_part = self.part_ends.get(next_part).copied().unwrap_or(self.len());
        let end_of_medium = if start < self.spilled.rows { self.spilled.rows } else { self.len() };
        end_of_part.min(end_of_medium).min(start + Self::BLOCK_ROWS)
    }

    /// `positions` are all on disk or all in memory.
    fn sort(&self, positions: Range<usize>, file: &mut RowFile) -> io::Result<Stored<T>> {
        let Some(stored) = self.on_disk(positions.clone()) else {
            let mut rows: Arc<[T]> = self.in_tail(positions).into();
            Arc::make_mut(&mut rows).sort_by_key(T::key);
            return Ok(Stored::Memory(rows));
        };
        let mut rows = Vec::new();
        stored.load(0, positions.len(), &mut rows)?;
        if rows.is_sorted_by_key(T::key) {
            return Ok(stored);
        }
        rows.sort_by_key(T::key);
        file.append(&rows).map_err(|error| io::Error::other(spill_failure(&error)))
    }
}

/// The parts of `whole` that lie in none of `holes`, in order.
fn subtract(whole: Range<usize>, holes: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut holes: Vec<_> = holes.iter().filter(|hole| !hole.is_empty() && hole.start < whole.end).collect();
    holes.sort_by_key(|hole| hole.start);
    let mut kept = Vec::new();
    let mut start = whole.start;
    for hole in holes {
        if start < hole.start {
            kept.push(start..hole.start);
        }
        start = start.max(hole.end);
    }
    if start < whole.end {
        kept.push(start..whole.end);
    }
    kept
}

/// Reads [`Stored`] rows through a small buffer.
struct Cursor<T> {
    stored: Stored<T>,
    loaded: usize,
    buffer: Vec<T>,
    /// The position in `buffer` of the next row.
    next: usize,
}

impl<T: Row> Cursor<T> {
    fn new(stored: Stored<T>) -> Self {
        Self { stored, loaded: 0, buffer: Vec::new(), next: 0 }
    }

    /// False if there are no more rows.
    fn refill(&mut self) -> io::Result<bool> {
        self.stored.load(self.loaded, ROWS_PER_READ, &mut self.buffer)?;
        self.loaded += self.buffer.len();
        self.next = 0;
        Ok(!self.buffer.is_empty())
    }

    #[inline]
    fn peek(&mut self) -> io::Result<Option<&T>> {
        if self.next == self.buffer.len() {
            self.refill()?;
        }
        Ok(self.buffer.get(self.next))
    }
}

/// A cursor that has more rows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pending<K> {
    /// That of its next row. None in a read of any order, which takes one cursor after another.
    key: Option<K>,
    cursor: usize,
}

/// Reads a [`Spool`] without borrowing it.
pub struct SpoolReader<T: Row> {
    cursors: Vec<Cursor<T>>,
    pending: BinaryHeap<Reverse<Pending<T::Key>>>,
    order: Order,
}

impl<T: Row> SpoolReader<T> {
    fn new(pieces: Vec<Stored<T>>, order: Order) -> io::Result<Self> {
        let mut cursors: Vec<Cursor<T>> = pieces.into_iter().map(Cursor::new).collect();
        let mut pending = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            if let Some(row) = cursor.peek()? {
                let key = (order == Order::Time).then(|| row.key());
                pending.push(Reverse(Pending { key, cursor: index }));
            }
        }
        Ok(Self { cursors, pending, order })
    }

    /// Gives rows to `take` until it wants no more. Those of one buffer follow each other without a look at the heap.
    #[inline]
    pub fn take_rows_while(&mut self, mut take: impl FnMut(T) -> io::Result<bool>) -> io::Result<()> {
        loop {
            if let Some(Reverse(first)) = self.pending.peek()
                && (self.order == Order::Any || self.pending.len() == 1)
            {
                // The buffer's last row is left to `next_row`, which moves on to the next buffer.
                let Cursor { buffer, next, .. } = &mut self.cursors[first.cursor];
                for row in buffer.get(*next..buffer.len().saturating_sub(1)).unwrap_or_default() {
                    *next += 1;
                    if !take(*row)? {
                        return Ok(());
                    }
                }
            }
            if !self.next_row()?.map_or(Ok(false), &mut take)? {
                return Ok(());
            }
        }
    }

    /// The next row.
    #[inline]
    pub fn next_row(&mut self) -> io::Result<Option<T>> {
        let Some(mut top) = self.pending.peek_mut() else { return Ok(None) };
        let Reverse(first) = &*top;
        let cursor = &mut self.cursors[first.cursor];
        let Some(&row) = cursor.peek()? else { return Ok(None) };
        cursor.next += 1;
        match cursor.peek()? {
            None => {
                PeekMut::pop(top);
            }
            Some(next) if self.order == Order::Time => {
                let Reverse(first) = &mut *top;
                first.key = Some(next.key());
            }
            Some(_) => {}
        }
        Ok(Some(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A key, and the row's position.
    type Pair = [u64; 2];

    impl Row for Pair {
        type Key = u64;

        fn key(&self) -> u64 {
            self[0]
        }
    }

    fn shuffled(positions: Range<u64>) -> Vec<Pair> {
        positions.map(|position| [position.wrapping_mul(2_654_435_761) % 1000, position]).collect()
    }

    fn push_all(spool: &mut Spool<Pair>, rows: &[Pair]) -> Range<usize> {
        for row in rows {
            spool.push(*row);
        }
        spool.end_part()
    }

    fn read(spool: &Spool<Pair>, order: Order, left_out: &[Range<usize>]) -> Vec<Pair> {
        let mut reader = spool.read_without(order, left_out).unwrap();
        std::iter::from_fn(|| reader.next_row().unwrap()).collect()
    }

    fn sorted(mut rows: Vec<Pair>) -> Vec<Pair> {
        rows.sort();
        rows
    }

    fn rows_copied(spool: &Spool<Pair>) -> usize {
        spool.sorted.lock().unwrap().file.rows
    }

    #[test]
    fn rows_that_spilled_come_back_whole_in_either_order() {
        let rows = shuffled(0..600_000);
        let mut spool = Spool::default();
        push_all(&mut spool, &rows);
        assert!(spool.spilled.rows > 0);
        assert!(read(&spool, Order::Any, &[]) == rows);
        assert!(read(&spool, Order::Time, &[]) == sorted(rows));
    }

    #[test]
    fn a_spool_that_was_shrunk_still_takes_rows() {
        let rows = shuffled(0..600_000);
        let mut spool = Spool::default();
        for (position, row) in rows.iter().enumerate() {
            spool.push(*row);
            if position == 400_000 {
                spool.shrink();
                assert_eq!(spool.tail.capacity(), 0);
            }
        }
        assert!(read(&spool, Order::Any, &[]) == rows);
        assert!(read(&spool, Order::Time, &[]) == sorted(rows));
    }

    #[test]
    fn each_row_is_sorted_once_whatever_parts_are_left_out() {
        let first = shuffled(0..300_000);
        let second = shuffled(300_000..600_000);
        let mut spool = Spool::default();
        let first_part = push_all(&mut spool, &first);
        assert!(read(&spool, Order::Time, &[]) == sorted(first.clone()));
        let second_part = push_all(&mut spool, &second);
        assert!(read(&spool, Order::Time, &[second_part]) == sorted(first));
        let copied = rows_copied(&spool);
        assert!(copied <= spool.spilled.rows);
        assert!(read(&spool, Order::Any, std::slice::from_ref(&first_part)) == second);
        assert!(read(&spool, Order::Time, &[first_part]) == sorted(second));
        assert_eq!(rows_copied(&spool), copied);
    }

    #[test]
    fn rows_that_were_pushed_in_order_are_not_copied() {
        let rows = sorted(shuffled(0..600_000));
        let mut spool = Spool::default();
        push_all(&mut spool, &rows);
        assert!(read(&spool, Order::Time, &[]) == rows);
        assert_eq!(rows_copied(&spool), 0);
    }

    #[test]
    fn any_positions_can_be_left_out() {
        let mut spool = Spool::default();
        push_all(&mut spool, &[[4, 0], [3, 1], [2, 2], [1, 3], [0, 4]]);
        assert_eq!(read(&spool, Order::Time, &[3..4, 1..2]), [[0, 4], [2, 2], [4, 0]]);
    }
}
