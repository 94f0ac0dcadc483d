//! Metrics that come from samples.

use crate::{Noise, Side, Values};
use tracehost_sdk::{
    Result,
    view::{Event, Events, Key, Request, Row, Thread, View},
};
use tracehost_statistics::equal_samples;

/// A function's name without the lines and columns of its lambdas, which an edit elsewhere in the file would move.
/// The same goes for the line of a nameless function of JavaScript.
pub fn function_key(name: &str) -> String {
    if name.starts_with("(anonymous) ")
        && let Some((script, line)) = name.rsplit_once(':')
        && line.parse::<u32>().is_ok()
    {
        return script.into();
    }
    let mut parts = name.split("{lambda at ");
    let mut key = parts.next().unwrap_or_default().to_string();
    for part in parts {
        let (place, rest) = part.split_once('}').unwrap_or((part, ""));
        key += &format!("{{lambda at {}}}{rest}", place.split(':').next().unwrap_or_default());
    }
    key
}

/// Whether an event's sums are mostly the command's own time, which is better known from what was measured.
pub fn is_time_of_command<'a>(event: &Event, rows: impl Iterator<Item = &'a Row>, threads: &[Thread]) -> bool {
    let balance = rows.map(|row| if threads[row.thread].is_of_command { row.period } else { -row.period });
    matches!(&*event.kind, "cpu-time" | "cycles" | "wall-time") && balance.sum::<f64>() >= 0.0
}

impl Side {
    /// An event's period in each run, from its sums by [`Key::Run`] in this side's input.
    pub fn sum_rows<'a>(
        &self,
        event: &Event,
        rows: impl Iterator<Item = &'a Row>,
        threads: &[Thread],
    ) -> Option<Values> {
        let mut each = vec![0.0; self.count()];
        let mut outside = 0.0;
        let mut samples = [0u64; 2];
        let mut variance = 0.0;
        for row in rows {
            let run = self.run_of(&threads[row.thread]);
            *run.map_or(&mut outside, |run| &mut each[run]) += row.period;
            let count = &mut samples[usize::from(run.is_none())];
            *count = count.saturating_add(row.samples);
            variance += row.variance;
        }
        let samples = if samples[0] > 0 { samples[0] } else { samples[1] };
        let noise = if event.is_exact {
            Noise::Exact
        } else if event.variance > 0.0 {
            Noise::RandomSampling(equal_samples(each.iter().sum::<f64>() + outside, variance))
        } else {
            Noise::Sampling(samples)
        };
        self.spread_over_runs(&event.unit, each, outside, noise)
    }

    /// A request for this side's rows, among others.
    pub(crate) fn request(&self) -> Request {
        let request = Request::recorded().events(Events::Joined);
        if self.is_whole_input() { request } else { request.both_sides() }
    }
}

/// The first of the wanted events that the side's input has.
fn first_of(side: &Side, view: &View, is_wanted: impl Fn(&Event) -> bool) -> Result<Option<Values>> {
    let events = view.events()?;
    let threads = view.threads()?;
    let mut rows: Vec<Row> = view.totals(&[Key::Run])?.collect::<Result<_>>()?;
    rows.retain(|row| threads[row.thread].source as usize == side.input && is_wanted(&events[row.event]));
    let Some(event) = rows.iter().map(|row| row.event).min() else { return Ok(None) };
    Ok(side.sum_rows(&events[event], rows.iter().filter(|row| row.event == event), &threads))
}

pub(crate) fn named(side: &Side, name: &str) -> Result<Option<Values>> {
    let has_name =
        |event: &Event| event.family == name || event.name == name || event.name.split(':').any(|part| part == name);
    match first_of(side, &side.request().event(name).open()?, has_name)? {
        None if name == "leaked" => nothing_leaked(side),
        values => Ok(values),
    }
}

/// A program that frees everything has no sample of `leaked`, but it has a peak.
fn nothing_leaked(side: &Side) -> Result<Option<Values>> {
    let peak = first_of(side, &side.request().event("peak").open()?, Event::is_heap)?;
    Ok(peak.map(|peak| Values::new(&peak.unit, vec![0.0; peak.each.len()], Noise::Exact)))
}

pub(crate) fn cpu_time(side: &Side) -> Result<Option<Values>> {
    first_of(side, &side.request().open()?, |event| event.kind == "cpu-time")
}
