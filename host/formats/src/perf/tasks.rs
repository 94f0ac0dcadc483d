//! Threads and processes through time.

use super::{
    modules::Modules,
    scan::{Change, Scan},
    spaces::{Spaces, View},
};
use foldhash::HashMap;
use std::{ops::RangeInclusive, sync::Arc};
use tracehost_model::{Module, ModuleId, Profile, SourceId};

/// Values that each hold from their time until the next.
type Timeline<T> = Vec<(u64, T)>;

/// The entry in force at `time`, and the times for which that is so. Before the first entry, the first stands in.
fn in_force<T>(timeline: &[(u64, T)], time: u64) -> Option<(&T, RangeInclusive<u64>)> {
    let index = timeline.partition_point(|entry| entry.0 <= time).saturating_sub(1);
    let from = if index == 0 { 0 } else { timeline[index].0 };
    Some((&timeline.get(index)?.1, from..=timeline.get(index + 1).map_or(u64::MAX, |next| next.0.saturating_sub(1))))
}

pub(super) struct History {
    pub source: SourceId,
    pub spaces: Spaces,
    kernel: u32,
    empty: u32,
    pub processes: HashMap<i32, Timeline<u32>>,
    /// Each thread's process and name.
    pub threads: HashMap<i32, Timeline<(i32, Arc<str>)>>,
    pub unknown: ModuleId,
    /// A copy of the profile's modules, for workers to read while the profile is being written.
    pub modules: Vec<Module>,
    unnamed: Option<&'static str>,
}

/// What a thread's samples mean for a while.
#[derive(Debug, Clone)]
pub(super) struct Context {
    pub user: View,
    pub kernel: View,
    pub user_era: u64,
    pub kernel_era: u64,
    pub name: Option<Arc<str>>,
    pub valid: RangeInclusive<u64>,
}

/// The user's and the kernel's address space, each with its era.
pub(super) type Sides = [(View, u64); 2];

impl Context {
    pub fn sides(&self) -> Sides {
        [(self.user, self.user_era), (self.kernel, self.kernel_era)]
    }
}

impl History {
    pub fn replay(scan: &mut Scan, source: SourceId, profile: &mut Profile) -> Self {
        let mut changes = std::mem::take(&mut scan.changes);
        changes.sort_by_key(|change| change.0);
        let mut modules = Modules::new(source, &scan.features);
        let mut spaces = Spaces::default();
        let mut history = Self {
            source,
            kernel: spaces.create(None),
            empty: spaces.create(None),
            spaces,
            processes: HashMap::default(),
            threads: HashMap::default(),
            unknown: profile.add_module(modules.unknown()),
            modules: Vec::new(),
            unnamed: scan.features.is_simpleperf.then_some("unknown"),
        };
        for (time, change) in changes {
            match change {
                Change::Map(mapping) => {
                    let space = if mapping.in_kernel { history.kernel } else { history.space_of(mapping.pid) };
                    history.spaces.map(space, time, modules.region(&mapping, profile));
                }
                Change::Name { pid, tid, name, is_exec } => {
                    // Like perf, keep the old mappings across an exec: the kernel's stack still returns into them.
                    if is_exec {
                        let old = history.space_of(pid);
                        history.processes.entry(pid).or_default().push((time, history.spaces.create(Some(old))));
                    }
                    history.threads.entry(tid).or_default().push((time, (pid, name.into())));
                }
                Change::Fork { pid, tid, parent_pid, parent_tid, copies_maps } => {
                    if pid != parent_pid {
                        let inherited =
                            history.processes.get(&parent_pid).and_then(|spaces| spaces.last()).filter(|_| copies_maps);
                        let space = history.spaces.create(inherited.map(|entry| entry.1));
                        history.processes.entry(pid).or_default().push((time, space));
                    }
                    if let Some((_, (_, name))) =
                        history.threads.get(&parent_tid).and_then(|names| names.last()).cloned()
                    {
                        history.threads.entry(tid).or_default().push((time, (pid, name)));
                    }
                }
            }
        }
        if history.spaces.is_over_budget() {
            scan.warnings.push("its mappings overlap too often to follow, so the later ones were ignored".into());
        }
        history.modules = profile.modules.clone();
        history
    }

    fn space_of(&mut self, pid: i32) -> u32 {
        let spaces = self.processes.entry(pid).or_insert_with(|| vec![(0, self.spaces.create(None))]);
        spaces.last().map_or(self.empty, |entry| entry.1)
    }

    pub fn kernel_view(&self) -> View {
        self.spaces.latest(self.kernel)
    }

    pub fn context(&self, pid: i32, tid: i32, time: u64) -> Context {
        let always = || 0..=u64::MAX;
        let space = self.processes.get(&pid).and_then(|spaces| in_force(spaces, time));
        let (space, lives) = space.map_or((self.empty, always()), |(space, valid)| (*space, valid));
        let name = self.threads.get(&tid).and_then(|names| in_force(names, time));
        let (name, named) = name.map_or((None, always()), |((_, name), valid)| (Some(name.clone()), valid));
        let ((user, user_valid), (kernel, kernel_valid)) =
            (self.spaces.at(space, time), self.spaces.at(self.kernel, time));
        let overlap =
            |a: RangeInclusive<u64>, b: RangeInclusive<u64>| *a.start().max(b.start())..=*a.end().min(b.end());
        let valid = [named, user_valid, kernel_valid].into_iter().fold(lives, overlap);
        Context { user, kernel, user_era: self.spaces.era(user), kernel_era: self.spaces.era(kernel), name, valid }
    }

    /// The name that the recorder's own report gives a thread that has none.
    pub fn placeholder_name(&self, tid: i32) -> String {
        match (tid, self.unnamed) {
            (0, _) => "swapper".into(),
            (_, Some(name)) => name.into(),
            _ => format!(":{tid}"),
        }
    }
}
