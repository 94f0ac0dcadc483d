//! The runs of a command that `--repeat` recorded into one input.

use tracehost_model::{COMMAND_RUNS, Source};

pub(crate) struct Repeats {
    bounds: Vec<i32>,
}

impl Repeats {
    pub fn of(source: &Source) -> Self {
        let listed = source.get(COMMAND_RUNS).unwrap_or_default().split(' ');
        Self { bounds: listed.filter_map(|pid| pid.parse().ok()).collect() }
    }

    /// An input that lists no runs is one.
    pub fn count(&self) -> usize {
        self.bounds.len().saturating_sub(1).max(1)
    }

    /// The run that a process was part of. The ids of each lie between two bounds, and may wrap around.
    pub fn run_of(&self, pid: i32) -> Option<usize> {
        if self.bounds.len() < 2 {
            return Some(0);
        }
        self.bounds.array_windows().position(|&[first, next]| {
            if first < next { (first..next).contains(&pid) } else { pid >= first || (0..next).contains(&pid) }
        })
    }

    /// What a period of this process adds to the cost of an average run.
    pub fn cost_factor(&self, pid: i32) -> f64 {
        if self.run_of(pid).is_some() { 1.0 / self.count() as f64 } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_belongs_to_the_run_that_started_last_before_it() {
        let repeats = super::Repeats { bounds: vec![32700, 32760, 310, 320] };
        let runs = [9, 32700, 32750, 300, 310, 320].map(|pid| repeats.run_of(pid));
        assert_eq!(runs, [Some(1), Some(0), Some(0), Some(1), Some(2), None]);
    }
}
