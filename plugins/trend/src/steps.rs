//! Finding the steps in a noisy course.
//!
//! Lone spikes are taken out first. The course is then split wherever its two parts differ most, for as long as that
//! difference stands out from the noise. Last, each step is held against its own neighbours alone, and against
//! a straight line: where that fits clearly better, the course only drifted.

use std::ops::Range;
use tracehost_metrics::{Noise, Values};

/// How many standard errors a step must span. Chance passes that somewhere in under one of 200 courses.
const STEP_ERRORS: f64 = 5.0;
/// A point this many deviations from the median around it is a spike.
const SPIKE_DEVIATIONS: f64 = 3.0;
/// How many points on each side that median takes in a long course. A level that lasts no longer is a spike too.
const SPIKE_RADIUS: usize = 4;
/// The median size of the difference of two normal values, in their standard deviations.
const MEDIAN_DIFFERENCE: f64 = 0.954;
/// With fewer points than this, the course says little of its own noise.
const MIN_POINTS_FOR_NOISE: usize = 8;
/// How far single timings are then taken to differ.
const ASSUMED_SPREAD: f64 = 0.02;
/// A machine's speed wanders, so the noise is also judged between blocks of this many points.
const BLOCK: usize = 8;
/// A step stands wherever it fits worse than at its best place, or than a line, by under this many standard errors.
const PLACE_ERRORS: f64 = 3.0;

/// One input's value.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub value: f64,
    /// Its standard error, as far as the input itself shows it.
    pub error: f64,
    pub is_exact: bool,
}

impl Point {
    pub fn of(values: &Values) -> Self {
        Self { value: values.typical(), error: values.error(), is_exact: values.noise == Noise::Exact }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Step {
    /// The first input at the new level.
    pub input: usize,
    /// The levels on both sides.
    pub before: f64,
    pub after: f64,
}

/// A change that no one input made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Drift {
    /// Its first input.
    pub start: usize,
    /// Its last input, and the levels at both ends.
    pub end: Step,
}

#[derive(Default)]
pub struct Changes {
    pub steps: Vec<Step>,
    pub drifts: Vec<Drift>,
}

impl Step {
    /// Infinite if there was nothing before.
    pub fn percent(&self) -> f64 {
        100.0 * (self.after - self.before) / self.before.abs()
    }
}

fn median(numbers: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = numbers.collect();
    sorted.sort_by(f64::total_cmp);
    // Of two in the middle the lower is taken, so that the one step among three points is not taken for their noise.
    sorted.get(sorted.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
}

fn mean(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

/// Whether numbers only rise or only fall, and are too many for that to be chance.
fn goes_one_way(numbers: &[f64]) -> bool {
    numbers.len() > 4 && (numbers.is_sorted() || numbers.iter().rev().is_sorted())
}

/// The standard deviation of numbers that lie at few levels or on a slope, from the differences of neighbours.
fn deviation(numbers: &[f64]) -> f64 {
    let differences = || numbers.array_windows().map(|[one, next]| next - one);
    let slope = if goes_one_way(numbers) { median(differences()) } else { 0.0 };
    median(differences().map(|difference| (difference - slope).abs())) / MEDIAN_DIFFERENCE
}

/// The known points on a scale on which their noise is even.
struct Course {
    /// Without spikes.
    heights: Vec<f64>,
    /// The sum of the heights before each position.
    sums: Vec<f64>,
    /// The standard deviation of one point.
    noise: f64,
    /// The same for a mean of many, times the root of their number.
    long_noise: f64,
    /// How far the largest spike lay out.
    largest_spike: f64,
}

impl Course {
    fn new(points: &[Point]) -> Self {
        let is_positive = points.iter().all(|point| point.value > 0.0);
        let raw = Vec::from_iter(points.iter().map(|point| if is_positive { point.value.ln() } else { point.value }));
        let own_error = median(points.iter().map(|point| point.error / if is_positive { point.value } else { 1.0 }));
        let is_guessed = points.len() < MIN_POINTS_FOR_NOISE && is_positive && !points[0].is_exact;
        let has_no_noise = points[0].is_exact && goes_one_way(&raw);
        let between = if points.len() > 2 && !has_no_noise { deviation(&raw) } else { 0.0 };
        // The few differences of a short course may be small by luck.
        let noise = between.max(if points.len() < 4 * BLOCK { own_error } else { 0.0 });
        let noise = noise.max(if is_guessed && own_error == 0.0 { ASSUMED_SPREAD } else { 0.0 });

        let mut heights = raw.clone();
        let mut largest_spike = 0f64;
        for (index, height) in heights.iter_mut().enumerate() {
            let radius = SPIKE_RADIUS.min(index).min(raw.len() - 1 - index).min(raw.len() / MIN_POINTS_FOR_NOISE);
            let around = median(raw[index - radius..=index + radius].iter().copied());
            if (*height - around).abs() > SPIKE_DEVIATIONS * noise {
                largest_spike = largest_spike.max((*height - around).abs());
                *height = around;
            }
        }
        let blocks = Vec::from_iter(heights.chunks_exact(BLOCK).map(mean));
        let wander =
            if blocks.len() >= MIN_POINTS_FOR_NOISE { deviation(&blocks) * (BLOCK as f64).sqrt() } else { 0.0 };
        let mut sums = vec![0.0];
        for height in &heights {
            sums.push(sums[sums.len() - 1] + height - heights[0]);
        }
        Self { heights, sums, noise, long_noise: noise.max(wander), largest_spike }
    }

    /// By how much the level changes at a position within a range, and the standard error of that for a noise of 1.
    fn jump(&self, range: &Range<usize>, at: usize) -> (f64, f64) {
        let before = (at - range.start) as f64;
        let after = (range.end - at) as f64;
        let size = (self.sums[range.end] - self.sums[at]) / after - (self.sums[at] - self.sums[range.start]) / before;
        (size.abs(), (1.0 / before + 1.0 / after).sqrt())
    }

    /// The root of the squares that a step explains.
    fn contrast(&self, range: &Range<usize>, at: usize) -> f64 {
        let (size, error) = self.jump(range, at);
        size / error
    }

    fn best_split(&self, range: &Range<usize>) -> Option<usize> {
        let contrast = |at: usize| self.contrast(range, at);
        (range.start + 1..range.end).max_by(|one, other| contrast(*one).total_cmp(&contrast(*other)))
    }

    /// How many times the least that stands out from the noise a jump is.
    fn strength(&self, range: &Range<usize>, at: usize) -> f64 {
        let (size, error) = self.jump(range, at);
        let shorter = (at - range.start).min(range.end - at);
        let noise = if shorter < BLOCK { self.noise.midpoint(self.long_noise) } else { self.long_noise };
        // At an end of the course, a spike cannot be told from a step by what follows it.
        let spike = if shorter <= SPIKE_RADIUS { 2.0 * self.largest_spike } else { 0.0 };
        size / (STEP_ERRORS * noise * error).max(spike).max(f64::EPSILON.sqrt())
    }

    /// The first of `places` at which a step within a range is about as likely as at its own.
    fn likely_place(&self, range: &Range<usize>, at: usize, places: &[usize]) -> Option<usize> {
        let least = self.contrast(range, at).powi(2) - (PLACE_ERRORS * self.noise).powi(2);
        let inside = places.iter().copied().filter(|place| (range.start + 1..range.end).contains(place));
        inside.filter(|place| self.contrast(range, *place).powi(2) > least).min_by_key(|place| place.abs_diff(at))
    }

    /// The straight line through a range: its heights at both ends, and the root of the squares that it explains.
    fn line(&self, range: &Range<usize>) -> ([f64; 2], f64) {
        let heights = &self.heights[range.clone()];
        let middle = (heights.len() - 1) as f64 / 2.0;
        let offsets = || (0..heights.len()).map(|index| index as f64 - middle);
        let squares: f64 = offsets().map(|offset| offset * offset).sum();
        let slope = offsets().zip(heights).map(|(offset, height)| offset * height).sum::<f64>() / squares;
        ([-middle, middle].map(|offset| mean(heights) + slope * offset), slope.abs() * squares.sqrt())
    }

    fn is_gradual(&self, range: &Range<usize>, at: usize) -> bool {
        range.len() > 2 && self.line(range).1 > self.contrast(range, at).hypot(PLACE_ERRORS * self.noise)
    }

    /// Where steps may be. A level that is left again hardly shows in the whole, so parts of each length are tried too.
    fn candidates(&self) -> Vec<usize> {
        let count = self.heights.len();
        let mut found = Vec::new();
        let mut length = count;
        while length >= 2 {
            let starts = (0..count - length).step_by(length / 2).chain([count - length]);
            for range in starts.map(|start| start..start + length) {
                found.extend(self.best_split(&range).filter(|at| self.strength(&range, *at) > 1.0));
            }
            length = if length == 3 { 2 } else { length / 2 };
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// The inputs with no point are passed over. `min_percent` is the smallest step. `others` are the inputs at which other
/// metrics stepped: one change should not be put at two inputs because of noise.
pub fn find(points: &[Option<Point>], min_percent: f64, others: &[usize]) -> Changes {
    let (inputs, known): (Vec<usize>, Vec<Point>) =
        points.iter().enumerate().filter_map(|(input, point)| Some((input, (*point)?))).unzip();
    if known.len() < 2 {
        return Changes::default();
    }
    let course = Course::new(&known);
    let is_positive = known.iter().all(|point| point.value > 0.0);
    let value = |height: f64| if is_positive { height.exp() } else { height };
    let level = |range: Range<usize>| {
        value(course.heights[0] + (course.sums[range.end] - course.sums[range.start]) / range.len() as f64)
    };
    let step =
        |&[start, at, end]: &[usize; 3]| Step { input: inputs[at], before: level(start..at), after: level(at..end) };
    // Of two steps that are both too weak, the one that is less sure goes first.
    let weakness = |bounds: &[usize; 3]| {
        let strength = course.strength(&(bounds[0]..bounds[2]), bounds[1]);
        (strength <= 1.0 || step(bounds).percent().abs() < min_percent).then_some(strength)
    };
    let mut bounds = [vec![0], course.candidates(), vec![known.len()]].concat();
    loop {
        let weak =
            bounds.array_windows().enumerate().filter_map(|(index, bounds)| Some((index + 1, weakness(bounds)?)));
        let Some((weakest, _)) = weak.min_by(|(_, one), (_, other)| one.total_cmp(other)) else { break };
        bounds.remove(weakest);
        for index in
            [weakest - 1, weakest].into_iter().filter(|index| (1..bounds.len() - 1).contains(index)).collect::<Vec<_>>()
        {
            bounds[index] = course.best_split(&(bounds[index - 1]..bounds[index + 1])).unwrap_or(bounds[index]);
        }
    }

    let places = Vec::from_iter(others.iter().filter_map(|other| inputs.binary_search(other).ok()));
    let mut changes = Changes::default();
    let mut drift_start = None;
    for index in 1..bounds.len() - 1 {
        let range = bounds[index - 1]..bounds[index + 1];
        if course.is_gradual(&range, bounds[index]) {
            let start = drift_start.inspect(|_| _ = changes.drifts.pop()).unwrap_or(range.start);
            let [before, after] = course.line(&(start..range.end)).0.map(value);
            changes
                .drifts
                .push(Drift { start: inputs[start], end: Step { input: inputs[range.end - 1], before, after } });
            drift_start = Some(start);
        } else {
            bounds[index] = course.likely_place(&range, bounds[index], &places).unwrap_or(bounds[index]);
            changes.steps.push(step(&[range.start, bounds[index], range.end]));
            drift_start = None;
        }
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
        assert!(steps.is_empty() && matches!(drifts[..], [Drift { start: 0, end: Step { input: 199, .. } }]));
        assert!((28.0..32.0).contains(&drifts[0].end.percent()), "{drifts:?}");
    }

    #[test]
    fn a_step_that_noise_may_have_moved_goes_where_another_metric_stepped() {
        let values = [83.0, 84.0, 82.0, 83.5, 82.0, 83.0, 84.5, 83.0, 87.8, 93.0, 94.0, 92.0, 93.0, 94.5, 92.5, 93.0];
        let step = |others: &[usize]| find(&timings(values), 3.0, others).steps[0].input;
        assert_eq!([step(&[]), step(&[8]), step(&[5])], [9, 8, 9]);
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
