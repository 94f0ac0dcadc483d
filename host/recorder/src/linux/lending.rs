//! Access to a command's memory where Yama allows it only to the command's ancestors, as Ubuntu's does.
//!
//! On this machine the host is such an ancestor, and the recorder is not. So the host opens `/proc/PID/mem` for
//! reading, and passes it over a socket. It answers only processes that it started itself.

use super::procfs;
use alloc::format;
use core::{mem::MaybeUninit, time::Duration};
use rustix::{
    fd::{AsFd, OwnedFd},
    io::{IoSlice, IoSliceMut},
    net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
        sockopt::{self, Timeout},
    },
};

/// How long either side waits for the other. The recorder's rings outlast it.
const PEER_TIMEOUT: Duration = Duration::from_millis(100);
const BACKLOG: i32 = 16;

fn address(lender: i32) -> Option<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("tracehost-memory-{lender}").as_bytes()).ok()
}

fn new_socket() -> Option<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None).ok()
}

fn limit_waiting(socket: &OwnedFd) -> Option<()> {
    sockopt::set_socket_timeout(socket, Timeout::Recv, Some(PEER_TIMEOUT)).ok()?;
    sockopt::set_socket_timeout(socket, Timeout::Send, Some(PEER_TIMEOUT)).ok()
}

/// The host's end.
pub struct Lender(OwnedFd);

impl Lender {
    /// None: this process has one already, or may not make a socket.
    pub fn new() -> Option<Self> {
        let socket = new_socket()?;
        net::bind(&socket, &address(rustix::process::getpid().as_raw_pid())?).ok()?;
        net::listen(&socket, BACKLOG).ok()?;
        Some(Self(socket))
    }

    /// Answers for as long as the process lives.
    pub fn serve(self) {
        while let Ok(client) = rustix::io::retry_on_intr(|| net::accept_with(&self.0, SocketFlags::CLOEXEC)) {
            answer(&client);
        }
    }
}

fn answer(client: &OwnedFd) -> Option<()> {
    let own = rustix::process::getpid().as_raw_pid();
    let is_descendant = |pid: i32| procfs::ancestors(pid).any(|ancestor| ancestor == own);
    let peer = sockopt::socket_peercred(client).ok()?;
    if peer.uid != rustix::process::geteuid() || !is_descendant(peer.pid.as_raw_pid()) {
        return None;
    }
    limit_waiting(client)?;
    let mut request = [0; 4];
    rustix::io::read(client, &mut request).ok()?;
    let pid = Some(i32::from_ne_bytes(request)).filter(|pid| is_descendant(*pid))?;
    let memory = procfs::open(&format!("/proc/{pid}/mem")).ok()?;

    let files = [memory.as_fd()];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    net::sendmsg(client, &[IoSlice::new(&request)], &mut control, SendFlags::NOSIGNAL).ok().map(drop)
}

fn connect(lender: i32) -> Option<OwnedFd> {
    let socket = new_socket()?;
    limit_waiting(&socket)?;
    net::connect(&socket, &address(lender)?).ok()?;
    // Anyone may have taken that name.
    (sockopt::socket_peercred(&socket).ok()?.pid.as_raw_pid() == lender).then_some(socket)
}

/// A process's `/proc/PID/mem`, from the host that started this recorder.
pub fn borrow(pid: i32) -> Option<OwnedFd> {
    let socket = procfs::ancestors(rustix::process::getpid().as_raw_pid()).find_map(connect)?;
    net::send(&socket, &pid.to_ne_bytes(), SendFlags::NOSIGNAL).ok()?;

    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    net::recvmsg(&socket, &mut [IoSliceMut::new(&mut [0; 4])], &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
    match control.drain().next()? {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_the_lender_did_not_start_is_not_answered() {
        let lender = Lender::new().unwrap();
        std::thread::spawn(|| lender.serve());
        let socket = connect(std::process::id() as i32).unwrap();
        sockopt::set_socket_timeout(&socket, Timeout::Recv, None).unwrap();
        assert_eq!(rustix::io::read(&socket, &mut [0; 4]), Ok(0));
    }
}
