//! The socket on which processes offer their shared memory, and that memory.
#![expect(unsafe_code)]

use crate::linux::{Result, procfs, sys};
use alloc::{format, string::String};
use core::{mem::MaybeUninit, ops::Deref, ptr::NonNull, time::Duration};
use rustix::{
    fd::OwnedFd,
    fs::{self, Mode, SealFlags},
    io::IoSliceMut,
    mm::{self, MapFlags, ProtFlags},
    net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, SocketAddrUnix,
        SocketFlags, SocketType,
        sockopt::{self, Timeout},
    },
};
use tracehost_ring::{SOCKET_SUFFIX, Shared};

const BACKLOG: i32 = 4096;
/// A process sends its memory just after it has connected.
const OFFER_LIMIT: Duration = Duration::from_millis(500);

/// A process's shared memory.
pub struct Block(NonNull<Shared>);

impl Block {
    /// None unless the file is large enough, and sealed to stay so.
    fn map(file: &OwnedFd) -> Option<Self> {
        let is_sealed = fs::fcntl_get_seals(file).ok()?.contains(SealFlags::SHRINK);
        if !is_sealed || fs::fstat(file).ok()?.st_size as u64 != size_of::<Shared>() as u64 {
            return None;
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no memory of ours is replaced.
        let start = unsafe { mm::mmap(core::ptr::null_mut(), size_of::<Shared>(), access, MapFlags::SHARED, file, 0) };
        NonNull::new(start.ok()?.cast()).map(Self)
    }
}

impl Deref for Block {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        // SAFETY: it is all atomics, for which any bytes are valid, and its file cannot shrink.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no reference into it outlives `self`.
        _ = unsafe { mm::munmap(self.0.as_ptr().cast(), size_of::<Shared>()) };
    }
}

/// A process that waits for its answer.
pub struct Caller(OwnedFd);

impl Caller {
    pub fn answer(self) {
        _ = net::send(&self.0, &[0], SendFlags::NOSIGNAL);
    }
}

pub struct Offer {
    pub pid: i32,
    pub block: Block,
    pub caller: Caller,
}

pub struct Listener {
    pub socket: OwnedFd,
    path: String,
    /// Every process of the command descends from this one, which also adopts its orphans.
    launcher: i32,
    command: i32,
}

impl Listener {
    /// `command` is the launcher, or the run that it holds.
    pub fn open(library: &str, command: i32) -> Result<Self> {
        let is_launcher = |pid: &i32| procfs::thread_name(*pid, *pid).as_deref() == Some(crate::LAUNCHER.as_bytes());
        let launcher = procfs::ancestors(command).take(1).find(is_launcher).unwrap_or(command);
        let path = format!("{library}{SOCKET_SUFFIX}");
        let open = || {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
            net::bind(&socket, &SocketAddrUnix::new(path.as_str())?)?;
            // The command may become another user.
            fs::chmod(path.as_str(), Mode::from_raw_mode(0o666))?;
            net::listen(&socket, BACKLOG)?;
            // The library needs Linux 3.17 for this.
            fs::memfd_create("trial", fs::MemfdFlags::CLOEXEC).map(|_| socket)
        };
        let socket = open().map_err(|error| format!("cannot share memory through {path}: {}", sys::describe(error)))?;
        Ok(Self { socket, path, launcher, command })
    }

    /// Whether no more processes can come.
    pub fn has_command_ended(&self) -> bool {
        !procfs::is_alive(self.command) && !procfs::descendants(&[self.launcher]).into_iter().any(procfs::is_alive)
    }

    /// The next process of the command that has connected. Any other is turned away.
    pub fn next_offer(&self) -> Option<Offer> {
        let connections = core::iter::from_fn(|| net::accept_with(&self.socket, SocketFlags::CLOEXEC).ok());
        connections.filter_map(|connection| self.receive(connection)).next()
    }

    fn receive(&self, connection: OwnedFd) -> Option<Offer> {
        let pid = sockopt::socket_peercred(&connection).ok()?.pid.as_raw_pid();
        procfs::ancestors(pid).find(|ancestor| *ancestor == self.launcher)?;
        sockopt::set_socket_timeout(&connection, Timeout::Recv, Some(OFFER_LIMIT)).ok()?;
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        net::recvmsg(&connection, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
        let RecvAncillaryMessage::ScmRights(mut files) = control.drain().next()? else { return None };
        Some(Offer { pid, block: Block::map(&files.next()?)?, caller: Caller(connection) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = fs::unlink(self.path.as_str());
    }
}
