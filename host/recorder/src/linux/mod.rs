//! The recorder's commands.

mod binaries;
mod build_id;
mod calls;
mod count;
mod counters;
mod definitions;
mod descriptors;
mod elf;
mod events;
mod header;
mod heap;
mod jvm;
mod lending;
mod lines;
mod load;
mod memory;
mod moved_text;
mod node_logs;
mod options;
pub mod output;
mod pacing;
mod pages;
mod perf_maps;
mod processes;
mod procfs;
mod record;
mod records;
mod requests;
mod runner;
mod session;
mod stacks;
mod sys;
mod totals;
mod tracepoints;
mod uprobes;
mod writer;

use alloc::{format, string::String, vec::Vec};
use core::ffi::CStr;
pub use lending::Lender;
use options::Options;
pub use sys::{clocks, exit};

/// The error is a message for the user.
type Result<T = ()> = core::result::Result<T, String>;

const USAGE: &str = "usage:
  record -e EVENT... (-a | -p PID,...) [-F HZ | -c PERIOD] [-k monotonic] [--call-graph fp|dwarf[,SIZE]]
         [-R] [--switch-events] [-m PAGES | -m SIZEK] [-o FILE | --pack] [--oldest-kernel]
         [--children] [--launched] [--temporary-maps python,node] [--ask-jvms]
         [--syscalls] [--probes] [--probe-group NAME]      --probes reads their sites from standard input
  count [-e EVENT]... [--if-there EVENT]... [-a | -p PID,... [--stay]] [--interval MS -o FILE]
                                       count events, as the lines of standard input ask
  run MARKER ORDERS INPUT (LENGTH PROGRAM ARGUMENT...)...
                                       run commands and measure them, as the lines of the descriptor ORDERS ask
  heap LIBRARY PID [--interval BYTES] [--mmap]
                                       record what the processes of the command PID allocate; 0 bytes is every allocation
  loading PROGRAM                      print its instruction set, and whether it would load a preloaded library
  loadable LIBRARY                     fail if it lies where no code may be mapped from
  names -e EVENT...                    print the names that the events stand for, and open none
  children PID,...                     print the descendants of these processes that may be recorded
  code-files PID,...                   print the files whose code these processes have mapped
  check -e EVENT... [-a] [OPTION]...   try the events of `record`, and print their names as opened
  list                                 print the events that can be sampled
  pages FILE PAGE-SIZE STOP-FILE       copy a trace_pipe_raw until STOP-FILE exists and the buffer is empty
  clocks                               print the name and the time of each clock, in nanoseconds";

/// Runs a command line, which does not include the program's name, and gives the exit status.
pub fn run(arguments: &[&CStr], environment: &[&CStr]) -> u8 {
    let words: Vec<&str> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let result = match &words[..] {
        ["run", ..] => runner::serve(&arguments[1..], environment),
        ["count", options @ ..] => count::serve(options),
        ["record", options @ ..] => Options::parse(options).and_then(|options| record::record(&options)),
        ["heap", library, pid, options @ ..] => heap::record(library, pid, options),
        ["loadable", library] => heap::check_loadable(library),
        ["loading", program] => heap::print_loading(program),
        ["check", options @ ..] => Options::parse(options).and_then(|options| counters::check(&options)),
        ["names", options @ ..] => Options::parse(options).and_then(|options| counters::names(&options)),
        ["children", pids] => options::pid_list(pids).and_then(|pids| counters::print_children(&pids)),
        ["code-files", pids] => options::pid_list(pids).and_then(|pids| output::print(&uprobes::code_files(&pids))),
        ["list"] => counters::list(),
        ["pages", file, page_size, stop_file] => pages::copy(file, page_size, stop_file),
        ["clocks"] => output::print(&clocks().map(|(name, time)| format!("{name} {time}")).join("\n")),
        ["--version"] => output::print(concat!("tracehost-agent ", env!("CARGO_PKG_VERSION"))),
        _ => Err(USAGE.into()),
    };
    match result {
        Ok(()) => 0,
        Err(message) => {
            output::log(&message);
            1
        }
    }
}
