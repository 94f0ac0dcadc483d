//! What the user can ask to compare.

use tracehost_sdk::{rows::Unit, runs::CommandRun};

/// A value of `--metric`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Metric {
    /// How long a run took.
    Wall,
    /// Its CPU time.
    Cpu,
    /// The part of that in user space.
    User,
    /// The part in the kernel.
    System,
    /// Its peak memory.
    Rss,
    /// The time to an app's first frame.
    Startup,
    /// The time in the slices of this name.
    Slice(String),
    /// A counter, or else an event.
    Named(String),
}

impl Metric {
    /// Those that the host measures of each run.
    pub const OF_RUNS: [Self; 5] = [Self::Wall, Self::Cpu, Self::User, Self::System, Self::Rss];

    /// Any other word is the name of a counter or an event.
    pub fn parse(word: &str) -> Self {
        let fixed = Self::OF_RUNS.into_iter().chain([Self::Startup]).find(|metric| metric.name() == word);
        let slice = || word.strip_prefix("slice:").map(|name| Self::Slice(name.into()));
        fixed.or_else(slice).unwrap_or_else(|| Self::Named(word.into()))
    }

    /// A comma separates two, except within a slice's name.
    pub fn parse_list(list: &str) -> Vec<Self> {
        let slice_start = if list.starts_with("slice:") { Some(0) } else { list.find(",slice:") };
        let (others, slice) = list.split_at(slice_start.unwrap_or(list.len()));
        others
            .split(',')
            .chain([slice.trim_start_matches(',')])
            .filter(|word| !word.is_empty())
            .map(Self::parse)
            .collect()
    }

    /// As `--metric` takes it.
    pub fn name(&self) -> String {
        match self {
            Self::Wall => "wall".into(),
            Self::Cpu => "cpu".into(),
            Self::User => "user".into(),
            Self::System => "system".into(),
            Self::Rss => "rss".into(),
            Self::Startup => "startup".into(),
            Self::Slice(name) => format!("slice:{name}"),
            Self::Named(name) => name.clone(),
        }
    }

    /// As a sentence has it.
    pub fn words(&self) -> String {
        match self {
            Self::Wall | Self::User | Self::System => format!("{} time", self.name()),
            Self::Cpu => "CPU time".into(),
            Self::Rss => "peak memory".into(),
            _ => self.name(),
        }
    }

    pub(crate) fn unit_of_runs(&self) -> Unit {
        if *self == Self::Rss { Unit::Bytes } else { Unit::Nanoseconds }
    }

    /// Its value, if it is one of [`Metric::OF_RUNS`].
    pub(crate) fn of_run(&self, run: &CommandRun) -> Option<u64> {
        match self {
            Self::Wall => run.wall,
            Self::Cpu => run.cpu(),
            Self::User => run.user,
            Self::System => run.system,
            Self::Rss => run.max_rss,
            _ => None,
        }
    }
}
