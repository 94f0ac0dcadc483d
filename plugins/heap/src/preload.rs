//! Recording a command on Linux: the library is preloaded into it, and the agent reads what that writes.

use crate::Options;
use tracehost_sdk::{
    Error, Result, capture, context,
    recorder::{Readiness, Recorder, Scope, describe_status, script},
    target,
};

const ARTIFACT: &str = "heap.data";
/// Where to try when the run's own folder will not do. Those that a reboot empties come first.
const OTHER_FOLDERS: [&str; 5] = ["/dev/shm", "/run", "/dev", "/var/tmp", "/tmp"];
/// The agent's socket lies beside the library, and a socket's path has at most 107 bytes.
const MAX_PATH: usize = 100;
const COPY: &str = r#"mkdir -m 755 "$2" && cat "$1" >"$2/heap.so" && chmod 755 "$2/heap.so""#;
const REMOVE: &str = r#"rm -f "$1/heap.so" "$1/heap.so.socket"; [ ! -d "$1" ] || rmdir "$1""#;
const FIND: &str = r#"case $1 in */*) echo "$1" ;; *) IFS=:; for f in $PATH; do
    [ -f "${f:-.}/$1" ] && [ -x "${f:-.}/$1" ] && echo "${f:-.}/$1" && break; done ;; esac"#;

pub struct Preload {
    agent: String,
    library: String,
    flags: Vec<String>,
    recorder: Option<Recorder>,
}

fn succeeds<S: AsRef<str>>(argv: &[S]) -> Result<bool> {
    Ok(target::invocation(argv).run()?.status == 0)
}

/// The asset that a program can load. It is an error if it would load none.
fn library_for(agent: &str, program: &str) -> Result<&'static str> {
    let path = target::run(&script(FIND, &[program]))?;
    let answer = target::run(&[agent, "loading", path.trim_end_matches('\n')])?;
    let [machine, kind, file] = answer.trim_end().splitn(3, ' ').collect::<Vec<_>>()[..] else {
        return Err(format!("the agent cannot tell how `{program}` is linked: {answer}").into());
    };
    let refuse = |cause: &str| Err(format!("the allocations of {file} cannot be recorded: {cause}").into());
    let own_machine = target::property("arch").unwrap_or_default();
    match (kind, if machine == "unknown" { &own_machine } else { machine }) {
        ("static", _) => refuse(
            "it is statically linked, so it loads no library. Link it dynamically, or for a Go program, read its own \
             heap profile with -i. `perf -e page-faults` shows where any program first touches memory",
        ),
        ("privileged", _) => refuse(
            "it is setuid or setgid, or has capabilities, so the loader ignores LD_PRELOAD. Run it as its owner, or run \
             a copy that has no privileges",
        ),
        (_, "x86_64") => Ok("x86-64"),
        (_, "aarch64") => Ok("aarch64"),
        (_, "armv7" | "armv7l" | "armv8l") => Ok("armv7"),
        _ => refuse("the heap library is built only for x86-64, AArch64 and ARMv7"),
    }
}

/// `LD_PRELOAD` cannot quote a space or a colon, and the loader expands what follows a dollar sign.
fn can_be_preloaded(path: &str) -> bool {
    path.len() <= MAX_PATH && !path.contains([' ', ':', '$'])
}

/// Gives the path of the library.
fn install(agent: &str, asset: &str) -> Result<String> {
    let pushed = target::push_asset(asset)?;
    if can_be_preloaded(&pushed) && succeeds(&[agent, "loadable", &pushed])? {
        return Ok(pushed);
    }
    let run = pushed.rsplit('/').find(|name| name.starts_with("tracehost-")).unwrap_or("tracehost");
    for parent in OTHER_FOLDERS {
        let folder = format!("{parent}/{run}-heap");
        target::on_restore(&script(REMOVE, &[&folder]))?;
        let copy = format!("{folder}/heap.so");
        if succeeds(&script(COPY, &[&pushed, &folder]))? && succeeds(&[agent, "loadable", &copy])? {
            return Ok(copy);
        }
    }
    Err(format!("the heap library can be loaded neither from {pushed} nor from {}", OTHER_FOLDERS.join(", ")).into())
}

impl Preload {
    pub fn prepare(options: &Options) -> Result<Self> {
        let program = context::setting("command-program").ok_or_else(|| {
            Error::Usage("heap needs a command after `--`, since its library is loaded as a program starts".into())
        })?;
        let agent = target::push_agent()?;
        let asset = library_for(&agent, &program)?;
        if let Some(baseline) = context::setting("baseline-program")
            && library_for(&agent, &baseline)? != asset
        {
            return Err(format!("`{program}` and its baseline `{baseline}` are for different processors").into());
        }
        let library = install(&agent, asset)?;
        target::prepend_to_variable("LD_PRELOAD", &library, ":");
        let mut flags = Vec::new();
        if let Some(interval) = if options.exact { Some(0) } else { options.interval } {
            flags.extend(["--interval".into(), interval.to_string()]);
        }
        if options.mmap {
            flags.push("--mmap".into());
        }
        capture::unwind_stacks(ARTIFACT, false)?;
        capture::declare(ARTIFACT, "heap", Some("monotonic"))?;
        Ok(Self { agent, library, flags, recorder: None })
    }

    pub fn start(&mut self) -> Result {
        let pid = context::setting("command-pid").ok_or("there is no command")?;
        let mut argv = vec![self.agent.clone(), "heap".into(), self.library.clone(), pid.clone()];
        argv.extend_from_slice(&self.flags);
        let started = Recorder::start(&argv, &Readiness::Streaming(ARTIFACT), &Scope::Processes(pid))?;
        let explain = |status, log| format!("the heap recorder {}: {log}", describe_status(status));
        self.recorder = Some(started.map_err(|gave_up| explain(gave_up.status, gave_up.log))?);
        Ok(())
    }

    pub fn stop(&mut self) -> Result {
        let Some(recorder) = &self.recorder else { return Ok(()) };
        recorder.stop()?;
        for warning in recorder.log().lines().filter_map(|line| line.strip_prefix("warning: ")) {
            context::warn(warning);
        }
        Ok(())
    }
}
