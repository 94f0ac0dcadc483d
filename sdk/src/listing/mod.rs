//! The source and the instructions of functions.

mod declarations;

use crate::{
    code::{self, Instruction, SourceFile},
    view::{Frame, Stacks},
};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};

/// How many lines are shown around those that belong to a function.
const CONTEXT: u32 = 3;
/// Up to this many lines between two of a function's are shown too.
const MAX_GAP: u32 = 20;

/// The lines of one source file in which a function lies.
pub struct Excerpt {
    /// The file's name, as the binary has it.
    pub file: String,
    /// Where it was found.
    pub path: Option<String>,
    /// Whether it was changed after the binary was built, or if there is none, after the recording.
    pub is_newer: bool,
    /// Numbers and texts. Empty if the file was not found.
    pub lines: Vec<(u32, String)>,
}

/// Whether a file is one that no folder holds.
pub fn is_built_in(file: &str) -> bool {
    file.starts_with("node:")
}

impl Excerpt {
    /// What the reader should know before trusting it.
    pub fn problem(&self) -> Option<&'static str> {
        match self.path {
            None if is_built_in(&self.file) => Some("it is built into Node.js, which keeps no file of it"),
            None => Some("not found; give the folder that holds it with --source DIR"),
            Some(_) if self.is_newer => {
                Some("it is newer than the binary or the recording, so its lines may have moved")
            }
            Some(_) => None,
        }
    }
}

/// One function's code.
#[derive(Default)]
pub struct Listing {
    /// Its source.
    pub excerpts: Vec<Excerpt>,
    /// Its instructions, with those of what was inlined into it.
    pub instructions: Vec<Instruction>,
    /// Why there are no instructions.
    pub problem: Option<String>,
}

type Lines = (SourceFile, Vec<String>);

/// Lists functions, and reads each source file once.
#[derive(Default)]
pub struct Lister {
    files: HashMap<(u32, String), Option<Lines>>,
    reads_given_folders_only: bool,
}

impl Lister {
    /// One that reads nothing outside the user's `--source` folders.
    pub fn of_given_folders() -> Self {
        Self { reads_given_folders_only: true, ..Self::default() }
    }

    fn file(&mut self, module: u32, file: &str) -> Option<&Lines> {
        let find = if self.reads_given_folders_only { code::given_source } else { code::source };
        let read = || {
            let mut found = find(module, file)?;
            let lines = std::mem::take(&mut found.text).lines().map(String::from).collect();
            Some((found, lines))
        };
        self.files.entry((module, file.into())).or_insert_with(read).as_ref()
    }

    fn excerpt(&mut self, module: u32, file: &str, wanted: &BTreeSet<u32>) -> Excerpt {
        let Some((found, texts)) = self.file(module, file) else {
            return Excerpt { file: file.into(), path: None, is_newer: false, lines: Vec::new() };
        };
        let mut lines = Vec::new();
        let mut shown = 0u32;
        for &line in wanted {
            let is_near = shown > 0 && line.saturating_sub(shown) <= MAX_GAP;
            let first = if is_near { shown + 1 } else { line.saturating_sub(CONTEXT).max(1) };
            shown = line.saturating_add(CONTEXT).min(texts.len() as u32).max(shown);
            lines.extend((first..=shown).map(|number| (number, texts[number as usize - 1].clone())));
        }
        Excerpt { file: file.into(), path: Some(found.path.clone()), is_newer: found.is_newer, lines }
    }

    /// The source of a Java or Kotlin method none of whose lines are known. None for any other function.
    fn declared(&mut self, stacks: &Stacks, frame: &Frame) -> Option<Excerpt> {
        let file = stacks.string(frame.file).filter(|file| file.ends_with(".java") || file.ends_with(".kt"))?;
        let mut excerpt = Excerpt { file: file.into(), path: None, is_newer: false, lines: Vec::new() };
        if let Some((found, texts)) = self.file(frame.module, file) {
            let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
            let indexes = declarations::of_method(&texts, &stacks.label(frame)).into_iter().flatten();
            excerpt.lines = indexes.map(|index| (index as u32 + 1, texts[index].into())).collect();
            excerpt.path = Some(found.path.clone());
        }
        Some(excerpt)
    }

    /// One listing for each function, which is given as its frames at address detail, all of one binary.
    pub fn list(&mut self, stacks: &Stacks, functions: &[Vec<&Frame>]) -> Vec<Listing> {
        let mut addresses: BTreeMap<u32, Vec<u64>> = BTreeMap::new();
        for frames in functions {
            // An address to return to may lie just past the function's end.
            let own = frames.iter().flat_map(|frame| [frame.address, frame.address.saturating_sub(1)]);
            addresses.entry(frames[0].module).or_default().extend(own);
        }
        let code: BTreeMap<u32, _> =
            addresses.iter().map(|(module, addresses)| (*module, code::disassemble(*module, addresses))).collect();
        let mut listings = Vec::new();
        for frames in functions {
            let name = stacks.label(frames[0]);
            let mut listing = Listing::default();
            let is_own = |instruction: &&Instruction| instruction.places.iter().any(|place| place.function == name);
            match &code[&frames[0].module] {
                Ok(all) => listing.instructions = all.iter().filter(is_own).cloned().collect(),
                Err(problem) => listing.problem = Some(problem.clone()),
            }
            if listing.instructions.is_empty() {
                listing.problem.get_or_insert("its binary has no symbol that says where it lies".into());
            }
            let places = listing.instructions.iter().flat_map(|instruction| &instruction.places);
            let compiled = places.filter(|place| place.function == name).map(|place| (&*place.file, place.line));
            let sampled = frames.iter().map(|frame| (stacks.string(frame.file).unwrap_or_default(), frame.line));
            let mut lines: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
            for (file, line) in sampled.chain(compiled).filter(|(file, line)| !file.is_empty() && *line > 0) {
                lines.entry(file).or_default().insert(line);
            }
            listing.excerpts = lines.iter().map(|(file, lines)| self.excerpt(frames[0].module, file, lines)).collect();
            if lines.is_empty() {
                listing.excerpts.extend(self.declared(stacks, frames[0]));
            }
            listings.push(listing);
        }
        listings
    }

    /// Where an instruction of `function` comes from: the calls that were inlined there, its line, and that line's text.
    pub fn origin(&mut self, module: u32, function: &str, instruction: &Instruction) -> String {
        let places = &instruction.places;
        let own = &places[places.iter().position(|place| place.function == function).unwrap_or(0)..];
        let names = code::short_names(&own.iter().map(|place| place.function.clone()).collect::<Vec<_>>());
        let mut steps = Vec::new();
        for (depth, (place, name)) in own.iter().zip(names).enumerate().filter(|(_, (place, _))| place.line > 0) {
            let line = format!("{}:{}", place.file.rsplit('/').next().unwrap_or_default(), place.line);
            steps.push(if depth == 0 { line } else { format!("{name} {line}") });
        }
        let text = own.last().and_then(|place| {
            let (_, lines) = self.file(module, &place.file)?;
            lines.get(place.line.checked_sub(1)? as usize)
        });
        format!("{}  {}", steps.join(" > "), text.map_or("", |text| text.trim())).trim().into()
    }
}
