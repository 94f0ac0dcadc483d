//! Findings about some code, and how much of a profile passes through it.

use crate::{EventId, Finding, Id, LocationId, ModuleId, Profile, Sample, StackId};
use foldhash::HashMap;
use std::ops::Range;

/// A longer recording's shares are estimated from this many of its samples, so they cost the same at any length.
pub const SAMPLES_FOR_SHARES: usize = 8192;

/// The sets of groups that stacks pass through. Each is an earlier set and one more group, and 0 is the empty one.
struct Sets<'a> {
    profile: &'a Profile,
    groups_of_module: &'a HashMap<ModuleId, Vec<usize>>,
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
    fn shares(self, groups: usize) -> Vec<f64> {
        let mut shares = vec![0.0; groups];
        for ((event, group), weight) in self.of_group {
            shares[group] = f64::max(shares[group], weight / self.of_event[&event]);
        }
        shares
    }
}

/// Which samples a finding is of.
#[derive(Debug, Clone)]
pub enum Affected {
    /// Those whose stacks pass through these modules.
    Through(Vec<ModuleId>),
    /// Those that were taken at these locations, and not in what they called.
    At(Vec<LocationId>),
}

/// Findings about some code, whose shares depend on which samples are looked at.
#[derive(Debug, Default)]
pub struct CodeFindings {
    /// With no shares.
    findings: Vec<Finding>,
    /// These two hold indices into `findings`.
    of_module: HashMap<ModuleId, Vec<usize>>,
    of_location: HashMap<LocationId, usize>,
}

impl CodeFindings {
    /// Adds one.
    pub fn add(&mut self, finding: Finding, affected: Affected) {
        let index = self.findings.len();
        self.findings.push(finding);
        match affected {
            Affected::Through(modules) => {
                for module in modules {
                    self.of_module.entry(module).or_default().push(index);
                }
            }
            Affected::At(locations) => self.of_location.extend(locations.into_iter().map(|location| (location, index))),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Each with its share of the profile's samples, or with none if those cannot be read.
    pub fn of_all(&self, profile: &Profile) -> Vec<Finding> {
        self.of_positions(profile, 0..profile.samples.len())
    }

    /// The same of only the samples at `positions`.
    pub fn of_positions(&self, profile: &Profile, positions: Range<usize>) -> Vec<Finding> {
        if self.is_empty() {
            return Vec::new();
        }
        match profile.samples.spread(positions, SAMPLES_FOR_SHARES) {
            Ok(samples) => self.of_samples(profile, &samples),
            Err(_) => self.findings.clone(),
        }
    }

    /// Each with its share of the weight of `samples`.
    pub fn of_samples(&self, profile: &Profile, samples: &[Sample]) -> Vec<Finding> {
        let links = vec![Link::default()];
        let mut sets = Sets { profile, groups_of_module: &self.of_module, links, of_stack: HashMap::default() };
        let mut weights = Weights::default();
        for sample in samples {
            let leaf = profile.stacks.frames().get(sample.stack.index());
            let at_leaf = leaf.and_then(|leaf| self.of_location.get(&LocationId(*leaf)).copied());
            let set = sets.of(sample.stack);
            weights.add(sample, sets.groups(set).chain(at_leaf));
        }
        let findings = self.findings.iter().zip(weights.shares(self.findings.len()));
        findings.map(|(finding, share)| Finding { share: Some(share), ..finding.clone() }).collect()
    }
}
