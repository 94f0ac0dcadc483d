//! `dctv`: the kernel's text, between a header line and a JSON footer.

use std::collections::BTreeSet;
use tracehost_sdk::{
    Exporter, NoOptions, Result,
    output::File,
    view::{Request, View},
};

struct Dctv;
tracehost_sdk::plugin!(Dctv: exporter);

const INCOMPLETE: &str = "# DCTV INCOMPLETE TRACE";

fn footer(view: &View) -> Result<String> {
    let sources = view.sources();
    let all = |key| sources.iter().flat_map(move |source| source.values(key));
    // A capture has the ftrace collector's notes, and a DCTV file the facts of its own footer.
    let words = |note, fact| all(note).chain(all(fact)).flat_map(str::split_whitespace).collect::<BTreeSet<_>>();
    // A trace from elsewhere does not say what was on, only what occurred.
    let kinds = view.event_kinds()?;
    let occurred = || kinds.iter().filter(|kind| kind.count > 0).map(|kind| kind.name.as_str()).collect();
    let footer = serde_json::json!({
        "version": "dctv-1",
        "enabled_events": Some(words("ftrace.events", "enabled-events")).filter(|events| !events.is_empty()).unwrap_or_else(occurred),
        "atrace_categories": words("ftrace.categories", "atrace-categories"),
        "atrace_apps": words("ftrace.apps", "atrace-apps"),
        "snapshots": all("threads").collect::<Vec<_>>(),
        "cpuinfo": all("cpuinfo").next().unwrap_or_default(),
        "kernel_version": all("ftrace.kernel-version").chain(all("kernel-version")).chain(all("kernel")).next().unwrap_or_default(),
    });
    Ok(format!("# {footer}\n"))
}

impl Exporter for Dctv {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let view = Request::recorded().open()?;
        let footer = footer(&view)?;
        let mut out = File::create()?;
        let header = format!("{:<1$}", format!("# DCTV {}", footer.len()), INCOMPLETE.len());
        // A pipe cannot be gone back to, so it gets the final header at once.
        out.put(format!("{}\n", if out.is_seekable() { INCOMPLETE } else { &header }))?;
        for block in view.trace_text() {
            out.put(block?)?;
        }
        out.put(footer)?;
        if out.is_seekable() {
            out.overwrite(0, header.as_bytes())?;
        }
        out.close()
    }
}
