//! `context`.

use super::{Answer, MAX_READ, State, wit};
use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::Path,
    time::Duration,
};
use tracehost_manifest::{OptionSpec, OptionType};
use tracehost_model::{FileRange, text};
use wasmtime::{Result, format_err};

fn read_text(path: &Path) -> io::Result<String> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(u64::from(MAX_READ) + 1).read_to_end(&mut bytes)? > MAX_READ as usize {
        return Err(io::Error::other(format!("it is above the limit of {} MiB", MAX_READ >> 20)));
    }
    text::decode(&bytes).map_err(io::Error::other)
}

impl State {
    /// One of the options that hold in this run.
    pub(super) fn option(&self, name: &str) -> Option<&OptionSpec> {
        let subcommand =
            self.manifest.subcommands.iter().find(|it| Some(&it.name) == self.arguments.subcommand.as_ref());
        let own = subcommand.into_iter().flat_map(|subcommand| &subcommand.options);
        own.chain(&self.manifest.options).find(|option| option.name == name)
    }

    /// A file that the user gave to an option. Defaults come from the plugin, so they do not count.
    pub(super) fn user_file(&self, option: &str, index: usize) -> Option<&Path> {
        let spec = self.option(option)?;
        if spec.kind != OptionType::File || !self.arguments.given.iter().any(|name| name == option) {
            return None;
        }
        let value = &self.arguments.values[option];
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.get(index)?.as_str().map(Path::new)
    }

    fn readable_file(&self, option: &str, index: u32) -> Result<&Path> {
        let refusal = || format_err!("it tried to read {option:?}, which is not a file that the user gave");
        self.user_file(option, index as usize).ok_or_else(refusal)
    }

    /// Waits in short turns until `poll`, which is told how long it may take, has an answer.
    pub(super) fn wait_for<T>(
        &mut self,
        milliseconds: u32,
        mut poll: impl FnMut(Duration) -> Option<T>,
    ) -> Result<Option<T>> {
        let waiting = self.limits.waiting()?;
        let mut left = milliseconds;
        loop {
            let turn = left.min(100);
            if let answer @ Some(_) = poll(Duration::from_millis(turn.into())) {
                return Ok(answer);
            }
            self.check_interrupt()?;
            waiting.check()?;
            left -= turn;
            if left == 0 {
                return Ok(None);
            }
        }
    }
}

impl wit::context::Host for State {
    fn arguments(&mut self) -> Result<String> {
        Ok(if self.arguments.values.is_null() { "{}".into() } else { self.arguments.values.to_string() })
    }

    fn setting(&mut self, name: String) -> Result<Option<String>> {
        Ok(match name.as_str() {
            "host-version" => Some(env!("CARGO_PKG_VERSION").into()),
            "host-arch" => Some(std::env::consts::ARCH.into()),
            "subcommand" => self.arguments.subcommand.clone(),
            "can-prompt" => io::stdin().is_terminal().then(|| "true".into()),
            "verbose" => self.arguments.verbose.then(|| "true".into()),
            _ => self.settings.iter().find(|(key, _)| *key == name).map(|(_, value)| value.clone()),
        })
    }

    fn read_file(&mut self, option: String, index: u32, offset: u64, length: u32) -> Answer<Vec<u8>> {
        let path = self.readable_file(&option, index)?;
        let bytes = FileRange::open(path).and_then(|file| file.slice(offset, length.min(MAX_READ).into()).to_vec());
        Ok(bytes.map_err(|error| format!("cannot read {}: {error}", path.display())))
    }

    fn read_text(&mut self, option: String, index: u32) -> Answer<String> {
        let path = self.readable_file(&option, index)?;
        let _waiting = self.limits.waiting()?;
        Ok(read_text(path).map_err(|error| format!("cannot read {}: {error}", path.display())))
    }

    fn log(&mut self, level: String, message: String) -> Result<()> {
        if level == "printed" {
            self.take_printed(message.as_bytes());
            return Ok(());
        }
        let message = self.message_text(&message);
        self.limits.messages.spend(100 + message.len() as u64)?;
        match level.as_str() {
            "panic" => self.panic = Some(message),
            "hint" => self.hints.push(message),
            level => self.ui.message(
                if matches!(level, "debug" | "warning") { level } else { "note" },
                &format!("{}: {message}", self.manifest.name),
            ),
        }
        Ok(())
    }

    fn mark_inconclusive(&mut self) -> Result<()> {
        self.is_inconclusive = true;
        Ok(())
    }

    fn print(&mut self, text: String) -> Result<()> {
        self.limits.output.spend(100 + text.len() as u64)?;
        // A reader that has gone away, as `head` does, is no reason to stop in the middle of changing a target.
        drop(io::stdout().write_all(text::printable(&text).as_bytes()));
        Ok(())
    }

    fn sleep(&mut self, milliseconds: u32) -> Result<()> {
        let milliseconds = milliseconds.min(60_000);
        self.limits.sleep.spend(milliseconds.into())?;
        let sleep = |turn| {
            std::thread::sleep(turn);
            None::<()>
        };
        self.wait_for(milliseconds, sleep).map(drop)
    }
}
