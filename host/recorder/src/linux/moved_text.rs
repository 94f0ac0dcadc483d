//! Code that a program copied to anonymous memory at its old address, as loaders do to get huge pages. It is reported
//! as the file that it came from, so that it keeps its names.

use super::{
    procfs::{self, Area},
    records::Mapping,
    sys,
};
use alloc::{collections::BTreeMap, format, vec::Vec};

/// How many bytes must be those of the file.
const COMPARED_BYTES: usize = 512;
/// How many mappings are remembered in all.
const MAX_MAPPINGS: usize = 40_000;

/// The mappings of code from files that each process has made since its last `exec`.
#[derive(Default)]
pub struct FileCode {
    by_process: BTreeMap<i32, Vec<Mapping>>,
    count: usize,
}

fn in_place_of(file: &Mapping, anonymous: &Mapping, offset: u64) -> Mapping {
    Mapping { offset, identity: file.identity, path: file.path.clone(), ..anonymous.clone() }
}

impl FileCode {
    pub fn add(&mut self, mapping: &Mapping) {
        if self.count < MAX_MAPPINGS {
            self.by_process.entry(mapping.pid).or_default().push(mapping.clone());
            self.count += 1;
        }
    }

    /// Called when a process ends, or runs another program.
    pub fn forget(&mut self, pid: i32) {
        self.count -= self.by_process.remove(&pid).map_or(0, |mappings| mappings.len());
    }

    /// What a new anonymous mapping stands for, if it replaces a file's code.
    pub fn moved(&mut self, anonymous: &Mapping) -> Option<Mapping> {
        let known = self.by_process.get_mut(&anonymous.pid)?;
        let at = known.iter().rposition(|file| file.start <= anonymous.start && anonymous.end() <= file.end())?;
        let file = &known[at];
        // The kernel does not report that a library was unloaded, which frees its addresses for anything.
        let reach = file.start.saturating_sub(file.offset + (2 << 20))..file.end().saturating_add(2 << 20);
        let is_its_rest =
            |area: &Area| area.mapping.path.starts_with(&file.path) && reach.contains(&area.mapping.start);
        if !procfs::areas(anonymous.pid).iter().any(is_its_rest) {
            known.remove(at);
            self.count -= 1;
            return None;
        }
        Some(in_place_of(file, anonymous, file.offset + (anonymous.start - file.start)))
    }
}

/// What an anonymous mapping that was there before the recording stands for, if it holds the bytes of the file that
/// is mapped beside it.
pub fn moved_earlier(areas: &[Area], index: usize) -> Option<Mapping> {
    let anonymous = &areas[index].mapping;
    let is_file = |area: &&Area| area.mapping.path.starts_with(b"/") && !area.mapping.is_anonymous();
    let touches = |area: &&Area| area.mapping.end() == anonymous.start || area.mapping.start == anonymous.end();
    let mut neighbours =
        areas[index.saturating_sub(1)..areas.len().min(index + 2)].iter().filter(is_file).filter(touches);
    neighbours.find_map(|Area { mapping: file, .. }| {
        let mut in_memory = [0; COMPARED_BYTES];
        sys::read_memory(anonymous.pid, anonymous.start, &mut in_memory).ok()?;
        let opened = procfs::open(&format!("/proc/{}/root{}", file.pid, str::from_utf8(&file.path).ok()?)).ok()?;
        let holds_it = |offset: &u64| {
            let mut in_file = [0; COMPARED_BYTES];
            rustix::io::pread(&opened, &mut in_file, *offset).is_ok()
                && in_file == in_memory
                && in_file != [0; COMPARED_BYTES]
        };
        // Two segments may share a page of the file.
        let contiguous = file.offset.wrapping_add(anonymous.start).wrapping_sub(file.start);
        let page = rustix::param::page_size() as u64;
        let offset =
            [contiguous, contiguous.wrapping_sub(page), contiguous.wrapping_add(page)].into_iter().find(holds_it)?;
        Some(in_place_of(file, anonymous, offset))
    })
}
