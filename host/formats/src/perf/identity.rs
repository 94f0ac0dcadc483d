//! Which mappings of a path are of the file that is there when the recording ends.
//!
//! Build ids in the header are read from the paths as the recording ends, and so are binaries. A mapping that has no
//! build id of its own may be of an earlier file at that path, or of one in another mount namespace.

use super::changes::{Change, Inode, Mapping, TimedChange};
use crate::FileNow;
use foldhash::HashMap;

/// How long a recorder may take to finish its file.
const MAX_FINISHING_TIME: u64 = 5_000_000_000;
/// An overlay may put its layer's number in the other bits of an inode's.
const OWN_BITS: u64 = (1 << 48) - 1;

impl Inode {
    fn differs_from(self, other: Self) -> bool {
        // On an overlay, /proc and the kernel's records name different devices and inodes for one file.
        if self.device != other.device {
            return self.is_listed == other.is_listed;
        }
        let generations = [self.generation, other.generation];
        self.number != other.number || (generations[0] != generations[1] && !generations.contains(&0))
    }
}

/// By path, the file that it stands for. None if it stands for none that was mapped.
pub(super) struct Identities(HashMap<String, Option<Inode>>);

impl Identities {
    /// `changes` are in time order, and `end` is the recording's last time.
    pub fn of(changes: &[TimedChange], end: u64, mut file_now: impl FnMut(&str) -> Option<FileNow>) -> Self {
        let start = changes.iter().map(|change| change.time).find(|time| *time != 0).unwrap_or(end);
        let mut mapped = HashMap::<&str, HashMap<Inode, u64>>::default();
        for TimedChange { time, change } in changes {
            if let Change::Map(Mapping { inode: Some(inode), path, .. }) = change {
                mapped.entry(path).or_default().entry(*inode).or_insert(start.max(*time));
            }
        }
        let owner = |(path, inodes): (&str, HashMap<Inode, u64>)| {
            let now = file_now(path);
            let is_there = |inode: &Inode| now.is_some_and(|now| (now.inode ^ inode.number) & OWN_BITS == 0);
            let (inode, first_mapped) =
                inodes.into_iter().max_by_key(|(inode, time)| (is_there(inode), *time, inode.number))?;
            let mapped_for = end.saturating_sub(first_mapped);
            let was_replaced = match now {
                Some(now) if is_there(&inode) => now.content_age_at_end.is_some_and(|age| age < mapped_for),
                Some(now) => now.age_at_end.is_some_and(|age| age < mapped_for.saturating_add(MAX_FINISHING_TIME)),
                None => false,
            };
            Some((path.into(), (!was_replaced).then_some(inode)))
        };
        Self(mapped.into_iter().filter_map(owner).collect())
    }

    /// Whether the mapping is of another file than its path stands for.
    pub fn is_stale(&self, mapping: &Mapping) -> bool {
        match (mapping.inode, self.0.get(&mapping.path)) {
            (Some(inode), Some(owner)) => owner.is_none_or(|owner| owner.differs_from(inode)),
            _ => false,
        }
    }
}
