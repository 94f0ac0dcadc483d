//! Which functions the compiler has copied into their callers.

use super::{
    Namer,
    claims::Claims,
    file::DebugFile,
    functions::Call,
    lines::Line,
    split::Split,
    stored::StoredUnit,
    unit::{Unit, declaration_of},
};
use crate::{binaries::Binary, elf::Elf};
use foldhash::HashMap;
use gimli::AttributeValue;
use std::{
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, Mutex},
};
use tracehost_base::lock;

/// One inlined call of each function in a unit, and how many the unit has.
fn calls_in(unit: &Unit) -> gimli::Result<Vec<(Call, u64)>> {
    let mut by_origin = HashMap::default();
    let mut entries = unit.parsed.entries_raw(None)?;
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine {
            continue;
        }
        let origin = match unit.entry(offset).as_ref().and_then(declaration_of) {
            Some(AttributeValue::UnitRef(origin)) => origin,
            _ => offset,
        };
        let (_, count) =
            by_origin.entry(origin).or_insert((Call { entry: offset, is_inlined: true, site: Line::default() }, 0));
        *count += 1;
    }
    Ok(by_origin.into_values().collect())
}

fn names_in(file: &DebugFile, split: &Split, stored: &StoredUnit) -> Option<Vec<(String, u64)>> {
    let unit = Unit::open(file, stored)?;
    let split_sections = split.sections_of(&unit);
    let unit = Rc::new(split_sections.as_ref().and_then(|sections| sections.open(&unit)).unwrap_or(unit));
    let calls = calls_in(&unit).ok()?;
    let mut namer = Namer::new(unit);
    Some(calls.iter().filter_map(|(call, count)| Some((namer.name(call)?, *count))).collect())
}

/// The demangled name of each, with the number of its copies.
pub(crate) fn inlined_functions(elf: &Elf, binary: &Binary) -> BTreeMap<String, u64> {
    let file = &DebugFile::new(elf, binary.shared_debug.as_ref());
    let split = &Split::of(binary);
    let copies = Mutex::new(BTreeMap::new());
    rayon::in_place_scope(|workers| {
        file.units.visit(&Claims::of_every_unit(), |stored: Arc<StoredUnit>| {
            let copies = &copies;
            workers.spawn(move |_| {
                for (name, count) in names_in(file, split, &stored).unwrap_or_default() {
                    *lock(copies).entry(name).or_default() += count;
                }
            });
        })
    });
    std::mem::take(&mut lock(&copies))
}
