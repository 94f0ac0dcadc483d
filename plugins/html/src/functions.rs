//! The page's functions, their frames, and the code of the hottest.

use crate::columns::Column;
use foldhash::HashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use tracehost_metrics::function_key;
use tracehost_sdk::{
    NONE, code,
    listing::{Excerpt, Lister, Listing},
    text::percent,
    view::{Frame, Stacks},
};

/// How many functions get their code by their own weight, and how many more by their total weight.
const MAX_LISTINGS: usize = 40;
/// Only a function with this many percent gets its code.
const LEAST_SHARE: f64 = 0.5;
const MAX_INSTRUCTIONS: usize = 2000;

pub struct Functions<'a> {
    stacks: &'a Stacks,
    /// Each function's frames. Functions of one name and one module's name are one, whichever input they are in.
    frames: Vec<Vec<&'a Frame>>,
    names: Vec<String>,
    of_frame: Vec<u32>,
    pub files: Vec<&'a str>,
    file_of_frame: Vec<u32>,
}

impl<'a> Functions<'a> {
    pub fn new(stacks: &'a Stacks, inputs: usize) -> Self {
        let mut all = Self {
            stacks,
            frames: Vec::new(),
            names: Vec::new(),
            of_frame: Vec::new(),
            files: Vec::new(),
            file_of_frame: Vec::new(),
        };
        let mut functions = HashMap::default();
        let mut files = HashMap::default();
        for frame in &stacks.frames {
            let name = if inputs > 1 { function_key(&stacks.label(frame)) } else { stacks.label(frame) };
            let known = (frame.name != NONE).then(|| name.clone());
            let function = *functions.entry((known, stacks.module(frame).name())).or_insert_with(|| {
                all.names.push(name);
                all.frames.push(Vec::new());
                all.frames.len() - 1
            });
            all.frames[function].push(frame);
            all.of_frame.push(function as u32);
            all.file_of_frame.push(*files.entry(frame.file).or_insert_with(|| {
                all.files.push(stacks.string(frame.file).unwrap_or_default());
                all.files.len() as u32 - 1
            }));
        }
        all
    }

    pub fn json(&self) -> Value {
        let describe = |((frames, name), short): ((&Vec<&Frame>, &String), String)| {
            let module = self.stacks.module(frames[0]);
            let mut function = json!({"name": name, "module": module.name(), "kind": module.kind});
            if short != *name {
                function["short"] = json!(short);
            }
            function
        };
        self.frames.iter().zip(&self.names).zip(code::short_names(&self.names)).map(describe).collect()
    }

    /// Each frame's function, file, line, the low 32 bits of its address, and whether it was inlined.
    pub fn columns(&self) -> [Column; 5] {
        let mut columns = <[Column; 5]>::default();
        for (index, frame) in self.stacks.frames.iter().enumerate() {
            let values = [
                self.of_frame[index],
                self.file_of_frame[index],
                frame.line,
                frame.address as u32,
                frame.inlined.into(),
            ];
            for (column, value) in columns.iter_mut().zip(values) {
                column.push(value);
            }
        }
        columns
    }

    fn hottest(&self, weights: &HashMap<u32, u64>) -> Vec<usize> {
        let mut own = vec![0u64; self.frames.len()];
        let mut total = vec![0u64; self.frames.len()];
        let mut last = vec![NONE; self.frames.len()];
        for (&stack, &weight) in weights {
            for (depth, frame) in self.stacks.frames_of(stack).enumerate() {
                let function = self.of_frame[frame] as usize;
                if depth == 0 {
                    own[function] = own[function].saturating_add(weight);
                }
                if std::mem::replace(&mut last[function], stack) != stack {
                    total[function] = total[function].saturating_add(weight);
                }
            }
        }
        let all = own.iter().copied().fold(0, u64::saturating_add);
        let mut chosen = Vec::new();
        for sums in [own, total] {
            let is_hot = |function: &usize| {
                percent(sums[*function], all) >= LEAST_SHARE && self.frames[*function][0].name != NONE
            };
            let mut hot: Vec<usize> =
                (0..sums.len()).filter(is_hot).filter(|function| !chosen.contains(function)).collect();
            hot.sort_by_key(|function| Reverse(sums[*function]));
            chosen.extend(hot.into_iter().take(MAX_LISTINGS));
        }
        chosen
    }

    fn listing_json(&self, frames: &[&Frame], mut listing: Listing, lister: &mut Lister) -> Value {
        let build = |frame: &Frame| &self.stacks.module(frame).build_id;
        if frames.iter().any(|frame| build(frame) != build(frames[0])) {
            let problem = Some("the inputs have different builds of it; make a page of one to see its code".into());
            listing = Listing { problem, ..Listing::default() };
        }
        if listing.instructions.len() > MAX_INSTRUCTIONS {
            listing.problem =
                Some(format!("only its first {MAX_INSTRUCTIONS} instructions are here; `annotate --asm` shows all"));
            listing.instructions.truncate(MAX_INSTRUCTIONS);
        }
        let name = self.stacks.label(frames[0]);
        let mut instructions = Vec::new();
        let mut shown = String::new();
        for instruction in &listing.instructions {
            let origin = lister.origin(frames[0].module, &name, instruction);
            let address = instruction.address;
            let heading = if origin == shown { "" } else { &origin };
            instructions.push(json!([format!("{address:x}"), instruction.text, heading]));
            shown = origin;
        }
        let source = |excerpt: &Excerpt| json!({"file": excerpt.file, "note": excerpt.problem().unwrap_or_default(), "lines": excerpt.lines});
        let found = listing.excerpts.iter().filter(|excerpt| excerpt.path.is_some());
        let sources: Vec<Value> = found.map(source).collect();
        json!({"sources": sources, "instructions": instructions, "problem": listing.problem.unwrap_or_default()})
    }

    /// The source and instructions of the hottest functions, by their indexes.
    pub fn listings(&self, weights: &HashMap<u32, u64>) -> Value {
        let hottest = self.hottest(weights);
        let mut lister = Lister::of_given_folders();
        let frames: Vec<Vec<&Frame>> = hottest.iter().map(|function| self.frames[*function].clone()).collect();
        let listings = hottest.iter().zip(lister.list(self.stacks, &frames));
        let entry = |(function, listing): (&usize, _)| {
            (function.to_string(), self.listing_json(&self.frames[*function], listing, &mut lister))
        };
        Value::Object(listings.map(entry).collect())
    }
}
