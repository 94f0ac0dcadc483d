//! The host's end of `scripts/supervise.sh`.

use crate::{Channel, Error, Process, Result, STEP_LIMIT, Sink, Stdout};
use std::{
    io::Write,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use tracehost_base::lock;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
/// How long the script may leave heartbeats unanswered before the link counts as dead.
const MAX_SILENCE: Duration = Duration::from_secs(25);

pub(crate) struct Supervisor {
    pub pid: String,
    process: Process,
    input: Arc<Mutex<Sink>>,
    /// None: there is no heartbeat.
    last_answer: Option<Answer>,
}

/// The script's latest answer to a heartbeat.
struct Answer {
    /// How many bytes it had printed in all.
    received: u64,
    at: Instant,
}

impl Supervisor {
    /// None: another run holds the lease.
    pub fn start(channel: Channel, heartbeat: bool) -> Result<Option<Self>> {
        let (process, input) = Process::start_with_input(channel, Stdout::Tail, None);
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
                    std::thread::sleep(HEARTBEAT_INTERVAL);
                }
            });
        }
        let last_answer = heartbeat.then(|| Answer { received: 0, at: Instant::now() });
        Ok(Some(Self { pid: pid.into(), process, input, last_answer }))
    }

    pub fn is_alive(&mut self) -> bool {
        let received = self.process.received();
        if let Some(answer) = &mut self.last_answer
            && answer.received != received
        {
            *answer = Answer { received, at: Instant::now() };
        }
        matches!(self.process.wait(Duration::ZERO), Ok(None))
            && self.last_answer.as_ref().is_none_or(|answer| answer.at.elapsed() < MAX_SILENCE)
    }

    /// Gives up the lease, and leaves the run's processes alone.
    pub fn leave(self) {
        if lock(&self.input).write_all(b"leave\n").is_ok() {
            drop(self.process.wait(Duration::from_secs(10)));
        }
    }
}
