//! The system's allocator, with huge pages for large blocks. Most distributions give those only when asked.
//!
//! A large profile is a few long arrays that are read at random, and their page faults and misses of the TLB are
//! otherwise a tenth of a run.

#![expect(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

/// Two huge pages, so that one lies wholly within it.
const LARGE: usize = 4 << 20;

struct WithHugePages;

#[global_allocator]
static ALLOCATOR: WithHugePages = WithHugePages;

/// Gives `block` back.
#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        // SAFETY: this only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let before = block.addr() % page;
        // SAFETY: these pages are mapped, and the advice changes neither their content nor their access.
        unsafe { libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: each call is the system allocator's own, with the same arguments and the same result.
unsafe impl GlobalAlloc for WithHugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this method's contract.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the same.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the kernel lists the mapping that holds `address` as wanting huge pages.
    fn is_advised(address: usize) -> bool {
        let mut is_within = false;
        for line in std::fs::read_to_string("/proc/self/smaps").unwrap().lines() {
            let range = line.split(' ').next().and_then(|range| range.split_once('-'));
            if let Some((start, end)) = range {
                let parse = |digits| usize::from_str_radix(digits, 16).unwrap();
                is_within = (parse(start)..parse(end)).contains(&address);
            } else if is_within && let Some(flags) = line.strip_prefix("VmFlags:") {
                return flags.contains(" hg");
            }
        }
        panic!("{address:#x} is not mapped")
    }

    #[test]
    fn a_block_that_grows_large_keeps_its_bytes_and_asks_for_huge_pages() {
        let kernel_has_them = std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists();
        let mut block = vec![7_u8; 1000];
        block.resize(LARGE, 9);
        assert_eq!([block[999], block[1000], block[LARGE - 1]], [7, 9, 9]);
        assert_eq!(is_advised(block.as_ptr().addr()), kernel_has_them);
        assert_eq!(is_advised(block.as_ptr().addr() + LARGE - 1), kernel_has_them);
    }
}
