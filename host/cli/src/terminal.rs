//! Everything that the user sees: messages on standard error, and results on standard output.

use crate::{
    crash, line_editor,
    options::{Common, MessageFormat},
};
use clap::ColorChoice;
use serde_json::{Value, json};
use std::{
    io::{IsTerminal, Write},
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};
use tracehost_model::text::printable;
use tracehost_packages::Prompt;
use tracehost_runtime::{Amount, Crash, Typed, Ui};

const GREEN: &str = "\x1b[1;32m";
const PLAIN: &str = "\x1b[0m";

#[derive(Default)]
struct State {
    common: Common,
    /// How wide the line of progress is that the cursor stands after.
    progress: usize,
}

#[derive(Clone, Default)]
pub struct Terminal(Arc<Mutex<State>>);

impl Terminal {
    fn state(&self) -> MutexGuard<'_, State> {
        tracehost_base::lock(&self.0)
    }

    pub fn configure(&self, common: &Common) {
        let choice = match common.color.unwrap_or_default() {
            ColorChoice::Always => anstream::ColorChoice::Always,
            ColorChoice::Never => anstream::ColorChoice::Never,
            ColorChoice::Auto => anstream::ColorChoice::Auto,
        };
        choice.write_global();
        self.state().common = common.clone();
    }

    fn is_json(&self) -> bool {
        self.state().common.message_format == Some(MessageFormat::Json)
    }

    /// With -v, each span says how long it took.
    pub fn show_timings(&self) {
        use tracing_subscriber::{filter::Targets, fmt::format::FmtSpan, prelude::*};
        let level = match self.state().common.verbose {
            0 => return,
            1 => tracing::Level::DEBUG,
            _ => tracing::Level::TRACE,
        };
        let format = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_span_events(FmtSpan::CLOSE)
            .with_target(false)
            .with_level(false);
        let layer = format
            .with_timer(tracing_subscriber::fmt::time::uptime())
            .with_filter(Targets::new().with_target("tracehost", level));
        drop(tracing_subscriber::registry().with((!self.is_json()).then_some(layer)).try_init());
    }

    fn say(&self, human: &str, json: Value) {
        let line = if self.is_json() { json.to_string() } else { human.into() };
        let mut state = self.state();
        let erase = if state.progress > 0 {
            format!("\r{}\r", " ".repeat(std::mem::take(&mut state.progress)))
        } else {
            String::new()
        };
        drop(anstream::stderr().write_all(format!("{erase}{line}\n").as_bytes()));
    }

    /// A command's result. A reader that has gone away is no error.
    pub fn result(&self, human: &str, json: Value) {
        let text = if self.is_json() { format!("{json}\n") } else { printable(human).into() };
        drop(std::io::stdout().write_all(text.as_bytes()));
    }

    /// clap's help, version or complaint.
    pub fn usage(&self, error: &clap::Error) {
        let rendered = error.render();
        if error.use_stderr() {
            self.say(
                rendered.ansi().to_string().trim_end(),
                json!({"reason": "message", "level": "error", "message": rendered.to_string()}),
            )
        } else {
            drop(write!(anstream::stdout(), "{}", rendered.ansi()))
        }
    }
}

/// Rows with their columns lined up.
pub fn columns(rows: &[Vec<String>]) -> String {
    let mut writer = tabwriter::TabWriter::new(Vec::new());
    for row in rows {
        let cells: Vec<String> = row.iter().map(|cell| cell.replace(['\n', '\t'], " ")).collect();
        // Writing to memory cannot fail.
        drop(writeln!(writer, "{}", cells.join("\t")));
    }
    let text = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&text).lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

/// A bar with the amount and the rate. Without a total, a marker moves along the bar.
fn progress_line(verb: &str, amount: Amount) -> String {
    const WIDTH: usize = 20;
    let rate = megabytes((amount.bytes as f64 / amount.elapsed.as_secs_f64()) as u64);
    let done = megabytes(amount.bytes);
    let Some(total) = amount.total else {
        let step = (amount.elapsed.as_millis() / 250) as usize % (WIDTH - 2);
        let bar = " ".repeat(step) + "<=>";
        return format!("{verb:>12} [{bar:WIDTH$}] {done}, {rate}/s");
    };
    let bar = "=".repeat((amount.bytes.min(total) as f64 / total as f64 * WIDTH as f64) as usize);
    format!("{verb:>12} [{bar:WIDTH$}] {done} of {}, {rate}/s", megabytes(total))
}

impl Ui for Terminal {
    fn status(&self, verb: &str, message: &str) {
        if !self.state().common.quiet {
            self.say(
                &format!("{GREEN}{verb:>12}{PLAIN} {}", printable(message)),
                json!({"reason": "status", "verb": verb, "message": message}),
            );
        }
    }

    fn verbose_status(&self, verb: &str, message: &str) {
        let is_verbose = self.state().common.verbose > 0;
        if is_verbose || self.is_json() {
            Ui::status(self, verb, message);
        }
    }

    fn message(&self, level: &str, message: &str) {
        let common = self.state().common.clone();
        let colour = match level {
            "error" => 31,
            "warning" => 33,
            "note" if !common.quiet => 36,
            "debug" if common.verbose > 0 => 34,
            _ => return,
        };
        self.say(
            &format!("\x1b[1;{colour}m{level}:{PLAIN} {}", printable(message)),
            json!({"reason": "message", "level": level, "message": message}),
        );
    }

    fn crashed(&self, crash: &Crash) {
        let text = crash::text(crash);
        if self.is_json() || !text.is_empty() {
            self.say(&printable(&text), crash::json(crash));
        }
    }

    fn progress(&self, verb: &str, amount: Option<Amount>) {
        if self.state().common.quiet {
            return;
        }
        if self.is_json() {
            if let Some(Amount { bytes, total, .. }) = amount {
                self.say("", json!({"reason": "progress", "verb": verb, "bytes": bytes, "total": total}));
            }
            return;
        }
        let mut state = self.state();
        let line = amount.map(|amount| progress_line(verb, amount)).unwrap_or_default();
        if std::io::stderr().is_terminal() && state.progress + line.len() > 0 {
            let erase = " ".repeat(std::mem::replace(&mut state.progress, line.len()));
            drop(write!(std::io::stderr(), "\r{erase}\r{line}"));
        }
    }

    fn wrote(&self, kind: &str, path: &Path) {
        let verb = if kind == "capture" { "Captured" } else { "Wrote" };
        let path = path.to_string_lossy();
        if self.is_json() || !self.state().common.quiet {
            self.say(
                &format!("{GREEN}{verb:>12}{PLAIN} {}", printable(&path)),
                json!({"reason": "wrote", "kind": kind, "path": path}),
            );
        }
    }

    fn read_line(&self, plugin: &str, prompt: &str) -> Typed {
        line_editor::read_line(plugin, prompt)
    }

    fn remember(&self, plugin: &str, entry: &str) {
        if let Err(error) = line_editor::remember(plugin, entry) {
            self.message("debug", &format!("cannot keep the history: {error}"));
        }
    }
}

impl Prompt for Terminal {
    fn status(&self, verb: &str, message: &str) {
        Ui::status(self, verb, message);
    }

    fn note(&self, message: &str) {
        self.message("note", message);
    }

    fn warn(&self, message: &str) {
        self.message("warning", message);
    }

    fn confirm(&self, question: &str) -> Option<bool> {
        if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() || self.is_json() {
            return None;
        }
        write!(std::io::stderr(), "{} [y/N] ", printable(question)).ok()?;
        let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}
