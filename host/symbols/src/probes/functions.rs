//! The probes that time the functions that patterns match.

use super::{
    Place, Planner,
    exits::Exits,
    file::{Function, Opened},
    names::{Names, Pattern, listed},
};
use crate::{dwarf, elf::Quality};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use tracehost_model::count_of;
use tracehost_recorder::site::Roles;

/// Each takes the kernel some milliseconds to set up, and slows the program.
const MAX_FUNCTIONS: usize = 1000;
const CHOSEN_LATE: &str = "the loader picks one of several versions (IFUNC); with its library's debug symbols, match \
                           those, as in `__memcpy_*`";
const UNREADABLE: &str = "the kernel takes no probe on the first instruction or on a return, or the code cannot be told \
                          from data";

/// A function that a pattern matches.
struct Match<'a> {
    function: &'a Function,
    names: Names,
}

/// By their entries.
type Matches<'a> = BTreeMap<Place, Match<'a>>;

fn are_namesakes(found: &Matches, one: &Place, other: &Place) -> bool {
    one != other && found.get(other).is_some_and(|other| other.names.short == found[one].names.short)
}

/// The bodies that the compiler has split off functions, and that those call. Each would count as a second call.
fn split_bodies(found: &Matches, exits: &BTreeMap<Place, Option<Exits>>) -> Vec<Place> {
    let mut bodies = Vec::new();
    for (entry, exits) in exits {
        for callee in exits.iter().flat_map(|exits| &exits.callees) {
            if are_namesakes(found, entry, callee) && found[callee].function.symbol.contains(".part.") {
                bodies.push(*callee);
            }
        }
    }
    bodies
}

fn matches_in<'a>(file: &'a Opened, patterns: &[Pattern]) -> Vec<Match<'a>> {
    let of = |function: &'a Function| {
        let names = Names::of_symbol(&function.symbol)?;
        patterns.iter().any(|pattern| names.matches(pattern)).then_some(Match { function, names })
    };
    file.functions.par_iter().filter_map(of).collect()
}

/// The functions that match and that the compiler has copied into their callers, each with how many copies it has.
fn inlined_in(file: &Opened, patterns: &[Pattern]) -> Vec<(Names, u64)> {
    let binary = &file.file.binary;
    let Some(debug) = binary.debug.as_ref().filter(|debug| debug.quality() == Quality::DebugInfo) else {
        return Vec::new();
    };
    let all =
        dwarf::inlined_functions(debug, binary).into_iter().map(|(name, copies)| (Names::of_demangled(name), copies));
    all.filter(|(names, _)| patterns.iter().any(|pattern| names.matches(pattern))).collect()
}

impl<'a> Planner<'a> {
    fn explain_no_match(&self, pattern: &Pattern, inlined: &[(Names, u64)]) -> String {
        let gone: BTreeSet<&str> =
            inlined.iter().filter(|(names, _)| names.matches(pattern)).map(|(names, _)| &*names.short).collect();
        if !gone.is_empty() {
            return format!(
                "every call of {} was inlined, so there is none to time; time a caller, or build it with `noinline`",
                listed(gone)
            );
        }
        if let Some((_, go)) = self.searched().find(|(_, file)| file.file.binary.go_table().is_some()) {
            return refusal_of_go(go);
        }
        let wider = format!("*{}*", pattern.text.trim_matches('*'));
        let wider = [Pattern::new(&wider)];
        let similar: BTreeSet<String> =
            self.searched().flat_map(|(_, file)| matches_in(file, &wider)).map(|found| found.names.short).collect();
        let is_stripped =
            |file: &Opened| file.file.binary.debug.as_ref().is_none_or(|elf| elf.quality() == Quality::Stripped);
        let hint = if let Some((_, program)) = self.searched().next()
            && is_stripped(program)
        {
            let like =
                if similar.is_empty() { String::new() } else { format!(" These are like it: {}", listed(similar)) };
            format!(
                "{} is stripped: give a folder that has a copy with symbols as --symfs DIR.{like}",
                program.file.name
            )
        } else if similar.is_empty() {
            "It may have been inlined, which a build with -g would show. --binary FILE names a program or a library \
             that is started or loaded later."
                .into()
        } else {
            format!("These are like it: {}", listed(similar))
        };
        format!("no function matches `{}` in {}\n{hint}", pattern.text, self.searched_names())
    }

    /// The matches of all files. Of the names at one address, that with the fewest leading underscores stays.
    fn find_functions(&mut self, patterns: &[Pattern]) -> Result<Matches<'a>, String> {
        let mut found: Vec<(usize, Match)> = Vec::new();
        for (index, file) in self.searched() {
            found.extend(matches_in(file, patterns).into_iter().map(|one| (index, one)));
        }
        let unmatched = patterns.iter().find(|pattern| !found.iter().any(|(_, one)| one.names.matches(pattern)));
        let mut inlined = Vec::new();
        for (position, (index, file)) in self.searched().enumerate() {
            let has_match = found.iter().any(|(home, _)| *home == index);
            if has_match && file.file.binary.go_table().is_some() {
                return Err(refusal_of_go(file));
            }
            if position == 0 || has_match || unmatched.is_some() {
                inlined.extend(inlined_in(file, patterns));
            }
        }
        if let Some(pattern) = unmatched {
            return Err(self.explain_no_match(pattern, &inlined));
        }
        self.warn_of_inlined(&found, &inlined);
        found.sort_by_key(|(_, one)| {
            std::cmp::Reverse(one.names.short.bytes().take_while(|byte| *byte == b'_').count())
        });
        Ok(found.into_iter().map(|(file, one)| (Place { file, address: one.function.address }, one)).collect())
    }

    fn warn_of_inlined(&mut self, found: &[(usize, Match)], inlined: &[(Names, u64)]) {
        let mut copies = BTreeMap::<&str, u64>::new();
        for (names, count) in inlined {
            *copies.entry(&names.short).or_default() += count;
        }
        let has_code = |name: &str| found.iter().any(|(_, one)| one.names.short == name);
        let (partly, wholly): (Vec<_>, Vec<_>) = copies.into_iter().partition(|(name, _)| has_code(name));
        if !wholly.is_empty() {
            let names = listed(wholly.iter().map(|(name, _)| name));
            self.warnings.push(format!("every call of these was inlined, so they are not timed: {names}"));
        }
        if !partly.is_empty() {
            let names = listed(partly.iter().map(|(name, count)| format!("{name} in {}", count_of(*count, "place"))));
            self.warnings.push(format!("some calls were inlined, and those are not counted: {names}"));
        }
    }

    fn add_function(&mut self, entry: Place, exits: Exits, found: &Matches) {
        let name = &found[&entry].names.short;
        let mut roles = Roles::ENTERS;
        if !exits.jumps_to.is_empty() || exits.sites.iter().any(|(_, role)| *role == Roles::HANDS_OVER) {
            roles.add(Roles::TAIL_CALLS);
        }
        if exits.loops || exits.jumps_to.iter().any(|to| are_namesakes(found, &entry, to)) {
            roles.add(Roles::LOOPS);
        }
        self.add(entry, roles, name);
        for (place, role) in exits.sites {
            self.add(place, role, name);
        }
    }

    /// Adds the probes of each function that one of the patterns matches.
    pub(super) fn add_functions(&mut self, patterns: &[Pattern]) -> Result<(), String> {
        let found = self.find_functions(patterns)?;
        if found.len() > MAX_FUNCTIONS {
            return Err(format!(
                "{} functions match, and at most {MAX_FUNCTIONS} can be timed; narrow the pattern, or name one file with \
                 --binary FILE",
                found.len()
            ));
        }
        let program = self.program;
        let mut exits: BTreeMap<Place, _> =
            found.par_iter().map(|(entry, _)| (*entry, program.exits(*entry))).collect();
        for body in split_bodies(&found, &exits) {
            exits.remove(&body);
        }
        let mut refused = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (entry, exits) in exits {
            let Match { function, names } = &found[&entry];
            match exits {
                _ if function.is_chooser => _ = refused.entry(CHOSEN_LATE).or_default().insert(&names.short),
                None => _ = refused.entry(UNREADABLE).or_default().insert(&names.short),
                Some(exits) => self.add_function(entry, exits, &found),
            }
        }
        let problems =
            refused.into_iter().map(|(reason, names)| format!("{} cannot be timed: {reason}", listed(names)));
        if self.sites.is_empty() {
            return Err(problems.collect::<Vec<_>>().join("\n"));
        }
        self.warnings.extend(problems);
        Ok(())
    }
}

fn refusal_of_go(file: &Opened) -> String {
    format!(
        "{} is a Go program, whose calls cannot be timed: Go moves its stacks and changes threads, so a return probe \
         would crash it; sample it instead, without --calls",
        file.file.name
    )
}
