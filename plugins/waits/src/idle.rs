//! Whether a thread's sleeps in one place are an idle loop's: waits for work or for a timer, which delay nothing.
//!
//! A wait that is wrongly called idle hides a problem, so a wait is idle only on evidence.

use crate::call::Call;

/// From this many on, waits in one place are a loop.
pub const MIN_WAITS_OF_LOOP: u64 = 3;
/// A sleep of this length is too long for a step of a request, when nothing else is known of it.
pub const LONG_SLEEP_NS: u64 = 100_000_000;

/// A loop is idle if it takes this share of its thread's time.
const LOOP_SHARE: f64 = 0.5;
/// Fewer waits than a loop's must take this share.
const FEW_WAITS_SHARE: f64 = 0.95;
/// A sleep is no idle one if other threads were waiting for its thread during this share of it.
const HOLDING_UP_SHARE: f64 = 0.25;
/// A thread takes turns with its peers only if they in turn wait for it, for this share of its own sleeps' time.
const PEERS_WAITING_SHARE: f64 = 0.1;
/// Fewer turns than these count only if they are half of its sleeps. A pool's threads hand each other a job at times.
const MIN_TURNS: u64 = 10;
const MOSTLY: f64 = 0.5;

/// What a thread is to the recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The main thread of the command, or one that did most of the work.
    Leader,
    /// The main thread of another process that the recording is about.
    Main,
    /// Another thread of such a process.
    Worker,
    /// A thread that was recorded only because the whole machine was.
    Bystander,
}

/// What the recording shows of one thread's interruptible sleeps in one place. Shares are of their time.
#[derive(Debug, Clone, Copy)]
pub struct Evidence {
    pub role: Role,
    pub call: Call,
    /// With one that outlasts the recording.
    pub count: u64,
    /// Whether none of them ended.
    pub is_endless: bool,
    pub is_in_slice: bool,
    /// Whether the thread keeps sleeping in a place nearer to the root of its stack too, which is then its loop.
    pub is_nested: bool,
    /// Their share of the time that the thread ran or slept.
    pub share_of_thread: f64,
    /// The share of those that last [`LONG_SLEEP_NS`] or more.
    pub long_share: f64,
    /// None if the recording has no wake-ups.
    pub wakers: Option<Wakers>,
}

/// What wake-ups show of the sleeps.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wakers {
    /// The share that was ended by threads that sleep in the same place, as those do that take turns at a lock.
    pub peer_share: f64,
    /// How many sleeps those are.
    pub peer_count: u64,
    /// The time of those threads' sleeps there that this thread ended. It may be above 1.
    pub peers_waiting_share: f64,
    /// The share that was ended by one thread that mostly ran meanwhile.
    pub busy_share: f64,
    /// The least share during which a thread that was not idle waited for this one.
    pub holding_up_share: f64,
}

impl Evidence {
    fn is_loop(&self) -> bool {
        self.count >= MIN_WAITS_OF_LOOP
    }

    fn is_mostly_long(&self) -> bool {
        self.long_share >= MOSTLY
    }

    /// Whether its thread takes turns with others that sleep in the same place.
    fn is_convoy(&self, wakers: Wakers) -> bool {
        let has_turns = wakers.peer_count >= (self.count / 2).clamp(MIN_WAITS_OF_LOOP, MIN_TURNS);
        has_turns && wakers.peer_share >= MOSTLY && wakers.peers_waiting_share >= PEERS_WAITING_SHARE
    }

    /// Whether the sleeps are part of some work, or keep another thread from its own.
    fn delays_work(&self) -> bool {
        let wakers = self.wakers.unwrap_or_default();
        self.call == Call::Lock
            || self.is_in_slice
            || self.is_convoy(wakers)
            || wakers.holding_up_share >= HOLDING_UP_SHARE
    }

    fn fills_thread(&self) -> bool {
        self.share_of_thread >= if self.is_loop() { LOOP_SHARE } else { FEW_WAITS_SHARE }
    }

    pub fn is_idle(&self) -> bool {
        if self.call == Call::Standby {
            return true;
        }
        if self.delays_work() || self.is_nested {
            return false;
        }
        if self.call == Call::Epoll && self.is_loop() {
            return true;
        }
        // A thread that ends its work and goes to sleep is idle, however long the work took.
        if !self.fills_thread() && !self.is_endless {
            return false;
        }
        let waits_for_result = self.wakers.is_some_and(|wakers| wakers.busy_share >= MOSTLY);
        match (self.role, self.call) {
            (Role::Bystander, _) => true,
            (_, Call::Epoll) => !waits_for_result,
            (Role::Leader, _) => false,
            (Role::Main, Call::Poll) => !waits_for_result,
            (Role::Main, Call::Unknown) => self.is_mostly_long() && !waits_for_result,
            (Role::Main, _) => false,
            (Role::Worker, Call::Transfer) => self.is_endless,
            (Role::Worker, Call::Unknown) => self.is_endless || self.is_mostly_long() || self.wakers.is_some(),
            (Role::Worker, _) => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Call::*, Role::*, *};

    /// A thread that does little but sleep briefly in one place, and that nobody waits for.
    fn looping(role: Role, call: Call) -> Evidence {
        Evidence {
            role,
            call,
            count: 50,
            is_endless: false,
            is_in_slice: false,
            is_nested: false,
            share_of_thread: 0.9,
            long_share: 0.0,
            wakers: Some(TIMER),
        }
    }

    const TIMER: Wakers =
        Wakers { peer_share: 0.0, peer_count: 0, peers_waiting_share: 0.0, busy_share: 0.0, holding_up_share: 0.0 };
    const NAMESAKES: Option<Wakers> = Some(Wakers { peer_share: 0.9, peer_count: 45, ..TIMER });
    const PEERS: Option<Wakers> = Some(Wakers { peer_share: 0.7, peer_count: 15, peers_waiting_share: 0.7, ..TIMER });
    const HAND_OVERS: Option<Wakers> =
        Some(Wakers { peer_share: 0.7, peer_count: 4, peers_waiting_share: 0.7, ..TIMER });
    const BUSY: Option<Wakers> = Some(Wakers { busy_share: 1.0, ..TIMER });
    const AWAITED: Option<Wakers> = Some(Wakers { holding_up_share: 0.9, ..TIMER });

    #[test]
    fn waits_for_work_or_for_a_timer_are_idle() {
        for (case, evidence) in [
            ("a background writer", Evidence { long_share: 1.0, ..looping(Main, Epoll) }),
            ("the same with no stack", Evidence { long_share: 1.0, wakers: None, ..looping(Main, Unknown) }),
            ("the same, woken by namesakes", Evidence { long_share: 1.0, wakers: NAMESAKES, ..looping(Main, Unknown) }),
            ("a checkpointer", Evidence { count: 1, is_endless: true, ..looping(Main, Epoll) }),
            ("a busy event loop", Evidence { share_of_thread: 0.1, ..looping(Leader, Epoll) }),
            ("a listener", looping(Main, Poll)),
            ("a worker with a busy producer", Evidence { wakers: BUSY, ..looping(Worker, Other) }),
            ("a pool that hands a few jobs on", Evidence { wakers: HAND_OVERS, ..looping(Worker, Other) }),
            ("a worker with no stack", looping(Worker, Unknown)),
            ("a reader that nobody writes to", Evidence { count: 1, is_endless: true, ..looping(Worker, Transfer) }),
            ("a shell that waits for its child", Evidence { count: 1, wakers: BUSY, ..looping(Leader, Standby) }),
            ("a daemon", looping(Bystander, Unknown)),
            ("a daemon that woke once", Evidence { count: 1, share_of_thread: 0.99, ..looping(Bystander, Transfer) }),
        ] {
            assert!(evidence.is_idle(), "{case}");
        }
    }

    #[test]
    fn waits_that_may_delay_work_are_not_idle() {
        for (case, evidence) in [
            ("a lock", looping(Worker, Lock)),
            ("a deadlock", Evidence { count: 1, is_endless: true, ..looping(Bystander, Lock) }),
            ("a convoy in epoll", Evidence { wakers: PEERS, ..looping(Main, Epoll) }),
            ("a slow convoy", Evidence { wakers: PEERS, long_share: 1.0, ..looping(Main, Unknown) }),
            ("a convoy with no stack", Evidence { wakers: PEERS, ..looping(Bystander, Unknown) }),
            ("a convoy with no stack or wakers", Evidence { wakers: None, ..looping(Worker, Unknown) }),
            ("the same of processes", Evidence { wakers: None, ..looping(Main, Unknown) }),
            ("a wait within a request", Evidence { is_nested: true, ..looping(Main, Epoll) }),
            ("a wait within a slice", Evidence { is_in_slice: true, ..looping(Bystander, Unknown) }),
            ("a sleep under a lock", Evidence { wakers: AWAITED, long_share: 1.0, ..looping(Worker, Other) }),
            ("a worker's fdatasync or read", looping(Worker, Transfer)),
            ("a main thread's sleep", Evidence { long_share: 1.0, ..looping(Main, Other) }),
            ("the same with no stack", Evidence { long_share: 1.0, ..looping(Leader, Unknown) }),
            ("a main thread's read", looping(Main, Transfer)),
            ("a client's poll", looping(Leader, Poll)),
            ("a poll for another's result", Evidence { wakers: BUSY, ..looping(Main, Poll) }),
            ("a busy worker's sleep", Evidence { share_of_thread: 0.2, ..looping(Worker, Other) }),
            ("one sleep between two jobs", Evidence { count: 1, ..looping(Bystander, Unknown) }),
        ] {
            assert!(!evidence.is_idle(), "{case}");
        }
    }
}
