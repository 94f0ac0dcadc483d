//! The runs of a command and their measures, as `capture.json` has them.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tracehost_model::{CommandRun, Measure, PidRange, intake};

/// The note in which a capture that has no `runs` lists the first pid of each, and then one after the last run's.
const PIDS_NOTE: &str = "command-runs";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredMeasure {
    name: String,
    unit: String,
    value: f64,
    /// Left out where it is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    coverage: Option<f64>,
}

impl StoredMeasure {
    pub fn new(measure: Measure) -> Self {
        let Measure { name, unit, value, coverage } = measure;
        Self { name, unit: unit.name().into(), value, coverage: (coverage < 1.0).then_some(coverage) }
    }

    /// Leaves out any of a unit that this version does not know.
    pub fn load_all(stored: &[Self]) -> Vec<Measure> {
        let load = |one: &Self| intake::measure(&one.name, &one.unit, one.value, one.coverage.unwrap_or(1.0)).ok();
        stored.iter().filter_map(load).collect()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredRun {
    pub baseline: bool,
    /// The first and the last id of each range.
    pub pids: Vec<[i32; 2]>,
    /// When it began, in nanoseconds by the clock's name.
    pub started: BTreeMap<String, u64>,
    pub wall_ns: Option<u64>,
    pub user_ns: Option<u64>,
    pub system_ns: Option<u64>,
    pub asleep_ns: Option<u64>,
    pub max_rss_bytes: Option<u64>,
    pub exit_status: Option<i32>,
    pub measures: Vec<StoredMeasure>,
}

impl StoredRun {
    /// Its start is left unknown, since only the builder knows which clock it is wanted on.
    pub fn load(&self) -> CommandRun {
        CommandRun {
            is_baseline: self.baseline,
            pids: self.pids.iter().map(|&[first, last]| PidRange { first, last }).collect(),
            start: None,
            wall: self.wall_ns,
            user: self.user_ns,
            system: self.system_ns,
            max_rss: self.max_rss_bytes,
            asleep: self.asleep_ns,
            exit_status: self.exit_status,
            measures: StoredMeasure::load_all(&self.measures),
        }
    }

    /// The runs of a capture that knows only their pids.
    pub fn from_notes(notes: &BTreeMap<String, String>) -> Vec<Self> {
        let listed = notes.get(PIDS_NOTE).map_or("", String::as_str).split(' ');
        let bounds: Vec<i32> = listed.filter_map(|pid| pid.parse().ok()).collect();
        let run = |&[first, next]: &[i32; 2]| Self { pids: vec![[first, next.saturating_sub(1)]], ..Self::default() };
        bounds.array_windows().map(run).collect()
    }
}
