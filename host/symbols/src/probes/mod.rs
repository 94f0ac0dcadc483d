//! Where uprobes must go to time functions and pairs of static probes. The recorder places them, and a reader pairs
//! their hits.

mod exits;
mod file;
mod flow;
mod functions;
mod names;
mod usdt;

use crate::demangle::demangle;
use exits::Program;
pub use file::CodeFile;
use file::Opened;
use names::{Pattern, listed};
use std::collections::{BTreeMap, BTreeSet};
use tracehost_recorder::site::{Roles, Site};
use usdt::StaticProbe;

/// What a handler of an exception or of a panic calls first.
const CATCHING_FUNCTIONS: [&str; 3] =
    ["__cxa_begin_catch", "std::panicking::try::cleanup", "std::panicking::catch_unwind::cleanup"];
const THROWING_FUNCTION: &str = "_Unwind_RaiseException";
const JUMPING_FUNCTIONS: [&str; 5] = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", "__libc_siglongjmp"];
/// How many calls lie between those and the jump itself, at most.
const JUMP_DEPTH: u32 = 2;

/// What is to be timed.
#[derive(Debug, Default)]
pub struct ProbeRequest {
    /// Patterns of functions' names.
    pub functions: Vec<String>,
    /// Patterns of `NAME` or `PROVIDER:NAME`.
    pub static_probes: Vec<String>,
}

/// How to time it.
#[derive(Debug)]
pub struct ProbePlan {
    /// For the recorder: a line for each [`Site`].
    pub sites: String,
    /// What will not be timed.
    pub warnings: Vec<String>,
}

/// An address in one of the files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Place {
    file: usize,
    address: u64,
}

struct Probe {
    roles: Roles,
    name: String,
    /// Its address, or 0.
    semaphore: u64,
}

struct Planner<'a> {
    program: &'a Program<'a>,
    /// Those of functions.
    sites: BTreeMap<Place, Probe>,
    static_sites: Vec<(Place, Probe)>,
    warnings: Vec<String>,
}

impl<'a> Planner<'a> {
    fn searched(&self) -> impl Iterator<Item = (usize, &'a Opened<'a>)> + use<'a> {
        self.program.files.iter().enumerate().filter(|(_, file)| file.file.is_searched)
    }

    fn searched_names(&self) -> String {
        listed(self.searched().map(|(_, file)| file.file.name.rsplit('/').next().unwrap_or_default()))
    }

    /// One instruction may be a way out of several functions, and the entry of another.
    fn add(&mut self, place: Place, roles: Roles, name: &str) {
        let probe = self.sites.entry(place).or_insert_with(|| Probe { roles, name: name.into(), semaphore: 0 });
        probe.roles.add(roles);
        if roles.has(Roles::ENTERS) {
            probe.name = name.into();
        }
    }

    fn add_static_probes(&mut self, patterns: &[Pattern]) -> Result<(), String> {
        let mut unmatched: BTreeSet<&str> = patterns.iter().map(|pattern| pattern.text).collect();
        let mut known = BTreeSet::new();
        for (file, opened) in self.searched() {
            let all = StaticProbe::all_of(opened.elf);
            let parts = StaticProbe::roles_of(&all);
            let mut wanted = BTreeSet::new();
            for (probe, (slice, _)) in all.iter().zip(&parts) {
                let stem = slice.split_once(':').map_or("", |(_, stem)| stem);
                let names = [&probe.full_name(), &probe.name, slice, stem];
                for pattern in patterns.iter().filter(|pattern| names.iter().any(|name| pattern.matches(name))) {
                    unmatched.remove(pattern.text);
                    wanted.insert(slice);
                }
                known.insert(slice.clone());
            }
            for (probe, (slice, roles)) in all.iter().zip(&parts).filter(|(_, (slice, _))| wanted.contains(slice)) {
                let site = Probe { roles: *roles, name: slice.clone(), semaphore: probe.semaphore };
                self.static_sites.push((Place { file, address: probe.address }, site));
            }
        }
        let Some(pattern) = unmatched.first() else { return Ok(()) };
        let there = if known.is_empty() { "There are none.".into() } else { format!("There are: {}", listed(known)) };
        Err(format!("no static probe matches `{pattern}` in {}\n{there}", self.searched_names()))
    }

    /// The probes that show when an exception is thrown, and where it or a `longjmp` lands.
    fn add_landings(&mut self) {
        let program = self.program;
        for (file, opened) in program.files.iter().enumerate() {
            for function in &opened.functions {
                let place = Place { file, address: function.address };
                let symbol = function.symbol.as_str();
                let name = if symbol.contains("panicking") { &demangle(symbol) } else { symbol };
                if CATCHING_FUNCTIONS.contains(&name) {
                    self.add(place, Roles::CATCHES, name);
                } else if name == THROWING_FUNCTION {
                    self.add(place, Roles::THROWS, name);
                } else if JUMPING_FUNCTIONS.contains(&name) {
                    let mut jumps = Vec::new();
                    program.final_jumps(place, JUMP_DEPTH, &mut jumps);
                    for jump in jumps {
                        self.add(jump, Roles::JUMPS, name);
                    }
                }
            }
        }
    }

    fn line(&self, place: Place, probe: &Probe) -> Option<String> {
        let Opened { file, elf, .. } = &self.program.files[place.file];
        let mut code = elf.code_at(place.address, 4)?;
        code.resize(4, 0);
        let site = Site {
            file: &file.path,
            offset: elf.offset_of(place.address)?,
            code: u32::from_le_bytes(*code.first_chunk()?),
            semaphore: if probe.semaphore == 0 { 0 } else { elf.offset_of(probe.semaphore)? },
            roles: probe.roles,
            name: &probe.name.replace(char::is_control, " "),
        };
        (!file.path.contains(char::is_control)).then(|| format!("{site}\n"))
    }
}

/// Finds what a request means in the files of a program. The error is a message for the user.
pub fn plan_probes(files: &[CodeFile], request: &ProbeRequest) -> Result<ProbePlan, String> {
    let program = Program { files: files.iter().filter_map(Opened::new).collect() };
    let mut planner =
        Planner { program: &program, sites: BTreeMap::new(), static_sites: Vec::new(), warnings: Vec::new() };
    if planner.searched().next().is_none() {
        let names = listed(files.iter().filter(|file| file.is_searched).map(|file| &file.name));
        return Err(format!("probes need 64-bit code for x86 or Arm, and {names} has none"));
    }
    if !request.functions.is_empty() {
        planner.add_functions(&Pattern::all(&request.functions))?;
    }
    planner.add_static_probes(&Pattern::all(&request.static_probes))?;
    if !planner.sites.is_empty() || planner.static_sites.iter().any(|(_, probe)| probe.roles == Roles::BEGINS) {
        planner.add_landings();
    }
    let mut sites = String::new();
    for (place, probe) in planner.sites.iter().chain(planner.static_sites.iter().map(|(place, probe)| (place, probe))) {
        let file = &program.files[place.file].file.name;
        sites += &planner.line(*place, probe).ok_or_else(|| format!("cannot probe {} in {file:?}", probe.name))?;
    }
    Ok(ProbePlan { sites, warnings: planner.warnings })
}
