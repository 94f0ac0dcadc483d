//! Telling a thread's time in the kernel from its time in user space, where only the latter was sampled.
//!
//! The clock ticks once in each period on a CPU, and a tick in the kernel leaves no sample. So each sample accounts for
//! one period, and the rest is the kernel's. Each CPU has a clock of its own, and ticks come early or late, so what one
//! sample has to spare or lacks is carried over to the next.

/// How many periods are carried over at most.
const MAX_CREDIT_PERIODS: u64 = 4;

#[derive(Default)]
pub(super) struct UserTime {
    /// How much more the samples so far account for than they were given. It is negative if they were given more.
    credit: i64,
}

impl UserTime {
    /// How much of what a thread ran since its last sample, up to a new one, was in the kernel.
    pub fn kernel_part(&mut self, ran: u64, period: u64) -> u64 {
        let in_kernel = self.kernel_part_of_rest(ran, period);
        let spare = period.cast_signed().saturating_sub((ran - in_kernel).cast_signed());
        self.credit = self.credit.saturating_add(spare).min(period.saturating_mul(MAX_CREDIT_PERIODS).cast_signed());
        in_kernel
    }

    /// The same for what it ran after its last sample. Up to one period of that may have been anywhere.
    pub fn kernel_part_of_rest(&self, ran: u64, period: u64) -> u64 {
        let unaccounted = ran.saturating_sub(period.saturating_add_signed(self.credit));
        if unaccounted < period { 0 } else { unaccounted }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn missing_ticks_are_the_kernels_and_uneven_ones_are_not() {
        for (gaps, expected) in [
            (&[100, 100, 100][..], 0),
            (&[130, 70, 190, 10, 100], 0),
            (&[20, 20, 260], 0),
            (&[100, 5000, 100], 4900),
            (&[195, 205, 195, 205], 400),
        ] {
            let mut time = super::UserTime::default();
            assert_eq!(gaps.iter().map(|gap| time.kernel_part(*gap, 100)).sum::<u64>(), expected, "{gaps:?}");
        }
    }
}
