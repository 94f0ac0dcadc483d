//! What tests/programs/heap.c must be found to hold, on any machine.

use super::{Sandbox, weight};

/// Each function of `heap family`, with its callers, and the bytes that it leaks.
const FAMILY: [(&str, u64); 10] = [
    (";main;family;by_malloc ", 101),
    (";main;family;by_calloc ", 102),
    (";main;family;by_realloc ", 103),
    (";main;family;by_reallocarray ", 104),
    (";main;family;by_aligned_alloc ", 128),
    (";main;family;by_memalign ", 106),
    (";main;family;by_posix_memalign ", 107),
    (";main;family;by_strdup;", 8),
    (";main;family;by_failed_realloc ", 109),
    (";by_thread ", 113),
];

/// The flags with which no call is a jump, and no frame has a frame pointer.
pub const FLAGS: &str = "-O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread";

impl Sandbox {
    /// An event of the capture `c`, folded.
    pub fn heap(&self, event: &str) -> String {
        self.run(&format!("run folded --event {event} -i c")).ok().out
    }

    /// Checks the capture `c` of `heap family`.
    #[track_caller]
    pub fn check_malloc_family(&self) {
        let leaked = self.heap("leaked");
        for (stack, bytes) in FAMILY {
            assert_eq!(weight(&leaked, stack), bytes, "{stack}: {leaked:.6000}");
        }
        // These are called by the C library, and by the kernel.
        let from_family = leaked.lines().filter(|line| line.contains(";main;family;"));
        let from_family = from_family.collect::<Vec<_>>().join("\n");
        assert_eq!(weight(&from_family, ";by_callback "), 110, "{leaked:.6000}");
        assert_eq!(weight(&from_family, ";by_handler "), 111, "{leaked:.6000}");
        assert_eq!(weight(&from_family, &format!(";family{} ", ";by_recursion".repeat(1001))), 112, "{leaked:.6000}");
        assert!(!leaked.contains("[truncated]") && !leaked.contains("heap."), "{leaked:.6000}");
        assert_eq!(weight(&self.heap("allocated"), ";by_realloc "), 7 + 103);
        assert_eq!(weight(&self.heap("short-lived"), ";by_realloc "), 1);
    }
}
