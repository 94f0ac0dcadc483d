//! Giving every run the same standard input.
//!
//! A file is rewound. A pipe or a socket is replayed: what one run has taken of it is saved for the next. It may never
//! end, and it may be meant for whoever reads it after us, so nothing is taken before a run has begun to read.

use super::failure;
use crate::linux::{Result, output, sys};
use alloc::{format, string::String, vec};
use rustix::{
    event::{PollFd, PollFlags},
    fd::{AsFd, OwnedFd},
    fs::{FileType, Mode, OFlags, SeekFrom},
    io::Errno,
    net::RecvFlags,
    pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with},
    process::Signal,
};

const MAX_SAVED: u64 = 1 << 30;
/// A pipe of this size is full with any one write, and has room again only once that has been read.
const ONE_BUFFER: usize = 4096;
const BLOCK: usize = 64 << 10;

pub enum Input {
    /// Our own, as it is.
    Shared,
    Empty,
    Rewound {
        start: u64,
    },
    Replayed(Replay),
}

pub struct Replay {
    saved: OwnedFd,
    saved_size: u64,
    is_socket: bool,
    /// Readable once a child has ended.
    child_signals: OwnedFd,
    /// The current run's pipe, until all has been written to it.
    pipe: Option<OwnedFd>,
    /// How much of what is saved the run has been sent.
    sent: u64,
    /// How many bytes it has been sent that are still in our input too.
    lent: usize,
}

impl Input {
    /// `how` is `shared`, `empty`, or for several runs, the file in which a stream is saved.
    pub fn new(how: &str) -> Result<Self> {
        let kind = rustix::fs::fstat(sys::stdin()).map(|file| FileType::from_raw_mode(file.st_mode));
        Ok(match (how, kind) {
            ("shared", _) => Self::Shared,
            ("empty", _) => Self::Empty,
            (_, Ok(kind @ (FileType::Fifo | FileType::Socket))) => {
                Self::Replayed(Replay::new(how, kind).map_err(unsaved)?)
            }
            _ => rustix::fs::tell(sys::stdin()).map_or(Self::Shared, |start| Self::Rewound { start }),
        })
    }

    /// Gives the next run's input, unless that is our own.
    pub fn begin_run(&mut self) -> rustix::io::Result<Option<OwnedFd>> {
        match self {
            Self::Shared | Self::Rewound { .. } => Ok(None),
            Self::Empty => rustix::fs::open("/dev/null", OFlags::CLOEXEC, Mode::empty()).map(Some),
            Self::Replayed(replay) => replay.begin_run().map(Some),
        }
    }

    /// Returns once the run has ended, or needs nothing more of us.
    pub fn feed_until(&mut self, mut has_ended: impl FnMut() -> bool) -> Result {
        let Self::Replayed(replay) = self else { return Ok(()) };
        while replay.pipe.is_some() {
            if replay.wait() {
                replay.advance()?;
            } else if has_ended() {
                break;
            }
        }
        Ok(())
    }

    pub fn end_run(&mut self) {
        match self {
            Self::Shared | Self::Empty => {}
            Self::Rewound { start } => _ = rustix::fs::seek(sys::stdin(), SeekFrom::Start(*start)),
            Self::Replayed(replay) => replay.pipe = None,
        }
    }
}

fn unsaved(error: Errno) -> String {
    format!("cannot save standard input for the next run: {}; redirect it from a file", sys::describe(error))
}

impl Replay {
    fn new(path: &str, kind: FileType) -> rustix::io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::APPEND | OFlags::CLOEXEC;
        let saved = rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)?;
        Ok(Self {
            saved_size: rustix::fs::seek(&saved, SeekFrom::End(0))?,
            saved,
            is_socket: kind == FileType::Socket,
            child_signals: sys::signal_descriptor(sys::signal_mask(&[Signal::CHILD]))?,
            pipe: None,
            sent: 0,
            lent: 0,
        })
    }

    fn begin_run(&mut self) -> rustix::io::Result<OwnedFd> {
        let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC)?;
        rustix::fs::fcntl_setfl(&ours, OFlags::NONBLOCK)?;
        if self.saved_size == 0 {
            fcntl_setpipe_size(&ours, ONE_BUFFER)?;
        }
        self.pipe = Some(ours);
        self.sent = 0;
        self.lent = 0;
        Ok(theirs)
    }

    fn has_something_to_send(&self) -> bool {
        self.sent < self.saved_size || self.lent > 0
    }

    /// Waits until the next step can be taken. False: a child's state has changed instead.
    fn wait(&self) -> bool {
        let step = match &self.pipe {
            Some(pipe) if self.has_something_to_send() => PollFd::new(pipe, PollFlags::OUT),
            _ => PollFd::from_borrowed_fd(sys::stdin(), PollFlags::IN),
        };
        let mut fds = [step, PollFd::new(&self.child_signals, PollFlags::IN)];
        sys::poll(&mut fds, 3600 * sys::SECOND);
        if !fds[1].revents().is_empty() {
            _ = rustix::io::read(&self.child_signals, &mut [0; 128]);
            return false;
        }
        !fds[0].revents().is_empty()
    }

    /// Sends the start of our input, and leaves it there.
    fn lend(&self, pipe: &OwnedFd) -> rustix::io::Result<usize> {
        if !self.is_socket {
            return rustix::pipe::tee(sys::stdin(), pipe, ONE_BUFFER, SpliceFlags::NONBLOCK);
        }
        let mut block = [0; ONE_BUFFER];
        let (count, _) = rustix::net::recv(sys::stdin(), &mut block, RecvFlags::PEEK)?;
        rustix::io::write(pipe, &block[..count])
    }

    /// Moves up to `most` bytes from our input to the file. False: the input has ended.
    fn save(&mut self, most: usize) -> Result<bool> {
        let mut block = vec![0; most];
        let count = rustix::io::read(sys::stdin(), &mut block[..]).map_err(unsaved)?;
        self.saved_size += count as u64;
        if self.saved_size > MAX_SAVED {
            return Err("standard input is a stream of over 1 GiB, too much to replay; redirect it from a file".into());
        }
        output::write_all(self.saved.as_fd(), &block[..count]).map_err(unsaved)?;
        Ok(count > 0)
    }

    fn advance(&mut self) -> Result {
        let Some(pipe) = self.pipe.take() else { return Ok(()) };
        let goes_on = if self.lent > 0 {
            // A run that has closed its input unread wakes us too.
            let has_read = rustix::io::ioctl_fionread(&pipe) == Ok(0);
            let lent = core::mem::take(&mut self.lent);
            self.sent = lent as u64;
            _ = fcntl_setpipe_size(&pipe, BLOCK);
            has_read && self.save(lent)?
        } else if self.sent < self.saved_size {
            let mut block = vec![0; BLOCK];
            let count = rustix::io::pread(&self.saved, &mut block[..], self.sent).map_err(failure)?;
            match rustix::io::write(&pipe, &block[..count]) {
                Ok(count) => {
                    self.sent += count as u64;
                    true
                }
                Err(error) => error == Errno::AGAIN,
            }
        } else if self.saved_size == 0 {
            self.lent = self.lend(&pipe).unwrap_or(0);
            self.lent > 0
        } else {
            self.save(BLOCK)?
        };
        self.pipe = goes_on.then_some(pipe);
        Ok(())
    }
}
