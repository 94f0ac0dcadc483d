//! The two inputs: which of their events are compared, and which run each sample belongs to.

use tracehost_sdk::{
    Error, Result, context,
    profile::{self, Event, Row, Source, Stacks},
    weights::{base_name, join_hybrid_halves, sampled},
};

/// One input.
pub struct Side {
    pub source: Source,
    pub event: Event,
    /// Its sums, each with its run. Those of processes that were no part of a run have none.
    pub rows: Vec<(Option<usize>, Row)>,
    pub runs: usize,
}

pub struct Inputs {
    pub sides: [Side; 2],
    /// Whether the two events measure the same thing, so that costs can be compared, and not only shares.
    pub has_costs: bool,
}

/// The run that a process was part of. The ids of each lie between two `bounds`, and may wrap around.
fn run_of(bounds: &[i32], pid: i32) -> Option<usize> {
    bounds.windows(2).position(|pair| match pair[0] < pair[1] {
        true => (pair[0]..pair[1]).contains(&pid),
        false => pid >= pair[0] || (0..pair[1]).contains(&pid),
    })
}

impl Side {
    fn new(source: Source, event: Event, rows: Vec<(i32, Row)>) -> Self {
        let listed = source.get("command-runs").unwrap_or_default().split(' ');
        let bounds: Vec<i32> = listed.filter_map(|pid| pid.parse().ok()).collect();
        let runs = bounds.len().saturating_sub(1).max(1);
        let place = |pid| if bounds.len() < 2 { Some(0) } else { run_of(&bounds, pid) };
        Self { source, event, runs, rows: rows.into_iter().map(|(pid, row)| (place(pid), row)).collect() }
    }

    /// Why its cost says nothing about the program's speed.
    pub fn fault(&self) -> Option<String> {
        let name = &self.source.name;
        match self.source.get("command-status") {
            Some("stopped") => Some(format!("the recording {name} ended before its command did")),
            Some(status) if status != "0" => Some(format!("the command of {name} ended with status {status}")),
            _ if self.rows.iter().all(|(run, _)| run.is_none()) => {
                Some(format!("{name} has no samples of its command"))
            }
            _ => None,
        }
    }
}

/// One event of each input, and whether they measure the same thing. `present` has those with samples in each.
fn pair_events(events: &[Event], present: &[Vec<usize>; 2]) -> Result<([usize; 2], bool)> {
    let pairs = || present[0].iter().flat_map(|before| present[1].iter().map(|after| [*before, *after]));
    let name = |event: usize| &*events[event].name;
    if let Some(pair) = pairs().find(|[before, after]| before == after) {
        if present[0].len() > 1 || present[1].len() > 1 {
            context::note(&format!("comparing {}; choose another event with --event", name(pair[0])));
        }
        return Ok((pair, true));
    }
    let is_alike =
        |[a, b]: &[usize; 2]| base_name(name(*a)) == base_name(name(*b)) && events[*a].unit == events[*b].unit;
    if let Some(pair @ [before, after]) = pairs().find(is_alike) {
        let (before, after) = (name(before), name(after));
        context::note(&format!("comparing {before} with {after}, which may not count the same, such as kernel time"));
        return Ok((pair, true));
    }
    if let ([before], [after]) = (&present[0][..], &present[1][..]) {
        context::note(&format!("comparing {} with {}, and so only by shares", name(*before), name(*after)));
        return Ok(([*before, *after], false));
    }
    let list = |side: &[usize]| match side {
        [] => "none".into(),
        _ => side.iter().map(|event| name(*event)).collect::<Vec<_>>().join(", "),
    };
    let (before, after) = (list(&present[0]), list(&present[1]));
    Err(format!("the two inputs have samples of no event in common: the first has {before}, and the second {after}")
        .into())
}

impl Inputs {
    pub fn read(stacks: &Stacks) -> Result<Self> {
        let Ok([before, after]) = <[Source; 2]>::try_from(profile::sources()) else {
            return Err(Error::Usage("it needs two inputs: -i BEFORE -i AFTER".into()));
        };
        let (events, threads) = (join_hybrid_halves(), profile::threads());
        let mut rows = [Vec::new(), Vec::new()];
        for row in stacks.totals(&["pid"])? {
            let row = row?;
            rows[threads[row.thread].source as usize].push((threads[row.thread].pid, row));
        }
        let present = rows.each_ref().map(|rows| {
            sampled(&events).into_iter().filter(|event| rows.iter().any(|(_, row)| row.event == *event)).collect()
        });
        let (chosen, has_costs) = pair_events(&events, &present)?;
        let mut side = |index: usize, source| {
            rows[index].retain(|(_, row)| row.event == chosen[index]);
            Side::new(source, events[chosen[index]].clone(), std::mem::take(&mut rows[index]))
        };
        Ok(Self { sides: [side(0, before), side(1, after)], has_costs })
    }

    /// Whether each input is the recording of a command, from its start on.
    pub fn are_commands(&self) -> bool {
        self.has_costs && self.sides.iter().all(|side| side.source.get("command-status").is_some())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_belongs_to_the_run_that_started_last_before_it() {
        let runs = [9, 32700, 32750, 300, 310, 320].map(|pid| super::run_of(&[32700, 32760, 310, 320], pid));
        assert_eq!(runs, [Some(1), Some(0), Some(0), Some(1), Some(2), None]);
    }
}
