//! What `simpleperf stat --csv --verbose` prints. It scales nothing, and gives each counter's times.

use crate::counts;
use std::collections::BTreeMap;
use tracehost_android::simpleperf;
use tracehost_sdk::runs::Measure;

/// The times of several counters are not read at one moment, so this share counts as all.
const WHOLE: f64 = 0.999;

/// One event's counters. A thread may have one for each CPU, which are enabled together and run by turns.
#[derive(Default)]
struct Event {
    name: String,
    count: f64,
    running: f64,
    /// By thread.
    enabled: BTreeMap<String, f64>,
}

impl Event {
    fn enabled(&self) -> f64 {
        self.enabled.values().sum()
    }
}

/// The counts from its start until some moment.
#[derive(Default)]
pub struct Report {
    pub seconds: f64,
    events: Vec<Event>,
}

impl Report {
    fn add(&mut self, name: &str, thread: &str, numbers: [&str; 3]) -> Option<()> {
        let [count, enabled, running] = numbers.map(|number| number.parse::<u64>().ok().map(|number| number as f64));
        let name = simpleperf::usual_name(name);
        if self.events.last().is_none_or(|last| last.name != name) {
            self.events.push(Event { name, ..Event::default() });
        }
        let event = self.events.last_mut()?;
        event.count += count?;
        event.running += running?;
        let longest = event.enabled.entry(thread.into()).or_default();
        *longest = longest.max(enabled?);
        Some(())
    }

    /// What was counted since an earlier report.
    pub fn since(&self, earlier: &Self) -> Vec<Measure> {
        let nothing = Event::default();
        let measure = |(index, event): (usize, &Event)| {
            let start = earlier.events.get(index).unwrap_or(&nothing);
            let enabled = event.enabled() - start.enabled();
            let running = (event.running - start.running).max(0.0);
            let coverage = if running >= enabled * WHOLE { 1.0 } else { running / enabled };
            let value = if coverage > 0.0 { ((event.count - start.count).max(0.0) / coverage).round() } else { 0.0 };
            Measure { coverage, ..Measure::new(&event.name, counts::unit(&event.name), value) }
        };
        self.events.iter().enumerate().map(measure).collect()
    }
}

/// Its reports that are whole: one for each interval, or else one.
pub fn parse(text: &str) -> Vec<Report> {
    let mut reports = Vec::new();
    let mut report = Report::default();
    for line in text.lines() {
        match line.split(',').collect::<Vec<_>>()[..] {
            [name, "tid", thread, "cpu", _, "count", count, "time_enabled", enabled, "time running", running, ..] => {
                report.add(name, thread, [count, enabled, running]);
            }
            ["Total test time", seconds, ..] => {
                report.seconds = seconds.parse().unwrap_or(0.0);
                reports.push(std::mem::take(&mut report));
            }
            _ => {}
        }
    }
    reports
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(counters: &[(&str, u32, u64, u64, u64)], seconds: &str) -> String {
        let line = |(name, tid, count, enabled, running): &(&str, u32, u64, u64, u64)| {
            format!("{name},tid,{tid},cpu,0,count,{count},time_enabled,{enabled},time running,{running},id,1,\n")
        };
        let lines: String = counters.iter().map(line).collect();
        format!("Performance counter statistics,\n{lines}1.0(ms),task-clock,,\nTotal test time,{seconds},seconds,\n")
    }

    #[test]
    fn counters_on_several_cpus_add_up_and_only_a_shared_one_is_scaled() {
        let first =
            [("cpu-cycles:u", 7, 30, 100, 25), ("cpu-cycles:u", 7, 20, 100, 25), ("task-clock", 7, 9, 100, 100)];
        let second =
            [("cpu-cycles:u", 7, 90, 200, 100), ("cpu-cycles:u", 7, 40, 200, 50), ("task-clock", 7, 20, 200, 200)];
        let reports = parse(&(report(&first, "0.1") + &report(&second, "0.2") + "Performance counter statistics,\n"));
        let words = |measures: Vec<Measure>| Vec::from_iter(measures.iter().map(counts::word));
        assert_eq!(reports.len(), 2);
        assert_eq!(words(reports[0].since(&Report::default())), ["cycles:u=100/500000", "task-clock=9/1000000"]);
        assert_eq!(words(reports[1].since(&reports[0])), ["cycles:u=80/1000000", "task-clock=11/1000000"]);
    }
}
