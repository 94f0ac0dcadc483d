//! The median and the spread of several start-ups of an app.

use serde::Serialize;
use std::collections::BTreeMap;
use tracehost_android::startups::Startup;

/// The type of the row that has an app's start-ups of every type.
const ALL: &str = "all";

/// Of the start-ups that have this time.
#[derive(Debug, PartialEq, Serialize)]
pub struct Spread {
    pub count: usize,
    pub median_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
}

/// An app's start-ups of one type.
#[derive(Serialize)]
pub struct Group {
    pub package: String,
    #[serde(rename = "type")]
    pub kind: Option<&'static str>,
    pub count: usize,
    pub duration: Option<Spread>,
    pub initial_display: Option<Spread>,
    pub full_display: Option<Spread>,
}

impl Spread {
    fn of(mut times: Vec<u64>) -> Option<Self> {
        times.sort_unstable();
        let count = times.len();
        let min_ns = *times.first()?;
        let median_ns = times[(count - 1) / 2].midpoint(times[count / 2]);
        Some(Self { count, median_ns, min_ns, max_ns: times[count - 1] })
    }
}

impl Group {
    fn new(package: &str, kind: Option<&'static str>, startups: &[&Startup]) -> Self {
        let spread =
            |time: fn(&Startup) -> Option<u64>| Spread::of(startups.iter().filter_map(|one| time(one)).collect());
        Self {
            package: package.into(),
            kind,
            count: startups.len(),
            duration: spread(|startup| Some(startup.duration_ns)),
            initial_display: spread(|startup| startup.initial_display_ns),
            full_display: spread(|startup| startup.full_display_ns),
        }
    }
}

/// A group for each app and type, and one more for an app that has several types.
pub fn groups(startups: &[Startup]) -> Vec<Group> {
    let mut by_package: BTreeMap<&str, BTreeMap<Option<&'static str>, Vec<&Startup>>> = BTreeMap::new();
    for startup in startups {
        by_package.entry(&startup.package).or_default().entry(startup.kind).or_default().push(startup);
    }
    let mut groups = Vec::new();
    for (package, by_kind) in by_package {
        groups.extend(by_kind.iter().map(|(kind, own)| Group::new(package, *kind, own)));
        if by_kind.len() > 1 {
            groups.push(Group::new(package, Some(ALL), &Vec::from_iter(by_kind.into_values().flatten())));
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::Spread;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(Spread::of(vec![9, 1, 4]), Some(Spread { count: 3, median_ns: 4, min_ns: 1, max_ns: 9 }));
        assert_eq!(Spread::of(vec![9, 1, 4, 6]), Some(Spread { count: 4, median_ns: 5, min_ns: 1, max_ns: 9 }));
        assert_eq!(Spread::of(Vec::new()), None);
    }
}
