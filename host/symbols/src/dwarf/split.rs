//! Split DWARF, which the compiler leaves in `.dwo` files, and which `dwp` packs into one beside the binary.

use super::{Slice, file::Sections, unit::Unit};
use crate::{binaries::Binary, elf::Elf};
use gimli::{DwarfPackage, DwoId};
use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};
use tracehost_model::{FileRange, text};

pub(super) struct Split<'a> {
    binary: &'a Binary,
    package: OnceLock<Option<Sections>>,
}

/// Where a split unit is.
pub(super) enum SplitSections<'a> {
    Packed(Box<DwarfPackage<Slice<'a>>>),
    Loose(Sections),
}

fn unit_id(sections: &Sections) -> Option<DwoId> {
    let dwarf = sections.dwarf();
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?).find_map(|header| dwarf.unit(header).ok()?.dwo_id)
}

/// Looks where the compiler put it, and then in the binary's folders. A file of another build is passed over.
fn find_loose(binary: &Binary, id: DwoId, path: &Path) -> Option<Sections> {
    let relatives = [text::contained(&path.to_string_lossy()), path.file_name().map(PathBuf::from)];
    let moved = binary.folders.iter().flat_map(|folder| relatives.iter().flatten().map(|name| folder.join(name)));
    let files = [path.into()].into_iter().chain(moved).filter_map(|path| Elf::open(FileRange::open(&path).ok()?));
    files.map(|elf| Sections::load_split(&elf)).find(|sections| unit_id(sections) == Some(id))
}

impl<'a> Split<'a> {
    pub fn of(binary: &'a Binary) -> Self {
        Self { binary, package: OnceLock::new() }
    }

    fn package(&self) -> Option<DwarfPackage<Slice<'_>>> {
        let sections = self.package.get_or_init(|| self.binary.package.as_ref().map(Sections::load_split)).as_ref()?;
        DwarfPackage::load(|id| Ok::<_, gimli::Error>(sections.get(id)), sections.slice(&[])).ok()
    }

    /// None: the unit is not split, or its other part cannot be found.
    pub fn sections_of(&self, skeleton: &Unit) -> Option<SplitSections<'_>> {
        let id = skeleton.parsed.dwo_id?;
        if let Some(package) = self.package().filter(|package| package.cu_index.find(id.0).is_some()) {
            return Some(SplitSections::Packed(package.into()));
        }
        let name = skeleton.text(skeleton.parsed.dwo_name().ok()??)?;
        find_loose(self.binary, id, &Path::new(&skeleton.folder()).join(name)).map(SplitSections::Loose)
    }
}

impl SplitSections<'_> {
    /// The unit that has the functions of `skeleton`.
    pub fn open<'a>(&'a self, skeleton: &Unit<'a>) -> Option<Unit<'a>> {
        let id = skeleton.parsed.dwo_id?;
        let dwarf = match self {
            Self::Packed(package) => {
                let package: &DwarfPackage<Slice<'a>> = package;
                package.find_cu(id, &skeleton.dwarf).ok()??
            }
            Self::Loose(sections) => {
                let mut dwarf = sections.dwarf();
                dwarf.make_dwo(&skeleton.dwarf);
                dwarf
            }
        };
        let mut headers = dwarf.units();
        let mut units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok());
        let mut parsed = units.find(|unit| unit.dwo_id == Some(id))?;
        parsed.copy_relocated_attributes(&skeleton.parsed);
        Some(Unit { parsed, dwarf, file: None })
    }
}
