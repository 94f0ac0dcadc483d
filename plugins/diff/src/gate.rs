//! Whether a metric grew by more than a limit. Nothing here reads a view.

use tracehost_metrics::{Change, Design, Interval, MIN_RUNS_FOR_NOISE, Metric, Noise, Side, Values};

/// The numbers of pairs at which an open-ended comparison may stop. Its end is one more look.
const LOOKS: [usize; 11] = [10, 15, 22, 33, 50, 75, 110, 165, 240, 1000, 4000];
pub const SEQUENTIAL: Design = Design::Sequential(LOOKS.len() + 1);
/// How many pairs are enough where the metric is known only once the recording has been read.
const PAIRS_FOR_UNSEEN_METRIC: usize = 22;
/// What an open-ended comparison settles for, in percent, where it has no limit or a smaller one.
const FINEST_LIMIT: f64 = 1.0;
const LIMIT_WITHOUT_GATE: f64 = 2.0;

/// A gate passes only if it rules out a growth of this many times its limit, or of the limit and so many points.
const BLIND_FACTOR: f64 = 3.0;
const BLIND_POINTS: f64 = 5.0;
/// By default, the CPU time of a command that mostly waits is weighed against this part of its wall time.
const LEAST_CPU_SHARE: f64 = 0.1;
/// By default, single runs may differ by this many nanoseconds: starting a process varies that much.
const START_JITTER: f64 = 1e6;

/// Two recordings of one program differ by this part of its CPU time, and so many nanoseconds, for reasons that repeats
/// cannot show.
const DRIFT: f64 = 0.05;
const DRIFT_NANOSECONDS: f64 = 1e5;
/// A smaller difference in the machine's load is no more than the error of measuring that.
const NOTICEABLE_LOAD: f64 = 0.2;
/// The kernel counts busy time in ticks, so the load during runs of fewer nanoseconds than this is only a guess.
const LEAST_TIME_FOR_LOAD: f64 = 2e8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Inconclusive,
    Slower,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Inconclusive => "inconclusive",
            Self::Slower => "slower",
        }
    }
}

/// One metric of both sides.
pub struct Compared {
    pub metric: Metric,
    pub values: [Values; 2],
    pub change: Change,
    /// By how many percent it may grow. None if no gate goes by it.
    pub limit: Option<f64>,
    /// The same without what is allowed for between recordings.
    between_runs: Change,
    /// The largest growth that it does not rule out, drift aside.
    most_growth: f64,
}

/// How much busier the machine was during the second side, in threads for each CPU.
pub fn load_growth(sides: &[Side; 2]) -> f64 {
    let growth = sides[1].machine_load().zip(sides[0].machine_load()).map(|(after, before)| after - before);
    growth.filter(|growth| growth.abs() >= NOTICEABLE_LOAD).unwrap_or(0.0)
}

fn typical(side: &Side, metric: &Metric) -> Option<f64> {
    side.measured(metric).map(|values| values.typical())
}

/// The percentage of the quieter side's value that a load of so many more threads for each CPU may add to a time. They
/// share caches and cores with the program, and make it wait.
fn effect_of_load(metric: &Metric, load: f64, quieter: &Side, busier: &Side) -> f64 {
    let slowdown = 100.0 * load.min(1.0);
    let [Some(quiet_cpu), Some(busy_cpu)] = [quieter, busier].map(|side| typical(side, &Metric::Cpu)) else {
        return slowdown;
    };
    match typical(quieter, &Metric::Wall) {
        Some(wall) if *metric == Metric::Wall => {
            // With several threads, the CPU time is more than the time that can be stretched.
            let stretched = |cpu: f64| cpu.min(wall) / wall.max(1.0);
            slowdown * stretched(quiet_cpu) + 100.0 * load * stretched(busy_cpu)
        }
        _ => slowdown,
    }
}

/// The percentage by which a time may differ between two recordings, however steady each is.
fn drift(metric: &Metric, before: &Values, side: &Side) -> f64 {
    let busy_share = match typical(side, &Metric::Cpu) {
        Some(cpu) if *metric == Metric::Wall => (cpu / before.typical()).min(1.0),
        _ => 1.0,
    };
    let jitter = if before.unit == "nanoseconds" { DRIFT_NANOSECONDS / before.typical().max(1.0) } else { 0.0 };
    100.0 * (DRIFT * busy_share + jitter.min(1.0))
}

/// The percentage that a busier machine may have added to the first side.
fn hidden_by_load(metric: &Metric, sides: &[Side; 2]) -> f64 {
    let time = |side: &Side| typical(side, &Metric::Wall).unwrap_or(0.0) * side.count() as f64;
    let is_known = sides.iter().all(|side| time(side) >= LEAST_TIME_FOR_LOAD);
    if is_known { effect_of_load(metric, (-load_growth(sides)).max(0.0), &sides[1], &sides[0]) } else { 0.0 }
}

/// The growth that a gate with this limit must rule out.
fn blind_spot(limit: f64) -> f64 {
    (limit * BLIND_FACTOR).max(limit + BLIND_POINTS)
}

impl Compared {
    pub fn new(metric: Metric, values: [Values; 2], sides: &[Side; 2], design: Design) -> Self {
        let between_runs = Change::between(values.each_ref(), design);
        let mut change = between_runs;
        let are_times_apart = design == Design::Apart && values[0].noise == Noise::Timing;
        if are_times_apart {
            let added = effect_of_load(&metric, load_growth(sides).max(0.0), &sides[0], &sides[1]);
            change.allow_for(hidden_by_load(&metric, sides), added);
        }
        let most_growth = change.typical.high;
        if are_times_apart && values[0].each.len() >= MIN_RUNS_FOR_NOISE {
            let drift = drift(&metric, &values[0], &sides[0]);
            change.allow_for(drift, drift);
        }
        Self { metric, values, change, limit: None, between_runs, most_growth }
    }

    /// Gives it the limit of a gate that goes by it without having been told to.
    pub fn limit_by_default(&mut self, limit: f64, before: &Side) {
        let own = self.values[0].typical().max(1.0);
        let wall = if self.metric == Metric::Cpu { typical(before, &Metric::Wall).unwrap_or(0.0) } else { 0.0 };
        let is_single_time = matches!(self.metric, Metric::Wall | Metric::Cpu) && !self.shows_noise();
        let jitter = if is_single_time { 100.0 * START_JITTER / own } else { 0.0 };
        self.limit = Some((limit * (LEAST_CPU_SHARE * wall / own).max(1.0)).max(jitter));
    }

    pub fn shows_noise(&self) -> bool {
        self.values.iter().all(|values| values.each.len() >= MIN_RUNS_FOR_NOISE)
    }

    fn exceeds(&self, interval: Interval) -> bool {
        self.limit.is_some_and(|limit| interval.percent > limit && interval.low > 0.0)
    }

    /// Whether the mean run grew by more than one disturbed run explains.
    fn has_mean_grown(&self) -> bool {
        let Some(limit) = self.limit else { return false };
        if !self.shows_noise() {
            return false;
        }
        let [before, after] = self.values.each_ref().map(Values::mean_without_worst);
        let growth = self.change.mean.percent;
        growth > blind_spot(limit) || (growth > limit && after > before * (1.0 + limit / 100.0))
    }

    /// Whether the verdict rests on the mean run, and not on the typical one.
    pub fn goes_by_mean(&self) -> bool {
        let has_typical_grown = self.limit.is_some_and(|limit| self.change.typical.percent > limit);
        let is_suspect = self.has_mean_grown() && !has_typical_grown;
        (self.exceeds(self.change.mean) || is_suspect) && !self.exceeds(self.change.typical)
    }

    /// The estimate that the verdict rests on, and the values that it is between.
    pub fn shown(&self) -> (Interval, [f64; 2]) {
        if self.goes_by_mean() {
            (self.change.mean, self.values.each_ref().map(Values::mean))
        } else {
            (self.change.typical, self.values.each_ref().map(Values::typical))
        }
    }

    /// None if no gate goes by it.
    pub fn verdict(&self) -> Option<Verdict> {
        let limit = self.limit?;
        let (shown, _) = self.shown();
        let is_blind = self.shows_noise() && self.most_growth > blind_spot(limit);
        Some(match shown {
            _ if self.exceeds(shown) => Verdict::Slower,
            // One recording, given twice.
            _ if self.values[0] == self.values[1] => Verdict::Passed,
            _ if shown.percent > limit || is_blind => Verdict::Inconclusive,
            _ => Verdict::Passed,
        })
    }

    /// Whether the runs alone would give a verdict, so that only interleaving them can settle it.
    pub fn is_clouded_by_drift(&self) -> bool {
        let is_hidden = self.limit.is_some_and(|limit| {
            self.between_runs.typical.high <= blind_spot(limit) && self.most_growth > blind_spot(limit)
        });
        self.exceeds(self.between_runs.typical) || is_hidden
    }

    /// How many runs of each side would tell a growth of its limit from none.
    pub fn runs_needed(&self) -> Option<u64> {
        if self.goes_by_mean() {
            return Some(self.between_runs.runs_to_confirm_mean());
        }
        self.change.runs_to_see(self.limit?.max(FINEST_LIMIT))
    }

    /// Whether more runs would not change what it says.
    fn is_clear(&self) -> bool {
        let Change { typical, mean, .. } = self.change;
        match self.limit.map(|limit| limit.max(FINEST_LIMIT)) {
            Some(limit) if self.verdict() == Some(Verdict::Slower) => self.shown().0.low > limit,
            Some(limit) => self.verdict() == Some(Verdict::Passed) && typical.high <= limit && mean.percent <= limit,
            None => typical.low > 0.0 || typical.high < 0.0 || self.change.detectable <= LIMIT_WITHOUT_GATE,
        }
    }
}

pub fn is_look(pairs: usize) -> bool {
    LOOKS.contains(&pairs)
}

/// Whether an open-ended comparison may stop at a look. With `has_unseen`, it has more metrics than these.
pub fn is_settled(compared: &[Compared], has_unseen: bool, pairs: usize) -> bool {
    let is_clearly_slower = |one: &Compared| one.verdict() == Some(Verdict::Slower) && one.is_clear();
    let has_enough = !has_unseen || pairs >= PAIRS_FOR_UNSEEN_METRIC;
    has_enough && (compared.iter().any(is_clearly_slower) || compared.iter().all(Compared::is_clear))
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::{runs::CommandRun, view::Source};

    /// Runs with these wall and CPU times in milliseconds, under a load.
    fn side(walls: &[f64], cpu_share: f64, load: f64) -> Side {
        let run = |wall: &f64| CommandRun {
            is_baseline: false,
            start: None,
            wall: Some((wall * 1e6) as u64),
            user: Some((wall * 1e6 * cpu_share) as u64),
            system: Some(0),
            max_rss: None,
            asleep: None,
            exit_status: Some(0),
            measures: Vec::new(),
        };
        let source = Source { name: String::new(), properties: vec![("machine-load".into(), load.to_string())] };
        Side::new(0, source, &Vec::from_iter(walls.iter().map(run)), false)
    }

    fn compare(metric: Metric, sides: [Side; 2], design: Design) -> Compared {
        let values = sides.each_ref().map(|side| side.measured(&metric).unwrap());
        let mut compared = Compared::new(metric, values, &sides, design);
        compared.limit_by_default(3.0, &sides[0]);
        compared
    }

    fn times(usual: f64, spread: f64, count: usize) -> Vec<f64> {
        (0..count).map(|run| usual * (1.0 + spread * ((run as f64 + usual) * 2.4).sin())).collect()
    }

    #[test]
    fn growth_fails_only_beyond_the_noise_and_noise_far_above_the_limit_passes_nothing() {
        for (after, spread, count, expected) in [
            (110.0, 0.01, 10, Verdict::Slower),
            (102.0, 0.01, 10, Verdict::Passed),
            (60.0, 0.2, 10, Verdict::Passed),
            (110.0, 0.5, 5, Verdict::Inconclusive),
            (99.0, 0.5, 5, Verdict::Inconclusive),
            (110.0, 0.0, 1, Verdict::Inconclusive),
            (200.0, 0.0, 1, Verdict::Slower),
            (101.0, 0.0, 1, Verdict::Passed),
        ] {
            let sides = [100.0, after].map(|usual| side(&times(usual, spread, count), 1.0, 0.0));
            assert_eq!(compare(Metric::Wall, sides, Design::Paired).verdict(), Some(expected), "{after} {spread}");
        }
    }

    #[test]
    fn a_busier_machine_explains_waiting_for_a_cpu_and_not_a_sleep() {
        let verdict = |wall: f64, load| {
            let sides = [side(&times(100.0, 0.01, 10), 1.0, 0.0), side(&times(wall, 0.01, 10), 100.0 / wall, load)];
            compare(Metric::Wall, sides, Design::Apart).verdict().unwrap()
        };
        assert_eq!([verdict(250.0, 1.5), verdict(104.0, 0.0)], [Verdict::Inconclusive; 2]);
        assert_eq!([verdict(250.0, 0.1), verdict(600.0, 1.5), verdict(110.0, 0.0)], [Verdict::Slower; 3]);
    }

    #[test]
    fn a_load_during_the_first_recording_passes_nothing_that_it_could_hide() {
        let verdict = |wall: f64| {
            let sides = [side(&times(200.0, 0.01, 10), 0.5, 1.0), side(&times(wall, 0.01, 10), 1.0, 0.0)];
            compare(Metric::Wall, sides, Design::Apart).verdict().unwrap()
        };
        assert_eq!([40.0, 137.0, 300.0].map(verdict), [Verdict::Passed, Verdict::Inconclusive, Verdict::Slower]);
    }

    #[test]
    fn a_few_slow_runs_are_no_pass_and_one_that_was_disturbed_a_little_is() {
        let verdict = |(every, slow, count)| {
            let after = Vec::from_iter((1..=count).map(|run| if run % every == 0 { slow } else { 100.0 }));
            let sides = [side(&vec![100.0; count], 1.0, 0.0), side(&after, 1.0, 0.0)];
            compare(Metric::Wall, sides, Design::Paired).verdict().unwrap()
        };
        assert_eq!([(10, 1000.0, 40), (10, 150.0, 40), (10, 1000.0, 10)].map(verdict), [Verdict::Inconclusive; 3]);
        assert_eq!([(10, 150.0, 10), (10, 1000.0, 200)].map(verdict), [Verdict::Passed, Verdict::Slower]);
    }

    #[test]
    fn the_cpu_time_of_a_command_that_sleeps_is_weighed_against_its_length() {
        let verdict = |share| {
            let sides = [0.002, share].map(|share| side(&times(500.0, 0.001, 10), share, 0.0));
            compare(Metric::Cpu, sides, Design::Paired).verdict().unwrap()
        };
        assert_eq!([0.003, 0.02].map(verdict), [Verdict::Passed, Verdict::Slower]);
    }

    /// How many of 400 open-ended comparisons fail, where each run is off by up to 15% and every eighth takes double.
    fn failures(growth: f64) -> usize {
        let mut state = 1u64;
        let mut random = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 11) as f64 / (1u64 << 53) as f64
        };
        let fails = || {
            let mut time = |usual: f64| usual * (0.85 + 0.3 * random()) * if random() < 0.125 { 2.0 } else { 1.0 };
            let walls = [100.0, 100.0 + growth].map(|usual| Vec::from_iter((0..300).map(|_| time(usual))));
            let look = |pairs: usize| {
                compare(Metric::Wall, walls.each_ref().map(|all| side(&all[..pairs], 1.0, 0.0)), SEQUENTIAL)
            };
            let end = (1..300).find(|pairs| is_look(*pairs) && is_settled(&[look(*pairs)], false, *pairs));
            look(end.unwrap_or(300)).verdict() == Some(Verdict::Slower)
        };
        std::iter::repeat_with(fails).take(400).filter(|has_failed| *has_failed).count()
    }

    #[test]
    fn looking_early_makes_no_false_alarms_and_misses_no_regression() {
        assert!(failures(0.0) <= 2);
        assert!(failures(10.0) >= 396);
    }
}
