//! Inlined frames and source lines, for all of a binary's addresses at once.
//!
//! A large binary has hundreds of megabytes of DWARF, and a recording hits a part of its units. So one thread goes
//! through `.debug_info` and hands each unit that holds an address to another, which reads it once and keeps nothing.

mod claims;
mod file;
mod functions;
mod inlined;
mod lines;
mod qualify;
mod split;
mod stored;
mod unit;

use crate::{binaries::Binary, demangle::demangle, elf::Elf};
use claims::Claims;
use file::DebugFile;
use foldhash::HashMap;
use functions::Call;
use gimli::{EndianSlice, RunTimeEndian, UnitOffset};
pub(crate) use inlined::inlined_functions;
use lines::{FileNames, Line};
use qualify::Qualifier;
use split::Split;
use std::{
    rc::Rc,
    sync::{Arc, Mutex},
};
use stored::StoredUnit;
use tracehost_base::lock;
use unit::{References, Unit};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// One function at an address. Several lie at one address where calls were inlined.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scope {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: u32,
}

pub(crate) fn endian(elf: &Elf) -> RunTimeEndian {
    if elf.endian == object::Endianness::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
}

/// What one unit says.
struct Answer {
    offset: u64,
    /// Each address that it holds, with its scopes.
    places: Vec<(u64, Vec<Scope>)>,
    lacks_split: bool,
}

/// Names the functions of one unit.
struct Namer<'a> {
    unit: Rc<Unit<'a>>,
    references: References<'a>,
    qualifier: Qualifier,
    known: HashMap<UnitOffset, Option<String>>,
}

impl<'a> Namer<'a> {
    fn new(unit: Rc<Unit<'a>>) -> Self {
        Self { unit, references: References::default(), qualifier: Qualifier::default(), known: HashMap::default() }
    }

    fn name(&mut self, call: &Call) -> Option<String> {
        if let Some(known) = self.known.get(&call.entry) {
            return known.clone();
        }
        let raw = self.references.function_name(&self.unit, call.entry);
        let mut name = raw.as_deref().map(demangle);
        // An inlined function that no other file can call has only its plain name. Another's may fail to demangle.
        if call.is_inlined && raw.is_some_and(|raw| !raw.starts_with("_Z") || name.as_ref() == Some(&raw)) {
            name = self.qualifier.name(&mut self.references, &self.unit, call.entry).or(name);
        }
        self.known.insert(call.entry, name.clone());
        name
    }

    /// `calls` are outermost first, and the scopes innermost first.
    fn scopes(&mut self, calls: &[Call], innermost: Option<Line>, files: &mut FileNames) -> Vec<Scope> {
        let mut scope = |name, place: Line| Scope { name, file: files.get(place.file), line: place.line };
        if calls.is_empty() {
            return Vec::from_iter(innermost.map(|place| scope(None, place)));
        }
        let mut place = innermost.unwrap_or_default();
        let mut scopes = Vec::new();
        for call in calls.iter().rev() {
            let name = self.name(call);
            // An inlined function has no name if that is in a shared file that was not found. Its caller stands for it.
            if name.is_some() || !call.is_inlined {
                scopes.push(scope(name, place));
            }
            place = call.site;
        }
        scopes
    }
}

/// None: the unit holds none of the addresses, or cannot be read.
fn ask(file: &DebugFile, split: &Split, stored: &StoredUnit, claims: &Claims) -> Option<Answer> {
    let unit = Rc::new(Unit::open(file, stored)?);
    let addresses = claims.addresses_of(stored.offset, &unit)?;
    let lines = lines::find(&unit, &addresses);
    let split_sections = split.sections_of(&unit);
    let split_unit = split_sections.as_ref().and_then(|sections| sections.open(&unit));
    let lacks_split = unit.parsed.dwo_id.is_some() && split_unit.is_none();
    let with_functions = split_unit.map_or(unit.clone(), Rc::new);
    let calls = functions::find(&with_functions, &addresses)?;
    let mut namer = Namer::new(with_functions);
    let mut files = FileNames::of(&unit);
    let mut places = Vec::new();
    for (index, address) in addresses.iter().enumerate() {
        places.push((*address, namer.scopes(&calls[index], lines[index], &mut files)));
    }
    Some(Answer { offset: stored.offset, places, lacks_split })
}

/// The functions at each of the sorted `addresses`, innermost first, and whether split DWARF was missing for some.
/// An address has none where DWARF says nothing.
pub(crate) fn scopes(elf: &Elf, binary: &Binary, addresses: &[u64]) -> (Vec<Vec<Scope>>, bool) {
    let file = &DebugFile::new(elf, binary.shared_debug.as_ref());
    let split = &Split::of(binary);
    let claims = &Claims::find(elf, addresses);
    let answers = &Mutex::new(Vec::new());
    let is_sound = rayon::in_place_scope(|workers| {
        file.units.visit(claims, |stored: Arc<StoredUnit>| {
            workers.spawn(move |_| {
                let answer = ask(file, split, &stored, claims);
                lock(answers).extend(answer);
            });
        })
    });
    let mut answers = if is_sound { std::mem::take(&mut *lock(answers)) } else { Vec::new() };
    let lacks_split = answers.iter().any(|answer| answer.lacks_split);
    // Of several units that have a copy of one function, the linker keeps that of the first.
    answers.sort_by_key(|answer| answer.offset);
    let mut found = vec![Vec::new(); addresses.len()];
    for (address, scopes) in answers.into_iter().flat_map(|answer| answer.places) {
        let equal = claims::positions(addresses, address..address.saturating_add(1));
        if found[equal.clone()].iter().all(Vec::is_empty)
            && let Some((last, others)) = found[equal].split_last_mut()
        {
            others.fill_with(|| scopes.clone());
            *last = scopes;
        }
    }
    (found, lacks_split)
}
