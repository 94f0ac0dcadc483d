//! The changes of functions as a table, Markdown, JSON or a flame graph.

use crate::{changes::Change, functions::Functions};
use serde_json::{Value, json};
use tracehost_flamegraph::{Flame, Look, Node, Weights, difference};
use tracehost_sdk::{
    Result, code, output,
    text::{Number, amount, code_span, markdown_table, plain, table},
};

/// How functions are named, unless the user asks for whole names.
#[derive(PartialEq)]
enum Names {
    Short,
    Whole,
}

fn growth(change: &Change) -> String {
    match change.growth_percent() {
        Some(growth) => format!("{growth:+.1}%"),
        None if change.growth() == 0.0 => "+0.0%".into(),
        None => "new".into(),
    }
}

impl Functions<'_> {
    fn cost(&self, value: f64) -> String {
        amount(value, &self.inputs.sides[0].event.unit)
    }

    pub fn describe_growth(&self, change: &Change) -> String {
        let [before, after] = change.costs.map(|cost| self.cost(cost.mean));
        format!("went from {before} to {after} ({})", growth(change))
    }

    pub fn event_name(&self) -> String {
        match self.inputs.sides.each_ref().map(|side| &side.event.name) {
            [before, after] if before == after => before.clone(),
            [before, after] => format!("{before} against {after}"),
        }
    }

    /// The cost of a run, and how well it is known.
    fn headline(&self) -> Option<String> {
        let [before, after] = &self.inputs.sides;
        let whole = &self.whole;
        let noise = 100.0 * whole.noise / whole.costs[0].mean.abs();
        let certainty = match (before.runs, after.runs) {
            (1, 1) if self.inputs.are_exact() => "Both are exact".into(),
            (1, 1) => format!("Noise is {noise:.1}%, from sampling alone"),
            (before, after) => format!("Noise is {noise:.1}%, from {before} and {after} runs"),
        };
        let subject = if self.inputs.are_commands() { "A run" } else { "The total" };
        let text = format!("{subject} {}. {certainty}.", self.describe_growth(whole));
        (self.inputs.has_costs && noise.is_finite()).then_some(text)
    }

    /// The table's heading and rows. The last column is the function.
    fn rows(&self, form: Names) -> Vec<Vec<String>> {
        let limit = if self.options.limit == 0 { usize::MAX } else { self.options.limit as usize };
        let mut names: Vec<String> = self.changes.iter().take(limit).map(|change| change.function.clone()).collect();
        if form == Names::Short && !self.options.full_names {
            names = code::short_names(&names);
        }
        let mut heading = vec!["before", "after", "change", ""];
        if self.inputs.has_costs {
            heading.extend(["cost before", "cost after", "change", ""]);
        }
        let mut rows = vec![heading.into_iter().chain(["function"]).map(String::from).collect()];
        for (change, name) in self.changes.iter().zip(names) {
            let mut row = Vec::from(change.shares.map(|share| format!("{share:.2}%")));
            row.extend([
                format!("{:+.2}", change.points()),
                if change.share_is_significant || self.inputs.are_exact() { "" } else { "noise" }.into(),
            ]);
            if self.inputs.has_costs {
                row.extend(change.costs.map(|cost| self.cost(cost.mean)));
                row.extend([
                    growth(change),
                    if change.cost_is_significant() || change.noise == 0.0 { "" } else { "noise" }.into(),
                ]);
            }
            row.push(name);
            rows.push(row);
        }
        rows
    }

    pub fn table(&self) -> String {
        let [before, after] = &self.whole.sums;
        let rows = self.rows(if output::is_terminal() { Names::Short } else { Names::Whole });
        let headline = self.headline().map(|text| text + "\n").unwrap_or_default();
        let event = plain(&self.event_name());
        let body = table(&rows, rows[0].len() - 1);
        // The rows of these events are stretches of time or amounts, whose number says nothing.
        if self.inputs.sides.iter().all(|side| side.event.role == "derived" || side.event.holds_amounts()) {
            return format!("{event}\n{headline}{body}");
        }
        format!("{event}: {} samples before, {} after\n{headline}{body}", before.samples, after.samples)
    }

    pub fn markdown(&self) -> String {
        let headline = self.headline().map(|headline| headline + "\n\n").unwrap_or_default();
        let mut rows = self.rows(Names::Short);
        for (index, row) in rows.iter_mut().enumerate() {
            row.rotate_right(1);
            if index > 0 {
                row[0] = code_span(&row[0]);
            }
        }
        headline + &markdown_table(&rows)
    }

    /// What the whole and each function have in common.
    fn change_json(&self, change: &Change) -> Value {
        let side = |side: usize| {
            let sum = &change.sums[side];
            let cost = change.costs[side];
            json!({"samples": sum.samples, "period": Number(sum.period), "cost": cost.mean, "cost_error": cost.error()})
        };
        let mut object = json!({"before": side(0), "after": side(1)});
        if self.inputs.has_costs {
            object["cost_change_percent"] = json!(change.growth_percent());
            object["cost_significant"] = json!(change.cost_is_significant());
        }
        object
    }

    pub fn json(&self) -> Value {
        let row = |change: &Change| {
            let mut row = self.change_json(change);
            row["symbol"] = json!(change.function);
            row["before_percent"] = json!(change.shares[0]);
            row["after_percent"] = json!(change.shares[1]);
            row["change"] = json!(change.points());
            row["significant"] = json!(change.share_is_significant);
            row["regressed"] = json!(self.share_regressed(change));
            row["slower"] = json!(self.is_slower(change));
            row
        };
        let mut report = self.change_json(&self.whole);
        for (key, side) in ["before", "after"].into_iter().zip(&self.inputs.sides) {
            report[key]["event"] = json!(side.event.name);
            report[key]["unit"] = json!(side.event.unit);
        }
        report["event"] = json!(self.inputs.sides[0].event.name);
        report["rows"] = self.changes.iter().map(row).collect();
        report
    }

    /// The second input's graph. Each box's colour is the change of its cost, or else of its share.
    pub fn write_svg(&self, title: &str) -> Result {
        let [before, after] = &self.inputs.sides;
        if before.event.is_signed() || after.event.is_signed() {
            return Err("a flame graph cannot compare negative weights; choose another --format".into());
        }
        let [old_total, new_total] = self.whole.costs.map(|cost| cost.mean);
        let mut flame = Flame::new(&self.stacks, new_total);
        let old = before.totals.iter().map(|total| (total.row.stack, Weights { width: 0.0, other: total.row.cost }));
        let new = after.totals.iter().map(|total| (total.row.stack, Weights { width: total.row.cost, other: 0.0 }));
        flame.add(&[], old.chain(new));
        let percent = |cost: f64, total: f64| if total == 0.0 { 0.0 } else { 100.0 * cost / total };
        let points = |node: &Node| percent(node.weights.width, new_total) - percent(node.weights.other, old_total);
        let costs = |node: &Node| [node.weights.other, node.weights.width];
        let by_cost = self.leads_with_costs();
        let change = |node: &Node| match costs(node) {
            [old, new] if by_cost => percent(new - old, old_total),
            _ => points(node),
        };
        // Changes within the noise stay pale.
        let least = if by_cost { 10.0 } else { 1.0 };
        let largest = flame.nodes().iter().map(|node| change(node).abs()).fold(least, f64::max);
        let look = |node: &Node| {
            let [old, new] = costs(node);
            let was = if self.inputs.has_costs { format!(", was {}", self.cost(old)) } else { String::new() };
            let note = format!(", {:+.2} points{was}", points(node));
            Look { fill: difference(change(node) / largest), amount: amount(new, &after.event.unit), share: None, note }
        };
        let measure = if by_cost { "cost" } else { "share" };
        flame.write(&format!("{title}, by {measure}: red grew, blue shrank"), look)
    }
}
