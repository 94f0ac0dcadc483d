//! Large tables on huge pages, where Linux gives those only on request.
//!
//! A stack tree of millions of nodes is read at random, so on small pages most of the time goes to faults and to
//! misses of the TLB. That holds for the host's heap and for a plugin's memory alike.
#![expect(unsafe_code)]

use libc::{MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    io,
};
use wasmtime::{LinearMemory, MemoryCreator, MemoryType};

/// Below this size, zeroing whole huge pages costs more than it saves.
const LARGE: usize = 4 << 20;

/// Where pages are larger than 4 KiB this may fail, which only leaves them as they are.
fn advise(start: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !start.is_null() {
        let before = start.addr() % 4096;
        // SAFETY: this advice changes neither the content nor the protection of any memory.
        unsafe { libc::madvise(start.wrapping_sub(before).cast(), before + size, MADV_HUGEPAGE) };
    }
    start
}

/// The system's allocator, with large blocks on huge pages.
pub struct HugePages;

// SAFETY: every call is passed on to the system's allocator as it came.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// A plugin's memory: a reservation between two guards, of which the first `size` bytes can be used.
struct Memory {
    mapping: usize,
    guard: usize,
    reserved: usize,
    size: usize,
}

// SAFETY: the mapping never moves and lives as long as this does. It starts as zeros, and all of it beyond `size`
// faults, as wasmtime's code relies on.
unsafe impl LinearMemory for Memory {
    fn byte_size(&self) -> usize {
        self.size
    }

    fn byte_capacity(&self) -> usize {
        self.reserved
    }

    fn grow_to(&mut self, size: usize) -> wasmtime::Result<()> {
        wasmtime::ensure!(size <= self.reserved, "its memory cannot grow to {size} bytes");
        // SAFETY: the range lies within the reservation. Sizes are whole WebAssembly pages, and so whole pages.
        if unsafe { libc::mprotect(self.as_ptr().cast(), size, PROT_READ | PROT_WRITE) } != 0 {
            return Err(io::Error::last_os_error().into());
        }
        self.size = size;
        Ok(())
    }

    fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.mapping + self.guard)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is exactly what was mapped, and its instance is gone.
        unsafe { libc::munmap(self.as_ptr().wrapping_sub(self.guard).cast(), self.reserved + 2 * self.guard) };
    }
}

// SAFETY: each memory has the reservation and the guard that were asked for.
unsafe impl MemoryCreator for HugePages {
    fn new_memory(
        &self,
        _: MemoryType,
        minimum: usize,
        _: Option<usize>,
        reserved: Option<usize>,
        guard: usize,
    ) -> Result<Box<dyn LinearMemory>, String> {
        let reserved = reserved.ok_or("its memory has no reservation")?;
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let mapping = unsafe { libc::mmap(std::ptr::null_mut(), reserved + 2 * guard, PROT_NONE, flags, -1, 0) };
        if mapping == MAP_FAILED {
            return Err(io::Error::last_os_error().to_string());
        }
        let mut memory = Memory { mapping: mapping.expose_provenance(), guard, reserved, size: 0 };
        advise(memory.as_ptr().wrapping_add(LARGE), reserved.saturating_sub(LARGE));
        memory.grow_to(minimum).map_err(|error| error.to_string())?;
        Ok(Box::new(memory))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the kernel was asked for huge pages at an address.
    fn is_advised(address: usize) -> bool {
        let holds = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&address))
        };
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let mut own = maps.lines().skip_while(|line| holds(line) != Some(true));
        own.find(|line| line.starts_with("VmFlags:")).unwrap().contains(" hg")
    }

    #[test]
    fn a_plugins_memory_grows_as_zeros_within_its_reservation_and_only_its_far_part_is_on_huge_pages() {
        let mut memory =
            HugePages.new_memory(MemoryType::new(1, None), 1 << 16, None, Some(4 * LARGE), 1 << 16).unwrap();
        memory.grow_to(3 * LARGE).unwrap();
        assert!(memory.grow_to(5 * LARGE).is_err());
        // SAFETY: that much of it may be read, and nothing else uses it.
        let bytes = unsafe { std::slice::from_raw_parts(memory.as_ptr(), memory.byte_size()) };
        assert!(bytes.len() == 3 * LARGE && bytes.iter().all(|byte| *byte == 0));
        let has_them = std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists();
        assert_eq!([0, 2 * LARGE].map(|offset| is_advised(memory.as_ptr().addr() + offset)), [false, has_them]);
    }
}
