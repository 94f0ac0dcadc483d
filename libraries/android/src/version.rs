//! Which Android the target runs.

use tracehost_sdk::{Result, target};

/// The SDK levels of Android's releases.
pub const ANDROID_9: u32 = 28;
pub const ANDROID_10: u32 = 29;
pub const ANDROID_11: u32 = 30;
pub const ANDROID_12: u32 = 31;

/// The target's SDK level. None: it is not Android.
pub fn level() -> Option<u32> {
    target::property("android")?.parse().ok()
}

/// Whether the target is an Android older than this one.
pub fn is_before(release: u32) -> bool {
    level().is_some_and(|level| level < release)
}

/// Whether Perfetto's own `android.log` source gets anything. SELinux denies it the log on a production build.
pub fn lets_perfetto_read_log() -> Result<bool> {
    if is_before(ANDROID_10) {
        return Ok(false);
    }
    Ok(matches!(target::run(&["getprop", "ro.build.type"])?.trim(), "userdebug" | "eng"))
}
