//! The `tracehost` command. This crate turns words into calls and results into text, and does nothing else.

#[cfg(target_os = "linux")]
mod allocator;
mod authoring;
mod baseline;
mod browsing;
mod commands;
mod completions;
mod crash;
mod grammar;
mod line_editor;
mod options;
mod plugin_command;
mod run_line;
mod signals;
mod terminal;
mod yielding;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches};
use grammar::Cli;
use options::{Common, MessageFormat};
use std::{ffi::OsString, process::ExitCode, sync::Arc};
use terminal::Terminal;
use tracehost_manifest::toml_file::suggest;
use tracehost_packages::{Catalog, Home, Policy};
use tracehost_pipeline::{Host, Reported, Settings, Usage, is_inconclusive, is_usage};
use tracehost_runtime::{Interrupts, Ui};

/// Whether the user accepts a plugin's permissions.
#[derive(Clone, Copy, PartialEq)]
enum Consent {
    Ask,
    Given,
}

impl Consent {
    fn from_yes_flag(yes: bool) -> Self {
        if yes { Self::Given } else { Self::Ask }
    }
}

/// What every command starts from.
struct App {
    terminal: Terminal,
    common: Common,
}

impl App {
    /// For using plugins. The project's pins are checked first.
    fn catalog(&self, consent: Consent) -> Result<Catalog> {
        let catalog = self.unchecked_catalog(consent)?;
        catalog.check_project()?;
        Ok(catalog)
    }

    /// For changing the pins, or for reading only names.
    fn unchecked_catalog(&self, consent: Consent) -> Result<Catalog> {
        Catalog::new(self.policy(consent), Box::new(self.terminal.clone()))
    }

    fn policy(&self, consent: Consent) -> Policy {
        let Common { locked, offline, quiet, message_format, .. } = self.common;
        let quiet = quiet || message_format == Some(MessageFormat::Json);
        Policy { locked, offline, quiet, yes: consent == Consent::Given }
    }

    fn require_network(&self, command: &str) -> Result<()> {
        ensure!(!self.common.offline, Usage(format!("`{command}` needs the network, which --offline forbids")));
        Ok(())
    }

    fn host(&self, catalog: Catalog, settings: Settings) -> Result<Host> {
        let interrupts = Interrupts::default();
        let offline = self.common.offline;
        let verbose = self.common.verbose > 0;
        signals::watch(interrupts.clone()).context("cannot watch for Ctrl-C")?;
        self.terminal.show_timings();
        Ok(Host::new(catalog, Arc::new(self.terminal.clone()), interrupts, Settings { offline, verbose, ..settings }))
    }

    /// Runs a command, an alias, or a `tracehost-NAME` on PATH.
    fn dispatch(&mut self, mut words: Vec<OsString>) -> Result<ExitCode> {
        let cli = Cli::command();
        let Some(at) = options::first_plain_word(&words) else {
            return Err(cli
                .try_get_matches_from(words_for_clap(words))
                .map_or_else(Into::into, |_| Usage("a command is missing".into()).into()));
        };
        let name = words.remove(at).to_string_lossy().into_owned();
        if name == "run" && options::first_plain_word(&words).is_some() {
            return run_line::run(self, &words).map(|()| ExitCode::SUCCESS);
        }
        if name == "help" || cli.find_subcommand(&name).is_some() {
            words.insert(0, name.into());
            let Cli { command, common } = Cli::from_arg_matches(&cli.try_get_matches_from(words_for_clap(words))?)?;
            self.adopt(common);
            return self.command(command).map(|()| ExitCode::SUCCESS);
        }
        let catalog = self.unchecked_catalog(Consent::Ask)?;
        let aliases = catalog.project.as_ref().map(|project| project.aliases.clone()).unwrap_or_default();
        if let Some(alias) = aliases.get(&name) {
            let own = shlex::split(alias)
                .with_context(|| format!("the alias `{name}` in tracehost.toml has an unclosed quote"))?;
            let words = run_line::joined(own.into_iter().map(OsString::from).collect(), words);
            self.adopt(Common::peek(&words));
            return run_line::run(self, &words).map(|()| ExitCode::SUCCESS);
        }
        match tracehost_manifest::is_valid_name(&name)
            .then(|| run_external(std::process::Command::new(format!("tracehost-{name}")).args(words)))
        {
            Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => {}
            Some(result) => return result.with_context(|| format!("cannot run tracehost-{name}")),
            None => {}
        }
        let near = suggest(
            &name,
            cli.get_subcommands().map(|command| command.get_name()).chain(aliases.keys().map(String::as_str)),
        );
        let meant = if catalog.names().contains(&name) {
            Some(format!("tracehost run {name}"))
        } else {
            near.map(String::from)
        };
        Err(Usage(format!(
            "there is no command or alias `{name}`; {}",
            meant.map_or("see `tracehost --help`".into(), |meant| format!("did you mean `{meant}`?"))
        ))
        .into())
    }

    fn adopt(&mut self, common: Common) {
        self.terminal.configure(&common);
        self.common = common;
    }
}

fn words_for_clap(words: Vec<OsString>) -> impl Iterator<Item = OsString> {
    ["tracehost".into()].into_iter().chain(words)
}

fn run_external(command: &mut std::process::Command) -> std::io::Result<ExitCode> {
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(command));
    #[cfg(not(unix))]
    command.status().map(|status| ExitCode::from(status.code().unwrap_or(1) as u8))
}

#[cfg(target_os = "linux")]
fn act_as_agent(words: Vec<OsString>) -> ExitCode {
    use std::ffi::CString;
    let to_c = |word: OsString| CString::new(word.into_encoded_bytes()).unwrap_or_default();
    let arguments: Vec<CString> = words.into_iter().map(to_c).collect();
    let variables = std::env::vars_os().map(|(name, value)| OsString::from_iter([name, "=".into(), value]));
    let environment: Vec<CString> = variables.map(to_c).collect();
    let arguments = Vec::from_iter(arguments.iter().map(CString::as_c_str));
    tracehost_recorder::run(&arguments, &Vec::from_iter(environment.iter().map(CString::as_c_str))).into()
}

fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let _own_name = words.drain(..words.len().min(1)).next().unwrap_or_default();
    #[cfg(target_os = "linux")]
    if std::path::Path::new(&_own_name).ends_with(tracehost_recorder::AGENT) {
        return act_as_agent(words);
    }
    let mut app = App { terminal: Terminal::default(), common: Common::default() };
    app.adopt(Common::peek(&words));
    let result = app.dispatch(words);
    if let Ok(home) = Home::locate()
        && let Err(error) = tracehost_pipeline::cache::tidy(&home)
    {
        app.terminal.message("warning", &format!("the cache is not pruned: {error:#}"));
    }
    let error = match result {
        Ok(status) => return status,
        Err(error) => error,
    };
    match error.downcast_ref::<clap::Error>() {
        Some(error) => {
            app.terminal.usage(error);
            return ExitCode::from(error.exit_code() as u8);
        }
        None if error.is::<Reported>() => {}
        None => app.terminal.message("error", &format!("{error:#}")),
    }
    ExitCode::from(if is_usage(&error) {
        2
    } else if is_inconclusive(&error) {
        3
    } else {
        1
    })
}
