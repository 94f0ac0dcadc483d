//! The lists of processes and threads. Each is of the tasks that had those ids when it was taken.

use super::{arguments::CommandLine, clocks};
use tracehost_model::{Builder, Time};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{packet, process_tree, tree_process, tree_thread},
};

pub(super) struct ProcessTree {
    /// That of its packet, on the trace's own clock.
    time: Option<u64>,
    message: Box<[u8]>,
}

/// Whether a process is a child of Android's zygote that has not yet taken its app's name.
fn is_unnamed_app(program: &[u8], process: &Fields) -> bool {
    const INIT: i32 = 1;
    let is_inherited = matches!(program, b"zygote" | b"zygote64" | b"usap32" | b"usap64" | b"<pre-initialized>");
    is_inherited && process.get(tree_process::PPID).int32() > INIT
}

impl ProcessTree {
    pub fn of_packet(fields: &Fields) -> Self {
        Self {
            time: fields.find_value(packet::TIMESTAMP).map(Value::uint),
            message: fields.get(packet::PROCESS_TREE).bytes().into(),
        }
    }

    pub fn list(&self, clocks: &mut clocks::Conversions, builder: &mut Builder) {
        let time = self.time.map_or(Time::UNKNOWN, |time| clocks.convert(clocks::UNSTATED, time, builder));
        let tree = Fields::new(&self.message);
        for process in tree.every(process_tree::PROCESSES).map(Value::fields) {
            let pid = process.get(tree_process::PID).int32();
            let command = CommandLine::of(&process, tree_process::CMDLINE);
            builder.list_thread_at(time, Some(pid), pid, command.program());
            if !command.program().is_empty() && !is_unnamed_app(command.program(), &process) {
                let program = String::from_utf8_lossy(command.program());
                let command_line = crate::command_line::quoted(&command.joined());
                builder.list_process(pid, time.known().unwrap_or(Time::MAX), &program, &command_line);
            }
        }
        for thread in tree.every(process_tree::THREADS).map(Value::fields) {
            let pid = thread.find_value(tree_thread::TGID).map(Value::int32);
            let name = thread.get(tree_thread::NAME).bytes();
            builder.list_thread_at(time, pid, thread.get(tree_thread::TID).int32(), name);
        }
    }
}
