//! What kind of call a thread slept in, by the names that kernels, C libraries and runtimes have for it.

/// What a stack says of a sleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Call {
    /// It takes a lock.
    Lock,
    /// It reads or writes a file, pipe or socket.
    Transfer,
    /// It waits for a child process, a signal or a connection.
    Standby,
    /// `epoll_wait`, in which event loops wait.
    Epoll,
    /// `poll` or `select`, which serve an event loop as well as a read with a timeout.
    Poll,
    /// Any other, such as a timed sleep or the wait for a condition variable.
    Other,
    /// No stack was recorded.
    Unknown,
}

/// How many of the innermost functions of user space may name the system call. Those further out are the program's.
const MAX_WRAPPERS: usize = 2;
/// How many of them may say that a lock is being taken.
const MAX_LOCK_DEPTH: usize = 16;

/// A function's name without its namespace or class.
fn base_name(function: &str) -> &str {
    function.rsplit([':', '.']).next().unwrap_or(function)
}

/// The lower-case words of `snake_case` and `CamelCase`, where `LWLock` is `lw` and `lock`.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        if letter.is_ascii_uppercase() && letters.get(at + 1).is_some_and(char::is_ascii_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

fn takes_lock(function: &str) -> bool {
    // HotSpot's `synchronized`.
    if function == "ObjectMonitor::enter" {
        return true;
    }
    let words = words(base_name(function));
    let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    // A function such as `wait_with_lock` has its lock already.
    has_any(&["lock", "rdlock", "wrlock", "timedlock", "flock", "lockf", "setlk", "monitorenter"])
        && !has_any(&["with", "without", "under", "holding"])
}

/// The system call that a function of the kernel or of a C library is named for.
fn system_call(function: &str) -> Option<Call> {
    let name = function.rsplit_once("sys_").map_or(function, |(_, name)| name).trim_start_matches('_');
    let name = name.trim_start_matches("GI_").trim_start_matches('_').trim_start_matches("libc_");
    match name.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
        "epoll_wait" | "epoll_pwait" => Some(Call::Epoll),
        "poll" | "ppoll" | "select" | "pselect" => Some(Call::Poll),
        "wait" | "waitpid" | "waitid" | "accept" | "pause" => Some(Call::Standby),
        "sigsuspend" | "sigwait" | "sigtimedwait" | "rt_sigsuspend" | "rt_sigtimedwait" => Some(Call::Standby),
        "read" | "readv" | "pread" | "recv" | "recvfrom" | "recvmsg" | "connect" => Some(Call::Transfer),
        "write" | "writev" | "pwrite" | "send" | "sendto" | "sendmsg" | "sendfile" | "splice" => Some(Call::Transfer),
        "fsync" | "fdatasync" | "msync" | "sync_file_range" | "io_getevents" => Some(Call::Transfer),
        "futex" | "nanosleep" | "clock_nanosleep" => Some(Call::Other),
        _ => None,
    }
}

impl Call {
    /// From the short names of a stack's functions in the kernel and in user space, each innermost first.
    pub fn of(kernel: &[&str], user: &[&str]) -> Self {
        if kernel.iter().chain(user.iter().take(MAX_LOCK_DEPTH)).any(|function| takes_lock(function)) {
            return Self::Lock;
        }
        let entries = kernel.iter().filter(|function| function.contains("sys_"));
        let mut candidates = entries.chain(user.iter().take(MAX_WRAPPERS));
        candidates.find_map(|function| system_call(function)).unwrap_or(Self::Other)
    }
}

#[cfg(test)]
mod tests {
    use super::Call;

    #[test]
    fn a_call_is_told_by_its_system_call_unless_a_caller_takes_a_lock() {
        for (kernel, user, call) in [
            ("schedule ep_poll __x64_sys_epoll_wait", "[libc.so.6] main", Call::Epoll),
            ("", "__epoll_pwait android::Looper::pollOnce", Call::Epoll),
            ("", "epoll_wait wait_for_events sleep_on WaitOnLock main", Call::Lock),
            ("", "sem_wait RWLockAcquire main", Call::Lock),
            ("", "futex_wait __lll_lock_wait pthread_mutex_lock", Call::Lock),
            ("", "syscall std::sys::sync::mutex::futex::Mutex::lock_contended", Call::Lock),
            ("", "pthread_cond_wait os::PlatformEvent::park ObjectMonitor::enter", Call::Lock),
            ("schedule __arm64_sys_flock", "", Call::Lock),
            ("", "pthread_cond_wait java.util.concurrent.locks.LockSupport.park", Call::Other),
            ("", "pthread_cond_wait art::ConditionVariable::WaitHoldingLocks", Call::Other),
            ("", "pthread_cond_wait wait_with_lock block_on", Call::Other),
            ("schedule_hrtimeout_range_clock __x64_sys_clock_nanosleep", "clock_nanosleep poll", Call::Other),
            ("pipe_read ksys_read", "[libc.so.6]", Call::Transfer),
            ("", "__GI___libc_read main", Call::Transfer),
            ("", "fdatasync", Call::Transfer),
            ("do_wait __do_sys_wait4", "", Call::Standby),
            ("", "accept4 serve", Call::Standby),
            ("do_select __x64_sys_pselect6", "", Call::Poll),
            ("schedule worker_thread kthread", "", Call::Other),
        ] {
            let names = |text: &'static str| Vec::from_iter(text.split_whitespace());
            assert_eq!(Call::of(&names(kernel), &names(user)), call, "{kernel} {user}");
        }
    }
}
