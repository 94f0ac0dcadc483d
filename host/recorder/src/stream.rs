//! The record types that the recorder adds to perf's. The host removes them when it finishes the capture.

/// A sample, as [`crate::pack`] encodes it.
pub const PACKED_SAMPLE: u32 = 200;
/// Later packed samples do not depend on earlier ones, so reading can start here.
pub const PACKING_RESET: u32 = 201;
/// Starts a file that the host could not pull by its path. The body is that path, ended by a NUL.
pub const FILE_START: u32 = 202;
/// The next bytes of the file. A record with an empty body ends it.
pub const FILE_DATA: u32 = 203;
