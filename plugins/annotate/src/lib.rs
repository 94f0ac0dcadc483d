//! `annotate`: a function's source or instructions, with the cost of each line.

mod costs;
mod show;

use costs::Function;
use serde_json::json;
use show::Annotated;
use tracehost_sdk::{
    Exporter, Result, code, context,
    listing::Lister,
    output,
    text::Number,
    view::{Detail, Events, Request, Row, Stacks},
};

struct Annotate;
tracehost_sdk::plugin!(Annotate: exporter);

/// How many functions an error suggests.
const MAX_SUGGESTIONS: usize = 8;

#[derive(serde::Deserialize)]
struct Options {
    function: Option<String>,
    asm: bool,
    format: String,
    limit: u64,
}

/// How well a function fits what the user typed: lower is better.
fn fit(wanted: &str, name: &str, short: &str) -> Option<usize> {
    let is_last_part = short.strip_suffix(wanted).is_some_and(|scope| scope.ends_with([':', '.']));
    [name == wanted, short == wanted, is_last_part, short.contains(wanted), name.contains(wanted)]
        .iter()
        .position(|fits| *fits)
}

/// The names of the functions that fit best. With nothing to fit, that is the hottest of those that have any code to
/// show, which V8's garbage collector has not.
fn choose(stacks: &Stacks, mut all: Vec<Function>, wanted: Option<&str>) -> Result<Vec<String>> {
    all.sort_by(|a, b| b.cost.own.period.abs().total_cmp(&a.cost.own.period.abs()));
    let Some(wanted) = wanted else {
        let has_code = |function: &&Function| function.cost.own.samples > 0 && function.has_place(stacks);
        return Ok(Vec::from_iter(all.iter().find(has_code).or(all.first()).map(|function| function.name.clone())));
    };
    let names: Vec<String> = all.into_iter().map(|function| function.name).collect();
    let short = code::short_names(&names);
    let fits: Vec<Option<usize>> = names.iter().zip(&short).map(|(name, short)| fit(wanted, name, short)).collect();
    let Some(best) = fits.iter().flatten().min() else {
        let hottest = short[..short.len().min(MAX_SUGGESTIONS)].join(", ");
        return Err(format!("no function with samples matches `{wanted}`; the hottest are {hottest}").into());
    };
    Ok(names.into_iter().zip(&fits).filter(|(_, fit)| **fit == Some(*best)).map(|(name, _)| name).collect())
}

impl Exporter for Annotate {
    type Options = Options;

    fn export(options: Options) -> Result {
        let view = Request::recorded().events(Events::One).detail(Detail::Address).verbatim().open()?;
        let event = &view.events()?.pop().ok_or("no samples pass the filters")?;
        if event.role == "derived" && event.name == "slices" {
            return Err("slices have no code, so there is nothing to write; `flamegraph` shows their time".into());
        }
        let stacks = view.stacks()?;
        let rows: Vec<Row> = view.totals(&[])?.collect::<Result<_>>()?;
        let chosen = choose(&stacks, costs::functions(&stacks, &rows, |_| false), options.function.as_deref())?;
        let chosen: foldhash::HashSet<String> = chosen.into_iter().collect();
        let mut functions = costs::functions(&stacks, &rows, |function| chosen.contains(&function.name));
        functions.retain(|function| chosen.contains(&function.name));
        functions.sort_by(|a, b| b.cost.total.period.abs().total_cmp(&a.cost.total.period.abs()));
        if options.limit > 0 && functions.len() as u64 > options.limit {
            context::note(&format!("{} functions match; `--limit 0` shows all", functions.len()));
            functions.truncate(options.limit as usize);
        }
        let mut lister = Lister::default();
        let listings =
            lister.list(&stacks, &functions.iter().map(|function| function.frames.clone()).collect::<Vec<_>>());
        let annotated = functions.into_iter().zip(listings).map(|(function, listing)| Annotated {
            module: stacks.module(function.frames[0]),
            function,
            listing,
            event,
            with_instructions: options.asm,
        });
        let annotated: Vec<Annotated> = annotated.collect();
        for problem in annotated.iter().flat_map(Annotated::problems) {
            context::warn(&problem);
        }
        if options.format == "json" {
            let functions: Vec<_> = annotated.iter().map(Annotated::json).collect();
            let report = json!({
                "event": event.name, "unit": event.unit, "samples": event.samples, "period": Number(event.period),
                "functions": functions, "findings": view.findings_json()?,
            });
            return output::write(format!("{report}\n").as_bytes());
        }
        let texts: Vec<String> = annotated.iter().map(|annotated| annotated.text(&mut lister)).collect();
        output::write(texts.join("\n").as_bytes())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_whole_name_fits_better_than_a_part() {
        let fits = ["int a::run(Job)", "a::run", "run", "ru", "Job", "x"]
            .map(|wanted| super::fit(wanted, "int a::run(Job)", "a::run"));
        assert_eq!(fits, [Some(0), Some(1), Some(2), Some(3), Some(4), None]);
    }
}
