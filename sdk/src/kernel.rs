//! Finding tracefs, and seeing the kernel's addresses, without which its functions have no names.
//!
//! The plugin's manifest must permit reading `/proc/sys/kernel/kptr_restrict`, and for [`reveal_addresses`] writing it.

use crate::{Result, target};

const KPTR_RESTRICT: &str = "/proc/sys/kernel/kptr_restrict";
const TRACEFS_MOUNTS: [&str; 3] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing", "/d/tracing"];

/// Where tracefs is mounted: `/sys/kernel/tracing`, `/sys/kernel/debug/tracing` or `/d/tracing`. The manifest must permit
/// reading `tracing_on` in each.
pub fn find_tracefs() -> Result<String> {
    let switches = target::read_texts(&TRACEFS_MOUNTS.map(|mount| format!("{mount}/tracing_on")))?;
    if let Some(position) = switches.iter().position(Option::is_some) {
        return Ok(TRACEFS_MOUNTS[position].into());
    }
    let fix = match target::property("root") {
        Some(_) => "mount it with `mount -t tracefs tracefs /sys/kernel/tracing`",
        None => "it needs root",
    };
    Err(format!("tracefs cannot be read at {}: {fix}", TRACEFS_MOUNTS.join(", ")).into())
}

/// Whether the host will get the kernel's addresses from /proc/kallsyms.
pub fn shows_addresses() -> Result<bool> {
    Ok(target::property("root").is_some() && target::read_text(KPTR_RESTRICT)?.as_deref() != Some("2"))
}

/// Whether kptr_restrict may be lowered. The settings of the user's own machine are left alone.
pub fn may_reveal_addresses() -> bool {
    target::property("root").is_some() && target::property("kind").as_deref() != Some("local")
}

/// Lets root see kernel addresses until the run ends.
pub fn reveal_addresses() -> Result {
    if may_reveal_addresses() && target::read_text(KPTR_RESTRICT)?.as_deref() == Some("2") {
        target::set(KPTR_RESTRICT, "1")?;
    }
    Ok(())
}
