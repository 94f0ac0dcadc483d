//! `report`: where the samples and the time went, as tables or as JSON.

mod calls;
mod columns;
mod lines;
mod order;
mod runs;
mod samples;
mod sites;
mod trace;
mod tree;

use columns::Column;
use runs::Runs;
use serde_json::{Value, json};
use trace::Form;
use tracehost_sdk::{
    Exporter, Result, code, context, output,
    text::{Number, amount, plain},
    view::{Detail, Event, Order, Request, Source, View, Wall},
};

struct Report;
tracehost_sdk::plugin!(Report: exporter);

const SYSCALL_TIME: &str = "syscall-time";
const TABLE_ROWS: u64 = 30;
/// A heap profile has five tables, and its rows have sites under them.
const HEAP_TABLE_ROWS: usize = 8;
const SITES_IN_ROW: usize = 3;
const USUAL_COLUMNS: [Column; 2] = [Column::Dso, Column::Symbol];
/// Where a command took fewer nanoseconds, nobody asks where it slept.
const NOTICEABLE_WALL_TIME: u64 = 200_000_000;

#[derive(serde::Deserialize, Default)]
#[serde(rename_all = "kebab-case")]
struct Options {
    sort: Vec<Column>,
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

    fn rows_of(&self, event: &Event) -> usize {
        if event.is_heap() && self.limit.is_none() { HEAP_TABLE_ROWS } else { self.row_limit() }
    }

    /// None under rows that are lines already.
    fn sites_in_row(&self) -> usize {
        match self.limit {
            _ if self.detail() != Detail::Function => 0,
            None => SITES_IN_ROW,
            Some(_) => self.row_limit(),
        }
    }

    /// Functions' names as a table shows them.
    fn shown_names(&self, names: Vec<String>) -> Vec<String> {
        if output::is_terminal() && !self.full_names { code::short_names(&names) } else { names }
    }

    /// Whether any option is about stacks.
    fn asks_for_stacks(&self) -> bool {
        let lists_calls = self.tree.is_some() || self.callers || self.callees || self.order == "total";
        lists_calls || self.symbol.is_some() || self.sort != USUAL_COLUMNS || context::setting("narrowed").is_some()
    }

    /// The stacks of a trace are those of its slices.
    fn request(&self) -> Request {
        let request = Request::recorded().wall(Wall::Beside);
        if self.asks_for_stacks() { request.or_slices() } else { request }
    }

    /// What tells the table's frames apart.
    fn detail(&self) -> Detail {
        if self.sort.contains(&Column::Address) {
            Detail::Address
        } else if self.sort.contains(&Column::Srcline) {
            Detail::Line
        } else {
            Detail::Function
        }
    }
}

/// An event's samples and their weight, and for CPU time, the wall time beside it.
fn heading(event: &Event, wall: Option<u64>) -> String {
    let name = plain(&event.name);
    let weight = amount(event.period, &event.unit);
    let samples = event.samples;
    match (event.kind.as_str(), wall) {
        ("wall-time", _) if event.role == "derived" => format!("{name}: {weight} of threads' time, on and off the CPU"),
        ("heap", _) => sites::heading(event),
        _ if event.role == "derived" || event.holds_amounts() => format!("{name}: {weight}"),
        ("cpu-time", Some(wall)) if event.unit == "nanoseconds" => {
            let wall = amount(wall as f64, &event.unit);
            format!("{name}: {samples} samples, {weight} of CPU time in {wall} of wall time")
        }
        ("cpu-time", None) if event.unit == "nanoseconds" => format!("{name}: {samples} samples, {weight} of CPU time"),
        _ if event.unit == "count" => format!("{name}: {samples} samples, period {weight}"),
        _ => format!("{name}: {samples} samples, {weight}"),
    }
}

fn is_derived_wall(event: &Event) -> bool {
    event.kind == "wall-time" && event.role == "derived"
}

/// What all sections are of.
struct Overview {
    sources: Vec<Source>,
    events: Vec<Event>,
    /// How long the one input's command ran, or else how long its rows span.
    wall: Option<u64>,
    is_filtered: bool,
    runs: Runs,
}

impl Overview {
    fn read(view: &View) -> Result<Self> {
        let sources = view.sources();
        let is_filtered = context::setting("filtered").is_some();
        let runs = Runs::read(view);
        let spanned = || view.time_range().map(|times| times.end() - times.start()).filter(|length| *length > 0);
        let wall = match &sources[..] {
            [source] if is_filtered || source.get("command-ns").is_none() => spanned(),
            [source] => runs.total(|run| run.wall).or_else(|| source.get("command-ns")?.parse().ok()),
            _ => None,
        };
        Ok(Self { sources, events: view.events()?, wall, is_filtered, runs })
    }

    /// How many sample records pass.
    fn samples(&self) -> u64 {
        let recorded = self.events.iter().filter(|event| event.role == "sampled");
        recorded.map(|event| event.samples).fold(0, u64::saturating_add)
    }

    /// The sum of a numeric fact over the inputs.
    fn count(&self, key: &str) -> u64 {
        self.sources.iter().filter_map(|source| source.get(key)?.parse().ok()).fold(0, u64::saturating_add)
    }

    fn title(&self, trace_events: u64, slices: u64) -> String {
        let names: Vec<String> = self.sources.iter().map(|source| plain(&source.name)).collect();
        let size = match self.events.first() {
            Some(event) if self.samples() == 0 || self.events.iter().all(Event::holds_amounts) => {
                format!("{} of {}", amount(event.period, &event.unit), plain(&event.name))
            }
            None if slices > 0 => format!("{slices} slices"),
            _ => format!("{} samples", self.samples()),
        };
        let has_rows = !self.events.is_empty() || slices + trace_events + self.count("lost") > 0;
        let title = match self.runs.text() {
            runs if has_rows || !self.runs.has_counters() => {
                format!("{size}, {trace_events} trace events, {} lost\n{runs}", self.count("lost"))
            }
            runs => format!("counts, and no samples\n{runs}"),
        };
        format!("{}: {title}", names.join(", "))
    }

    /// Whether an event has a table. Beside wall-clock time, the switches only gave its waits their stacks.
    fn has_table(&self, event: &Event) -> bool {
        event.kind != "context-switch" || !self.events.iter().any(is_derived_wall)
    }

    /// How long the command slept, if that is known. A capture of the first release has only samples to go by.
    fn time_asleep(&self, wall: u64) -> Option<u64> {
        if !self.runs.is_empty() {
            return self.runs.total(|run| run.asleep);
        }
        // A core does at least a cycle in a nanosecond.
        let event = self.events.iter().find(|event| matches!(&*event.kind, "cpu-time" | "cycles"))?;
        let busy: f64 = self.events.iter().filter(|other| other.family == event.family).map(|other| other.period).sum();
        (!event.name.ends_with(":u")).then(|| wall.saturating_sub(busy as u64))
    }

    /// Says so when the command slept for most of its time, which samples of a CPU cannot show.
    fn advise_on_waits(&self, view: &View) {
        let is_whole_command = self.sources[0].get("command-status").is_some() && !self.is_filtered;
        let Some(wall) = self.wall.filter(|wall| is_whole_command && *wall >= NOTICEABLE_WALL_TIME) else { return };
        let Some(asleep) = self.time_asleep(wall).filter(|asleep| *asleep > wall / 2) else { return };
        let is_sampled = self.events.iter().any(|event| matches!(&*event.kind, "cpu-time" | "cycles"));
        let samples_nothing = self.events.is_empty() && self.sources[0].get("perf.command").is_some();
        if !(is_sampled || samples_nothing) || self.events.iter().any(is_derived_wall) {
            return;
        }
        let has_scheduling = view.runs(Order::Any).is_ok_and(|mut runs| runs.next().is_some());
        let remedy =
            if has_scheduling { "`--event wall` and `waits` show where" } else { "record with --off-cpu to see where" };
        let [asleep, wall] = [asleep, wall].map(|time| amount(time as f64, "nanoseconds"));
        context::note(&format!("the command slept for {asleep} of its {wall}; {remedy}"));
    }
}

/// As `simpleperf report` does, the table counts a sample in Android's runtime as the runtime's.
fn table_view(options: &Options) -> Result<View> {
    let open = |detail| options.request().detail(detail).verbatim().open();
    let view = open(options.detail())?;
    // The sites of allocations are lines.
    if options.detail() == Detail::Function && view.events()?.iter().any(Event::is_heap) {
        open(Detail::Line)
    } else {
        Ok(view)
    }
}

fn event_json(event: &Event) -> Value {
    json!({
        "name": event.name, "role": event.role, "kind": event.kind, "exact": event.is_exact, "unit": event.unit,
        "samples": event.samples, "period": Number(event.period),
    })
}

fn json_report(options: &Options) -> Result<Value> {
    let view = table_view(options)?;
    let overview = Overview::read(&view)?;
    let table = samples::Table::read(&view, &overview.events, options)?;
    let tree = options.tree.as_ref().map(|_| tree::Tree::read(&options.request().open()?, options)).transpose()?;
    let trace = trace::Summary::read(&view, options.row_limit(), Form::Json)?;
    let mut sections = Vec::new();
    for (index, event) in overview.events.iter().enumerate() {
        let mut section = event_json(event);
        if event.is_heap() {
            section["error"] = json!(sites::error(event, event.variance).map(|error| Number(error.round())));
        }
        section["rows"] = table.json(index, event);
        if let Some(tree) = &tree {
            section["tree"] = tree.json(&event.name);
        }
        sections.push(section);
    }
    overview.advise_on_waits(&view);
    Ok(json!({
        "samples": overview.samples(),
        "lost": overview.count("lost"),
        "wall_ns": overview.wall,
        "runs": overview.runs.json(),
        "baseline_runs": overview.runs.baseline_json(),
        "counters": overview.runs.counters_json(),
        "trace_events": trace.events(),
        "unread_lines": overview.count("unread-lines"),
        "warnings": overview.sources.iter().flat_map(|source| source.values("warning")).collect::<Vec<_>>(),
        "findings": view.findings_json()?,
        "events": sections,
        "trace": trace.json(),
    }))
}

fn table_report(options: &Options) -> Result<String> {
    let view = table_view(options)?;
    let overview = Overview::read(&view)?;
    let table = samples::Table::read(&view, &overview.events, options)?;
    let trace = trace::Summary::read(&view, options.row_limit(), Form::Text)?;
    let (calls, rest_of_trace) = trace.texts();
    let mut text = overview.title(trace.events(), trace.slices()) + &calls;
    for (index, event) in overview.events.iter().enumerate().filter(|(_, event)| overview.has_table(event)) {
        // By its innermost frames, that event says what the table of system calls says.
        if event.name != SYSCALL_TIME || options.asks_for_stacks() {
            text += &format!("\n{}\n{}", heading(event, overview.wall), table.text(index, event));
        }
    }
    overview.advise_on_waits(&view);
    Ok(text + &rest_of_trace)
}

fn tree_report(options: &Options) -> Result<String> {
    let view = options.request().open()?;
    let overview = Overview::read(&view)?;
    let tree = tree::Tree::read(&view, options)?;
    let trace_events = view.event_kinds()?.iter().map(|kind| kind.count).sum();
    // A tree has a trace's slices as an event.
    let mut text = overview.title(trace_events, 0);
    for (index, event) in overview.events.iter().enumerate().filter(|(_, event)| overview.has_table(event)) {
        text += &format!("\n{}\n{}", heading(event, overview.wall), tree.text(index));
    }
    overview.advise_on_waits(&view);
    Ok(text)
}

impl Exporter for Report {
    type Options = Options;

    fn export(mut options: Options) -> Result {
        if options.sort.is_empty() {
            options.sort = USUAL_COLUMNS.into();
        }
        let text = if options.format == "json" {
            format!("{}\n", json_report(&options)?)
        } else if options.tree.is_some() {
            tree_report(&options)?
        } else {
            table_report(&options)?
        };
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
            sort: vec![Column::Symbol],
            format: "json".into(),
            callers: true,
            callees: true,
            ..Options::default()
        };
        let report: serde_json::Value = serde_json::from_str(&harness.export::<Report>(options).text()).unwrap();
        let f = &report["events"][0]["rows"][1];
        assert_eq!(json!([f["symbol"], f["samples"], f["total_samples"]]), json!(["f", 1, 4]));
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
