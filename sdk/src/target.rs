//! The machine being recorded. Whatever the manifest's permissions do not allow stops the plugin.

use crate::{Result, host::target as host};
pub use crate::{
    bindings::wit::target::{Outcome, ProbePlan, ProbeRequest},
    host::target::{
        Invocation, Process, create_folder, list_folder, plan_probes, prepend_to_variable, property, public_scratch,
        pull, pull_vdso, push, push_agent, push_asset, read, request_root, scratch, staging, which,
    },
};

/// A program to run, for when [`run`] and [`spawn`] are not enough.
pub fn invocation<S: AsRef<str>>(argv: &[S]) -> Invocation {
    Invocation::new(&owned(argv))
}

fn owned<S: AsRef<str>>(words: &[S]) -> Vec<String> {
    words.iter().map(|word| word.as_ref().into()).collect()
}

/// Runs a program, and gives what it printed. It is an error if the program fails.
pub fn run<S: AsRef<str>>(argv: &[S]) -> Result<String> {
    let outcome = invocation(argv).run()?;
    match outcome.status {
        0 => Ok(String::from_utf8_lossy(&outcome.stdout).into()),
        status => {
            Err(format!("`{}` failed with status {status}: {}", owned(argv).join(" "), outcome.text().trim()).into())
        }
    }
}

/// Starts a program. With `artifact`, the host adds its output to that file of the capture as it arrives.
pub fn spawn<S: AsRef<str>>(argv: &[S], artifact: Option<&str>) -> Result<Process> {
    let invocation = invocation(argv);
    if let Some(artifact) = artifact {
        invocation.pipe_to(artifact);
    }
    Ok(invocation.spawn()?)
}

/// Journals a program to run when the run ends. Call it before the change that the program undoes.
pub fn on_restore<S: AsRef<str>>(argv: &[S]) -> Result {
    Ok(host::on_restore(&owned(argv))?)
}

/// Has a program run once every collector has started. If it fails, so does the recording.
pub fn on_start<S: AsRef<str>>(argv: &[S]) {
    host::on_start(&owned(argv));
}

/// Reads small files as text, in one round trip. None: missing or unreadable.
pub fn read_texts<S: AsRef<str>>(paths: &[S]) -> Result<Vec<Option<String>>> {
    Ok(read(&owned(paths))?.into_iter().map(|bytes| Some(String::from_utf8_lossy(&bytes?).into())).collect())
}

/// Reads one setting, without the white space around it.
pub fn read_text(path: &str) -> Result<Option<String>> {
    Ok(read_texts(&[path])?.remove(0).map(|text| text.trim().into()))
}

/// Writes a setting as one line. The host restores the file's present content when the run ends.
pub fn set(path: &str, value: &str) -> Result {
    Ok(host::set(path, &format!("{value}\n"), None)?)
}

/// The same, for a file that does not read as it is written: the host writes the line `original` to restore it.
pub fn set_from(path: &str, original: &str, value: &str) -> Result {
    Ok(host::set(path, &format!("{value}\n"), Some(&format!("{original}\n")))?)
}

impl Outcome {
    /// What it printed on both streams.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&[&self.stdout[..], &self.stderr].concat()).into()
    }
}
