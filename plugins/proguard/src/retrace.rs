//! From a place in an obfuscated method to the source's methods. Where several could be meant, only what they have in
//! common is told.

use super::mapping::{Class, Mapping, Original, Stretch};
use std::ops::RangeInclusive;

/// The range that R8 gives a method whose lines all map alike.
const EVERY_LINE: RangeInclusive<usize> = 0..=65535;
/// The range for a frame that has no line.
const NO_LINE: RangeInclusive<usize> = 0..=0;

/// A place in a method of the source.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub method: &'a Original,
    /// 0 if unknown.
    pub line: usize,
}

/// Outermost first.
type Chain<'a> = Vec<Place<'a>>;

pub enum Retraced<'a> {
    /// A method, and those that were inlined into it at that place, outermost first.
    Chain(Chain<'a>),
    /// One of these methods, sorted by name.
    Ambiguous(Vec<&'a Original>),
    /// Code that the compiler made, and that holds none of the source's.
    Synthesized,
}

/// The source line of an obfuscated `line` in a stretch. 0 is an unknown line.
fn source_line(method: &Original, stretch: &Stretch, line: usize) -> usize {
    let Some(first) = method.first_line else { return line };
    let last = method.last_line.unwrap_or(first);
    if last <= first {
        return first;
    }
    match &stretch.range {
        Some(range) if line > 0 && *range != EVERY_LINE => first.saturating_add(line - range.start()).min(last),
        None if (first..=last).contains(&line) => line,
        _ => 0,
    }
}

/// What some chains have in common. Those that the compiler made count only if there is no other.
fn merge<'a>(mut chains: Vec<Chain<'a>>) -> Retraced<'a> {
    chains.retain(|chain| !chain.is_empty());
    let mut outermost: Vec<&Original> = chains.iter().map(|chain| chain[0].method).collect();
    outermost.sort_unstable_by_key(|method| &method.name);
    outermost.dedup_by_key(|method| &method.name);
    if outermost.len() > 1 {
        return Retraced::Ambiguous(outermost);
    }
    let Some(mut common) = chains.pop() else { return Retraced::Synthesized };
    for chain in chains {
        let shared = common.iter().zip(&chain).take_while(|(one, other)| one.method.name == other.method.name).count();
        common.truncate(shared);
        for (place, other) in common.iter_mut().zip(chain) {
            if place.line != other.line {
                place.line = 0;
            }
        }
    }
    Retraced::Chain(common)
}

fn without_lines(mut chain: Chain) -> Chain {
    for place in &mut chain {
        place.line = 0;
    }
    chain
}

/// An obfuscated method.
pub struct Method<'a> {
    pub mapping: &'a Mapping,
    pub class: &'a Class,
    pub stretches: &'a [Stretch],
}

impl<'a> Method<'a> {
    fn chain(&self, stretch: &'a Stretch, line: usize) -> Chain<'a> {
        let methods = self.mapping.source_methods(self.class, stretch);
        methods.into_iter().map(|method| Place { method, line: source_line(method, stretch, line) }).collect()
    }

    fn holding(&self, line: usize) -> impl Iterator<Item = &'a Stretch> + use<'a> {
        self.stretches.iter().filter(move |stretch| stretch.range.as_ref().is_some_and(|range| range.contains(&line)))
    }

    /// The chains that a call of an outline may stand for. Which one it is depends on the line in the outline, and a
    /// transform does not see a frame's callee.
    fn outlined_chains(&self, call: &'a Stretch) -> Vec<Chain<'a>> {
        let mut chains = Vec::new();
        for line in &call.outlined_lines {
            let unmapped = || without_lines(self.chain(call, 0));
            chains.push(self.holding(*line).next().map_or_else(unmapped, |stretch| self.chain(stretch, *line)));
        }
        chains
    }

    fn chains_at(&self, line: usize) -> Vec<Chain<'a>> {
        let mut chains = Vec::new();
        for stretch in self.holding(line) {
            if stretch.outlined_lines.is_empty() {
                chains.push(self.chain(stretch, line));
            } else {
                chains.extend(self.outlined_chains(stretch));
            }
        }
        if chains.is_empty() {
            let unranged = self.stretches.iter().filter(|stretch| stretch.range.is_none());
            chains.extend(unranged.map(|stretch| self.chain(stretch, line)));
        }
        chains
    }

    /// Without a line only the outermost method is known, unless the mapping has a range for just that case.
    fn without_line(&self) -> Retraced<'a> {
        let outermost = |stretch| without_lines(self.chain(stretch, 0).into_iter().take(1).collect());
        let known = merge(self.stretches.iter().map(outermost).collect());
        let is_for_no_line = |stretch: &&Stretch| [Some(NO_LINE), Some(EVERY_LINE)].contains(&stretch.range);
        let mut chains: Vec<_> = self.stretches.iter().filter(is_for_no_line).map(|one| self.chain(one, 0)).collect();
        if matches!(known, Retraced::Ambiguous(_)) || chains.iter().all(Vec::is_empty) {
            return known;
        }
        // The method's other stretches are on other lines.
        if chains.len() < self.stretches.len() {
            chains = chains.into_iter().map(without_lines).collect();
        }
        merge(chains)
    }

    /// `line` is 0 if unknown.
    pub fn retrace(&self, line: usize) -> Retraced<'a> {
        let chains = if line > 0 { self.chains_at(line) } else { Vec::new() };
        if chains.is_empty() { self.without_line() } else { merge(chains) }
    }
}
