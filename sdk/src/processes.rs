//! Picking processes by name, and finding their children. The plugin's manifest must permit it to run `sh`.

use crate::{
    Result, context,
    recorder::{Scope, script},
    target,
};
use std::collections::{BTreeMap, BTreeSet};

/// The names by which each process can be picked: the kernel's, which has at most 15 bytes, and its program's, with
/// and without the folder. Android gives an app's process its package's name.
pub struct Processes(BTreeMap<u64, Vec<String>>);

impl Processes {
    /// The target's, now.
    pub fn read() -> Result<Self> {
        Ok(Self::parse(&target::run(&script(include_str!("processes.sh"), &[]))?))
    }

    fn parse(listing: &str) -> Self {
        let mut names = BTreeMap::<u64, Vec<String>>::new();
        for section in format!("\n{listing}").split("\n==> ") {
            let Some((file, content)) = section.split_once(" <==\n") else { continue };
            let Some((Ok(pid), kind)) = file.split_once('/').map(|(pid, kind)| (pid.parse(), kind)) else { continue };
            let name = content.split(['\0', '\n']).next().unwrap_or_default();
            if kind == "comm" {
                names.insert(pid, vec![name.into()]);
            } else if let Some(known) = names.get_mut(&pid) {
                known.extend([name, name.rsplit('/').next().unwrap_or(name)].map(String::from));
            }
        }
        Self(names)
    }

    fn matching(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<u64> {
        let is_named = |names: &[String]| names.iter().any(|name| !name.is_empty() && is_wanted(name));
        self.0.iter().filter(|(_, names)| is_named(names)).map(|(pid, _)| *pid).collect()
    }

    /// Those of an Android app. All but its first are named `PACKAGE:SOMETHING`.
    pub fn of_app(&self, package: &str) -> Vec<u64> {
        self.matching(|name| name.split(':').next() == Some(package))
    }

    /// Those of a name. If there is none, the error lists the names that are near.
    pub fn named(&self, wanted: &str) -> Result<Vec<u64>> {
        let found = self.matching(|name| name == wanted);
        if !found.is_empty() {
            return Ok(found);
        }
        let names: BTreeSet<&str> = self.0.values().flatten().map(String::as_str).collect();
        let hint = match nearest(wanted, names.into_iter().filter(|name| !name.starts_with('/'))).as_slice() {
            [] => "none has a similar name".into(),
            near => format!("these are near: {}", near.join(", ")),
        };
        Err(format!("no process is named `{wanted}`; {hint}").into())
    }
}

/// The processes that the user picked by ids and by names, each once.
pub fn picked(pids: &[u64], names: &[String]) -> Result<Vec<u64>> {
    let mut pids = pids.to_vec();
    if !names.is_empty() {
        let processes = Processes::read()?;
        for name in names {
            pids.extend(processes.named(name)?);
        }
    }
    pids.sort_unstable();
    pids.dedup();
    Ok(pids)
}

/// Adds the descendants of a scope's processes, for a recorder that follows only those born later.
pub fn add_children(scope: &mut Scope) {
    let Scope::Processes(list) = scope else { return };
    let children = || target::run(&[&target::push_agent()?, "children", list]);
    match children() {
        Ok(children) => list.extend(children.lines().map(|pid| format!(",{pid}"))),
        Err(problem) => context::warn(&format!("the children that exist already are not recorded: {problem}")),
    }
}

/// The few names that hold `wanted` or are spelled most like it.
fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| match name.to_lowercase() {
        name if name.contains(&wanted) => 1.0,
        name => strsim::normalized_damerau_levenshtein(&wanted, &name),
    };
    let mut scored: Vec<(f64, &str)> =
        names.map(|name| (likeness(name), name)).filter(|(score, _)| *score >= 0.5).collect();
    scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    scored.into_iter().take(8).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_found_by_each_of_its_names_and_a_slip_lists_the_near_ones() {
        let processes = Processes::parse(
            "==> 1/comm <==\ninit\n==> 7/comm <==\na-very-long-dae\n==> 9/comm <==\nple.app:remote\n\
             ==> 1/cmdline <==\n\n==> 7/cmdline <==\n/bin/a-very-long-daemon\0init\0\n==> 9/cmdline <==\ncom.example.app:remote\0",
        );
        for (name, pid) in [("init", 1), ("a-very-long-daemon", 7), ("/bin/a-very-long-daemon", 7)] {
            assert_eq!(processes.named(name).unwrap(), [pid]);
        }
        assert_eq!(["com.example.app", "com.example"].map(|package| processes.of_app(package)), [vec![9], vec![]]);
        assert!(processes.named("example").unwrap_err().to_string().ends_with("near: com.example.app:remote"));
    }
}
