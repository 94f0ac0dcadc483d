//! Where the recorder's bytes go.

use super::{Result, records, sys};
use alloc::{format, string::String, vec::Vec};
use rustix::{
    event::{PollFd, PollFlags},
    fd::{AsFd, BorrowedFd, OwnedFd},
    fs::{Mode, OFlags},
    io::Errno,
};

/// How much may wait for a slow link. Beyond it the recorder waits too, and the kernel counts what is lost meanwhile.
const MAX_QUEUE: usize = 8 << 20;
const BATCH_BYTES: usize = 48 << 10;

/// Writes as much as the descriptor takes now, and says how much that was.
fn write_some(fd: BorrowedFd, bytes: &[u8]) -> rustix::io::Result<usize> {
    match rustix::io::write(fd, bytes) {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        result => result,
    }
}

fn wait_until_writable(fd: BorrowedFd) {
    sys::poll(&mut [PollFd::new(&fd, PollFlags::OUT)], sys::SECOND);
}

pub fn write_all(fd: BorrowedFd, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match write_some(fd, bytes)? {
            0 => wait_until_writable(fd),
            count => bytes = &bytes[count..],
        }
    }
    Ok(())
}

pub fn cannot_write(name: &str, error: Errno) -> String {
    format!("cannot write {name}: {}", sys::describe(error))
}

/// Prints a line on standard output.
pub fn print(line: &str) -> Result {
    write_all(sys::stdout(), format!("{line}\n").as_bytes()).map_err(|error| cannot_write("its output", error))
}

/// Prints a line on standard error.
pub fn log(line: &str) {
    _ = write_all(sys::stderr(), format!("{line}\n").as_bytes());
}

/// Prints a message on standard error without using the heap, and ends the process as a panic does.
pub fn abort(message: core::fmt::Arguments) -> ! {
    struct Stderr;
    impl core::fmt::Write for Stderr {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            write_all(sys::stderr(), text.as_bytes()).map_err(|_| core::fmt::Error)
        }
    }
    _ = core::fmt::write(&mut Stderr, message);
    sys::exit(101)
}

/// A file, or standard output behind a queue, so that a link that stalls for a moment loses nothing.
pub struct Output {
    fd: OwnedFd,
    name: String,
    original_flags: OFlags,
    pub queue: Vec<u8>,
    /// How much of the queue has been written.
    written: usize,
    /// How many bytes have left the queue.
    removed: u64,
    /// Whether the descriptor took less than it was last offered.
    is_blocked: bool,
}

impl Output {
    pub fn open(path: Option<&str>) -> Result<Self> {
        let name = path.unwrap_or("the recording");
        let open = || {
            let fd = match path {
                // It holds the contents of stacks, so only its owner may read it.
                Some(path) => {
                    rustix::fs::open(path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC, Mode::RUSR | Mode::WUSR)?
                }
                None => rustix::io::dup(sys::stdout())?,
            };
            let original_flags = rustix::fs::fcntl_getfl(&fd)?;
            rustix::fs::fcntl_setfl(&fd, original_flags | OFlags::NONBLOCK)?;
            Ok(Self {
                fd,
                name: name.into(),
                original_flags,
                queue: Vec::new(),
                written: 0,
                removed: 0,
                is_blocked: false,
            })
        };
        open().map_err(|error| cannot_write(name, error))
    }

    /// Whether so much is waiting that only what is needed should be added.
    pub fn is_far_behind(&self) -> bool {
        self.queue.len() - self.written > MAX_QUEUE / 8
    }

    /// How many bytes have been queued in all.
    pub fn position(&self) -> u64 {
        self.removed + self.queue.len() as u64
    }

    /// The descriptor to wait on, if bytes are waiting for it.
    pub fn backlog(&self) -> Option<BorrowedFd<'_>> {
        self.is_blocked.then(|| self.fd.as_fd())
    }

    fn write_until(&mut self, most_left: usize) -> Result {
        while self.written < self.queue.len() {
            let count = write_some(self.fd.as_fd(), &self.queue[self.written..]);
            match count.map_err(|error| cannot_write(&self.name, error))? {
                0 if self.queue.len() - self.written <= most_left => break,
                0 => wait_until_writable(self.fd.as_fd()),
                count => self.written += count,
            }
        }
        self.is_blocked = self.written < self.queue.len();
        if self.written >= (self.queue.len() - self.written).min(MAX_QUEUE / 4) {
            self.removed += self.written as u64;
            self.queue.drain(..core::mem::take(&mut self.written));
        }
        Ok(())
    }

    /// Writes what can be written now, and waits only if the queue is full.
    pub fn send(&mut self) -> Result {
        self.write_until(MAX_QUEUE)
    }

    /// The same for a writer that can wait no time, and so queues more.
    pub fn send_unless_blocked(&mut self) -> Result {
        self.write_until(8 * MAX_QUEUE)
    }

    /// The same as `send`, once there is enough to be worth waking the reader for.
    pub fn send_if_large(&mut self) -> Result {
        if self.is_blocked || self.queue.len() - self.written >= BATCH_BYTES { self.send() } else { Ok(()) }
    }

    /// Queues a record. Its body is padded to a multiple of 8 bytes.
    pub fn push(&mut self, kind: u32, body: &[u8]) {
        let size = body.len().next_multiple_of(8);
        self.queue.extend(records::header(kind, 0, size));
        self.queue.extend_from_slice(body);
        self.queue.resize(self.queue.len() + size - body.len(), 0);
    }

    /// Queues a record whose size need not be a multiple of 8.
    pub fn push_unpadded(&mut self, kind: u32, body: &[u8]) {
        self.queue.extend(records::header(kind, 0, body.len()));
        self.queue.extend_from_slice(body);
    }

    /// Writes everything.
    pub fn flush(&mut self) -> Result {
        self.write_until(0)
    }
}

impl Drop for Output {
    /// Standard output's flags are shared with the program that started the recorder.
    fn drop(&mut self) {
        _ = rustix::fs::fcntl_setfl(&self.fd, self.original_flags);
    }
}
