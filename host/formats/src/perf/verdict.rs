//! Which joins of a copied stack to a snapshot can be believed. A wrong join is worse than a cut.
//!
//! That a snapshot has the copy's outermost frames proves little: a program may reach those very frames through other
//! callers a moment later. So all the joins at one site are held against each other. Where the snapshots have always
//! shown the same callers, those are the callers. Where they have not, the words of the frames must tell the cases
//! apart, or the callers must be seen to change only slowly.

use foldhash::{HashMap, HashSet};
use tracehost_model::{Join, Overlap};

/// In nanoseconds: how far from its sample a snapshot may be, and how far if few others bear it out.
const MAX_DISTANCE: u64 = 100_000_000;
const NEAR: u64 = 4_000_000;
/// So many snapshots that agree bear each other out.
const MANY_SNAPSHOTS: usize = 8;
/// Callers that lasted for fewer snapshots than this were brief, and others like them may have gone unseen.
const BRIEF: usize = 3;
/// No more went unseen than were seen. So one in this many snapshots may have shown such callers.
const SNAPSHOTS_PER_BRIEF_RUN: usize = 1000;
/// How many samples' doubt a thread gets the benefit of, until its own have shown how restless it is.
const INITIAL_TRUST: i64 = 8;

/// A sample's stack, as it would be with one snapshot.
pub(super) struct Candidate {
    pub join: Join,
    /// The snapshot's number. Later ones have higher numbers.
    pub snapshot: u32,
    /// In nanoseconds.
    pub distance: u64,
    pub chain: Vec<u64>,
}

/// What came of a sample with the snapshots on each side of it.
pub(super) struct Attempt {
    pub thread: i32,
    pub before: Option<Candidate>,
    pub after: Option<Candidate>,
}

impl Attempt {
    fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.before.iter().chain(&self.after)
    }

    /// Whether the callers are the same before and after it.
    fn is_bracketed(&self) -> bool {
        let Some(before) = &self.before else { return false };
        let Some(after) = &self.after else { return false };
        before.join.outer_frames == after.join.outer_frames && before.distance.max(after.distance) <= MAX_DISTANCE
    }
}

/// The callers that one snapshot gave a sample.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sighting {
    snapshot: u32,
    answer: u64,
    /// Whether it agrees with the samples on both of its sides. Otherwise it may have seen frames that had returned.
    is_live: bool,
}

/// The callers that the snapshots showed for one key.
#[derive(Clone, Copy, Default)]
struct History {
    snapshots: usize,
    live_snapshots: usize,
    /// The callers, if all of them showed the same.
    only_answer: Option<u64>,
    /// Whether callers came and went within a few snapshots, so that they may also have done so between two.
    is_restless: bool,
}

impl History {
    fn of(mut sightings: Vec<Sighting>) -> Self {
        sightings.sort_unstable();
        sightings.dedup();
        let runs: Vec<&[Sighting]> = sightings.chunk_by(|one, next| one.answer == next.answer).collect();
        let answers: HashSet<u64> = runs.iter().map(|run| run[0].answer).collect();
        let inner_runs = if answers.len() < runs.len() { &runs[1..runs.len() - 1] } else { &[] };
        let brief_runs = inner_runs.iter().filter(|run| run.len() < BRIEF).count();
        Self {
            snapshots: sightings.len(),
            live_snapshots: sightings.iter().filter(|sighting| sighting.is_live).count(),
            only_answer: if let [run] = runs[..] { Some(run[0].answer) } else { None },
            is_restless: brief_runs * SNAPSHOTS_PER_BRIEF_RUN > sightings.len(),
        }
    }

    /// Whether the frames usually outlast the time from one sample to the next, and their callers do too.
    fn is_steady(&self) -> bool {
        2 * self.live_snapshots >= self.snapshots.max(1) && !self.is_restless
    }
}

/// The snapshots that agree with a sample before them and with one after them.
fn live_snapshots(attempts: &[Attempt]) -> HashSet<u32> {
    let if_agrees =
        |side: &Option<Candidate>| side.as_ref().filter(|it| it.join.overlap > Overlap::Nothing).map(|it| it.snapshot);
    let after_a_sample: HashSet<u32> = attempts.iter().filter_map(|attempt| if_agrees(&attempt.after)).collect();
    let before_a_sample = attempts.iter().filter_map(|attempt| if_agrees(&attempt.before));
    before_a_sample.filter(|snapshot| after_a_sample.contains(snapshot)).collect()
}

struct Histories(HashMap<(i32, u64), History>);

impl Histories {
    /// Of the joins that have at least this overlap.
    fn new(attempts: &[Attempt], live: &HashSet<u32>, least: Overlap, key: impl Fn(&Join) -> u64) -> Self {
        let mut sightings = HashMap::<(i32, u64), Vec<Sighting>>::default();
        for attempt in attempts {
            for Candidate { join, snapshot, .. } in attempt.candidates().filter(|it| it.join.overlap >= least) {
                let sighting =
                    Sighting { snapshot: *snapshot, answer: join.outer_frames, is_live: live.contains(snapshot) };
                sightings.entry((attempt.thread, key(join))).or_default().push(sighting);
            }
        }
        Self(sightings.into_iter().map(|(key, sightings)| (key, History::of(sightings))).collect())
    }

    fn get(&self, thread: i32, key: u64) -> History {
        self.0.get(&(thread, key)).copied().unwrap_or_default()
    }
}

struct Evidence {
    by_site: Histories,
    by_words: Histories,
    /// By thread: how far its samples with steady callers outnumber the others.
    steadiness: HashMap<i32, i64>,
}

impl Evidence {
    fn new(attempts: &[Attempt]) -> Self {
        let live = live_snapshots(attempts);
        let mut evidence = Self {
            by_site: Histories::new(attempts, &live, Overlap::Function, |join| join.site),
            by_words: Histories::new(attempts, &live, Overlap::SavedRegisters, |join| join.compared_words),
            steadiness: HashMap::default(),
        };
        for attempt in attempts {
            let Some(Candidate { join, .. }) = attempt.candidates().max_by_key(|it| it.join.overlap) else { continue };
            let site = evidence.by_site.get(attempt.thread, join.site);
            let is_steady = site.is_steady() && attempt.is_bracketed();
            *evidence.steadiness.entry(attempt.thread).or_insert(INITIAL_TRUST) += if is_steady { 1 } else { -1 };
        }
        evidence
    }

    fn believes(&self, attempt: &Attempt, candidate: &Candidate) -> bool {
        let Candidate { join, distance, .. } = candidate;
        let site = self.by_site.get(attempt.thread, join.site);
        let words = self.by_words.get(attempt.thread, join.compared_words);
        let outweighs =
            |other: &Candidate| join.overlap == Overlap::SavedRegisters && other.join.overlap < join.overlap;
        if attempt.candidates().any(|other| other.join.outer_frames != join.outer_frames && !outweighs(other)) {
            return false;
        }
        let is_near_in_steady_thread = *distance <= NEAR && self.steadiness[&attempt.thread] > 0;
        let is_well_known = site.is_steady() && site.live_snapshots >= MANY_SNAPSHOTS && *distance <= MAX_DISTANCE;
        let is_told_by_words = join.overlap == Overlap::SavedRegisters && words.only_answer.is_some();
        if site.only_answer == Some(join.outer_frames) || is_told_by_words {
            return is_near_in_steady_thread
                || (is_well_known && (site.only_answer.is_some() || attempt.is_bracketed()));
        }
        join.overlap > Overlap::Nothing
            && attempt.is_bracketed()
            && !site.is_restless
            && (is_near_in_steady_thread || is_well_known)
    }
}

/// For each attempt, the chain that can be believed.
pub(super) fn believed_chains(attempts: Vec<Attempt>) -> Vec<Option<Vec<u64>>> {
    let evidence = Evidence::new(&attempts);
    let choose = |attempt: Attempt| {
        let believed = attempt.candidates().filter(|candidate| evidence.believes(&attempt, candidate));
        let nearest = believed.min_by_key(|candidate| candidate.distance).map(|candidate| candidate.snapshot);
        let chosen =
            attempt.before.into_iter().chain(attempt.after).find(|candidate| Some(candidate.snapshot) == nearest);
        chosen.map(|candidate| candidate.chain)
    };
    attempts.into_iter().map(choose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOON: u64 = 100_000;

    /// One sample between each two snapshots. A letter stands for the callers that a snapshot shows, and the result has
    /// the one that each sample gets, or `-`.
    fn believed(snapshots: &str, overlap: Overlap, distance: u64) -> String {
        let candidate = |index: usize| {
            let callers = u64::from(snapshots.as_bytes()[index]);
            let join = Join { site: 1, overlap, compared_words: 1, outer_frames: callers };
            Some(Candidate { join, snapshot: index as u32, distance, chain: vec![callers] })
        };
        let attempts =
            (1..snapshots.len()).map(|next| Attempt { thread: 1, before: candidate(next - 1), after: candidate(next) });
        let letter = |chain: Option<Vec<u64>>| chain.map_or('-', |chain| chain[0] as u8 as char);
        believed_chains(attempts.collect()).into_iter().map(letter).collect()
    }

    #[test]
    fn callers_are_believed_only_where_they_are_seen_to_last() {
        for (snapshots, overlap, distance, expected) in [
            ("aaaaa", Overlap::Function, SOON, "aaaa"),
            ("aaaaabbbbb", Overlap::Function, SOON, "aaaa-bbbb"),
            ("aabbaabbaabb", Overlap::SavedRegisters, SOON, "-----------"),
            ("aaaaa", Overlap::Function, 2 * NEAR, "----"),
            ("aaaaaaaaaaa", Overlap::Function, 2 * NEAR, "aaaaaaaaaa"),
            ("aaaaaaaaaaa", Overlap::Function, 2 * MAX_DISTANCE, "----------"),
            ("aaaaa", Overlap::Nothing, SOON, "----"),
        ] {
            assert_eq!(believed(snapshots, overlap, distance), expected, "{snapshots}, {overlap:?}, {distance}");
        }
    }

    #[test]
    fn one_brief_change_costs_only_its_neighbours_if_it_is_rare_enough() {
        for (steady, cut) in [(600, 2), (100, 200)] {
            let snapshots = format!("{0}b{0}", "a".repeat(steady));
            assert_eq!(believed(&snapshots, Overlap::SavedRegisters, SOON).matches('-').count(), cut);
        }
    }
}
