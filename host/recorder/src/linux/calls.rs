//! What a recording of system calls, or of calls of functions, needs beside its samples.

use super::{
    Result,
    definitions::Definitions,
    descriptors,
    events::{Event, Purpose, flag},
    header,
    options::{CallGraph, Options},
    output::Output,
    records::Fields,
    sys,
    uprobes::Uprobes,
};
use crate::stream::{self, purpose};
use alloc::{format, vec::Vec};

const ENTER: &str = "raw_syscalls:sys_enter";
const EXIT: &str = "raw_syscalls:sys_exit";

/// It is to be dropped after the counters.
pub struct Calls {
    pub uprobes: Option<Uprobes>,
    pub follows_descriptors: bool,
    definitions: Definitions,
}

impl Calls {
    /// Defines the probes that the options ask for.
    pub fn new(options: &Options) -> Result<Self> {
        let own_group = format!("tracehost_{}", rustix::process::getpid().as_raw_pid());
        let mut definitions = Definitions::new(options.probe_group.unwrap_or(&own_group));
        if options.syscalls && Event::traced(ENTER).is_err() {
            return Err(format!("this kernel has no {ENTER} in tracefs, so it cannot record system calls"));
        }
        let follows_descriptors = options.syscalls && descriptors::define_kprobes(&mut definitions);
        let uprobes = if options.probes { Some(Uprobes::define(&mut definitions)?) } else { None };
        Ok(Self { uprobes, follows_descriptors, definitions })
    }

    /// The events to record beside the user's, in the order of their purposes.
    pub fn events(&self, options: &Options) -> Result<Vec<Event>> {
        let mut events = self.definitions.tracepoints().map(|name| Event::traced(&name)).collect::<Result<Vec<_>>>()?;
        if options.syscalls {
            events.extend([Event::traced(ENTER)?, Event::traced(EXIT)?]);
        }
        if options.syscalls && options.call_graph != CallGraph::None {
            for mut event in Event::parse(&format!("{ENTER}/period=1/"), options, &sys::machine().arch)? {
                event.purpose = Purpose::CallStacks;
                event.flags |= flag::EXCLUDE_CALLCHAIN_KERNEL;
                events.push(event);
            }
        }
        Ok(events)
    }

    /// Writes what a reader must know to understand those events.
    pub fn write_facts(&self, events: &[Event], output: &mut Output) {
        for (index, event) in events.iter().enumerate() {
            let purpose = match event.purpose {
                Purpose::Samples => continue,
                Purpose::Trace => purpose::TRACE,
                Purpose::CallStacks => purpose::CALL_STACKS,
            };
            output.push(stream::EVENT_PURPOSE, &Fields::default().u64(header::stream_id(index)).u64(purpose).buffer);
        }
        if let Some(uprobes) = &self.uprobes {
            uprobes.write_facts(output);
        }
    }
}
