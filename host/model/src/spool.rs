//! Lists of rows that may be larger than memory.

use crate::read_at;
use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, Seek, Write},
    ops::Range,
    sync::Arc,
};

const BLOCK_BYTES: usize = 4 << 20;
const READ_ROWS: usize = 2048;

pub(crate) fn spill_failure(error: &io::Error) -> String {
    format!("cannot write a temporary file in {}: {error}", std::env::temp_dir().display())
}

/// A row of a [`Spool`].
pub trait Row: bytemuck::Pod + Send + Sync {
    /// What rows are ordered by.
    fn order(&self) -> (u64, u64);
}

/// Rows in the order that they were pushed. Each full block moves to a temporary file.
#[derive(Debug)]
pub struct Spool<T> {
    tail: Vec<T>,
    file: Option<Arc<File>>,
    blocks: usize,
    failure: Option<String>,
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self { tail: Vec::new(), file: None, blocks: 0, failure: None }
    }
}

impl<T: Row> Spool<T> {
    const BLOCK: usize = BLOCK_BYTES / size_of::<T>();

    /// Adds a row. A failure to write is reported by the next read.
    #[inline]
    pub fn push(&mut self, row: T) {
        self.tail.push(row);
        if self.tail.len() == Self::BLOCK {
            if let Err(error) = self.spill() {
                self.failure = Some(spill_failure(&error));
            }
            self.tail.clear();
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut file: &File = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        file.seek(io::SeekFrom::End(0))?;
        file.write_all(bytemuck::cast_slice(&self.tail))?;
        self.blocks += 1;
        Ok(())
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.blocks * Self::BLOCK + self.tail.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.blocks == 0 && self.tail.is_empty()
    }

    /// Shows every row to `visit`, in the order pushed.
    pub fn for_each(&self, mut visit: impl FnMut(&T)) -> io::Result<()> {
        self.for_each_block(|rows| rows.iter().for_each(&mut visit))
    }

    /// The same, a few thousand rows at a time.
    pub fn for_each_block(&self, mut visit: impl FnMut(&[T])) -> io::Result<()> {
        self.check()?;
        let mut stretch = Stretch::on_disk(self.file.clone(), 0, self.blocks * Self::BLOCK);
        while stretch.peek()?.is_some() {
            visit(&stretch.rows);
            stretch.at = stretch.rows.len();
        }
        self.tail.chunks(READ_ROWS).for_each(visit);
        Ok(())
    }

    fn check(&self) -> io::Result<()> {
        match &self.failure {
            Some(failure) => Err(io::Error::other(failure.clone())),
            None => Ok(()),
        }
    }

    /// As [`Spool::read`], without the rows at the positions `left_out`.
    pub fn read_without(&self, ordered: bool, left_out: &[Range<usize>]) -> io::Result<SpoolReader<T>> {
        if left_out.iter().all(Range::is_empty) {
            return self.read(ordered);
        }
        let (mut kept, mut position) = (Self::default(), 0);
        self.for_each(|row| {
            if !left_out.iter().any(|range| range.contains(&position)) {
                kept.push(*row);
            }
            position += 1;
        })?;
        kept.read(ordered)
    }

    /// Reads the rows: by [`Row::order`] if `ordered`, ties in the order pushed.
    pub fn read(&self, ordered: bool) -> io::Result<SpoolReader<T>> {
        self.check()?;
        let mut tail = self.tail.clone();
        let mut runs = Vec::new();
        if !ordered {
            runs.push(Stretch::on_disk(self.file.clone(), 0, self.blocks * Self::BLOCK));
        } else if let Some(file) = &self.file {
            let sorted = Arc::new(tempfile::tempfile()?);
            let mut block = vec![T::zeroed(); Self::BLOCK];
            for index in 0..self.blocks {
                read_rows(file, index * Self::BLOCK, &mut block)?;
                block.sort_by_key(T::order);
                (&*sorted).write_all(bytemuck::cast_slice(&block))?;
                runs.push(Stretch::on_disk(Some(sorted.clone()), index * Self::BLOCK, Self::BLOCK));
            }
        }
        if ordered {
            tail.sort_by_key(T::order);
        }
        runs.push(Stretch { file: None, next: 0, left: 0, rows: tail, at: 0 });
        let mut waiting = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            if let Some(row) = run.peek()? {
                waiting.push(Reverse((if ordered { row.order() } else { (0, 0) }, index)));
            }
        }
        Ok(SpoolReader { runs, waiting, ordered })
    }
}

fn read_rows<T: Row>(file: &File, first: usize, rows: &mut [T]) -> io::Result<()> {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(rows);
    match read_at(file, (first * size_of::<T>()) as u64, bytes)? == bytes.len() {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

struct Stretch<T> {
    file: Option<Arc<File>>,
    next: usize,
    left: usize,
    rows: Vec<T>,
    at: usize,
}

impl<T: Row> Stretch<T> {
    fn on_disk(file: Option<Arc<File>>, first: usize, count: usize) -> Self {
        Self { file, next: first, left: count, rows: Vec::new(), at: 0 }
    }

    #[inline]
    fn peek(&mut self) -> io::Result<Option<&T>> {
        if self.at == self.rows.len()
            && let Some(file) = &self.file
        {
            let count = self.left.min(READ_ROWS);
            self.rows.resize(count, T::zeroed());
            read_rows(file, self.next, &mut self.rows)?;
            (self.next, self.left, self.at) = (self.next + count, self.left - count, 0);
        }
        Ok(self.rows.get(self.at))
    }
}

/// Reads a [`Spool`] without borrowing it.
pub struct SpoolReader<T> {
    runs: Vec<Stretch<T>>,
    waiting: BinaryHeap<Reverse<((u64, u64), usize)>>,
    ordered: bool,
}

impl<T: Row> SpoolReader<T> {
    /// The next row.
    #[inline]
    pub fn next_row(&mut self) -> io::Result<Option<T>> {
        let Some(&Reverse((_, index))) = self.waiting.peek() else { return Ok(None) };
        let run = &mut self.runs[index];
        let row = run.rows[run.at];
        run.at += 1;
        match run.peek()? {
            None => drop(self.waiting.pop()),
            Some(next) if self.ordered => {
                if let Some(mut top) = self.waiting.peek_mut() {
                    top.0.0 = next.order();
                }
            }
            Some(_) => {}
        }
        Ok(Some(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Row for [u64; 2] {
        fn order(&self) -> (u64, u64) {
            (self[0], 0)
        }
    }

    #[test]
    fn rows_that_spilled_come_back_whole_in_either_order() {
        let rows: Vec<[u64; 2]> = (0..600_000u64).map(|n| [n.wrapping_mul(2_654_435_761) % 1000, n]).collect();
        let mut spool = Spool::default();
        rows.iter().for_each(|row| spool.push(*row));
        assert_eq!(spool.blocks, 2);
        let read = |ordered| {
            let mut reader = spool.read(ordered).unwrap();
            std::iter::from_fn(|| reader.next_row().unwrap()).collect::<Vec<_>>()
        };
        assert!(read(false) == rows);
        let mut sorted = rows.clone();
        sorted.sort();
        assert!(read(true) == sorted);
    }
}
