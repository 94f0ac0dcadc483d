//! The changes of metrics, in words, rows and JSON.

use crate::{comparison::Comparison, gate::Compared};
use serde_json::{Value, json};
use tracehost_metrics::{CONFIDENCE_PERCENT, Design, Interval, Noise};
use tracehost_sdk::text::{Number, percent_change, rough_amount};

pub fn range(interval: Interval) -> String {
    let bound =
        |percent: f64| if percent == f64::INFINITY { "any".into() } else { percent_change(percent.max(-100.0)) };
    format!("{} to {}", bound(interval.low), bound(interval.high))
}

impl Compared {
    fn amounts(&self) -> [String; 2] {
        self.shown().1.map(|value| rough_amount(value, &self.values[0].unit))
    }

    fn is_exact(&self) -> bool {
        self.values.iter().all(|values| values.noise == Noise::Exact)
    }

    /// What follows "a run".
    pub fn describe(&self) -> String {
        let [before, after] = self.amounts();
        let change = percent_change(self.shown().0.percent);
        let how = if self.goes_by_mean() { " on average" } else { "" };
        format!("went from {before} to {after} ({change}) in {}{how}", self.metric.words())
    }

    fn row(&self) -> Vec<String> {
        let (interval, _) = self.shown();
        let [before, after] = self.amounts();
        let range = match interval {
            Interval { low, high, .. } if low == high && self.is_exact() => "exact".into(),
            Interval { low: f64::INFINITY, .. } => String::new(),
            _ => range(interval),
        };
        let is_scaled = self.values.iter().any(|values| values.is_scaled);
        let notes = self.verdict().map(|verdict| verdict.name()).into_iter().chain(is_scaled.then_some("scaled"));
        let notes = notes.chain(self.goes_by_mean().then_some("by the mean"));
        vec![
            self.metric.name(),
            before,
            after,
            percent_change(interval.percent),
            range,
            Vec::from_iter(notes).join(", "),
        ]
    }

    /// A change from nothing is infinite, and so null.
    pub fn json(&self) -> Value {
        let (interval, [before, after]) = self.shown();
        json!({
            "name": self.metric.name(),
            "unit": self.values[0].unit,
            "before": Number(before),
            "after": Number(after),
            "change_percent": interval.percent,
            "interval_percent": [interval.low, interval.high],
            "detectable_percent": self.change.detectable,
            "exact": self.is_exact(),
            "scaled": self.values.iter().any(|values| values.is_scaled),
            "limit_percent": self.limit,
            "verdict": self.verdict().map(|verdict| verdict.name()),
            "runs_needed": self.runs_needed(),
        })
    }
}

impl Comparison<'_> {
    /// With their heading. The metric's name comes first.
    pub(super) fn metric_rows(&self) -> Vec<Vec<String>> {
        let heading =
            ["metric", "before", "after", "change", &format!("{CONFIDENCE_PERCENT}% confidence interval"), ""];
        let is_nothing = |compared: &Compared| compared.limit.is_none() && compared.shown().1 == [0.0; 2];
        let rows = self.metrics.iter().filter(|compared| !is_nothing(compared)).map(Compared::row);
        [heading.map(String::from).into()].into_iter().chain(rows).collect()
    }

    /// What the metrics rest on, and the smallest change that they could have shown.
    pub(super) fn summary(&self) -> String {
        let [before, after] = self.sides.each_ref().map(|side| side.runs.len());
        let basis = match self.design {
            _ if before.min(after) == 0 => String::new(),
            Design::Apart => format!("This is from {before} and {after} runs, recorded apart. "),
            _ => format!("This is from {before} and {after} runs, interleaved. "),
        };
        let has_gate = self.metrics.iter().any(|compared| compared.limit.is_some());
        let main = self.metrics.iter().filter(|compared| !has_gate || compared.limit.is_some());
        let describe = |compared: &Compared| match compared.change.detectable {
            0.0 => format!("any in {}", compared.metric.words()),
            f64::INFINITY => format!("none in {}", compared.metric.words()),
            percent => format!("{percent:.1}% in {}", compared.metric.words()),
        };
        let smallest = Vec::from_iter(main.take(if has_gate { usize::MAX } else { 2 }).map(describe));
        format!("{basis}The smallest change that it could have seen is {}.", smallest.join(", and "))
    }
}
