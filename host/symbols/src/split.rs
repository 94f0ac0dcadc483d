//! Split DWARF, which the compiler leaves in `.dwo` files, and which `dwp` packs into one beside the binary.

use crate::{
    binaries::Binary,
    dwarf::{Sections, Slice},
    elf::Elf,
};
use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, DwoId};
use std::{
    collections::BTreeMap,
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
};
use tracehost_model::{FileRange, text};

/// The paths that the compiler gave to the units which some addresses need, by their ids.
pub(crate) type Wanted = BTreeMap<u64, PathBuf>;

pub(crate) fn path_of(load: &SplitDwarfLoad<Slice>) -> PathBuf {
    let text = |part: Option<Slice>| part.map(|part| part.to_string_lossy().into_owned()).unwrap_or_default();
    Path::new(&text(load.comp_dir)).join(text(load.path))
}

#[derive(Default)]
pub(crate) struct Split {
    package: Option<Sections>,
    units: BTreeMap<u64, Sections>,
}

fn unit_id(sections: &Sections) -> Option<DwoId> {
    let dwarf = sections.dwarf();
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?).find_map(|header| dwarf.unit(header).ok()?.dwo_id)
}

/// Looks where the compiler put it, and then in the binary's folders. A file of another build is passed over.
fn find_unit(binary: &Binary, id: u64, path: &Path) -> Option<Sections> {
    let relatives = [text::contained(&path.to_string_lossy()), path.file_name().map(PathBuf::from)];
    let moved = binary.folders.iter().flat_map(|folder| relatives.iter().flatten().map(|name| folder.join(name)));
    let files = [path.into()].into_iter().chain(moved).filter_map(|path| Elf::open(FileRange::open(&path).ok()?));
    files.map(|elf| Sections::load_split(&elf)).find(|sections| unit_id(sections) == Some(DwoId(id)))
}

impl Split {
    pub fn load(binary: &Binary, wanted: &Wanted) -> Self {
        let mut split = Self { package: binary.package.as_ref().map(Sections::load_split), ..Self::default() };
        let package = split.package();
        let is_packed = |id: u64| package.as_ref().is_some_and(|package| package.cu_index.find(id).is_some());
        let loose = wanted.iter().filter(|(id, _)| !is_packed(**id));
        split.units = loose.filter_map(|(id, path)| Some((*id, find_unit(binary, *id, path)?))).collect();
        split
    }

    fn package(&self) -> Option<DwarfPackage<Slice<'_>>> {
        let sections = self.package.as_ref()?;
        let load = |id| Ok::<_, gimli::Error>(sections.get(id));
        DwarfPackage::load(load, sections.empty()).ok()
    }

    pub fn unit<'a>(&'a self, load: &SplitDwarfLoad<Slice<'a>>) -> Option<Arc<Dwarf<Slice<'a>>>> {
        let Some(sections) = self.units.get(&load.dwo_id.0) else {
            return self.package()?.find_cu(load.dwo_id, &load.parent).ok()?.map(Arc::new);
        };
        let Ok(mut dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(sections.get(id)));
        dwarf.make_dwo(&load.parent);
        Some(Arc::new(dwarf))
    }
}
