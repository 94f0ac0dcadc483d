//! The tables `captures`, `runs` and `measures`.

use crate::{
    Cell, Context,
    Spread::{Few, Many, Single, Unique},
    Table,
    context::Owner,
    definition::{Definition, Reader, Row, Scan, all_at_once},
};
use std::{io, sync::Arc};
use tracehost_model::{CommandRun, Measure, Source, SourceId};

fn sources(context: &Context) -> impl Iterator<Item = (Owner, &Source)> {
    (0..).map(|id| Owner::input(SourceId(id))).zip(&context.view.profile().sources)
}

struct Capture {
    input: String,
    start: Option<i64>,
    end: Option<i64>,
    lost: u64,
    is_complete: bool,
}

fn read_captures(scan: Scan) -> io::Result<Reader<Capture>> {
    let describe = |source: &Source| Capture {
        input: source.name.clone(),
        start: source.time_range.map(|times| times.start.nanos()),
        end: source.time_range.map(|times| times.end.nanos()),
        lost: source.lost(),
        is_complete: source.incompleteness().is_empty(),
    };
    all_at_once(sources(&scan.context).map(|(owner, source)| Row { owner, own: describe(source) }).collect())
}

fn captures() -> Definition<Capture> {
    Definition::new("captures", "An input", read_captures)
        .text("input", Single, |row, _| Cell::Text(&row.own.input))
        .integer("start_ns", Single, |row, _| Cell::optional(row.own.start))
        .integer("end_ns", Single, |row, _| Cell::optional(row.own.end))
        .integer("lost", Single, |row, _| Cell::integer(row.own.lost))
        .boolean("complete", |row, _| Cell::integer(row.own.is_complete))
}

struct NumberedRun {
    number: usize,
    run: CommandRun,
}

fn read_runs(scan: Scan) -> io::Result<Reader<NumberedRun>> {
    let mut rows = Vec::new();
    for (owner, source) in sources(&scan.context) {
        for (number, run) in source.runs.iter().cloned().enumerate() {
            rows.push(Row { owner, own: NumberedRun { number, run } });
        }
    }
    all_at_once(rows)
}

fn runs() -> Definition<NumberedRun> {
    Definition::new("runs", "A run of the command, or a launch of the app", read_runs)
        .integer("run", Unique, |row, _| Cell::integer(row.own.number))
        .boolean("baseline", |row, _| Cell::integer(row.own.run.is_baseline))
        .integer("start_ns", Unique, |row, _| Cell::optional(row.own.run.start.map(|start| start.nanos())))
        .integer("wall_ns", Unique, |row, _| Cell::optional(row.own.run.wall))
        .integer("user_ns", Unique, |row, _| Cell::optional(row.own.run.user))
        .integer("system_ns", Unique, |row, _| Cell::optional(row.own.run.system))
        .integer("max_rss_bytes", Unique, |row, _| Cell::optional(row.own.run.max_rss))
        .integer("exit_status", Few, |row, _| Cell::optional(row.own.run.exit_status))
}

struct Count {
    run: Option<usize>,
    measure: Measure,
}

fn read_measures(scan: Scan) -> io::Result<Reader<Count>> {
    let mut rows = Vec::new();
    for (owner, source) in sources(&scan.context) {
        let mut add = |run, measures: &[Measure]| {
            rows.extend(measures.iter().map(|measure| Row { owner, own: Count { run, measure: measure.clone() } }));
        };
        add(None, &source.measures);
        for (number, run) in source.runs.iter().enumerate() {
            add(Some(number), &run.measures);
        }
    }
    all_at_once(rows)
}

fn measures() -> Definition<Count> {
    Definition::new("measures", "What a collector counted of a run, or of the whole recording", read_measures)
        .integer("run", Many, |row, _| Cell::optional(row.own.run))
        .text("name", Many, |row, _| Cell::Text(&row.own.measure.name))
        .text("unit", Few, |row, _| Cell::Text(row.own.measure.unit.name()))
        .real("value", |row, _| Cell::Real(row.own.measure.value))
        .real("coverage", |row, _| Cell::Real(row.own.measure.coverage))
}

pub(crate) fn tables() -> Vec<Arc<dyn Table>> {
    vec![captures().finish(), runs().finish(), measures().finish()]
}
