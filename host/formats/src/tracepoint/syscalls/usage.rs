//! What each system call does with descriptors and paths, by its name.

/// What a call acts on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Nothing,
    /// The descriptor that is this argument.
    Descriptor(usize),
    /// A path from the current folder.
    Path,
    /// A path from the folder that is its first argument.
    PathAt,
    /// The same, or that descriptor itself if this argument has `AT_EMPTY_PATH`.
    PathAtOrDescriptor(usize),
    /// Its fifth argument, unless the mapping is anonymous.
    Mapping,
}

/// What comes of a call that succeeds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Effect {
    None,
    /// The result is a number of bytes.
    Read,
    Write,
    /// It reads from its subject, and writes to the descriptor that is this argument.
    Copy(usize),
    Open,
    Close,
    CloseRange,
    Duplicate,
    /// `fcntl`, some of whose commands duplicate.
    Control,
    Socket,
    SocketPair,
    Pipe,
    Accept,
    Connect,
    Bind,
    ChangeFolder,
    /// Any descriptor that it makes is of something that another process opened.
    Receive,
    /// It does not return.
    Exit,
}

const ON_DESCRIPTOR: &str = "fstat fstat64 fstatfs fstatfs64 lseek _llseek fsync fdatasync syncfs sync_file_range \
    arm_sync_file_range ftruncate ftruncate64 fallocate fadvise64 fadvise64_64 arm_fadvise64_64 readahead flock fchmod \
    fchown fchown32 getdents getdents64 fgetxattr fsetxattr flistxattr fremovexattr listen shutdown getsockname \
    getpeername setsockopt getsockopt sendmmsg epoll_ctl epoll_wait epoll_pwait epoll_pwait2 timerfd_settime \
    timerfd_gettime inotify_add_watch inotify_rm_watch io_uring_enter io_uring_register pidfd_send_signal vmsplice";
const ON_PATH: &str = "stat stat64 lstat lstat64 access readlink statfs statfs64 chmod chown lchown truncate truncate64 \
    getxattr lgetxattr setxattr lsetxattr listxattr llistxattr execve";
const ON_PATH_AT: &str = "faccessat faccessat2 readlinkat fchmodat fchownat utimensat execveat";

pub(super) fn of(name: &str) -> (Subject, Effect) {
    const FIRST: Subject = Subject::Descriptor(0);
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    match name {
        "read" | "pread64" | "readv" | "preadv" | "preadv2" | "recv" | "recvfrom" | "recvmsg" => (FIRST, Effect::Read),
        "write" | "pwrite64" | "writev" | "pwritev" | "pwritev2" | "send" | "sendto" | "sendmsg" => {
            (FIRST, Effect::Write)
        }
        "sendfile" | "sendfile64" => (Subject::Descriptor(1), Effect::Copy(0)),
        "splice" | "copy_file_range" => (FIRST, Effect::Copy(2)),
        "tee" => (FIRST, Effect::Copy(1)),
        "open" | "creat" => (Subject::Path, Effect::Open),
        "openat" | "openat2" => (Subject::PathAt, Effect::Open),
        "close" => (FIRST, Effect::Close),
        "close_range" => (Subject::Nothing, Effect::CloseRange),
        "dup" | "dup2" | "dup3" => (FIRST, Effect::Duplicate),
        "fcntl" | "fcntl64" => (FIRST, Effect::Control),
        "socket" => (Subject::Nothing, Effect::Socket),
        "socketpair" => (Subject::Nothing, Effect::SocketPair),
        "pipe" | "pipe2" => (Subject::Nothing, Effect::Pipe),
        "accept" | "accept4" => (FIRST, Effect::Accept),
        "connect" => (FIRST, Effect::Connect),
        "bind" => (FIRST, Effect::Bind),
        "chdir" => (Subject::Path, Effect::ChangeFolder),
        "fchdir" => (FIRST, Effect::ChangeFolder),
        "ioctl" | "recvmmsg" | "pidfd_getfd" => (FIRST, Effect::Receive),
        "exit" | "exit_group" => (Subject::Nothing, Effect::Exit),
        "mmap" | "mmap2" => (Subject::Mapping, Effect::None),
        "newfstatat" | "fstatat64" => (Subject::PathAtOrDescriptor(3), Effect::None),
        "statx" => (Subject::PathAtOrDescriptor(2), Effect::None),
        _ if is_among(ON_DESCRIPTOR) => (FIRST, Effect::None),
        _ if is_among(ON_PATH) => (Subject::Path, Effect::None),
        _ if is_among(ON_PATH_AT) => (Subject::PathAt, Effect::None),
        _ => (Subject::Nothing, Effect::None),
    }
}
