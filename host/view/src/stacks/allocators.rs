//! The allocator's own frames at the inner end of a heap sample's stack.
//!
//! Every allocation ends in them, so a sample stands at their caller. Samples of other events keep them.

use super::{Frame, RawStacks};
use tracehost_model::{EventKind, Id, short_name};

/// By their short names.
const ENTRY_POINTS: [&str; 31] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "pvalloc",
    "operator new",
    "operator new[]",
    "__gnu_cxx::new_allocator::allocate",
    "std::__new_allocator::allocate",
    "std::allocator::allocate",
    "std::allocator_traits::allocate",
    "std::__1::__libcpp_allocate",
    "std::__1::__libcpp_operator_new",
    "std::__1::allocator::allocate",
    "std::__1::allocator_traits::allocate",
    "__rdl_alloc",
    "__rdl_alloc_zeroed",
    "__rdl_realloc",
    "__rust_alloc",
    "__rust_alloc_zeroed",
    "__rust_realloc",
    "__rustc::__rdl_alloc",
    "__rustc::__rdl_alloc_zeroed",
    "__rustc::__rdl_realloc",
    "__rustc::__rust_alloc",
    "__rustc::__rust_alloc_zeroed",
    "__rustc::__rust_realloc",
];

/// Rust's modules that only pass a request on.
const MODULES: [&str; 4] = ["alloc::alloc::", "<alloc::alloc::Global", "std::sys::alloc::", "<std::alloc::System"];

fn is_allocator(name: &str) -> bool {
    let may_be = name.contains("alloc") || name.contains("memalign") || name.contains("new");
    may_be && (MODULES.iter().any(|module| name.starts_with(module)) || ENTRY_POINTS.contains(&&*short_name(name)))
}

/// For each frame, whether it is one. Empty if there is no heap event. `added` are the strings after the recording's.
pub(super) fn among(frames: &[Frame], raw: &RawStacks, added: &[String]) -> Vec<bool> {
    if !raw.profile.events.rows().iter().any(|event| event.kind == EventKind::Heap) {
        return Vec::new();
    }
    let recorded = raw.names.strings.rows();
    let name = |index: usize| recorded.get(index).or_else(|| added.get(index - recorded.len()));
    frames.iter().map(|frame| name(frame.name.index()).is_some_and(|name| is_allocator(name))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_passes_a_request_on_is_the_allocators() {
        for (name, expected) in [
            ("operator new(unsigned long, std::align_val_t)", true),
            ("operator new[](unsigned long)", true),
            ("std::__new_allocator<int>::allocate(unsigned long, void const*)", true),
            ("alloc::alloc::Global::alloc_impl", true),
            ("xmalloc", false),
            ("Pool::allocate(unsigned long)", false),
            ("alloc::vec::Vec<T>::push", false),
        ] {
            assert_eq!(super::is_allocator(name), expected, "{name}");
        }
    }
}
