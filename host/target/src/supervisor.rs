//! The host's end of `scripts/supervise.sh`.

use crate::{Channel, Error, Process, Result, STEP_LIMIT, Sink};
use std::{
    io::Write,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use tracehost_base::lock;

const BEAT: Duration = Duration::from_secs(3);
/// How long the script may leave heartbeats unanswered before the link counts as dead.
const SILENCE: Duration = Duration::from_secs(25);

pub(crate) struct Supervisor {
    pub pid: String,
    process: Process,
    input: Arc<Mutex<Sink>>,
    /// With a heartbeat: how much it had said when last it said more, and when that was.
    heard: Option<(u64, Instant)>,
}

impl Supervisor {
    /// None: another run holds the lease.
    pub fn start(channel: Channel, heartbeat: bool) -> Result<Option<Self>> {
        let (process, input) = Process::start(channel, None, None, true);
        let line = process.first_line(STEP_LIMIT);
        let Some(pid) = line.strip_prefix("ready ").filter(|pid| pid.parse::<u32>().is_ok()) else {
            process.wait(Duration::ZERO)?;
            return if line == "busy" {
                Ok(None)
            } else {
                Err(Error::Refused(format!("cannot make a temporary folder: {}", process.log().trim())))
            };
        };
        let input = Arc::new(Mutex::new(input));
        let weak = Arc::downgrade(&input);
        if heartbeat {
            std::thread::spawn(move || {
                while weak.upgrade().is_some_and(|input| lock(&input).write_all(b".\n").is_ok()) {
                    std::thread::sleep(BEAT);
                }
            });
        }
        Ok(Some(Self { pid: pid.into(), process, input, heard: heartbeat.then(|| (0, Instant::now())) }))
    }

    pub fn is_alive(&mut self) -> bool {
        let received = self.process.received();
        if let Some(heard) = self.heard.as_mut().filter(|heard| heard.0 != received) {
            *heard = (received, Instant::now());
        }
        matches!(self.process.wait(Duration::ZERO), Ok(None))
            && self.heard.is_none_or(|heard| heard.1.elapsed() < SILENCE)
    }

    /// Gives up the lease, and leaves the run's processes alone.
    pub fn leave(self) {
        if lock(&self.input).write_all(b"leave\n").is_ok() {
            drop(self.process.wait(Duration::from_secs(10)));
        }
    }
}
