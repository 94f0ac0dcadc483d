//! The samples of the two sides, and which of their events are compared.

use tracehost_metrics::{self as metrics, Metric, Pair, Values};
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
                side.has(thread).then(|| Total { row: *row, run: side.run_of(thread) })
            };
            Vec::from_iter(rows.iter().filter_map(total))
        });
        let present = totals.each_ref().map(|totals| {
            (0..events.len()).filter(|event| totals.iter().any(|total| total.row.event == *event)).collect()
        });
        let pair = match Pair::choose(&events, &present, chosen) {
            Err(_) if may_lack => return Ok(None),
            pair => pair?,
        };
        if let Some(note) = &pair.note {
            context::note(note);
        }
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
