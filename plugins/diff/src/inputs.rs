//! The two inputs, and which of their events are compared.

use tracehost_sdk::{
    Error, NONE, Result, context,
    view::{Event, Key, Row, Source, View},
};

/// A sum of one input's samples.
pub struct Total {
    pub row: Row,
    /// None for a process that was no part of a run.
    pub run: Option<usize>,
}

/// One input.
pub struct Side {
    pub source: Source,
    pub event: Event,
    pub totals: Vec<Total>,
    pub runs: usize,
}

pub struct Inputs {
    pub sides: [Side; 2],
    /// Whether the two events measure the same thing, so that costs can be compared, and not only shares.
    pub has_costs: bool,
}

impl Side {
    /// Why its cost says nothing about the program's speed.
    pub fn fault(&self) -> Option<String> {
        let name = &self.source.name;
        match self.source.get("command-status") {
            Some("stopped") => Some(format!("the recording {name} ended before its command did")),
            Some(status) if status != "0" => Some(format!("the command of {name} ended with status {status}")),
            _ if self.totals.iter().all(|total| total.run.is_none()) => {
                Some(format!("{name} has no samples of its command"))
            }
            _ => None,
        }
    }
}

/// One event of each input.
struct Pair {
    events: [usize; 2],
    /// Whether they measure the same thing.
    has_costs: bool,
}

/// `present` has the events with samples in each input.
fn pair_events(events: &[Event], present: &[Vec<usize>; 2]) -> Result<Pair> {
    let pairs = || present[0].iter().flat_map(|before| present[1].iter().map(|after| [*before, *after]));
    let name = |event: usize| &*events[event].name;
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
    pub fn read(view: &View) -> Result<Self> {
        let Ok([before, after]) = <[Source; 2]>::try_from(view.sources()) else {
            return Err(Error::Usage("it needs two inputs: -i BEFORE -i AFTER".into()));
        };
        let events = view.events()?;
        let threads = view.threads()?;
        let mut totals: [Vec<Total>; 2] = Default::default();
        for row in view.totals(&[Key::Run])? {
            let row = row?;
            let thread = &threads[row.thread];
            let run = (thread.run != NONE).then_some(thread.run as usize);
            totals[thread.source as usize].push(Total { row, run });
        }
        let present = totals.each_ref().map(|totals| {
            (0..events.len()).filter(|event| totals.iter().any(|total| total.row.event == *event)).collect()
        });
        let pair = pair_events(&events, &present)?;
        let mut side = |index: usize, source| {
            let mut totals = std::mem::take(&mut totals[index]);
            totals.retain(|total| total.row.event == pair.events[index]);
            Side { source, event: events[pair.events[index]].clone(), totals, runs: view.run_count(index) }
        };
        Ok(Self { sides: [side(0, before), side(1, after)], has_costs: pair.has_costs })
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
