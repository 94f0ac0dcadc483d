//! Records Android's log with `logcat`, where Perfetto may not read it, and adds it to the trace.

use crate::log_lines::Converter;
use tracehost_sdk::{
    Result, capture, context,
    recorder::{describe_status, script},
    target::{self, Process},
};

/// The capture has it only if the log did not get into the trace.
const ARTIFACT: &str = "logcat.txt";
/// The buffers are those that Perfetto reads, less the kernel's, which a production phone lacks.
const FOLLOW: &str =
    r#"exec logcat -b main -b system -b events -b crash -D -v threadtime -v epoch -v usec -T "$1" >"$2""#;
/// Android's shell has the time in a variable, and an old `date` has no fractions.
const NOW: &str = r#"echo "${EPOCHREALTIME:-$(date +%s).0}""#;
const READ_MEGABYTES: &str = r#"dd if="$1" bs=1048576 skip="$2" count="$3""#;
const MEGABYTES_PER_READ: usize = 4;
/// A plugin may write only so much.
const MAX_MEGABYTES: usize = 128;

pub struct Logcat {
    process: Process,
    file: String,
}

impl Logcat {
    /// The log begins now, however long logcat takes to start.
    pub fn start() -> Result<Self> {
        let file = target::staging(ARTIFACT)?;
        let now = target::run(&script(NOW, &[]))?;
        Ok(Self { process: target::spawn(&script(FOLLOW, &[now.trim(), &file]), None)?, file })
    }

    pub fn stop(&self) -> Result {
        if let Some(status) = self.process.wait(0)? {
            let said = self.process.log();
            context::warn(&format!("the log is cut short, since logcat {}: {}", describe_status(status), said.trim()));
            return Ok(());
        }
        self.process.signal("TERM")?;
        self.process.wait(10_000).map(drop).map_err(Into::into)
    }

    /// Appends the log to an artifact that is a Perfetto trace.
    pub fn add_to(&self, trace: &str) -> Result {
        let mut converter = Converter::default();
        for offset in (0..MAX_MEGABYTES).step_by(MEGABYTES_PER_READ) {
            let text = self.read(offset)?;
            capture::append(trace, &converter.convert(&text))?;
            if text.len() < MEGABYTES_PER_READ << 20 {
                return target::run(&script(r#"rm "$1""#, &[&self.file])).map(drop);
            }
        }
        context::warn(&format!("the trace has the log's first {MAX_MEGABYTES} MB; all of it is in {ARTIFACT}"));
        Ok(target::pull(&self.file, ARTIFACT)?)
    }

    fn read(&self, offset_megabytes: usize) -> Result<Vec<u8>> {
        let offset = offset_megabytes.to_string();
        let count = MEGABYTES_PER_READ.to_string();
        let outcome = target::invocation(&script(READ_MEGABYTES, &[&self.file, &offset, &count])).run()?;
        if outcome.status != 0 {
            return Err(format!("cannot read the log: {}", String::from_utf8_lossy(&outcome.stderr).trim()).into());
        }
        Ok(outcome.stdout)
    }
}
