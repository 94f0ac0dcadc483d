//! Which Android the target runs.

use tracehost_sdk::{Result, target};

/// The SDK level of Android 9.
pub const ANDROID_9: u32 = 28;
/// The SDK level of Android 10.
pub const ANDROID_10: u32 = 29;
/// The SDK level of Android 11.
pub const ANDROID_11: u32 = 30;
/// The SDK level of Android 12.
pub const ANDROID_12: u32 = 31;

/// The target's SDK level. None: it is not Android.
pub fn level() -> Option<u32> {
    target::property("android")?.parse().ok()
}

/// Whether the target is an Android older than this one.
pub fn is_before(release: u32) -> bool {
    level().is_some_and(|level| level < release)
}

/// Whether it is a development build, and not the `user` build that phones are sold with. The plugin's manifest must
/// permit it to run `getprop`.
pub fn is_development_build() -> Result<bool> {
    Ok(matches!(target::run(&["getprop", "ro.build.type"])?.trim(), "userdebug" | "eng"))
}
