//! What mapping files say of each obfuscated class and method.

use foldhash::{HashMap, HashSet};
use proguard::{LineMapping, ProguardRecord};
use std::{collections::BTreeMap, ops::RangeInclusive};
use tracehost_sdk::{
    Result, context,
    decoding::{Tally, id_of},
};

/// What R8 gives as the source file of a class that it made.
const NO_SOURCE_FILE: &str = "R8$$SyntheticClass";
/// R8 has this in the name of a class that it made and then merged into another.
const MERGED_SYNTHETIC_CLASS: &str = "$$InternalSynthetic";

#[derive(Default)]
pub struct Mapping {
    /// By obfuscated name.
    pub classes: HashMap<String, Class>,
    /// By the original name of a class.
    source_files: HashMap<String, String>,
    synthesized_classes: HashSet<String>,
}

#[derive(Default)]
pub struct Class {
    pub original: String,
    /// By obfuscated name, each stretch of that method's code.
    pub methods: HashMap<String, Vec<Stretch>>,
    /// The signatures of the methods that the compiler made. R8 marks only one stretch of each.
    synthesized_methods: HashSet<u64>,
}

/// Some lines of an obfuscated method.
pub struct Stretch {
    /// None if the mapping does not say which.
    pub range: Option<RangeInclusive<usize>>,
    /// The methods that they came from, innermost first. All but the last were inlined.
    pub chain: Vec<Original>,
    /// If they call an outline, which is code that R8 moved out to share it: the lines that stand for that code here.
    pub outlined_lines: Vec<usize>,
}

pub struct Original {
    /// With its class.
    pub name: String,
    /// A hash of its name and types, which tells it from its overloads.
    signature: u64,
    pub first_line: Option<usize>,
    pub last_line: Option<usize>,
}

impl Stretch {
    pub fn outermost(&self) -> &Original {
        &self.chain[self.chain.len() - 1]
    }
}

impl Original {
    pub fn class(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(class, _)| class)
    }

    /// A caller has the one line of its call. Otherwise two methods merely share a name and a range.
    fn may_call(&self, callee: &Self) -> bool {
        let has_one_line = self.last_line.is_none() || self.last_line == self.first_line;
        has_one_line && (self.first_line.is_some() || callee.first_line.is_some())
    }
}

impl Mapping {
    /// Empty if unknown. A nested class is in the file of the class around it.
    pub fn source_file(&self, class: &str) -> &str {
        let outer = match class.split_once('$') {
            Some((outer, _)) if !self.is_synthesized_class(class) => Some(outer),
            _ => None,
        };
        let file = self.source_files.get(class).or_else(|| self.source_files.get(outer?));
        file.map(String::as_str).filter(|file| *file != NO_SOURCE_FILE).unwrap_or("")
    }

    fn is_synthesized_class(&self, class: &str) -> bool {
        self.synthesized_classes.contains(class) || class.contains(MERGED_SYNTHETIC_CLASS)
    }

    /// The methods of a stretch that are in the source, outermost first.
    pub fn source_methods<'a>(&self, class: &Class, stretch: &'a Stretch) -> Vec<&'a Original> {
        let is_marked = class.synthesized_methods.contains(&stretch.outermost().signature);
        let methods = stretch.chain.iter().rev().skip(usize::from(is_marked));
        methods.filter(|method| !self.is_synthesized_class(method.class())).collect()
    }

    pub fn load(&mut self, path: &str, text: &str) -> Result {
        let mut loader = Loader { mapping: self, class: None, subject: Subject::Other };
        let mut tally = Tally::default();
        let mut unread = 0;
        // White space at the end of a line would become part of a name.
        for line in text.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty()) {
            if let Some(comment) = line.trim_start().strip_prefix('#') {
                loader.add_comment(comment);
            } else if let Ok(record) = ProguardRecord::try_parse(line.as_bytes()) {
                loader.add_record(record);
                tally.add_understood(line.as_bytes());
            } else {
                unread += 1;
                tally.add_stray(line.as_bytes());
            }
        }
        if loader.class.is_none() {
            return Err(format!("{path} is not a mapping file: it has no line like `a.Class -> b.c:`").into());
        }
        tally.check("a mapping").map_err(|error| format!("{path}: {error}"))?;
        if unread > 0 {
            context::warn(&format!("{path}: lines that were not understood: {unread}"));
        }
        Ok(())
    }
}

/// The comments of R8's that bear on a profile. The others are about exceptions and signatures.
#[derive(serde::Deserialize)]
#[serde(tag = "id")]
enum Comment {
    #[serde(rename = "sourceFile", rename_all = "camelCase")]
    SourceFile { file_name: String },
    #[serde(rename = "com.android.tools.r8.synthesized")]
    Synthesized,
    #[serde(rename = "com.android.tools.r8.outline")]
    Outline,
    /// For each line of the outline, a line of its caller.
    #[serde(rename = "com.android.tools.r8.outlineCallsite")]
    OutlineCallsite { positions: BTreeMap<String, usize> },
}

/// What the last line that is no comment was of. R8's comments are about that.
#[derive(Clone, Copy, PartialEq)]
enum Subject<'a> {
    Class,
    /// With its obfuscated name.
    Method(&'a str),
    Other,
}

struct Loader<'a> {
    mapping: &'a mut Mapping,
    /// The obfuscated name of the class whose members follow.
    class: Option<&'a str>,
    subject: Subject<'a>,
}

impl<'a> Loader<'a> {
    fn add_record(&mut self, record: ProguardRecord<'a>) {
        match record {
            ProguardRecord::Class { original, obfuscated } => {
                self.mapping.classes.entry(obfuscated.into()).or_default().original = original.into();
                self.class = Some(obfuscated);
                self.subject = Subject::Class;
            }
            ProguardRecord::Method { ty, original, obfuscated, arguments, original_class, line_mapping } => {
                let Some(class) = self.class.and_then(|name| self.mapping.classes.get_mut(name)) else { return };
                let name = format!("{}.{original}", original_class.unwrap_or(&class.original));
                let method = Original {
                    signature: id_of((ty, &name, arguments)),
                    name,
                    first_line: line_mapping.and_then(|lines| lines.original_startline),
                    last_line: line_mapping.and_then(|lines| lines.original_endline),
                };
                let range = line_mapping.and_then(obfuscated_range);
                let stretches = class.methods.entry(obfuscated.into()).or_default();
                // The callers of an inlined method follow it, with the same range.
                let follows = self.subject == Subject::Method(obfuscated) && range.is_some();
                let callee = stretches.last_mut().filter(|last| follows && last.range == range);
                match callee.filter(|callee| method.may_call(&callee.chain[0])) {
                    Some(callee) => callee.chain.push(method),
                    None => stretches.push(Stretch { range, chain: vec![method], outlined_lines: Vec::new() }),
                }
                self.subject = Subject::Method(obfuscated);
            }
            _ => self.subject = Subject::Other,
        }
    }

    fn add_comment(&mut self, line: &str) {
        // R8 reads JSON with single quotes too, and its manual is written so.
        let line = if line.contains('"') { line.into() } else { line.replace('\'', "\"") };
        let Ok(comment) = serde_json::from_str(&line) else { return };
        let Some(class) = self.class.and_then(|name| self.mapping.classes.get_mut(name)) else { return };
        let stretch = match self.subject {
            Subject::Method(name) => class.methods.get_mut(name).and_then(|stretches| stretches.last_mut()),
            _ => None,
        };
        match (comment, stretch) {
            (Comment::SourceFile { file_name }, _) => {
                self.mapping.source_files.insert(class.original.clone(), file_name);
            }
            (Comment::Synthesized, None) if self.subject == Subject::Class => {
                self.mapping.synthesized_classes.insert(class.original.clone());
            }
            (Comment::Synthesized | Comment::Outline, Some(stretch)) => {
                class.synthesized_methods.insert(stretch.outermost().signature);
            }
            (Comment::OutlineCallsite { positions }, Some(stretch)) => {
                stretch.outlined_lines.extend(positions.into_values());
            }
            _ => {}
        }
    }
}

fn obfuscated_range(lines: LineMapping) -> Option<RangeInclusive<usize>> {
    Some(lines.startline?..=lines.endline?)
}
