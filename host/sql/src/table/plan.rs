//! How a table is to be read, and what SQLite is told that it costs.

use super::condition::{Comparison, Condition, Relation};
use rusqlite::{
    Result,
    vtab::{IndexConstraintOp, IndexInfo},
};
use tracehost_tables::{Description, Spread, Used};

/// Every table claims to have this many rows. SQLite then orders a join by how much each comparison narrows, and else
/// by [`cost_of_a_row`].
const CLAIMED_ROWS: f64 = 1e6;

/// A column that rows are sorted by.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub column: usize,
    pub is_descending: bool,
}

pub(super) struct Plan {
    pub used: Used,
    /// Those with a value that stands in the statement.
    pub constants: Vec<Condition>,
    /// Those whose values come with each scan, in their order.
    pub comparisons: Vec<Comparison>,
    /// The columns that rows are sorted by, and then the others that are used. Empty if any order will do.
    pub order: Vec<Term>,
}

fn relation(operator: IndexConstraintOp) -> Option<Relation> {
    use IndexConstraintOp::*;
    match operator {
        SQLITE_INDEX_CONSTRAINT_EQ => Some(Relation::Equal),
        SQLITE_INDEX_CONSTRAINT_GT | SQLITE_INDEX_CONSTRAINT_GE => Some(Relation::Above),
        SQLITE_INDEX_CONSTRAINT_LT | SQLITE_INDEX_CONSTRAINT_LE => Some(Relation::Below),
        _ => None,
    }
}

/// By how much a value of a column divides the rows.
fn narrowing(spread: Spread) -> f64 {
    match spread {
        Spread::Single => 1.01,
        Spread::Few => 2.0,
        Spread::Many => 100.0,
        Spread::Unique => CLAIMED_ROWS,
    }
}

/// A look-up needs a copy of the table, so the smaller of two should be the one that is looked up in.
fn cost_of_a_row(size: usize) -> f64 {
    (size as f64 + 2.0).log2().powi(2)
}

impl Plan {
    /// `size` is about how many rows the table has.
    pub fn choose(table: &Description, size: usize, info: &mut IndexInfo) -> Result<Self> {
        let mut plan =
            Self { used: Used(info.col_used()), constants: Vec::new(), comparisons: Vec::new(), order: Vec::new() };
        for (position, comparison) in usable_comparisons(table, info)? {
            if let Some(value) = info.rhs_value(position)? {
                plan.constants.push(comparison.with(value));
            } else {
                plan.comparisons.push(comparison);
                info.constraint_usage(position).set_argv_index(plan.comparisons.len() as i32);
            }
        }
        let mut rows = CLAIMED_ROWS;
        for constant in &plan.constants {
            rows /= narrowing(table.columns[constant.column].spread).min(4.0);
        }
        if plan.comparisons.is_empty() {
            plan.order = order_of_groups(table, plan.used, info).unwrap_or_default();
            info.set_order_by_consumed(!plan.order.is_empty());
            info.set_estimated_cost(rows * cost_of_a_row(usize::MAX));
        } else {
            rows = (rows / plan.narrowing(table)).max(1.0);
            info.set_estimated_cost(rows * cost_of_a_row(size));
        }
        info.set_estimated_rows(rows as i64);
        Ok(plan)
    }

    fn compares(&self, column: usize, relation: Relation) -> bool {
        self.comparisons.iter().any(|other| other.column == column && other.relation == relation)
    }

    fn has_both_bounds(&self, column: usize) -> bool {
        self.compares(column, Relation::Above) && self.compares(column, Relation::Below)
    }

    /// What an index is sorted by: the columns that equal a value, and then one that lies in a range.
    pub fn keys(&self) -> Vec<usize> {
        let mut keys = Vec::new();
        for comparison in &self.comparisons {
            if comparison.relation == Relation::Equal && !keys.contains(&comparison.column) {
                keys.push(comparison.column);
            }
        }
        let ranged = self.comparisons.iter().map(|comparison| comparison.column).filter(|at| !keys.contains(at));
        let best = ranged.max_by_key(|column| self.has_both_bounds(*column));
        keys.extend(best);
        keys
    }

    fn narrowing(&self, table: &Description) -> f64 {
        let of_key = |column: usize| {
            if self.compares(column, Relation::Equal) {
                narrowing(table.columns[column].spread)
            } else if self.has_both_bounds(column) {
                1000.0
            } else {
                2.0
            }
        };
        self.keys().into_iter().map(of_key).product()
    }
}

/// Each with its position among SQLite's constraints.
fn usable_comparisons(table: &Description, info: &IndexInfo) -> Result<Vec<(usize, Comparison)>> {
    let mut usable = Vec::new();
    for (position, constraint) in info.constraints().enumerate() {
        // A negative one is the rowid.
        let Ok(column) = usize::try_from(constraint.column()) else { continue };
        let Some(relation) = relation(constraint.operator()) else { continue };
        let comparison = Comparison { column, kind: table.columns[column].kind, relation };
        // `IN` would scan once for each of its values.
        if constraint.is_usable()
            && comparison.is_useful()
            && !info.is_in_constraint(position)?
            && info.collation(position)?.eq_ignore_ascii_case("BINARY")
        {
            usable.push((position, comparison));
        }
    }
    Ok(usable)
}

/// None unless SQLite wants an order, and few rows differ in the columns that are used.
///
/// It wants `GROUP BY name ORDER BY count(*) DESC` by descending name.
fn order_of_groups(table: &Description, used: Used, info: &IndexInfo) -> Option<Vec<Term>> {
    let mut order = Vec::new();
    for term in info.order_bys() {
        order.push(Term { column: usize::try_from(term.column()).ok()?, is_descending: term.is_order_by_desc() });
    }
    if order.is_empty() {
        return None;
    }
    for column in 0..table.columns.len() {
        if used.has(column) && order.iter().all(|term| term.column != column) {
            order.push(Term { column, is_descending: false });
        }
    }
    order.iter().all(|term| table.columns[term.column].spread != Spread::Unique).then_some(order)
}
