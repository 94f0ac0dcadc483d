//! A target for the length of one run.

use crate::{
    Error, Output, Process, Restored, Result, STEP_LIMIT, Sink, Spec, Transport, join,
    journal::{Entry, Journal},
    local,
    process::lock,
    quote,
    root::Root,
    shell::{script, unique_word},
    supervisor::Supervisor,
};
use std::{
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

pub(crate) const PROCESSES: &str = include_str!("scripts/processes.sh");
/// How long to wait for a target whose connection broke.
const RECONNECT_LIMIT: Duration = Duration::from_secs(10);

/// What a target says of itself.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// Changes with each boot.
    pub boot_id: String,
    /// As `uname -m`.
    pub arch: String,
    /// As `uname -r`.
    pub kernel: String,
    /// Its host name.
    pub host: String,
    /// Its SDK level, if it is Android.
    pub android: Option<String>,
    pub(crate) is_root: bool,
    temp: String,
}

/// A program that was started on the target.
pub struct Spawned {
    /// Its output and its end.
    pub process: Process,
    pid_file: String,
}

/// The user's command, stopped just before `exec`.
pub struct Held {
    /// Its process id.
    pub pid: u32,
    /// The command.
    pub spawned: Spawned,
}

/// A connected target.
pub struct Device {
    /// What it says of itself.
    pub facts: Facts,
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) root: Mutex<Root>,
    pub(crate) journal: Mutex<Option<Journal>>,
    pub(crate) supervisors: Mutex<Vec<Supervisor>>,
    pub(crate) workspace: String,
    run: String,
    counter: AtomicU32,
    is_lost: AtomicBool,
    has_spawned: AtomicBool,
}

fn probe(transport: &dyn Transport, limit: Duration) -> Result<Facts> {
    let own_temp =
        if transport.spec() == Spec::Local { std::env::temp_dir().to_string_lossy().into() } else { String::new() };
    let process =
        Process::start(transport.shell(&script(&[include_str!("scripts/probe.sh")], [own_temp]))?, None, None, false).0;
    let text = process.finish(limit, "looking at the target")?.checked(|| "run a shell".into())?.text();
    let get = |key: &str| {
        text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default().trim().to_string()
    };
    if get("boot").is_empty() || get("temp").is_empty() {
        return Err(Error::Refused("it needs Linux's /proc, and a writable /data/local/tmp or /tmp".into()));
    }
    let android = Some(get("android")).filter(|level| !level.is_empty());
    Ok(Facts {
        boot_id: get("boot"),
        arch: get("arch"),
        kernel: get("kernel"),
        host: get("host"),
        android,
        is_root: get("uid") == "0",
        temp: get("temp"),
    })
}

impl Device {
    /// Connects, and changes nothing.
    pub fn connect(spec: &Spec) -> Result<Self> {
        Self::over(spec.connect()?)
    }

    /// The same, over a transport that is already open.
    pub fn over(transport: Box<dyn Transport>) -> Result<Self> {
        let (facts, run) = (probe(&*transport, STEP_LIMIT)?, unique_word());
        let root = Mutex::new(if facts.is_root { Root::Direct } else { Root::NotAsked });
        let workspace = format!("{}/tracehost-{run}", facts.temp.trim_end_matches('/'));
        let (journal, supervisors, counter, is_lost, has_spawned) = Default::default();
        Ok(Self { facts, transport, root, journal, supervisors, workspace, run, counter, is_lost, has_spawned })
    }

    /// Which target this is.
    pub fn spec(&self) -> Spec {
        self.transport.spec()
    }

    /// Takes the target for a run: undoes what dead runs left on it, and starts this run's journal in `journals`.
    /// If this run dies, its recordings are brought to `capture`.
    pub fn begin(&self, journals: &Path, capture: Option<PathBuf>) -> Result<Restored> {
        let name = self.spec().to_string();
        let mut orphans = Journal::orphans(journals)?;
        orphans.retain(|journal| journal.header.target == name || journal.header.boot_id == self.facts.boot_id);
        let dead: Vec<String> = orphans.iter().map(|journal| journal.header.run.clone()).collect();
        self.start_journal(journals, capture)?;
        // Runs on this machine share it until one of them changes a setting.
        if let Err(error) = self.supervise(self.spec() != Spec::Local, &dead) {
            if matches!(error, Error::Refused(_)) {
                lock(&self.journal).take().map(Journal::remove).transpose()?;
            }
            return Err(error);
        }
        let mut restored = Restored::default();
        orphans.into_iter().try_for_each(|orphan| self.adopt(orphan, &mut restored))?;
        Ok(restored)
    }

    /// Like [`Device::begin`], but beside any other run, and without restoring what dead runs left.
    pub fn visit(&self, journals: &Path) -> Result<()> {
        self.start_journal(journals, None)?;
        self.supervise(false, &[])
    }

    fn start_journal(&self, journals: &Path, capture: Option<PathBuf>) -> Result<()> {
        let (name, boot_id) = (self.spec().to_string(), self.facts.boot_id.clone());
        let journal = Journal::create(journals, name, boot_id, self.run.clone(), self.workspace.clone(), capture)?;
        *lock(&self.journal) = Some(journal);
        Ok(())
    }

    pub(crate) fn supervise(&self, exclusive: bool, dead: &[String]) -> Result<()> {
        let is_local = self.spec() == Spec::Local;
        let lease = if exclusive {
            format!("{}/tracehost.lease", if is_local { "/tmp" } else { &self.facts.temp })
        } else {
            String::new()
        };
        let (heartbeat, dead) = (if is_local { "" } else { "heartbeat" }, format!("{} {}", self.run, dead.join(" ")));
        let arguments = [&self.workspace, &lease, &self.facts.boot_id, &self.run, heartbeat, &dead];
        let channel = self.shell(&script(&[PROCESSES, include_str!("scripts/supervise.sh")], arguments))?;
        let busy = || {
            Error::Refused(format!("another tracehost run is using it; wait for that one to end (it holds {lease})"))
        };
        lock(&self.supervisors).push(Supervisor::start(channel, !is_local)?.ok_or_else(busy)?);
        Ok(())
    }

    /// Whether the connection that the run began with still stands.
    pub fn is_alive(&self) -> bool {
        lock(&self.supervisors).iter_mut().all(Supervisor::is_alive)
    }

    /// After the connection broke, waits a little for the target. If it is not back, unrebooted, every later step
    /// fails at once.
    pub fn reconnect(&self) -> bool {
        lock(&self.supervisors).clear();
        self.transport.reset();
        let start = Instant::now();
        let facts = loop {
            match probe(&*self.transport, RECONNECT_LIMIT) {
                Err(_) if start.elapsed() < RECONNECT_LIMIT => std::thread::sleep(Duration::from_millis(500)),
                facts => break facts,
            }
        };
        let is_back = facts.is_ok_and(|facts| facts.boot_id == self.facts.boot_id)
            && self.supervise(self.spec() != Spec::Local, &[]).is_ok();
        self.is_lost.store(!is_back, Ordering::Relaxed);
        is_back
    }

    /// False once the connection has broken and the target has not come back.
    pub fn is_reachable(&self) -> bool {
        self.check_link().is_ok()
    }

    pub(crate) fn check_link(&self) -> Result<()> {
        if self.is_lost.load(Ordering::Relaxed) { Err(Error::Link("the connection was lost".into())) } else { Ok(()) }
    }

    fn shell(&self, script: &str) -> Result<crate::Channel> {
        self.check_link()?;
        let wrapped = match self.spec() {
            Spec::Local => format!("PATH=$PATH:{}/bin\n{script}", quote(&self.workspace)),
            _ => lock(&self.root).wrap(script),
        };
        self.transport.shell(&wrapped)
    }

    /// Runs a script of the host's own to its end.
    pub fn script(&self, script: &str, what: &str) -> Result<Output> {
        let _span = tracing::trace_span!("script", what).entered();
        Process::start(self.shell(script)?, None, None, false).0.finish(STEP_LIMIT, what)
    }

    /// A new name in one of the workspace's folders.
    pub(crate) fn fresh_path(&self, folder: &str) -> String {
        format!("{}/{folder}/{}", self.workspace, self.counter.fetch_add(1, Ordering::Relaxed))
    }

    /// The pid file for a process that will outlast the call that starts it.
    fn enrol(&self) -> String {
        self.has_spawned.store(true, Ordering::Relaxed);
        self.fresh_path("pids")
    }

    pub(crate) fn has_spawned(&self) -> bool {
        self.has_spawned.load(Ordering::Relaxed)
    }

    /// Runs a program to its end.
    pub fn run(&self, argv: &[String], limit: Duration, stdout: Option<Sink>) -> Result<Output> {
        let pid_file = self.fresh_path("pids");
        // What a program that has ended left running, such as a daemon, it meant to.
        let body = "f=$1; shift; enrol \"$f\"; (exec \"$@\") </dev/null; s=$?; : >\"$f\"; exit $s";
        let channel = self.shell(&script(&[PROCESSES, body], [&pid_file].into_iter().chain(argv)))?;
        Process::start(channel, stdout, None, false).0.finish(limit, &format!("`{}`", join(argv)))
    }

    /// Starts a program. It ignores a hang-up, so that the supervisor can end it gently instead.
    pub fn spawn(&self, argv: &[String], stdout: Option<Sink>) -> Result<Spawned> {
        let pid_file = self.enrol();
        let body = "enrol \"$1\"; shift; trap '' HUP PIPE; exec \"$@\" </dev/null";
        let channel = self.shell(&script(&[PROCESSES, body], [&pid_file].into_iter().chain(argv)))?;
        Ok(Spawned { process: Process::start(channel, stdout, None, true).0, pid_file })
    }

    /// Starts the user's command, without root, and stops it just before `exec`. On this machine it shares the
    /// terminal. With `divert`, what it prints goes to standard error.
    pub fn hold(&self, argv: &[String], divert: bool) -> Result<Held> {
        let (pid_file, is_local) = (self.enrol(), self.spec() == Spec::Local);
        let body = if is_local {
            "enrol \"$1\" shared; shift; kill -s STOP $$; exec \"$@\""
        } else {
            "enrol \"$1\"; shift; kill -s STOP $$; exec \"$@\" </dev/null"
        };
        let text = script(&[PROCESSES, body], [&pid_file].into_iter().chain(argv));
        let channel = if is_local {
            let stdout = if divert { std::io::stderr().into() } else { std::process::Stdio::inherit() };
            local::channel(std::process::Command::new("/bin/sh").args(["-c", &text]).stdout(stdout).spawn()?)
        } else {
            self.transport.shell(&text)?
        };
        let stdout: Sink = if divert { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        let process = Process::start(channel, Some(stdout), Some(Box::new(std::io::stderr())), true).0;
        let wait = "until alive \"$1\" && [ \"$state\" = T ]; do pause 400 || exit; done; echo \"$pid\"";
        let pid = self.script(&script(&[PROCESSES, wait], [&pid_file]), "starting the command")?.text().parse();
        Ok(Held {
            pid: pid.map_err(|_| Error::Refused("the command did not start".into()))?,
            spawned: Spawned { process, pid_file },
        })
    }

    /// Sends a signal, by name, to that one process, unless it has ended.
    pub fn signal(&self, spawned: &Spawned, name: &str) -> Result<()> {
        let body = "until [ -s \"$1\" ]; do pause 100 || exit; done; ! alive \"$1\" || kill -s \"$2\" \"$pid\" || ! alive \"$1\"";
        if matches!(spawned.process.wait(Duration::ZERO), Ok(Some(_))) {
            return Ok(());
        }
        self.script(&script(&[PROCESSES, body], [&spawned.pid_file, name]), "sending a signal")?
            .checked(|| format!("send SIG{name}"))
            .map(drop)
    }

    /// Puts a program of this machine on the local target's PATH, under `name`.
    #[cfg(unix)]
    pub fn provide(&self, name: &str, program: &Path) -> Result<()> {
        Ok(std::os::unix::fs::symlink(program, format!("{}/bin/{name}", self.workspace))?)
    }

    /// Ends every process of the run, gently at first.
    pub fn stop_processes(&self) -> Result<()> {
        self.script(&script(&[PROCESSES, "stop_all \"$1\""], [&self.workspace]), "ending processes").map(drop)
    }

    /// The path of a program, given by path or by name.
    pub fn which(&self, program: &str) -> Result<Option<String>> {
        let search = "case $1 in */*) set -- \"$1\" ;; *) p=$1; set --; IFS=:; for d in $PATH /usr/sbin /sbin; do set -- \"$@\" \"$d/$p\"; done ;; esac
            for f; do [ -f \"$f\" ] && [ -x \"$f\" ] && echo \"$f\" && break; done";
        Ok(Some(self.script(&script(&[search], [program]), "looking for a program")?.text())
            .filter(|path| !path.is_empty()))
    }

    /// Writes an entry to the journal, and gives its position.
    pub(crate) fn journal(&self, entry: Entry) -> Result<usize> {
        if self.spec() == Spec::Local && lock(&self.supervisors).len() == 1 {
            self.supervise(true, &[])?;
        }
        Ok(lock(&self.journal).as_mut().ok_or_else(|| Error::Refused("the run is over".into()))?.add(entry)?)
    }

    /// Makes a change that is journalled first. A change that the target refuses needs no undoing.
    fn change(&self, undo: Entry, script: &str, doing: String) -> Result<()> {
        let position = self.journal(undo)?;
        let refusal = self.script(script, &doing)?.checked(|| doing).err();
        lock(&self.journal).iter_mut().filter(|_| refusal.is_some()).for_each(|journal| journal.mark_done(position));
        refusal.map_or(Ok(()), Err)
    }

    /// Writes a setting, to be written back as `original`, or else as it is now, when the run ends.
    pub fn set(&self, path: &str, value: &str, original: Option<&str>) -> Result<()> {
        let (write, doing) = (crate::files::write_script(path, value.as_bytes()), format!("write {path}"));
        if path.starts_with(&format!("{}/", self.workspace)) {
            return self.script(&write, &doing)?.checked(|| doing).map(drop);
        }
        let original = match original {
            Some(original) => original.into(),
            None => self.read(&[path])?.remove(0).ok_or_else(|| Error::Refused(format!("cannot read {path}")))?,
        };
        if original.len() > 16 << 10 {
            return Err(Error::Refused(format!("{path} is too large to be a setting that can be put back")));
        }
        // A file that is not there could not be put back by writing to it.
        self.change(
            Entry::Write { path: path.into(), hex: hex::encode(original) },
            &format!("[ -e {} ] && {write}", quote(path)),
            doing,
        )
    }

    /// Makes a folder, to be removed when the run ends.
    pub fn create_folder(&self, path: &str) -> Result<()> {
        if self.script(&join(["test", "-e", path]), "looking for a folder")?.status == 0 {
            return Err(Error::Refused(format!("{path} exists already")));
        }
        self.change(Entry::RemoveFolder { path: path.into() }, &join(["mkdir", path]), format!("create {path}"))
    }

    /// Journals a program to be run when the run ends.
    pub fn on_restore(&self, argv: Vec<String>) -> Result<()> {
        self.journal(Entry::Run { argv }).map(drop)
    }
}
