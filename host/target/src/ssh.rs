//! A machine behind the user's own `ssh`, so that their config, keys and jump hosts all apply.

use crate::{Channel, Error, Output, Process, Result, STEP_LIMIT, Spec, Stdout, Transport, local, quote};
use std::{
    io::{self, BufRead, Read, Seek, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc,
    time::Duration,
};
use tracehost_base::TempFolder;

/// Whether an ssh process makes the connection, or uses the one that is there.
#[derive(PartialEq)]
enum Session {
    Master,
    Shared,
}

/// Time to type a password or touch a key.
const LOGIN_LIMIT: Duration = Duration::from_secs(120);
/// ssh's own status for a failed connection.
const SSH_FAILED: i32 = 255;
/// What the target prints before it runs a script.
const GREETING: &str = "tracehost-ready";
const ATTEMPTS: usize = 8;
/// How long to wait for the last words of an ssh that has ended.
const LOG_LIMIT: Duration = Duration::from_secs(1);

/// Does a read that may block, and gives up on it after `limit`.
fn within<T: Send + 'static>(limit: Duration, read: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || drop(sender.send(read())));
    receiver.recv_timeout(limit).unwrap_or(Err(io::ErrorKind::TimedOut.into()))
}

/// Waits for [`GREETING`], and lets the script run. What the login's start-up files printed before it is dropped.
fn answer_greeting(child: &mut Child) -> io::Result<()> {
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    child.stdout = Some(within(STEP_LIMIT, move || {
        // Nothing follows the greeting until it is answered, so the buffer keeps nothing of the script's.
        for line in io::BufReader::new(&mut stdout).split(b'\n') {
            if line?.ends_with(GREETING.as_bytes()) {
                return Ok(stdout);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    })?);
    child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(b"\n")
}

pub(crate) struct Ssh {
    host: String,
    socket: PathBuf,
    _folder: TempFolder,
}

impl Ssh {
    pub fn connect(host: &str) -> Result<Self> {
        // A socket's path is limited to about a hundred bytes, which macOS's temporary folder nearly uses up.
        let usual = || TempFolder::new(&std::env::temp_dir());
        let folder = if cfg!(unix) { TempFolder::new("/tmp".as_ref()).or_else(|_| usual()) } else { usual() }?;
        let ssh = Self { host: host.into(), socket: folder.path().join("ssh"), _folder: folder };
        // This one stays in the terminal's process group, where it can prompt. The shared connection that it leaves
        // behind ends by itself soon after the last command, even if we are killed.
        let mut log = tempfile::tempfile()?;
        let mut first = ssh.command(Session::Master);
        let first = first
            .args(["--", host, "true"])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.try_clone()?)
            .spawn();
        let first = first.map_err(|error| Error::Link(format!("cannot run ssh: {error}; install OpenSSH's client")))?;
        if Process::start(local::channel(first), Stdout::Tail).finish(LOGIN_LIMIT, "logging in")?.status != 0 {
            log.rewind()?;
            return Err(Error::Link(format!("cannot log in: {}", io::read_to_string(log).unwrap_or_default().trim())));
        }
        Ok(ssh)
    }

    fn command(&self, session: Session) -> Command {
        let mut command = Command::new("ssh");
        let mut options =
            vec!["ConnectTimeout=20", "ServerAliveInterval=10", "RemoteCommand=none", "ClearAllForwardings=yes"];
        // Windows' OpenSSH cannot share a connection.
        if cfg!(unix) {
            command.arg("-S").arg(&self.socket);
            options.extend(if session == Session::Master {
                &["ControlMaster=yes", "ControlPersist=20"][..]
            } else {
                &["ControlMaster=no"]
            });
        }
        options.extend(if session == Session::Master { &[][..] } else { &["BatchMode=yes", "LogLevel=ERROR"] });
        command.arg("-T").args(options.into_iter().flat_map(|option| ["-o", option]));
        command
    }

    /// Starts a script. Dropbear 2022.82 to 2024.85 closes a channel that opens just as another's command ends, so
    /// that is tried again. No script runs twice, since each waits for an answer to its greeting.
    fn open(&self, script: &str) -> Result<Channel> {
        // The login shell may be any shell. The outer sh turns a death by signal into a status, and keeps 255 for ssh.
        let outer = concat!(
            r#"echo "$1" && read -r s || exit 254; "#,
            r#"exec 3>&2 2>/dev/null; (exec sh -c "$0" 2>&3 3>&-); s=$?; exit $((s == 255 ? 254 : s))"#
        );
        let remote = crate::join(["exec", "sh", "-c", outer, script, GREETING]);
        let mut said = String::new();
        for _ in 0..ATTEMPTS {
            let mut child = local::start(self.command(Session::Shared).args(["--", &self.host, &remote]))?;
            let greeted = answer_greeting(&mut child);
            if greeted.is_ok() {
                return Ok(local::channel(child));
            }
            drop(child.kill());
            child.wait()?;
            if greeted.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
                return Err(Error::Link("ssh stopped answering".into()));
            }
            // The shared connection may hold the other end of this pipe for a moment longer.
            let log = child.stderr.take().and_then(|log| within(LOG_LIMIT, || io::read_to_string(log)).ok());
            said = log.unwrap_or_default();
            if !said.is_empty() {
                break;
            }
        }
        Err(Error::Link(match said.trim() {
            "" => "the ssh connection was lost".into(),
            said => format!("the ssh connection was lost ({said})"),
        }))
    }

    /// Runs a transfer, which may take any time as long as bytes keep moving: ssh's keep-alives see to that.
    fn transfer(
        &self,
        script: &str,
        from: &mut (dyn Read + Send),
        to: &mut (dyn Write + Send),
        doing: &str,
    ) -> Result<()> {
        let Channel { mut input, pump, .. } = self.shell(script)?;
        let mut stderr = Vec::new();
        let (status, sent) = std::thread::scope(|scope| {
            let sender = scope.spawn(move || io::copy(from, &mut input));
            (pump(to, &mut stderr), sender.join())
        });
        Output { status: status?, stdout: Vec::new(), stderr }.checked(|| doing.into())?;
        sent.unwrap_or(Ok(0))?;
        Ok(())
    }
}

impl Transport for Ssh {
    fn spec(&self) -> Spec {
        Spec::Ssh(self.host.clone())
    }

    fn shell(&self, script: &str) -> Result<Channel> {
        let mut channel = self.open(script)?;
        let pump = channel.pump;
        channel.pump = Box::new(|out, err| match pump(out, err)? {
            SSH_FAILED => Err(Error::Link("the ssh connection was lost".into())),
            status => Ok(status),
        });
        Ok(channel)
    }

    fn pull(&self, path: &str, to: &mut (dyn Write + Send)) -> Result<()> {
        let script = format!("f={}; [ ! -e \"$f\" ] || [ -f \"$f\" ] || exit 1; exec cat \"$f\"", quote(path));
        self.transfer(&script, &mut io::empty(), to, &format!("read {path}"))
    }

    fn push(&self, from: &mut (dyn Read + Send), path: &str) -> Result<()> {
        self.transfer(
            &format!("cat >{0} && chmod 755 {0}", quote(path)),
            from,
            &mut io::sink(),
            &format!("write {path}"),
        )
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        if let Ok(channel) = local::spawn(self.command(Session::Shared).args(["-O", "exit", "--", &self.host])) {
            drop(Process::start(channel, Stdout::Tail).wait(STEP_LIMIT));
        }
    }
}
