//! `target`: files and programs that the test has scripted, within the plugin's permissions.

use super::{
    Answer, capture,
    wit::target::{Outcome, ProbePlan, ProbeRequest},
};
use crate::harness::{
    Harness,
    role::{Role, allowed, guarded, with_role},
};
use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, VecDeque},
};
use tracehost_manifest::{PathUse, guard};

const AGENT: &str = "tracehost-agent";

fn with<T>(body: impl FnOnce(&mut Harness) -> T) -> T {
    with_role("target", &[Role::Acting, Role::Examining], body)
}

pub struct Invocation {
    argv: Vec<String>,
    artifact: RefCell<Option<String>>,
}

pub struct Process {
    outcome: Outcome,
    is_signalled: Cell<bool>,
    /// The lines of its output that have not been given as replies. None unless it converses.
    replies: Option<RefCell<VecDeque<String>>>,
}

impl Invocation {
    pub fn new(argv: &[String]) -> Self {
        allowed(guard::check_length(argv));
        Self { argv: argv.to_vec(), artifact: RefCell::default() }
    }

    pub fn pipe_to(&self, artifact: &str) {
        self.artifact.replace(Some(artifact.into()));
    }

    pub fn stdin(&self, bytes: &[u8]) {
        with(|h| h.seen.stdin.push(bytes.into()));
    }

    pub fn run(&self) -> Answer<Outcome> {
        guarded(|guard| guard.check_program(&self.argv));
        let mut outcome = with(|h| {
            h.seen.commands.push(self.argv.clone());
            match self.argv.first().and_then(|name| h.programs.get(name)) {
                Some(program) => program(&self.argv, &mut h.files),
                None => Outcome { status: 127, stdout: Vec::new(), stderr: b"not found".into() },
            }
        });
        if let Some(artifact) = &*self.artifact.borrow() {
            capture::append(artifact, &std::mem::take(&mut outcome.stdout))?;
        }
        Ok(outcome)
    }

    pub fn spawn(&self) -> Answer<Process> {
        Ok(Process { outcome: self.run()?, is_signalled: Cell::new(false), replies: None })
    }

    pub fn converse(&self) -> Answer<Process> {
        let process = self.spawn()?;
        let lines = String::from_utf8_lossy(&process.outcome.stdout).lines().map(String::from).collect();
        Ok(Process { replies: Some(RefCell::new(lines)), ..process })
    }
}

impl Process {
    pub fn signal(&self, name: &str) -> Answer {
        guard::check_signal(name)?;
        self.is_signalled.set(true);
        with(|h| h.seen.signals.push(name.into()));
        Ok(())
    }

    pub fn wait(&self, _milliseconds: u32) -> Answer<Option<i32>> {
        Ok((self.is_signalled.get() || self.outcome.status != 0).then_some(self.outcome.status))
    }

    pub fn log(&self) -> String {
        self.outcome.text()
    }

    pub fn ends_recording(&self) {}

    pub fn watch(&self) {}

    pub fn ask(&self, line: &str) -> Answer<String> {
        let replies = allowed(self.replies.as_ref().ok_or("it asked a process that `converse` had not started"));
        guard::check_question(line)?;
        with(|h| h.seen.stdin.push(line.into()));
        replies.borrow_mut().pop_front().ok_or("the program has ended".into())
    }
}

pub fn property(name: &str) -> Option<String> {
    with(|h| h.facts.get(name).cloned())
}

pub fn request_root() -> Answer<bool> {
    guarded(|guard| guard.check_root());
    Ok(property("root").is_some())
}

pub fn which(program: &str) -> Answer<Option<String>> {
    guarded(|guard| guard.check_program(&[program.into()]));
    Ok(with(|h| h.programs.contains_key(program)).then(|| program.into()))
}

pub fn read(paths: &[String]) -> Answer<Vec<Option<Vec<u8>>>> {
    for path in paths {
        guarded(|guard| guard.check_path(path, PathUse::Read));
    }
    Ok(with(|h| paths.iter().map(|path| h.files.get(path).cloned()).collect()))
}

pub fn list_folder(path: &str) -> Answer<Option<Vec<String>>> {
    guarded(|guard| guard.check_path(path, PathUse::Read));
    let name = |file: &String| Some(file.strip_prefix(path)?.strip_prefix('/')?.split('/').next()?.to_string());
    let names: BTreeSet<String> = with(|h| h.files.keys().filter_map(name).collect());
    Ok((!names.is_empty()).then(|| names.into_iter().collect()))
}

pub fn set(path: &str, value: &str, _original: Option<&str>) -> Answer {
    guarded(|guard| guard.check_path(path, PathUse::Write));
    with(|h| {
        if !h.files.contains_key(path) && !path.starts_with("/scratch/") {
            return Err(format!("cannot write {path}: No such file or directory"));
        }
        h.files.insert(path.into(), value.into());
        h.seen.writes.push((path.into(), value.into()));
        Ok(())
    })
}

pub fn create_folder(path: &str) -> Answer {
    guarded(|guard| guard.check_path(path, PathUse::Write));
    Ok(())
}

pub fn on_restore(argv: &[String]) -> Answer {
    guarded(|guard| guard.check_program(argv));
    with(|h| h.seen.on_restore.push(argv.to_vec()));
    Ok(())
}

pub fn on_start(argv: &[String]) {
    guarded(|guard| guard.check_program(argv));
    with(|h| h.seen.commands.push(argv.to_vec()));
}

pub fn prepend_to_variable(name: &str, value: &str, separator: &str) {
    guarded(|guard| guard.check_variable(name, value, separator));
    with(|h| h.seen.variables.push((name.into(), value.into())));
}

/// A path that the plugin may now read and write.
fn temporary(folder: &str, name: &str) -> Answer<String> {
    guard::check_file_name(name)?;
    let path = format!("{folder}/{name}");
    with(|h| h.guard.as_mut().map(|guard| guard.add_temporary(&path)));
    Ok(path)
}

/// A path that the plugin may now run.
fn pushed(path: String) -> Answer<String> {
    with(|h| h.guard.as_mut().map(|guard| guard.add_program(&path)));
    Ok(path)
}

pub fn scratch(name: &str) -> Answer<String> {
    temporary("/scratch", name)
}

pub fn public_scratch(name: &str) -> Answer<String> {
    scratch(name)
}

pub fn staging(artifact: &str) -> Answer<String> {
    capture::claim(artifact)?;
    temporary("/staging", artifact)
}

pub fn push(option_name: &str) -> Answer<String> {
    pushed(format!("/pushed/{option_name}"))
}

pub fn push_asset(name: &str) -> Answer<String> {
    guarded(|guard| guard.check_asset(name));
    pushed(format!("/assets/{name}"))
}

pub fn push_agent() -> Answer<String> {
    which(AGENT)?.ok_or("there is no agent for this target".into())
}

fn copy(path: &str, artifact: &str) -> Answer {
    capture::claim(artifact)?;
    let name = |file: &str| {
        let rest = file.strip_prefix(path).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some(format!("{artifact}{rest}"))
    };
    let files: Vec<_> =
        with(|h| h.files.iter().filter_map(|(file, bytes)| Some((name(file)?, bytes.clone()))).collect());
    if files.is_empty() {
        return Err(format!("cannot read {path}: No such file or directory"));
    }
    with(|h| h.seen.artifacts.extend(files));
    Ok(())
}

pub fn pull(path: &str, artifact: &str) -> Answer {
    if list_folder(path)?.is_some() {
        guarded(|guard| guard.check_tree(path));
    }
    copy(path, artifact)
}

pub fn pull_vdso(artifact: &str) -> Answer {
    copy("[vdso]", artifact)
}

/// The harness has no binaries to search.
pub fn plan_probes(_request: &ProbeRequest) -> Answer<ProbePlan> {
    Err("probes can be planned only on a real target".into())
}
