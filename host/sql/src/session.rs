//! What the tables and functions of one query share: its limits, and the way to stop it.

use crate::MEMORY_HELD;
use rusqlite::{Error, Result};
use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};
use tracehost_tables::{Batch, Table, Tables, Used};
use tracehost_view::ReadAhead;

/// An error of the query, in these words.
pub(crate) fn failure(cause: impl Display) -> Error {
    Error::ModuleError(cause.to_string())
}

pub(crate) fn out_of_memory(limit: usize) -> String {
    format!("it needs more than its limit of {} MiB of memory", limit >> 20)
}

#[derive(Clone)]
pub(crate) struct Session {
    pub tables: Tables,
    pub max_memory: usize,
    pub is_cancelled: Arc<AtomicBool>,
}

/// One reading of a table, which another thread keeps ahead of.
pub(crate) struct Scan {
    batches: ReadAhead<Option<Box<dyn Batch>>>,
    is_cancelled: Arc<AtomicBool>,
}

impl Scan {
    pub fn next_batch(&mut self) -> Result<Option<Box<dyn Batch>>> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(failure("interrupted"));
        }
        self.batches.next_batch().map_err(failure)
    }
}

impl Session {
    pub fn scan(&self, table: &dyn Table, used: Used) -> Result<Scan> {
        let batches = table.open(self.tables.context(), used).map_err(failure)?;
        let batches = ReadAhead::new(batches).map_err(failure)?;
        Ok(Scan { batches, is_cancelled: self.is_cancelled.clone() })
    }

    /// None yet.
    pub fn memory(&self) -> Memory {
        Memory { bytes: 0, limit: self.max_memory }
    }
}

/// Memory that counts toward the limit for as long as this lives.
pub(crate) struct Memory {
    bytes: usize,
    limit: usize,
}

impl Memory {
    /// Says how much it is now.
    #[inline]
    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        let more = bytes - self.bytes;
        self.bytes = bytes;
        if MEMORY_HELD.fetch_add(more, Ordering::Relaxed) + more > self.limit {
            return Err(failure(out_of_memory(self.limit)));
        }
        Ok(())
    }

    pub fn grow_by(&mut self, bytes: usize) -> Result<()> {
        self.grow_to(self.bytes + bytes)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        MEMORY_HELD.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
