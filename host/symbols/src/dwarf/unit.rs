//! One unit that is being read, and the references that lead out of it.

use super::{Slice, file::DebugFile, stored::StoredUnit};
use foldhash::HashMap;
use gimli::{AttributeValue, UnitOffset};
use std::{ops::Range, rc::Rc};

/// How many references may lead to a function's name. Damaged DWARF may have cycles.
const MAX_REFERENCES: usize = 16;

pub(super) type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;
type Value<'a> = AttributeValue<Slice<'a>>;

pub(super) struct Unit<'a> {
    pub parsed: gimli::Unit<Slice<'a>>,
    pub dwarf: gimli::Dwarf<Slice<'a>>,
    /// None for a split unit, all of whose sections are in `dwarf`.
    pub file: Option<&'a DebugFile<'a>>,
}

impl<'a> Unit<'a> {
    pub fn open(file: &'a DebugFile<'a>, stored: &'a StoredUnit) -> Option<Self> {
        let sections = file.sections();
        let dwarf = sections.dwarf();
        let header = gimli::DebugInfo::from(sections.slice(stored.bytes())).units().next().ok()??;
        Some(Self { parsed: dwarf.unit(header).ok()?, dwarf, file: Some(file) })
    }

    /// Tells it from the other units that are open.
    pub fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub fn entry(&self, offset: UnitOffset) -> Option<Entry<'a>> {
        self.parsed.entry(offset).ok()
    }

    pub fn root(&self) -> Option<Entry<'a>> {
        self.entry(self.parsed.header.root_offset())
    }

    pub fn text(&self, value: Value<'a>) -> Option<String> {
        match (self.file, value) {
            (Some(file), Value::DebugStrRef(offset)) => file.string(offset),
            (Some(file), Value::DebugStrRefSup(offset)) => file.shared.as_ref()?.string(offset),
            (Some(file), Value::DebugStrOffsetsIndex(index)) => {
                file.string(self.dwarf.string_offset(&self.parsed, index).ok()?)
            }
            _ => Some(self.dwarf.attr_string(&self.parsed, value).ok()?.to_string_lossy().into()),
        }
    }

    pub fn text_of(&self, entry: &Entry<'a>, attribute: gimli::DwAt) -> Option<String> {
        self.text(entry.attr_value(attribute)?)
    }

    /// The folder that it was compiled in.
    pub fn folder(&self) -> String {
        self.root().and_then(|root| self.text_of(&root, gimli::DW_AT_comp_dir)).unwrap_or_default()
    }

    /// Shows `visit` the addresses of an entry's code.
    pub fn for_each_range(&self, entry: &Entry<'a>, mut visit: impl FnMut(Range<u64>)) -> Option<()> {
        if let Some(list) = entry.attr_value(gimli::DW_AT_ranges) {
            let mut ranges = self.dwarf.attr_ranges(&self.parsed, list).ok()??;
            while let Some(range) = ranges.next().ok()? {
                visit(range.begin..range.end);
            }
            return Some(());
        }
        let address = |value| self.dwarf.attr_address(&self.parsed, value).ok()?;
        let start = address(entry.attr_value(gimli::DW_AT_low_pc)?)?;
        let end = match entry.attr_value(gimli::DW_AT_high_pc)? {
            Value::Udata(size) => start.checked_add(size)?,
            other => address(other)?,
        };
        visit(start..end);
        Some(())
    }
}

/// The entry that this one is an instance or the definition of.
pub(super) fn declaration_of<'a>(entry: &Entry<'a>) -> Option<Value<'a>> {
    entry.attr_value(gimli::DW_AT_abstract_origin).or_else(|| entry.attr_value(gimli::DW_AT_specification))
}

/// The units that references have led to.
#[derive(Default)]
pub(super) struct References<'a> {
    /// By where their bytes are.
    units: HashMap<*const StoredUnit, Option<Rc<Unit<'a>>>>,
}

impl<'a> References<'a> {
    pub fn follow(&mut self, from: &Rc<Unit<'a>>, reference: Value<'a>) -> Option<(Rc<Unit<'a>>, UnitOffset)> {
        let (file, gimli::DebugInfoOffset(offset)) = match reference {
            Value::UnitRef(offset) => return Some((from.clone(), offset)),
            Value::DebugInfoRef(offset) => (from.file?, offset),
            Value::DebugInfoRefSup(offset) => (from.file?.shared.as_deref()?, offset),
            _ => return None,
        };
        let stored = file.units.at(offset as u64)?;
        let unit = self.units.entry(stored).or_insert_with(|| Unit::open(file, stored).map(Rc::new));
        Some((unit.clone()?, UnitOffset(offset - stored.offset as usize)))
    }

    /// The mangled name of a function or of an inlined call, or else its plain one.
    pub fn function_name(&mut self, unit: &Rc<Unit<'a>>, mut offset: UnitOffset) -> Option<String> {
        let mut unit = unit.clone();
        for _ in 0..MAX_REFERENCES {
            let entry = unit.entry(offset)?;
            let attributes = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name];
            if let Some(name) = attributes.into_iter().find_map(|attribute| unit.text_of(&entry, attribute)) {
                return Some(name);
            }
            (unit, offset) = self.follow(&unit, declaration_of(&entry)?)?;
        }
        None
    }
}
