//! The ways out of a function.
//!
//! The kernel's return probe replaces the return address. That ends a program that throws through the frame or moves
//! its stack, misleads `dlsym`, and cuts every sampled stack off there. So each `ret` gets a probe instead, in the
//! function and in those that it jumps to. Only a jump to one of a few functions of libc gets a return probe.

use super::{
    Place,
    file::{Opened, Slot},
    flow::{Flow, Step},
};
use foldhash::HashSet;
use tracehost_recorder::site::Roles;

/// How many functions the tail calls of one may lead through.
const MAX_FOLLOWED: usize = 32;
/// These call nothing back, and probes in them would be hit from everywhere.
const BUSY_FUNCTIONS: [&str; 12] = [
    "free",
    "malloc",
    "calloc",
    "realloc",
    "_ZdlPv",
    "_ZdlPvm",
    "_ZdaPv",
    "_ZdaPvm",
    "memcpy",
    "memset",
    "pthread_mutex_unlock",
    "pthread_rwlock_unlock",
];
/// How the names start of libc's functions that the loader picks. Those call nothing either.
const STRING_FUNCTIONS: [&str; 7] = ["mem", "str", "stp", "wcs", "wmem", "bcmp", "rawmemchr"];

/// Where a jump out of a function leads.
enum Destination {
    Code(Place),
    /// To a function that is not to be probed, and that a return probe cannot harm.
    Harmless,
    Unknown,
}

/// The probes that show when a call ends.
#[derive(Default)]
pub(super) struct Exits {
    pub sites: Vec<(Place, Roles)>,
    /// The starts of the code that it jumps to.
    pub jumps_to: Vec<Place>,
    /// What its own code calls.
    pub callees: Vec<Place>,
    pub loops: bool,
}

/// All the files that a process runs.
pub(super) struct Program<'a> {
    pub files: Vec<Opened<'a>>,
}

/// Where a jump leads to a function that the loader picks.
fn destination_of_chooser(symbol: &str, file: &Opened) -> Destination {
    let name = file.file.name.rsplit('/').next().unwrap_or_default();
    let is_of_libc = ["libc.", "libc-", "libm.", "libm-"].iter().any(|start| name.starts_with(start));
    let is_for_strings = STRING_FUNCTIONS.iter().any(|start| symbol.trim_start_matches('_').starts_with(start));
    if is_of_libc || is_for_strings { Destination::Harmless } else { Destination::Unknown }
}

impl Program<'_> {
    /// Every function that a name may stand for, since libraries have versions of one, and replace each other's.
    fn resolve(&self, slot: &Slot, home: &Opened) -> Vec<Destination> {
        let symbol = match slot {
            Slot::Chooser(symbol) => return vec![destination_of_chooser(symbol, home)],
            Slot::Import(symbol) if BUSY_FUNCTIONS.contains(&symbol.as_str()) => return vec![Destination::Harmless],
            Slot::Import(symbol) => symbol.as_str(),
        };
        let mut found = Vec::new();
        for (file, opened) in self.files.iter().enumerate() {
            for function in opened.functions.iter().filter(|function| function.is_exported && function.symbol == symbol)
            {
                let code = Destination::Code(Place { file, address: function.address });
                found.push(if function.is_chooser { destination_of_chooser(symbol, opened) } else { code });
            }
        }
        if found.is_empty() { vec![Destination::Unknown] } else { found }
    }

    fn destinations_of_jump(&self, to: Place) -> Vec<Destination> {
        let file = &self.files[to.file];
        let busy = file.function_at(to.address);
        match file.slot_of_stub(to.address) {
            Some(slot) => self.resolve(slot, file),
            None if busy.is_some_and(|function| BUSY_FUNCTIONS.contains(&&*function.symbol)) => {
                vec![Destination::Harmless]
            }
            None => vec![Destination::Code(to)],
        }
    }

    /// The steps of the code around a place, if each of its returns can be probed.
    fn probeable_steps(&self, place: Place) -> Option<(Vec<Step>, u64)> {
        let file = &self.files[place.file];
        let code = file.extent(place.address)?;
        let steps = file.steps(code.clone())?;
        steps.iter().all(|step| step.flow != Flow::Return || step.takes_probe).then_some((steps, code.end))
    }

    /// None: its code cannot be read, or the kernel takes no probe on its first instruction or on a return.
    pub fn exits(&self, entry: Place) -> Option<Exits> {
        let (steps, end) = self.probeable_steps(entry)?;
        if !steps.iter().any(|step| step.address == entry.address && step.takes_probe) {
            return None;
        }
        let mut search = Search { program: self, entry, exits: Exits::default(), seen: HashSet::default() };
        for step in &steps {
            if let Flow::Call(Some(address)) = step.flow {
                search.exits.callees.push(Place { address, ..entry });
            }
        }
        search.visit(entry.file, &steps, end);
        Some(search.exits)
    }

    /// The jumps with which a `longjmp` ends. They are in it, or in what it calls.
    pub fn final_jumps(&self, place: Place, depth: u32, found: &mut Vec<Place>) {
        let file = &self.files[place.file];
        let Some(code) = file.extent(place.address) else { return };
        if file.slot_of_stub(place.address).is_some() {
            return;
        }
        for step in file.steps(code.clone()).unwrap_or_default() {
            match step.flow {
                Flow::Indirect(_) if step.takes_probe => found.push(Place { address: step.address, ..place }),
                Flow::Call(Some(address)) | Flow::Jump(address) if depth > 0 && !code.contains(&address) => {
                    self.final_jumps(Place { address, ..place }, depth - 1, found);
                }
                _ => {}
            }
        }
    }
}

struct Search<'p, 'a> {
    program: &'p Program<'a>,
    entry: Place,
    exits: Exits,
    /// The starts of the code that has been visited.
    seen: HashSet<Place>,
}

impl Search<'_, '_> {
    /// False if it cannot be followed.
    fn follow(&mut self, to: Place) -> bool {
        self.exits.loops |= to == self.entry;
        let Some((steps, end)) = self.program.probeable_steps(to) else { return false };
        let Some(first) = steps.first() else { return false };
        if !self.seen.contains(&Place { address: first.address, ..to }) {
            if self.seen.len() >= MAX_FOLLOWED {
                return false;
            }
            self.visit(to.file, &steps, end);
        }
        self.exits.jumps_to.push(to);
        true
    }

    /// Follows a jump where it can, and probes it otherwise.
    fn leave(&mut self, file: usize, step: &Step, destinations: Vec<Destination>) {
        let mut role = None;
        for destination in destinations {
            match destination {
                Destination::Code(to) if self.follow(to) => {}
                Destination::Harmless => role = role.or(Some(Roles::HANDS_OVER)),
                _ => role = Some(Roles::ESCAPES),
            }
        }
        // A probe on a branch is also hit when that is not taken.
        let would_mislead = role == Some(Roles::ESCAPES) && matches!(step.flow, Flow::Branch(_));
        if let Some(role) = role
            && step.takes_probe
            && !would_mislead
        {
            self.exits.sites.push((Place { file, address: step.address }, role));
        }
    }

    fn visit(&mut self, file: usize, steps: &[Step], end: u64) {
        let program = self.program;
        let opened = &program.files[file];
        let Some(first) = steps.first() else { return };
        self.seen.insert(Place { file, address: first.address });
        for step in steps {
            let destinations = match step.flow {
                Flow::Return => {
                    self.exits.sites.push((Place { file, address: step.address }, Roles::LEAVES));
                    continue;
                }
                Flow::Jump(address) | Flow::Branch(address) if (first.address..end).contains(&address) => {
                    self.exits.loops |= Place { file, address } == self.entry;
                    continue;
                }
                Flow::Jump(address) | Flow::Branch(address) => program.destinations_of_jump(Place { file, address }),
                Flow::ThroughSlot(slot) if let Some(slot) = opened.slot_at(slot) => program.resolve(slot, opened),
                Flow::ThroughSlot(_) | Flow::Indirect(_) => vec![Destination::Unknown],
                _ => continue,
            };
            // Within a frame, a computed jump stays in its function, and a return probe would overwrite a variable.
            let has_frame = opened.file.binary.unwind_tables().has_frame_at(step.address);
            let is_computed = matches!(step.flow, Flow::Indirect(_));
            if has_frame == Some(false) || (has_frame.is_none() && !is_computed) {
                self.leave(file, step, destinations);
            } else {
                for destination in destinations {
                    if let Destination::Code(to) = destination {
                        self.follow(to);
                    }
                }
            }
        }
        // Assembly may run on into the next function. A compiler's code does so only after a call that never returns.
        let last = steps.iter().rfind(|step| step.flow != Flow::Padding);
        if last.is_some_and(|step| matches!(step.flow, Flow::Next | Flow::Sum(_) | Flow::Branch(_))) {
            let next = opened.functions.iter().find(|function| function.address >= end);
            if let Some(next) = next {
                self.follow(Place { file, address: next.address });
            }
        }
    }
}
