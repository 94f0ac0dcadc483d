//! The uprobes that the host has planned. All are one event, which says the number of the site that was hit.

use super::{
    Result,
    counters::{ANY, THIS_THREAD},
    definitions::{Definitions, List, Moment},
    events::{Event, flag},
    output::Output,
    procfs,
    records::{self, Fields, Record, u32_at},
    sys::{self, Counter},
};
use crate::{
    site::{Roles, Site},
    stream::{self, event},
};
use alloc::{format, string::String, vec::Vec};
use core::hint::black_box;
use rustix::{
    fd::{AsRawFd, OwnedFd},
    io::Errno,
};

const MAX_PLAN_BYTES: usize = 16 << 20;
/// The number of the site in the recorder itself.
const OWN_SITE: u32 = u32::MAX;
const TIMED_ROUNDS: u32 = 8;
const HITS_IN_A_ROUND: u64 = 25;

/// Is probed to time a probe. Its constant keeps the linker from merging it with another function.
#[inline(never)]
extern "C" fn probed_for_timing(value: u64) -> u64 {
    value ^ u64::from_le_bytes(*b"a uprobe")
}

/// Where that function lies in the recorder's own file.
fn offset_of_timed_function() -> Option<u64> {
    let address = probed_for_timing as *const () as u64;
    let areas = procfs::areas(rustix::process::getpid().as_raw_pid());
    let mapping = areas.iter().map(|area| &area.mapping).find(|it| (it.start..it.end()).contains(&address))?;
    Some(address - mapping.start + mapping.offset)
}

/// The kernel takes no blank in a path, so a file goes by its descriptor.
fn describe(file: &OwnedFd, offset: u64, semaphore: u64, number: u32) -> String {
    let counter = if semaphore == 0 { String::new() } else { format!("({semaphore:#x})") };
    format!("/proc/self/fd/{}:{offset:#x}{counter} site=\\{number}:u32 sp=$stack:u64", file.as_raw_fd())
}

fn explain(site: &Site, error: Errno) -> String {
    let needs = match error {
        Errno::NOENT | Errno::INVAL => "; probes need Linux 5.4 or later, with CONFIG_UPROBE_EVENTS",
        _ => "",
    };
    format!("cannot probe {} in {}: {}{needs}", site.name, site.file, sys::describe(error))
}

/// A breakpoint in the middle of another instruction would crash the program.
fn check_unchanged(site: &Site, file: &OwnedFd) -> Result {
    let mut code = [0; 4];
    _ = rustix::io::pread(file, &mut code, site.offset);
    if u32::from_le_bytes(code) != site.code {
        return Err(format!("{} is not the file that was searched for {}; has it just changed?", site.file, site.name));
    }
    Ok(())
}

pub struct Uprobes {
    plan: String,
    /// The event of hits, as it is opened on one task to keep that one's breakpoints in place.
    anchor: Event,
    /// By process.
    anchors: Vec<(i32, Counter)>,
}

impl Uprobes {
    /// Defines the sites that the lines of standard input list.
    pub fn define(definitions: &mut Definitions) -> Result<Self> {
        let input = rustix::io::dup(sys::stdin()).ok().and_then(|input| procfs::read_open(&input, MAX_PLAN_BYTES));
        let plan = String::from_utf8(input.unwrap_or_default()).unwrap_or_default();
        let mut files: Vec<(&str, OwnedFd)> = Vec::new();
        for (line, number) in plan.lines().zip(0..) {
            let site = Site::parse(line).ok_or_else(|| format!("`{line}` does not describe a probe"))?;
            if files.last().is_none_or(|(path, _)| *path != site.file) {
                let file = procfs::open(site.file);
                files.push((
                    site.file,
                    file.map_err(|error| format!("cannot open {}: {}", site.file, sys::describe(error)))?,
                ));
            }
            let (_, file) = &files[files.len() - 1];
            check_unchanged(&site, file)?;
            let rest = describe(file, site.offset, site.semaphore, number);
            let added = if site.roles.has(Roles::HANDS_OVER) {
                definitions.add(List::User, Moment::Return, event::RETURN, &rest)
            } else {
                Ok(())
            };
            added
                .and_then(|()| definitions.add(List::User, Moment::Hit, event::SITE, &rest))
                .map_err(|error| explain(&site, error))?;
        }
        if let Ok(own_file) = procfs::open("/proc/self/exe")
            && let Some(offset) = offset_of_timed_function()
        {
            _ = definitions.add(List::User, Moment::Hit, event::SITE, &describe(&own_file, offset, 0, OWN_SITE));
        }
        let mut anchor = Event::traced(&definitions.tracepoint(event::SITE))?;
        anchor.flags &= !flag::INHERIT;
        Ok(Self { plan, anchor, anchors: Vec::new() })
    }

    /// The nanoseconds that a hit takes here.
    fn time_a_hit(&self) -> Option<u64> {
        let counter = Counter::open(self.anchor.attr(), THIS_THREAD, ANY).ok()?;
        counter.enable().ok()?;
        let mut fastest = u64::MAX;
        for _ in 0..TIMED_ROUNDS {
            let start = sys::now();
            for value in 0..HITS_IN_A_ROUND {
                black_box(black_box(probed_for_timing as extern "C" fn(u64) -> u64)(value));
            }
            fastest = fastest.min(sys::now() - start);
        }
        (counter.read().ok()?.count > 0).then_some(fastest / HITS_IN_A_ROUND)
    }

    pub fn write_facts(&self, output: &mut Output) {
        for (site, number) in self.plan.lines().filter_map(Site::parse).zip(0..) {
            let fields = Fields::default().u32(number).u32(site.roles.0).padded(site.name.as_bytes());
            output.push(stream::PROBE_SITE, &fields.buffer);
        }
        if let Some(cost) = self.time_a_hit() {
            output.push(stream::PROBE_COST, &cost.to_ne_bytes());
        }
    }

    /// The kernel keeps breakpoints in a process for as long as a counter that was made for it is open. But related
    /// tasks swap their inherited counters at context switches, so one that ends may take another's with it.
    pub fn note_change(&mut self, record: &[u8]) -> Option<()> {
        let Record { kind, body, .. } = Record::parse(record)?;
        let pid = u32_at(body, 0)? as i32;
        let tid = u32_at(body, 8)? as i32;
        match kind {
            records::FORK if pid == tid => self.anchors.push((pid, Counter::open(self.anchor.attr(), pid, ANY).ok()?)),
            records::EXIT if pid == tid => self.anchors.retain(|(anchored, _)| *anchored != pid),
            _ => {}
        }
        Some(())
    }
}

/// The `code-files` command: a line for each file whose code these processes have mapped, with a path that opens it
/// wherever it lies, and then its own path.
pub fn code_files(pids: &[i32]) -> String {
    let mut listed = Vec::new();
    let mut lines = String::new();
    for area in pids.iter().flat_map(|pid| procfs::areas(*pid)) {
        let mapping = area.mapping;
        let is_file = mapping.path.starts_with(b"/") && !mapping.is_anonymous();
        if area.is_code && is_file && !listed.contains(&mapping.identity) {
            listed.push(mapping.identity);
            let path = String::from_utf8_lossy(&mapping.path);
            lines += &format!("/proc/{}/map_files/{:x}-{:x} {path}\n", mapping.pid, mapping.start, mapping.end());
        }
    }
    lines
}
