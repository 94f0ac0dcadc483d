//! `html`: one page that holds its data, its style and its script.
//!
//! The data are two blocks. One is JSON: facts and names. The other is base64 of deflated columns of varints.
//! `page/data/types.ts` describes both.

mod columns;
mod functions;
mod listings;
mod marks;
mod page;
mod samples;
mod sides;
mod slices;
mod tasks;
mod timeline;
mod tree;

use columns::{Columns, Texts};
use functions::Functions;
use marks::Marks;
use samples::{Grid, Samples};
use serde_json::{Value, json};
use sides::Sides;
use std::cmp::Reverse;
use tasks::Tasks;
use timeline::Timeline;
use tracehost_scheduling::Threads;
use tracehost_sdk::{
    Exporter, Result, context,
    view::{Detail, Events, Finding, Order, Request, Source, Stacks, View, Wall},
};
use tree::Tree;

struct Html;
tracehost_sdk::plugin!(Html: exporter);

/// A trace with no samples gets a flame graph of its slices, up to this many.
const MAX_SLICES_AS_STACKS: usize = 500_000;

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    no_source: bool,
}

/// What the parts of the page add to.
#[derive(Default)]
struct Contents {
    columns: Columns,
    texts: Texts,
    /// What the page itself has left out.
    problems: Vec<String>,
    /// The same, where that changes no number.
    remarks: Vec<String>,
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

/// What the page holds because the user asked, and whoever passes it on should know of. Empty if there is nothing.
fn disclosure(profiles: &[Value]) -> String {
    let has = |key: &str| {
        let mut all =
            profiles.iter().filter_map(|profile| profile["listings"].as_object()).flat_map(|all| all.values());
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

fn choose_request(contents: &mut Contents) -> Result<Request> {
    // The sides of one input are its baseline and its command.
    let is_one_input = Request::recorded().unfiltered().both_sides().open()?.sources().len() == 1;
    let usual = || {
        let request = Request::recorded().events(Events::Joined).wall(Wall::Beside).keep_idle_threads();
        if is_one_input { request.both_sides() } else { request }.detail(Detail::Address)
    };
    let with_slices = usual().or_slices();
    if with_slices.open()?.slices(Order::Any)?.nth(MAX_SLICES_AS_STACKS).is_none() {
        return Ok(with_slices);
    }
    if usual().open()?.events()?.is_empty() {
        contents.remarks.push(format!("over {MAX_SLICES_AS_STACKS} slices get a flame graph only with --event slices"));
    }
    Ok(usual())
}

/// The stacks as graphs and `diff` show them. If those lack the frames of Android's runtime, then also as the tables
/// of `report` and `annotate` count them.
fn stack_forms(view: &View, request: Request) -> Result<Vec<(Option<View>, Stacks)>> {
    let tidy = view.stacks()?;
    if !view.modules().iter().any(|module| matches!(&*module.kind, "dex" | "jit")) {
        return Ok(vec![(None, tidy)]);
    }
    let verbatim_view = request.verbatim().open()?;
    let verbatim = verbatim_view.stacks()?;
    if verbatim.parent == tidy.parent && verbatim.frame == tidy.frame {
        return Ok(vec![(None, tidy)]);
    }
    Ok(vec![(None, tidy), (Some(verbatim_view), verbatim)])
}

fn traced_events(view: &View) -> Result<Value> {
    let mut kinds = view.event_kinds()?;
    kinds.retain(|kind| kind.count > 0);
    kinds.sort_by_key(|kind| Reverse(kind.count));
    Ok(kinds.iter().map(|kind| json!({"name": kind.name, "count": kind.count})).collect())
}

impl Exporter for Html {
    type Options = Options;

    fn export(options: Options) -> Result {
        let mut contents = Contents::default();
        let request = choose_request(&mut contents)?;
        let view = request.open()?;
        let sources = view.sources();
        let tasks = Tasks::read(&view)?;
        let events = view.events()?;
        let sides = Sides::read(&view)?;
        let grid = Grid::new(&events, &tasks);

        let holds_code = context::setting("has-source").is_some() && !options.no_source;
        let mut functions = Functions::new(sides.compares());
        let mut profiles = Vec::new();
        for (own_view, stacks) in stack_forms(&view, request)? {
            let samples = Samples::read(own_view.as_ref().unwrap_or(&view), &tasks, grid)?;
            let tree = Tree::new(&stacks, samples.nodes());
            let of_frame = functions.add(&stacks, tree.frames());
            let listings = holds_code.then(|| listings::of_hottest(&stacks, &of_frame, &samples.main_weights()));
            profiles.push(json!({
                "frames": contents.columns.add(functions.frame_column(&stacks, tree.frames(), &of_frame)),
                "nodes": contents.columns.add(tree.column()),
                "samples": contents.columns.add(samples.column(&tree)),
                "listings": listings.unwrap_or_default(),
            }));
        }
        contents.problems.extend(grid.problem());

        let all_threads = Threads::load()?;
        let mut marks = Marks::new(&all_threads);
        let timeline = Timeline::read(&view, &tasks, &mut marks, &mut contents)?;
        let marks = marks.finish(&tasks, &mut contents.texts)?;
        let mut findings = Vec::from_iter(view.findings()?.into_iter().map(|one| describe_finding(one, &sources)));
        findings.extend(contents.problems.iter().map(|text| json!({"text": text, "matters": true})));
        findings.extend(contents.remarks.iter().map(|text| json!({"text": text, "matters": false})));
        let disclosure = disclosure(&profiles);
        let data = json!({
            "findings": findings,
            "filters": context::setting("filters").unwrap_or_default(),
            "inputs": tasks.inputs_json(&sources),
            "threads": tasks.threads_json(&sides),
            "windows": tasks.windows,
            "events": samples::events_json(&events, &sides),
            "comparison": sides.json(&view, &events),
            "modules": functions.modules_json(),
            "functions": functions.json(),
            "files": functions.files(),
            "profiles": profiles,
            "tick": grid.tick,
            "scale": grid.scale,
            "flows": contents.columns.add(timeline.flows),
            "tracks": timeline.tracks,
            "reasons": view.blocked_reasons(),
            "marks": marks,
            "traced": traced_events(&view)?,
            "texts": contents.columns.add(contents.texts.column()),
        });
        let title = sources.iter().map(|source| source.name.as_str()).collect::<Vec<_>>().join(", ");
        page::write(&title, &disclosure, &data, contents.columns)
    }
}
