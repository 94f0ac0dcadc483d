//! The recorder for machines that have no perf: an ordinary program, which takes some of `perf record`'s flags and
//! writes a perf.data. The `tracehost` binary becomes it when it is run under [`NAME`].
//!
//! This crate knows no plugin, target or capture.
#![cfg(target_os = "linux")]

mod events;
mod file;
mod kernel;
mod running;

use anyhow::{Context, Result, bail};
use clap::Parser;
use events::Attr;
pub use kernel::clocks;
use kernel::{Counter, Ring};
use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

/// The name under which plugins find it on the local target.
pub const NAME: &str = "tracehost-perf";

#[derive(Parser)]
#[command(name = NAME)]
enum Command {
    /// Sample until interrupted, or until the processes end
    Record(Options),
    /// List the events that can be sampled here
    List,
}

#[derive(clap::Args)]
struct Options {
    #[arg(short)]
    output: PathBuf,
    #[arg(short = 'F')]
    frequency: u64,
    #[arg(short, required = true, value_delimiter = ',')]
    event: Vec<String>,
    #[arg(short, value_delimiter = ',', required_unless_present = "all_cpus")]
    pid: Vec<i32>,
    #[arg(short)]
    all_cpus: bool,
    #[arg(short = 'k', value_parser = ["monotonic"])]
    clock: Option<String>,
    /// `fp` or `dwarf,SIZE`
    #[arg(long)]
    call_graph: Option<String>,
    /// The pages of each CPU's buffer
    #[arg(short = 'm', default_value_t = 512)]
    pages: usize,
    /// Print STARTED once the events are on
    #[arg(long)]
    announce: bool,
}

/// Runs it with the process's own arguments.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Record(options) => record(&options),
        Command::List => {
            let opens =
                |name: &&str| Attr::new(name, 1, None, false).is_ok_and(|mut attr| open(&mut attr, 0, -1).is_ok());
            events::names().filter(opens).for_each(|name| println!("{name}"));
            Ok(())
        }
    };
    result.inspect_err(|error| eprintln!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Opens an event, and leaves the kernel out of it if that is all that this user may do.
fn open(attr: &mut Attr, pid: i32, cpu: i32) -> std::io::Result<Counter> {
    match Counter::open(&attr.bytes(), pid, cpu) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied && attr.leave_kernel_out() => open(attr, pid, cpu),
        result => result,
    }
}

/// One ring for each CPU, into which all of that CPU's counters write.
fn open_all(attrs: &mut [Attr], tasks: &[i32], mut pages: usize) -> Result<(Vec<Counter>, Vec<Ring>)> {
    let (mut counters, mut firsts) = (Vec::<Counter>::new(), Vec::new());
    for cpu in running::cpus()? {
        let first = counters.len();
        for attr in attrs.iter_mut() {
            for task in tasks {
                let counter = match open(attr, *task, cpu) {
                    Ok(counter) => counter,
                    // The thread has ended meanwhile.
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    Err(error)
                        if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV)) =>
                    {
                        bail!("the {} event is not supported here", attr.name)
                    }
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                        bail!(
                            "cannot open {}: {error}; see kernel.perf_event_paranoid, and in a container its seccomp profile",
                            attr.name
                        )
                    }
                    Err(error) => bail!("cannot open {}: {error}", attr.name),
                };
                attr.ids.push(counter.id()?);
                counters.push(counter);
            }
        }
        firsts.push(first..counters.len());
    }
    firsts.retain(|range| !range.is_empty());
    if firsts.is_empty() {
        bail!("there is no such process");
    }
    // How much memory this user may lock is found by trying.
    let rings = loop {
        match firsts.iter().map(|range| Ring::map(&counters[range.start], pages)).collect() {
            Err(_) if pages > 16 => pages /= 2,
            rings => {
                break Result::<Vec<_>, std::io::Error>::context(
                    rings,
                    "cannot map a buffer; raise kernel.perf_event_mlock_kb",
                )?;
            }
        }
    };
    for range in firsts {
        counters[range.clone()].iter().skip(1).try_for_each(|counter| counter.write_into(&counters[range.start]))?;
    }
    Ok((counters, rings))
}

fn record(options: &Options) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [libc::SIGINT, libc::SIGTERM] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    kernel::allow_many_files();
    let frequency = running::setting("perf_event_max_sample_rate")
        .and_then(|most| most.parse().ok())
        .map_or(options.frequency, |most| options.frequency.min(most));
    let attr = |name: &String| Attr::new(name, frequency, options.call_graph.as_deref(), options.clock.is_some());
    let mut attrs = options.event.iter().map(attr).collect::<Result<Vec<_>>>()?;
    attrs[0].track_processes();
    let tasks =
        if options.all_cpus { vec![-1] } else { options.pid.iter().flat_map(|pid| running::threads(*pid)).collect() };
    let (counters, mut rings) = open_all(&mut attrs, &tasks, options.pages.next_power_of_two())?;

    let writing = || format!("cannot write {}", options.output.display());
    let mut file = file::Writer::create(&options.output, attrs).with_context(writing)?;
    counters.iter().try_for_each(|counter| counter.switch(true))?;
    let pids = if options.all_cpus { running::numbers_in(Path::new("/proc")) } else { options.pid.clone() };
    file.add_existing(&running::describe(&pids)).with_context(writing)?;
    if options.announce {
        println!("STARTED");
    }
    let mut records = Vec::new();
    loop {
        let is_over = stop.load(Ordering::Relaxed)
            || (!options.all_cpus && !pids.iter().any(|pid| running::is_alive(*pid)) && kernel::all_ended(&counters));
        if is_over {
            counters.iter().try_for_each(|counter| counter.switch(false))?;
        }
        rings.iter_mut().for_each(|ring| ring.take(&mut records));
        file.add_round(&records).with_context(writing)?;
        records.clear();
        if is_over {
            return file.finish().with_context(writing);
        }
        kernel::wait(&rings);
    }
}
