//! How much of a profile passes through some modules, for findings about those.

use crate::{EventId, Id, LocationId, ModuleId, Profile, Sample, StackId};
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

/// The weights of some samples in each event, and how much of that falls to each group.
#[derive(Default)]
struct Weights {
    of_event: HashMap<EventId, f64>,
    of_group: HashMap<(EventId, usize), f64>,
}

impl Weights {
    fn add(&mut self, sample: &Sample, groups: impl IntoIterator<Item = usize>) {
        if sample.weight == 0.0 {
            return;
        }
        *self.of_event.entry(sample.event).or_default() += sample.weight.abs();
        for group in groups {
            *self.of_group.entry((sample.event, group)).or_default() += sample.weight.abs();
        }
    }

    /// Events cannot be added up, so a group's share is that of the event in which it is largest.
    fn shares(self, groups: usize) -> Vec<Option<f64>> {
        let mut shares = vec![0.0; groups];
        for ((event, group), weight) in self.of_group {
            shares[group] = f64::max(shares[group], weight / self.of_event[&event]);
        }
        shares.into_iter().map(Some).collect()
    }
}

impl Profile {
    /// For each of `groups` groups of locations, the share of the samples' weight that was taken at them, and not in what
    /// they called. None: the samples cannot be read.
    pub fn self_shares(&self, groups: usize, group_of: impl Fn(LocationId) -> Option<usize>) -> Vec<Option<f64>> {
        if groups == 0 {
            return Vec::new();
        }
        let Ok(samples) = self.samples.spread(0..self.samples.len(), MAX_SAMPLES) else { return vec![None; groups] };
        let mut weights = Weights::default();
        for sample in &samples {
            let leaf = self.stacks.frames().get(sample.stack.index());
            weights.add(sample, leaf.and_then(|leaf| group_of(LocationId(*leaf))));
        }
        weights.shares(groups)
    }

    /// For each group of modules, the share of the weight of the samples at `positions` whose stacks pass through it.
    /// None: they cannot be read.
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
        let mut weights = Weights::default();
        for sample in &samples {
            let set = sets.of(sample.stack);
            weights.add(sample, sets.groups(set));
        }
        weights.shares(groups.len())
    }
}
