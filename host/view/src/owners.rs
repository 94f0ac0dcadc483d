//! Whom slices count for. Those of a process, or of nobody, are no thread's: each such owner has a thread that stands
//! in for it, numbered after the profile's own.

use foldhash::HashMap;
use tracehost_model::{Id, ProcessId, Profile, SourceId, TaskId, Thread, ThreadId, TrackId, TrackKind};

/// A process, or nobody in one input.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub source: SourceId,
    /// The thread that says which process it is. None for nobody.
    pub member: ThreadId,
}

pub(crate) struct Owners {
    of_track: Vec<ThreadId>,
    /// In the order of their stand-ins.
    pub others: Vec<Owner>,
}

impl Owners {
    pub fn of(profile: &Profile) -> Self {
        let mut owners = Self { of_track: Vec::new(), others: Vec::new() };
        let mut stand_ins = HashMap::default();
        for track in profile.timeline.tracks.rows() {
            if matches!(track.kind, TrackKind::Thread | TrackKind::Counter) {
                owners.of_track.push(track.thread);
                continue;
            }
            let owner = Owner { source: track.source, member: track.thread };
            let stand_in = *stand_ins.entry(owner).or_insert_with(|| {
                owners.others.push(owner);
                ThreadId::at(profile.threads.rows().len() + owners.others.len() - 1)
            });
            owners.of_track.push(stand_in);
        }
        owners
    }

    /// The thread or the stand-in that a track's slices count for.
    #[inline]
    pub fn of_track(&self, track: TrackId) -> ThreadId {
        self.of_track[track.index()]
    }

    /// A stand-in has no tid, and goes by its process's name.
    pub fn stand_ins(&self, profile: &Profile) -> Vec<Thread> {
        let threads = profile.threads.rows();
        let next_task = threads.iter().map(|thread| thread.task.index() + 1).max().unwrap_or(0);
        let stand_in = |(index, owner): (usize, &Owner)| {
            let member = threads.get(owner.member.index());
            let name = member.map_or("", |member| &member.process_name);
            Thread {
                source: owner.source,
                task: TaskId::at(next_task + index),
                process: member.map_or(ProcessId::NONE, |member| member.process),
                pid: member.map_or(-1, |member| member.pid),
                tid: -1,
                name: name.into(),
                is_latest: true,
                process_name: name.into(),
                command_line: member.and_then(|member| member.command_line.clone()),
                run: member.and_then(|member| member.run),
            }
        };
        self.others.iter().enumerate().map(stand_in).collect()
    }
}
