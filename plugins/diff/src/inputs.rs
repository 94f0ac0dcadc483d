//! The samples of the two sides, and which of their events are compared.

use tracehost_metrics::{self as metrics, Metric, Values};
use tracehost_sdk::{
    Result, context,
    view::{Event, Key, Row, Source, View},
};

/// A sum of one input's samples.
pub struct Total {
    pub row: Row,
    /// None for a process that was no part of a run.
    pub run: Option<usize>,
}

/// The samples of one side.
pub struct Side {
    pub source: Source,
    pub event: Event,
    pub totals: Vec<Total>,
    pub runs: usize,
    /// The event's period in each run. None if it cannot be told from the other side's.
    pub values: Option<Values>,
    /// Whether they are the command's own time.
    pub is_time_of_command: bool,
}

pub struct Inputs {
    pub sides: [Side; 2],
    /// Whether the two events measure the same thing, so that costs can be compared, and not only shares.
    pub has_costs: bool,
}

/// One event of each input.
struct Pair {
    events: [usize; 2],
    /// Whether they measure the same thing.
    has_costs: bool,
}

/// `present` has the events with samples in each input.
fn pair_events(events: &[Event], present: &[Vec<usize>; 2], chosen: &[Metric]) -> Result<Pair> {
    let pairs = || present[0].iter().flat_map(|before| present[1].iter().map(|after| [*before, *after]));
    let name = |event: usize| &*events[event].name;
    let is_chosen =
        |event: usize| chosen.iter().any(|metric| [name(event), &events[event].family].contains(&&*metric.name()));
    if let Some(pair) = pairs().find(|[before, after]| before == after && is_chosen(*after)) {
        return Ok(Pair { events: pair, has_costs: true });
    }
    if let Some(pair) = pairs().find(|[before, after]| before == after) {
        if present[0].len() > 1 || present[1].len() > 1 {
            context::note(&format!("comparing {}; choose another event with --event", name(pair[0])));
        }
        return Ok(Pair { events: pair, has_costs: true });
    }
    let is_alike = |[a, b]: &[usize; 2]| events[*a].family == events[*b].family && events[*a].unit == events[*b].unit;
    if let Some(pair @ [before, after]) = pairs().find(is_alike) {
        let before = name(before);
        let after = name(after);
        context::note(&format!("comparing {before} with {after}, which may not count the same, such as kernel time"));
        return Ok(Pair { events: pair, has_costs: true });
    }
    if let ([before], [after]) = (&present[0][..], &present[1][..]) {
        context::note(&format!("comparing {} with {}, and so only by shares", name(*before), name(*after)));
        return Ok(Pair { events: [*before, *after], has_costs: false });
    }
    if present.iter().all(Vec::is_empty) {
        return Err("neither side has samples, so there are no functions to compare; record with perf".into());
    }
    let list = |side: &[usize]| match side {
        [] => "none".into(),
        _ => side.iter().map(|event| name(*event)).collect::<Vec<_>>().join(", "),
    };
    let before = list(&present[0]);
    let after = list(&present[1]);
    Err(format!("the two inputs have samples of no event in common: the first has {before}, and the second {after}")
        .into())
}

impl Inputs {
    /// None if the sides have no samples to compare, and `may_lack` allows that.
    pub fn read(view: &View, sides: &[metrics::Side; 2], chosen: &[Metric], may_lack: bool) -> Result<Option<Self>> {
        let events = view.events()?;
        let threads = view.threads()?;
        let rows: Vec<Row> =
            if events.is_empty() { Vec::new() } else { view.totals(&[Key::Run])?.collect::<Result<_>>()? };
        let totals = sides.each_ref().map(|side| {
            let total = |row: &Row| {
                let thread = &threads[row.thread];
                let run = side.run_of(thread);
                let is_own = run.is_some() || (side.is_whole_input() && thread.source as usize == side.input);
                is_own.then_some(Total { row: *row, run })
            };
            Vec::from_iter(rows.iter().filter_map(total))
        });
        let present = totals.each_ref().map(|totals| {
            (0..events.len()).filter(|event| totals.iter().any(|total| total.row.event == *event)).collect()
        });
        let pair = match pair_events(&events, &present, chosen) {
            Err(_) if may_lack => return Ok(None),
            pair => pair?,
        };
        let side = |index: usize, mut totals: Vec<Total>| {
            let event = events[pair.events[index]].clone();
            totals.retain(|total| total.row.event == pair.events[index]);
            let rows = || totals.iter().map(|total| &total.row);
            Side {
                source: sides[index].source.clone(),
                runs: sides[index].count(),
                values: sides[index].sum_rows(&event, rows(), &threads),
                is_time_of_command: metrics::is_time_of_command(&event, rows(), &threads),
                event,
                totals,
            }
        };
        let [before, after] = totals;
        Ok(Some(Self { sides: [side(0, before), side(1, after)], has_costs: pair.has_costs }))
    }

    /// Whether both hold every occurrence of their events, and so have no sampling error.
    pub fn are_exact(&self) -> bool {
        self.sides.iter().all(|side| side.event.is_exact)
    }

    /// Whether each input is the recording of a command, from its start on.
    pub fn are_commands(&self) -> bool {
        self.has_costs && self.sides.iter().all(|side| side.source.get("command-status").is_some())
    }
}
