//! The counters of some events on one subject, and what their readings come to.

use crate::linux::{
    Result,
    counters::{ANY, THIS_THREAD, explain, hybrid_pmus, open},
    events::{Event, ReadFormat, TYPE_SOFTWARE, TYPE_TRACEPOINT, flag},
    options::Options,
    procfs,
    sys::Counter,
};
use alloc::{format, string::String, vec, vec::Vec};
use rustix::{fd::OwnedFd, io::Errno};

const MILLION: u128 = 1_000_000;

pub enum Subject {
    /// A process that is about to `exec`.
    Held(i32),
    Processes(Vec<i32>),
    Machine,
}

/// An event's count, for how long it was enabled, and for how long of that it had a counter.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    count: u64,
    enabled: u64,
    running: u64,
}

impl Reading {
    fn of_count(count: u64) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn plus(self, count: u64) -> Self {
        Self { count: self.count.saturating_add(count), ..self }
    }

    /// `VALUE/COVERAGE`, for the time since `start`.
    fn scaled_since(self, start: Self) -> String {
        let count = u128::from(self.count.saturating_sub(start.count));
        let enabled = u128::from(self.enabled.saturating_sub(start.enabled));
        let running = u128::from(self.running.saturating_sub(start.running));
        // The times of several counters are not read at one moment.
        if running * 1000 >= enabled * 999 {
            return format!("{count}/{MILLION}");
        }
        format!("{}/{}", (count * enabled).checked_div(running).unwrap_or(0), running * MILLION / enabled)
    }
}

/// A CPU to open an event on, and the PMU that counts there.
#[derive(Clone, Copy)]
struct Place {
    cpu: i32,
    pmu: u64,
}

struct Counted {
    event: Event,
    /// Those of one group share one time line: they are of one thread, or of one CPU.
    groups: Vec<Vec<Counter>>,
    /// Closing a kind's last counter makes the kernel rewrite its own code, so one stays open.
    _trial: Counter,
}

impl Counted {
    fn read(&self) -> Reading {
        let mut sum = Reading::default();
        for group in &self.groups {
            let mut longest = 0;
            for [count, enabled, running] in group.iter().filter_map(|counter| counter.read_timed().ok()) {
                sum.count += count;
                sum.running += running;
                longest = longest.max(enabled);
            }
            sum.enabled += longest;
        }
        sum
    }
}

/// Where the bytes that were read and written come from.
#[derive(Default)]
enum Io {
    #[default]
    Unknown,
    /// Each process's file, and what that last said.
    Processes(Vec<(OwnedFd, [u64; 4])>),
    Machine,
}

#[derive(Default)]
pub struct Meter {
    counted: Vec<Counted>,
    places: Vec<Place>,
    /// Whether there are several kinds of core. A counter then counts on one kind only.
    is_hybrid: bool,
    io: Io,
}

fn try_event(mut event: Event, subject: Option<&Subject>) -> Result<Counted> {
    event.rate = 0;
    event.fields = 0;
    event.flags &= !(flag::FREQ | flag::SAMPLE_ID_ALL | flag::WATERMARK);
    event.read_format = ReadFormat::Times;
    let trial = match subject {
        Some(Subject::Machine) => open(&mut event, ANY, procfs::online_cpus().first().copied().unwrap_or(0), 0),
        _ => open(&mut event, THIS_THREAD, ANY, 0),
    };
    let _trial = trial.map_err(|error| explain(&event, error))?;
    // A clock runs on whichever side its thread is.
    if event.is_clock() {
        event.name = event.name.trim_end_matches(":u").into();
    }
    Ok(Counted { event, groups: Vec::new(), _trial })
}

fn machine_io() -> [u64; 2] {
    let statistics = procfs::read_text("/proc/vmstat").unwrap_or_default();
    let kilobytes = |key| statistics.lines().find_map(|line| line.strip_prefix(key)?.parse::<u64>().ok());
    ["pgpgin ", "pgpgout "].map(|key| kilobytes(key).unwrap_or(0) << 10)
}

impl Meter {
    pub fn new(events: &[&str], optional: &[&str], subject: Option<Subject>) -> Result<Self> {
        let pmus = hybrid_pmus();
        let place =
            |cpu| Place { cpu, pmu: pmus.iter().find(|(_, cpus)| cpus.contains(&cpu)).map_or(0, |(pmu, _)| *pmu) };
        let arm_pmus =
            procfs::list("/sys/bus/event_source/devices").into_iter().filter(|name| name.starts_with("armv"));
        let mut meter = Self {
            places: procfs::online_cpus().into_iter().map(place).collect(),
            is_hybrid: !pmus.is_empty() || arm_pmus.count() > 1,
            ..Self::default()
        };
        for name in events.iter().chain(optional) {
            for event in Event::parse(name, &Options::default(), "")? {
                match try_event(event, subject.as_ref()) {
                    Ok(counted) => meter.counted.push(counted),
                    // With nothing else to go by, the first refusal is the answer.
                    Err(_) if optional.contains(name) && (subject.is_none() || !meter.counted.is_empty()) => {}
                    Err(problem) => return Err(problem),
                }
            }
        }
        if let Some(subject) = &subject {
            meter.attach(subject)?;
        }
        Ok(meter)
    }

    /// Each group's thread, and its places.
    fn groups(&self, subject: &Subject, event: &Event) -> Vec<(i32, Vec<Place>)> {
        let is_of_core = self.is_hybrid && !matches!(event.kind, TYPE_SOFTWARE | TYPE_TRACEPOINT);
        let places = || if is_of_core { self.places.clone() } else { vec![Place { cpu: ANY, pmu: 0 }] };
        match subject {
            Subject::Held(pid) => vec![(*pid, places())],
            Subject::Processes(pids) => {
                pids.iter().flat_map(|pid| procfs::threads(*pid)).map(|tid| (tid, places())).collect()
            }
            Subject::Machine => self.places.iter().map(|place| (ANY, vec![*place])).collect(),
        }
    }

    fn open_groups(&self, subject: &Subject, event: &Event) -> Result<Vec<Vec<Counter>>> {
        let mut event = event.clone();
        match subject {
            Subject::Held(_) => event.flags |= flag::ENABLE_ON_EXEC,
            _ => event.flags &= !flag::DISABLED,
        }
        let mut groups = Vec::new();
        for (thread, places) in self.groups(subject, &event) {
            let mut group = Vec::new();
            for Place { cpu, pmu } in places {
                match open(&mut event, thread, cpu, pmu) {
                    Ok(counter) => group.push(counter),
                    // The thread has ended, or this kind of core lacks the event.
                    Err(Errno::SRCH | Errno::NOENT) => {}
                    Err(error) => return Err(explain(&event, error)),
                }
            }
            groups.push(group);
        }
        if groups.is_empty() { Err("there is no such process".into()) } else { Ok(groups) }
    }

    pub fn attach(&mut self, subject: &Subject) -> Result {
        for index in 0..self.counted.len() {
            self.counted[index].groups = self.open_groups(subject, &self.counted[index].event)?;
        }
        let file_of = |pid: &i32| Some((procfs::open(&format!("/proc/{pid}/io")).ok()?, [0; 4]));
        self.io = match subject {
            Subject::Held(pid) => file_of(pid).map_or(Io::Unknown, |file| Io::Processes(vec![file])),
            Subject::Processes(pids) => {
                pids.iter().map(file_of).collect::<Option<_>>().map_or(Io::Unknown, Io::Processes)
            }
            Subject::Machine => Io::Machine,
        };
        Ok(())
    }

    /// In the order of the readings.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let of_io = match self.io {
            Io::Unknown => &[][..],
            Io::Processes(_) => &procfs::IO_KEYS,
            Io::Machine => &procfs::IO_KEYS[2..],
        };
        self.counted.iter().map(|counted| counted.event.name.as_str()).chain(of_io.iter().copied())
    }

    pub fn names(&self) -> String {
        self.keys().collect::<Vec<_>>().join(" ")
    }

    pub fn read(&mut self) -> Vec<Reading> {
        let mut readings: Vec<Reading> = self.counted.iter().map(Counted::read).collect();
        match &mut self.io {
            Io::Unknown => {}
            Io::Processes(processes) => {
                for (file, last) in processes.iter_mut() {
                    *last = procfs::io_counts(file).map_or(*last, |counts| counts.map(|(_, count)| count));
                }
                let sum = |index: usize| processes.iter().map(|(_, counts)| counts[index]).sum();
                readings.extend((0..procfs::IO_KEYS.len()).map(sum).map(Reading::of_count));
            }
            Io::Machine => readings.extend(machine_io().map(Reading::of_count)),
        }
        readings
    }

    /// The words for what was counted between two readings.
    pub fn describe(&self, start: &[Reading], end: &[Reading], unwanted: &[&str]) -> String {
        let word = |(key, (start, end)): (&str, (&Reading, &Reading))| format!("{key}={}", end.scaled_since(*start));
        let wanted = self.keys().zip(start.iter().zip(end)).filter(|(key, _)| !unwanted.contains(key));
        wanted.map(word).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_scaled_by_the_share_of_the_time_for_which_it_had_a_counter() {
        let start = Reading { count: 100, enabled: 1000, running: 1000 };
        for (count, enabled, running, expected) in [
            (600, 5000, 5000, "500/1000000"),
            (600, 5000, 2000, "2000/250000"),
            (100, 5000, 1000, "0/0"),
            (100, 1000, 1000, "0/1000000"),
        ] {
            assert_eq!(Reading { count, enabled, running }.scaled_since(start), expected);
        }
    }
}
