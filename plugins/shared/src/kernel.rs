//! Seeing the kernel's addresses.

use tracehost_sdk::{Result, target};

const KPTR_RESTRICT: &str = "/proc/sys/kernel/kptr_restrict";

/// Whether the host will get the kernel's addresses from /proc/kallsyms.
pub fn shows_addresses() -> Result<bool> {
    Ok(target::property("root").is_some() && target::read_text(KPTR_RESTRICT)?.as_deref() != Some("2"))
}

/// Lets root see kernel addresses until the run ends. The settings of the user's own machine are left alone.
pub fn reveal_addresses() -> Result {
    let may_change = target::property("root").is_some() && target::property("kind").as_deref() != Some("local");
    if may_change && target::read_text(KPTR_RESTRICT)?.as_deref() == Some("2") {
        target::set(KPTR_RESTRICT, "1")?;
    }
    Ok(())
}
