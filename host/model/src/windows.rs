//! The stretches of time that `--slice` keeps.
//!
//! A slice of a thread keeps what that thread did during it. One of a process, such as a frame, keeps what all of its
//! threads did, and one that nobody owns keeps everything.

use crate::{BlobReader, Id, Order, Profile, SourceId, Span, TaskId, ThreadId, TrackKind};
use foldhash::HashMap;
use std::io;

/// Sorted, and apart from each other. Each is a first and a last time.
type Stretches = Vec<Span>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Task(TaskId),
    Process(SourceId, i32),
    Source(SourceId),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Windows {
    lists: Vec<Stretches>,
    /// By thread, an index into `lists`.
    of_thread: Vec<usize>,
    /// For rows of no thread.
    any: Stretches,
}

fn merged(mut stretches: Stretches) -> Stretches {
    stretches.sort_unstable();
    stretches.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    stretches
}

/// A name matches itself, and itself followed by a number, as in `Choreographer#doFrame 1234`. A last `*` matches
/// any ending.
fn matches(wanted: &str, name: &[u8]) -> bool {
    if let Some(start) = wanted.strip_suffix('*') {
        return name.starts_with(start.as_bytes());
    }
    match name.strip_prefix(wanted.as_bytes()) {
        Some([]) => true,
        Some([b' ', number @ ..]) => !number.is_empty() && number.iter().all(|byte| b"-0123456789".contains(byte)),
        _ => false,
    }
}

impl Windows {
    pub fn of_slices(profile: &Profile, names: &[String]) -> io::Result<Self> {
        let timeline = &profile.timeline;
        let mut by_scope: HashMap<Scope, Stretches> = HashMap::default();
        let (mut slices, mut texts) = (timeline.slices.read(Order::Any)?, BlobReader::default());
        while let Some(slice) = slices.next_row()? {
            let name = timeline.slice_name(&slice, &mut texts)?;
            if names.iter().any(|wanted| matches(wanted, name)) {
                let track = &timeline.tracks[slice.track];
                let scope = match profile.threads.rows().get(track.thread.index()) {
                    Some(thread) if track.kind == TrackKind::Thread => Scope::Task(thread.task),
                    Some(thread) => Scope::Process(track.source, thread.pid),
                    None => Scope::Source(track.source),
                };
                by_scope.entry(scope).or_default().push(slice.span());
            }
        }
        let mut windows = Self { any: merged(by_scope.values().flatten().copied().collect()), ..Self::default() };
        let mut known: HashMap<Vec<Scope>, usize> = HashMap::default();
        for thread in profile.threads.rows() {
            let all =
                [Scope::Task(thread.task), Scope::Process(thread.source, thread.pid), Scope::Source(thread.source)];
            let scopes = all.into_iter().filter(|scope| by_scope.contains_key(scope)).collect();
            let index = *known.entry(scopes).or_insert_with_key(|scopes| {
                windows.lists.push(merged(scopes.iter().flat_map(|scope| &by_scope[scope]).copied().collect()));
                windows.lists.len() - 1
            });
            windows.of_thread.push(index);
        }
        Ok(windows)
    }

    /// The first and last time of any window.
    pub fn bounds(&self) -> Option<Span> {
        Some(Span::new(self.any.first()?.start, self.any.last()?.end))
    }

    /// A thread's windows that share more than an edge with a stretch, or that hold a moment.
    pub fn within(&self, thread: ThreadId, span: Span) -> &[Span] {
        let all = self.of_thread.get(thread.index()).map_or(&self.any, |index| &self.lists[*index]);
        let edge = u64::from(span.start < span.end);
        let later = &all[all.partition_point(|window| window.end < span.start.after(edge))..];
        &later[..later.partition_point(|window| window.start <= span.end.before(edge))]
    }
}
