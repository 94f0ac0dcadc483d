//! One timeline for collectors whose tools could not share a clock.

use crate::capture::Description;
use std::collections::BTreeMap;
use tracehost_target::{Device, STEP_LIMIT};

/// ftrace's clock, which goes on during suspend.
pub(crate) const BOOT: &str = "boottime";
const MONOTONIC: &str = "monotonic";

/// /proc/timer_list gives the monotonic time, and each other clock's exact offset from it.
fn from_timer_list(text: &str) -> Option<[u64; 2]> {
    let number_after =
        |text: &str, label: &str| text.split_once(label)?.1.split_whitespace().next()?.parse::<u64>().ok();
    let now = number_after(text, "now at")?;
    // Clock base 2 is the boot clock's.
    Some([now, now.checked_add(number_after(text.split_once(" clock 2:")?.1, ".offset:")?)?])
}

/// Only root may read /proc/timer_list.
fn from_agent(device: &Device) -> Option<[u64; 2]> {
    let said = device.run(&[device.agent().ok()?, "clocks".into()], STEP_LIMIT, None).ok()?.text();
    let (monotonic, boot) = said.split_once(' ')?;
    Some([monotonic.parse().ok()?, boot.parse().ok()?])
}

/// Reads the target's clocks at one moment, if its artifacts are on both of them.
pub(crate) fn read(device: &Device, capture: &Description) -> Option<BTreeMap<String, u64>> {
    let uses = |clock| capture.artifacts.iter().any(|artifact| artifact.clock.as_deref() == Some(clock));
    let times = match device.spec() {
        _ if !uses(BOOT) || !uses(MONOTONIC) => return None,
        #[cfg(target_os = "linux")]
        tracehost_target::Spec::Local => tracehost_recorder::clocks(),
        _ => match device.read_text("/proc/timer_list").ok()? {
            Some(text) => from_timer_list(&text)?,
            None => from_agent(device)?,
        },
    };
    Some([MONOTONIC.into(), BOOT.into()].into_iter().zip(times).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_boot_clock_is_the_monotonic_one_plus_its_offset() {
        let text = "now at 500 nsecs\ncpu: 0\n clock 1:\n  .offset: 99 nsecs\n clock 2:\n  .index: 2\n  .offset:     7000 nsecs\n";
        assert_eq!(super::from_timer_list(text), Some([500, 7500]));
    }
}
