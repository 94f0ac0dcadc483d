//! A thread's samples and allocations.

use super::{
    Thread,
    frames::{Frames, Place, Scope},
    table::{Column, Table},
};
use tracehost_sdk::{
    Result,
    decoding::sample_count,
    rows::{self, CallTree, EventDescription, EventKind, EventRole, Precision, Samples, Taken, Unit},
};

/// The keys of a thread that have samples, and their events' names if these do not follow from their units.
const TABLES: [(&str, Option<&str>); 3] =
    [("samples", None), ("jsAllocations", Some("js-allocations")), ("nativeAllocations", Some("native-allocations"))];

/// The stacks of a stack table. Its row `n` is the node `2n` as a caller, and may be `2n + 1` as a sample's own.
struct Stacks<'a> {
    scope: Scope<'a>,
    length: usize,
    prefix: Column<'a>,
    prefix_offset: Column<'a>,
    frame: Column<'a>,
    /// Gecko has return addresses, so an address means something else in a caller.
    has_return_addresses: bool,
}

impl<'a> Stacks<'a> {
    fn new(scope: Scope<'a>) -> Self {
        let table = Table(scope.find("stackTable"));
        Self {
            scope,
            length: table.length(),
            prefix: table.column("prefix"),
            prefix_offset: table.column("prefixOffset"),
            frame: table.column("frame"),
            has_return_addresses: scope.find("funcTable").is_null(),
        }
    }

    fn caller(&self, row: usize) -> Option<usize> {
        let caller = match self.prefix_offset.index(row) {
            Some(0) => None,
            Some(offset) => row.checked_sub(offset),
            None => self.prefix.index(row),
        };
        caller.filter(|caller| *caller < self.length)
    }

    fn id(&self, row: usize, tree: &mut CallTree, frames: &mut Frames, samples: &mut Samples) -> u32 {
        let caller = |node: usize| self.caller(node / 2).map(|row| 2 * row);
        tree.stack(samples, 2 * row + usize::from(self.has_return_addresses), caller, |samples, node| {
            let place = if node % 2 == 1 { Place::Innermost } else { Place::Caller };
            frames.id(self.scope, self.frame.index(node / 2), place, samples)
        })
    }
}

/// An event, and what to multiply its column by to get its unit.
struct Measure {
    event: u32,
    unit: Unit,
    scale: f64,
}

impl Measure {
    /// tracehost's own profiles name their events.
    fn of_weights(table: Table, name: Option<&str>) -> Self {
        let (usual_name, unit, scale) = match table.0["weightType"].text() {
            Some("tracing-ms") => ("time", Unit::Nanoseconds, 1e6),
            Some("bytes") => ("bytes", Unit::Bytes, 1.0),
            _ => ("samples", Unit::Count, 1.0),
        };
        let description = EventDescription::new(name.unwrap_or(usual_name), unit, EventKind::Other, Precision::Sampled);
        let event = match table.0["event"].text() {
            Some(own) => rows::add_event(own, unit.name()),
            None => rows::add_described_event(&description),
        };
        Self { event, unit, scale }
    }

    /// What a thread's CPU has counted since the sample before. Samples themselves are taken by the clock.
    fn of_cpu(scope: Scope, table: Table) -> Option<Self> {
        if table.column("threadCPUDelta").is_missing() || !table.0["event"].is_null() {
            return None;
        }
        let (name, unit, kind, scale) = match scope.root["meta"]["sampleUnits"]["threadCPUDelta"].text()? {
            "ns" => ("cpu", Unit::Nanoseconds, EventKind::CpuTime, 1.0),
            "\u{b5}s" => ("cpu", Unit::Nanoseconds, EventKind::CpuTime, 1e3),
            "variable CPU cycles" => ("cycles", Unit::Count, EventKind::Cycles, 1.0),
            _ => return None,
        };
        let mut description = EventDescription::new(name, unit, kind, Precision::Sampled);
        description.role = EventRole::Counted.name().into();
        Some(Self { event: rows::add_described_event(&description), unit, scale })
    }

    /// No time is finer than a nanosecond.
    fn weight(&self, value: f64) -> f64 {
        if self.unit == Unit::Nanoseconds { (value * self.scale).round() } else { value }
    }
}

/// Each sample's milliseconds. None if they are all 0, or are places in a file, as in a profile of sizes.
fn times(scope: Scope, table: Table) -> Option<Vec<f64>> {
    let own = table.column("time");
    let deltas = table.column("timeDeltas");
    let mut time = 0.0;
    let mut times = Vec::new();
    for row in 0..table.length() {
        time = own.number(row).unwrap_or_else(|| time + deltas.number(row).unwrap_or(0.0));
        times.push(time);
    }
    let are_places = scope.root["meta"]["sampleUnits"]["time"].text() == Some("bytes");
    (!are_places && times.iter().any(|time| *time != 0.0)).then_some(times)
}

pub fn add(thread: &Thread, tree: &mut CallTree, frames: &mut Frames, samples: &mut Samples) -> Result {
    let scope = thread.scope;
    let stacks = Stacks::new(scope);
    let mut without_stack = 0;
    for (key, name) in TABLES {
        let table = Table(&scope.thread[key]);
        if table.length() == 0 {
            continue;
        }
        let weights = Measure::of_weights(table, name);
        let cpu = Measure::of_cpu(scope, table);
        let events: Vec<u32> = [&weights].into_iter().chain(&cpu).map(|measure| measure.event).collect();
        let times = times(scope, table);
        let [stack_column, weight_column, cpu_column] =
            ["stack", "weight", "threadCPUDelta"].map(|key| table.column(key));
        let mut taken = Taken::of(thread.id());
        for row in 0..table.length() {
            let Some(stack) = stack_column.index(row) else {
                without_stack += 1;
                continue;
            };
            if stack >= stacks.length {
                return Err(format!("a sample has the stack {stack}, and there are only {}", stacks.length).into());
            }
            let weight = weights.weight(weight_column.number(row).unwrap_or(1.0));
            let used = cpu.as_ref().map_or(0.0, |cpu| cpu.weight(cpu_column.number(row).unwrap_or(0.0)));
            if weight == 0.0 && used == 0.0 {
                continue;
            }
            taken.count = if weights.unit == Unit::Count { sample_count(weight) } else { 1 };
            taken.signed_time = times.as_ref().map(|times| thread.nanoseconds(times[row]));
            let stack = stacks.id(stack, tree, frames, samples);
            samples.add_of_stack(taken, stack, &events, &[weight, used][..events.len()])?;
        }
    }
    rows::count_dropped("samples with no stack", without_stack);
    Ok(())
}
