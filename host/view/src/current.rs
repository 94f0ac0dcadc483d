//! The view that the functions of the `profile` and `timeline` interfaces read. They change its request, step by
//! step, and each step opens another view.

use crate::{Batch, Cursor, Detail, Keys, Request, Stacks, Subject, View, derived::DerivedEvent, samples::Choice};
use std::{io, sync::Arc};
use tracehost_model::{Event, Finding, FindingKind, Id, Part};

/// An event as `profile.events` lists it.
pub struct ListedEvent {
    /// What it is.
    pub event: Event,
    /// How many of its samples pass.
    pub samples: u64,
    /// Their period, rounded.
    pub period: u64,
}

/// A tree that an exporter has opened.
#[derive(Clone)]
pub struct OpenStacks {
    /// The tree.
    pub stacks: Arc<Stacks>,
    /// The view that it came from. None: it goes with the current one.
    view: Option<Arc<View>>,
    subject: Arc<Subject>,
}

impl OpenStacks {
    /// A view's own.
    pub fn of(view: &Arc<View>) -> io::Result<Self> {
        Ok(Self { stacks: view.stacks()?.clone(), view: Some(view.clone()), subject: view.subject.clone() })
    }

    /// The function and file names that its frames refer to.
    pub fn strings(&self) -> Vec<String> {
        [self.subject.recorded.names().strings.rows(), &self.stacks.added_strings].concat()
    }
}

/// Rows, and their periods as whole numbers.
pub struct WholeBatch {
    /// Without their states.
    pub rows: Batch,
    /// None is negative.
    pub period: Vec<u64>,
}

/// A cursor whose periods are whole and not negative.
pub struct WholeCursor {
    cursor: Cursor,
    /// By the view's event, the id that the exporter knows it by.
    event_ids: Vec<u32>,
    /// Those of the last batch.
    pub states: Vec<u8>,
}

fn rounded(period: f64) -> u64 {
    period.round() as u64
}

impl WholeCursor {
    /// The next rows.
    pub fn next_batch(&mut self) -> io::Result<WholeBatch> {
        let mut batch = self.cursor.next_batch()?;
        for event in &mut batch.event {
            *event = self.event_ids[*event as usize];
        }
        self.states = std::mem::take(&mut batch.state);
        let period = batch.period.iter().copied().map(rounded).collect();
        Ok(WholeBatch { rows: batch, period })
    }
}

/// The request so far, and its view.
pub struct Current {
    subject: Arc<Subject>,
    request: Request,
    view: Option<Arc<View>>,
}

impl Current {
    /// With the default request.
    pub fn new(subject: Arc<Subject>) -> Self {
        Self { subject, request: Request::default(), view: None }
    }

    /// What it is of.
    pub fn subject(&self) -> &Arc<Subject> {
        &self.subject
    }

    /// The view of the request as it now stands.
    pub fn view(&mut self) -> io::Result<Arc<View>> {
        match &self.view {
            Some(view) => Ok(view.clone()),
            None => Ok(self.view.insert(View::open(&self.subject, self.request.clone())?.into()).clone()),
        }
    }

    fn change(&mut self) -> &mut Request {
        self.view = None;
        &mut self.request
    }

    /// Every recorded event by its id, and then the derived ones if one of them was chosen.
    pub fn events(&mut self) -> io::Result<Vec<ListedEvent>> {
        let view = self.view()?;
        let shown = view.shown()?;
        let recorded = view.profile().events.rows();
        let has_derived = shown.chosen.iter().any(|id| id.index() >= recorded.len());
        let derived = if has_derived { DerivedEvent::ALL.map(DerivedEvent::event).into() } else { Vec::new() };
        let unseen = |event| ListedEvent { event, samples: 0, period: 0 };
        let mut events: Vec<ListedEvent> = recorded.iter().cloned().chain(derived).map(unseen).collect();
        for event in &shown.events {
            let period = rounded(event.period);
            events[event.ids[0].index()] = ListedEvent { event: event.event.clone(), samples: event.samples, period };
        }
        Ok(events)
    }

    /// Whether any wait has a recorded stack.
    pub fn has_waits(&self) -> io::Result<bool> {
        self.subject.recorded.derived().has_wait_stacks(self.subject.recorded.profile())
    }

    /// False, and no change, if the user chose events or there is no such event.
    pub fn choose_event(&mut self, name: &str) -> io::Result<bool> {
        let view = self.view()?;
        let is_chosen = view.options.filter.events.is_empty() && !Choice::named(&view, name).is_empty();
        if is_chosen {
            self.change().event = Some(name.into());
        }
        Ok(is_chosen)
    }

    /// Gives how many threads that leaves out.
    pub fn set_idle_threads_aside(&mut self) -> io::Result<usize> {
        let view = self.view()?;
        let count = self.subject.idle_tasks(&view.options)?.map_or(0, |idle| idle.len());
        self.change().drops_idle_threads = true;
        Ok(count)
    }

    /// The files that have been left out.
    pub fn left_out(&mut self) -> &mut Vec<Part> {
        &mut self.change().left_out
    }

    /// Drops the user's filters, and all changes so far.
    pub fn lift_filters(&mut self) {
        let verbatim = self.request.verbatim;
        *self.change() = Request { is_unfiltered: true, verbatim, ..Request::default() };
    }

    /// Builds a tree. From here on, `--focus` and `--ignore` match the frames that it has.
    pub fn open_stacks(&mut self, detail: Detail, verbatim: bool) -> io::Result<OpenStacks> {
        if self.request.verbatim != verbatim {
            self.change().verbatim = verbatim;
        }
        let view = self.view()?;
        let stacks = view.build_stacks(detail)?;
        Ok(OpenStacks { stacks: stacks.into(), view: None, subject: self.subject.clone() })
    }

    fn whole(
        &mut self,
        stacks: &OpenStacks,
        open: impl FnOnce(&Arc<View>) -> io::Result<Cursor>,
    ) -> io::Result<WholeCursor> {
        let view = stacks.view.clone().map_or_else(|| self.view(), Ok)?;
        let events = view.events()?;
        if events.iter().any(|event| event.is_fractional || event.magnitude != event.period) {
            self.subject.add_findings(&[Finding::new(FindingKind::RoundedWeights, &self.subject.exporter)]);
        }
        let event_ids = match stacks.view {
            Some(_) => (0..events.len() as u32).collect(),
            None => events.iter().map(|event| event.ids[0].0).collect(),
        };
        Ok(WholeCursor { cursor: open(&view)?, event_ids, states: Vec::new() })
    }

    /// Sums by event, stack and `keys`.
    pub fn totals(&mut self, stacks: &OpenStacks, keys: &Keys) -> io::Result<WholeCursor> {
        self.whole(stacks, |view| view.totals_in(&stacks.stacks, keys))
    }

    /// Every sample, in time order.
    pub fn samples(&mut self, stacks: &OpenStacks) -> io::Result<WholeCursor> {
        self.whole(stacks, |view| view.samples_in(&stacks.stacks))
    }
}
