//! Static probes, which a program lists in its `.note.stapsdt`.

use crate::elf::Elf;
use object::{LittleEndian, elf::FileHeader64, read::elf::NoteIterator};
use std::collections::BTreeMap;
use tracehost_recorder::site::Roles;

const NT_STAPSDT: u32 = 3;
const BEGINNINGS: [&str; 4] = ["start", "begin", "entry", "enter"];
const ENDINGS: [&str; 8] = ["done", "end", "return", "exit", "finish", "stop", "commit", "abort"];

#[derive(Debug, Clone, PartialEq)]
pub(super) struct StaticProbe {
    pub provider: String,
    pub name: String,
    pub address: u64,
    /// The address of the counter that turns it on, or 0.
    pub semaphore: u64,
}

impl StaticProbe {
    /// `base` is where `.stapsdt.base` is now. The note has where it was when the program was linked.
    fn parse(note: &[u8], base: Option<u64>) -> Option<Self> {
        let (words, texts) = note.split_first_chunk::<24>()?;
        let [address, linked_base, semaphore] = [0, 1, 2].map(|index| u64::from_le_bytes(words.as_chunks().0[index]));
        let shift = base.map_or(0, |base| base.wrapping_sub(linked_base));
        let mut texts = texts.split(|byte| *byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
        Some(Self {
            provider: texts.next()?,
            name: texts.next()?,
            address: address.wrapping_add(shift),
            semaphore: if semaphore == 0 { 0 } else { semaphore.wrapping_add(shift) },
        })
    }

    pub fn all_of(elf: &Elf) -> Vec<Self> {
        let section = elf.section(".note.stapsdt").unwrap_or_default();
        let base = elf.section_address(".stapsdt.base");
        let Ok(notes) = NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, &section) else {
            return Vec::new();
        };
        let own = notes
            .map_while(Result::ok)
            .filter(|note| note.name() == b"stapsdt" && note.n_type(LittleEndian) == NT_STAPSDT);
        own.filter_map(|note| Self::parse(note.desc(), base)).collect()
    }

    pub fn full_name(&self) -> String {
        format!("{}:{}", self.provider, self.name)
    }

    /// The slice that its last word says that it begins or ends: `python:gc` for `python:gc__start`.
    fn half(&self) -> Option<(String, Roles)> {
        let (stem, word) = self.name.rsplit_once(['_', '-']).unwrap_or(("", &self.name));
        let roles = match word.to_lowercase().as_str() {
            word if BEGINNINGS.contains(&word) => Roles::BEGINS,
            word if ENDINGS.contains(&word) => Roles::ENDS,
            _ => return None,
        };
        let slice = format!("{}:{}", self.provider, stem.trim_end_matches(['_', '-']));
        Some((slice.trim_end_matches(':').into(), roles))
    }

    /// For each, its slice's name and its part in that. One without a partner is a moment.
    pub fn roles_of(all: &[Self]) -> Vec<(String, Roles)> {
        let mut halves = BTreeMap::<String, Roles>::new();
        for (slice, roles) in all.iter().filter_map(Self::half) {
            halves.entry(slice).or_default().add(roles);
        }
        let is_paired =
            |(slice, _): &(String, Roles)| halves[slice].has(Roles::BEGINS) && halves[slice].has(Roles::ENDS);
        let role_of =
            |probe: &Self| probe.half().filter(is_paired).unwrap_or_else(|| (probe.full_name(), Roles::MARKS));
        all.iter().map(role_of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_pair_by_their_last_words() {
        let cases = [
            ("gc__start", "app:gc", Roles::BEGINS),
            ("gc__done", "app:gc", Roles::ENDS),
            ("begin", "app", Roles::BEGINS),
            ("end", "app", Roles::ENDS),
            ("thread_start", "app:thread_start", Roles::MARKS),
            ("line", "app:line", Roles::MARKS),
        ];
        let all =
            cases.map(|(name, ..)| StaticProbe { provider: "app".into(), name: name.into(), address: 0, semaphore: 0 });
        assert_eq!(StaticProbe::roles_of(&all), cases.map(|(_, slice, roles)| (slice.to_string(), roles)));
    }
}
