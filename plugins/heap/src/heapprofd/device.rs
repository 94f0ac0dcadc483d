//! What heapprofd can do on each version and build of Android. Root changes none of it.

use tracehost_android::version::{self, ANDROID_10, ANDROID_12};
use tracehost_sdk::{Result, target};

pub struct Device {
    level: u32,
    is_x86: bool,
    /// A userdebug or eng build, on which nearly any process may be profiled.
    pub is_development_build: bool,
}

impl Device {
    pub fn read() -> Result<Self> {
        let arch = target::property("arch").unwrap_or_default();
        Ok(Self {
            level: version::level().ok_or("the device does not say which Android it runs")?,
            is_x86: matches!(arch.as_str(), "x86_64" | "x86" | "i686" | "i386"),
            is_development_build: version::is_development_build()?,
        })
    }

    pub fn check_heapprofd(&self) -> Result {
        if self.level < ANDROID_10 {
            Err("the device has no heapprofd, which came with Android 10; use a newer one".into())
        } else if self.level == ANDROID_10 && self.is_x86 {
            Err("Android 10's heapprofd does not work on x86; use an image of Android 11 or later".into())
        } else {
            Ok(())
        }
    }

    pub fn check_java(&self) -> Result {
        if self.level < ANDROID_12 {
            return Err("--java needs Android 12; without it, the native allocations are recorded".into());
        }
        Ok(())
    }

    /// What can be recorded, for `doctor`.
    pub fn describe(&self) -> String {
        let allocations = if self.check_java().is_ok() { "native and Java" } else { "native" };
        let processes =
            if self.is_development_build { "apps and other programs" } else { "profileable and debuggable apps" };
        format!("heapprofd, for the {allocations} allocations of {processes}")
    }
}
