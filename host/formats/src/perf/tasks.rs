//! Threads and processes through time.

use super::{
    identity::Identities,
    jit,
    modules::{Modules, is_anonymous},
    scan::{Change, Mapping, Scan},
};
use crate::FileNow;
use foldhash::HashMap;
use std::{
    collections::BTreeSet,
    ops::{Range, RangeInclusive},
};
use tracehost_model::{
    Builder, ClockMap, FileOffset, Finding, FindingKind, Id, Mapped, Module, ModuleId, Origin, Source, Spaces, TaskId,
    Time, Unwinder, View,
};

const OWN_SHELL: &[u8] = b"tracehost-sh";
/// How long `execve` may take on either side of its record, which comes once the old program's memory is freed.
const LONGEST_EXEC: u64 = 200_000_000;
const USUAL_EXEC: u64 = 2_000_000;

/// A record's time on the builder's clock. 0 is no time.
#[inline]
pub(super) fn convert(clock: &ClockMap, time: u64) -> Time {
    if time == 0 { Time::UNKNOWN } else { clock.convert(Time::from_unsigned(time)) }
}

/// The task that a record names.
pub(super) fn task(builder: &mut Builder, pid: i32, tid: i32, time: Time) -> TaskId {
    builder.task((pid >= 0).then_some(pid), tid, time)
}

/// Values that each hold from their time until the next.
type Timeline<T> = Vec<(u64, T)>;

/// The entry in force at `time`, and the times for which that is so. Before the first entry, the first stands in.
fn in_force<T>(timeline: &[(u64, T)], time: u64) -> Option<(&T, RangeInclusive<u64>)> {
    let index = timeline.partition_point(|entry| entry.0 <= time).saturating_sub(1);
    let from = if index == 0 { 0 } else { timeline[index].0 };
    Some((&timeline.get(index)?.1, from..=timeline.get(index + 1).map_or(u64::MAX, |next| next.0.saturating_sub(1))))
}

pub(super) struct History {
    pub spaces: Spaces,
    kernel: u32,
    empty: u32,
    pub processes: HashMap<i32, Timeline<u32>>,
    /// When each process ran another program.
    execs: HashMap<i32, Vec<u64>>,
    /// The first of this file's modules.
    pub unknown: ModuleId,
    /// A copy of them, for workers to read while the builder is being written.
    pub modules: Vec<Module>,
    /// Those whose files were replaced.
    replaced: BTreeSet<ModuleId>,
}

/// What a thread's samples mean for a while.
#[derive(Debug, Clone)]
pub(super) struct Context {
    pub user: View,
    pub kernel: View,
    pub user_era: u64,
    pub kernel_era: u64,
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
    /// Adds a finding for each replaced file that a sample from `first_sample` on hit.
    pub fn report_replaced(&self, first_sample: usize, builder: &mut Builder) {
        if self.replaced.is_empty() {
            return;
        }
        let profile = builder.profile();
        let modules = profile.locations.rows().iter().map(|location| location.module);
        let hit: BTreeSet<ModuleId> = modules.filter(|id| self.replaced.contains(id)).collect();
        let groups: Vec<Vec<ModuleId>> = hit.iter().map(|id| vec![*id]).collect();
        let shares = profile.shares_of_modules(first_sample..profile.samples.len(), &groups);
        for (id, share) in hit.into_iter().zip(shares) {
            let finding = Finding { count: 1, share, ..Finding::new(FindingKind::ReplacedFile, &self.module(id).path) };
            builder.source().add(finding.with_remedy("`perf record --buildid-mmap` tells such files apart"));
        }
    }

    pub fn replay(
        scan: &mut Scan,
        unwinder: &dyn Unwinder,
        file_now: &dyn Fn(&Source, &str) -> Option<FileNow>,
        builder: &mut Builder,
    ) -> Self {
        let _span = tracing::debug_span!("history").entered();
        let mut changes = std::mem::take(&mut scan.changes);
        let is_monotonic = scan.attrs.list.iter().any(|attr| attr.is_monotonic);
        scan.findings.extend(jit::add_generated_code(&mut changes, is_monotonic, builder.source_id(), unwinder));
        // A command line has the time of its `exec`, and follows that.
        changes.sort_by_key(|(time, change)| (*time, matches!(change, Change::CommandLine { .. })));
        // simpleperf leaves the inodes of the mappings that it lists uninitialised.
        let with_inodes = if scan.features.is_simpleperf { &[] } else { &changes[..] };
        let identities = Identities::of(with_inodes, scan.last_time, |path| file_now(builder.source(), path));
        let mut modules = Modules::new(builder.source_id(), &scan.features, &scan.facts, identities);
        let mut spaces = Spaces::default();
        let mut history = Self {
            replaced: BTreeSet::new(),
            kernel: spaces.create(None),
            empty: spaces.create(None),
            spaces,
            processes: HashMap::default(),
            execs: HashMap::default(),
            unknown: builder.add_module(modules.unknown()),
            modules: Vec::new(),
        };
        let mut programs = Programs::default();
        for (time, change) in changes {
            tell_of_threads(&change, convert(builder.clock(), time), builder);
            match change {
                Change::Map(mapping) if programs.is_moved_text(&mapping) => {}
                Change::Map(mapping) => {
                    programs.add(&mapping);
                    let space = if mapping.in_kernel { history.kernel } else { history.space_of(mapping.pid) };
                    history.spaces.map(space, time, modules.region(&mapping, builder));
                }
                // Like perf, keep the old mappings across an exec: the kernel's stack still returns into them.
                Change::Name { pid, is_exec: true, .. } => {
                    programs.0.insert(pid, None);
                    history.execs.entry(pid).or_default().push(time);
                    let old = history.space_of(pid);
                    history.processes.entry(pid).or_default().push((time, history.spaces.create(Some(old))));
                }
                Change::Fork { pid, parent_pid, copies_maps, .. } if pid != parent_pid => {
                    programs.0.remove(&pid);
                    let parent = history.processes.get(&parent_pid).and_then(|spaces| spaces.last());
                    let space = history.spaces.create(if copies_maps { parent.map(|entry| entry.1) } else { None });
                    history.processes.entry(pid).or_default().push((time, space));
                }
                Change::Name { .. } | Change::Fork { .. } | Change::Exit { .. } | Change::CommandLine { .. } => {}
            }
        }
        history.replaced = modules.replaced;
        if history.spaces.is_over_budget() {
            scan.damage.push("its mappings overlap too often to follow, so the later ones were ignored".into());
        }
        history.modules = builder.profile().modules[history.unknown.index()..].to_vec();
        history
    }

    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id.index() - self.unknown.index()]
    }

    pub fn mapped(&self, view: View, address: u64) -> Option<Mapped<'_>> {
        let region = self.spaces.find(view, address)?;
        let offset = FileOffset(region.start.wrapping_add(region.bias));
        Some(Mapped {
            start: region.start,
            end: region.end,
            offset,
            id: region.module,
            module: self.module(region.module),
        })
    }

    /// Whether a sample in the kernel that found no user stack was taken inside `execve`. Without `tried_to_copy`,
    /// all that is known is that the frame pointer led nowhere.
    pub fn is_inside_exec(&self, pid: i32, time: u64, pc: u64, tried_to_copy: bool) -> bool {
        let Some(execs) = self.execs.get(&pid) else { return false };
        let (earlier, later) = execs.split_at(execs.partition_point(|exec| *exec <= time));
        let reach = if tried_to_copy { LONGEST_EXEC } else { USUAL_EXEC };
        let is_old_code = || !self.spaces.has_own(self.context(pid, time).user, pc);
        later.first().is_some_and(|exec| exec - time <= reach)
            || (earlier.last().is_some_and(|exec| time - exec <= LONGEST_EXEC) && is_old_code())
    }

    fn space_of(&mut self, pid: i32) -> u32 {
        let spaces = self.processes.entry(pid).or_insert_with(|| vec![(0, self.spaces.create(None))]);
        spaces.last().map_or(self.empty, |entry| entry.1)
    }

    pub fn kernel_view(&self) -> View {
        self.spaces.latest(self.kernel)
    }

    pub fn context(&self, pid: i32, time: u64) -> Context {
        let always = || 0..=u64::MAX;
        let space = self.processes.get(&pid).and_then(|spaces| in_force(spaces, time));
        let (space, lives) = space.map_or((self.empty, always()), |(space, valid)| (*space, valid));
        let ((user, user_valid), (kernel, kernel_valid)) =
            (self.spaces.at(space, time), self.spaces.at(self.kernel, time));
        let overlap =
            |a: RangeInclusive<u64>, b: RangeInclusive<u64>| *a.start().max(b.start())..=*a.end().min(b.end());
        let valid = [user_valid, kernel_valid].into_iter().fold(lives, overlap);
        Context { user, kernel, user_era: self.spaces.era(user), kernel_era: self.spaces.era(kernel), valid }
    }
}

/// The code of each process's program, which is the first file that it maps after `exec`. None: that is yet to come.
#[derive(Default)]
struct Programs(HashMap<i32, Option<Range<u64>>>);

impl Programs {
    fn add(&mut self, mapping: &Mapping) {
        if mapping.is_data || is_anonymous(&mapping.path) {
            return;
        }
        if let Some(code @ None) = self.0.get_mut(&mapping.pid) {
            *code = Some(mapping.start..mapping.start.saturating_add(mapping.length));
        }
    }

    /// A program is never unloaded, so anonymous memory in the place of its code is a copy of that code.
    fn is_moved_text(&self, mapping: &Mapping) -> bool {
        if !is_anonymous(&mapping.path) {
            return false;
        }
        let Some(Some(code)) = self.0.get(&mapping.pid) else { return false };
        code.start <= mapping.start && mapping.start.saturating_add(mapping.length) <= code.end
    }
}

fn tell_of_threads(change: &Change, time: Time, builder: &mut Builder) {
    match *change {
        Change::CommandLine { pid, ref text } => builder.set_command_line(pid, time, Some(text)),
        Change::Name { pid, tid, ref name, is_exec } => {
            if is_exec {
                builder.set_command_line(pid, time, None);
            }
            let named = task(builder, pid, tid, time);
            // What tracehost's shell runs on the target stays marked as tracehost's own.
            if builder.task_name(named, time) != Some(OWN_SHELL) {
                builder.name_task(named, time, name.as_bytes());
            }
        }
        Change::Fork { pid, tid, parent_pid, parent_tid, .. } if tid >= 0 => {
            let parent = task(builder, parent_pid, parent_tid, time);
            let name = builder.task_name(parent, time).map(<[u8]>::to_vec);
            if pid != parent_pid {
                builder.inherit_command_line(pid, parent_pid, time);
            }
            let child = builder.begin_task(tid, Origin::Process(pid), time);
            if let Some(name) = name {
                builder.name_task(child, time, &name);
            }
        }
        Change::Exit { pid, tid } if time != Time::UNKNOWN => {
            let ended = task(builder, pid, tid, time);
            builder.exit_task(ended, time);
        }
        Change::Map(_) | Change::Fork { .. } | Change::Exit { .. } => {}
    }
}
