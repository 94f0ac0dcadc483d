//! The events that the user, the exporter or the defaults ask for, before any sample is looked at.

use crate::{
    View, Wall, Weight,
    derived::{self, DerivedEvent, Extent},
    filter::picks_event,
};
use std::io;
use tracehost_model::{Event, EventId, EventRole, HeapEvent, Id};

pub(crate) struct Choice {
    /// In order of their ids.
    pub events: Vec<(EventId, Event)>,
    /// The names that they were asked for by. Empty if they are the defaults.
    pub names: Vec<String>,
    /// The stacks that the view's tree holds.
    pub extent: Extent,
}

impl Choice {
    /// The recorded events, and those that can be derived. Only the user gets waits from scheduling alone.
    pub fn existing(view: &View) -> Vec<(EventId, Event)> {
        let profile = view.profile();
        let is_named = view.options.filter.events.iter().any(|name| derived::is_of_waits(name));
        let exists = |event: &DerivedEvent| match event {
            DerivedEvent::Slices => !profile.timeline.slices.is_empty(),
            _ => derived::has_sampled_waits(profile) || (is_named && derived::has_scheduling(profile)),
        };
        let recorded = profile.events.rows().iter().enumerate().map(|(id, event)| (EventId::at(id), event.clone()));
        let derived = DerivedEvent::ALL.into_iter().filter(exists).map(|event| (event.id(profile), event.event()));
        recorded.chain(derived).collect()
    }

    /// The events that an exporter means by a name: the one that has it, with other profilers' heap events of the same
    /// meaning, or else those that `--event` would give.
    pub fn named(view: &View, name: &str) -> Vec<(EventId, Event)> {
        let mut events = Self::existing(view);
        let is_exact = events.iter().any(|(_, event)| event.name == name);
        let has_name = |event: &Event| event.name == name || HeapEvent::of(event).is_some_and(|own| own.name() == name);
        events.retain(|(_, event)| if is_exact { has_name(event) } else { picks_event(name, event) });
        events
    }

    fn has_wall_by_default(view: &View) -> io::Result<bool> {
        let profile = view.profile();
        match view.request.wall {
            Wall::Nowhere => Ok(false),
            // Waits have no number of samples that would mean anything.
            _ if view.request.weight == Weight::Samples => Ok(false),
            Wall::Beside if derived::were_waits_asked_for(profile) && derived::has_sampled_waits(profile) => Ok(true),
            Wall::Beside | Wall::Instead => view.subject.recorded.derived().has_wait_stacks(profile),
        }
    }

    fn defaults(view: &View) -> io::Result<Vec<(EventId, Event)>> {
        let profile = view.profile();
        let request = &view.request;
        let has_wall = Self::has_wall_by_default(view)?;
        let mut events = Self::existing(view);
        events.retain(|(id, event)| match event.role {
            EventRole::Derived if *id == DerivedEvent::Wall.id(profile) => has_wall,
            EventRole::Derived if *id == DerivedEvent::Slices.id(profile) => {
                request.or_slices && profile.sample_count == 0
            }
            EventRole::Derived => false,
            EventRole::Sampled | EventRole::Counted => !has_wall || request.wall == Wall::Beside,
        });
        Ok(events)
    }

    pub fn of(view: &View) -> io::Result<Self> {
        let profile = view.profile();
        let mut names = view.options.filter.events.clone();
        let events = if !names.is_empty() {
            let is_named = |event: &Event| names.iter().any(|name| picks_event(name, event));
            Self::existing(view).into_iter().filter(|(_, event)| is_named(event)).collect()
        } else if let Some(name) = &view.request.event {
            names.push(name.clone());
            Self::named(view, name)
        } else {
            Self::defaults(view)?
        };
        let mut choice = Self { events, names, extent: Extent::default() };
        // An exporter may turn to the waits after it has read the tree.
        choice.extent.waits = derived::has_sampled_waits(profile)
            || choice.has(DerivedEvent::Wall.id(profile))
            || choice.has(DerivedEvent::OffCpu.id(profile));
        choice.extent.slices = choice.has(DerivedEvent::Slices.id(profile));
        Ok(choice)
    }

    pub fn has(&self, event: EventId) -> bool {
        self.events.iter().any(|(id, _)| *id == event)
    }
}
