//! Which events a profile's sample types are.

use tracehost_sdk::rows::{self, Unit};

/// A sample type's name and unit.
pub type SampleType<'a> = (&'a str, &'a str);

/// An event, and where its numbers are among a sample's values.
#[derive(Debug, PartialEq)]
pub struct Column {
    name: String,
    unit: Unit,
    /// What to multiply a value by, to get the unit.
    pub scale: u64,
    pub value: usize,
    /// The sample type that says how many samples the value is the sum of.
    pub count: Option<usize>,
}

fn unit(name: &str) -> (Unit, u64) {
    match name.to_ascii_lowercase().trim_end_matches('s') {
        "nanosecond" | "n" => (Unit::Nanoseconds, 1),
        "microsecond" | "u" => (Unit::Nanoseconds, 1000),
        "millisecond" | "m" => (Unit::Nanoseconds, 1_000_000),
        "second" | "sec" => (Unit::Nanoseconds, 1_000_000_000),
        "byte" => (Unit::Bytes, 1),
        "kilobyte" | "kb" => (Unit::Bytes, 1 << 10),
        "megabyte" | "mb" => (Unit::Bytes, 1 << 20),
        _ => (Unit::Count, 1),
    }
}

fn counts_samples((name, unit): SampleType) -> bool {
    let last_word = name.rsplit('_').next().unwrap_or(name);
    matches!(last_word, "samples" | "sample") && self::unit(unit).0 == Unit::Count
}

/// Whether a type counts the samples of the one after it. That one may itself be called `samples`.
fn counts_for(counter: SampleType, next: SampleType) -> bool {
    let is_named_for_it = counter.0 == next.0 || counter.0.strip_suffix("_samples") == Some(next.0);
    counts_samples(counter) && (is_named_for_it || !counts_samples(next))
}

/// The events, with the one that pprof would show first.
pub fn columns(types: &[SampleType], default: &str) -> Vec<Column> {
    let mut columns = Vec::new();
    for (index, (name, unit_name)) in types.iter().enumerate() {
        if types.get(index + 1).is_some_and(|next| counts_for(types[index], *next)) {
            continue;
        }
        let before = index.checked_sub(1).filter(|before| counts_for(types[*before], types[index]));
        let count = before.or(counts_samples(types[index]).then_some(index));
        let name = if count.is_some() { name.strip_suffix("_event").unwrap_or(name) } else { name };
        let (unit, scale) = unit(unit_name);
        columns.push(Column { name: name.into(), unit, scale, value: index, count });
    }
    let first = columns.iter().position(|column| types[column.value].0 == default);
    if let Some(first) = first.or(columns.len().checked_sub(1)) {
        columns[..=first].rotate_right(1);
    }
    columns
}

impl Column {
    /// Adds the event. One without counts of its own adds to the number of samples only if it `is_first`.
    pub fn add(&self, is_first: bool) -> u32 {
        let add = if is_first || self.count.is_some() { rows::add_event } else { rows::add_counted_event };
        add(&self.name, self.unit.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_of_samples_join_their_values_and_other_types_stand_alone() {
        let summary = |types: &[SampleType], default| -> Vec<_> {
            columns(types, default).into_iter().map(|column| (column.name, column.value, column.count)).collect()
        };
        assert_eq!(summary(&[("samples", "count"), ("cpu", "nanoseconds")], ""), [("cpu".into(), 1, Some(0))]);
        assert_eq!(summary(&[("samples", "count")], ""), [("samples".into(), 0, Some(0))]);
        assert_eq!(summary(&[("samples", "count"); 2], "samples"), [("samples".into(), 1, Some(0))]);
        let heap = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_space", "bytes")];
        assert_eq!(summary(&heap, "")[0], ("inuse_space".into(), 2, None));
        assert_eq!(summary(&heap, "alloc_space").iter().map(|column| column.1).collect::<Vec<_>>(), [1, 0, 2]);
    }
}
