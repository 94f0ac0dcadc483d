//! The user's filters, and what each of their words matches.

use tracehost_model::{Event, HeapEvent, Label, LabelValue, Span, Thread, Time, is_shortened, without_core_kind};
use wildcard::WildcardBuilder;

/// A stretch of time as the user gave it, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimeRange {
    /// Its start.
    pub from: Option<i64>,
    /// Its end, which is excluded.
    pub to: Option<i64>,
    /// Whether the user said that these are the recording's own times.
    pub is_absolute: bool,
}

impl TimeRange {
    /// The range in an input's times, if it holds any of them. Its end is no part of it. It counts from the input's
    /// start, unless it lies beyond its length and within its own times, as those that are copied from a report do.
    pub fn within(self, recorded: Span) -> Option<Span> {
        let is_beyond = |time: i64| time > recorded.length().cast_signed();
        let is_own = |time: Option<i64>| time.is_some_and(|time| recorded.contains(Time::from_nanos(time)));
        let counts_from_start = match self.from {
            _ if self.is_absolute => false,
            Some(from) if !is_beyond(from) => true,
            Some(_) if is_own(self.from) || is_own(self.to) => false,
            Some(_) => return None,
            None => !(self.to.is_some_and(is_beyond) && is_own(self.to)),
        };
        let origin = if counts_from_start { recorded.start.nanos() } else { 0 };
        let time = |offset: i64| Time::from_nanos(origin.saturating_add(offset));
        let passing = Span::new(self.from.map_or(Time::MIN, time), self.to.map_or(Time::MAX, time));
        (passing.start <= recorded.end && recorded.start < passing.end).then_some(passing)
    }
}

/// `--label KEY=VALUE`.
#[derive(Debug, Clone, PartialEq)]
pub struct LabelFilter {
    /// The label's key.
    pub key: String,
    /// Its value, with `*` and `?`. A number's unit may be left out.
    pub value: String,
}

impl LabelFilter {
    pub(crate) fn matches(&self, label: &Label) -> bool {
        let is_bare_number = matches!(label.value, LabelValue::Number { value, .. } if self.value.parse() == Ok(value));
        label.key == self.key && (is_bare_number || matches_glob(&self.value, &label.value.to_string()))
    }
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    let glob = WildcardBuilder::from_owned(pattern.chars().collect()).without_escape().build();
    glob.is_ok_and(|glob| glob.is_match(&text.chars().collect::<Vec<_>>()))
}

/// Whether `--event wanted` means the event of this name.
pub(crate) fn matches_event(wanted: &str, name: &str) -> bool {
    let matches = |name: &str| wanted == name || name.split(':').any(|part| part == wanted);
    matches(name) || without_core_kind(name).is_some_and(|name| matches(&name))
}

/// Whether `--event wanted` means this event. Any profiler's heap event also goes by our name for it.
pub(crate) fn picks_event(wanted: &str, event: &Event) -> bool {
    matches_event(wanted, &event.name) || HeapEvent::of(event).is_some_and(|own| own.name() == wanted)
}

/// Whether it means a trace event of this name. A tracepoint is `sched:sched_switch` as a sampled event, and
/// `sched_switch` as that.
pub(crate) fn matches_event_kind(wanted: &str, name: &str) -> bool {
    matches_event(wanted, name) || wanted.split_once(':').is_some_and(|(_, bare)| bare == name)
}

/// Whether `name` is what the kernel left of `wanted`.
pub(crate) fn is_cut_comm(wanted: &str, name: &str) -> bool {
    wanted != name && is_shortened(name.as_bytes(), wanted.as_bytes())
}

/// Whether `--comm wanted` means a thread of this name.
pub(crate) fn matches_comm(wanted: &str, name: &str) -> bool {
    wanted == name || is_cut_comm(wanted, name) || (wanted.contains(['*', '?']) && matches_glob(wanted, name))
}

/// What to keep. An empty list keeps everything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    /// Names of sampled events or trace events. `cycles` also matches `cycles:u`, and `switch` `sched:switch`.
    pub events: Vec<String>,
    /// Process ids.
    pub pids: Vec<i32>,
    /// Thread ids.
    pub tids: Vec<i32>,
    /// Thread names, with `*` and `?`.
    pub comms: Vec<String>,
    /// Whether the CPUs' idle threads are left out.
    pub no_idle: bool,
    /// A stretch of each input.
    pub time: Option<TimeRange>,
    /// Names of slices, outside of which nothing is kept.
    pub slices: Vec<String>,
    /// Of those slices, only the ones that last more nanoseconds count.
    pub longer_than: Option<u64>,
    /// A sample needs one of the values of each key.
    pub labels: Vec<LabelFilter>,
}

impl Filter {
    /// Whether a thread passes by its ids.
    pub fn keeps_task(&self, pid: i32, tid: i32) -> bool {
        (self.pids.is_empty() || self.pids.contains(&pid)) && (self.tids.is_empty() || self.tids.contains(&tid))
    }

    pub(crate) fn is_long_enough(&self, length: u64) -> bool {
        self.longer_than.is_none_or(|least| length > least)
    }

    pub(crate) fn chooses_threads(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty() || !self.comms.is_empty()
    }

    fn keeps_name(&self, name: &str) -> bool {
        self.comms.is_empty() || self.comms.iter().any(|wanted| matches_comm(wanted, name))
    }

    pub(crate) fn keeps_thread(&self, thread: &Thread) -> bool {
        self.keeps_name(&thread.name)
            && self.keeps_task(thread.pid, thread.tid)
            && !(self.no_idle && thread.is_idle_task())
    }

    /// Whether it means a thread's whole process, and not just that thread.
    pub(crate) fn keeps_process_of(&self, thread: &Thread) -> bool {
        self.tids.is_empty() && self.keeps_name(&thread.process_name)
    }

    pub(crate) fn keeps_event_kind(&self, name: &str) -> bool {
        self.events.is_empty() || self.events.iter().any(|wanted| matches_event_kind(wanted, name))
    }

    pub(crate) fn keeps_labels(&self, labels: &[Label]) -> bool {
        let is_met = |wanted: &LabelFilter| labels.iter().any(|label| wanted.matches(label));
        self.labels.iter().all(|one| self.labels.iter().any(|other| other.key == one.key && is_met(other)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_counts_from_the_start_or_is_the_recordings_own_or_keeps_nothing() {
        let span = |start, end| Span::new(Time::from_nanos(start), Time::from_nanos(end));
        let recorded = span(810, 829);
        let cases = [
            (Some(5), None, Some(span(815, 829))),
            (None, Some(5), Some(span(810, 815))),
            (None, Some(50), Some(recorded)),
            (Some(815), Some(820), Some(span(815, 820))),
            (Some(800), Some(820), Some(span(810, 820))),
            (None, Some(820), Some(span(810, 820))),
            (Some(0), Some(820), Some(recorded)),
            (Some(50), None, None),
            (Some(50), Some(1000), None),
            (Some(900), None, None),
        ];
        for (from, to, expected) in cases {
            let passing = TimeRange { from, to, is_absolute: false }.within(recorded);
            assert_eq!(passing.and_then(|passing| passing.intersection(recorded)), expected, "{from:?}..{to:?}");
        }
        assert!(TimeRange { from: Some(50), to: None, is_absolute: true }.within(recorded).is_some());
    }
}
