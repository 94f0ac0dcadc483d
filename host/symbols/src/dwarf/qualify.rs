//! Whole names for inlined C++ functions that have no mangled name, from where DWARF declares them.

use super::unit::{Entry, References, Unit, declaration_of};
use foldhash::HashMap;
use gimli::{AttributeValue, DwTag, UnitOffset};
use std::rc::Rc;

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

/// What was learnt of the units so far, by their [keys](Unit::key).
#[derive(Default)]
pub(super) struct Qualifier {
    /// The scope that directly holds each scope, if any does.
    holders: HashMap<usize, HashMap<UnitOffset, UnitOffset>>,
    names: HashMap<(usize, UnitOffset), Option<String>>,
    steps: u32,
}

fn is_class(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type)
}

fn find_holders(unit: &Unit) -> gimli::Result<HashMap<UnitOffset, UnitOffset>> {
    let mut holders = HashMap::default();
    let mut open = Vec::<(isize, UnitOffset)>::new();
    let mut entries = unit.parsed.entries_raw(None)?;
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

fn plain_name<'a>(unit: &Unit<'a>, entry: &Entry<'a>) -> Option<String> {
    unit.text_of(entry, gimli::DW_AT_name)
}

/// `FILE:LINE:COLUMN`, as far as an entry has them.
fn place<'a>(unit: &Unit<'a>, entry: &Entry<'a>) -> Option<String> {
    let number = |name| entry.attr(name)?.udata_value();
    let file = unit.parsed.line_program.as_ref()?.header().file(number(gimli::DW_AT_decl_file)?)?;
    let path = unit.text(file.path_name())?;
    let column = number(gimli::DW_AT_decl_column).map(|column| format!(":{column}")).unwrap_or_default();
    Some(format!("{}:{}{column}", path.rsplit('/').next()?, number(gimli::DW_AT_decl_line)?))
}

impl Qualifier {
    /// The whole name of the function that an inlined call refers to. None if its language is not C++.
    pub fn name<'a>(&mut self, others: &mut References<'a>, unit: &Rc<Unit<'a>>, call: UnitOffset) -> Option<String> {
        let language = unit.root()?.attr_value(gimli::DW_AT_language)?;
        if !matches!(language, AttributeValue::Language(language) if LANGUAGES.contains(&language)) {
            return None;
        }
        self.steps = 0;
        self.scope(others, unit, call, None)
    }

    /// The whole name of a function, class or namespace. `member` is the one inside it that is being named.
    fn scope<'a>(
        &mut self,
        others: &mut References<'a>,
        unit: &Rc<Unit<'a>>,
        offset: UnitOffset,
        member: Option<&Entry<'a>>,
    ) -> Option<String> {
        if let Some(known) = self.names.get(&(unit.key(), offset)) {
            return known.clone();
        }
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return None;
        }
        let entry = unit.entry(offset)?;
        let name = match declaration_of(&entry) {
            Some(reference) => {
                let (home, declaration) = others.follow(unit, reference)?;
                self.scope(others, &home, declaration, None)
            }
            None => self.declared(others, unit, &entry, member),
        };
        self.names.insert((unit.key(), offset), name.clone());
        name
    }

    fn declared<'a>(
        &mut self,
        others: &mut References<'a>,
        unit: &Rc<Unit<'a>>,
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
        let holders = self.holders.entry(unit.key());
        let holder = holders.or_insert_with(|| find_holders(unit).unwrap_or_default()).get(&entry.offset()).copied();
        Some(match holder.and_then(|holder| self.scope(others, unit, holder, Some(entry))) {
            Some(holder) => format!("{holder}::{own}"),
            None => own,
        })
    }
}

/// Whether a class without a name has an `operator()`.
fn is_closure<'a>(unit: &Unit<'a>, class: &Entry<'a>) -> bool {
    let has_call = || {
        let mut tree = unit.parsed.entries_tree(Some(class.offset())).ok()?;
        let mut members = tree.root().ok()?.children();
        while !plain_name(unit, members.next().ok()??.entry()).is_some_and(|name| name.starts_with("operator()")) {}
        Some(())
    };
    has_call().is_some()
}
