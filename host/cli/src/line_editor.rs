//! Reading a line from the terminal, with editing, and with a history for each plugin.

use rustyline::{Config, DefaultEditor, error::ReadlineError};
use std::{io::IsTerminal, path::PathBuf};
use tracehost_base::{Access, parent};
use tracehost_packages::Home;
use tracehost_runtime::Typed;

const MAX_ENTRIES: usize = 1000;

fn history_file(plugin: &str) -> Option<PathBuf> {
    Some(Home::locate().ok()?.data.join("history").join(plugin))
}

/// An editor that has a plugin's history, if there is any yet.
fn editor(plugin: &str) -> rustyline::Result<DefaultEditor> {
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(MAX_ENTRIES)?.build())?;
    if let Some(file) = history_file(plugin) {
        drop(editor.load_history(&file));
    }
    Ok(editor)
}

/// A plugin reads only what a person types.
pub fn read_line(plugin: &str, prompt: &str) -> Typed {
    if !std::io::stdin().is_terminal() {
        return Typed::End;
    }
    match editor(plugin).and_then(|mut editor| editor.readline(prompt)) {
        Ok(line) => Typed::Line(line),
        Err(ReadlineError::Interrupted) => Typed::CtrlC,
        Err(_) => Typed::End,
    }
}

/// The file is private.
pub fn remember(plugin: &str, entry: &str) -> rustyline::Result<()> {
    let Some(file) = history_file(plugin) else { return Ok(()) };
    Access::Private.create_folders(parent(&file))?;
    let mut editor = editor(plugin)?;
    editor.add_history_entry(entry)?;
    editor.append_history(&file)
}
