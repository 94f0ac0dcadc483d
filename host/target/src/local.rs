//! This machine, and child processes in general.

use crate::{Channel, Error, Result, Spec, Transport};
use std::{
    fs::File,
    io::{self, Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};
use tracehost_base::lock;

pub(crate) struct Local;

fn status_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}

/// Starts `command` with pipes, in a process group of its own: Ctrl-C at the terminal is for the host to act on.
pub(crate) fn start(command: &mut Command) -> io::Result<Child> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(command, 0x200);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

/// The same, as a channel.
pub(crate) fn spawn(command: &mut Command) -> io::Result<Channel> {
    start(command).map(channel)
}

/// A channel over whichever of the child's streams are pipes.
pub(crate) fn channel(mut child: Child) -> Channel {
    let input = child.stdin.take().map_or(Box::new(io::sink()) as crate::Sink, |input| Box::new(input));
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let child = Arc::new(Mutex::new(child));
    let to_abort = child.clone();
    let pump = move |out: &mut (dyn Write + Send), err: &mut (dyn Write + Send)| {
        std::thread::scope(|scope| {
            scope.spawn(|| stderr.map(|mut stderr| io::copy(&mut stderr, err)));
            let copied =
                stdout.map_or(Ok(0), |stdout| io::copy(&mut io::BufReader::with_capacity(256 << 10, stdout), out));
            copied.inspect_err(|_| drop(lock(&child).kill()))
        })?;
        // Polling leaves the child free to be killed meanwhile. So does a wait that does not reap it.
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
            let pid = Pid::from_child(&lock(&child));
            _ = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        }
        let mut pause = Duration::from_micros(100);
        loop {
            if let Some(status) = lock(&child).try_wait()? {
                return Ok(status_code(status));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    };
    Channel { input, pump: Box::new(pump), abort: Box::new(move || drop(lock(&to_abort).kill())) }
}

impl Transport for Local {
    fn spec(&self) -> Spec {
        Spec::Local
    }

    fn shell(&self, script: &str) -> Result<Channel> {
        spawn(Command::new("/bin/sh").args(["-c", script]))
            .map_err(|error| Error::Link(format!("cannot run /bin/sh: {error}")))
    }

    fn pull(&self, path: &str, to: &mut (dyn Write + Send)) -> Result<()> {
        let open = || {
            if std::fs::metadata(path)?.is_file() {
                File::open(path)
            } else {
                Err(io::Error::other("not a regular file"))
            }
        };
        let file = open().map_err(|error| Error::Refused(format!("cannot read {path}: {error}")))?;
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file), to)?;
        Ok(())
    }

    fn push(&self, from: &mut (dyn Read + Send), path: &str) -> Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o755);
        let file = options.write(true).create(true).truncate(true).open(path);
        io::copy(from, &mut file.map_err(|error| Error::Refused(format!("cannot write {path}: {error}")))?)?;
        Ok(())
    }
}
