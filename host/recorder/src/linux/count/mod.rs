//! The `count` command, which counts events and takes no samples.
//!
//! | Order | Reply |
//! |---|---|
//! | `open` | `ok`, and the names of the events that will be counted. With `-p` or `-a`, counting starts |
//! | `attach PID` | `ok`. That process is counted from its `exec` on |
//! | `begin` | `ok`. What `-p` or `-a` have counted so far is set aside |
//! | `read [NAME=VALUE...]` | `ok`, and `NAME=VALUE/COVERAGE` for each event. The coverage is in millionths |
//!
//! The values of `read` are the I/O of a run that has ended, which /proc no longer has.
//!
//! A refusal is `error` and its reason. When the processes of `-p` have ended, it gives the last reply unasked, and ends.
//! With `--interval`, a file gets a line for each stretch: its start on the monotonic clock, with `--by-run` the pid
//! of `attach`, and the same words.

mod meter;

use super::{
    Result,
    counters::recordable_descendants,
    lines::{Lines, Next},
    options::{number, pid_list},
    output, procfs, sys,
};
use alloc::{format, string::String, vec::Vec};
use meter::{Meter, Reading, Subject};
use rustix::{
    fd::{AsFd, OwnedFd},
    fs::{Mode, OFlags},
};

/// How often the processes of `-p` are looked for.
const LOOK_INTERVAL: u64 = 100 * sys::MILLISECOND;

#[derive(Default)]
struct Options<'a> {
    events: Vec<&'a str>,
    /// Those that are left out where they cannot be counted.
    optional: Vec<&'a str>,
    /// The kinds of I/O that are not wanted.
    unwanted: Vec<&'a str>,
    pids: Vec<i32>,
    all_cpus: bool,
    interval: Option<u64>,
    output: Option<&'a str>,
    /// Whether to go on after the processes have ended.
    stays: bool,
    is_by_run: bool,
}

impl<'a> Options<'a> {
    fn parse(words: &[&'a str]) -> Result<Self> {
        let mut options = Self::default();
        let mut words = words.iter().copied();
        while let Some(flag) = words.next() {
            let mut value = || words.next().ok_or_else(|| format!("{flag} needs a value"));
            match flag {
                "-e" => options.events.push(value()?),
                "--if-there" => options.optional.push(value()?),
                "--without" => options.unwanted.push(value()?),
                "-p" => options.pids.extend(pid_list(value()?)?),
                "-o" => options.output = Some(value()?),
                "--interval" => options.interval = Some(number::<u64>(value()?)?.saturating_mul(sys::MILLISECOND)),
                "-a" => options.all_cpus = true,
                "--by-run" => options.is_by_run = true,
                "--stay" => options.stays = true,
                _ => return Err(format!("the option {flag} is unknown")),
            }
        }
        Ok(options)
    }

    /// None: each run is attached to.
    fn subject(&self) -> Option<Subject> {
        if self.all_cpus {
            return Some(Subject::Machine);
        }
        let family = || [self.pids.clone(), recordable_descendants(&self.pids)].concat();
        (!self.pids.is_empty()).then(|| Subject::Processes(family()))
    }
}

/// The readings at some moment.
struct Mark {
    time: u64,
    readings: Vec<Reading>,
}

struct Session<'a> {
    options: &'a Options<'a>,
    meter: Meter,
    /// What `read` counts from.
    start: Mark,
    /// The start of the current interval. None between runs.
    interval_start: Option<Mark>,
    intervals: Option<OwnedFd>,
    /// The pid that each line has, and a space.
    run: String,
}

impl Session<'_> {
    fn mark(&mut self) -> Mark {
        Mark { time: sys::now(), readings: self.meter.read() }
    }

    fn describe(&self, start: &Mark, end: &Mark) -> String {
        self.meter.describe(&start.readings, &end.readings, &self.options.unwanted)
    }

    fn begin(&mut self) {
        self.start = self.mark();
        self.interval_start = Some(Mark { time: self.start.time, readings: self.start.readings.clone() });
    }

    /// Writes the current interval's line, and gives its end. `totals` are the words of `read`.
    fn end_interval(&mut self, totals: &str) -> Result<Mark> {
        let mut now = self.mark();
        for (name, total) in totals.split(' ').filter_map(|word| word.split_once('=')) {
            if let Some(index) = self.meter.keys().position(|key| key == name) {
                now.readings[index] = self.start.readings[index].plus(number(total)?);
            }
        }
        if let (Some(start), Some(file)) = (self.interval_start.take(), &self.intervals) {
            let line = format!("{} {}{}\n", start.time, self.run, self.describe(&start, &now));
            output::write_all(file.as_fd(), line.as_bytes())
                .map_err(|error| output::cannot_write("its file", error))?;
        }
        Ok(now)
    }

    /// How long it is until the current interval ends.
    fn interval_left(&self) -> Option<u64> {
        Some(self.interval_start.as_ref()?.time.saturating_add(self.options.interval?).saturating_sub(sys::now()))
    }

    fn answer(&mut self, order: &str) -> Result<String> {
        match order.split_once(' ').unwrap_or((order, "")) {
            ("open", _) => {
                self.meter = Meter::new(&self.options.events, &self.options.optional, self.options.subject())?;
                self.begin();
                return Ok(self.meter.names());
            }
            ("attach", pid) => {
                self.meter.attach(&Subject::Held(number(pid)?))?;
                if self.options.is_by_run {
                    self.run = format!("{pid} ");
                }
            }
            ("begin", _) => {}
            ("read", totals) => {
                let now = self.end_interval(totals)?;
                return Ok(self.describe(&self.start, &now));
            }
            _ => return Err(format!("`{order}` is no order")),
        }
        self.begin();
        Ok(String::new())
    }

    fn reply(&mut self, order: &str) -> Result {
        output::print(&match self.answer(order) {
            Ok(answer) => format!("ok {answer}"),
            Err(problem) => format!("error {problem}"),
        })
    }

    fn has_lost_its_processes(&self) -> bool {
        let Options { pids, stays, .. } = self.options;
        !stays && self.interval_start.is_some() && !pids.is_empty() && !pids.iter().any(|pid| procfs::is_alive(*pid))
    }
}

fn create(path: &str) -> Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
    rustix::fs::open(path, flags, Mode::from(0o644)).map_err(|error| output::cannot_write(path, error))
}

pub fn serve(words: &[&str]) -> Result {
    let options = Options::parse(words)?;
    let signals = sys::stop_signals().map_err(|error| format!("cannot wait for signals: {}", sys::describe(error)))?;
    sys::raise_limits();
    let mut lines = Lines::new(sys::stdin(), signals);
    let mut session = Session {
        options: &options,
        meter: Meter::default(),
        start: Mark { time: 0, readings: Vec::new() },
        interval_start: None,
        intervals: options.output.map(create).transpose()?,
        run: String::new(),
    };
    let longest_wait = if options.pids.is_empty() { 3600 * sys::SECOND } else { LOOK_INTERVAL };
    loop {
        match lines.next(session.interval_left().unwrap_or(u64::MAX).min(longest_wait)) {
            Next::Line(order) => session.reply(&order)?,
            Next::Nothing if session.has_lost_its_processes() => return session.reply("read"),
            Next::Nothing if session.interval_left() == Some(0) => {
                session.interval_start = Some(session.end_interval("")?)
            }
            Next::Nothing => {}
            Next::End => return Ok(()),
        }
    }
}
