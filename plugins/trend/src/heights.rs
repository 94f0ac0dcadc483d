//! A course without its spikes, its noise, and how well a step or a line fits a part of it.

use std::ops::Range;
use tracehost_metrics::{Noise, Values, mean};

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

fn median(numbers: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = numbers.collect();
    sorted.sort_by(f64::total_cmp);
    // Of two in the middle the lower is taken, so that the one step among three points is not taken for their noise.
    sorted.get(sorted.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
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
pub struct Heights {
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
    /// Whether the heights are logarithms.
    is_positive: bool,
}

impl Heights {
    pub fn new(points: &[Point]) -> Self {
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
        Self { heights, sums, noise, long_noise: noise.max(wander), largest_spike, is_positive }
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

    pub fn best_split(&self, range: &Range<usize>) -> Option<usize> {
        let contrast = |at: usize| self.contrast(range, at);
        (range.start + 1..range.end).max_by(|one, other| contrast(*one).total_cmp(&contrast(*other)))
    }

    /// How many times the least that stands out from the noise a jump is.
    pub fn strength(&self, range: &Range<usize>, at: usize) -> f64 {
        let (size, error) = self.jump(range, at);
        let shorter = (at - range.start).min(range.end - at);
        let noise = if shorter < BLOCK { self.noise.midpoint(self.long_noise) } else { self.long_noise };
        // At an end of the course, a spike cannot be told from a step by what follows it.
        let spike = if shorter <= SPIKE_RADIUS { 2.0 * self.largest_spike } else { 0.0 };
        size / (STEP_ERRORS * noise * error).max(spike).max(f64::EPSILON.sqrt())
    }

    /// Where else in a range the noise allows a step to be. That includes its best place.
    pub fn likely_places(&self, range: &Range<usize>, best: usize) -> Vec<usize> {
        let least = self.contrast(range, best).powi(2) - (PLACE_ERRORS * self.noise).powi(2);
        (range.start + 1..range.end).filter(|place| self.contrast(range, *place).powi(2) >= least).collect()
    }

    fn value(&self, height: f64) -> f64 {
        if self.is_positive { height.exp() } else { height }
    }

    /// The value at which a range lies.
    pub fn level(&self, range: Range<usize>) -> f64 {
        self.value(self.heights[0] + (self.sums[range.end] - self.sums[range.start]) / range.len() as f64)
    }

    /// The values at both ends of the straight line through a range.
    pub fn line_ends(&self, range: &Range<usize>) -> [f64; 2] {
        self.line(range).0.map(|height| self.value(height))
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

    pub fn is_gradual(&self, range: &Range<usize>, at: usize) -> bool {
        range.len() > 2 && self.line(range).1 > self.contrast(range, at).hypot(PLACE_ERRORS * self.noise)
    }

    /// Where steps may be. A level that is left again hardly shows in the whole, so parts of each length are tried too.
    pub fn candidates(&self) -> Vec<usize> {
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
