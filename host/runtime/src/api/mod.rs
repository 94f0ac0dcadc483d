//! The host's side of the plugin API, one file for each WIT interface.
//!
//! A function fails in one of two ways. `Ok(Err(_))` is an answer that the plugin may handle. `Err(_)` stops the
//! plugin, and is for what no well-behaved one does: passing a limit, or reaching for what it was not granted.

mod backlog;
mod capture;
mod code;
mod context;
mod exporting;
mod output;
mod printed;
mod processor_trace;
mod profile;
mod rows;
mod runs;
mod sql;
mod target;
mod timeline;
mod view;
mod wasi;

use crate::{
    Acting, Arguments, Decoding, Exporting, Interrupts, Plugin, Role, Ui,
    limits::{Limits, MAX_RESOURCES},
};
use std::{collections::HashSet, sync::Arc};
use tracehost_manifest::{Manifest, guard::Guard};
use tracehost_model::text;
use wasmtime::{
    Result,
    component::{Component, HasSelf, Linker, Resource, ResourceTable},
    format_err,
};

mod bindings {
    include!(concat!(env!("OUT_DIR"), "/wit.rs"));
    with_wit!(
        wasmtime::component::bindgen,
        world: "imports",
        imports: { default: trappable },
        with: {
            "tracehost:plugin/target.invocation": super::target::Invocation,
            "tracehost:plugin/target.process": super::target::Running,
            "tracehost:plugin/view.request": tracehost_view::Request,
            "tracehost:plugin/view.view": super::view::SharedView,
            "tracehost:plugin/view.cursor": tracehost_view::Cursor,
            "tracehost:plugin/view.flow-reader": tracehost_view::FlowReader,
            "tracehost:plugin/sql.database": tracehost_sql::Database,
            "tracehost:plugin/sql.results": tracehost_sql::Results,
            "tracehost:plugin/sql.table-reader": super::sql::TableReader,
            "tracehost:plugin/profile.stacks": tracehost_view::OpenStacks,
            "tracehost:plugin/profile.cursor": tracehost_view::WholeCursor,
            "tracehost:plugin/timeline.run-reader": tracehost_view::RunReader,
            "tracehost:plugin/timeline.slice-reader": tracehost_view::SliceReader,
            "tracehost:plugin/timeline.counter-reader": tracehost_view::CounterReader,
            "tracehost:plugin/timeline.event-reader": tracehost_view::EventReader,
            "tracehost:plugin/timeline.wait-reader": tracehost_view::WaitReader,
            "tracehost:plugin/timeline.log-reader": tracehost_view::LogReader,
            "tracehost:plugin/output.file": super::output::OpenFile,
            "tracehost:plugin/output.scratch": super::output::Scratch,
        },
    );
}

pub(crate) mod records {
    use super::wit;
    tracehost_view::define_records!();
}

use bindings::tracehost::plugin as wit;
pub use wit::context::Check;
pub(crate) use wit::context::Failure as WitFailure;

/// What a function that may fail gives the plugin.
type Answer<T> = Result<std::result::Result<T, String>>;

/// How many bytes one call reads or hands over at most.
const MAX_READ: u32 = 16 << 20;

/// The user has stopped a plugin.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

/// All that an instance can reach.
pub(crate) struct State {
    pub role: Role,
    /// What `context.setting` answers, beside what it always does.
    pub settings: Vec<(&'static str, String)>,
    arguments: Arguments,
    pub limits: Limits,
    pub backlog: backlog::Backlog,
    pub hints: Vec<String>,
    manifest: Arc<Manifest>,
    guard: Guard,
    /// The component, for its assets. It may be empty if there are none.
    component: Arc<[u8]>,
    pub ui: Arc<dyn Ui>,
    interrupts: Interrupts,
    /// How many interrupts there had been when this step began.
    interrupts_seen: u32,
    /// Whether the user has just typed at the prompt, so that Ctrl-C means their query and not the plugin.
    may_cancel_query: bool,
    table: ResourceTable,
    open_readers: usize,
    /// What it said as it panicked.
    pub panic: Option<String>,
    /// Whether it has said that its next failure is that of a gate which could not tell.
    pub is_inconclusive: bool,
    target: target::Used,
    /// What the host has already copied for it, by name.
    copied: HashSet<String>,
    /// The source files that the instructions it was given name.
    listed_files: HashSet<String>,
    printed: printed::Printed,
}

pub(crate) fn link(linker: &mut Linker<State>, component: &Component) -> Result<()> {
    bindings::Imports::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    output::link_writing(linker)?;
    wasi::link(linker, component)
}

/// A plugin's message, cut to a length that a person would read.
pub(crate) fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(16 << 10)]
}

fn answer<T, E: std::fmt::Display>(result: std::result::Result<T, E>) -> Answer<T> {
    Ok(result.map_err(|error| error.to_string()))
}

fn not_granted(interface: &str) -> wasmtime::Error {
    format_err!("it called `{interface}`, which it may not use in this role")
}

impl State {
    pub fn new(plugin: Plugin, arguments: Arguments, role: Role, ui: Arc<dyn Ui>, interrupts: Interrupts) -> Self {
        let mut limits = Limits::new(role.rows());
        if let Role::Acting(acting) = &role
            && let Some(max_wait) = acting.device.max_wait()
        {
            limits.max_wait = max_wait;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);
        let given = |option: &str| {
            if !arguments.given.iter().any(|name| name == option) {
                return Vec::new();
            }
            Vec::from_iter(arguments.values[option].as_str().map(String::from))
        };
        Self {
            guard: Guard::new(&plugin.manifest, given),
            role,
            settings: Vec::new(),
            arguments,
            limits,
            backlog: backlog::Backlog::default(),
            hints: Vec::new(),
            manifest: plugin.manifest,
            component: plugin.bytes,
            ui,
            interrupts,
            interrupts_seen: 0,
            may_cancel_query: false,
            table,
            open_readers: 0,
            panic: None,
            is_inconclusive: false,
            target: target::Used::default(),
            copied: HashSet::new(),
            listed_files: HashSet::new(),
            printed: printed::Printed::default(),
        }
    }

    /// The first interrupt only asks for the recording to end, so it does not stop a step that `ends_recording`.
    pub fn start_step(&mut self, ends_recording: bool) {
        self.limits.start_step();
        self.interrupts_seen = self.interrupts.count().max(ends_recording.into());
    }

    /// Whether a Ctrl-C waits to cancel a query.
    fn has_pending_ctrl_c(&self) -> bool {
        self.may_cancel_query && self.interrupts.count() > self.interrupts_seen && self.interrupts.was_ctrl_c()
    }

    pub fn check_interrupt(&self) -> Result<()> {
        if self.interrupts.count() > self.interrupts_seen && !self.has_pending_ctrl_c() {
            return Err(Interrupted.into());
        }
        Ok(())
    }

    /// A plugin's message for the user. That of one which reads recordings may quote any name, so it is one line.
    pub fn message_text(&self, message: &str) -> String {
        match self.role {
            Role::Acting(_) => shortened(message).into(),
            _ => text::one_line(shortened(message).trim_end()),
        }
    }

    /// What it was given to act on a target. `interface` is the one that needs it.
    fn acting(&self, interface: &str) -> Result<&Acting> {
        match &self.role {
            Role::Acting(acting) => Ok(acting),
            _ => Err(not_granted(interface)),
        }
    }

    fn decoding(&self) -> Result<&Decoding> {
        match &self.role {
            Role::Decoding(decoding) => Ok(decoding),
            _ => Err(not_granted("rows")),
        }
    }

    fn exporting(&mut self, interface: &str) -> Result<&mut Exporting> {
        match &mut self.role {
            Role::Exporting(exporting) => Ok(exporting),
            _ => Err(not_granted(interface)),
        }
    }

    fn release<T: 'static>(&mut self, resource: Resource<T>) -> Result<()> {
        self.table.delete(resource)?;
        Ok(())
    }
}
