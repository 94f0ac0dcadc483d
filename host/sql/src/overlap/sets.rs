//! Sets of intervals, and the aggregate that makes one.

use crate::session::{Memory, Session, failure};
use rusqlite::{
    Result,
    functions::{Aggregate, Context},
    types::{Null, ValueRef},
    vtab,
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tracehost_model::{StringId, Table};

/// What the blob that stands for a set starts with. Its number follows.
const HANDLE: &[u8] = b"intervals";

/// A label or a key. Equal texts have one id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Atom {
    Null,
    Integer(i64),
    /// Its bits.
    Real(u64),
    Text(StringId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Interval {
    pub key: Atom,
    pub start: i64,
    /// It is no part of it, unless the interval is a moment.
    pub end: i64,
    pub label: Atom,
}

pub(super) struct Set {
    /// Sorted, once it is whole.
    pub intervals: Vec<Interval>,
    pub has_keys: bool,
    memory: Memory,
}

#[derive(Default)]
struct Made {
    sets: Vec<Arc<Set>>,
    texts: Table<StringId, String>,
}

/// Those of one query.
pub(super) struct Sets {
    session: Session,
    made: Mutex<Made>,
}

impl Sets {
    pub fn new(session: &Session) -> Self {
        Self { session: session.clone(), made: Mutex::default() }
    }

    fn made(&self) -> MutexGuard<'_, Made> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn empty(&self) -> Set {
        Set { intervals: Vec::new(), has_keys: false, memory: self.session.memory() }
    }

    pub fn find(&self, handle: ValueRef) -> Option<Arc<Set>> {
        let number = handle.as_blob().ok()?.strip_prefix(HANDLE)?;
        self.made().sets.get(usize::from_le_bytes(number.try_into().ok()?)).cloned()
    }

    fn atom(&self, context: &Context, position: usize, memory: &mut Memory) -> Result<Atom> {
        if position >= context.len() {
            return Ok(Atom::Null);
        }
        Ok(match context.get_raw(position) {
            ValueRef::Null => Atom::Null,
            ValueRef::Integer(number) => Atom::Integer(number),
            // As a key, 1.0 equals 1.
            ValueRef::Real(number) if number as i64 as f64 == number => Atom::Integer(number as i64),
            ValueRef::Real(number) => Atom::Real(number.to_bits()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                let text = String::from_utf8_lossy(bytes);
                let texts = &mut self.made().texts;
                if texts.find(&*text).is_none() {
                    memory.grow_by(2 * (text.len() + size_of::<String>()))?;
                }
                Atom::Text(texts.intern(&*text))
            }
        })
    }

    pub fn set_result(&self, atom: Atom, context: &mut vtab::Context) -> Result<()> {
        match atom {
            Atom::Null => context.set_result(Null),
            Atom::Integer(number) => context.set_result(number),
            Atom::Real(bits) => context.set_result(f64::from_bits(bits)),
            Atom::Text(id) => context.set_result(self.made().texts[id].as_str()),
        }
    }
}

/// None if it is null.
fn nanoseconds(context: &Context, position: usize) -> Result<Option<i64>> {
    match context.get_raw(position) {
        ValueRef::Null => Ok(None),
        ValueRef::Integer(number) => Ok(Some(number)),
        ValueRef::Real(number) => Ok(Some(number.round() as i64)),
        _ => Err(failure("the first two arguments of intervals() must be numbers: a start and a duration")),
    }
}

pub(super) struct Collector(pub Arc<Sets>);

impl Aggregate<Set, Vec<u8>> for Collector {
    fn init(&self, context: &mut Context) -> Result<Set> {
        let Self(sets) = self;
        Ok(Set { has_keys: context.len() == 4, ..sets.empty() })
    }

    /// As in a join, a row whose start, duration or key is null meets no other.
    fn step(&self, context: &mut Context, set: &mut Set) -> Result<()> {
        let Self(sets) = self;
        let (Some(start), Some(duration)) = (nanoseconds(context, 0)?, nanoseconds(context, 1)?) else { return Ok(()) };
        if duration < 0 {
            return Err(failure("intervals() was given a negative duration"));
        }
        let label = sets.atom(context, 2, &mut set.memory)?;
        let key = sets.atom(context, 3, &mut set.memory)?;
        if set.has_keys && key == Atom::Null {
            return Ok(());
        }
        set.intervals.push(Interval { key, start, end: start.saturating_add(duration), label });
        set.memory.grow_by(size_of::<Interval>())
    }

    fn finalize(&self, _: &mut Context, set: Option<Set>) -> Result<Vec<u8>> {
        let Self(sets) = self;
        let mut set = set.unwrap_or_else(|| sets.empty());
        set.memory.grow_by(size_of::<Set>())?;
        set.intervals.sort_unstable();
        let made = &mut sets.made().sets;
        made.push(set.into());
        Ok([HANDLE, &(made.len() - 1).to_le_bytes()].concat())
    }
}
