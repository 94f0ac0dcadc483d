//! Which unit to ask for which address.

use super::{endian, lines, unit::Unit};
use crate::elf::Elf;
use std::{borrow::Cow, collections::BTreeMap, ops::Range};

/// Where the sorted `addresses` are that lie in some code. The linker leaves code that it has dropped at address 0.
#[inline]
pub(super) fn positions(addresses: &[u64], code: Range<u64>) -> Range<usize> {
    if code.start == 0 || code.is_empty() {
        return 0..0;
    }
    addresses.partition_point(|at| *at < code.start)..addresses.partition_point(|at| *at < code.end)
}

/// What `.debug_aranges` says of a unit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    /// It holds some of the addresses.
    Some,
    None,
    /// It is not listed. It may hold any address that no listed unit does, or entries that others refer to.
    Unknown,
}

pub(super) struct Claims {
    /// The sorted addresses of each listed unit, by its offset.
    listed: BTreeMap<u64, Vec<u64>>,
    unclaimed: Vec<u64>,
}

/// By address, the offset of the first unit that claims it. Adds each unit to `listed`.
fn read_aranges(elf: &Elf, addresses: &[u64], listed: &mut BTreeMap<u64, Vec<u64>>) -> Option<Vec<Option<u64>>> {
    let section = elf.section(gimli::SectionId::DebugAranges.name())?;
    let mut headers = gimli::DebugAranges::new(&section, endian(elf)).headers();
    let mut owners = vec![None::<u64>; addresses.len()];
    while let Some(header) = headers.next().ok()? {
        let gimli::DebugInfoOffset(offset) = header.debug_info_offset();
        let offset = offset as u64;
        let mut entries = header.entries();
        while let Some(range) = entries.next().ok()?.map(|entry| entry.range()) {
            listed.entry(offset).or_default();
            for owner in &mut owners[positions(addresses, range.begin..range.end)] {
                *owner = Some(owner.map_or(offset, |other| other.min(offset)));
            }
        }
    }
    Some(owners)
}

impl Claims {
    /// `addresses` are sorted.
    pub fn find(elf: &Elf, addresses: &[u64]) -> Self {
        let mut addresses = addresses.to_vec();
        addresses.dedup();
        let mut listed = BTreeMap::new();
        let Some(owners) = read_aranges(elf, &addresses, &mut listed) else {
            return Self { listed: BTreeMap::new(), unclaimed: addresses };
        };
        let mut unclaimed = Vec::new();
        for (address, owner) in addresses.into_iter().zip(owners) {
            owner.and_then(|offset| listed.get_mut(&offset)).unwrap_or(&mut unclaimed).push(address);
        }
        Self { listed, unclaimed }
    }

    /// For one who asks about no address.
    pub fn of_every_unit() -> Self {
        Self { listed: BTreeMap::new(), unclaimed: vec![0] }
    }

    pub fn of(&self, offset: u64) -> Claim {
        match self.listed.get(&offset) {
            Some(addresses) if addresses.is_empty() => Claim::None,
            Some(_) => Claim::Some,
            None => Claim::Unknown,
        }
    }

    /// Whether some address may be in a unit that is not listed.
    pub fn has_unclaimed(&self) -> bool {
        !self.unclaimed.is_empty()
    }

    /// The offset of the last unit that may hold an address.
    pub fn last_offset(&self) -> Option<u64> {
        if self.has_unclaimed() {
            return Some(u64::MAX);
        }
        self.listed.iter().rev().find(|(_, addresses)| !addresses.is_empty()).map(|(offset, _)| *offset)
    }

    /// The sorted addresses that a unit holds. None: it holds none.
    pub fn addresses_of(&self, offset: u64, unit: &Unit) -> Option<Cow<'_, [u64]>> {
        if let Some(listed) = self.listed.get(&offset) {
            return Some(listed.into());
        }
        let root = unit.root().filter(|root| root.tag() != gimli::DW_TAG_partial_unit)?;
        let mut held = Vec::new();
        let mut states_its_code = false;
        unit.for_each_range(&root, |code| {
            states_its_code = true;
            held.extend_from_slice(&self.unclaimed[positions(&self.unclaimed, code)]);
        });
        if !states_its_code {
            let with_lines = self.unclaimed.iter().zip(lines::find(unit, &self.unclaimed));
            held.extend(with_lines.filter(|(_, line)| line.is_some()).map(|(address, _)| address));
        }
        held.sort_unstable();
        held.dedup();
        (!held.is_empty()).then(|| held.into())
    }
}
