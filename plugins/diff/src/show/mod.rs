//! A comparison as a table, Markdown, JSON or a flame graph.

mod functions;
mod metrics;

use crate::comparison::Comparison;
pub use metrics::range;
use serde_json::{Value, json};
use tracehost_sdk::{
    Result, output,
    text::{code_span, markdown_table, table},
};

fn list(heading: &str, items: &[String]) -> String {
    let items: String = items.iter().map(|item| format!("- {}\n", code_span(item))).collect();
    format!("**{heading}:**\n\n{items}\n")
}

impl Comparison<'_> {
    /// Whether the metrics say anything that the line above the functions does not.
    fn has_metrics_table(&self) -> bool {
        let only_repeats = self.metrics.len() == 1 && self.sampled.is_some() && self.options.fail_slower.is_none();
        !self.metrics.is_empty() && !only_repeats
    }

    fn table(&self) -> String {
        let mut parts = Vec::new();
        if self.has_metrics_table() {
            let mut rows = self.metric_rows();
            for row in &mut rows {
                row[..5].rotate_left(1);
            }
            parts.push(format!("{}{}\n", table(&rows, 4), self.summary()));
        }
        parts.extend(self.functions.as_ref().map(|functions| functions.table()));
        parts.join("\n")
    }

    fn markdown(&self) -> String {
        let [before, after] = self.names().map(|name| code_span(&name));
        let event = self.functions.as_ref().map(|functions| format!(", by {}", code_span(&functions.event_name())));
        let mut text = format!("### {after} against {before}{}\n\n", event.unwrap_or_default());
        text += &match self.verdict() {
            Some("failed") => list("Failed", &self.failures()),
            Some("inconclusive") => list("Inconclusive", &self.doubts()),
            Some(_) => "**Passed.**\n\n".into(),
            None => String::new(),
        };
        if self.has_metrics_table() {
            let mut rows = self.metric_rows();
            for row in &mut rows[1..] {
                row[0] = code_span(&row[0]);
            }
            text += &format!("{}\n{}\n\n", markdown_table(&rows), self.summary());
        }
        text + &self.functions.as_ref().map(|functions| functions.markdown()).unwrap_or_default()
    }

    fn json(&self) -> Result<Value> {
        let mut report =
            self.functions.as_ref().map_or(json!({"event": null, "rows": []}), |functions| functions.json());
        for (key, side) in ["before", "after"].into_iter().zip(&self.sides) {
            report[key]["runs"] = json!(side.count());
        }
        report["verdict"] = json!(self.verdict());
        report["slower"] = json!(self.is_slower());
        report["failures"] = json!(self.failures());
        report["doubts"] = json!(self.doubts());
        report["interleaved"] = json!(self.design != tracehost_metrics::Design::Apart);
        report["metrics"] = self.metrics.iter().map(|compared| compared.json()).collect();
        report["findings"] = self.view.findings_json()?;
        Ok(report)
    }

    pub fn write(&self) -> Result {
        let [before, after] = self.names();
        match (self.options.format.as_str(), &self.functions) {
            ("svg", Some(functions)) => functions.write_svg(&format!("{after} against {before}"))?,
            ("json", _) => output::write(format!("{}\n", self.json()?).as_bytes())?,
            ("markdown", _) => output::write(self.markdown().as_bytes())?,
            _ => output::write(self.table().as_bytes())?,
        }
        Ok(output::commit()?)
    }
}
