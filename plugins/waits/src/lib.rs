//! `waits`: what threads waited for, and who woke them.

mod path;
mod summary;

use serde::{Deserialize, Serialize};
use tracehost_scheduling::Threads;
use tracehost_sdk::{Error, Exporter, Result, output};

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

fn print(options: &Options, value: &impl Serialize, table: impl FnOnce() -> String) -> Result {
    let text = if options.format == "json" { serde_json::to_string(value)? + "\n" } else { table() };
    output::write(text.as_bytes())
}

impl Exporter for Waits {
    type Options = Options;

    fn export(options: Options) -> Result {
        let limit = match options.limit {
            ..0 => return Err(Error::Usage("--limit cannot be negative".into())),
            0 => usize::MAX,
            limit => usize::try_from(limit).unwrap_or(usize::MAX),
        };
        let threads = Threads::load();
        if options.critical_path {
            let report = path::Report::new(&threads, limit, options.format == "json")?;
            print(&options, &report, || report.table())
        } else {
            let summary = summary::Summary::new(&threads, limit)?;
            print(&options, &summary, || summary.table(limit))
        }
    }
}
