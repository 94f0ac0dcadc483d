//! Which table gives a system call's number its name.
//!
//! A 64-bit kernel numbers the calls of 32-bit programs as a 32-bit kernel does, and its events do not say which a call
//! was. Text traces do not even name the machine. Both are told from the numbers themselves.

use foldhash::HashSet;

/// The calls that most programs make. `exit` is left out, since it is 1 where x86-64 has `write`.
const COMMON_CALLS: &str = "read write open openat close stat stat64 fstat fstat64 newfstatat fstatat64 statx lstat lseek \
    _llseek mmap mmap2 mprotect munmap mremap madvise brk rt_sigaction rt_sigprocmask rt_sigreturn ioctl pread64 pwrite64 \
    readv writev access faccessat pipe2 dup dup2 dup3 fcntl fcntl64 poll ppoll select pselect6 epoll_wait epoll_pwait \
    epoll_ctl futex nanosleep clock_nanosleep clock_gettime sched_yield getpid gettid getuid getuid32 geteuid geteuid32 \
    socket connect accept accept4 sendto recvfrom sendmsg recvmsg setsockopt clone clone3 execve exit_group wait4 uname \
    getdents64 readlink readlinkat fsync fdatasync prctl arch_prctl set_tid_address set_robust_list prlimit64 getrandom \
    rseq setpriority getpriority timerfd_settime";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Abi {
    X86_64,
    X86,
    Aarch64,
    Arm,
    Riscv64,
}

/// The calls of one task while it ran one program.
#[derive(Default)]
pub(super) struct Evidence {
    pub numbers: HashSet<i32>,
    /// Whether an argument had more than 32 bits.
    pub is_wide: bool,
}

/// Arm's own calls, beside the table.
fn private_arm_name(number: i32) -> Option<&'static str> {
    let names = ["breakpoint", "cacheflush", "usr26", "usr32", "set_tls", "get_tls"];
    names.get(usize::try_from(number.checked_sub(0xf_0001)?).ok()?).copied()
}

impl Abi {
    /// From `uname -m`, or from a text that has such a word, as the release `6.1.0-9-arm64` has.
    pub fn named_in(text: &str) -> Option<Self> {
        text.rsplit([' ', '-', '.', '+']).find_map(|word| match word {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "i386" | "i486" | "i586" | "i686" => Some(Self::X86),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            "riscv64" => Some(Self::Riscv64),
            _ => word.starts_with("armv").then_some(Self::Arm),
        })
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::X86 => "32-bit x86",
            Self::Aarch64 => "AArch64",
            Self::Arm => "32-bit Arm",
            Self::Riscv64 => "RISC-V",
        }
    }

    /// As strace has it.
    pub fn name_of(self, number: i32) -> Option<&'static str> {
        let id = usize::try_from(number).ok()?;
        let name = match self {
            Self::X86_64 => syscalls::x86_64::Sysno::new(id)?.name(),
            Self::X86 => syscalls::x86::Sysno::new(id)?.name(),
            Self::Aarch64 => syscalls::aarch64::Sysno::new(id)?.name(),
            Self::Arm => syscalls::arm::Sysno::new(id).map(|known| known.name()).or(private_arm_name(number))?,
            Self::Riscv64 => syscalls::riscv64::Sysno::new(id)?.name(),
        };
        Some(if name == "fstatat" { "newfstatat" } else { name })
    }

    fn is_wide(self) -> bool {
        !matches!(self, Self::X86 | Self::Arm)
    }

    /// The table of the other width, which the same machine may run.
    fn sibling(self) -> Self {
        match self {
            Self::X86_64 => Self::X86,
            Self::X86 => Self::X86_64,
            Self::Aarch64 => Self::Arm,
            Self::Arm => Self::Aarch64,
            Self::Riscv64 => Self::Riscv64,
        }
    }

    /// How many of the numbers are of common calls here.
    fn fit(self, evidence: &Evidence) -> usize {
        let is_common = |name: &str| COMMON_CALLS.split(' ').any(|common| common == name);
        evidence.numbers.iter().filter(|number| self.name_of(**number).is_some_and(is_common)).count()
    }

    /// The table of one task on such a machine.
    pub fn of_task(self, evidence: &Evidence) -> Self {
        let sibling = self.sibling();
        if evidence.is_wide {
            return if self.is_wide() { self } else { sibling };
        }
        if sibling.fit(evidence) > self.fit(evidence) { sibling } else { self }
    }

    /// The machine that clearly fits the tasks' numbers best, if one does.
    pub fn guess(tasks: &[Evidence]) -> Option<Self> {
        let fit = |machine: Self| tasks.iter().map(|task| machine.of_task(task).fit(task)).sum::<usize>();
        let on_x86 = fit(Self::X86_64);
        let on_arm = fit(Self::Aarch64);
        let numbers: usize = tasks.iter().map(|task| task.numbers.len()).sum();
        let (machine, best, other) =
            if on_x86 > on_arm { (Self::X86_64, on_x86, on_arm) } else { (Self::Aarch64, on_arm, on_x86) };
        (2 * best > numbers && 10 * other < 9 * best).then_some(machine)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evidence(numbers: &[i32], is_wide: bool) -> Evidence {
        Evidence { numbers: numbers.iter().copied().collect(), is_wide }
    }

    #[test]
    fn a_32_bit_task_is_told_by_its_numbers_unless_it_has_a_64_bit_argument() {
        for (machine, numbers, is_wide, expected) in [
            (Abi::Aarch64, &[3, 4, 240][..], false, Abi::Arm),
            (Abi::Aarch64, &[3, 4, 240], true, Abi::Aarch64),
            (Abi::Aarch64, &[63, 64, 98], false, Abi::Aarch64),
            (Abi::Arm, &[63, 64], true, Abi::Aarch64),
            (Abi::X86_64, &[0, 1], false, Abi::X86_64),
            (Abi::X86_64, &[3, 4, 192, 295], false, Abi::X86),
        ] {
            assert_eq!(machine.of_task(&evidence(numbers, is_wide)), expected, "{numbers:?}");
        }
    }

    #[test]
    fn a_machine_is_guessed_only_where_one_fits_clearly() {
        assert_eq!(Abi::guess(&[evidence(&[0, 1, 257], true)]), Some(Abi::X86_64));
        assert_eq!(Abi::guess(&[evidence(&[63, 64, 56, 57], true)]), Some(Abi::Aarch64));
        assert_eq!(Abi::guess(&[evidence(&[3, 4], false)]), None);
        assert_eq!(Abi::guess(&[evidence(&[4003, 4004, 1], true)]), None);
    }

    #[test]
    fn a_machine_is_named_by_a_whole_word() {
        let names = ["Linux pi 6.1.0 armv7l", "6.1.0-9-cloud-amd64", "5.14.0-1.el9.x86_64", "farm64", "ppc64le"];
        assert_eq!(names.map(Abi::named_in), [Some(Abi::Arm), Some(Abi::X86_64), Some(Abi::X86_64), None, None]);
    }
}
