//! From addresses to the ids of their locations. Every frame of every new stack asks.

use super::history::History;
use foldhash::HashMap;
use tracehost_model::{Builder, Location, LocationId, SpaceVersion};

/// The list of recent addresses has two to this power, which fit in a core's own cache.
const RECENT_BITS: u32 = 13;

/// How an address came into a chain.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AddressKind {
    Interrupted,
    Return,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    /// Its top bit marks a return address.
    era: u64,
    address: u64,
}

impl Key {
    #[inline]
    fn recent_slot(self) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        ((self.address ^ self.era.rotate_left(20)).wrapping_mul(GOLDEN_RATIO) >> (64 - RECENT_BITS)) as usize
    }
}

pub(super) struct Locations<'a> {
    history: &'a History,
    /// The last address that was asked for in each slot. With only `mapped`, the `stacks` benchmark takes 8% longer.
    recent: Vec<Option<(Key, LocationId)>>,
    mapped: HashMap<Key, LocationId>,
    /// How often an address was in no mapping.
    pub unmapped_count: u64,
}

impl<'a> Locations<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, recent: vec![None; 1 << RECENT_BITS], mapped: HashMap::default(), unmapped_count: 0 }
    }

    /// `space` is none for a guest's or a hypervisor's address.
    #[inline(always)]
    pub fn id(
        &mut self,
        space: Option<SpaceVersion>,
        address: u64,
        kind: AddressKind,
        builder: &mut Builder,
    ) -> LocationId {
        let Some(space) = space else { return self.unmapped(address, kind, builder) };
        let key = Key { era: space.era() | u64::from(kind == AddressKind::Return) << 63, address };
        match self.recent[key.recent_slot()] {
            Some((recent, id)) if recent == key => id,
            _ => self.look_up(key, space, kind, builder),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, key: Key, space: SpaceVersion, kind: AddressKind, builder: &mut Builder) -> LocationId {
        let id = match self.mapped.get(&key) {
            Some(known) => *known,
            None => {
                let Some(region) = self.history.mappings.find(space, key.address) else {
                    return self.unmapped(key.address, kind, builder);
                };
                let address = key.address.wrapping_add(region.bias);
                let location = Location { module: region.module, address, is_return: kind == AddressKind::Return };
                *self.mapped.entry(key).or_insert(builder.location(location))
            }
        };
        self.recent[key.recent_slot()] = Some((key, id));
        id
    }

    #[cold]
    fn unmapped(&mut self, address: u64, kind: AddressKind, builder: &mut Builder) -> LocationId {
        self.unmapped_count += 1;
        builder.location(Location { module: self.history.unknown, address, is_return: kind == AddressKind::Return })
    }
}
