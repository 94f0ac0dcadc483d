//! Tracing the kernel's functions: its two function tracers, kprobes, and stacks.

use crate::tracefs::Buffer;
use tracehost_sdk::{Error, Result, recorder::script, target};

/// The system of the kprobes that a run adds.
pub const PROBE_SYSTEM: &str = "tracehost";
/// Opening `kprobe_events` without appending would remove everyone's probes.
const ADD_PROBE: &str = r#"echo "$2" >>"$1/kprobe_events""#;
/// A probe is busy for a moment after its buffer's last reader has been killed.
const REMOVE_PROBE: &str = r#"for _ in 1 2 3; do
    [ -d "$1/events/$2" ] || exit 0
    echo "-:$2" >>"$1/kprobe_events" || sleep 1
    done; [ ! -d "$1/events/$2" ]"#;

#[derive(serde::Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
pub struct Functions {
    function_graph: Vec<String>,
    max_depth: Option<u64>,
    function: Vec<String>,
    kprobe: Vec<String>,
    stacktrace: bool,
}

/// The event's name, and the line for `kprobe_events`, from `[p|r[:[GROUP/]NAME]] FUNCTION[%return] [ARGUMENT]...`.
fn parse_probe(spec: &str) -> Option<(String, String)> {
    let mut words: Vec<&str> = spec.split_whitespace().collect();
    let (kind, name) = words.first()?.split_once(':').unwrap_or((words[0], ""));
    let has_head = matches!(kind.trim_end_matches(|c: char| c.is_ascii_digit()), "p" | "r");
    let mut kind = if has_head { kind } else { "p" };
    let name = if has_head { name.rsplit('/').next()? } else { "" };
    if has_head {
        words.remove(0);
    }
    if let Some(function) = words.first()?.strip_suffix("%return") {
        kind = "r";
        words[0] = function;
    }
    let own_name = words[0].replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let suffix = if kind == "p" { "" } else { "__return" };
    let name = if name.is_empty() { format!("{own_name}{suffix}") } else { name.into() };
    // Some shells' echo obeys backslashes.
    let is_plain = !spec.contains('\\') && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_plain.then(|| (format!("{PROBE_SYSTEM}/{name}"), format!("{kind}:{PROBE_SYSTEM}/{name} {}", words.join(" "))))
}

/// What one of the kernel's lists of functions or processes holds, as it can be written back.
fn as_written(listing: &str) -> String {
    let entries = listing.lines().filter(|line| !line.starts_with('#') && *line != "no pid");
    Vec::from_iter(entries.filter_map(|line| line.split(' ').next())).join(" ")
}

impl Functions {
    pub fn check(&self) -> Result {
        // A colon would make it a command to the kernel, such as one that stops tracing. `:mod:` only picks a module.
        let is_odd = |glob: &&String| glob.is_empty() || glob.replace(":mod:", "").contains([':', '!', ' ', '\n']);
        let problem = if self.max_depth.is_some() && self.function_graph.is_empty() {
            "--max-depth needs --function-graph".into()
        } else if let Some(glob) = self.function_graph.iter().chain(&self.function).find(is_odd) {
            format!("`{glob}` is not a kernel function's name, or a pattern such as 'vfs_*'")
        } else if let Some(spec) = self.kprobe.iter().find(|spec| parse_probe(spec).is_none()) {
            format!("`{spec}` is not a kprobe: write FUNCTION, FUNCTION%return or 'p:NAME FUNCTION ARGUMENTS'")
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem))
    }

    /// The kernel's name for the tracer that is wanted.
    pub fn tracer(&self) -> &'static str {
        match (self.function_graph.is_empty(), self.function.is_empty()) {
            (false, _) => "function_graph",
            (_, false) => "function",
            _ => "nop",
        }
    }

    /// Whether they record anything by themselves.
    pub fn records(&self) -> bool {
        self.tracer() != "nop" || !self.kprobe.is_empty()
    }

    /// Before Linux 6.10 only the top-level buffer has the graph tracer.
    pub fn needs_top(&self) -> bool {
        !self.function_graph.is_empty()
    }

    /// The tracers' own events that the trace will hold.
    pub fn own_events(&self) -> Vec<&'static str> {
        let mut events = match self.tracer() {
            "function_graph" => vec!["ftrace/funcgraph_entry", "ftrace/funcgraph_exit"],
            "function" => vec!["ftrace/function"],
            _ => Vec::new(),
        };
        if self.stacktrace {
            events.push("ftrace/kernel_stack");
        }
        events
    }

    /// Adds the kprobes until the run ends, and gives their events.
    pub fn add_probes(&self, mount: &str) -> Result<Vec<String>> {
        if (self.records() || self.stacktrace) && target::property("root").is_none() {
            return Err("--function-graph, --function, --kprobe and --stacktrace need root".into());
        }
        let mut events = Vec::new();
        for (event, line) in self.kprobe.iter().filter_map(|spec| parse_probe(spec)) {
            if events.contains(&event) {
                return Err(Error::Usage(format!("two kprobes are named {event}: name one, as in 'p:NAME FUNCTION'")));
            }
            target::on_restore(&script(REMOVE_PROBE, &[mount, &event]))?;
            if target::run(&script(ADD_PROBE, &[mount, &line])).is_err() {
                let log = target::read_text(&format!("{mount}/error_log"))?.unwrap_or_default();
                let cause = log.lines().rev().find_map(|line| line.split_once("trace_kprobe: error: ")).map_or(
                    "the function must be in /proc/kallsyms, and the kernel built with CONFIG_KPROBE_EVENTS",
                    |(_, cause)| cause,
                );
                return Err(format!("the kernel refuses the kprobe `{line}`: {cause}").into());
            }
            events.push(event);
        }
        Ok(events)
    }

    /// Sets the tracer up, while tracing is off. It is chosen last, and so is the first to be undone.
    pub fn configure(&self, buffer: &Buffer, is_text: bool) -> Result {
        let tracer = self.tracer();
        if self.stacktrace {
            change(buffer, "options/stacktrace", "1")?;
        }
        if tracer == "nop" {
            return Ok(());
        }
        let offered = buffer.read(&["available_tracers"])?;
        if !offered.values().any(|names| names.split(' ').any(|name| name == tracer)) {
            return Err(format!(
                "this kernel has no {tracer} tracer: it needs CONFIG_{}_TRACER",
                tracer.to_uppercase()
            )
            .into());
        }
        let (list, globs) = match tracer {
            "function" => ("set_ftrace_filter", self.function.join(" ")),
            _ => ("set_graph_function", self.function_graph.join(" ")),
        };
        change(buffer, list, &globs).map_err(|_| {
            format!("`{globs}` names no kernel function that can be traced; tracefs lists them in available_filter_functions")
        })?;
        if tracer == "function" && self.stacktrace {
            change(buffer, "options/func_stack_trace", "1")?;
        }
        if tracer == "function_graph" {
            change(buffer, "set_ftrace_filter", "")?;
            change(buffer, "max_graph_depth", &self.max_depth.unwrap_or(0).to_string())?;
        }
        if tracer == "function_graph" && is_text {
            for option in ["options/funcgraph-abstime", "options/funcgraph-proc", "options/funcgraph-tail"] {
                change(buffer, option, "1")?;
            }
        }
        change(buffer, "current_tracer", tracer)
    }

    /// Limits the function tracer to a process and all that it starts.
    pub fn follow(&self, buffer: &Buffer, pid: &str) -> Result {
        // Without that option, which came with Linux 4.12, the command's children would be missed.
        if self.tracer() != "nop" && !buffer.read(&["options/function-fork"])?.is_empty() {
            change(buffer, "options/function-fork", "1")?;
            change(buffer, "set_ftrace_pid", pid)?;
        }
        Ok(())
    }
}

fn change(buffer: &Buffer, file: &str, value: &str) -> Result {
    let original = buffer.read(&[file])?.remove(file).ok_or(format!("this kernel's tracefs has no {file}"))?;
    if as_written(&original) == value { Ok(()) } else { buffer.set(file, &as_written(&original), value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kprobe_may_be_written_in_each_usual_way() {
        for (spec, line) in [
            ("vfs_read", Some("p:tracehost/vfs_read vfs_read")),
            ("vfs_read%return $retval", Some("r:tracehost/vfs_read__return vfs_read $retval")),
            ("p:mine/open do_open+4 fd=%di", Some("p:tracehost/open do_open+4 fd=%di")),
            ("r8 ext4:ext4_sync", Some("r8:tracehost/ext4_ext4_sync__return ext4:ext4_sync")),
            ("vfs_read\n-:other/probe", Some("p:tracehost/vfs_read vfs_read -:other/probe")),
            ("vfs_read\\n-:other/probe", None),
            ("p:name", None),
        ] {
            assert_eq!(parse_probe(spec).map(|(_, line)| line).as_deref(), line, "{spec}");
        }
    }
}
