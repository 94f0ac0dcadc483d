//! `report`: where the samples and the time went, as tables or as JSON.

mod samples;
mod trace;
mod tree;

use serde_json::{Value, json};
use tracehost_sdk::{
    Exporter, Result, code, context, output,
    profile::{self, Event, Source},
    text::{amount, plain},
    weights::base_name,
};

struct Report;
tracehost_sdk::plugin!(Report: exporter);

const TABLE_ROWS: u64 = 30;
/// A command that took at least this many nanoseconds, and was on a CPU for under half of them, mostly waited.
const NOTICEABLE: u64 = 200_000_000;

#[derive(serde::Deserialize, Default)]
#[serde(rename_all = "kebab-case")]
struct Options {
    sort: Vec<String>,
    format: String,
    order: String,
    callers: bool,
    callees: bool,
    symbol: Option<String>,
    limit: Option<u64>,
    tree: Option<String>,
    threshold: f64,
    full_names: bool,
}

impl Options {
    fn row_limit(&self) -> usize {
        match self.limit.unwrap_or(if self.format == "json" { 0 } else { TABLE_ROWS }) {
            0 => usize::MAX,
            limit => limit.try_into().unwrap_or(usize::MAX),
        }
    }

    /// Functions' names as a table shows them.
    fn shown_names(&self, names: Vec<String>) -> Vec<String> {
        if output::is_terminal() && !self.full_names { code::short_names(&names) } else { names }
    }
}

fn is_cpu_time(event: &Event) -> bool {
    event.unit == "nanoseconds" && matches!(base_name(&event.name), "cpu-clock" | "task-clock")
}

/// An event's samples and their weight, and for CPU time, the wall time beside it.
fn heading(event: &Event, wall: Option<u64>) -> String {
    let weight = amount(event.period as f64, &event.unit);
    let weight = match wall {
        Some(wall) if is_cpu_time(event) => {
            format!("{weight} of CPU time in {} of wall time", amount(wall as f64, &event.unit))
        }
        _ if is_cpu_time(event) => format!("{weight} of CPU time"),
        _ if event.unit == "count" => format!("period {weight}"),
        _ => weight,
    };
    format!("{}: {} samples, {weight}", plain(&event.name), event.samples)
}

/// How long the one input's command ran, or else how long its rows span.
fn wall_time(sources: &[Source]) -> Option<u64> {
    let [source] = sources else { return None };
    let (first, last) = profile::time_range()?;
    match source.get("command-ns") {
        Some(length) if context::setting("filtered").is_none() => length.parse().ok(),
        _ => (last > first).then_some(last - first),
    }
}

/// Says so when the samples cannot explain how long a command took.
fn advise_on_waits(sources: &[Source], events: &[Event], wall: u64) {
    // A core does at least a cycle in a nanosecond.
    let Some(event) = events.iter().find(|event| is_cpu_time(event) || base_name(&event.name) == "cycles") else {
        return;
    };
    let is_alike = |other: &&Event| base_name(&other.name) == base_name(&event.name);
    let busy = events.iter().filter(is_alike).map(|event| event.period).fold(0, u64::saturating_add);
    let is_whole_command = sources[0].get("command-status").is_some() && context::setting("filtered").is_none();
    if is_whole_command && wall >= NOTICEABLE && busy < wall / 2 {
        let remedy =
            if profile::has_waits() { "--event wall shows where" } else { "record with --off-cpu to see where" };
        let wall = amount(wall as f64, "nanoseconds");
        context::note(&format!("{} explains under half of the command's {wall}; if it waited, {remedy}", event.name));
    }
}

fn event_json(event: &Event, role: &str) -> Value {
    json!({"name": event.name, "role": role, "unit": event.unit, "samples": event.samples, "period": event.period})
}

impl Exporter for Report {
    type Options = Options;

    fn export(mut options: Options) -> Result {
        if options.sort.is_empty() {
            options.sort = vec!["dso".into(), "symbol".into()];
        }
        let (sources, events, limit) = (profile::sources(), profile::events(), options.row_limit());
        let (table, trace) = (samples::Summary::read(&options)?, trace::Summary::read(limit)?);
        let tree = if options.tree.is_some() { Some(tree::Tree::read(&options)?) } else { None };
        let roles = profile::event_roles();
        let recorded = events.iter().zip(&roles).filter(|(_, role)| *role == "sampled");
        let samples = recorded.map(|(event, _)| event.samples).fold(0, u64::saturating_add);
        let count =
            |key| sources.iter().filter_map(|source| source.get(key)?.parse().ok()).fold(0, u64::saturating_add);
        let (lost, wall) = (count("lost"), wall_time(&sources));
        if let Some(wall) = wall {
            advise_on_waits(&sources, &events, wall);
        }
        let sections = events.iter().enumerate().filter(|(_, event)| event.samples > 0);
        if options.format == "json" {
            let section = |(index, event): (usize, &Event)| {
                let mut section = event_json(event, &roles[index]);
                section["rows"] = table.json(index, limit);
                if let Some(tree) = &tree {
                    section["tree"] = tree.json(index, event);
                }
                section
            };
            let report = json!({
                "samples": samples,
                "lost": lost,
                "wall_ns": wall,
                "trace_events": trace.events(),
                "unread_lines": count("unread-lines"),
                "warnings": sources.iter().flat_map(|source| source.values("warning")).collect::<Vec<_>>(),
                "events": sections.map(section).collect::<Vec<_>>(),
                "trace": trace.json(),
            });
            return output::write(format!("{report}\n").as_bytes());
        }
        let names: Vec<String> = sources.iter().map(|source| plain(&source.name)).collect();
        let mut text =
            format!("{}: {samples} samples, {} trace events, {lost} lost\n", names.join(", "), trace.events());
        for (index, event) in sections {
            text += &match &tree {
                Some(tree) => tree.text(index, event, wall),
                None => format!("\n{}\n{}", heading(event, wall), table.text(index, event, limit)),
            };
        }
        if tree.is_none() {
            text += &trace.text();
        }
        output::write(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn recursion_counts_once_in_a_total_and_in_each_call() {
        let harness = Harness::default().samples("t", &["main", "f", "f", "f", "g"], 3).samples("t", &["main", "f"], 1);
        let options = Options {
            sort: vec!["symbol".into()],
            format: "json".into(),
            callers: true,
            callees: true,
            ..Options::default()
        };
        let report: serde_json::Value = serde_json::from_str(&harness.export::<Report>(options).text()).unwrap();
        let f = &report["events"][0]["rows"][1];
        assert_eq!((&f["symbol"], &f["samples"], &f["total_samples"]), (&json!("f"), &json!(1), &json!(4)));
        let calls = |side: &str| {
            f[side]
                .as_array()
                .unwrap()
                .iter()
                .map(|call| format!("{}={}", call["symbol"], call["samples"]))
                .collect::<Vec<_>>()
        };
        assert_eq!(calls("callers"), [r#""main"=4"#, r#""f"=3"#]);
        assert_eq!(calls("callees"), [r#""f"=3"#, r#""g"=3"#]);
    }
}
