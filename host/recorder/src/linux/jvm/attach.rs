//! Asking a HotSpot JVM to write its perf map, as `jcmd PID Compiler.perfmap` does, without ever waiting for it.
//!
//! A JVM opens its socket when it gets SIGQUIT and finds a certain file. Any other process would die of that signal,
//! or print its threads, so it is sent only where it is known to be safe.

use crate::linux::{procfs, records::u32_at};
use alloc::{format, string::String, vec::Vec};
use rustix::{
    fd::OwnedFd,
    fs::{AtFlags, Mode, OFlags},
    io::Errno,
    net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType},
    process::{Pid, Signal},
};

/// The protocol's version, the command, and its three arguments.
const REQUEST: &[u8] = b"1\0jcmd\0Compiler.perfmap\0\0\0";
const CAPABILITIES: &[u8] = b"sun.rt.jvmCapabilities\0";

pub enum Progress {
    /// Call again soon.
    Waiting,
    /// The JVM may still be starting, or is stopped.
    NotReady,
    /// It cannot be asked, or has no such command.
    Refused,
    /// The map, which is no longer in its folder.
    Done(OwnedFd),
}

enum State {
    Idle,
    Signalled,
    Asked(OwnedFd),
}

pub struct Attachment {
    pid: i32,
    own_pid: i32,
    /// The JVM's /tmp.
    folder: OwnedFd,
    state: State,
    /// Whether its socket is there because of us.
    made_socket: bool,
    has_answered: bool,
}

/// Whether a JVM's performance counters say that it takes attachments. None: it keeps none in a file.
fn says_it_attaches(pid: i32) -> Option<bool> {
    let areas = procfs::areas(pid);
    let mut paths = areas.iter().map(|area| String::from_utf8_lossy(&area.mapping.path));
    let path = paths.find(|path| path.contains("/hsperfdata_"))?;
    let counters = procfs::read(&format!("/proc/{pid}/root{path}"))?;
    // An entry has 20 bytes before its name, and the last four of them say where in the entry its value is.
    let name = counters.windows(CAPABILITIES.len()).position(|bytes| bytes == CAPABILITIES)?;
    let value = name.checked_sub(20)?.checked_add(u32_at(&counters, name - 4)? as usize)?;
    Some(*counters.get(value)? == b'1')
}

/// Whether these are the arguments and variables of the `java` launcher, and show that attaching is left on.
fn options_allow_attaching(words: &[String]) -> bool {
    let may_forbid = |word: &String| {
        let signs = ["DisableAttachMechanism", "-XX:Flags=", "-XX:VMOptionsFile="];
        let names_file = word.starts_with('@') || (word.starts_with("JDK_JAVA_OPTIONS=") && word.contains('@'));
        names_file || signs.iter().any(|sign| word.contains(sign))
    };
    words.first().is_some_and(|program| program.rsplit('/').next() == Some("java")) && !words.iter().any(may_forbid)
}

impl Attachment {
    pub fn new(pid: i32) -> Option<Self> {
        let folder = procfs::open(&format!("/proc/{pid}/root/tmp/")).ok()?;
        let own_pid = procfs::own_pid(pid);
        Some(Self { pid, own_pid, folder, state: State::Idle, made_socket: false, has_answered: false })
    }

    pub fn is_busy(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    fn socket_name(&self) -> String {
        format!(".java_pid{}", self.own_pid)
    }

    fn trigger_name(&self) -> String {
        format!(".attach_pid{}", self.own_pid)
    }

    fn map_name(&self) -> String {
        format!("perf-{}.map", self.own_pid)
    }

    /// Where a map that was there already waits while the JVM writes ours.
    fn kept_map_name(&self) -> String {
        self.map_name() + ".kept"
    }

    fn remove(&self, name: String) {
        _ = rustix::fs::unlinkat(&self.folder, name, AtFlags::empty());
    }

    fn connect(&self) -> Option<OwnedFd> {
        let address = SocketAddrUnix::new(format!("/proc/{}/root/tmp/{}", self.pid, self.socket_name())).ok()?;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::NONBLOCK, None).ok()?;
        rustix::net::connect(&socket, &address).ok()?;
        // Anyone may have put a socket there.
        let peer = rustix::net::sockopt::socket_peercred(&socket).ok()?;
        (peer.pid.as_raw_pid() == self.pid).then_some(socket)
    }

    /// Whether HotSpot's own handler would take SIGQUIT now. Under `-Xrs` there is none.
    fn handles_signal(&self) -> bool {
        let pid = self.pid;
        let status = |name| procfs::field(&format!("/proc/{pid}/status"), name).unwrap_or_default();
        let caught = u64::from_str_radix(&status("SigCgt"), 16).unwrap_or(0);
        let names: Vec<Vec<u8>> =
            procfs::threads(pid).iter().filter_map(|tid| procfs::thread_name(pid, *tid)).collect();
        let has_thread = |name: &str| names.iter().any(|other| other == name.as_bytes());
        let is_running = status("State").starts_with(['R', 'S', 'D']);
        // The last of these starts after the JVM is ready for attachments.
        let is_started = ["VM Thread", "Signal Dispatch", "Service Thread"].into_iter().all(has_thread);
        caught >> (Signal::QUIT.as_raw() - 1) & 1 != 0 && is_running && is_started
    }

    fn signal(&mut self) -> Progress {
        if !self.handles_signal() {
            return Progress::NotReady;
        }
        let by_options = || options_allow_attaching(&procfs::arguments_and_environment(self.pid));
        if !says_it_attaches(self.pid).unwrap_or_else(by_options) {
            return Progress::Refused;
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        if rustix::fs::openat(&self.folder, self.trigger_name(), flags, Mode::RUSR).is_err() {
            return Progress::NotReady;
        }
        self.state = State::Signalled;
        self.made_socket = true;
        match Pid::from_raw(self.pid).map(|pid| rustix::process::kill_process(pid, Signal::QUIT)) {
            Some(Ok(())) => Progress::Waiting,
            _ => Progress::Refused,
        }
    }

    fn ask(&mut self, socket: OwnedFd) -> Progress {
        self.tidy();
        _ = rustix::fs::renameat(&self.folder, self.map_name(), &self.folder, self.kept_map_name());
        let sent = rustix::net::send(&socket, REQUEST, SendFlags::NOSIGNAL);
        self.state = State::Asked(socket);
        if sent == Ok(REQUEST.len()) { Progress::Waiting } else { Progress::Refused }
    }

    /// Takes the next step toward a map.
    pub fn advance(&mut self) -> Progress {
        let State::Asked(socket) = &self.state else {
            return match self.connect() {
                Some(socket) => self.ask(socket),
                None if self.is_busy() => Progress::Waiting,
                None => self.signal(),
            };
        };
        // It answers once the file is written, and its status comes first.
        let mut answer = [0; 256];
        let has_succeeded = match rustix::io::read(socket, &mut answer) {
            Err(Errno::AGAIN) => return Progress::Waiting,
            read => read.is_ok() && answer[0] == b'0',
        };
        let map = if has_succeeded { procfs::open_regular(&self.folder, &self.map_name()) } else { None };
        self.tidy();
        self.has_answered |= map.is_some();
        map.map_or(Progress::Refused, Progress::Done)
    }

    /// Removes the file that the present step made.
    fn tidy(&mut self) {
        match core::mem::replace(&mut self.state, State::Idle) {
            State::Idle => {}
            State::Signalled => self.remove(self.trigger_name()),
            State::Asked(_) => {
                self.remove(self.map_name());
                _ = rustix::fs::renameat(&self.folder, self.kept_map_name(), &self.folder, self.map_name());
            }
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.tidy();
        // Every JVM that has this command makes its socket again when it is next asked. An older one would not.
        if self.made_socket && (self.has_answered || !procfs::is_alive(self.pid)) {
            self.remove(self.socket_name());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_counters_only_the_launcher_with_all_its_options_in_sight_is_signalled() {
        for (line, expected) in [
            ("/usr/bin/java -XX:-UsePerfData Main", true),
            ("java -XX:+DisableAttachMechanism Main", false),
            ("java Main JAVA_TOOL_OPTIONS=-XX:+DisableAttachMechanism", false),
            ("java @options Main", false),
            ("/opt/embedder", false),
        ] {
            assert_eq!(
                options_allow_attaching(&line.split(' ').map(String::from).collect::<Vec<_>>()),
                expected,
                "{line}"
            );
        }
    }
}
