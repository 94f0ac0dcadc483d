//! What the page compares: the sides and the events that `diff` would.

use serde_json::{Value, json};
use std::collections::BTreeSet;
use tracehost_metrics::{Pair, Side};
use tracehost_sdk::{
    Result,
    view::{Event, Key, Thread, View},
};

/// Where a thread's samples count.
#[derive(Clone, Copy)]
pub struct Place {
    pub side: usize,
    /// None for a process that was no part of a run.
    pub run: Option<usize>,
}

pub struct Sides {
    both: Option<[Side; 2]>,
    /// By side, the events that have samples there.
    present: [BTreeSet<usize>; 2],
}

impl Sides {
    pub fn read(view: &View) -> Result<Self> {
        let mut sides = Self { both: Side::both(view), present: Default::default() };
        if sides.compares() {
            let threads = view.threads()?;
            for row in view.totals(&[Key::Run])? {
                let row = row?;
                if let Some(place) = sides.place_of(&threads[row.thread]) {
                    sides.present[place.side].insert(row.event);
                }
            }
        }
        Ok(sides)
    }

    pub fn compares(&self) -> bool {
        self.both.is_some()
    }

    pub fn place_of(&self, thread: &Thread) -> Option<Place> {
        let (index, side) = self.both.iter().flatten().enumerate().find(|(_, side)| side.has(thread))?;
        Some(Place { side: index, run: side.run_of(thread) })
    }

    /// Whether each side has samples of an event.
    pub fn having(&self, event: usize) -> [bool; 2] {
        self.present.each_ref().map(|events| events.contains(&event))
    }

    pub fn json(&self, view: &View, events: &[Event]) -> Value {
        let Some(both) = &self.both else { return Value::Null };
        let is_one_input = both[0].input == both[1].input;
        let names = if is_one_input { ["baseline", "command"] } else { both.each_ref().map(|side| &*side.source.name) };
        let mut comparison = json!({
            "names": names,
            "runs": both.each_ref().map(Side::count),
            "areCommands": both.iter().all(|side| side.source.get("command-status").is_some()),
            "usualSide": is_one_input.then(|| usize::from(!view.shows_baseline())),
        });
        // `diff` compares wall-clock time only where that is asked for.
        let is_usual =
            |event: &usize| events[*event].role != "derived" || events.iter().all(|one| one.role == "derived");
        let present = self.present.each_ref().map(|own| Vec::from_iter(own.iter().copied().filter(is_usual)));
        match Pair::choose(events, &present, &[]) {
            Ok(pair) => {
                comparison["pair"] = json!({"events": pair.events, "hasCosts": pair.has_costs, "note": pair.note})
            }
            Err(problem) => comparison["problem"] = json!(problem.to_string()),
        }
        comparison
    }
}
