//! Off-CPU recordings.
