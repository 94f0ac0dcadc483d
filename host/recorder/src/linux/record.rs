//! The `record` command.

use super::{
    Result,
    calls::Calls,
    counters::{Buffer, Counters},
    descriptors,
    options::Options,
    output::{self, Output},
    procfs,
    session::Session,
    sys,
};
use alloc::{format, string::String, vec, vec::Vec};
use rustix::{
    event::{PollFd, PollFlags},
    fd::OwnedFd,
};

/// How many of a command's surviving children are named.
const MAX_NAMES_SHOWN: usize = 4;

/// Whether a counter's thread, and all that it started, have ended.
fn has_hung_up(fd: &PollFd) -> bool {
    fd.revents().contains(PollFlags::HUP)
}

/// Waits for data, for room in the output, for a signal, or until a time. True: a signal has come.
///
/// Every counter of a ring is woken by its data, but one that has hung up is always ready. `watched` has the position
/// of a counter of each ring that has not.
fn wait(counters: &Counters, watched: &mut [usize], output: &Output, signals: &OwnedFd, until: u64) -> bool {
    let backlog = output.backlog();
    let mut fds = Vec::from([PollFd::new(signals, PollFlags::IN)]);
    fds.extend(backlog.iter().map(|fd| PollFd::new(fd, PollFlags::OUT)));
    let first_ring = fds.len();
    let mut live = Vec::new();
    for (buffer, position) in counters.buffers.iter().zip(watched) {
        if let Some(counter) = buffer.counters.get(*position) {
            fds.push(PollFd::new(counter, PollFlags::IN));
            live.push(position);
        }
    }
    let limit = if live.is_empty() { 5 * sys::MILLISECOND } else { u64::MAX };
    sys::poll(&mut fds, until.saturating_sub(sys::now()).min(limit));
    for (fd, position) in fds[first_ring..].iter().zip(live) {
        *position += usize::from(has_hung_up(fd));
    }
    fds[0].revents().contains(PollFlags::IN)
}

fn announce(counters: &Counters, options: &Options) {
    if let Some((rate, wanted)) = counters.frequency().zip(options.frequency)
        && rate < wanted
    {
        output::log(&format!(
            "warning: kernel.perf_event_max_sample_rate limits the frequency to {rate}, not {wanted}"
        ));
    }
    if options.monotonic && !counters.is_monotonic() {
        output::log("warning: this kernel cannot record on the monotonic clock");
    }
    output::log("STARTED");
}

/// Says which processes a command that has ended left running.
fn log_survivors(survivors: &[i32]) {
    let describe = |pid: &i32| Some(format!("{} ({pid})", String::from_utf8_lossy(&procfs::thread_name(*pid, *pid)?)));
    let names: Vec<String> = survivors.iter().filter_map(describe).take(MAX_NAMES_SHOWN).collect();
    let more = match survivors.len().saturating_sub(MAX_NAMES_SHOWN) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    if !names.is_empty() {
        output::log(&format!("left running: {}{more}", names.join(", ")));
    }
}

fn enable(buffers: &[Buffer]) -> Result {
    for counter in buffers.iter().flat_map(|buffer| &buffer.counters) {
        counter.enable().map_err(|error| format!("cannot enable the events: {}", sys::describe(error)))?;
    }
    Ok(())
}

pub fn record(options: &Options) -> Result {
    let signals = sys::stop_signals().map_err(|error| format!("cannot wait for signals: {}", sys::describe(error)))?;
    sys::raise_limits();
    let mut calls = Calls::new(options)?;
    let mut counters = Counters::open(options, calls.events(options)?)?;
    let mut session = Session::new(&counters, &calls, options)?;

    // Mappings are tracked before /proc is read, so that none is missed, and sampling starts after that slow step.
    let (tracking, sampling) = counters.buffers.split_at(counters.tracking_count());
    enable(tracking)?;
    let pids = if options.all_cpus { procfs::processes() } else { counters.pids.clone() };
    session.add_existing(&pids);
    enable(sampling)?;
    if calls.follows_descriptors {
        descriptors::write_existing(&pids, &mut session.writer.output);
    }
    announce(&counters, options);

    let mut watched = vec![0; counters.buffers.len()];
    loop {
        // Where standard error arrives late, the first bytes of the stream tell the host that recording has begun.
        let until = session.work()?;
        if wait(&counters, &mut watched, &session.writer.output, &signals, until) {
            break;
        }
        session.drain(&mut counters, &mut calls)?;
        let all_hung_up = counters.buffers.iter().zip(&watched).all(|(buffer, at)| *at >= buffer.counters.len());
        if all_hung_up && !counters.pids.iter().any(|pid| procfs::is_alive(*pid)) {
            break;
        }
    }
    for counter in counters.all() {
        _ = counter.disable();
    }
    session.drain(&mut counters, &mut calls)?;
    if options.is_launched && !options.pids.iter().any(|pid| procfs::is_alive(*pid)) {
        log_survivors(&session.processes.survivors());
    }
    session.write_totals(&counters);
    // A slow link must not keep probes in place.
    drop(counters);
    drop(calls);
    session.finish()
}
