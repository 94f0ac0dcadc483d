//! Track events, in their present form and in Chrome's older one. Several writers may share a track, so they come in
//! no order, and the builder pairs them once all has been read.

use super::{
    annotations::Annotations,
    descriptors::{Descriptors, ThreadIds},
    sequence::{Context, State},
};
use foldhash::HashMap;
use tracehost_model::{
    Builder, FlowBinding, FlowRole, FlowStep, Lane, Owner, Phase, SliceEvent, Time, TrackId, TrackKind,
};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{
        builtin_clock, flow_direction, instant_scope, interned_data, legacy_event, packet_defaults, track_event,
        track_event_type,
    },
};

/// The track that an event names, or that its sequence implies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Described(u64),
    Thread(ThreadIds),
    /// That of an old-style instant of a process, or of none.
    Instants(Option<i32>),
}

/// What an event does.
#[derive(Clone, Copy)]
enum Action {
    Begin,
    End,
    /// With its duration.
    Complete(u64),
    Counter,
    Flow(FlowRole, FlowBinding),
}

/// What, beside its id, tells an old-style asynchronous operation from others.
#[derive(Clone, Copy)]
enum AsyncScope {
    Category,
    Name,
}

/// The fields of a `TrackEvent`.
struct Event<'a> {
    fields: Fields<'a>,
    kind: u64,
    uuid: Option<u64>,
    name: Option<&'a [u8]>,
    name_id: u64,
    counter: f64,
    legacy: Option<Fields<'a>>,
    time: Option<Time>,
    has_arguments: bool,
    has_flows: bool,
}

impl<'a> Event<'a> {
    fn parse(fields: Fields<'a>, context: &mut Context) -> Self {
        let mut event = Self {
            fields: fields.clone(),
            kind: 0,
            uuid: None,
            name: None,
            name_id: 0,
            counter: 0.0,
            legacy: None,
            time: context.time,
            has_arguments: false,
            has_flows: false,
        };
        for (number, value) in fields {
            match number {
                track_event::TYPE => event.kind = value.uint(),
                track_event::TRACK_UUID => event.uuid = Some(value.uint()),
                track_event::NAME => event.name = Some(value.bytes()),
                track_event::NAME_IID => event.name_id = value.uint(),
                track_event::COUNTER_VALUE => event.counter = value.uint().cast_signed() as f64,
                track_event::DOUBLE_COUNTER_VALUE => event.counter = value.double(),
                track_event::LEGACY_EVENT => event.legacy = Some(value.fields()),
                track_event::DEBUG_ANNOTATIONS => event.has_arguments = true,
                track_event::TIMESTAMP_DELTA_US => event.time = Some(context.advance(value.uint())),
                track_event::TIMESTAMP_ABSOLUTE_US => {
                    event.time = Some(context.convert(builtin_clock::MONOTONIC, value.uint().wrapping_mul(1000)));
                }
                track_event::FLOW_IDS
                | track_event::FLOW_IDS_OLD
                | track_event::TERMINATING_FLOW_IDS
                | track_event::TERMINATING_FLOW_IDS_OLD => event.has_flows = true,
                track_event::EXTRA_COUNTER_VALUES | track_event::EXTRA_DOUBLE_COUNTER_VALUES => {
                    context.skip("counter values that come with slices");
                }
                _ => {}
            }
        }
        event
    }

    fn legacy_value(&self, field: u64) -> Option<Value<'a>> {
        self.legacy.as_ref()?.find_value(field)
    }

    fn legacy_number(&self, field: u64) -> u64 {
        self.legacy_value(field).map_or(0, Value::uint)
    }

    /// The letter that Trace Event JSON has for it, if it is of the older form.
    fn legacy_phase(&self) -> Option<u8> {
        if self.kind != 0 {
            return None;
        }
        self.legacy_value(legacy_event::PHASE).map(|phase| phase.uint() as u8)
    }

    fn action(&self) -> Option<Action> {
        let Some(phase) = self.legacy_phase() else {
            return match self.kind {
                track_event_type::SLICE_BEGIN => Some(Action::Begin),
                track_event_type::SLICE_END => Some(Action::End),
                track_event_type::INSTANT => Some(Action::Complete(0)),
                track_event_type::COUNTER => Some(Action::Counter),
                _ => None,
            };
        };
        let binds_to_enclosing = || self.legacy_number(legacy_event::BIND_TO_ENCLOSING) != 0;
        Some(match phase {
            b'B' | b'b' | b'S' => Action::Begin,
            b'E' | b'e' | b'F' => Action::End,
            b'X' => {
                let microseconds = self.legacy_number(legacy_event::DURATION_US).cast_signed();
                Action::Complete(u64::try_from(microseconds).ok()?.saturating_mul(1000))
            }
            b'I' | b'i' | b'R' | b'n' | b'T' | b'p' => Action::Complete(0),
            b's' => Action::Flow(FlowRole::Start, FlowBinding::Enclosing),
            b't' => Action::Flow(FlowRole::Step, FlowBinding::Enclosing),
            b'f' if binds_to_enclosing() => Action::Flow(FlowRole::End, FlowBinding::Enclosing),
            b'f' => Action::Flow(FlowRole::End, FlowBinding::Next),
            _ => return None,
        })
    }

    /// The thread that it is of if it names no track, given that of its sequence.
    fn implied_thread(&self, of_sequence: Option<ThreadIds>) -> Option<ThreadIds> {
        let pid = self.legacy_value(legacy_event::PID_OVERRIDE).map(Value::int32);
        let tid = self.legacy_value(legacy_event::TID_OVERRIDE).map(Value::int32);
        if let Some(pid) = pid {
            return Some(ThreadIds { pid, tid: tid.unwrap_or(-1) });
        }
        let own = of_sequence?;
        let names_global_track = self.uuid.is_some() && self.kind != 0 && tid.is_none();
        (!names_global_track).then_some(ThreadIds { tid: tid.unwrap_or(own.tid), ..own })
    }

    fn async_scope(&self) -> Option<AsyncScope> {
        match self.legacy_phase()? {
            b'b' | b'e' | b'n' => Some(AsyncScope::Category),
            b'S' | b'T' | b'p' | b'F' => Some(AsyncScope::Name),
            _ => None,
        }
    }

    fn name(&self, state: &'a State) -> &'a [u8] {
        let id = self.legacy_value(legacy_event::NAME_IID).map_or(self.name_id, Value::uint);
        self.name.unwrap_or_else(|| state.string(interned_data::EVENT_NAMES, id).bytes())
    }

    fn categories(&self, state: &'a State) -> Vec<&'a [u8]> {
        let ids = self.fields.every(track_event::CATEGORY_IIDS).flat_map(Value::varints);
        let interned = ids.map(|id| state.string(interned_data::EVENT_CATEGORIES, id));
        interned.chain(self.fields.every(track_event::CATEGORIES)).map(Value::bytes).collect()
    }

    /// An old-style id that holds for all processes.
    fn global_id(&self) -> Option<u64> {
        let id = self.legacy_value(legacy_event::UNSCOPED_ID).or_else(|| self.legacy_value(legacy_event::GLOBAL_ID));
        id.map(Value::uint)
    }

    fn legacy_id(&self) -> u64 {
        self.global_id().unwrap_or_else(|| self.legacy_number(legacy_event::LOCAL_ID))
    }

    /// Adds the flows that pass through its slice.
    fn collect_flows(&self, flows: &mut Vec<FlowStep>) {
        if let Some(id) = self.legacy_value(legacy_event::BIND_ID) {
            let role = match self.legacy_number(legacy_event::FLOW_DIRECTION) {
                flow_direction::OUT => Some(FlowRole::Start),
                flow_direction::INOUT => Some(FlowRole::Step),
                flow_direction::IN => Some(FlowRole::End),
                _ => None,
            };
            flows.extend(role.map(|role| FlowStep { id: id.uint(), role }));
        }
        if !self.has_flows {
            return;
        }
        for (field, old_field, role) in [
            (track_event::FLOW_IDS, track_event::FLOW_IDS_OLD, FlowRole::StartOrStep),
            (track_event::TERMINATING_FLOW_IDS, track_event::TERMINATING_FLOW_IDS_OLD, FlowRole::Terminate),
        ] {
            let before = flows.len();
            flows.extend(self.fields.every(field).flat_map(fixed_words).map(|id| FlowStep { id, role }));
            if flows.len() == before {
                flows.extend(self.fields.every(old_field).flat_map(Value::varints).map(|id| FlowStep { id, role }));
            }
        }
    }
}

/// The entries of a repeated `fixed64` field, packed or not.
fn fixed_words(value: Value) -> impl Iterator<Item = u64> {
    let single = if let Value::Number(word) = value { Some(word) } else { None };
    let (packed, _) = value.bytes().as_chunks();
    single.into_iter().chain(packed.iter().map(|word| u64::from_le_bytes(*word)))
}

fn owner(pid: Option<i32>, time: Time, builder: &mut Builder) -> Owner {
    pid.map_or(Owner::System, |pid| builder.process(pid, time))
}

pub(super) struct TrackEvents<'a> {
    descriptors: &'a Descriptors,
    slice_tracks: HashMap<Place, TrackId>,
    counter_tracks: HashMap<Place, TrackId>,
    /// Working space for one event.
    annotations: Annotations,
    flows: Vec<FlowStep>,
}

impl<'a> TrackEvents<'a> {
    pub fn new(descriptors: &'a Descriptors) -> Self {
        Self {
            descriptors,
            slice_tracks: HashMap::default(),
            counter_tracks: HashMap::default(),
            annotations: Annotations::default(),
            flows: Vec::new(),
        }
    }

    pub fn add(&mut self, fields: Fields, context: &mut Context) {
        let event = Event::parse(fields, context);
        let Some(time) = event.time else { return context.skip("track events with no time") };
        let Some(action) = event.action() else { return context.skip("track events of other types") };
        let defaults = || context.sequence.state.default_for(packet_defaults::TRACK_EVENT_DEFAULTS).fields();
        let uuid = event.uuid.or_else(|| defaults().find_value(track_event::TRACK_UUID).map(Value::uint));
        let place = self.place(&event, uuid, context.sequence.thread);
        match action {
            Action::Counter => self.add_counter(&event, place, time, context),
            Action::Flow(role, binding) => {
                let state = &context.sequence.state;
                let step = FlowStep::keyed((event.legacy_id(), event.categories(state), event.name(state)), role);
                let track = self.slice_track(place, b"", time, context.builder);
                context.builder.add_flow_event(step, track, time, binding);
            }
            Action::Begin | Action::End | Action::Complete(_) => self.add_slice(&event, action, place, time, context),
        }
    }

    /// `uuid` is the event's own or its sequence's default, and `thread` is that of its sequence.
    fn place(&self, event: &Event, uuid: Option<u64>, thread: Option<ThreadIds>) -> Place {
        let place = match (uuid, event.implied_thread(thread)) {
            (None | Some(0), Some(thread)) => Place::Thread(thread),
            (uuid, _) => Place::Described(uuid.unwrap_or(0)),
        };
        match event.legacy_number(legacy_event::INSTANT_EVENT_SCOPE) {
            instant_scope::GLOBAL => Place::Instants(None),
            instant_scope::PROCESS => Place::Instants(self.pid(place)),
            _ => place,
        }
    }

    fn pid(&self, place: Place) -> Option<i32> {
        match place {
            Place::Instants(pid) => pid,
            Place::Described(uuid) => self.descriptors.pid(uuid),
            Place::Thread(thread) => Some(thread.pid),
        }
    }

    /// A track with no name of its own goes by that of its first slice.
    fn slice_track(&mut self, place: Place, slice_name: &[u8], time: Time, builder: &mut Builder) -> TrackId {
        if let Some(track) = self.slice_tracks.get(&place) {
            return *track;
        }
        let descriptor = if let Place::Described(uuid) = place { self.descriptors.get(uuid) } else { None };
        let thread =
            if let Place::Thread(thread) = place { Some(thread) } else { descriptor.and_then(|own| own.thread) };
        let name = match place {
            Place::Instants(_) => "Instants",
            _ => descriptor.map_or("", |own| &own.name),
        };
        let track = if let Some(ThreadIds { pid, tid }) = thread {
            let task = builder.task(Some(pid), tid, time);
            builder.thread_track(task)
        } else {
            let owner = owner(self.pid(place), time, builder);
            builder.track(TrackKind::Nested, owner, if name.is_empty() { slice_name } else { name.as_bytes() }, "")
        };
        self.slice_tracks.insert(place, track);
        track
    }

    fn add_slice(&mut self, event: &Event, action: Action, place: Place, time: Time, context: &mut Context) {
        let state = &context.sequence.state;
        let builder = &mut *context.builder;
        let name = event.name(state);
        let async_scope = event.async_scope();
        let local_to = if async_scope.is_some() && event.global_id().is_none() { self.pid(place) } else { None };
        let lane = match async_scope {
            None => Lane::keyed(place),
            Some(scope) => {
                let names = match scope {
                    AsyncScope::Category => event.categories(state),
                    AsyncScope::Name => vec![name],
                };
                let id_scope = event.legacy_value(legacy_event::ID_SCOPE).map(Value::bytes);
                Lane::keyed((local_to, event.legacy_id(), names, id_scope))
            }
        };
        let mut track = || match async_scope {
            None => self.slice_track(place, name, time, builder),
            Some(_) => {
                let owner = owner(local_to, time, builder);
                builder.track(TrackKind::Async, owner, name, "")
            }
        };
        let phase = match action {
            Action::Begin => Phase::Begin(track()),
            Action::Complete(duration) => Phase::Complete(track(), duration),
            _ => Phase::End,
        };
        self.annotations.arguments.clear();
        if event.has_arguments {
            for annotation in event.fields.every(track_event::DEBUG_ANNOTATIONS) {
                self.annotations.add(annotation.fields(), state);
            }
        }
        let left_out = std::mem::take(&mut self.annotations.left_out);
        builder.source().count_dropped("arguments of slices that are too deep or too many", left_out);
        self.flows.clear();
        event.collect_flows(&mut self.flows);
        let arguments = &self.annotations.arguments;
        builder.queue_slice_event(SliceEvent { time, phase, lane, name, arguments, flows: &self.flows });
    }

    fn add_counter(&mut self, event: &Event, place: Place, time: Time, context: &mut Context) {
        let state = &mut context.sequence.state;
        let builder = &mut *context.builder;
        let uuid = if let Place::Described(uuid) = place { uuid } else { 0 };
        let descriptor = self.descriptors.get(uuid);
        let counter = descriptor.and_then(|descriptor| descriptor.counter.as_ref());
        let mut value = event.counter * counter.map_or(1.0, |counter| counter.multiplier);
        if counter.is_some_and(|counter| counter.is_incremental) {
            let sum = state.counters.entry(uuid).or_default();
            *sum += value;
            value = *sum;
        }
        let track = self.counter_tracks.get(&place).copied().unwrap_or_else(|| {
            let owner = match self.descriptors.thread(uuid) {
                Some(ThreadIds { pid, tid }) => Owner::Thread(builder.task(Some(pid), tid, time)),
                None => owner(self.pid(place), time, builder),
            };
            let own_name = descriptor.map(|descriptor| descriptor.name.as_bytes()).filter(|name| !name.is_empty());
            let name = own_name.unwrap_or_else(|| event.name(state));
            builder.push_track(TrackKind::Counter, owner, name, counter.map_or("", |counter| &counter.unit))
        });
        self.counter_tracks.insert(place, track);
        builder.add_counter(track, time, value);
    }
}
