//! Which events a profile's sample types are.

use super::heap::{self, Sampling};
use tracehost_sdk::rows::{self, EventDescription, EventKind, EventRole, Unit};

/// A sample type's name and unit.
#[derive(Clone, Copy)]
pub struct SampleType<'a> {
    pub name: &'a str,
    pub unit: &'a str,
}

/// An event, and where its numbers are among a sample's values.
#[derive(Debug, PartialEq)]
pub struct Column {
    name: String,
    pub unit: Unit,
    /// What to multiply a value by, to get the unit.
    pub scale: f64,
    pub value: usize,
    /// The sample type that says how many samples the value is the sum of.
    pub count: Option<usize>,
}

impl Column {
    pub fn is_of_heap(&self) -> bool {
        heap::is_heap_type(&self.name, self.unit)
    }
}

/// A unit of pprof's, as so many of one of ours.
struct Scaled {
    unit: Unit,
    scale: f64,
}

fn scaled(name: &str) -> Scaled {
    let name = name.to_lowercase();
    // As in pprof, a longer name may be a plural.
    let name = if name.chars().count() > 2 { name.strip_suffix('s').unwrap_or(&name) } else { &name };
    let time = |scale| Scaled { unit: Unit::Nanoseconds, scale };
    let memory = |power| Scaled { unit: Unit::Bytes, scale: 1024f64.powi(power) };
    match name {
        "ns" | "nanosecond" => time(1.0),
        "us" | "\u{3bc}s" | "microsecond" => time(1e3),
        "ms" | "millisecond" => time(1e6),
        "s" | "sec" | "second" => time(1e9),
        "min" | "minute" => time(60e9),
        "hr" | "hour" => time(3600e9),
        "b" | "byte" => memory(0),
        "kb" | "kbyte" | "kilobyte" => memory(1),
        "mb" | "mbyte" | "megabyte" => memory(2),
        "gb" | "gbyte" | "gigabyte" => memory(3),
        "tb" | "tbyte" | "terabyte" => memory(4),
        "pb" | "pbyte" | "petabyte" => memory(5),
        "millionth" => Scaled { unit: Unit::Count, scale: 1e-6 },
        _ => Scaled { unit: Unit::Count, scale: 1.0 },
    }
}

impl SampleType<'_> {
    fn counts_samples(self) -> bool {
        let last_word = self.name.rsplit('_').next().unwrap_or(self.name);
        matches!(last_word, "samples" | "sample") && scaled(self.unit).unit == Unit::Count
    }

    /// Whether it counts the samples of the type after it. That one may itself be called `samples`.
    fn counts_for(self, next: Self) -> bool {
        let is_named_for_it = self.name == next.name || self.name.strip_suffix("_samples") == Some(next.name);
        self.counts_samples() && (is_named_for_it || !next.counts_samples())
    }
}

/// The events, with the one that pprof would show first.
pub fn columns(types: &[SampleType], default: &str) -> Vec<Column> {
    let mut columns = Vec::new();
    for (index, own) in types.iter().enumerate() {
        if types.get(index + 1).is_some_and(|next| own.counts_for(*next)) {
            continue;
        }
        let before = index.checked_sub(1).filter(|before| types[*before].counts_for(*own));
        let count = before.or(own.counts_samples().then_some(index));
        let name = if count.is_some() { own.name.strip_suffix("_event").unwrap_or(own.name) } else { own.name };
        let Scaled { unit, scale } = scaled(own.unit);
        columns.push(Column { name: name.into(), unit, scale, value: index, count });
    }
    let first = columns.iter().position(|column| types[column.value].name == default);
    if let Some(first) = first.or(columns.len().checked_sub(1)) {
        columns[..=first].rotate_right(1);
    }
    columns
}

/// Adds the columns' events. One without counts of its own adds to the number of samples only if it is the first.
pub fn add_events(columns: &[Column], sampling: Sampling) -> Vec<u32> {
    let mut events = Vec::new();
    for column in columns {
        let has_own_samples = events.is_empty() || column.count.is_some();
        let event = if column.is_of_heap() && sampling != Sampling::NoHeap {
            let role = if has_own_samples { EventRole::Sampled } else { EventRole::Counted };
            let precision = sampling.precision(column.unit);
            let description = EventDescription::new(&column.name, column.unit, EventKind::Heap, precision);
            rows::add_described_event(&EventDescription { role: role.name().into(), ..description })
        } else if has_own_samples {
            rows::add_event(&column.name, column.unit.name())
        } else {
            rows::add_counted_event(&column.name, column.unit.name())
        };
        events.push(event);
    }
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_of_samples_join_their_values_and_other_types_stand_alone() {
        let summary = |types: &[(&str, &str)], default| -> Vec<_> {
            let types: Vec<_> = types.iter().map(|(name, unit)| SampleType { name, unit }).collect();
            columns(&types, default).into_iter().map(|column| (column.name, column.value, column.count)).collect()
        };
        assert_eq!(summary(&[("samples", "count"), ("cpu", "nanoseconds")], ""), [("cpu".into(), 1, Some(0))]);
        assert_eq!(summary(&[("samples", "count")], ""), [("samples".into(), 0, Some(0))]);
        assert_eq!(summary(&[("samples", "count"); 2], "samples"), [("samples".into(), 1, Some(0))]);
        let heap = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_space", "bytes")];
        assert_eq!(summary(&heap, "")[0], ("inuse_space".into(), 2, None));
        assert_eq!(summary(&heap, "alloc_space").iter().map(|(_, value, _)| *value).collect::<Vec<_>>(), [1, 0, 2]);
    }

    #[test]
    fn each_spelling_of_a_unit_has_its_scale() {
        for (name, unit, scale) in [
            ("s", Unit::Nanoseconds, 1e9),
            ("Seconds", Unit::Nanoseconds, 1e9),
            ("ms", Unit::Nanoseconds, 1e6),
            ("\u{3bc}s", Unit::Nanoseconds, 1e3),
            ("hrs", Unit::Nanoseconds, 3600e9),
            ("B", Unit::Bytes, 1.0),
            ("kB", Unit::Bytes, 1024.0),
            ("m", Unit::Count, 1.0),
            ("", Unit::Count, 1.0),
        ] {
            assert_eq!((scaled(name).unit, scaled(name).scale), (unit, scale), "{name}");
        }
    }
}
