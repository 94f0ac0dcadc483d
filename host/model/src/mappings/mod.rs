//! What was mapped where, in each process and in the kernel, at any time of a recording.
//!
//! A reader calls [`Mappings`] with a file's forks, execs and mappings in time order, and hands it to the file's
//! [`Source`](crate::Source). From then on it does not change, so any number of threads can ask it.

mod spaces;

use crate::{Span, Time};
use foldhash::HashMap;
pub use spaces::{Region, SpaceVersion};
use spaces::{SpaceId, Spaces};

/// Why a pid got an address space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    NewProcess,
    Exec,
}

/// The address space that a pid has from some time on.
#[derive(Debug, Clone, Copy)]
struct Tenure {
    start: Time,
    cause: Cause,
    space: SpaceId,
}

impl Tenure {
    fn exec_time(&self) -> Option<Time> {
        (self.cause == Cause::Exec).then_some(self.start)
    }
}

#[derive(Debug, Default)]
struct Process {
    tenures: Vec<Tenure>,
}

/// When a process ran another program, on either side of some moment.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct NearestExecs {
    /// The exec that began its present program.
    pub last: Option<Time>,
    /// The one that ends it.
    pub next: Option<Time>,
}

/// What a process's addresses mean for a while.
#[derive(Debug, Clone, Copy)]
pub struct ProcessMemory {
    /// Its own address space.
    pub user: SpaceVersion,
    /// The kernel's.
    pub kernel: SpaceVersion,
    /// When both were so.
    pub valid: Span,
}

/// The mappings of one recording. Times are on its input's main clock, and an unknown one is before all others.
#[derive(Debug)]
pub struct Mappings {
    spaces: Spaces,
    kernel: SpaceId,
    /// That of a process of which nothing is known.
    empty: SpaceId,
    processes: HashMap<i32, Process>,
}

impl Default for Mappings {
    fn default() -> Self {
        let mut spaces = Spaces::default();
        let kernel = spaces.create(None);
        let empty = spaces.create(None);
        Self { spaces, kernel, empty, processes: HashMap::default() }
    }
}

impl Mappings {
    fn current_space(&self, pid: i32) -> Option<SpaceId> {
        Some(self.processes.get(&pid)?.tenures.last()?.space)
    }

    fn start_tenure(&mut self, pid: i32, start: Time, cause: Cause, inherited: Option<SpaceId>) -> SpaceId {
        let space = self.spaces.create(inherited);
        self.processes.entry(pid).or_default().tenures.push(Tenure { start, cause, space });
        space
    }

    /// A process that was there before the recording gets its space when it is first heard of.
    fn space_of(&mut self, pid: i32) -> SpaceId {
        self.current_space(pid).unwrap_or_else(|| self.start_tenure(pid, Time::UNKNOWN, Cause::NewProcess, None))
    }

    /// A process starts, with the mappings of `parent` if it has one. An earlier process of its pid has ended.
    pub fn fork(&mut self, pid: i32, parent: Option<i32>, time: Time) {
        let inherited = parent.and_then(|parent| self.current_space(parent));
        self.start_tenure(pid, time, Cause::NewProcess, inherited);
    }

    /// A process runs another program. As in perf, the old mappings stay: the kernel's stack still returns into them.
    pub fn exec(&mut self, pid: i32, time: Time) {
        let old = self.space_of(pid);
        self.start_tenure(pid, time, Cause::Exec, Some(old));
    }

    /// A process maps a region, over whatever was there.
    pub fn map(&mut self, pid: i32, time: Time, region: Region) {
        let space = self.space_of(pid);
        self.spaces.map(space, time, region);
    }

    /// The kernel, one of its modules or a BPF program is loaded.
    pub fn map_kernel(&mut self, time: Time, region: Region) {
        self.spaces.map(self.kernel, time, region);
    }

    /// Whether mappings have been ignored, because they overlap too often to follow.
    pub fn is_over_budget(&self) -> bool {
        self.spaces.is_over_budget()
    }

    /// Whether a process was heard of.
    pub fn has_process(&self, pid: i32) -> bool {
        self.processes.contains_key(&pid)
    }

    /// Those of the process that has this pid at `time`, and not of another that has it before or after.
    pub fn nearest_execs(&self, pid: i32, time: Time) -> NearestExecs {
        let Some(Process { tenures }) = self.processes.get(&pid) else { return NearestExecs::default() };
        let (earlier, later) = tenures.split_at(tenures.partition_point(|tenure| tenure.start <= time));
        NearestExecs {
            last: earlier.last().and_then(Tenure::exec_time),
            next: later.first().and_then(Tenure::exec_time),
        }
    }

    /// A process's space at `time`, and for how long it has that. Before it starts, its first one stands in.
    fn space_at(&self, pid: i32, time: Time) -> (SpaceId, Span) {
        let Some(Process { tenures }) = self.processes.get(&pid) else { return (self.empty, Span::ALL) };
        let index = tenures.partition_point(|tenure| tenure.start <= time).saturating_sub(1);
        let start = if index == 0 { Time::UNKNOWN } else { tenures[index].start };
        let end = tenures.get(index + 1).map_or(Time::MAX, |next| next.start.before(1));
        (tenures[index].space, Span::new(start, end))
    }

    /// A process's memory at one moment, for [`Mappings::find`].
    pub fn memory(&self, pid: i32, time: Time) -> ProcessMemory {
        let (space, tenure) = self.space_at(pid, time);
        let (user, user_valid) = self.spaces.at(space, time);
        let (kernel, kernel_valid) = self.spaces.at(self.kernel, time);
        let valid = tenure.intersection(user_valid).and_then(|valid| valid.intersection(kernel_valid));
        ProcessMemory { user, kernel, valid: valid.unwrap_or(Span::at(time)) }
    }

    /// The region that holds `address`, cut to a piece in which that is so.
    #[inline]
    pub fn find(&self, space: SpaceVersion, address: u64) -> Option<Region> {
        self.spaces.find(space, address)
    }

    /// Whether a space has mapped an address since its fork or exec, and did not only inherit it.
    pub fn has_own(&self, space: SpaceVersion, address: u64) -> bool {
        self.spaces.has_own(space, address)
    }

    /// What a process, or else the kernel, had at an address at a time.
    pub fn mapped_at(&self, pid: i32, time: Time, address: u64) -> Option<Region> {
        let memory = self.memory(pid, time);
        self.find(memory.user, address).or_else(|| self.find(memory.kernel, address))
    }

    /// All that the kernel mapped, oldest first.
    pub fn kernel_regions(&self) -> Vec<Region> {
        self.spaces.regions(self.spaces.latest(self.kernel))
    }

    /// All that the last program of a process mapped, oldest first.
    pub fn regions_of_last_program(&self, pid: i32) -> Vec<Region> {
        let Some(space) = self.current_space(pid) else { return Vec::new() };
        let latest = self.spaces.latest(space);
        let own = self.spaces.own_regions(latest);
        if self.processes[&pid].tenures.len() > 1 && !own.is_empty() {
            own.to_vec()
        } else {
            self.spaces.regions(latest)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builder, Id, ModuleId};

    fn region(start: u64, end: u64, module: u32) -> Region {
        Region { start, end, module: ModuleId(module), bias: 0, is_data: false }
    }

    fn at(nanos: i64) -> Time {
        Time::from_nanos(nanos)
    }

    #[test]
    fn a_finished_profile_knows_what_was_mapped_at_an_address_at_a_time() {
        let mut mappings = Mappings::default();
        mappings.map(1, at(10), region(100, 400, 1));
        mappings.fork(2, Some(1), at(12));
        mappings.map(1, at(20), region(200, 300, 2));
        mappings.exec(2, at(28));
        mappings.map(2, at(30), region(350, 500, 3));
        mappings.fork(2, None, at(40));
        mappings.map_kernel(at(50), region(0, 200, 4));
        let mut builder = Builder::default();
        builder.begin_source("input");
        builder.source().add_mappings(mappings);
        let profile = builder.finish();
        let modules = |pid, time| {
            [150, 250, 375].map(|address| Some(profile.sources[0].mapped_at(pid, at(time), address)?.module.index()))
        };
        assert_eq!(modules(1, 5), [None; 3]);
        assert_eq!(modules(1, 15), [Some(1); 3]);
        assert_eq!(modules(1, 25), [Some(1), Some(2), Some(1)]);
        assert_eq!(modules(2, 35), [Some(1), Some(1), Some(3)]);
        assert_eq!(modules(2, 55), [Some(4), None, None]);
    }

    #[test]
    fn a_process_does_not_have_the_execs_of_another_with_its_pid() {
        let mut mappings = Mappings::default();
        mappings.exec(2, at(10));
        mappings.fork(2, None, at(20));
        mappings.exec(2, at(30));
        for (time, last, next) in
            [(5, None, Some(10)), (15, Some(10), None), (25, None, Some(30)), (30, Some(30), None)]
        {
            assert_eq!(mappings.nearest_execs(2, at(time)), NearestExecs { last: last.map(at), next: next.map(at) });
        }
    }

    #[test]
    fn the_era_changes_only_when_an_address_changes_its_meaning() {
        let mut mappings = Mappings::default();
        mappings.map(1, at(10), region(100, 200, 1));
        mappings.map(1, at(20), region(200, 300, 2));
        mappings.map(1, at(30), region(150, 250, 3));
        let era = |time| mappings.memory(1, at(time)).user.era();
        assert_eq!(era(15), era(25));
        assert_ne!(era(25), era(35));
        assert_eq!(mappings.memory(1, at(25)).valid, Span::new(at(20), at(29)));
    }
}
