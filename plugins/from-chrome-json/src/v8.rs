//! V8's profiles, which come as one `CpuProfile` event, or as a `Profile` and its `ProfileChunk`s.

use super::{
    event::{Event, Member},
    tasks::{Task, Tasks},
};
use std::{cmp::Reverse, collections::BTreeMap};
use tracehost_sdk::{
    Result,
    json::{self, Reader},
    rows::{self, Samples},
};
use tracehost_v8::Profile;

struct OfThread {
    task: Task,
    profile: Profile,
}

#[derive(Default)]
pub struct Profiles {
    all: Vec<OfThread>,
    /// Positions in `all`, by process and id.
    in_chunks: BTreeMap<(i32, Vec<u8>), usize>,
}

impl Profiles {
    /// Whether an event is one of theirs.
    #[inline]
    pub fn takes(event: &Event) -> bool {
        match event[Member::Name].bytes() {
            b"Profile" | b"ProfileChunk" => event[Member::Phase].bytes() == b"P",
            b"CpuProfile" => matches!(event[Member::Phase].bytes(), b"I" | b"i"),
            _ => false,
        }
    }

    pub fn read(&mut self, task: Task, time: i64, event: &Event, json: &mut Reader) -> json::Result {
        let name = event[Member::Name].bytes();
        let next = self.all.len();
        let position = match name {
            b"CpuProfile" => next,
            _ => *self.in_chunks.entry((task.pid, event.id().bytes().into())).or_insert(next),
        };
        if position == next {
            self.all.push(OfThread { task: Task { tid: -1, ..task }, profile: Profile::default() });
        }
        let own = &mut self.all[position];
        // A chunk is written by another thread than the one that was sampled.
        if name != b"ProfileChunk" {
            own.task = task;
        }
        event.read_arguments(json, |json| own.profile.read(json, time))
    }

    /// Chrome may sample a thread for its trace and for its inspector at once. Then only the fuller profile counts.
    pub fn finish(mut self, tasks: &mut Tasks, samples: &mut Samples) -> Result {
        self.all.sort_by_key(|own| Reverse(own.profile.sample_count()));
        let mut ends_by_start = BTreeMap::<(Task, i64), i64>::new();
        let mut repeated = 0;
        for OfThread { task, profile } in self.all {
            if let Some(times) = profile.times().filter(|times| !times.is_empty()) {
                let before = ends_by_start.range((task, i64::MIN)..(task, times.end)).next_back();
                if before.is_some_and(|(_, end)| *end > times.start) {
                    repeated += profile.sample_count() as u64;
                    continue;
                }
                ends_by_start.insert((task, times.start), times.end);
            }
            profile.add(tasks.thread(task), samples)?;
        }
        rows::count_dropped("samples of a thread that another V8 profile has at that time", repeated);
        Ok(())
    }
}
