//! What every gate asks of its inputs.

use crate::profile::Source;

/// A loss matters once it is this part of the change that a gate looks for.
const TOLERATED_PART_OF_LIMIT: f64 = 0.1;

/// Why a gate cannot pass on these inputs. `limit` is the smallest change that it looks for, in percent.
pub fn faults<'a>(sources: impl IntoIterator<Item = &'a Source>, limit: f64) -> Vec<String> {
    let fault = |source: &Source| {
        let name = &source.name;
        let reasons: Vec<&str> = source.values("incomplete").collect();
        if !reasons.is_empty() {
            return Some(format!("{name} is not complete: {}", reasons.join("; ")));
        }
        let lost: f64 = source.get("lost-percent")?.parse().ok()?;
        (lost > limit * TOLERATED_PART_OF_LIMIT)
            .then(|| format!("{name} lost {lost:.2}% of its samples or events, too much for a limit of {limit}%"))
    };
    sources.into_iter().filter_map(fault).collect()
}
