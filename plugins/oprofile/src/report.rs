//! The three layouts of opreport.

use super::session::{Event, Image, SampleFile};
use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};
use tracehost_sdk::{
    Result, profile,
    text::{percent, plain},
};
use wildcard::WildcardBuilder;

#[derive(serde::Deserialize, Default)]
#[serde(default)]
pub struct Options {
    symbols: bool,
    callgraph: bool,
    threshold: f64,
    image: Vec<String>,
}

/// Samples of each event.
type Counts = Vec<u64>;
/// Image, application and symbol.
type Symbol = [String; 3];

struct Report<'a> {
    options: &'a Options,
    events: Vec<&'a Event>,
    totals: Counts,
    text: String,
}

fn matches(pattern: &str, text: &str) -> bool {
    let glob = WildcardBuilder::new(pattern.as_bytes()).without_escape().build();
    glob.is_ok_and(|glob| glob.is_match(text.as_bytes()))
}

fn wanted(options: &Options, image: &Image) -> bool {
    let is_named = |pattern: &String| matches(pattern, &image.path) || matches(pattern, image.name());
    options.image.is_empty() || options.image.iter().any(is_named)
}

fn share(part: u64, whole: u64) -> String {
    match percent(part, whole) {
        0.0 => format!("{:>7}", 0),
        share if share >= 99.99995 => "100.000".into(),
        share => format!("{share:7.4}"),
    }
}

fn sum<'a>(rows: impl Iterator<Item = &'a Counts>, events: usize) -> Counts {
    rows.fold(vec![0; events], |sum, counts| sum.iter().zip(counts).map(|(a, b)| a + b).collect())
}

fn descending<K: Ord>(rows: impl IntoIterator<Item = (K, Counts)>) -> Vec<(K, Counts)> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_cached_key(|(_, counts)| Reverse(counts.clone()));
    rows
}

impl Report<'_> {
    fn add<K: Ord>(&self, rows: &mut BTreeMap<K, Counts>, key: K, event: &Event, count: u64) {
        let counts = rows.entry(key).or_insert_with(|| vec![0; self.events.len()]);
        for (sum, _) in counts.iter_mut().zip(&self.events).filter(|(_, known)| **known == event) {
            *sum += count;
        }
    }

    fn passes(&self, counts: &Counts, totals: &Counts) -> bool {
        counts.iter().zip(totals).any(|(count, total)| percent(*count, *total) >= self.options.threshold)
    }

    fn heading(&mut self, file: &SampleFile) -> Result {
        // The numbers are those of OProfile's `op_cpu`.
        let cpu = match file.cpu_type {
            4 => "CPU with timer interrupt".into(),
            60 => "ARM Cortex-A9".into(),
            other => format!("type {other}"),
        };
        writeln!(self.text, "CPU: {cpu}, speed {:.0} MHz (estimated)", file.megahertz.clamp(0.0, 1e6))?;
        for Event { name, count, unit_mask } in &self.events {
            let meaning = if name == "CPU_CYCLES" { " (Number of CPU cycles)" } else { "" };
            let mask = if *unit_mask == 0 { " (No unit mask)" } else { "" };
            match name.as_str() {
                "TIMER" => writeln!(self.text, "Profiling through timer interrupt")?,
                _ => writeln!(
                    self.text,
                    "Counted {} events{meaning} with a unit mask of {unit_mask:#04x}{mask} count {count}",
                    plain(name)
                )?,
            }
        }
        Ok(())
    }

    fn image_table(&mut self, indent: &str) -> Result {
        let label = |event: &&Event| {
            let label = plain(&format!("{}:{}", event.name, event.count));
            if label.chars().count() > 17 { format!("{label:.14}...|") } else { format!("{label:>17}|") }
        };
        let labels = self.events.iter().map(label).collect::<String>();
        let count = self.events.len();
        Ok(writeln!(
            self.text,
            "{indent}{labels}\n{indent}{}\n{indent}{}",
            "  samples|      %|".repeat(count),
            "-".repeat(18 * count)
        )?)
    }

    fn image_row(&mut self, indent: &str, name: &str, counts: &Counts, totals: &Counts) -> Result {
        let cells: String =
            counts.iter().zip(totals).map(|(count, total)| format!("{count:>9} {} ", share(*count, *total))).collect();
        Ok(writeln!(self.text, "{indent}{cells}{}", plain(name))?)
    }

    fn by_image(&mut self, files: &[&SampleFile]) -> Result {
        let mut apps = BTreeMap::new();
        let mut images = BTreeMap::new();
        for file in files.iter().filter(|file| file.callee.is_none()) {
            let count = file.counts.iter().map(|entry| u64::from(entry.samples)).sum();
            self.add(&mut apps, (&file.app.path, file.app.name()), &file.event, count);
            self.add(
                images.entry(&file.app.path).or_default(),
                (&file.image.path, file.image.name()),
                &file.event,
                count,
            );
        }
        self.image_table("")?;
        for ((app, name), counts) in descending(apps) {
            if !self.passes(&counts, &self.totals) {
                continue;
            }
            self.image_row("", name, &counts, &self.totals.clone())?;
            let parts = descending(images.remove(app).unwrap_or_default());
            if parts.iter().any(|((image, _), _)| *image != app) {
                self.image_table("\t")?;
                for ((_, name), part) in parts {
                    if self.passes(&part, &counts) {
                        self.image_row("\t", name, &part, &counts)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn symbol_row(
        &mut self,
        indent: &str,
        [image, app, name]: &Symbol,
        suffix: &str,
        counts: &Counts,
        totals: &Counts,
    ) -> Result {
        let cells: String =
            counts.iter().zip(totals).map(|(count, total)| format!("{count:<8} {}  ", share(*count, *total))).collect();
        Ok(writeln!(self.text, "{indent}{cells}{:<24} {:<24} {}{suffix}", plain(image), plain(app), plain(name))?)
    }

    fn by_symbol(&mut self, files: &[&SampleFile]) -> Result {
        let mut own = BTreeMap::new();
        let mut arcs = BTreeMap::new();
        for file in files {
            let symbols = |image: &Image, offset: fn(u64) -> u64| {
                let names = profile::symbolize(
                    &image.path,
                    image.addressing,
                    &file.counts.iter().map(|entry| offset(entry.key)).collect::<Vec<_>>(),
                );
                names
                    .into_iter()
                    .map(|name| [image.name().into(), file.app.name().into(), name.unwrap_or(image.path.clone())])
                    .collect::<Vec<Symbol>>()
            };
            let counts = file.counts.iter().map(|entry| u64::from(entry.samples));
            match &file.callee {
                None => {
                    for (symbol, count) in symbols(&file.image, |key| key).into_iter().zip(counts) {
                        self.add(&mut own, symbol, &file.event, count);
                    }
                }
                Some(callee) if self.options.callgraph => {
                    let pairs =
                        symbols(&file.image, |key| key >> 32).into_iter().zip(symbols(callee, |key| key & 0xffff_ffff));
                    for (pair, count) in pairs.zip(counts) {
                        self.add(&mut arcs, pair, &file.event, count);
                    }
                }
                Some(_) => {}
            }
        }
        let events = self.events.len();
        let totals = self.totals.clone();
        for symbol in arcs.keys().flat_map(|(caller, callee)| [caller, callee]) {
            own.entry(symbol.clone()).or_insert(vec![0; events]);
        }
        let rule = if self.options.callgraph { "-".repeat(79) + "\n" } else { String::new() };
        write!(
            self.text,
            "{}{:<25}{:<25}symbol name\n{rule}",
            "samples  %        ".repeat(events),
            "image name",
            "app name"
        )?;
        for (symbol, counts) in descending(own) {
            if !self.passes(&counts, &totals) {
                continue;
            }
            let callers = descending(
                arcs.iter()
                    .filter(|((_, callee), _)| *callee == symbol)
                    .map(|((caller, _), counts)| (caller, counts.clone())),
            );
            let called = sum(callers.iter().map(|(_, counts)| counts), events);
            for (caller, counts) in callers.iter().rev() {
                self.symbol_row("  ", caller, "", counts, &called)?;
            }
            self.symbol_row("", &symbol, "", &counts, &totals)?;
            if self.options.callgraph {
                let callees = arcs
                    .iter()
                    .filter(|((caller, _), _)| *caller == symbol)
                    .map(|((_, callee), counts)| ((callee, ""), counts.clone()));
                let callees = descending(callees.chain([((&symbol, " [self]"), counts)]));
                let calls = sum(callees.iter().map(|(_, counts)| counts), events);
                for ((callee, suffix), counts) in &callees {
                    self.symbol_row("  ", callee, suffix, counts, &calls)?;
                }
                self.text += &rule;
            }
        }
        Ok(())
    }
}

pub fn render(files: &[SampleFile], options: &Options) -> Result<String> {
    let files: Vec<&SampleFile> =
        files.iter().filter(|file| wanted(options, &file.app) || wanted(options, &file.image)).collect();
    let first = files.first().ok_or(if options.image.is_empty() {
        "the session has no samples"
    } else {
        "no image of that name has samples"
    })?;
    let events: Vec<&Event> =
        files.iter().map(|file| &file.event).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    let total = |event: &&Event| {
        files
            .iter()
            .filter(|file| file.event == **event && file.callee.is_none())
            .flat_map(|file| &file.counts)
            .map(|entry| u64::from(entry.samples))
            .sum()
    };
    let mut report = Report { options, totals: events.iter().map(total).collect(), events, text: String::new() };
    report.heading(first)?;
    if options.symbols || options.callgraph { report.by_symbol(&files) } else { report.by_image(&files) }?;
    Ok(report.text)
}
