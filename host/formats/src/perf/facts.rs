//! What tracehost's own recorder says that perf has no records for.

use super::{
    attr::Purpose,
    changes::{Change, Mapping, TimedChange},
    records::kind,
};
use crate::{
    bytes::{Bytes, Parsed},
    command_line,
    tracepoint::syscalls::Existing,
};
use foldhash::HashSet;
use tracehost_recorder::{site::Roles, stream::purpose};

/// What the kernel counted of an event, and what its samples add up to.
pub(super) struct Total {
    pub id: u64,
    pub counted: u64,
    pub sampled: u64,
}

pub(super) struct ProbeSite {
    pub number: u32,
    pub roles: Roles,
    pub name: String,
}

#[derive(Default)]
pub(super) struct Facts {
    /// The binaries with no build id that the recorder held open.
    pub held_files: HashSet<String>,
    pub was_denied_memory: bool,
    /// Whether each chain that did not reach a root is marked already.
    pub are_chains_checked: bool,
    pub totals: Vec<Total>,
    /// By event id, for those that are not there for their samples.
    pub purposes: Vec<(u64, Purpose)>,
    pub probe_sites: Vec<ProbeSite>,
    /// The nanoseconds of one hit.
    pub probe_cost: u64,
    pub descriptors: Vec<Existing>,
}

impl Facts {
    /// Takes in one record. One that is about a process goes to `changes`, with its time.
    pub fn add(&mut self, record_kind: u32, mut body: Bytes, changes: &mut Vec<TimedChange>) -> Parsed {
        match record_kind {
            kind::COMMAND_LINE => {
                let pid = body.u64()? as i32;
                let time = body.u64()?;
                changes.push(TimedChange {
                    time,
                    change: Change::CommandLine { pid, text: command_line::quoted(body.rest) },
                });
            }
            kind::JIT_DUMP => {
                let pid = body.u64()? as i32;
                let time = body.u64()?;
                let mapping = Mapping { pid, path: body.c_string().into_owned(), ..Mapping::default() };
                changes.push(TimedChange { time, change: Change::Map(mapping) });
            }
            kind::HELD_FILE => {
                self.held_files.insert(body.c_string().into_owned());
            }
            kind::EVENT_TOTAL => {
                self.totals.push(Total { id: body.u64()?, counted: body.u64()?, sampled: body.u64()? })
            }
            kind::MEMORY_DENIED => self.was_denied_memory = true,
            kind::CHAINS_CHECKED => self.are_chains_checked = true,
            kind::EVENT_PURPOSE => {
                let id = body.u64()?;
                let purpose = match body.u64()? {
                    purpose::TRACE => Purpose::Trace,
                    purpose::CALL_STACKS => Purpose::CallStacks,
                    _ => return None,
                };
                self.purposes.push((id, purpose));
            }
            kind::PROBE_SITE => {
                let number = body.u32()?;
                self.probe_sites.push(ProbeSite { number, roles: Roles(body.u32()?), name: body.c_string().into() });
            }
            kind::PROBE_COST => self.probe_cost = body.u64()?,
            kind::DESCRIPTOR => {
                let pid = body.i32()?;
                self.descriptors.push(Existing { pid, descriptor: body.i32()?, name: body.c_string().into() });
            }
            _ => return None,
        }
        Some(())
    }
}
