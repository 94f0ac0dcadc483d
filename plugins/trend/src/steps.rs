//! Finding the steps in a noisy course.
//!
//! Lone spikes are taken out first. The course is then split wherever its two parts differ most, for as long as that
//! difference stands out from the noise. Last, each step is held against its own neighbours alone, and against
//! a straight line: where that fits clearly better, the course only drifted.

use crate::heights::{Heights, Point};

/// The values on both sides of a change.
#[derive(Debug, Clone, Copy)]
pub struct Levels {
    pub before: f64,
    pub after: f64,
}

impl Levels {
    /// Infinite if there was nothing before.
    pub fn percent(&self) -> f64 {
        100.0 * (self.after - self.before) / self.before.abs()
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// The first input at the new level.
    pub input: usize,
    /// The earliest and the latest that the noise allows that to be.
    pub likely_inputs: [usize; 2],
    pub levels: Levels,
}

/// A change that no one input made.
#[derive(Debug, Clone, Copy)]
pub struct Drift {
    pub first: usize,
    pub last: usize,
    pub levels: Levels,
}

#[derive(Default)]
pub struct Changes {
    pub steps: Vec<Step>,
    pub drifts: Vec<Drift>,
}

fn levels(heights: &Heights, &[start, at, end]: &[usize; 3]) -> Levels {
    Levels { before: heights.level(start..at), after: heights.level(at..end) }
}

/// The positions at which the levels begin, and the end of the last.
fn level_bounds(heights: &Heights, count: usize, min_percent: f64) -> Vec<usize> {
    // Of two steps that are both too weak, the one that is less sure goes first.
    let weakness = |bounds: &[usize; 3]| {
        let strength = heights.strength(&(bounds[0]..bounds[2]), bounds[1]);
        (strength <= 1.0 || levels(heights, bounds).percent().abs() < min_percent).then_some(strength)
    };
    let mut bounds = [vec![0], heights.candidates(), vec![count]].concat();
    loop {
        let weak =
            bounds.array_windows().enumerate().filter_map(|(index, bounds)| Some((index + 1, weakness(bounds)?)));
        let Some((weakest, _)) = weak.min_by(|(_, one), (_, other)| one.total_cmp(other)) else { return bounds };
        bounds.remove(weakest);
        for index in (weakest - 1).max(1)..(weakest + 1).min(bounds.len() - 1) {
            bounds[index] = heights.best_split(&(bounds[index - 1]..bounds[index + 1])).unwrap_or(bounds[index]);
        }
    }
}

/// The inputs with no point are passed over. `min_percent` is the smallest step. `others` are the inputs at which other
/// metrics stepped: one change should not be put at two inputs because of noise.
pub fn find(points: &[Option<Point>], min_percent: f64, others: &[usize]) -> Changes {
    let (inputs, known): (Vec<usize>, Vec<Point>) =
        points.iter().enumerate().filter_map(|(input, point)| Some((input, (*point)?))).unzip();
    let mut changes = Changes::default();
    if known.len() < 2 {
        return changes;
    }
    let heights = Heights::new(&known);
    let mut bounds = level_bounds(&heights, known.len(), min_percent);
    let mut drift_start = None;
    for index in 1..bounds.len() - 1 {
        let range = bounds[index - 1]..bounds[index + 1];
        let best = bounds[index];
        if heights.is_gradual(&range, best) {
            if drift_start.is_some() {
                changes.drifts.pop();
            }
            let start = *drift_start.get_or_insert(range.start);
            let [before, after] = heights.line_ends(&(start..range.end));
            let levels = Levels { before, after };
            changes.drifts.push(Drift { first: inputs[start], last: inputs[range.end - 1], levels });
            continue;
        }
        drift_start = None;
        let places = heights.likely_places(&range, best);
        let shared = places.iter().copied().filter(|place| others.contains(&inputs[*place]));
        bounds[index] = shared.min_by_key(|place| place.abs_diff(best)).unwrap_or(best);
        changes.steps.push(Step {
            input: inputs[bounds[index]],
            likely_inputs: [places.first(), places.last()].map(|place| inputs[*place.unwrap_or(&best)]),
            levels: levels(&heights, &[range.start, bounds[index], range.end]),
        });
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Random(u64);

    impl Random {
        fn uniform(&mut self) -> f64 {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (self.0 >> 11) as f64 / (1u64 << 53) as f64
        }

        fn normal(&mut self) -> f64 {
            (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0
        }
    }

    fn steps_in(values: impl IntoIterator<Item = f64>, is_exact: bool) -> Vec<usize> {
        let point = |value: f64| value.is_finite().then_some(Point { value, error: 0.0, is_exact });
        find(&Vec::from_iter(values.into_iter().map(point)), 3.0, &[]).steps.iter().map(|step| step.input).collect()
    }

    /// 200 points with this much noise, of which one in 25 is a spike, around these levels.
    fn noisy(seed: u64, spread: f64, level: impl Fn(usize) -> f64) -> Vec<usize> {
        let mut random = Random(seed);
        let mut value = |index| {
            let spike = if random.uniform() < 0.04 { 1.0 + random.uniform() } else { 1.0 };
            level(index) * spike * (1.0 + spread * random.normal())
        };
        steps_in((0..200).map(&mut value), false)
    }

    #[test]
    fn one_step_of_five_percent_among_200_noisy_points_is_found_and_no_other() {
        for (spread, tolerance) in [(0.01, 2), (0.02, 6)] {
            let is_right = |seed: &u64| {
                let planted = 20 + *seed as usize % 160;
                let found = noisy(*seed, spread, |index| if index < planted { 100.0 } else { 105.0 });
                matches!(found[..], [only] if only.abs_diff(planted) <= tolerance)
            };
            let right = (0..500).filter(is_right).count();
            assert!(right >= 485, "{right} of 500 at {spread}");
        }
    }

    #[test]
    fn noise_alone_has_no_steps() {
        let with_steps = (0..500).filter(|seed| !noisy(*seed, 0.05, |_| 100.0).is_empty()).count();
        assert!(with_steps <= 10, "{with_steps} of 500");
    }

    #[test]
    fn a_regression_that_was_reverted_has_two_steps() {
        assert_eq!(noisy(1, 0.01, |index| if (90..100).contains(&index) { 120.0 } else { 100.0 }), [90, 100]);
    }

    fn timings(values: impl IntoIterator<Item = f64>) -> Vec<Option<Point>> {
        values.into_iter().map(|value| Some(Point { value, error: 0.0, is_exact: false })).collect()
    }

    #[test]
    fn a_slow_climb_is_one_drift_and_no_step() {
        let mut random = Random(1);
        let climb = (0..200).map(|index| (100.0 + 0.15 * f64::from(index)) * (1.0 + 0.01 * random.normal()));
        let Changes { steps, drifts } = find(&timings(climb), 3.0, &[]);
        assert!(steps.is_empty() && matches!(drifts[..], [Drift { first: 0, last: 199, .. }]));
        assert!((28.0..32.0).contains(&drifts[0].levels.percent()), "{drifts:?}");
    }

    #[test]
    fn a_step_that_noise_may_have_moved_goes_where_another_metric_stepped() {
        let values = [83.0, 84.0, 82.0, 83.5, 82.0, 83.0, 84.5, 83.0, 87.8, 93.0, 94.0, 92.0, 93.0, 94.5, 92.5, 93.0];
        let step = |others: &[usize]| find(&timings(values), 3.0, others).steps[0].input;
        assert_eq!([step(&[]), step(&[8]), step(&[5])], [9, 8, 9]);
        assert_eq!(find(&timings(values), 3.0, &[]).steps[0].likely_inputs, [8, 9]);
    }

    #[test]
    fn a_short_course_steps_only_by_more_than_its_kind_of_noise() {
        assert_eq!(steps_in([100.0, 104.0], true), [1]);
        assert_eq!(steps_in([100.0, 104.0], false), [0; 0]);
        assert_eq!(steps_in([100.0, 101.0, 99.0, 100.0, 150.0], false), [4]);
        assert_eq!(steps_in([100.0, 100.0, 200.0, 100.0, 100.0], true), [2, 3]);
        assert_eq!(steps_in([0.0, 0.0, f64::NAN, 7.0, 7.0], true), [3]);
        assert_eq!(steps_in([1000.0, 1200.0, 1400.0, 1600.0, 1800.0, 2000.0], true), [1, 2, 3, 4, 5]);
        assert_eq!(steps_in([5.0; 30], true), [0; 0]);
    }
}
