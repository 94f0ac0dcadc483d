//! `waits`: what threads waited for, and who woke them.
//!
//! [`locator`] finds each wait's stack or slices, [`sites`] says which of those count as one place, and [`census`] sums
//! the waits by thread and place. [`evidence`] puts each sum to [`idle`]'s rule, and [`groups`] joins the threads.

mod call;
mod census;
mod evidence;
mod groups;
mod idle;
mod locator;
mod path;
mod sites;
mod summary;

use serde::{Deserialize, Serialize};
use tracehost_scheduling::{Threads, critical_path::Extent};
use tracehost_sdk::{
    Error, Exporter, Result, output,
    view::{Request, View},
};

struct Waits;
tracehost_sdk::plugin!(Waits: exporter);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    format: String,
    critical_path: bool,
    limit: i64,
}

/// Why there is nothing to tell.
fn no_scheduling() -> Error {
    if tracehost_sdk::context::setting("filtered").is_some() {
        return "no thread's scheduling passes the filters".into();
    }
    "the input has no scheduling; record it with `perf --off-cpu`, `ftrace sched` or `traced sched`".into()
}

/// A JSON report.
#[derive(Serialize)]
struct WithFindings<T> {
    #[serde(flatten)]
    report: T,
    findings: serde_json::Value,
}

fn print(options: &Options, view: &View, report: &impl Serialize, table: impl FnOnce() -> String) -> Result {
    if options.format != "json" {
        return output::write(table().as_bytes());
    }
    let json = serde_json::to_string(&WithFindings { report, findings: view.findings_json()? })?;
    output::write((json + "\n").as_bytes())
}

impl Exporter for Waits {
    type Options = Options;

    fn export(options: Options) -> Result {
        let limit = match options.limit {
            ..0 => return Err(Error::Usage("--limit cannot be negative".into())),
            0 => usize::MAX,
            limit => usize::try_from(limit).unwrap_or(usize::MAX),
        };
        let view = Request::recorded().open()?;
        let threads = Threads::load()?;
        if options.critical_path {
            let extent = if options.format == "json" { Extent::Steps } else { Extent::Causes };
            let report = path::Report::new(&view, &threads, limit, extent)?;
            print(&options, &view, &report, || report.table())
        } else {
            let summary = summary::Summary::new(&view, &threads, limit)?;
            print(&options, &view, &summary, || summary.table(limit))
        }
    }
}
