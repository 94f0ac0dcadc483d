//! Recording on Android, with heapprofd through Perfetto's service.

mod config;
mod device;
mod subject;
#[cfg(test)]
mod tests;

use crate::Options;
use config::Request;
use device::Device;
use subject::Subject;
use tracehost_android::{
    apps,
    perfetto::{Probes, Session, Setup},
};
use tracehost_sdk::{Check, Error, Result, context, target};

const ARTIFACT: &str = "heap.perfetto-trace";
const START_LIMIT_MS: u32 = 15_000;
const POLL_INTERVAL_MS: u32 = 100;

pub struct Heapprofd {
    session: Box<Session>,
    /// The names by which processes are picked as they start.
    programs: Vec<String>,
}

/// Fails if a target that is not Android is asked for what only heapprofd can do.
pub fn refuse_its_options(options: &Options) -> Result {
    let option = if options.app.is_some() {
        "--app"
    } else if options.launch.is_some() {
        "--launch"
    } else if options.java {
        "--java"
    } else if !options.pid.is_empty() {
        "--pid"
    } else if !options.process.is_empty() {
        "--process"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!(
        "{option} needs an Android target; name a device with -s SERIAL, or give the command to record after --"
    )))
}

fn check_usage(options: &Options) -> Result {
    let problem = if options.mmap {
        "--mmap does not work on Android, where heapprofd sees only the allocator".into()
    } else if options.interval == Some(0) {
        // Before Android 12 it would crash the process.
        "--interval must be at least 1".into()
    } else if options.launch.is_some() && options.app.is_none() {
        "--launch needs --app PACKAGE".into()
    } else if let Some(app) = options.app.as_ref().filter(|app| !apps::is_package(app)) {
        format!("`{app}` is not the name of a package")
    } else {
        return Ok(());
    };
    Err(Error::Usage(problem))
}

/// Whether heapprofd has asked for processes of this name. bionic reads the same property as each one starts.
fn is_asked_for(program: &str) -> Result<bool> {
    Ok(!target::run(&["getprop", &format!("heapprofd.enable.{program}")])?.trim().is_empty())
}

pub fn examine() -> Result<Vec<Check>> {
    const SUBJECT: &str = "Heap profiles";
    let device = Device::read()?;
    Ok(vec![match device.check_heapprofd() {
        Ok(()) => Check::passed(SUBJECT, device.describe()),
        Err(problem) => Check::failed(SUBJECT, problem.to_string()),
    }])
}

impl Heapprofd {
    pub fn prepare(options: &Options) -> Result<Self> {
        check_usage(options)?;
        let subject = Subject::choose(options)?;
        let device = Device::read()?;
        device.check_heapprofd()?;
        if options.java {
            device.check_java()?;
        }
        subject.check(&device)?;
        let path = target::which("perfetto")?.ok_or("the device has no perfetto, through which heapprofd records")?;
        let programs = subject.programs().to_vec();
        for program in &programs {
            if is_asked_for(program)? {
                return Err(format!("another session has heapprofd profile {program}; stop that one first").into());
            }
        }
        let request = Request {
            programs: &programs,
            pids: subject.pids()?,
            only_new_processes: matches!(subject, Subject::Command { .. }),
            interval: if options.exact { Some(1) } else { options.interval },
            java: options.java,
        };
        let config = request.encode();
        let setup = Setup { path, config, flags: Vec::new(), probes: Probes::Required, artifact: ARTIFACT };
        let session = Box::new(Session::prepare(setup)?);
        if let Subject::App { package, launch: Some(activity) } = &subject {
            apps::launch_cold(package, activity)?;
        }
        Ok(Self { session, programs })
    }

    /// The service starts heapprofd only now, and does not wait for it. A process that starts before it is missed.
    fn await_heapprofd(&self) -> Result {
        // heapprofd sets their properties in order.
        let Some(program) = self.programs.last() else { return Ok(()) };
        for _ in 0..START_LIMIT_MS / POLL_INTERVAL_MS {
            if is_asked_for(program)? {
                return Ok(());
            }
            context::sleep(POLL_INTERVAL_MS);
        }
        let seconds = START_LIMIT_MS / 1000;
        Err(format!("heapprofd did not start within {seconds} s; `adb logcat -s perfetto init` may say why").into())
    }

    pub fn start(&mut self) -> Result {
        self.session.start()?;
        self.await_heapprofd()
    }

    pub fn stop(&mut self) -> Result {
        self.session.stop()
    }

    pub fn fetch(&mut self) -> Result {
        self.session.fetch()
    }
}
