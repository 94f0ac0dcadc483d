//! Moments and stretches of time.

/// No time lies this far from zero, so the difference of any two fits an `i64`.
const LIMIT: i64 = 1 << 62;

/// Nanoseconds on an input's main clock. Zero and negative times are as real as any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Time(i64);

impl Time {
    /// The time of something that has none. It sorts before all others.
    pub const UNKNOWN: Self = Self(-LIMIT);
    /// The earliest known time.
    pub const MIN: Self = Self(1 - LIMIT);
    /// The latest time.
    pub const MAX: Self = Self(LIMIT - 1);
    /// The clock's origin.
    pub const ZERO: Self = Self(0);

    /// A known time, clamped to [`MIN`](Self::MIN) and [`MAX`](Self::MAX).
    #[inline]
    pub fn from_nanos(nanos: i64) -> Self {
        Self(nanos.clamp(Self::MIN.0, Self::MAX.0))
    }

    /// The same from a clock that cannot be negative.
    #[inline]
    pub fn from_unsigned(nanos: u64) -> Self {
        Self(nanos.min(Self::MAX.0.cast_unsigned()).cast_signed())
    }

    /// Nanoseconds since the clock's origin. That of [`UNKNOWN`](Self::UNKNOWN) means nothing.
    #[inline]
    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// None for [`UNKNOWN`](Self::UNKNOWN).
    #[inline]
    pub fn known(self) -> Option<Self> {
        (self != Self::UNKNOWN).then_some(self)
    }

    /// How many nanoseconds have passed since `earlier`. 0 if that is later, or if either is unknown.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        if earlier == Self::UNKNOWN { 0 } else { (self.0 - earlier.0).max(0).cast_unsigned() }
    }

    /// This many nanoseconds later. An unknown time stays unknown.
    #[inline]
    pub fn after(self, nanos: u64) -> Self {
        if self == Self::UNKNOWN { self } else { Self::from_nanos(self.0.saturating_add_unsigned(nanos)) }
    }

    /// This many nanoseconds earlier. An unknown time stays unknown.
    #[inline]
    pub fn before(self, nanos: u64) -> Self {
        if self == Self::UNKNOWN { self } else { Self::from_nanos(self.0.saturating_sub_unsigned(nanos)) }
    }
}

/// A stretch of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// Its first moment.
    pub start: Time,
    /// Its last moment.
    pub end: Time,
}

impl Span {
    /// Every time, the unknown one too.
    pub const ALL: Self = Self { start: Time::UNKNOWN, end: Time::MAX };

    /// From one moment to another.
    #[inline]
    pub const fn new(start: Time, end: Time) -> Self {
        Self { start, end }
    }

    /// A single moment.
    #[inline]
    pub const fn at(time: Time) -> Self {
        Self { start: time, end: time }
    }

    /// In nanoseconds.
    #[inline]
    pub fn length(self) -> u64 {
        self.end.since(self.start)
    }

    /// Whether `time` lies in it, or at either end.
    #[inline]
    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time <= self.end
    }

    /// What both have, which may be a single moment.
    #[inline]
    pub fn intersection(self, other: Self) -> Option<Self> {
        let common = Self { start: self.start.max(other.start), end: self.end.min(other.end) };
        (common.start <= common.end).then_some(common)
    }

    /// The shortest span that holds both.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// What is left of it without `hole`: up to two spans. A single moment is left only if `hole` lacks it.
    pub fn without(self, hole: Self) -> Vec<Self> {
        match self.intersection(hole) {
            Some(common) if common.length() > 0 || common == self => {
                let sides = [Self::new(self.start, common.start), Self::new(common.end, self.end)];
                sides.into_iter().filter(|side| side.start < side.end).collect()
            }
            _ => vec![self],
        }
    }

    /// Widens `range` to hold this span.
    #[inline]
    pub fn widen(self, range: &mut Option<Self>) {
        *range = Some(range.map_or(self, |range| range.union(self)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_known_time_becomes_unknown_or_overflows() {
        assert_eq!(Time::from_nanos(i64::MIN), Time::MIN);
        assert_eq!(Time::from_unsigned(u64::MAX), Time::MAX);
        assert_eq!(Time::MIN.before(u64::MAX), Time::MIN);
        assert_eq!(Time::MIN.after(u64::MAX), Time::MAX);
        assert_eq!(Time::MAX.since(Time::MIN), (1 << 63) - 2);
        assert_eq!(Time::MIN.since(Time::MAX), 0);
    }

    #[test]
    fn an_unknown_time_sorts_first_and_stays_unknown() {
        assert!(Time::UNKNOWN < Time::MIN);
        assert_eq!(Time::UNKNOWN.after(5).known(), None);
        assert_eq!(Time::ZERO.known(), Some(Time::ZERO));
        assert_eq!(Time::ZERO.since(Time::UNKNOWN), 0);
    }
}
