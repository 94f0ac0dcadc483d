//! Replaying a file's changes in time order, to give the model its threads and mappings.

use super::{
    changes::{Change, Mapping, TimedChange, is_anonymous},
    identity::Identities,
    jit,
    launchers::Launchers,
    modules::Modules,
    scan::Scan,
    threads,
};
use crate::FileNow;
use foldhash::HashMap;
use std::{collections::BTreeSet, ops::Range, sync::Arc};
use tracehost_model::{
    Builder, ClockMap, FileOffset, Id, Mapped, Mappings, Module, ModuleId, Source, SpaceVersion, Time, Unwinder,
};

/// What the second pass needs of the model. Its workers read this while the builder is being written.
pub(super) struct History {
    pub mappings: Arc<Mappings>,
    clock: ClockMap,
    /// The first of this file's modules.
    pub unknown: ModuleId,
    /// A copy of them.
    modules: Vec<Module>,
    /// Those whose files were replaced.
    pub replaced: BTreeSet<ModuleId>,
    pub launchers: Launchers,
}

/// The file's changes in time order, with the mappings of generated code among them.
fn sorted_changes(scan: &mut Scan, unwinder: &dyn Unwinder, builder: &mut Builder) -> Vec<TimedChange> {
    let mut changes = std::mem::take(&mut scan.changes);
    for finding in jit::add_generated_code(&mut changes, scan.attrs.clock(), builder.source_id(), unwinder) {
        builder.source().add(finding);
    }
    // A command line has the time of its `exec`, and follows that.
    changes.sort_by_key(|timed| (timed.time, matches!(timed.change, Change::CommandLine { .. })));
    changes
}

impl History {
    pub fn replay(
        scan: &mut Scan,
        unwinder: &dyn Unwinder,
        file_now: &dyn Fn(&Source, &str) -> Option<FileNow>,
        builder: &mut Builder,
    ) -> Self {
        let _span = tracing::debug_span!("history").entered();
        let changes = sorted_changes(scan, unwinder, builder);
        // simpleperf leaves the inodes of the mappings that it lists uninitialised.
        let with_inodes = if scan.features.is_simpleperf { &[] } else { &changes[..] };
        let identities = Identities::of(with_inodes, scan.last_time, |path| file_now(builder.source(), path));
        let mut modules = Modules::new(builder.source_id(), &scan.features, &scan.facts, identities);
        let unknown = builder.add_module(modules.unknown());
        let clock = builder.clock().clone();
        // The first time that a clock converts may place the whole file, so that is not left to whichever worker is first.
        let first_times = changes.iter().map(|timed| timed.time).chain([scan.first_sample_time]);
        threads::convert(&clock, first_times.filter(|time| *time != 0).min().unwrap_or(0));

        let mut mappings = Mappings::default();
        let mut programs = Programs::default();
        let mut launchers = Launchers::default();
        for TimedChange { time, change } in changes {
            launchers.add(&change, time);
            let time = threads::convert(&clock, time);
            threads::apply(&change, time, builder);
            match change {
                Change::Map(mapping) if programs.is_moved_text(&mapping) => {}
                Change::Map(mapping) => {
                    programs.add(&mapping);
                    let region = modules.region(&mapping, builder);
                    if mapping.in_kernel {
                        mappings.map_kernel(time, region);
                    } else {
                        mappings.map(mapping.pid, time, region);
                    }
                }
                Change::Name { pid, is_exec: true, .. } => {
                    programs.code.insert(pid, None);
                    mappings.exec(pid, time);
                }
                Change::Fork { pid, parent_pid, copies_maps, .. } if pid != parent_pid => {
                    programs.code.remove(&pid);
                    mappings.fork(pid, copies_maps.then_some(parent_pid), time);
                }
                Change::Name { .. } | Change::Fork { .. } | Change::Exit { .. } | Change::CommandLine { .. } => {}
            }
        }
        if mappings.is_over_budget() {
            builder.source().report_damage("its mappings overlap too often to follow, so the later ones were ignored");
        }
        Self {
            mappings: builder.source().add_mappings(mappings),
            clock,
            unknown,
            modules: builder.profile().modules[unknown.index()..].to_vec(),
            replaced: modules.replaced,
            launchers,
        }
    }

    /// A record's time on the builder's clock.
    #[inline]
    pub fn time(&self, recorded: u64) -> Time {
        threads::convert(&self.clock, recorded)
    }

    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id.index() - self.unknown.index()]
    }

    /// The file behind an address, for the unwinder.
    pub fn mapped(&self, space: SpaceVersion, address: u64) -> Option<Mapped<'_>> {
        let region = self.mappings.find(space, address)?;
        let offset = FileOffset(region.start.wrapping_add(region.bias));
        Some(Mapped {
            start: region.start,
            end: region.end,
            offset,
            id: region.module,
            module: self.module(region.module),
        })
    }
}

/// The code of each process's program, which is the first file that it maps after `exec`. None: that is yet to come.
#[derive(Default)]
struct Programs {
    code: HashMap<i32, Option<Range<u64>>>,
}

impl Programs {
    fn add(&mut self, mapping: &Mapping) {
        if mapping.is_data || is_anonymous(&mapping.path) {
            return;
        }
        if let Some(code @ None) = self.code.get_mut(&mapping.pid) {
            *code = Some(mapping.start..mapping.start.saturating_add(mapping.length));
        }
    }

    /// A program is never unloaded, so anonymous memory in the place of its code is a copy of that code.
    fn is_moved_text(&self, mapping: &Mapping) -> bool {
        if !is_anonymous(&mapping.path) {
            return false;
        }
        let Some(Some(code)) = self.code.get(&mapping.pid) else { return false };
        code.start <= mapping.start && mapping.start.saturating_add(mapping.length) <= code.end
    }
}
