//! Source lines, from one run through a unit's line program.

use super::{claims::positions, unit::Unit};
use foldhash::HashMap;

/// A place in the source.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Line {
    /// An index into the unit's table of files.
    pub file: Option<u64>,
    /// 0 if it is not known.
    pub line: u32,
}

/// The line of each of the sorted `addresses`.
pub(super) fn find(unit: &Unit, addresses: &[u64]) -> Vec<Option<Line>> {
    let mut found = vec![None; addresses.len()];
    let Some(program) = unit.parsed.line_program.clone() else { return found };
    let mut missing = addresses.len();
    let mut rows = program.rows();
    // Those that lie at or after the last row. None: a sequence is about to start.
    let mut ahead = None;
    let mut last = Line::default();
    while missing > 0
        && let Ok(Some((_, row))) = rows.next_row()
    {
        let rest = ahead.get_or_insert_with(|| positions(addresses, row.address()..u64::MAX));
        while rest.start < rest.end && addresses[rest.start] < row.address() {
            missing -= usize::from(found[rest.start].is_none());
            found[rest.start].get_or_insert(last);
            rest.start += 1;
        }
        last = Line { file: Some(row.file_index()), line: row.line().map_or(0, |line| line.get() as u32) };
        if row.end_sequence() {
            ahead = None;
        }
    }
    found
}

/// A path within a folder, on the system that a program was compiled on.
fn joined(folder: &str, path: &str) -> String {
    let is_of_windows = |path: &str| path.starts_with('\\') || path.get(1..3) == Some(":\\");
    let is_absolute = is_of_windows(path) || path.starts_with('/') || path.get(1..3) == Some(":/");
    if is_absolute || folder.is_empty() {
        return path.into();
    }
    let separator = if is_of_windows(folder) { '\\' } else { '/' };
    format!("{}{separator}{path}", folder.strip_suffix(separator).unwrap_or(folder))
}

/// The paths of a unit's source files.
pub(super) struct FileNames<'u, 'a> {
    unit: &'u Unit<'a>,
    folder: String,
    known: HashMap<u64, Option<String>>,
}

impl<'u, 'a> FileNames<'u, 'a> {
    pub fn of(unit: &'u Unit<'a>) -> Self {
        Self { unit, folder: unit.folder(), known: HashMap::default() }
    }

    pub fn get(&mut self, index: Option<u64>) -> Option<String> {
        let path = |index: &u64| {
            let header = self.unit.parsed.line_program.as_ref()?.header();
            // Before version 5, the first file is number 1.
            if *index == 0 && header.version() < 5 {
                return None;
            }
            let file = header.file(*index)?;
            let is_in_units_folder = file.directory_index() == 0;
            let folder = match file.directory(header) {
                Some(folder) if !is_in_units_folder => joined(&self.folder, &self.unit.text(folder)?),
                _ => self.folder.clone(),
            };
            Some(joined(&folder, &self.unit.text(file.path_name())?))
        };
        self.known.entry(index?).or_insert_with_key(path).clone()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_joins_its_folder_as_the_compilers_system_would() {
        for (folder, path, expected) in [
            ("/src", "a.c", "/src/a.c"),
            ("/", "a.c", "/a.c"),
            ("", "a.c", "a.c"),
            ("/src", "/usr/a.h", "/usr/a.h"),
            (r"C:\src", "a.c", r"C:\src\a.c"),
            (r"C:\src", "D:/ndk/a.h", "D:/ndk/a.h"),
        ] {
            assert_eq!(super::joined(folder, path), expected);
        }
    }
}
