//! Names and code for the methods that JVMs compile.
//!
//! A JVM writes its perf map only when asked, and can be asked only while it lives. So it is asked whenever its
//! samples touch new code, and once more at the end.

mod attach;
mod dump;

use super::{
    records::Mapping,
    sys::{self, MILLISECOND, SECOND},
};
use alloc::collections::{BTreeMap, BTreeSet};
use attach::{Attachment, Progress};
use core::ops::Range;
use dump::Dump;
use rustix::fd::OwnedFd;

/// How many samples of new code are worth a question at once, and how long fewer wait.
const URGENT_SAMPLES: u32 = 6;
const RELAXED_DELAY: u64 = SECOND / 2;
/// How often a JVM is asked with no new address in sight, since new code may have replaced the old.
const REFRESH_INTERVAL: u64 = 10 * SECOND;
/// Answering may take one part in this many of the time.
const TIME_SHARE_DIVISOR: u64 = 12;
const MIN_PAUSE: u64 = 20 * MILLISECOND;
const POLL_INTERVAL: u64 = MILLISECOND;
/// How long the last answers are waited for.
const FINAL_ANSWER_TIMEOUT: u64 = 5 * SECOND;
const MAX_ADDRESSES: usize = 200_000;

#[derive(Default)]
struct Jvm {
    /// None until it is needed, and once the JVM has ended or refused.
    attachment: Option<Attachment>,
    is_over: bool,
    /// From the lowest to the highest address of its anonymous code.
    code: Range<u64>,
    /// When the first of that was mapped.
    since: u64,
    /// The addresses of that code that samples have held since the last map.
    seen: BTreeSet<u64>,
    /// Those that a map did not have. Stacks are full of stale ones.
    unknown: BTreeSet<u64>,
    new_samples: u32,
    asked_at: u64,
    /// When the question was asked that the last map answered.
    last_map_at: u64,
    not_before: u64,
    dump: Option<Dump>,
    map: Option<OwnedFd>,
}

impl Jvm {
    fn note_words(&mut self, bytes: &[u8]) {
        let mut is_new = false;
        for word in bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)) {
            if self.code.contains(&word) && self.seen.len() < MAX_ADDRESSES {
                self.seen.insert(word);
                is_new = is_new
                    || !(self.dump.as_ref().is_some_and(|dump| dump.holds(word)) || self.unknown.contains(&word));
            }
        }
        self.new_samples += u32::from(is_new);
    }

    fn is_busy(&self) -> bool {
        self.attachment.as_ref().is_some_and(Attachment::is_busy)
    }

    /// When it is next to be asked.
    fn due(&self) -> Option<u64> {
        let wait = match self.new_samples {
            _ if self.is_over || self.seen.is_empty() => return None,
            0 => REFRESH_INTERVAL,
            1..URGENT_SAMPLES => RELAXED_DELAY,
            _ => 0,
        };
        Some(self.not_before.max(self.asked_at + wait))
    }

    fn take_map(&mut self, pid: i32, map: OwnedFd, is_monotonic: bool) {
        self.dump = self.dump.take().or_else(|| Dump::new(pid));
        let seen = core::mem::take(&mut self.seen);
        if let Some(dump) = &mut self.dump {
            dump.add(&map, &seen, if is_monotonic { self.last_map_at } else { 0 });
            // An address that was seen while the map was being written gets a second chance.
            let missing: BTreeSet<u64> = seen.into_iter().filter(|address| !dump.holds(*address)).collect();
            self.seen = missing.difference(&self.unknown).copied().collect();
            if self.unknown.len() < MAX_ADDRESSES {
                self.unknown.extend(missing);
            }
        }
        self.map = Some(map);
        self.new_samples = u32::from(!self.seen.is_empty());
        self.last_map_at = self.asked_at;
    }

    fn advance(&mut self, pid: i32, now: u64, is_monotonic: bool) {
        if !self.is_busy() {
            self.asked_at = now;
        }
        self.attachment = self.attachment.take().or_else(|| Attachment::new(pid));
        match self.attachment.as_mut().map_or(Progress::Refused, Attachment::advance) {
            Progress::Waiting => return,
            Progress::NotReady => {}
            Progress::Refused => self.end(),
            Progress::Done(map) => self.take_map(pid, map, is_monotonic),
        }
        // The first answer also takes the time of starting a thread.
        let spent = (sys::now() - self.asked_at).min(SECOND);
        self.not_before = now + MIN_PAUSE.max(TIME_SHARE_DIVISOR * spent);
    }

    fn end(&mut self) {
        self.attachment = None;
        self.is_over = true;
        self.code = 0..0;
        self.seen.clear();
        self.unknown.clear();
    }
}

/// What was learnt of one JVM.
pub struct Found<'a> {
    pub map: &'a OwnedFd,
    pub dump: Option<&'a OwnedFd>,
    /// When it first had generated code.
    pub since: u64,
}

#[derive(Default)]
pub struct Jvms {
    jvms: BTreeMap<i32, Jvm>,
    is_monotonic: bool,
}

impl Jvms {
    pub fn new(is_monotonic: bool) -> Self {
        Self { jvms: BTreeMap::new(), is_monotonic }
    }

    /// Called when a process maps `libjvm.so`.
    pub fn add(&mut self, pid: i32) {
        if self.jvms.get(&pid).is_none_or(|jvm| jvm.is_over) {
            self.jvms.insert(pid, Jvm::default());
        }
    }

    pub fn note_anonymous_code(&mut self, mapping: &Mapping, time: u64) {
        let Some(jvm) = self.jvms.get_mut(&mapping.pid).filter(|jvm| !jvm.is_over) else { return };
        if jvm.code.is_empty() {
            jvm.code = mapping.start..mapping.end();
            jvm.since = time;
        }
        jvm.code = jvm.code.start.min(mapping.start)..jvm.code.end.max(mapping.end());
    }

    /// Looks for addresses of generated code among the words of a sample or a snapshot.
    pub fn note_words(&mut self, pid: i32, bytes: &[u8]) {
        if let Some(jvm) = self.jvms.get_mut(&pid) {
            jvm.note_words(bytes);
        }
    }

    /// Called when a process ends, or runs another program.
    pub fn end(&mut self, pid: i32) {
        if let Some(jvm) = self.jvms.get_mut(&pid) {
            jvm.end();
        }
    }

    /// Whether any may be writing its map.
    pub fn are_busy(&self) -> bool {
        self.jvms.values().any(Jvm::is_busy)
    }

    /// Asks those that are due, and takes their answers. Gives the time at which it wants to be called again.
    pub fn advance(&mut self, now: u64) -> Option<u64> {
        for (pid, jvm) in &mut self.jvms {
            if jvm.is_busy() || jvm.due().is_some_and(|due| now >= due) {
                jvm.advance(*pid, now, self.is_monotonic);
            }
        }
        // One that takes long is looked at less often.
        let next =
            |jvm: &Jvm| if jvm.is_busy() { Some(now + POLL_INTERVAL.max((now - jvm.asked_at) / 8)) } else { jvm.due() };
        self.jvms.values().filter_map(next).min()
    }

    /// Asks each a last time, and waits for the answers.
    pub fn finish(&mut self) {
        let start = sys::now();
        for (pid, jvm) in self.jvms.iter_mut().filter(|(_, jvm)| jvm.due().is_some()) {
            jvm.advance(*pid, start, self.is_monotonic);
        }
        while self.are_busy() && sys::now() - start < FINAL_ANSWER_TIMEOUT {
            sys::poll(&mut [], POLL_INTERVAL);
            for (pid, jvm) in self.jvms.iter_mut().filter(|(_, jvm)| jvm.is_busy()) {
                jvm.advance(*pid, sys::now(), self.is_monotonic);
                if !super::procfs::is_alive(*pid) {
                    jvm.end();
                }
            }
        }
        for jvm in self.jvms.values_mut() {
            jvm.end();
        }
    }

    pub fn found(&self, pid: i32) -> Option<Found<'_>> {
        let jvm = self.jvms.get(&pid)?;
        Some(Found { map: jvm.map.as_ref()?, dump: jvm.dump.as_ref().map(|dump| &dump.file), since: jvm.since })
    }
}

impl Drop for Jvms {
    /// A JVM that has had its signal must still find its file, or it prints its threads.
    fn drop(&mut self) {
        self.finish();
    }
}
