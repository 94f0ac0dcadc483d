//! callgrind and cachegrind, against their own annotators.
