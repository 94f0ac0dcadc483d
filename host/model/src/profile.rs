//! The tables of everything that was read.

use crate::{
    EventId, Id, Location, LocationId, Module, ModuleId, ProcessorTrace, Row, SourceId, Spool, StackId, StackTree,
    Symbol, Table, ThreadId, Timeline,
};
use foldhash::HashMap;

/// One input.
#[derive(Debug, Clone, Default)]
pub struct Source {
    /// The name that the user knows it by.
    pub name: String,
    /// Facts about it. A key may repeat.
    pub properties: Vec<(String, String)>,
    /// What the user should know about how it was read.
    pub warnings: Vec<String>,
    /// Samples and events that the recorder dropped.
    pub lost: u64,
    /// Kernel symbols that came inside the recording.
    pub kernel_symbols: Vec<Symbol>,
}

impl Source {
    /// Adds a fact, unless the key has one already or the value is empty.
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        let value = value.into();
        if !value.is_empty() && self.get(key).is_none() {
            self.properties.push((key.into(), value));
        }
    }

    /// The first fact with this key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// Something that was sampled.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Event {
    /// Such as `cycles`.
    pub name: String,
    /// Whether its period is in nanoseconds, and not a count.
    pub is_time: bool,
}

/// A thread under one name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Thread {
    /// Its input.
    pub source: SourceId,
    /// -1 if unknown.
    pub pid: i32,
    /// -1 if unknown.
    pub tid: i32,
    /// Its `comm`.
    pub name: String,
}

/// One sample, or `count` equal ones from a histogram.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sample {
    /// Nanoseconds; 0 if unknown.
    pub time: u64,
    /// The weight of each.
    pub period: u64,
    /// A node of [`Profile::stacks`].
    pub stack: StackId,
    /// Who ran.
    pub thread: ThreadId,
    /// What was counted.
    pub event: EventId,
    /// Where it ran.
    pub cpu: u32,
    /// How many.
    pub count: u64,
}

impl Row for Sample {
    fn order(&self) -> (u64, u64) {
        (self.time, 0)
    }
}

/// Moves times from one clock to another, by the offsets that were measured between them.
#[derive(Debug, Clone, Default)]
pub struct ClockMap(Vec<(u64, u64)>);

impl ClockMap {
    /// From readings of both clocks at the same moments, as (from, to).
    pub fn new(mut pairs: Vec<(u64, u64)>) -> Self {
        pairs.sort_unstable();
        Self(pairs)
    }

    /// Converts by the last pair before `time`, or by the first of all.
    #[inline]
    pub fn convert(&self, time: u64) -> u64 {
        match self.0.iter().rfind(|pair| pair.0 <= time).or(self.0.first()) {
            Some((from, to)) => time.wrapping_sub(*from).wrapping_add(*to),
            None => time,
        }
    }
}

/// Everything that was read from all inputs, with addresses not yet named.
#[derive(Default)]
pub struct Profile {
    /// The inputs.
    pub sources: Vec<Source>,
    /// Sampled events. Inputs share those of one name.
    pub events: Table<EventId, Event>,
    /// Threads.
    pub threads: Table<ThreadId, Thread>,
    /// Modules, including those that nothing hit.
    pub modules: Vec<Module>,
    /// Addresses that were hit.
    pub locations: Table<LocationId, Location>,
    /// A tree of locations.
    pub stacks: StackTree,
    /// The samples.
    pub samples: Spool<Sample>,
    /// How many samples those rows stand for.
    pub sample_count: u64,
    /// What traces hold.
    pub timeline: Timeline,
    /// Hardware traces, one for each input that has any.
    pub processor_traces: Vec<ProcessorTrace>,
    /// The first and last time of any row.
    pub time_range: Option<(u64, u64)>,
}

impl Profile {
    /// Starts a new input.
    pub fn add_source(&mut self, name: &str) -> SourceId {
        self.sources.push(Source { name: name.into(), ..Source::default() });
        SourceId::at(self.sources.len() - 1)
    }

    /// An input, to add facts to.
    pub fn source(&mut self, id: SourceId) -> &mut Source {
        &mut self.sources[id.index()]
    }

    /// Adds a module.
    pub fn add_module(&mut self, module: Module) -> ModuleId {
        self.modules.push(module);
        ModuleId::at(self.modules.len() - 1)
    }

    /// Adds a sample.
    #[inline]
    pub fn add_sample(&mut self, sample: Sample) {
        if sample.time != 0 {
            self.cover(sample.time);
        }
        self.sample_count += sample.count;
        self.samples.push(sample);
    }

    /// Widens the time range to hold `time`.
    #[inline]
    pub fn cover(&mut self, time: u64) {
        let (first, last) = self.time_range.unwrap_or((time, time));
        self.time_range = Some((first.min(time), last.max(time)));
    }

    /// For each thread, the latest name of its process's main thread, or else its own.
    pub fn process_names(&self) -> Vec<&str> {
        let threads = self.threads.rows();
        let main: HashMap<_, _> =
            threads.iter().filter(|t| t.pid == t.tid && t.pid > 0).map(|t| ((t.source, t.pid), &t.name)).collect();
        threads.iter().map(|t| main.get(&(t.source, t.pid)).copied().unwrap_or(&t.name).as_str()).collect()
    }

    /// The modules that a sample or a call chain hit.
    pub fn hit_modules(&self) -> Vec<ModuleId> {
        let hit: std::collections::BTreeSet<_> = self.locations.rows().iter().map(|at| at.module).collect();
        hit.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspend_between_two_clock_readings_moves_only_later_times() {
        let clock = ClockMap::new(vec![(500, 9500), (100, 1100)]);
        assert_eq!([50, 100, 499, 500, 600].map(|time| clock.convert(time)), [1050, 1100, 1499, 9500, 9600]);
        assert_eq!(ClockMap::default().convert(7), 7);
    }
}
