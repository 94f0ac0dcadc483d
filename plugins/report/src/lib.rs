//! `report`: where the samples and the time went, as tables or as JSON.

mod samples;
mod trace;

use serde_json::json;
use std::fmt::Write;
use tracehost_plugin_shared::text::plain;
use tracehost_sdk::{Exporter, Result, output, profile};

struct Report;
tracehost_sdk::plugin!(Report: exporter);

#[derive(serde::Deserialize, Default)]
struct Options {
    sort: Vec<String>,
    format: String,
    order: String,
    callers: bool,
    callees: bool,
    symbol: Option<String>,
    limit: Option<u64>,
}

impl Exporter for Report {
    type Options = Options;

    fn export(mut options: Options) -> Result {
        if options.sort.is_empty() {
            options.sort = vec!["dso".into(), "symbol".into()];
        }
        let is_json = options.format == "json";
        let limit = match options.limit.unwrap_or(if is_json { 0 } else { 30 }) {
            0 => usize::MAX,
            limit => limit.try_into().unwrap_or(usize::MAX),
        };
        let (sources, sampled, trace) =
            (profile::sources(), samples::Summary::read(&options)?, trace::Summary::read(limit)?);
        let samples: u64 = sampled.events.iter().map(|event| event.samples).sum();
        let count =
            |key| sources.iter().filter_map(|source| source.get(key)?.parse().ok()).fold(0, u64::saturating_add);
        let lost = count("lost");
        if is_json {
            let warnings: Vec<&str> = sources.iter().flat_map(|source| source.values("warning")).collect();
            let report = json!({
                "samples": samples,
                "lost": lost,
                "trace_events": trace.events(),
                "unread_lines": count("unread-lines"),
                "warnings": warnings,
                "events": sampled.json(limit),
                "trace": trace.json(),
            });
            return output::write(format!("{report}\n").as_bytes());
        }
        let names: Vec<String> = sources.iter().map(|source| plain(&source.name)).collect();
        let mut text =
            format!("{}: {samples} samples, {} trace events, {lost} lost\n", names.join(", "), trace.events());
        write!(text, "{}{}", sampled.text(limit), trace.text())?;
        output::write(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn recursion_counts_once_in_a_total_and_in_each_call() {
        let harness = Harness::default().samples("t", &["main", "f", "f", "f", "g"], 3).samples("t", &["main", "f"], 1);
        let options = Options {
            sort: vec!["symbol".into()],
            format: "json".into(),
            callers: true,
            callees: true,
            ..Options::default()
        };
        let report: serde_json::Value = serde_json::from_str(&harness.export::<Report>(options).text()).unwrap();
        let f = &report["events"][0]["rows"][1];
        assert_eq!((&f["symbol"], &f["samples"], &f["total_samples"]), (&json!("f"), &json!(1), &json!(4)));
        let calls = |side: &str| {
            f[side]
                .as_array()
                .unwrap()
                .iter()
                .map(|call| format!("{}={}", call["symbol"], call["samples"]))
                .collect::<Vec<_>>()
        };
        assert_eq!(calls("callers"), [r#""main"=4"#, r#""f"=3"#]);
        assert_eq!(calls("callees"), [r#""f"=3"#, r#""g"=3"#]);
    }
}
