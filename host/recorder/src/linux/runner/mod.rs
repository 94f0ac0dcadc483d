//! The `run` command, which is the parent of each run of the user's command and measures it.
//!
//! | Order | Reply |
//! |---|---|
//! | None, at the start | Its own pid |
//! | `hold N` | The pid of a new process, which waits just before the `exec` of command N |
//! | `go` | Once that has ended, what was measured, as `KEY=NUMBER` words |
//!
//! Every line starts with a marker, since replies may share a stream with the command's output.

mod child;
mod input;
mod machine;
mod orphans;
mod process;

use super::{
    Result,
    lines::{Lines, Next},
    options::number,
    output, sys,
};
use alloc::{format, string::ToString, vec::Vec};
use child::{Child, Program};
use core::ffi::CStr;
use input::Input;
use rustix::{io::FdFlags, process::Signal};

const STOP_SIGNALS: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::QUIT];
/// How often orphans are reaped between runs, where the command of `--prepare` may wait for one to be gone.
const REAP_INTERVAL: u64 = 100 * sys::MILLISECOND;

fn text(word: &CStr) -> &str {
    word.to_str().unwrap_or_default()
}

/// Each command comes after the number of its words.
fn programs<'a>(mut words: &'a [&'a CStr], environment: &'a [&'a CStr]) -> Result<Vec<Program<'a>>> {
    let mut programs = Vec::new();
    while let [length, rest @ ..] = words {
        let (argv, rest) = rest.split_at_checked(number(text(length))?).ok_or("a command is cut short")?;
        programs.push(Program::new(argv, environment)?);
        words = rest;
    }
    Ok(programs)
}

fn failure(error: rustix::io::Errno) -> alloc::string::String {
    format!("cannot run the command: {}", sys::describe(error))
}

pub fn serve(arguments: &[&CStr], environment: &[&CStr]) -> Result {
    let [marker, orders, input, commands @ ..] = arguments else { return Err(super::USAGE.into()) };
    let programs = programs(commands, environment)?;
    let orders_number = number(text(orders))?;
    let orders = sys::inherited(orders_number);
    let replies = if orders_number == 0 { sys::stdout() } else { orders };
    let reply = |line: &str| output::write_all(replies, format!("{} {line}\n", text(marker)).as_bytes());
    if orders_number != 0 {
        rustix::io::fcntl_setfd(orders, FdFlags::CLOEXEC).map_err(failure)?;
    }
    process::set_name(crate::LAUNCHER);
    let own_pid = rustix::process::getpid();
    _ = rustix::process::set_child_subreaper(Some(own_pid));
    // The command gets the user's signals too, and must be waited for whatever it makes of them.
    let mut stop = sys::signal_mask(&STOP_SIGNALS);
    // A blocked signal would arrive even under `nohup`.
    if !process::is_ignored(Signal::HUP) {
        stop |= sys::signal_mask(&[Signal::HUP]);
    }
    sys::set_blocked(stop | sys::signal_mask(&[Signal::CHILD, Signal::PIPE])).map_err(failure)?;
    let mut lines = Lines::new(orders, sys::signal_descriptor(stop).map_err(failure)?);
    let mut input = Input::new(text(input))?;
    let mut held = None::<Child>;
    reply(&own_pid.to_string()).map_err(failure)?;
    loop {
        orphans::discard(held.as_ref().map(|child| child.pid));
        let line = match lines.next(REAP_INTERVAL) {
            Next::Line(line) => line,
            Next::Nothing => continue,
            Next::End => break,
        };
        let answer = match (&line.split(' ').skip(1).collect::<Vec<_>>()[..], held.take()) {
            (["hold", index], None) => {
                let program = programs.get(number::<usize>(index)?).ok_or("there is no such command")?;
                held.insert(Child::hold(program, &mut input).map_err(failure)?).pid.to_string()
            }
            (["go"], Some(child)) => child.run(&mut input)?,
            _ => break,
        };
        if reply(&answer).is_err() {
            break;
        }
    }
    Ok(())
}
