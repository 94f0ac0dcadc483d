//! Which processes to record, and whether the device allows it. heapprofd itself would only give an empty profile.

use super::device::Device;
use crate::Options;
use tracehost_android::apps::{self, Access};
use tracehost_sdk::{
    Error, Result, context,
    processes::{self, Processes},
    recorder::script,
    target,
};

/// The system's programs that SELinux keeps from heapprofd on every build.
const CRITICAL: [&str; 6] = ["init", "keystore", "llkd", "logd", "ueventd", "vold"];
const ONLY_APPS: &str = "on this device's user build, heapprofd profiles only profileable and debuggable apps";

pub enum Subject {
    /// `launch` is empty for the launcher's activity.
    App {
        package: String,
        launch: Option<String>,
    },
    Processes(Vec<u64>),
    /// The command's program, and its baseline's if that is another.
    Command {
        programs: Vec<String>,
    },
}

/// heapprofd's name for a program: its first word up to any `@`, without the folder.
fn normalized(argv0: &str) -> &str {
    let unversioned = argv0.split('@').next().unwrap_or(argv0);
    unversioned.rsplit('/').next().unwrap_or(unversioned)
}

/// Whether a name can end that of a system property.
fn fits_property(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_:".contains(letter);
    name.split('.').all(|part| !part.is_empty() && part.chars().all(is_allowed))
}

fn check_app(package: &str, access: Access, device: &Device) -> Result {
    let problem = match access {
        Access::NotInstalled => "is not installed",
        _ if device.is_development_build => return Ok(()),
        Access::Open => return Ok(()),
        Access::Closed => "is neither debuggable nor profileable, which heapprofd requires on a user build",
        Access::Unknown => {
            context::note(&format!(
                "{package} is not debuggable, so its profile will be empty unless it is profileable"
            ));
            return Ok(());
        }
    };
    Err(format!("{package} {problem}. {}", apps::profileable_apps()).into())
}

fn check_process(pid: u64, device: &Device) -> Result {
    let outcome = target::invocation(&script(r#"cat "/proc/$1/cmdline""#, &[&pid.to_string()])).run()?;
    if outcome.status != 0 {
        return Err(format!("there is no process {pid}").into());
    }
    let words = outcome.text();
    let name = normalized(words.split('\0').next().unwrap_or_default());
    if name.is_empty() {
        return Err(format!("process {pid} is the kernel's or has exited, so it has no heap").into());
    }
    if device.is_development_build {
        if CRITICAL.contains(&name) {
            context::warn(&format!("SELinux keeps {name} from heapprofd, unless it is permissive"));
        }
        return Ok(());
    }
    let package = name.split(':').next().unwrap_or(name);
    let access = if apps::is_package(package) { Access::of(package)? } else { Access::NotInstalled };
    if access == Access::NotInstalled {
        return Err(format!("{name} is no app, and {ONLY_APPS}; use a userdebug build or an emulator's").into());
    }
    check_app(package, access, device)
}

fn check_command(program: &str, device: &Device) -> Result {
    if !device.is_development_build {
        return Err(format!("{ONLY_APPS}; give --app PACKAGE, or run the command on a userdebug build").into());
    }
    if !fits_property(program) {
        let rule = "letters, digits, `-`, `_` and dots between them";
        return Err(format!("heapprofd cannot wait for a program named `{program}`; rename it, with {rule}").into());
    }
    Ok(())
}

impl Subject {
    pub fn choose(options: &Options) -> Result<Self> {
        if let Some(package) = &options.app {
            return Ok(Self::App { package: package.clone(), launch: options.launch.clone() });
        }
        let pids = processes::picked(&options.pid, &options.process)?;
        if !pids.is_empty() {
            return Ok(Self::Processes(pids));
        }
        let first_words = ["command-program", "baseline-program"].into_iter().filter_map(context::setting);
        let mut programs: Vec<String> = first_words.map(|argv0| normalized(&argv0).into()).collect();
        programs.dedup();
        if programs.is_empty() {
            return Err(Error::Usage("on Android, `heap` needs --app PACKAGE, --pid, --process or a command".into()));
        }
        Ok(Self::Command { programs })
    }

    pub fn check(&self, device: &Device) -> Result {
        match self {
            Self::App { package, .. } => check_app(package, Access::of(package)?, device),
            Self::Processes(pids) => pids.iter().try_for_each(|pid| check_process(*pid, device)),
            Self::Command { programs } => programs.iter().try_for_each(|program| check_command(program, device)),
        }
    }

    /// The names by which processes are picked, whether they run already or start later.
    pub fn programs(&self) -> &[String] {
        match self {
            Self::App { package, .. } => std::slice::from_ref(package),
            Self::Processes(_) => &[],
            Self::Command { programs } => programs,
        }
    }

    /// The running processes to pick besides. An app's further ones have other names.
    pub fn pids(&self) -> Result<Vec<u64>> {
        match self {
            Self::App { package, launch: None } => {
                let pids = Processes::read()?.of_app(package);
                if pids.is_empty() && context::setting("has-command").is_none() {
                    context::note(&format!("{package} is recorded once it is started; --launch would start it"));
                }
                Ok(pids)
            }
            Self::Processes(pids) => Ok(pids.clone()),
            Self::App { launch: Some(_), .. } | Self::Command { .. } => Ok(Vec::new()),
        }
    }
}
