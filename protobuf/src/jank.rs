//! What SurfaceFlinger's frame timeline says went wrong with a frame, and which of that is a missed frame.
//!
//! The names and the rules are those of Perfetto's `android.frames.jank_type`.

use std::fmt;

/// What one bit says of a frame.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    AppLate,
    SurfaceFlingerLate,
    Dropped,
    /// It was not missed for this.
    Harmless,
}

/// The bits of `JankType`, in the order in which Perfetto names them.
const KNOWN: [(u32, &str, Effect); 15] = [
    (1 << 1, "SurfaceFlinger Scheduling", Effect::SurfaceFlingerLate),
    (1 << 2, "Prediction Error", Effect::SurfaceFlingerLate),
    (1 << 3, "Display HAL", Effect::SurfaceFlingerLate),
    (1 << 4, "SurfaceFlinger CPU Deadline Missed", Effect::SurfaceFlingerLate),
    (1 << 5, "SurfaceFlinger GPU Deadline Missed", Effect::SurfaceFlingerLate),
    (1 << 6, "App Deadline Missed", Effect::AppLate),
    (1 << 12, "App Resynced Jitter", Effect::AppLate),
    (1 << 7, "Buffer Stuffing", Effect::Harmless),
    (1 << 8, "Unknown Jank", Effect::Harmless),
    (1 << 9, "SurfaceFlinger Stuffing", Effect::Harmless),
    (1 << 10, "Dropped Frame", Effect::Dropped),
    (1 << 11, "Non Animating", Effect::Harmless),
    (1 << 13, "Display not ON", Effect::Harmless),
    (1 << 14, "ModeChange in progress", Effect::Harmless),
    (1 << 15, "PowerModeChange in progress", Effect::Harmless),
];
/// The bit that says that there is no jank.
const NO_JANK: u32 = 1;
const UNKNOWN_BIT: &str = "Unknown bit 0x";

/// A set of jank types. It is shown as their names, with commas between, or as `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct JankTypes(u32);

impl JankTypes {
    /// From a frame's `jank_type`.
    pub fn from_bits(bits: u32) -> Self {
        Self(bits & !NO_JANK)
    }

    /// From the text that they are shown as.
    pub fn parse(text: &str) -> Self {
        let bit_of = |name: &str| match KNOWN.iter().find(|(_, known, _)| *known == name) {
            Some((bit, ..)) => Some(*bit),
            None => u32::from_str_radix(name.strip_prefix(UNKNOWN_BIT)?, 16).ok(),
        };
        Self::from_bits(text.split(", ").filter_map(bit_of).fold(0, |bits, bit| bits | bit))
    }

    /// Those of either.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn has(self, wanted: Effect) -> bool {
        KNOWN.iter().any(|(bit, _, effect)| *effect == wanted && self.0 & bit != 0)
    }

    /// Whether the app missed its deadline.
    pub fn is_app_late(self) -> bool {
        self.has(Effect::AppLate)
    }

    /// Whether SurfaceFlinger or the display did.
    pub fn is_surfaceflinger_late(self) -> bool {
        self.has(Effect::SurfaceFlingerLate)
    }

    /// Whether the frame was never shown.
    pub fn is_dropped(self) -> bool {
        self.has(Effect::Dropped)
    }

    /// Whether the frame is janky: late for either reason, or dropped.
    pub fn is_missed(self) -> bool {
        self.is_app_late() || self.is_surfaceflinger_late() || self.is_dropped()
    }

    /// Those that are newer than this table.
    pub fn unknown(self) -> Self {
        Self(KNOWN.iter().fold(self.0, |bits, (bit, ..)| bits & !bit))
    }

    /// The name of each.
    pub fn names(self) -> Vec<String> {
        let known = KNOWN.iter().filter(|(bit, ..)| self.0 & bit != 0).map(|(_, name, _)| name.to_string());
        let Self(unknown) = self.unknown();
        let unknown_bits = (0..u32::BITS).map(|position| 1 << position).filter(|bit: &u32| unknown & bit != 0);
        known.chain(unknown_bits.map(|bit| format!("{UNKNOWN_BIT}{bit:x}"))).collect()
    }
}

impl fmt::Display for JankTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 { f.write_str("None") } else { f.write_str(&self.names().join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_late_or_dropped_frame_is_missed() {
        for (bits, text, is_app_late, is_surfaceflinger_late, is_missed) in [
            (1, "None", false, false, false),
            (128, "Buffer Stuffing", false, false, false),
            (128 + 64, "App Deadline Missed, Buffer Stuffing", true, false, true),
            (4096, "App Resynced Jitter", true, false, true),
            (4096 + 8, "Display HAL, App Resynced Jitter", true, true, true),
            (4, "Prediction Error", false, true, true),
            (1024, "Dropped Frame", false, false, true),
            (256 + 512, "Unknown Jank, SurfaceFlinger Stuffing", false, false, false),
            (2048 + 8192, "Non Animating, Display not ON", false, false, false),
            (16384 + 32768, "ModeChange in progress, PowerModeChange in progress", false, false, false),
            (0x8001_0040, "App Deadline Missed, Unknown bit 0x10000, Unknown bit 0x80000000", true, false, true),
        ] {
            let types = JankTypes::from_bits(bits);
            assert_eq!(types.to_string(), text);
            assert_eq!(JankTypes::parse(text), types);
            assert_eq!(types.is_app_late(), is_app_late, "{text}");
            assert_eq!(types.is_surfaceflinger_late(), is_surfaceflinger_late, "{text}");
            assert_eq!(types.is_missed(), is_missed, "{text}");
        }
    }
}
