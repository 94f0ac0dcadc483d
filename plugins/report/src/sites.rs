//! What a table of allocations adds: the lines that asked for them, and the error of sampling.

use crate::order;
use foldhash::HashMap;
use tracehost_sdk::{
    text::{amount, plain},
    view::{Event, Frame, Stacks, Sum},
};

/// An error is half the width of a 95% confidence interval.
const STANDARD_ERRORS: f64 = 1.96;

/// What allocates on another's behalf: the languages' libraries, by their files, their sources and their names.
const LIBRARIES: [&str; 6] = ["libc.so", "libc-", "ld-", "libstdc++", "libc++", "libglib-"];
const SOURCES: [&str; 2] = ["/include/c++/", "/rustc/"];
const NAMESPACES: [&str; 8] =
    ["std::", "__gnu_cxx::", "alloc::", "core::", "hashbrown::", "java.", "kotlin.", "runtime."];
/// Parts of the names of wrappers, such as `xmalloc`, `PyMem_Realloc` and `g_strdup`.
const WRAPPERS: [&str; 5] = ["malloc", "calloc", "realloc", "strdup", "strndup"];

/// A line, and what it asked for.
#[derive(Clone, Copy)]
pub struct Site {
    pub frame: usize,
    pub sum: Sum,
}

#[derive(Default)]
pub struct Sites(HashMap<usize, Sum>);

impl Sites {
    pub fn add(&mut self, frame: usize, sum: Sum) {
        self.0.entry(frame).or_default().add(sum);
    }

    pub fn largest(&self, most: usize) -> Vec<Site> {
        let mut sites: Vec<Site> = self.0.iter().map(|(frame, sum)| Site { frame: *frame, sum: *sum }).collect();
        order::sort_by(&mut sites, |a, b| {
            b.sum.period.abs().total_cmp(&a.sum.period.abs()).then(a.frame.cmp(&b.frame))
        });
        sites.truncate(most);
        sites
    }
}

/// Finds the innermost frame of a stack that is the program's own.
pub struct Finder<'a> {
    stacks: &'a Stacks,
    /// By frame.
    is_plumbing: HashMap<usize, bool>,
}

fn is_plumbing(stacks: &Stacks, frame: &Frame) -> bool {
    let module = stacks.module(frame).path.rsplit('/').next().unwrap_or_default();
    let source = stacks.string(frame.file).unwrap_or_default();
    let name = stacks.string(frame.name).unwrap_or_default();
    let before_parameters = name.split('(').next().unwrap_or_default().to_ascii_lowercase();
    LIBRARIES.iter().any(|library| module.starts_with(library))
        || SOURCES.iter().any(|folder| source.contains(folder))
        || NAMESPACES.iter().any(|namespace| name.trim_start_matches('<').starts_with(namespace))
        || WRAPPERS.iter().any(|part| before_parameters.contains(part))
}

impl<'a> Finder<'a> {
    pub fn new(stacks: &'a Stacks) -> Self {
        Self { stacks, is_plumbing: HashMap::default() }
    }

    /// If it has none, that is its innermost of all.
    pub fn site_of(&mut self, stack: u32) -> usize {
        let stacks = self.stacks;
        let is_own = |frame: &usize| {
            !*self.is_plumbing.entry(*frame).or_insert_with(|| is_plumbing(stacks, &stacks.frames[*frame]))
        };
        stacks.frames_of(stack).find(is_own).unwrap_or(stacks.frame[stack as usize] as usize)
    }
}

/// In the event's unit. None if it is unknown.
pub fn error(event: &Event, variance: f64) -> Option<f64> {
    (event.is_exact || event.variance > 0.0).then(|| STANDARD_ERRORS * variance.sqrt())
}

/// The same as a share of its period. Empty if there is none.
pub fn error_text(event: &Event, variance: f64, period: f64) -> String {
    match error(event, variance).map(|error| 100.0 * error / period.abs()) {
        Some(percent @ 10.0..) => format!("±{percent:.0}%"),
        Some(percent) if percent > 0.0 => format!("±{percent:.1}%"),
        _ => String::new(),
    }
}

pub fn heading(event: &Event) -> String {
    let meaning = match &*event.family {
        "peak" => ", live when the heap was largest",
        "leaked" => ", live at the end",
        "short-lived" => ", freed before their thread allocated again",
        _ => "",
    };
    let total = format!("{} {}", amount(event.period, &event.unit), error_text(event, event.variance, event.period));
    format!("{}: {}{meaning}", plain(&event.name), total.trim_end())
}
