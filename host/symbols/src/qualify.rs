//! Whole names for inlined C++ functions that have no mangled name, from where DWARF declares them.

use foldhash::HashMap;
use gimli::{AttributeValue, DebuggingInformationEntry, DwTag, EndianSlice, RunTimeEndian, Unit, UnitOffset, UnitRef};
use std::rc::Rc;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// How many references and scopes one name may follow. Damaged DWARF may have cycles.
const MAX_STEPS: u32 = 64;
const LANGUAGES: [gimli::DwLang; 6] = [
    gimli::DW_LANG_C_plus_plus,
    gimli::DW_LANG_C_plus_plus_03,
    gimli::DW_LANG_C_plus_plus_11,
    gimli::DW_LANG_C_plus_plus_14,
    gimli::DW_LANG_C_plus_plus_17,
    gimli::DW_LANG_C_plus_plus_20,
];

/// Where a unit's section lies in memory, and its offset there. Shared and split files have sections of their own.
type UnitKey = (usize, usize);

/// What was learnt of the units so far.
#[derive(Default)]
pub(crate) struct Qualifier<'a> {
    /// By unit: the scope that directly holds each scope, if any does.
    holders: HashMap<UnitKey, HashMap<UnitOffset, UnitOffset>>,
    /// Units that were referred to from others.
    units: HashMap<UnitKey, Rc<Unit<Reader<'a>>>>,
    names: HashMap<(UnitKey, UnitOffset), Option<String>>,
    steps: u32,
}

fn is_class(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type)
}

fn key_of(dwarf: &gimli::Dwarf<Reader<'_>>, header: &gimli::UnitHeader<Reader<'_>>) -> UnitKey {
    (gimli::Section::reader(&dwarf.debug_info).as_ptr().addr(), header.offset().0)
}

fn find_holders(unit: UnitRef<'_, Reader<'_>>) -> gimli::Result<HashMap<UnitOffset, UnitOffset>> {
    let mut holders = HashMap::default();
    let mut open = Vec::<(isize, UnitOffset)>::new();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let depth = entries.next_depth();
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let tag = abbreviation.tag();
        if is_class(tag) || matches!(tag, gimli::DW_TAG_namespace | gimli::DW_TAG_subprogram) {
            holders.extend(open.last().map(|(_, holder)| (offset, *holder)));
            open.push((depth, offset));
        }
    }
    Ok(holders)
}

fn plain_name<'a>(unit: UnitRef<'_, Reader<'a>>, entry: &Entry<'a>) -> Option<String> {
    Some(unit.attr_string(entry.attr_value(gimli::DW_AT_name)?).ok()?.to_string_lossy().into())
}

/// `FILE:LINE:COLUMN`, as far as an entry has them.
fn place<'a>(unit: UnitRef<'_, Reader<'a>>, entry: &Entry<'a>) -> Option<String> {
    let number = |name| entry.attr(name)?.udata_value();
    let file = unit.line_program.as_ref()?.header().file(number(gimli::DW_AT_decl_file)?)?;
    let path = unit.attr_string(file.path_name()).ok()?.to_string_lossy();
    let column = number(gimli::DW_AT_decl_column).map(|column| format!(":{column}")).unwrap_or_default();
    Some(format!("{}:{}{column}", path.rsplit('/').next()?, number(gimli::DW_AT_decl_line)?))
}

impl<'a> Qualifier<'a> {
    /// The whole name of the function that an inlined call refers to. None if its language is not C++.
    pub fn name(&mut self, unit: UnitRef<'_, Reader<'a>>, call: UnitOffset) -> Option<String> {
        let language = unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_language)?;
        if !matches!(language, AttributeValue::Language(language) if LANGUAGES.contains(&language)) {
            return None;
        }
        self.steps = 0;
        self.scope(unit, call, None)
    }

    /// The whole name of a function, class or namespace. `member` is the one inside it that is being named.
    fn scope(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        offset: UnitOffset,
        member: Option<&Entry<'a>>,
    ) -> Option<String> {
        let key = key_of(unit.dwarf, &unit.header);
        if let Some(known) = self.names.get(&(key, offset)) {
            return known.clone();
        }
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return None;
        }
        let entry = unit.entry(offset).ok()?;
        let declaration =
            entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
        let name = match declaration {
            Some(reference) => self.follow(unit, reference),
            None => self.declared(unit, &entry, member),
        };
        self.names.insert((key, offset), name.clone());
        name
    }

    fn follow(&mut self, unit: UnitRef<'_, Reader<'a>>, reference: AttributeValue<Reader<'a>>) -> Option<String> {
        let (dwarf, offset) = match reference {
            AttributeValue::UnitRef(offset) => return self.scope(unit, offset, None),
            AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
            _ => return None,
        };
        let mut headers = dwarf.units();
        let (header, offset) = std::iter::from_fn(|| headers.next().ok()?)
            .find_map(|header| offset.to_unit_offset(&header).map(|offset| (header, offset)))?;
        let key = key_of(dwarf, &header);
        let other = match self.units.get(&key) {
            Some(known) => known.clone(),
            None => self.units.entry(key).or_insert(dwarf.unit(header).ok()?.into()).clone(),
        };
        self.scope(other.unit_ref(dwarf), offset, None)
    }

    fn declared(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        entry: &Entry<'a>,
        member: Option<&Entry<'a>>,
    ) -> Option<String> {
        let own = match plain_name(unit, entry) {
            Some(name) if !name.starts_with("<lambda") => name,
            _ if entry.tag() == gimli::DW_TAG_namespace => "(anonymous namespace)".into(),
            _ if is_class(entry.tag()) => {
                let kind = if is_closure(unit, entry) { "lambda" } else { "unnamed type" };
                match place(unit, entry).or_else(|| place(unit, member?)) {
                    Some(place) => format!("{{{kind} at {place}}}"),
                    None => format!("{{{kind}}}"),
                }
            }
            _ => return None,
        };
        let holders = self.holders.entry(key_of(unit.dwarf, &unit.header));
        let holder = holders.or_insert_with(|| find_holders(unit).unwrap_or_default()).get(&entry.offset()).copied();
        Some(match holder.and_then(|holder| self.scope(unit, holder, Some(entry))) {
            Some(holder) => format!("{holder}::{own}"),
            None => own,
        })
    }
}

/// Whether a class without a name has an `operator()`.
fn is_closure<'a>(unit: UnitRef<'_, Reader<'a>>, class: &Entry<'a>) -> bool {
    let has_call = || {
        let mut tree = unit.entries_tree(Some(class.offset())).ok()?;
        let mut members = tree.root().ok()?.children();
        while !plain_name(unit, members.next().ok()??.entry()).is_some_and(|name| name.starts_with("operator()")) {}
        Some(())
    };
    has_call().is_some()
}
