//! The format binds each end of a flow to the innermost slice at its time. So an end needs a moment of its slice that
//! no other slice inside that one covers.

use std::collections::HashMap;
use tracehost_sdk::{
    Result,
    view::{Flow, View},
};

/// A slice at an end of a flow, whose first free moment may still be covered.
struct Open {
    id: u32,
    end: u64,
}

pub struct FreeMoments {
    /// By id of a slice at an end of a flow: its first free moment so far, if it has any.
    moments: HashMap<u32, Option<u64>>,
    /// By track.
    open: HashMap<usize, Vec<Open>>,
}

impl FreeMoments {
    pub fn of_flows(view: &View) -> Result<Self> {
        let mut moments = HashMap::new();
        for flow in view.flows()? {
            let flow = flow?;
            moments.extend([flow.cause, flow.effect].map(|end| (end.slice, Some(end.start))));
        }
        Ok(Self { moments, open: HashMap::new() })
    }

    /// Slices come in time order, the outer one first.
    pub fn add_slice(&mut self, track: usize, id: u32, start: u64, end: u64) {
        if self.moments.is_empty() {
            return;
        }
        let open = self.open.entry(track).or_default();
        open.retain(|outer| {
            let moment = self.moments.entry(outer.id).or_default();
            let Some(free) = moment.filter(|free| *free >= start) else { return false };
            *moment = (end < outer.end).then(|| free.max(end + 1));
            moment.is_some()
        });
        if self.moments.contains_key(&id) {
            open.push(Open { id, end });
        }
    }

    /// The times of a flow's start and end. None if its slices have no free moments in that order.
    pub fn of(&self, flow: &Flow) -> Option<[u64; 2]> {
        let start = (*self.moments.get(&flow.cause.slice)?)?;
        let end = (*self.moments.get(&flow.effect.slice)?)?;
        (start <= end).then_some([start, end])
    }
}
