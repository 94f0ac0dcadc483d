//! `context`.

use super::{State, shortened, wit};
use std::{io::Write, time::Duration};
use tracehost_model::text;
use wasmtime::Result;

impl State {
    /// Waits in short turns until `poll`, which is told how long it may take, has an answer.
    pub(super) fn wait_for<T>(
        &mut self,
        milliseconds: u32,
        mut poll: impl FnMut(Duration) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut left = milliseconds;
        loop {
            let turn = left.min(100);
            if let answer @ Some(_) = poll(Duration::from_millis(turn.into())) {
                return Ok(answer);
            }
            self.check_interrupt()?;
            left -= turn;
            if left == 0 {
                return Ok(None);
            }
        }
    }
}

impl wit::context::Host for State {
    fn arguments(&mut self) -> Result<String> {
        Ok(if self.grants.arguments.is_null() { "{}".into() } else { self.grants.arguments.to_string() })
    }

    fn setting(&mut self, name: String) -> Result<Option<String>> {
        let fixed = [("host-version", env!("CARGO_PKG_VERSION")), ("host-arch", std::env::consts::ARCH)];
        let given = self.grants.settings.iter().map(|(key, value)| (*key, value.as_str()));
        Ok(given.chain(fixed).find(|(key, _)| *key == name).map(|(_, value)| value.into()))
    }

    fn log(&mut self, level: String, message: String) -> Result<()> {
        let message = shortened(&message);
        self.limits.messages.spend(100 + message.len() as u64)?;
        match level.as_str() {
            "panic" => self.panic = Some(message.into()),
            "hint" => self.hints.push(message.into()),
            level => self.ui.message(
                if matches!(level, "debug" | "warning") { level } else { "note" },
                &format!("{}: {message}", self.manifest.name),
            ),
        }
        Ok(())
    }

    fn print(&mut self, text: String) -> Result<()> {
        self.limits.output.spend(100 + text.len() as u64)?;
        // A reader that has gone away, as `head` does, is no reason to stop in the middle of changing a target.
        drop(std::io::stdout().write_all(text::printable(&text).as_bytes()));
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
