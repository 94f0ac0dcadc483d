//! `percentile(VALUE, PERCENT)` and `median(VALUE)`. They interpolate, as those of SQLite's shell, Perfetto and Spark do.

use super::{PURE, number};
use crate::session::{Memory, Session, failure};
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
    types::ValueRef,
};
use std::collections::VecDeque;

struct Percentile(Session);

struct Values {
    /// A window's frame loses them in the order in which they came.
    numbers: VecDeque<f64>,
    percent: f64,
    memory: Memory,
}

fn percent(context: &Context) -> Result<f64> {
    if context.len() == 1 {
        return Ok(50.0);
    }
    match number(context, 1) {
        Some(percent) if (0.0..=100.0).contains(&percent) => Ok(percent),
        _ => Err(failure("the second argument of percentile() must be a number from 0 to 100")),
    }
}

fn interpolate(mut numbers: Vec<f64>, percent: f64) -> Option<f64> {
    let rank = percent * numbers.len().checked_sub(1)? as f64 / 100.0;
    let (_, &mut lower, above) = numbers.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let upper = above.iter().copied().reduce(f64::min).unwrap_or(lower);
    Some(if rank.fract() == 0.0 { lower } else { lower + (upper - lower) * rank.fract() })
}

impl Aggregate<Values, Option<f64>> for Percentile {
    fn init(&self, context: &mut Context) -> Result<Values> {
        let Self(session) = self;
        Ok(Values { numbers: VecDeque::new(), percent: percent(context)?, memory: session.memory() })
    }

    fn step(&self, context: &mut Context, values: &mut Values) -> Result<()> {
        if percent(context)? != values.percent {
            return Err(failure("the second argument of percentile() must be the same for all rows"));
        }
        if context.get_raw(0) == ValueRef::Null {
            return Ok(());
        }
        let value = number(context, 0).ok_or_else(|| failure("a percentile can be taken only of numbers"))?;
        values.numbers.push_back(value);
        values.memory.grow_to(values.numbers.capacity() * size_of::<f64>())
    }

    fn finalize(&self, _: &mut Context, values: Option<Values>) -> Result<Option<f64>> {
        Ok(values.and_then(|values| interpolate(values.numbers.into(), values.percent)))
    }
}

impl WindowAggregate<Values, Option<f64>> for Percentile {
    fn value(&self, values: Option<&mut Values>) -> Result<Option<f64>> {
        Ok(values.and_then(|values| interpolate(values.numbers.clone().into(), values.percent)))
    }

    fn inverse(&self, context: &mut Context, values: &mut Values) -> Result<()> {
        if context.get_raw(0) != ValueRef::Null {
            values.numbers.pop_front();
        }
        Ok(())
    }
}

pub(super) fn register(connection: &Connection, session: &Session) -> Result<()> {
    connection.create_window_function("percentile", 2, PURE, Percentile(session.clone()))?;
    connection.create_window_function("median", 1, PURE, Percentile(session.clone()))
}
