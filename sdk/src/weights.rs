//! Which event an output shows, and what its stacks are weighed by.

use crate::{
    context,
    profile::{self, Event, Row},
    text::amount,
};

/// The letters that perf allows after an event's name.
const MODIFIERS: &str = "ukhIGHpPSDWeb";
const HYBRID_PMUS: [&str; 3] = ["cpu_core/", "cpu_atom/", "cpu_lowpower/"];

/// An event's name without its modifiers, and without the kind of core on a hybrid CPU.
pub fn base_name(event: &str) -> &str {
    let inner = HYBRID_PMUS.iter().find_map(|pmu| event.strip_prefix(pmu)?.split('/').next()).unwrap_or(event);
    match inner.rsplit_once(':') {
        Some((name, modifiers)) if modifiers.chars().all(|letter| MODIFIERS.contains(letter)) => name,
        _ => inner,
    }
}

/// Chooses `wall` if the recording has waits and the user chose no event. Says whether it did.
pub fn prefer_wall() -> bool {
    if !profile::has_waits() || !profile::choose_event("wall") {
        return false;
    }
    let idle = match profile::set_idle_threads_aside() {
        0 => String::new(),
        1 => ", without 1 thread that was idle throughout (--event wall keeps it)".into(),
        count => format!(", without {count} threads that were idle throughout (--event wall keeps them)"),
    };
    context::note(&format!("showing wall-clock time, on and off the CPU{idle}"));
    true
}

/// Has the two halves of a hybrid CPU's first event seen as one, unless the user chose events. Gives the events.
pub fn join_hybrid_halves() -> Vec<Event> {
    let events = profile::events();
    let is_half = |event: &&Event| event.samples > 0 && HYBRID_PMUS.iter().any(|pmu| event.name.starts_with(pmu));
    let halves: Vec<&str> = events.iter().filter(is_half).map(|event| base_name(&event.name)).collect();
    if let [first, others @ ..] = &halves[..]
        && others.contains(first)
        && profile::choose_event(first)
    {
        context::note(&format!("showing {first} on all kinds of core; --event picks one kind, or another event"));
        return profile::events();
    }
    events
}

/// The indexes of the events that have samples. Those that only came along with another's count if no other does.
pub fn sampled(events: &[Event]) -> Vec<usize> {
    let roles = profile::event_roles();
    let mut found: Vec<usize> = (0..events.len()).filter(|event| events[*event].samples > 0).collect();
    found.sort_by_key(|event| roles[*event] == "counted");
    found
}

/// The first event that has samples, for an output that shows one. The user is told of the others.
pub fn only_event(events: &[Event]) -> Option<usize> {
    let found = sampled(events);
    let (first, others) = found.split_first()?;
    if !others.is_empty() {
        let others: Vec<&str> = others.iter().map(|event| &*events[*event].name).collect();
        let name = &events[*first].name;
        context::note(&format!(
            "showing {name}, since events cannot be added up; --event picks {}",
            others.join(" or ")
        ));
    }
    Some(*first)
}

/// The `--weight` option, worked out for each event.
pub struct Weights {
    /// All events.
    pub events: Vec<Event>,
    by_period: Vec<bool>,
}

impl Weights {
    /// With `auto`, an event goes by its periods, unless counting the samples of `rows` gives the same shares.
    pub fn new(option: &str, events: Vec<Event>, rows: &[Row]) -> Self {
        let mut by_period = vec![option == "period"; events.len()];
        if option == "auto" {
            for (index, (event, role)) in events.iter().zip(profile::event_roles()).enumerate() {
                by_period[index] = event.period > 0 && (role == "derived" || event.unit == "bytes");
            }
            let usual: Vec<u64> = events.iter().map(|event| event.period / event.samples.max(1)).collect();
            for row in rows {
                by_period[row.event] |= row.samples.checked_mul(usual[row.event]) != Some(row.period);
            }
        }
        Self { events, by_period }
    }

    /// Whether an event goes by its periods.
    pub fn by_period(&self, event: usize) -> bool {
        self.by_period[event]
    }

    /// A row's weight.
    #[inline]
    pub fn of(&self, row: &Row) -> u64 {
        if self.by_period[row.event] { row.period } else { row.samples }
    }

    /// A weight with its unit.
    pub fn describe(&self, event: usize, weight: u64) -> String {
        match &self.events[event] {
            _ if !self.by_period[event] => format!("{weight} samples"),
            event if event.unit == "count" => format!("{weight} {}", event.name),
            event => amount(weight as f64, &event.unit),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn modifiers_and_the_kind_of_core_are_no_part_of_a_base_name() {
        let names = ["cpu-clock:u", "cpu_core/cycles:ppp/", "cpu_atom/cycles/P", "sched:sched_switch", "intel_pt//"];
        assert_eq!(names.map(super::base_name), ["cpu-clock", "cycles", "cycles", "sched:sched_switch", "intel_pt//"]);
    }
}
