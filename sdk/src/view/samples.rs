//! A view's samples and their sums.

use super::{Event, Label, Thread, View};
use crate::{
    Result,
    bindings::wit::view::Batch,
    host::view as host,
    profile::{Stacks, rows_of},
    text::{Number, amount},
    timeline::State,
};

/// One sample, or a sum of them.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// Nanoseconds; 0 in a sum, and if it is unknown.
    pub time: u64,
    /// An index into [`View::events`].
    pub event: usize,
    /// An index into [`View::threads`].
    pub thread: usize,
    /// The CPU, or [`NONE`](crate::NONE).
    pub cpu: u32,
    /// The innermost node of [`View::stacks`].
    pub stack: u32,
    /// An index into [`View::label_sets`], or [`NONE`](crate::NONE).
    pub labels: u32,
    /// What the thread was doing. Only `wall` and `off-cpu` have waits, and sums only with [`Key::State`].
    pub state: State,
    /// How many samples.
    pub samples: u64,
    /// In the event's unit. It may be negative or fractional.
    pub period: f64,
    /// The samples or the period, as the event's `weighs_periods` says.
    pub weight: f64,
    /// The period in an average run of the command.
    pub cost: f64,
    /// The variance of the period, where the recording gives that, as a sampled heap profile does. Otherwise 0.
    pub variance: f64,
}

/// What sums are kept apart by, beside their event and stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key<'a> {
    /// Their input.
    Source,
    /// Their input, and the run of its command.
    Run,
    /// Their thread's name.
    Comm,
    /// Their process.
    Pid,
    /// Their thread.
    Thread,
    /// Their CPU.
    Cpu,
    /// What their thread was doing.
    State,
    /// All of their labels.
    Labels,
    /// The value of their label with this key.
    Label(&'a str),
}

impl Key<'_> {
    fn name(&self) -> String {
        match self {
            Self::Source => "source".into(),
            Self::Run => "run".into(),
            Self::Comm => "comm".into(),
            Self::Pid => "pid".into(),
            Self::Thread => "thread".into(),
            Self::Cpu => "cpu".into(),
            Self::State => "state".into(),
            Self::Labels => "labels".into(),
            Self::Label(key) => format!("label:{key}"),
        }
    }
}

/// What stands below a stack's outermost frame. It can be read from an option with these choices in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Root {
    /// The thread's name.
    Comm,
    /// The process's name and id.
    Pid,
    /// The thread's name and ids.
    Thread,
    /// Nothing.
    None,
}

impl Root {
    /// What to sum by. The sums of one event and root then come together.
    pub fn key(self) -> Option<Key<'static>> {
        match self {
            Self::Comm => Some(Key::Comm),
            Self::Pid => Some(Key::Pid),
            Self::Thread => Some(Key::Thread),
            Self::None => None,
        }
    }

    /// The name below a thread's stacks. There is none if its input does not say what this asks for.
    pub fn name(self, thread: &Thread) -> Option<String> {
        match self {
            _ if thread.name.is_empty() && thread.tid < 0 => None,
            Self::Comm => Some(thread.name.clone()).filter(|name| !name.is_empty()),
            Self::Pid => Some(format!("{}-{}", thread.process_name, thread.pid)),
            Self::Thread => Some(format!("{}-{}/{}", thread.name, thread.pid, thread.tid)),
            Self::None => None,
        }
    }
}

/// How many samples, and their period.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sum {
    /// How many samples.
    pub samples: u64,
    /// Their period.
    pub period: f64,
}

impl Sum {
    /// Adds another.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period += other.period;
    }
}

impl Row {
    /// Its samples and its period.
    #[inline]
    pub fn sum(&self) -> Sum {
        Sum { samples: self.samples, period: self.period }
    }
}

impl Event {
    /// A period as a percentage of the event's.
    pub fn percent(&self, period: f64) -> f64 {
        if self.whole == 0.0 { 0.0 } else { 100.0 * period / self.whole }
    }

    /// Whether any period is negative.
    pub fn is_signed(&self) -> bool {
        self.magnitude != self.period
    }

    /// Whether it is of allocations.
    pub fn is_heap(&self) -> bool {
        self.kind == "heap"
    }

    /// Whether it holds amounts, as callgrind's counts and a heap's bytes are. The number of its samples then says
    /// nothing.
    pub fn holds_amounts(&self) -> bool {
        self.is_heap() || (self.is_exact && self.period != self.samples as f64)
    }

    /// A row's weight with its unit.
    pub fn describe(&self, weight: f64) -> String {
        if !self.weighs_periods {
            format!("{} samples", Number(weight))
        } else if self.unit == "count" {
            format!("{} {}", Number(weight), self.name)
        } else {
            amount(weight, &self.unit)
        }
    }
}

#[inline]
fn row(batch: &mut Batch, at: usize) -> Row {
    Row {
        time: batch.time[at],
        event: batch.event[at] as usize,
        thread: batch.thread[at] as usize,
        cpu: batch.cpu[at],
        stack: batch.stack[at],
        labels: batch.labels[at],
        state: State::of_letter(batch.state[at]),
        samples: batch.samples[at],
        period: batch.period[at],
        weight: batch.weight[at],
        cost: batch.cost[at],
        variance: batch.variance.get(at).copied().unwrap_or(0.0),
    }
}

fn rows(cursor: host::Cursor) -> impl Iterator<Item = Result<Row>> {
    rows_of(move || cursor.next(), |batch| batch.time.len(), row)
}

impl View {
    /// The events that are shown and have samples, the main one first.
    pub fn events(&self) -> Result<Vec<Event>> {
        Ok(self.0.events()?)
    }

    /// The sets of labels that samples have.
    pub fn label_sets(&self) -> Vec<Vec<Label>> {
        self.0.label_sets()
    }

    /// Every stack.
    pub fn stacks(&self) -> Result<Stacks> {
        Ok(Stacks::read(self.0.stacks()?, self.modules()))
    }

    /// Sums by event, stack and `keys`, in order of event and thread.
    pub fn totals(&self, keys: &[Key]) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        let names: Vec<String> = keys.iter().map(Key::name).collect();
        Ok(rows(self.0.totals(&names)?))
    }

    /// Every sample, in time order.
    pub fn samples(&self) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        Ok(rows(self.0.samples()?))
    }
}
