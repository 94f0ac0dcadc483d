//! The events that a view shows: those that were chosen, have samples that pass, and fit its output.

use super::{
    Choice,
    heap::{Dispersions, describe_no_leaks, describe_sampling_error},
    sieve::{Sieve, Store},
};
use crate::{
    Events, View, Weight,
    derived::{DerivedEvent, Extent},
    filter::matches_event,
};
use std::io;
use tracehost_model::{
    Event, EventId, EventKind, EventRole, Finding, FindingKind, HeapEvent, Id, LabelSetId, Precision, Sample, Unit,
};

/// From this size on, every `f64` is a whole number.
const MAX_FRACTIONAL: f64 = (1u64 << 52) as f64;

/// The label of the samples that a difference of two profiles subtracts.
const BASE_LABEL: &str = "pprof::base";

#[inline]
pub(super) fn is_whole(number: f64) -> bool {
    number as i64 as f64 == number || number.abs() >= MAX_FRACTIONAL
}

/// What all of an event's samples have in common.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Period {
    #[default]
    None,
    Equal(f64),
    Varied,
}

/// An event, with the sums of its samples that pass.
#[derive(Debug, Clone)]
pub struct ShownEvent {
    /// What it is. The halves of a hybrid CPU's event go by their common name.
    pub event: Event,
    /// How many samples.
    pub samples: u64,
    /// Their period.
    pub period: f64,
    /// The same without their signs.
    pub magnitude: f64,
    /// The same of only those that are the base of a difference.
    base: f64,
    /// That of the period, as far as the samples' labels give it.
    pub variance: f64,
    /// Whether any period has a fraction.
    pub is_fractional: bool,
    /// Whether a row's weight is its period, and not its number of samples.
    pub weighs_periods: bool,
    /// The events that it stands for: several if halves were joined.
    pub(crate) ids: Vec<EventId>,
    /// How many samples there are before the filters.
    unfiltered: u64,
    /// The period of those that do not pass.
    dropped: f64,
    each: Period,
}

impl ShownEvent {
    /// Whether every occurrence was recorded.
    pub fn is_exact(&self) -> bool {
        self.event.precision == Precision::Exact
    }

    #[inline]
    pub(crate) fn is_heap(&self) -> bool {
        self.event.kind == EventKind::Heap
    }

    /// Whether it is one of our own heap events. Those are all of the same allocations, and a row sums a whole tick's.
    #[inline]
    pub(crate) fn is_own_heap(&self) -> bool {
        HeapEvent::of(&self.event).is_some_and(|own| own.name() == self.event.name)
    }

    /// What shares are taken of.
    pub fn whole(&self) -> f64 {
        if self.base > 0.0 { self.base } else { self.magnitude }
    }

    fn new(id: EventId, event: Event) -> Self {
        Self {
            event,
            samples: 0,
            period: 0.0,
            magnitude: 0.0,
            base: 0.0,
            variance: 0.0,
            is_fractional: false,
            weighs_periods: false,
            ids: vec![id],
            unfiltered: 0,
            dropped: 0.0,
            each: Period::None,
        }
    }

    #[inline]
    fn add(&mut self, count: u64, period: f64) {
        self.samples = self.samples.saturating_add(count);
        self.period += period;
        self.magnitude += period.abs();
        self.is_fractional |= !is_whole(period);
        match self.each {
            Period::None => self.each = Period::Equal(period / count as f64),
            Period::Equal(each) if each * count as f64 != period => self.each = Period::Varied,
            Period::Equal(_) | Period::Varied => {}
        }
    }

    fn join(&mut self, half: Self) {
        self.samples = self.samples.saturating_add(half.samples);
        self.period += half.period;
        self.magnitude += half.magnitude;
        self.base += half.base;
        self.variance += half.variance;
        self.is_fractional |= half.is_fractional;
        self.ids.extend(half.ids);
        if self.each != half.each {
            self.each = Period::Varied;
        }
    }

    /// Whether counting its samples would say less than their periods do.
    fn needs_periods(&self) -> bool {
        let Event { unit, precision, has_length, .. } = self.event;
        let is_amount = has_length
            || self.is_heap()
            || unit == Unit::Bytes
            || (precision == Precision::Exact && unit != Unit::Count);
        match self.each {
            Period::Equal(0.0) | Period::None => false,
            Period::Equal(each) => is_amount || each < 0.0 || !is_whole(each),
            Period::Varied => true,
        }
    }

    /// Whether its weights only count occurrences, and so can be added to those of another such event.
    fn is_tally(&self, weight: Weight) -> bool {
        let counts = self.event.unit == Unit::Count && self.period == self.samples as f64;
        self.event.role == EventRole::Sampled && !self.is_own_heap() && (counts || weight == Weight::Samples)
    }
}

pub(crate) struct Shown {
    /// The main one first.
    pub events: Vec<ShownEvent>,
    /// By id of a recorded or derived event, its index in `events`.
    places: Vec<Option<u32>>,
    pub extent: Extent,
    pub findings: Vec<Finding>,
    /// The events that were chosen, whether or not they have samples.
    pub chosen: Vec<EventId>,
    dispersions: Dispersions,
    pub(super) stores: Vec<Store>,
    pub(super) sieve: Sieve,
}

fn places(view: &View, events: &[ShownEvent]) -> Vec<Option<u32>> {
    let mut places = vec![None; view.profile().events.rows().len() + DerivedEvent::ALL.len()];
    for (place, event) in (0..).zip(events) {
        for id in &event.ids {
            places[id.index()] = Some(place);
        }
    }
    places
}

/// Each chosen event with its sums.
fn sum_up(view: &View, choice: &Choice, sieve: &Sieve, dispersions: &Dispersions) -> io::Result<Vec<ShownEvent>> {
    let mut events: Vec<ShownEvent> =
        choice.events.iter().map(|(id, event)| ShownEvent::new(*id, event.clone())).collect();
    let places = places(view, &events);
    let label_sets = view.profile().label_sets.rows().iter();
    let is_base: Vec<bool> = label_sets.map(|set| set.iter().any(|label| label.key == BASE_LABEL)).collect();
    let mut add = |sample: &Sample| {
        let Some(place) = places[sample.event.index()] else { return };
        let event = &mut events[place as usize];
        match sieve.period(&view.selection, sample) {
            Some(period) => {
                event.add(sample.count, period);
                event.variance += dispersions.variance(sample.labels, period);
                if is_base.get(sample.labels.index()) == Some(&true) {
                    event.base += period.abs();
                }
            }
            None if sieve.is_idle(sample) => return,
            None => event.dropped += sample.weight.abs(),
        }
        event.unfiltered = event.unfiltered.saturating_add(sample.count);
    };
    for store in Store::of(view, choice.events.iter().map(|(id, _)| *id)) {
        store.for_each_block(view, |samples| samples.iter().for_each(&mut add))?;
    }
    Ok(events)
}

/// What the filters did to the samples, where nothing else says so.
fn describe_filtering(view: &View, events: &[ShownEvent]) -> Option<Finding> {
    let own = || events.iter().filter(|event| event.event.role != EventRole::Counted);
    let kept = own().map(|event| event.samples).fold(0, u64::saturating_add);
    let all = own().map(|event| event.unfiltered).fold(0, u64::saturating_add);
    if kept == 0 && all > 0 && view.unmatched.is_empty() {
        return Some(Finding::new(
            FindingKind::UnmatchedFilter,
            format!("none of the {all} samples passes all the filters"),
        ));
    }
    let finding = match own().find(|event| event.event.role == EventRole::Derived) {
        Some(ShownEvent { dropped, magnitude, .. }) => {
            Finding::new(FindingKind::FilteredStacks, "time").with_share(*dropped as u64, (dropped + magnitude) as u64)
        }
        None => {
            Finding::new(FindingKind::FilteredStacks, "samples").with_count(kept).with_share(all - kept.min(all), all)
        }
    };
    (kept > 0 && view.options.narrowing.drops_samples()).then_some(finding)
}

/// Makes one event of the halves of a hybrid CPU's, where `is_wanted` says so of their common name.
fn join_halves(events: Vec<ShownEvent>, is_wanted: impl Fn(&str) -> bool) -> Vec<ShownEvent> {
    let common_name = |event: &Event| event.without_core_kind().unwrap_or_else(|| event.name.clone());
    let mut joined: Vec<ShownEvent> = Vec::new();
    for event in events {
        let name = common_name(&event.event);
        let is_twin = |other: &&mut ShownEvent| {
            common_name(&other.event) == name
                && other.event.unit == event.event.unit
                && other.event.role == event.event.role
        };
        match joined.iter_mut().find(is_twin) {
            Some(twin) if is_wanted(&name) => {
                twin.event.name = name;
                twin.join(event);
            }
            _ => joined.push(event),
        }
    }
    joined
}

/// Puts the main event first. Beside samples of the CPU, those of switches only give waits their stacks.
fn sort(events: &mut [ShownEvent], choice: &Choice) {
    let is_of_cpu = |shown: &ShownEvent| matches!(shown.event.kind, EventKind::CpuTime | EventKind::Cycles);
    let has_cpu = events.iter().any(|shown| shown.event.role == EventRole::Sampled && is_of_cpu(shown));
    events.sort_by_key(|shown| match shown.event.role {
        EventRole::Derived if choice.names.is_empty() => 0,
        EventRole::Sampled if has_cpu && shown.event.kind == EventKind::ContextSwitch => 2,
        EventRole::Derived | EventRole::Sampled => 1,
        EventRole::Counted => 3,
    });
}

/// How many of the sorted events the output holds.
fn fitting(view: &View, events: &[ShownEvent], choice: &Choice) -> usize {
    let is_counted = |shown: &ShownEvent| shown.event.role == EventRole::Counted;
    match view.request.events {
        Events::All | Events::Joined => events.len(),
        Events::Sampled if !choice.names.is_empty() => events.len(),
        Events::Sampled => events.iter().position(is_counted).unwrap_or(events.len()).max(1),
        Events::Addable if events.iter().all(|event| event.is_tally(view.request.weight)) => events.len(),
        Events::Addable | Events::One => 1,
    }
}

fn describe_others(shown: &[ShownEvent], others: &[ShownEvent]) -> Finding {
    let names = |events: &[ShownEvent], joint| {
        events.iter().map(|shown| shown.event.name.as_str()).collect::<Vec<_>>().join(joint)
    };
    Finding::new(FindingKind::OtherEvents, names(shown, " and "))
        .with_count(others.len() as u64)
        .with_remedy(format!("--event picks {}", names(others, " or ")))
}

/// An input of slices alone has no part in an output of other inputs' samples.
fn describe_unshown_slices(view: &View, shown: &[ShownEvent]) -> io::Result<Option<Finding>> {
    let profile = view.profile();
    if profile.sources.len() < 2 || profile.timeline.slices.is_empty() || view.subject.writes_timeline {
        return Ok(None);
    }
    let mut has_only_slices = vec![false; profile.sources.len()];
    profile
        .timeline
        .slices
        .for_each(|slice| has_only_slices[profile.timeline.tracks[slice.track].source.index()] = true)?;
    profile.samples.for_each(|sample| has_only_slices[profile.threads[sample.thread].source.index()] = false)?;
    let slices = ShownEvent::new(DerivedEvent::Slices.id(profile), DerivedEvent::Slices.event());
    Ok(has_only_slices.contains(&true).then(|| describe_others(shown, &[slices])))
}

impl Shown {
    pub fn choose(view: &View) -> io::Result<Self> {
        let choice = Choice::of(view)?;
        let sieve = Sieve::new(view, &choice)?;
        let dispersions = Dispersions::of(view);
        let mut events = sum_up(view, &choice, &sieve, &dispersions)?;
        let mut findings = Vec::from_iter(describe_filtering(view, &events));
        findings.extend(describe_no_leaks(view, &events));
        events.retain(|event| event.samples > 0);
        let joins_all = matches!(view.request.events, Events::Joined | Events::Addable | Events::One);
        let mut events =
            join_halves(events, |name| joins_all || choice.names.iter().any(|wanted| matches_event(wanted, name)));
        sort(&mut events, &choice);
        let others = events.split_off(fitting(view, &events, &choice).min(events.len()));
        if !others.is_empty() {
            findings.push(describe_others(&events, &others));
        }
        for joined in events.iter().filter(|shown| shown.ids.len() > 1) {
            findings.push(
                Finding::new(FindingKind::JoinedEvents, &joined.event.name).with_remedy("--event picks one kind"),
            );
        }
        findings.extend(describe_sampling_error(&events));
        let are_added = view.request.events == Events::Addable && events.len() > 1;
        for event in &mut events {
            event.weighs_periods = match view.request.weight {
                _ if are_added => false,
                Weight::Auto => event.needs_periods(),
                Weight::Samples => false,
                Weight::Period => true,
            };
        }
        if sieve.idle_count > 0 {
            let finding = Finding::new(FindingKind::IdleThreads, "").with_count(sieve.idle_count as u64);
            findings.push(finding.with_remedy("--event wall keeps every thread"));
        }
        if choice.has(DerivedEvent::Wall.id(view.profile())) {
            findings.extend_from_slice(&view.subject.recorded.derived().waits(view.profile())?.findings);
        }
        if choice.has(DerivedEvent::Slices.id(view.profile())) {
            findings.extend_from_slice(&view.subject.recorded.derived().slices(view.profile())?.findings);
            findings.retain(|finding| finding.kind != FindingKind::AsyncSlices || !view.subject.writes_timeline);
        } else if choice.names.is_empty() && view.request.or_slices && !events.is_empty() {
            findings.extend(describe_unshown_slices(view, &events)?);
        }
        Ok(Self {
            places: places(view, &events),
            stores: Store::of(view, events.iter().flat_map(|event| event.ids.iter().copied())),
            events,
            extent: choice.extent,
            findings,
            chosen: choice.events.iter().map(|(id, _)| *id).collect(),
            dispersions,
            sieve,
        })
    }

    /// An event's index in `events`, if it is shown.
    #[inline]
    pub fn place(&self, event: EventId) -> Option<u32> {
        self.places[event.index()]
    }

    /// About `most` of the recorded samples that pass, spread evenly. Any event may give a derived one its stacks.
    pub fn some_passing(&self, view: &View, most: usize) -> io::Result<Vec<Sample>> {
        let mut kept = Vec::new();
        let mut stride = 1;
        let mut count = 0u64;
        Store::Recorded.for_each_block(view, |samples| {
            for sample in samples.iter().filter(|sample| self.has_waits() || self.place(sample.event).is_some()) {
                let Some(weight) = self.sieve.period(&view.selection, sample) else { continue };
                if count.is_multiple_of(stride) {
                    kept.push(Sample { weight, ..*sample });
                }
                count += 1;
                if kept.len() == 2 * most {
                    kept = kept.iter().copied().step_by(2).collect();
                    stride *= 2;
                }
            }
        })?;
        Ok(kept)
    }

    #[inline]
    pub fn has_variances(&self) -> bool {
        !self.dispersions.is_empty()
    }

    /// That of a sample's period.
    #[inline]
    pub fn variance(&self, labels: LabelSetId, period: f64) -> f64 {
        self.dispersions.variance(labels, period)
    }

    pub fn has_waits(&self) -> bool {
        self.stores.contains(&Store::Waits)
    }
}

impl View {
    /// The events that are shown and have samples, the main one first.
    pub fn events(&self) -> io::Result<&[ShownEvent]> {
        Ok(&self.shown()?.events)
    }
}
