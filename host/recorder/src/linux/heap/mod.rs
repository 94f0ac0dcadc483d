//! The `heap` command: reads the rings of the preloaded library, and writes a [`heap_stream`].
//!
//! It never waits for its output. While that is slow, a tick goes on, so nothing is lost but detail in time.

mod budget;
mod code;
mod connection;
mod ledger;
mod loading;
mod mappings;
mod process;
mod programs;
mod stacks;
mod stream;

use super::{
    Result,
    binaries::Binaries,
    options::number,
    output::{self, Output},
    procfs,
    sys::{self, MILLISECOND},
};
use crate::heap_stream::{self, Blind, End};
use alloc::{boxed::Box, collections::BTreeSet, format, string::String, vec::Vec};
use budget::Budget;
use connection::{Listener, Offer};
use core::sync::atomic::Ordering::Relaxed;
use ledger::Tick;
pub use loading::{check_loadable, print_loading};
use process::{Buffer, Context, Process};
use programs::Programs;
use rustix::event::{PollFd, PollFlags};
use stream::{Body, Stream};
use tracehost_ring::{
    Ring, fact,
    sampling::{Progress, Rate},
};

const TICK: u64 = 10 * MILLISECOND;
/// A process has each page that it has written to resident, so it gets a large ring only to record everything.
const SAMPLING_RING_BYTES: usize = 2 << 20;
/// The library cannot wake the recorder, and a thread waits for each of its requests. One is often followed by another,
/// so the pauses start short after each, and grow.
const PAUSES: [u64; 2] = [MILLISECOND / 10, TICK / 2];

struct Options {
    rate: Rate,
    records_mappings: bool,
}

impl Options {
    fn parse(mut words: &[&str]) -> Result<Self> {
        let mut options = Self { rate: Rate::Adaptive, records_mappings: false };
        while let Some(flag) = words.split_off_first() {
            match *flag {
                "--mmap" => options.records_mappings = true,
                "--interval" => options.rate = Rate::Fixed(number(words.split_off_first().unwrap_or(&""))?),
                _ => return Err(format!("the option {flag} is unknown")),
            }
        }
        Ok(options)
    }
}

struct Session {
    options: Options,
    context: Context,
    buffer: Buffer,
    processes: Vec<Process>,
    process_count: u64,
    has_arm_process: bool,
    /// Those of every process, whose files the recording needs.
    pids: BTreeSet<i32>,
    /// How far the sampling of those that have ended had come.
    progress: Progress,
    budget: Budget,
    next_tick: u64,
    last_request: u64,
}

impl Session {
    fn new(options: Options) -> Result<Self> {
        let mut stream = Stream::new(Output::open(None)?);
        let interval = match options.rate {
            Rate::Adaptive => 0,
            Rate::Fixed(interval) => interval.saturating_add(1),
        };
        stream.write(heap_stream::SETTINGS, Body::default().number(interval));
        let mut tick = Tick::default();
        tick.begin(sys::now());
        Ok(Self {
            options,
            context: Context { stream, tick, binaries: Binaries::default(), programs: Programs::default() },
            buffer: Box::new([0; 1 << 16]),
            processes: Vec::new(),
            process_count: 0,
            has_arm_process: false,
            pids: BTreeSet::new(),
            progress: Progress::default(),
            budget: Budget::new(),
            next_tick: 0,
            last_request: 0,
        })
    }

    fn end_tick(&mut self) {
        let mut has_changed = false;
        for process in &mut self.processes {
            has_changed |= process.write_tick(&mut self.context);
        }
        let Context { stream, tick, .. } = &mut self.context;
        if has_changed {
            stream
                .write(heap_stream::TICK, Body::default().number(tick.start).number(tick.high_time).number(tick.time));
        }
        tick.begin(tick.time);
    }

    fn end_process(&mut self, index: usize, end: End) {
        let process = &mut self.processes[index];
        process.read_last(&mut self.buffer, &mut self.context);
        let end = if self.context.programs.is_expected(process.pid) { End::Exec } else { end };
        self.progress = self.progress.max(process.block.settings.schedule.progress());
        self.end_tick();
        self.processes.swap_remove(index).write_end(end, &mut self.context.stream);
    }

    /// Measures each process, and ends those that have died.
    fn look_at_processes(&mut self) {
        for index in (0..self.processes.len()).rev() {
            if !self.processes[index].measure(&mut self.context.stream) {
                self.end_process(index, End::Exit);
            }
        }
    }

    fn admit(&mut self, offer: Offer) {
        let Offer { pid, block, caller } = offer;
        let facts = block.facts.load(Relaxed);
        let is_forked = facts & fact::FORKED != 0;
        self.has_arm_process |= facts & (fact::X86_64 | fact::AARCH64) == 0;
        if let Some(earlier) = self.processes.iter().position(|process| process.pid == pid) {
            self.end_process(earlier, if is_forked { End::Exit } else { End::Exec });
        }
        // What ended before this process began must not add to its peak.
        self.look_at_processes();
        for process in &mut self.processes {
            process.catch_up(&mut self.buffer, &mut self.context);
            self.progress = self.progress.max(process.block.settings.schedule.progress());
        }
        if !is_forked {
            self.context.programs.loaded(pid);
        }
        // Each run of a command is sampled alike.
        if self.processes.is_empty() {
            self.progress = Progress::default();
            self.budget = Budget::new();
        }
        block.settings.schedule.set(self.options.rate, self.progress);
        block.settings.records_mappings.store(self.options.records_mappings.into(), Relaxed);
        block.ring.set_size(if self.options.rate == Rate::Fixed(0) { Ring::MAX_BYTES } else { SAMPLING_RING_BYTES });
        let mut process = Process::new(self.process_count, pid, block, &mut self.context);
        process.measure(&mut self.context.stream);
        self.processes.push(process);
        self.process_count += 1;
        self.pids.insert(pid);
        self.last_request = sys::now();
        caller.answer();
    }

    /// Does what is due, and says how long to wait before more is.
    fn work(&mut self) -> Result<u64> {
        let mut most_read = 0;
        let mut is_blocked = false;
        for process in &mut self.processes {
            most_read = most_read.max(process.read(&mut self.buffer, &mut self.context));
            is_blocked |= process.block.ring.is_filling();
            if process.serve(&mut self.buffer, &mut self.context) {
                self.last_request = sys::now();
            }
        }
        let now = sys::now();
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.look_at_processes();
            self.budget.review(now, &mut self.processes);
            if !self.context.stream.output.is_far_behind() {
                self.end_tick();
            }
            self.context.stream.output.send_unless_blocked()?;
        }
        let [shortest, longest] = PAUSES;
        Ok(match most_read {
            process::BATCH => 0,
            // A thread that is held up in the middle of a record holds up the rest, which may fill the ring.
            _ if is_blocked => shortest,
            _ => ((now - self.last_request) / 8).clamp(shortest, longest),
        })
    }

    fn finish(mut self, library: &str, command: i32) -> Result {
        self.look_at_processes();
        if let Some(process) = self.processes.first()
            && !procfs::is_alive(command)
        {
            let name = String::from_utf8_lossy(&process.name);
            output::log(&format!(
                "warning: `{name}` outlived the command, so its profile ends early; run a daemon in the foreground"
            ));
        }
        while let Some(last) = self.processes.len().checked_sub(1) {
            self.end_process(last, End::Stop);
        }
        let Context { mut stream, binaries, programs, .. } = self.context;
        for name in programs.unseen() {
            stream.write(heap_stream::UNSEEN, Body::default().number(Blind::NotLoaded as u64).bytes(name));
        }
        for (path, file) in binaries.to_send(&self.pids, |warning| output::log(&format!("warning: {warning}"))) {
            stream.write_file(&path, file)?;
        }
        // On 32-bit Arm the host unwinds the library's own frames too, and its file may be gone by then.
        if self.has_arm_process
            && let Ok(file) = procfs::open(library)
        {
            stream.write_file(library.as_bytes(), &file)?;
        }
        stream.write(heap_stream::FINISH, &mut Body::default());
        stream.output.flush()
    }
}

pub fn record(library: &str, command: &str, options: &[&str]) -> Result {
    let options = Options::parse(options)?;
    let signals = sys::stop_signals().map_err(|error| format!("cannot wait for signals: {}", sys::describe(error)))?;
    sys::raise_limits();
    let command = number(command)?;
    let listener = Listener::open(library, command)?;
    let mut session = Session::new(options)?;
    loop {
        let pause = session.work()?;
        let backlog = session.context.stream.output.backlog();
        let mut fds = Vec::from([PollFd::new(&signals, PollFlags::IN), PollFd::new(&listener.socket, PollFlags::IN)]);
        fds.extend(backlog.iter().map(|fd| PollFd::new(fd, PollFlags::OUT)));
        sys::poll(&mut fds, pause);
        let is_ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        match is_ready[..] {
            [true, ..] => break,
            [_, true, ..] => listener.next_offer().into_iter().for_each(|offer| session.admit(offer)),
            [_, _, true] => session.context.stream.output.send_unless_blocked()?,
            _ if session.processes.is_empty() && listener.has_command_ended() => break,
            _ => {}
        }
    }
    drop(listener);
    session.finish(library, command)
}
