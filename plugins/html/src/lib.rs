//! `html`: one page that holds its data, its style and its script.
//!
//! The page gets two blocks. One is JSON: facts and names. The other is base64 of deflated columns of varints, which
//! `page/profile.js` reads.

mod columns;
mod functions;
mod rows;
mod samples;
mod tasks;

use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use flate2::{Compression, write::ZlibEncoder};
use serde_json::{Value, json};
use std::io::Write;
use tasks::Tasks;
use tracehost_sdk::{
    Exporter, Result, context,
    output::File,
    text::xml,
    view::{Detail, Events, Finding, Request, Source, Wall},
};

struct Html;
tracehost_sdk::plugin!(Html: exporter);

const FACTS: [&str; 7] = ["device", "command", "app", "kernel", "arch", "cpu", "started"];
/// Higher levels take much longer, and gain little on columns of small numbers.
const DEFLATE_LEVEL: u32 = 3;

/// The script's modules, each after those that it uses as it loads.
const MODULES: [&str; 15] = [
    include_str!("../page/format.js"),
    include_str!("../page/state.js"),
    include_str!("../page/profile.js"),
    include_str!("../page/paths.js"),
    include_str!("../page/costs.js"),
    include_str!("../page/lanes.js"),
    include_str!("../page/dom.js"),
    include_str!("../page/view.js"),
    include_str!("../page/flame.js"),
    include_str!("../page/tables.js"),
    include_str!("../page/sources.js"),
    include_str!("../page/details.js"),
    include_str!("../page/painter.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/main.js"),
];

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    no_source: bool,
}

/// A finding as the page lists it. With several inputs, it names its own.
fn describe_finding(finding: Finding, sources: &[Source]) -> Value {
    let input = match sources.get(finding.source as usize) {
        Some(source) if sources.len() > 1 => format!("{}: ", source.name),
        _ => String::new(),
    };
    let remedy = finding.remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default();
    json!({"text": format!("{input}{}{remedy}", finding.message), "matters": finding.severity != "detail"})
}

fn describe(source: &Source) -> Value {
    let facts: Vec<_> = source.properties.iter().filter(|(key, _)| FACTS.contains(&key.as_str())).collect();
    json!({"name": source.name, "facts": facts})
}

/// What the page holds because the user asked, and whoever passes it on should know of. Empty if there is nothing.
fn disclosure(listings: &Value) -> String {
    let has = |key: &str| {
        let mut all = listings.as_object().into_iter().flat_map(|listings| listings.values());
        all.any(|listing| listing[key].as_array().is_some_and(|items| !items.is_empty()))
    };
    let parts = [
        (has("sources"), "source code"),
        (has("instructions"), "machine instructions"),
        (context::setting("with-arguments").is_some(), "the command's arguments"),
    ];
    let held: Vec<&str> = parts.into_iter().filter(|(is_held, _)| *is_held).map(|(_, what)| what).collect();
    let list = match &held[..] {
        [] => return String::new(),
        [only] => only.to_string(),
        [first @ .., last] => format!("{} and {last}", first.join(", ")),
    };
    format!("This page contains {list}. Share it only with those who may see that.")
}

fn write_page(title: &str, disclosure: &str, data: &Value, columns: impl Iterator<Item = columns::Column>) -> Result {
    let mut out = File::create()?;
    let page = include_str!("../page/page.html").replace("/* style */", include_str!("../page/page.css"));
    out.put(page.replace("{disclosure}", &xml(disclosure)).replace("{title}", &xml(title)))?;
    out.put(r#"<script type="text/plain" id="numbers">"#)?;
    let mut encoder = ZlibEncoder::new(EncoderWriter::new(out, &STANDARD), Compression::new(DEFLATE_LEVEL));
    for column in columns {
        encoder.write_all(column.bytes())?;
    }
    let mut out = encoder.finish()?.finish()?;
    // Without a `<`, no name can end the script element.
    let data = data.to_string().replace('<', "\\u003c");
    write!(
        out,
        "</script>\n<script type=\"application/json\" id=\"data\">{data}</script>\n<script type=\"module\">\n"
    )?;
    // The modules become one, since a page that loads nothing has nowhere to import from.
    for line in MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import ")) {
        writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
    }
    out.put("</script>\n</html>\n")?;
    out.close()
}

impl Exporter for Html {
    type Options = Options;

    fn export(options: Options) -> Result {
        let request = Request::recorded().events(Events::Joined).wall(Wall::Beside).keep_idle_threads();
        let view = request.detail(Detail::Address).open()?;
        let sources = view.sources();
        let tasks = Tasks::read(&view)?;
        let rows = rows::read(&view, &tasks)?;
        let mut kinds = view.event_kinds()?;
        kinds.retain(|kind| kind.count > 0);
        kinds.sort_by_key(|kind| std::cmp::Reverse(kind.count));
        let stacks = view.stacks()?;
        let samples = samples::read(&view, &tasks)?;
        let functions = functions::Functions::new(&stacks, sources.len());

        let mut findings: Vec<Value> =
            view.findings()?.into_iter().map(|one| describe_finding(one, &sources)).collect();
        findings
            .extend(rows.problems.iter().chain(&samples.problems).map(|text| json!({"text": text, "matters": true})));
        let holds_code = context::setting("has-source").is_some() && !options.no_source;
        let listings = if holds_code { functions.listings(&samples.weights) } else { json!({}) };
        let disclosure = disclosure(&listings);
        let data = json!({
            "inputs": sources.iter().map(describe).collect::<Vec<_>>(),
            "findings": findings,
            "length": tasks.length,
            "threads": tasks.json(),
            "events": samples.events,
            "functions": functions.json(),
            "files": functions.files,
            "listings": listings,
            "counts": {
                "frames": stacks.frames.len(), "nodes": stacks.parent.len(),
                "stacks": samples.stack_count, "samples": samples.count, "tick": samples.tick, "scale": samples.scale,
            },
            "rows": rows.heads,
            "labels": rows.labels,
            "traced": kinds.iter().map(|kind| json!([kind.name, kind.count])).collect::<Vec<_>>(),
        });
        let columns = functions.columns().into_iter().chain(samples::tree_columns(&stacks));
        let title = sources.iter().map(|source| source.name.as_str()).collect::<Vec<_>>().join(", ");
        write_page(&title, &disclosure, &data, columns.chain(samples.columns).chain(rows.columns))
    }
}
