//! The state that one writer's packets build up: interned entries, defaults and clocks.

use super::{
    clocks::{self, Conversions, OF_SEQUENCE, Reading},
    descriptors::ThreadIds,
    heap::Resolved,
    scan::clears_state,
};
use foldhash::HashMap;
use tracehost_model::{BuildId, Builder, LocationId, ModuleId, StackId, Time};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{builtin_clock, interned, interned_data, mapping, packet, packet_defaults, sequence_flags},
};

/// Linux's `PATH_MAX`.
const MAX_PATH: usize = 4096;
/// The digits of a SHA-256. Any number of mappings may refer to one string.
const MAX_BUILD_ID: usize = 64;

/// A clock that only this sequence has.
struct OwnClock {
    /// Its latest reading, which an incremental clock moves on.
    now: Reading,
    /// What it read at its snapshot, and what a shared clock did.
    then: u64,
    shared: Option<Reading>,
}

/// What is forgotten when a sequence clears its state.
#[derive(Default)]
pub(super) struct State {
    /// By their field of `InternedData`, and their id.
    interned: HashMap<(u64, u64), Box<[u8]>>,
    defaults: Vec<u8>,
    /// What interned entries have become.
    pub modules: HashMap<u64, ModuleId>,
    pub frames: HashMap<u64, LocationId>,
    pub stacks: HashMap<u64, StackId>,
    pub heap: Resolved,
    /// The sums of incremental counters, by track.
    pub counters: HashMap<u64, f64>,
}

#[derive(Default)]
pub(super) struct Sequence {
    pub state: State,
    /// Whether packets have been lost since the state was last cleared.
    is_broken: bool,
    clocks: HashMap<u64, OwnClock>,
    /// From a `ThreadDescriptor`: the pid and tid, and the monotonic time that old-style differences count from.
    pub thread: Option<ThreadIds>,
    pub reference_time: u64,
}

/// What a packet is read with.
pub(super) struct Context<'a> {
    pub id: u64,
    pub sequence: &'a mut Sequence,
    /// On the main clock.
    pub time: Option<Time>,
    pub clocks: &'a mut Conversions,
    pub builder: &'a mut Builder,
}

impl Context<'_> {
    pub fn convert(&mut self, clock: u64, time: u64) -> Time {
        self.clocks.convert(clock, time, self.builder)
    }

    /// Moves the sequence's reference time on by some microseconds, and gives it on the main clock.
    pub fn advance(&mut self, microseconds: u64) -> Time {
        self.sequence.reference_time = self.sequence.reference_time.wrapping_add(microseconds.wrapping_mul(1000));
        self.convert(builtin_clock::MONOTONIC, self.sequence.reference_time)
    }

    /// Counts something that is not read. `what` is a plural phrase.
    pub fn skip(&mut self, what: &str) {
        self.builder.source().count_dropped(what, 1);
    }
}

impl State {
    pub fn intern(&mut self, table: u64, entry: Value) {
        self.interned.insert((table, entry.fields().get(interned::IID).uint()), entry.bytes().into());
    }

    pub fn entry(&self, table: u64, id: u64) -> Option<Fields<'_>> {
        self.interned.get(&(table, id)).map(|bytes| Fields::new(bytes))
    }

    /// Empty if there is no such string.
    pub fn string(&self, table: u64, id: u64) -> Value<'_> {
        self.entry(table, id).map_or(Value::Bytes(&[]), |entry| entry.get(interned::STR))
    }

    /// The path of a `Mapping`, which is stored without its slashes.
    pub fn mapping_path(&self, fields: &Fields) -> String {
        let mut path = Vec::new();
        for id in fields.every(mapping::PATH_STRING_IDS).flat_map(Value::varints) {
            let part = self.string(interned_data::MAPPING_PATHS, id).bytes();
            if path.len() + part.len() >= MAX_PATH {
                break;
            }
            path.push(b'/');
            path.extend(part);
        }
        String::from_utf8_lossy(&path).into()
    }

    /// The build id of a `Mapping`, which is stored as its bytes, or as their hexadecimal digits.
    pub fn mapping_build_id(&self, fields: &Fields) -> Option<BuildId> {
        let stored = self.string(interned_data::BUILD_IDS, fields.get(mapping::BUILD_ID).uint()).bytes();
        let stored = &stored[..stored.len().min(MAX_BUILD_ID)];
        BuildId::new(&hex::decode(stored).unwrap_or(stored.into()))
    }

    pub fn default_for(&self, field: u64) -> Value<'_> {
        Fields::new(&self.defaults).get(field)
    }
}

impl Sequence {
    /// Takes in a packet's changes. False if the packet relies on state that was lost.
    pub fn update(&mut self, fields: &Fields) -> bool {
        let mut needs_state = false;
        let mut is_cleared = false;
        let mut has_changes = false;
        for (number, value) in fields.clone() {
            is_cleared |= clears_state(number, value);
            match number {
                packet::SEQUENCE_FLAGS => needs_state = value.uint() & sequence_flags::NEEDS_INCREMENTAL_STATE != 0,
                packet::PREVIOUS_PACKET_DROPPED => self.is_broken |= value.uint() != 0,
                packet::INTERNED_DATA | packet::TRACE_PACKET_DEFAULTS | packet::CLOCK_SNAPSHOT => has_changes = true,
                _ => {}
            }
        }
        if is_cleared {
            self.state = State::default();
            self.is_broken = false;
        }
        if has_changes {
            for (number, value) in fields.clone() {
                self.change(number, value);
            }
        }
        let lacks_state = needs_state && self.is_broken;
        !lacks_state && !super::bundles::is_of_another_machine(fields)
    }

    fn change(&mut self, number: u64, value: Value) {
        match number {
            packet::TRACE_PACKET_DEFAULTS => self.state.defaults = value.bytes().into(),
            packet::INTERNED_DATA => {
                for (table, entry) in value.fields() {
                    self.state.intern(table, entry);
                }
            }
            packet::CLOCK_SNAPSHOT => {
                let (own, shared): (Vec<_>, Vec<_>) = clocks::readings(&value.fields())
                    .into_iter()
                    .partition(|reading| OF_SEQUENCE.contains(&reading.id));
                let shared = shared.iter().find(|reading| reading.id == builtin_clock::BOOTTIME).or(shared.first());
                for now in own {
                    self.clocks.insert(now.id, OwnClock { now, then: now.nanoseconds, shared: shared.copied() });
                }
            }
            _ => {}
        }
    }

    /// A packet's time on the main clock.
    pub fn time(&mut self, fields: &Fields, clocks: &mut Conversions, builder: &mut Builder) -> Option<Time> {
        let ticks = fields.find_value(packet::TIMESTAMP)?.uint();
        let given = fields.find_value(packet::TIMESTAMP_CLOCK_ID);
        let id = given.unwrap_or_else(|| self.state.default_for(packet_defaults::TIMESTAMP_CLOCK_ID)).uint();
        let Some(clock) = self.clocks.get_mut(&id) else { return Some(clocks.convert(id, ticks, builder)) };
        let base = if clock.now.is_incremental { clock.now.nanoseconds } else { 0 };
        clock.now.nanoseconds = base.wrapping_add(ticks.wrapping_mul(clock.now.unit));
        let Some(shared) = clock.shared else { return Some(clocks::timestamp(clock.now.nanoseconds)) };
        Some(clocks.convert(
            shared.id,
            shared.nanoseconds.wrapping_add(clock.now.nanoseconds.wrapping_sub(clock.then)),
            builder,
        ))
    }
}
