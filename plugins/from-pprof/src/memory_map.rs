//! The copy of /proc/PID/maps that ends gperftools' profiles.

use super::locations::Mapping;
use std::collections::BTreeMap;
use tracehost_sdk::{
    decoding::{Modules, UNKNOWN_MODULE, hexadecimal},
    rows::Frame,
};

#[derive(Default)]
pub struct MemoryMap {
    /// By the address at which each ends.
    mappings: BTreeMap<u64, Mapping>,
    /// A line `build=PATH` says what `$build` stands for at the start of later paths.
    variables: BTreeMap<String, String>,
}

fn number(digits: &str) -> Option<u64> {
    hexadecimal(digits.strip_prefix("0x").unwrap_or(digits).as_bytes())
}

/// Takes the first word off `text`.
fn take_word<'a>(text: &mut &'a str) -> &'a str {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    *text = rest.trim_start();
    word
}

impl MemoryMap {
    /// Reads `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, or pprof's shorter `START-END: PATH (@OFFSET) BUILD-ID`.
    /// False if the line is neither.
    pub fn add_line(&mut self, line: &str) -> bool {
        let mut rest = line.trim();
        if let Some((name, value)) = rest.split_once('=').filter(|(name, _)| name.chars().all(char::is_alphabetic)) {
            self.variables.insert(format!("${name}"), value.into());
            return true;
        }
        let Some((start, end)) = take_word(&mut rest).trim_end_matches(':').split_once('-') else { return false };
        let Some((start, end)) = number(start).zip(number(end)) else { return false };
        let mut mapping = Mapping { path: String::new(), build_id: Vec::new(), start, offset: 0, image: None };
        let mut word = take_word(&mut rest);
        if word.len() == 4 && word.bytes().all(|letter| b"-rwxps".contains(&letter)) {
            word = take_word(&mut rest);
        }
        let path = if let Some(offset) = number(word)
            && rest.contains(':')
        {
            mapping.offset = offset;
            let _device = take_word(&mut rest);
            let _inode = take_word(&mut rest);
            rest
        } else {
            for detail in rest.split_whitespace() {
                match detail.strip_prefix("(@") {
                    Some(offset) => mapping.offset = number(offset.trim_end_matches(')')).unwrap_or(0),
                    None => mapping.build_id = hex::decode(detail).unwrap_or_default(),
                }
            }
            word
        };
        let (first, others) = path.split_at(path.find('/').unwrap_or(path.len()));
        mapping.path = self.variables.get(first).map_or(first, String::as_str).to_owned() + others;
        self.mappings.insert(end, mapping);
        true
    }

    fn find(&mut self, address: u64) -> Option<&mut Mapping> {
        let (_, mapping) = self.mappings.range_mut(address.saturating_add(1)..).next()?;
        (mapping.start <= address).then_some(mapping)
    }

    pub fn holds(&mut self, address: u64) -> bool {
        self.find(address).is_some()
    }

    pub fn is_in_tcmalloc(&mut self, address: u64) -> bool {
        self.find(address).is_some_and(|mapping| mapping.path.contains("/libtcmalloc"))
    }

    /// The frame of an address, which is not a return address.
    pub fn frame(&mut self, address: u64, modules: &mut Modules) -> Frame {
        match self.find(address) {
            Some(mapping) => mapping.frame(address, modules),
            None => Frame::at(modules.get(UNKNOWN_MODULE), address, false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_a_mapping_give_its_path_and_offset() {
        for (line, path, offset) in [
            ("1000-2000 r-xp 00003000 fe:00 12     /opt/my app", "/opt/my app", 0x3000),
            ("1000-2000 rw-p 00000000 00:00 0", "", 0),
            ("  1000-2000: $build/app", "/out/app", 0),
            ("0x1000-0x2000 /app (@3000) abcd", "/app", 0x3000),
        ] {
            let mut map = MemoryMap::default();
            assert!(map.add_line("build=/out") && map.add_line(line), "{line}");
            let mapping = map.find(0x1fff).unwrap();
            assert_eq!((&*mapping.path, mapping.offset), (path, offset));
            assert!(map.find(0xfff).is_none() && map.find(0x2000).is_none());
        }
    }
}
