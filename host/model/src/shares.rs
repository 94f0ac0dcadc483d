//! How much of a profile passes through some modules, for findings about those.

use crate::{EventId, Id, LocationId, ModuleId, Profile, StackId};
use foldhash::HashMap;
use std::ops::Range;

/// A longer recording's shares are estimated from this many of its samples, so they cost the same at any length.
const MAX_SAMPLES: usize = 8192;

/// The sets of groups that stacks pass through. Each is an earlier set and one more group, and 0 is the empty one.
struct Sets<'a> {
    profile: &'a Profile,
    groups_of_module: HashMap<ModuleId, Vec<usize>>,
    links: Vec<Link>,
    of_stack: HashMap<StackId, usize>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    earlier: usize,
    group: usize,
}

impl Sets<'_> {
    fn groups(&self, set: usize) -> impl Iterator<Item = usize> {
        let chain = std::iter::successors(Some(set), |set| Some(self.links[*set].earlier));
        chain.take_while(|set| *set != 0).map(|set| self.links[set].group)
    }

    /// Visits no node of the tree twice, however many stacks share it.
    fn of(&mut self, stack: StackId) -> usize {
        let tree = &self.profile.stacks;
        let mut unvisited = Vec::new();
        let mut node = stack;
        while node != StackId::NONE && !self.of_stack.contains_key(&node) {
            unvisited.push(node);
            node = StackId(tree.parents()[node.index()]);
        }
        let mut set = self.of_stack.get(&node).copied().unwrap_or(0);
        for node in unvisited.into_iter().rev() {
            let module = self.profile.locations[LocationId(tree.frames()[node.index()])].module;
            for &group in self.groups_of_module.get(&module).into_iter().flatten() {
                if !self.groups(set).any(|other| other == group) {
                    self.links.push(Link { earlier: set, group });
                    set = self.links.len() - 1;
                }
            }
            self.of_stack.insert(node, set);
        }
        set
    }
}

impl Profile {
    /// For each group of modules, the share of the weight of the samples at `positions` whose stacks pass through it.
    /// Events cannot be added up, so it is that of the event in which it is largest. None: they cannot be read.
    pub fn shares_of_modules(&self, positions: Range<usize>, groups: &[Vec<ModuleId>]) -> Vec<Option<f64>> {
        if groups.is_empty() {
            return Vec::new();
        }
        let Ok(samples) = self.samples.spread(positions, MAX_SAMPLES) else { return vec![None; groups.len()] };
        let mut groups_of_module = HashMap::<ModuleId, Vec<usize>>::default();
        for (group, modules) in groups.iter().enumerate() {
            for module in modules {
                groups_of_module.entry(*module).or_default().push(group);
            }
        }
        let mut sets =
            Sets { profile: self, groups_of_module, links: vec![Link::default()], of_stack: HashMap::default() };
        let mut totals = HashMap::<EventId, f64>::default();
        let mut weights = HashMap::<(EventId, usize), f64>::default();
        for sample in samples.iter().filter(|sample| sample.weight != 0.0) {
            *totals.entry(sample.event).or_default() += sample.weight.abs();
            let set = sets.of(sample.stack);
            for group in sets.groups(set) {
                *weights.entry((sample.event, group)).or_default() += sample.weight.abs();
            }
        }
        let mut shares = vec![0.0; groups.len()];
        for ((event, group), weight) in weights {
            shares[group] = f64::max(shares[group], weight / totals[&event]);
        }
        shares.into_iter().map(Some).collect()
    }
}
