//! The stretches of time that `--slice` keeps.
//!
//! A slice of a thread keeps what that thread did during it. One of a process, such as a frame, keeps what all of its
//! threads did, and one that nobody owns keeps everything.

use crate::{Filter, owners::Owners};
use foldhash::HashMap;
use std::io;
use tracehost_model::{BlobReader, Id, Order, ProcessId, Profile, SourceId, Span, TaskId, Thread, ThreadId, TrackKind};
use wildcard::{Wildcard, WildcardBuilder};

/// Sorted, and apart from each other.
type Stretches = Vec<Span>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Task(TaskId),
    Process(SourceId, i32, ProcessId),
    Source(SourceId),
}

impl Scope {
    fn process_of(thread: &Thread) -> Self {
        Self::Process(thread.source, thread.pid, thread.process)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Windows {
    lists: Vec<Stretches>,
    /// By thread or stand-in, an index into `lists`. None for nobody's stand-in.
    of_thread: Vec<Option<usize>>,
    /// For rows of no thread.
    any: Stretches,
    pub unmatched: Vec<Unmatched>,
}

/// A name of `--slice` that keeps nothing.
#[derive(Debug, Clone)]
pub(crate) struct Unmatched {
    pub name: String,
    /// The length of its longest slice, if it has any.
    pub longest: Option<u64>,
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

/// A name of `--slice`.
struct Pattern<'a> {
    name: &'a str,
    glob: Option<Wildcard<'a>>,
    /// Of the slices that it has matched.
    longest: Option<u64>,
}

impl<'a> Pattern<'a> {
    fn new(name: &'a str) -> Self {
        let glob = WildcardBuilder::new(name.as_bytes()).without_escape().without_one_metasymbol().build();
        let glob = if name.contains('*') { glob.ok() } else { None };
        Self { name, glob, longest: None }
    }

    /// A name matches itself, and itself followed by a number and anything after that, as in
    /// `Choreographer#doFrame 1234 120 Hz`. A `*` matches any text.
    fn matches(&self, name: &[u8]) -> bool {
        if let Some(glob) = &self.glob {
            return glob.is_match(name);
        }
        match name.strip_prefix(self.name.as_bytes()) {
            Some([]) => true,
            Some([b' ', rest @ ..]) => {
                let number = rest.split(|byte| *byte == b' ').next().unwrap_or_default();
                number.iter().any(u8::is_ascii_digit) && number.iter().all(|byte| b"-0123456789".contains(byte))
            }
            _ => false,
        }
    }
}

fn matching_slices(
    profile: &Profile,
    patterns: &mut [Pattern],
    filter: &Filter,
) -> io::Result<HashMap<Scope, Stretches>> {
    let timeline = &profile.timeline;
    let mut by_scope: HashMap<Scope, Stretches> = HashMap::default();
    let mut slices = timeline.slices.read(Order::Any)?;
    let mut texts = BlobReader::default();
    while let Some(slice) = slices.next_row()? {
        let name = timeline.slice_name(&slice, &mut texts)?;
        for pattern in patterns.iter_mut().filter(|pattern| pattern.matches(name)) {
            let length = slice.span().length();
            pattern.longest = pattern.longest.max(Some(length));
            if !filter.is_long_enough(length) {
                continue;
            }
            let track = &timeline.tracks[slice.track];
            let scope = match profile.threads.rows().get(track.thread.index()) {
                Some(thread) if track.kind == TrackKind::Thread => Scope::Task(thread.task),
                Some(thread) => Scope::process_of(thread),
                None => Scope::Source(track.source),
            };
            by_scope.entry(scope).or_default().push(slice.span());
        }
    }
    Ok(by_scope)
}

impl Windows {
    pub fn of_slices(profile: &Profile, owners: &Owners, filter: &Filter) -> io::Result<Self> {
        let mut patterns: Vec<Pattern> = filter.slices.iter().map(|name| Pattern::new(name)).collect();
        let by_scope = matching_slices(profile, &mut patterns, filter)?;
        patterns.retain(|pattern| !pattern.longest.is_some_and(|longest| filter.is_long_enough(longest)));
        let mut windows = Self {
            any: merged(by_scope.values().flatten().copied().collect()),
            unmatched: patterns.iter().map(|it| Unmatched { name: it.name.into(), longest: it.longest }).collect(),
            ..Self::default()
        };
        let mut known: HashMap<Vec<Scope>, usize> = HashMap::default();
        for thread in profile.threads.rows() {
            let all = [Scope::Task(thread.task), Scope::process_of(thread), Scope::Source(thread.source)];
            let scopes = all.into_iter().filter(|scope| by_scope.contains_key(scope)).collect();
            let index = *known.entry(scopes).or_insert_with_key(|scopes| {
                windows.lists.push(merged(scopes.iter().flat_map(|scope| &by_scope[scope]).copied().collect()));
                windows.lists.len() - 1
            });
            windows.of_thread.push(Some(index));
        }
        for owner in &owners.others {
            windows.of_thread.push(windows.list_of(owner.member));
        }
        Ok(windows)
    }

    fn list_of(&self, thread: ThreadId) -> Option<usize> {
        *self.of_thread.get(thread.index())?
    }

    /// The first and last time of any window.
    pub fn bounds(&self) -> Option<Span> {
        Some(Span::new(self.any.first()?.start, self.any.last()?.end))
    }

    /// A thread's windows that share more than an edge with a stretch, or that hold a moment.
    pub fn within(&self, thread: ThreadId, span: Span) -> &[Span] {
        let all = self.list_of(thread).map_or(&self.any, |index| &self.lists[index]);
        let edge = u64::from(span.start < span.end);
        let later = &all[all.partition_point(|window| window.end < span.start.after(edge))..];
        &later[..later.partition_point(|window| window.start <= span.end.before(edge))]
    }
}
