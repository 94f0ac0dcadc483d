//! Reading the host's orders, a line at a time.

use super::sys;
use alloc::{string::String, vec::Vec};
use rustix::{
    event::{PollFd, PollFlags},
    fd::{BorrowedFd, OwnedFd},
};

pub enum Next {
    Line(String),
    /// The time has passed.
    Nothing,
    /// The host has gone, or a signal has come.
    End,
}

pub struct Lines {
    input: BorrowedFd<'static>,
    /// Readable once a signal says to end.
    signals: OwnedFd,
    pending: Vec<u8>,
}

impl Lines {
    pub fn new(input: BorrowedFd<'static>, signals: OwnedFd) -> Self {
        Self { input, signals, pending: Vec::new() }
    }

    /// Waits for a line, for about so many nanoseconds.
    pub fn next(&mut self, limit: u64) -> Next {
        loop {
            if let Some(end) = self.pending.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.pending.drain(..=end).collect();
                return Next::Line(String::from_utf8_lossy(line.trim_ascii()).into());
            }
            let mut fds = [PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.input, PollFlags::IN)];
            sys::poll(&mut fds, limit);
            if !fds[0].revents().is_empty() {
                return Next::End;
            }
            if fds[1].revents().is_empty() {
                return Next::Nothing;
            }
            let mut block = [0; 256];
            match rustix::io::read(self.input, &mut block) {
                Ok(0) | Err(_) => return Next::End,
                Ok(count) => self.pending.extend_from_slice(&block[..count]),
            }
        }
    }
}
