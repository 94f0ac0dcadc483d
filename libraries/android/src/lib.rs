//! Finding the start-ups and frames of Android apps among a trace's slices.

pub mod categories;
pub mod frames;
pub mod startups;

/// Whether a process belongs to an app. Where only the kernel's name for it is known, that is the last 15 bytes.
fn is_of_package(process: &str, package: &str) -> bool {
    const COMM_LENGTH: usize = 15;
    process.split(':').next() == Some(package) || (process.len() == COMM_LENGTH && package.ends_with(process))
}
