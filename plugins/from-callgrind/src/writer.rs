//! The programs that write this format, which differ in how a file ends.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Writer {
    /// Each part ends with `totals:`. Its `summary:` comes first, and may be more than the sum of the lines.
    Callgrind,
    /// It names no creator, and ends with a `summary:` that is the sum of the lines.
    Cachegrind,
    /// It ends with a `summary:` of the request's time and peak memory, which is no sum.
    Xdebug,
    /// Any other that has named itself or the format's version.
    Other,
    #[default]
    Unknown,
}

impl Writer {
    /// What is known once this line of the header has been read.
    pub fn after_header(self, key: &[u8], value: &[u8]) -> Self {
        match key {
            b"creator" if value.starts_with(b"callgrind") => Self::Callgrind,
            b"creator" if value.starts_with(b"xdebug") => Self::Xdebug,
            b"creator" => Self::Other,
            b"version" | b"positions" if matches!(self, Self::Unknown | Self::Cachegrind) => Self::Other,
            b"cmd" if self == Self::Unknown => Self::Cachegrind,
            _ => self,
        }
    }

    /// The key of the line that follows the costs of a whole file.
    pub fn last_key(self) -> Option<&'static [u8]> {
        match self {
            Self::Callgrind => Some(b"totals"),
            Self::Cachegrind | Self::Xdebug => Some(b"summary"),
            Self::Other | Self::Unknown => None,
        }
    }

    /// Whether a line with this key states the sum of the lines.
    pub fn states_sum(self, key: &[u8]) -> bool {
        key == b"totals" || (key == b"summary" && self == Self::Cachegrind)
    }
}
