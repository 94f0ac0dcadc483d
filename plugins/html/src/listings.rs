//! The source and the instructions of the hottest functions.

use foldhash::HashMap;
use serde_json::{Map, Value, json};
use std::{cmp::Reverse, collections::BTreeMap};
use tracehost_sdk::{
    NONE,
    listing::{Excerpt, Lister, Listing},
    text::percent,
    view::{Frame, Stacks},
};

/// How many functions get their code by their own weight, and how many more by their total weight.
const MAX_LISTINGS: usize = 40;
/// Only a function with this many percent gets its code.
const LEAST_SHARE: f64 = 0.5;
const MAX_INSTRUCTIONS: usize = 2000;

#[derive(Default)]
struct Weights {
    own: u64,
    total: u64,
    /// The stack that was added last, so that recursion counts once.
    last: Option<u32>,
}

fn hottest(stacks: &Stacks, of_frame: &[u32], weights: &HashMap<u32, u64>) -> Vec<u32> {
    let mut sums: BTreeMap<u32, Weights> = BTreeMap::new();
    for (&stack, &weight) in weights {
        for (depth, frame) in stacks.frames_of(stack).enumerate() {
            if stacks.frames[frame].name == NONE {
                continue;
            }
            let sum = sums.entry(of_frame[frame]).or_default();
            if depth == 0 {
                sum.own = sum.own.saturating_add(weight);
            }
            if sum.last.replace(stack) != Some(stack) {
                sum.total = sum.total.saturating_add(weight);
            }
        }
    }
    let all = weights.values().copied().fold(0, u64::saturating_add);
    let measures: [fn(&Weights) -> u64; 2] = [|sum| sum.own, |sum| sum.total];
    let mut chosen = Vec::new();
    for measure in measures {
        let is_hot =
            |function: &u32| percent(measure(&sums[function]), all) >= LEAST_SHARE && !chosen.contains(function);
        let mut hot: Vec<u32> = sums.keys().copied().filter(is_hot).collect();
        hot.sort_by_key(|function| Reverse(measure(&sums[function])));
        chosen.extend(hot.into_iter().take(MAX_LISTINGS));
    }
    chosen
}

fn listing_json(stacks: &Stacks, frames: &[&Frame], mut listing: Listing, lister: &mut Lister) -> Value {
    let build = |frame: &Frame| &stacks.module(frame).build_id;
    if frames.iter().any(|frame| build(frame) != build(frames[0])) {
        let problem = Some("the inputs have different builds of it; make a page of one to see its code".into());
        listing = Listing { problem, ..Listing::default() };
    }
    if listing.instructions.len() > MAX_INSTRUCTIONS {
        listing.problem =
            Some(format!("only its first {MAX_INSTRUCTIONS} instructions are here; `annotate --asm` shows all"));
        listing.instructions.truncate(MAX_INSTRUCTIONS);
    }
    let name = stacks.label(frames[0]);
    let mut instructions = Vec::new();
    let mut shown = String::new();
    for instruction in &listing.instructions {
        let origin = lister.origin(frames[0].module, &name, instruction);
        let heading = if origin == shown { "" } else { &origin };
        instructions.push(json!([format!("{:x}", instruction.address), instruction.size, instruction.text, heading]));
        shown = origin;
    }
    let source = |excerpt: &Excerpt| json!({"file": excerpt.file, "note": excerpt.problem().unwrap_or_default(), "lines": excerpt.lines});
    let found = listing.excerpts.iter().filter(|excerpt| excerpt.path.is_some());
    let sources: Vec<Value> = found.map(source).collect();
    json!({"sources": sources, "instructions": instructions, "problem": listing.problem.unwrap_or_default()})
}

/// By the functions' indexes. `weights` are by stack.
pub fn of_hottest(stacks: &Stacks, of_frame: &[u32], weights: &HashMap<u32, u64>) -> Map<String, Value> {
    let hottest = hottest(stacks, of_frame, weights);
    let frames_of = |function: &u32| {
        let own = stacks.frames.iter().zip(of_frame).filter(|(_, owner)| *owner == function);
        Vec::from_iter(own.map(|(frame, _)| frame))
    };
    let frames: Vec<Vec<&Frame>> = hottest.iter().map(frames_of).collect();
    let mut lister = Lister::of_given_folders();
    let mut listings = Map::new();
    for (at, listing) in lister.list(stacks, &frames).into_iter().enumerate() {
        listings.insert(hottest[at].to_string(), listing_json(stacks, &frames[at], listing, &mut lister));
    }
    listings
}
