//! `target`, and the checks of the manifest's permissions.

use super::{Answer, MAX_READ, State, answer, wit::target as wit};
use crate::{ProbeScope, Progress, limits::Waiting};
use std::{collections::HashSet, io::Write, path::Path, sync::Arc, time::Duration};
use tracehost_base::Access;
use tracehost_manifest::PathUse;
use tracehost_manifest::{Asset, guard, section};
use tracehost_symbols::ProbeRequest;
use tracehost_target::{Addition, Conversation, Heard, STEP_LIMIT, Sink, Spawned, Spec, Target};
use wasmtime::{Result, bail, component::Resource};

const MAX_PROCESSES: usize = 2048;
/// The name by which a manifest allows tracehost's own recorder.
const AGENT: &str = "tracehost-agent";
/// The statuses of a process that ended well, by SIGINT or by SIGTERM.
const ORDERLY_ENDS: [i32; 3] = [0, 130, 143];
/// How many checked paths are remembered.
const MAX_CHECKED: usize = 16 << 10;

/// Returns the plugin's error, if that is what an [`Answer`] holds.
macro_rules! or_answer {
    ($answer:expr) => {
        match $answer {
            Ok(value) => value,
            Err(problem) => return Ok(Err(problem)),
        }
    };
}

pub struct Invocation {
    argv: Vec<String>,
    artifact: Option<String>,
    stdin: Option<Vec<u8>>,
}

pub struct Running {
    spawned: Arc<Spawned>,
    conversation: Option<Arc<Conversation>>,
}

/// What the plugin has done on the target.
#[derive(Default)]
pub(super) struct Used {
    has_asked_for_root: bool,
    /// Paths under /sys whose links have been checked, each for one use. Only the kernel can change those.
    checked: HashSet<(String, PathUse)>,
    /// How many programs it has given standard input.
    inputs: usize,
    /// Kept even if the plugin drops its handle: a process runs until the run ends.
    processes: Vec<Arc<Spawned>>,
    ending: Vec<Arc<Spawned>>,
    /// Those whose failure ends the recording.
    watched: Vec<Arc<Spawned>>,
    on_start: Vec<Vec<String>>,
    variables: Vec<Addition>,
}

/// The target, with the plugin's own privileges, for the length of one call.
struct Borrowed {
    device: Arc<dyn Target>,
    waiting: Waiting,
}

impl std::ops::Deref for Borrowed {
    type Target = dyn Target;

    fn deref(&self) -> &Self::Target {
        &*self.device
    }
}

impl State {
    pub fn has_ended(&self) -> bool {
        let has_failed = |spawned: &Arc<Spawned>| match spawned.process.wait(Duration::ZERO) {
            Ok(status) => status.is_some_and(|status| !ORDERLY_ENDS.contains(&status)),
            Err(_) => true,
        };
        self.target.ending.iter().any(|spawned| !matches!(spawned.process.wait(Duration::ZERO), Ok(None)))
            || self.target.watched.iter().any(has_failed)
    }

    pub fn has_ending_process(&self) -> bool {
        !self.target.ending.is_empty()
    }

    pub fn command_variables(&self) -> &[Addition] {
        &self.target.variables
    }

    /// Runs the programs that the plugin gave to `on-start`.
    pub fn run_on_start(&mut self) -> Result<()> {
        for argv in std::mem::take(&mut self.target.on_start) {
            self.device()?.run(&argv, STEP_LIMIT, None)?.checked(|| "start what is to be recorded".into())?;
        }
        Ok(())
    }

    fn device(&self) -> Result<Borrowed> {
        let shared = &self.acting("target")?.device;
        let device = if self.target.has_asked_for_root { shared.clone() } else { shared.without_root() };
        Ok(Borrowed { device, waiting: self.limits.waiting()? })
    }

    /// The same, for a call whose time follows the size of a file.
    fn device_for_transfer(&self) -> Result<Borrowed> {
        let mut device = self.device()?;
        device.waiting.is_transfer = true;
        Ok(device)
    }

    /// The same, to start a process.
    fn device_for_process(&self) -> Result<Borrowed> {
        if self.target.processes.len() >= MAX_PROCESSES {
            bail!("it started more than {MAX_PROCESSES} processes");
        }
        self.device()
    }

    fn keep(&mut self, spawned: Spawned, conversation: Option<Conversation>) -> Answer<Resource<Running>> {
        let spawned = Arc::new(spawned);
        self.target.processes.push(spawned.clone());
        Ok(Ok(self.table.push(Running { spawned, conversation: conversation.map(Arc::new) })?))
    }

    /// Checks paths as written, and again where their links lead.
    fn check_paths(&mut self, paths: &[String], path_use: PathUse) -> Answer<()> {
        for path in paths {
            self.guard.check_path(path, path_use)?;
        }
        let permissions = &self.manifest.permissions;
        let verb = path_use.name();
        let unchecked: Vec<String> =
            paths.iter().filter(|path| !self.target.checked.contains(&(path.to_string(), path_use))).cloned().collect();
        let device = self.device()?;
        let resolved = or_answer!(answer(device.resolve(&unchecked))?);
        for (path, real) in unchecked.iter().zip(&resolved).filter(|(_, real)| !self.guard.allows(real, path_use)) {
            let anchors = or_answer!(answer(device.resolve(&permissions.sysfs_anchors(path, path_use)))?);
            if !real.starts_with("/sys/") || !anchors.iter().any(|anchor| Path::new(real).starts_with(anchor)) {
                bail!("it tried to {verb} {path:?}, a link to {real:?}, which is not among its `{verb}` permissions");
            }
        }
        for (path, _) in unchecked.into_iter().zip(&resolved).filter(|(_, real)| real.starts_with("/sys/")) {
            if path.starts_with("/sys/") && self.target.checked.len() < MAX_CHECKED {
                self.target.checked.insert((path, path_use));
            }
        }
        Ok(Ok(()))
    }

    fn temporary(&mut self, name: &str, path: String) -> Answer<String> {
        self.limits.messages.spend(path.len() as u64)?;
        or_answer!(guard::check_file_name(name));
        self.guard.add_temporary(&path);
        Ok(Ok(path))
    }

    /// The checked command of an invocation, and where its output goes. `feed` is the script that runs its arguments
    /// with the file `$0` as their standard input.
    fn launch(&mut self, invocation: &Resource<Invocation>, feed: &str) -> Answer<(Vec<String>, Option<Sink>)> {
        let Invocation { argv, artifact, stdin } = self.table.get(invocation)?;
        self.guard.check_program(argv)?;
        self.ui.message("debug", &format!("{}: running {}", self.manifest.name, tracehost_target::join(argv)));
        let mut command = Vec::new();
        if let Some(bytes) = stdin {
            self.target.inputs += 1;
            let name = format!("{}.stdin{}", self.manifest.name, self.target.inputs);
            match self.device()?.push_data(&name, bytes) {
                Ok(path) => command = vec!["sh".into(), "-c".into(), feed.into(), path],
                Err(error) => return answer(Err(error)),
            }
        }
        command.extend_from_slice(argv);
        let sink = match artifact {
            Some(name) => self.capture()?.stream(&self.manifest.name, name).map(|file| Some(Box::new(file) as Sink)),
            None => Ok(None),
        };
        Ok(sink.map(|sink| (command, sink)))
    }

    fn pull_checked(&mut self, path: &str, to: &Path) -> Answer<()> {
        let device = self.device_for_transfer()?;
        let progress = Progress::show(&self.ui, "Pulling");
        let files = match device.walk(path) {
            Ok(Some(files)) => files,
            Ok(None) => {
                // Measuring may read the file, which only a recording is known to bear.
                if device.spec() != Spec::Local && path.starts_with(&device.staging("")) {
                    progress.expect(device.size(path).ok().flatten().unwrap_or(0));
                }
                return answer(device.pull(path, to, &progress.bytes));
            }
            Err(error) => return answer(Err(error)),
        };
        self.guard.check_tree(path)?;
        let made = Access::Private.create_folders(to).map_err(Into::into);
        answer(made.and_then(|()| {
            files.iter().try_for_each(|file| device.pull(&format!("{path}/{file}"), &to.join(file), &progress.bytes))
        }))
    }
}

impl wit::HostInvocation for State {
    fn new(&mut self, argv: Vec<String>) -> Result<Resource<Invocation>> {
        guard::check_length(&argv)?;
        Ok(self.table.push(Invocation { argv, artifact: None, stdin: None })?)
    }

    fn pipe_to(&mut self, this: Resource<Invocation>, artifact: String) -> Result<()> {
        self.table.get_mut(&this)?.artifact = Some(super::shortened(&artifact).into());
        Ok(())
    }

    fn stdin(&mut self, this: Resource<Invocation>, bytes: Vec<u8>) -> Result<()> {
        if bytes.len() > MAX_READ as usize {
            bail!("it gave a program more than 16 MiB as standard input");
        }
        self.limits.output.spend(bytes.len() as u64)?;
        self.table.get_mut(&this)?.stdin = Some(bytes);
        Ok(())
    }

    fn run(&mut self, this: Resource<Invocation>) -> Answer<wit::Outcome> {
        // Android's SELinux lets a confined program read a pipe of the shell's, but not its files.
        let device = self.device()?;
        let (argv, sink) = or_answer!(self.launch(&this, r#"cat "$0" | "$@""#)?);
        answer(device.run(&argv, STEP_LIMIT, sink).map(|output| wit::Outcome {
            status: output.status,
            stdout: output.stdout,
            stderr: output.stderr,
        }))
    }

    fn spawn(&mut self, this: Resource<Invocation>) -> Answer<Resource<Running>> {
        let device = self.device_for_process()?;
        let (argv, sink) = or_answer!(self.launch(&this, r#"exec "$@" <"$0""#)?);
        let spawned = or_answer!(answer(device.spawn(&argv, sink))?);
        self.keep(spawned, None)
    }

    fn converse(&mut self, this: Resource<Invocation>) -> Answer<Resource<Running>> {
        let device = self.device_for_process()?;
        if !matches!(self.table.get(&this)?, Invocation { artifact: None, stdin: None, .. }) {
            bail!("it tried to converse with a program whose input or output goes elsewhere");
        }
        let (argv, _) = or_answer!(self.launch(&this, "")?);
        let (spawned, conversation) = or_answer!(answer(device.converse(&argv))?);
        self.keep(spawned, Some(conversation))
    }

    fn drop(&mut self, this: Resource<Invocation>) -> Result<()> {
        self.release(this)
    }
}

impl wit::HostProcess for State {
    fn signal(&mut self, this: Resource<Running>, name: String) -> Answer<()> {
        or_answer!(guard::check_signal(&name));
        answer(self.device()?.signal(&self.table.get(&this)?.spawned, &name))
    }

    fn wait(&mut self, this: Resource<Running>, milliseconds: u32) -> Answer<Option<i32>> {
        let spawned = self.table.get(&this)?.spawned.clone();
        answer(self.wait_for(milliseconds.min(3_600_000), |turn| spawned.process.wait(turn).transpose())?.transpose())
    }

    fn log(&mut self, this: Resource<Running>) -> Result<String> {
        Ok(self.table.get(&this)?.spawned.process.log())
    }

    fn ends_recording(&mut self, this: Resource<Running>) -> Result<()> {
        let spawned = self.table.get(&this)?.spawned.clone();
        self.target.ending.retain(|other| !Arc::ptr_eq(other, &spawned));
        self.target.ending.push(spawned);
        Ok(())
    }

    fn watch(&mut self, this: Resource<Running>) -> Result<()> {
        let spawned = self.table.get(&this)?.spawned.clone();
        self.target.watched.retain(|other| !Arc::ptr_eq(other, &spawned));
        self.target.watched.push(spawned);
        Ok(())
    }

    fn ask(&mut self, this: Resource<Running>, line: String) -> Answer<String> {
        let Some(conversation) = self.table.get(&this)?.conversation.clone() else {
            bail!("it asked a process that `converse` had not started");
        };
        or_answer!(guard::check_question(&line));
        conversation.say(&line);
        let listen = |turn| Some(conversation.listen(turn)).filter(|heard| *heard != Heard::Nothing);
        Ok(match self.wait_for(STEP_LIMIT.as_millis() as u32, listen)? {
            Some(Heard::Line(reply)) => Ok(reply),
            Some(_) => Err(format!("the program has ended: {}", self.table.get(&this)?.spawned.process.log().trim())),
            None => Err("the program did not answer within a minute".into()),
        })
    }

    fn drop(&mut self, this: Resource<Running>) -> Result<()> {
        self.release(this)
    }
}

impl wit::Host for State {
    fn property(&mut self, name: String) -> Result<Option<String>> {
        let device = self.device()?;
        Ok(match name.as_str() {
            "kind" => Some(device.kind().into()),
            "name" => Some(device.spec().to_string()),
            "arch" => Some(device.facts().arch.clone()),
            "kernel" => Some(device.facts().kernel.clone()),
            "android" => device.facts().android.clone(),
            "root" => device.is_root().then(|| "true".into()),
            _ => None,
        })
    }

    fn request_root(&mut self) -> Answer<bool> {
        self.acting("target")?;
        self.guard.check_root()?;
        self.target.has_asked_for_root = true;
        answer(self.device()?.request_root())
    }

    fn which(&mut self, program: String) -> Answer<Option<String>> {
        let device = self.device()?;
        self.guard.check_program(std::slice::from_ref(&program))?;
        answer(device.which(program.as_ref()))
    }

    fn read(&mut self, paths: Vec<String>) -> Answer<Vec<Option<Vec<u8>>>> {
        let device = self.device()?;
        or_answer!(self.check_paths(&paths, PathUse::Read)?);
        answer(device.read(&paths))
    }

    fn list_folder(&mut self, path: String) -> Answer<Option<Vec<String>>> {
        let device = self.device()?;
        or_answer!(self.check_paths(std::slice::from_ref(&path), PathUse::Read)?);
        answer(device.list(&path))
    }

    fn set(&mut self, path: String, value: String, original: Option<String>) -> Answer<()> {
        let device = self.device()?;
        or_answer!(self.check_paths(std::slice::from_ref(&path), PathUse::Write)?);
        self.ui.message("debug", &format!("{}: writing {value:?} to {path}", self.manifest.name));
        answer(device.set(&path, &value, original.as_deref()))
    }

    fn create_folder(&mut self, path: String) -> Answer<()> {
        let device = self.device()?;
        or_answer!(self.check_paths(std::slice::from_ref(&path), PathUse::Write)?);
        answer(device.create_folder(&path))
    }

    fn on_restore(&mut self, argv: Vec<String>) -> Answer<()> {
        let device = self.device()?;
        self.guard.check_program(&argv)?;
        answer(device.on_restore(argv))
    }

    fn on_start(&mut self, argv: Vec<String>) -> Result<()> {
        self.acting("target")?;
        self.guard.check_program(&argv)?;
        self.limits.messages.spend(argv.iter().map(|word| 100 + word.len() as u64).sum())?;
        self.target.on_start.push(argv);
        Ok(())
    }

    fn prepend_to_variable(&mut self, name: String, value: String, separator: String) -> Result<()> {
        self.acting("target")?;
        self.guard.check_variable(&name, &value, &separator)?;
        self.limits.messages.spend((100 + value.len() + separator.len()) as u64)?;
        self.target.variables.push(Addition { name, value, separator });
        Ok(())
    }

    fn scratch(&mut self, name: String) -> Answer<String> {
        let path = self.device()?.scratch(&format!("{}.{name}", self.manifest.name));
        self.temporary(&name, path)
    }

    fn public_scratch(&mut self, name: String) -> Answer<String> {
        let path = self.device()?.public_scratch(&format!("{}.{name}", self.manifest.name));
        self.temporary(&name, path)
    }

    fn staging(&mut self, artifact: String) -> Answer<String> {
        let path = self.device()?.staging(&artifact);
        or_answer!(self.capture()?.claim(&self.manifest.name, &artifact));
        self.temporary(&artifact, path)
    }

    fn push(&mut self, option: String) -> Answer<String> {
        let device = self.device_for_transfer()?;
        let Some(file) = self.user_file(&option, 0) else {
            bail!("it tried to upload {option:?}, which is not a file that the user gave");
        };
        let path = or_answer!(answer(device.push(file))?);
        self.guard.add_program(&path);
        Ok(Ok(path))
    }

    fn push_asset(&mut self, name: String) -> Answer<String> {
        let device = self.device()?;
        self.guard.check_asset(&name)?;
        let asset = or_answer!(Asset::choose(&self.manifest.assets, &name, &device.facts().arch));
        let bytes = or_answer!(section::asset(&self.component, asset));
        // Two plugins of one run may have assets of one name.
        let path = or_answer!(answer(device.push_program(&format!("{}.{name}", self.manifest.name), bytes))?);
        self.guard.add_program(&path);
        Ok(Ok(path))
    }

    fn push_agent(&mut self) -> Answer<String> {
        let device = self.device()?;
        self.guard.check_program(&[AGENT.into()])?;
        let path = or_answer!(answer(device.agent())?);
        self.guard.add_program(&path);
        Ok(Ok(path))
    }

    fn plan_probes(&mut self, request: wit::ProbeRequest) -> Answer<wit::ProbePlan> {
        let wit::ProbeRequest { functions, static_probes, pids, files } = request;
        self.guard.check_program(&[AGENT.into()])?;
        guard::check_length(&[&functions[..], &static_probes, &files].concat())?;
        let Some(planner) = self.acting("target")?.probes.clone() else {
            bail!("it asked for probes, and nothing is being recorded");
        };
        let borrowed = self.device_for_transfer()?;
        let plan =
            planner.plan(&borrowed.device, &ProbeScope { pids, files }, &ProbeRequest { functions, static_probes });
        Ok(plan.map(|plan| wit::ProbePlan { sites: plan.sites, warnings: plan.warnings }))
    }

    fn pull(&mut self, path: String, artifact: String) -> Answer<()> {
        or_answer!(self.check_paths(std::slice::from_ref(&path), PathUse::Read)?);
        let to = or_answer!(self.capture()?.claim(&self.manifest.name, &artifact));
        self.pull_checked(&path, &to)
    }

    fn pull_vdso(&mut self, artifact: String) -> Answer<()> {
        let device = self.device()?;
        let own = (device.spec() == Spec::Local).then(tracehost_symbols::own_vdso).flatten();
        let image = or_answer!(answer(own.map_or_else(|| device.vdso(), |own| Ok(own.to_vec()?)))?);
        answer(or_answer!(self.capture()?.append(&self.manifest.name, &artifact)).write_all(&image))
    }
}
