//! What each process's descriptors stand for, from one call to the next.
//!
//! Calls come in the order of their starts. One finds its descriptors and closes them as it starts, and what it opens
//! is there only from its end on.

use super::{
    event::Registers,
    usage::{Effect, Subject},
};
use foldhash::HashMap;
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};
use tracehost_model::Time;

/// In the place of a folder's descriptor, the current folder.
pub(crate) const CURRENT_FOLDER: i32 = -100;
const EBADF: i64 = -9;
const EINPROGRESS: i64 = -115;
const AT_EMPTY_PATH: i32 = 0x1000;
const MSG_PEEK: i32 = 2;
const O_TMPFILE: i32 = 0o2000_0000;
const MAP_ANONYMOUS: i32 = 0x20;
const CLOSE_RANGE_CLOEXEC: i32 = 4;
/// `F_DUPFD` and `F_DUPFD_CLOEXEC`.
const DUPLICATING_COMMANDS: [i32; 2] = [0, 1030];
/// A longer name is unknown. A chain of `openat` calls could otherwise make ever longer ones.
const MAX_NAME: usize = 8192;

/// A name that all the descriptors of one open file share.
type File = Rc<RefCell<Rc<str>>>;
/// Shared with a forked process, until either changes it.
type Table = Rc<HashMap<i32, File>>;

/// What the probes saw within a call.
#[derive(Default)]
pub(super) struct Details<'a> {
    pub path: Option<std::borrow::Cow<'a, str>>,
    pub address: Option<std::borrow::Cow<'a, str>>,
    pub made: Vec<i32>,
}

pub(super) struct Call<'a> {
    pub name: &'a str,
    pub subject: Subject,
    pub effect: Effect,
    pub pid: i32,
    pub start: Time,
    pub end: Time,
    pub registers: Registers,
    pub result: Option<i64>,
    pub details: Details<'a>,
}

/// What a call acted on, as far as that is known.
#[derive(Default)]
pub(super) struct Target {
    pub descriptor: Option<i32>,
    pub file: Option<Rc<str>>,
    /// Where a copy went.
    pub destination: Option<Rc<str>>,
}

struct Opened {
    pid: i32,
    descriptor: i32,
    /// None if it is of something unknown.
    file: Option<File>,
}

#[derive(Default)]
pub(super) struct Descriptors {
    tables: HashMap<i32, Table>,
    /// What calls that are under way will have opened, by their ends and then by `sequence`.
    pending: BTreeMap<(Time, u64), Opened>,
    sequence: u64,
    /// How many pipes and pairs of sockets have been made.
    pairs: u64,
}

fn file(name: &str) -> File {
    Rc::new(RefCell::new(name.into()))
}

fn protocol(domain: i32, kind: i32) -> &'static str {
    const KIND_BITS: i32 = 0xf;
    match (domain, kind & KIND_BITS) {
        (1, _) => "unix",
        (2 | 10, 1) => "tcp",
        (2 | 10, 2) => "udp",
        (16, _) => "netlink",
        (17, _) => "packet",
        _ => "socket",
    }
}

/// `..` stays, since what lies before it may be a link.
fn joined(folder: &str, path: &str) -> String {
    let parts = folder.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | "."));
    let whole: String = parts.flat_map(|part| ["/", part]).collect();
    if whole.is_empty() { "/".into() } else { whole }
}

impl Call<'_> {
    fn descriptor(&self) -> Option<i32> {
        let arguments = self.registers.values;
        let has_path = self.details.path.as_ref().is_some_and(|path| !path.is_empty());
        match self.subject {
            Subject::Descriptor(position) => Some(arguments[position]),
            Subject::PathAtOrDescriptor(flags) if !has_path && arguments[flags] & AT_EMPTY_PATH != 0 => {
                Some(arguments[0])
            }
            Subject::Mapping if arguments[3] & MAP_ANONYMOUS == 0 => Some(arguments[4]),
            _ => None,
        }
    }

    fn has_succeeded(&self) -> bool {
        self.result.is_some_and(|result| result >= 0)
    }

    /// How many bytes a read with this result has taken. A peek takes none.
    pub fn bytes_taken(&self, result: i64) -> i64 {
        let flags = match self.name {
            "recv" | "recvfrom" => self.registers.values[3],
            "recvmsg" => self.registers.values[2],
            _ => 0,
        };
        if flags & MSG_PEEK == 0 { result } else { 0 }
    }

    /// Whether it opens a new file that has no name, in the folder that its path names.
    fn makes_unnamed_file(&self) -> bool {
        match self.name {
            "open" => self.registers.values[1] & O_TMPFILE != 0,
            "openat" => self.registers.values[2] & O_TMPFILE != 0,
            _ => false,
        }
    }

    /// Where no descriptors are followed.
    pub fn bare_target(&self) -> Target {
        let descriptor = if let Subject::Descriptor(_) = self.subject { self.descriptor() } else { None };
        Target { descriptor, ..Target::default() }
    }
}

impl Descriptors {
    /// A process had this when the recording began.
    pub fn add_existing(&mut self, pid: i32, descriptor: i32, name: &str) {
        self.set(Opened { pid, descriptor, file: Some(file(name)) });
    }

    fn set(&mut self, Opened { pid, descriptor, file }: Opened) {
        let table = Rc::make_mut(self.tables.entry(pid).or_default());
        match file {
            Some(file) => table.insert(descriptor, file),
            None => table.remove(&descriptor),
        };
    }

    fn advance_to(&mut self, time: Time) {
        while let Some(first) = self.pending.first_entry()
            && let (end, _) = *first.key()
            && end <= time
        {
            let opened = first.remove();
            self.set(opened);
        }
    }

    pub fn fork(&mut self, parent: i32, child: i32, time: Time) {
        self.advance_to(time);
        let inherited = self.tables.get(&parent).cloned().unwrap_or_default();
        self.tables.insert(child, inherited);
    }

    fn find(&self, pid: i32, descriptor: i32) -> Option<&File> {
        self.tables.get(&pid)?.get(&descriptor)
    }

    fn name(&self, pid: i32, descriptor: i32) -> Option<Rc<str>> {
        self.find(pid, descriptor).map(|file| file.borrow().clone())
    }

    fn path_of(&self, call: &Call) -> Option<Rc<str>> {
        let folder = match call.subject {
            Subject::Path => CURRENT_FOLDER,
            Subject::PathAt | Subject::PathAtOrDescriptor(_) => call.registers.values[0],
            _ => return None,
        };
        let path = call.details.path.as_deref()?;
        let whole = match self.name(call.pid, folder) {
            _ if path.starts_with('/') => joined("", path),
            Some(folder) if folder.starts_with('/') => joined(&folder, path),
            _ => path.into(),
        };
        (whole.len() <= MAX_NAME).then(|| whole.into())
    }

    fn open_later(&mut self, call: &Call, descriptor: i32, file: Option<File>) {
        self.sequence += 1;
        self.pending.insert((call.end, self.sequence), Opened { pid: call.pid, descriptor, file });
    }

    /// What the descriptors that a call made stand for. `used` is what it acted on.
    fn made_by(&mut self, call: &Call, used: Option<&str>) -> Option<File> {
        let [first, second, ..] = call.registers.values;
        match call.effect {
            Effect::Open if call.makes_unnamed_file() => used.map(|folder| file(&format!("{folder}/(unnamed)"))),
            Effect::Open | Effect::ChangeFolder => used.map(file),
            Effect::Duplicate | Effect::Control => self.find(call.pid, first).cloned(),
            Effect::Socket => Some(file(protocol(first, second))),
            Effect::Pipe | Effect::SocketPair => {
                self.pairs += 1;
                let kind = if call.effect == Effect::Pipe { "pipe" } else { "socketpair" };
                Some(file(&format!("{kind}:#{}", self.pairs)))
            }
            Effect::Accept => used.map(|listener| file(&format!("{listener} (accepted)"))),
            Effect::Read | Effect::Receive => None,
            _ => Some(file(&format!("anon:{}", call.name))),
        }
    }

    fn descriptors_made_by(call: &Call) -> Vec<i32> {
        let Some(result @ 0..) = call.result else { return Vec::new() };
        match call.effect {
            Effect::ChangeFolder => vec![CURRENT_FOLDER],
            Effect::Control if !DUPLICATING_COMMANDS.contains(&call.registers.values[1]) => Vec::new(),
            Effect::Open | Effect::Duplicate | Effect::Control | Effect::Socket | Effect::Accept => vec![result as i32],
            _ => call.details.made.clone(),
        }
    }

    /// Gives a socket its address. One that is bound and then connected goes by its peer.
    fn address(&self, call: &Call) -> Option<Rc<str>> {
        let socket = self.find(call.pid, call.registers.values[0])?;
        let arrow = if call.effect == Effect::Connect { "->" } else { "" };
        let name: Rc<str> =
            format!("{}:{arrow}{}", socket.borrow().split(':').next()?, call.details.address.as_ref()?).into();
        if call.has_succeeded() || call.result == Some(EINPROGRESS) {
            socket.replace(name.clone());
        }
        Some(name)
    }

    pub fn apply(&mut self, call: &Call) -> Target {
        self.advance_to(call.start);
        let [first, last, flags, ..] = call.registers.values;
        let descriptor = call.descriptor();
        let mut target = Target { descriptor: descriptor.filter(|number| *number >= 0), ..Target::default() };
        target.file = match descriptor {
            Some(_) if call.result == Some(EBADF) => None,
            Some(descriptor) => self.name(call.pid, descriptor),
            None => self.path_of(call),
        };
        match call.effect {
            Effect::Copy(to) => target.destination = self.name(call.pid, call.registers.values[to]),
            Effect::Connect | Effect::Bind => target.file = self.address(call).or(target.file),
            Effect::Close if first >= 0 => self.set(Opened { pid: call.pid, descriptor: first, file: None }),
            Effect::CloseRange if call.has_succeeded() && flags & CLOSE_RANGE_CLOEXEC == 0 => {
                let closed = first.cast_unsigned()..=last.cast_unsigned();
                let table = Rc::make_mut(self.tables.entry(call.pid).or_default());
                table.retain(|number, _| *number == CURRENT_FOLDER || !closed.contains(&number.cast_unsigned()));
            }
            _ => {}
        }
        let made = Self::descriptors_made_by(call);
        if !made.is_empty() {
            let file = self.made_by(call, target.file.as_deref());
            if call.subject == Subject::Nothing {
                target.file = file.as_ref().map(|file| file.borrow().clone());
            }
            for descriptor in made {
                self.open_later(call, descriptor, file.clone());
            }
        }
        target
    }

    /// The last of a process's threads has ended.
    pub fn forget(&mut self, pid: i32) {
        self.tables.remove(&pid);
    }
}
