//! An annotated function as text or as JSON.

use crate::costs::{Cost, Function};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tracehost_sdk::{
    code::Instruction,
    listing::{Excerpt, Lister, Listing},
    text::{Number, amount, plain},
    view::{Event, Module, Sum},
};

pub struct Annotated<'a> {
    pub function: Function<'a>,
    pub module: &'a Module,
    pub listing: Listing,
    pub event: &'a Event,
    pub with_instructions: bool,
}

#[derive(Default)]
struct Line<'a> {
    text: Option<&'a str>,
    cost: Cost,
}

/// `object` with the keys of a cost, named as `report` names them.
fn with_cost(mut object: Value, cost: Cost) -> Value {
    object["samples"] = json!(cost.own.samples);
    object["period"] = json!(Number(cost.own.period));
    object["total_samples"] = json!(cost.total.samples);
    object["total_period"] = json!(Number(cost.total.period));
    object
}

impl Annotated<'_> {
    pub fn problems(&self) -> Vec<String> {
        let describe = |excerpt: &Excerpt| Some(format!("{}: {}", excerpt.file, excerpt.problem()?));
        let mut problems: Vec<String> = self.listing.excerpts.iter().filter_map(describe).collect();
        let name = &self.function.name;
        if !self.function.has_addresses() && !self.function.has_lines() {
            problems.push(format!("{name} has no line information in this recording"));
        } else if !self.function.has_addresses() && self.listing.excerpts.is_empty() {
            problems.push(format!("{name} has no source file in this recording"));
        } else if self.listing.excerpts.is_empty() {
            problems.push(format!(
                "{name} has no line information; build with -g, or give its debug info with --symfs DIR"
            ));
        }
        if self.shows_instructions()
            && let Some(problem) = &self.listing.problem
        {
            problems.push(format!("{name} cannot be disassembled: {problem}"));
        }
        problems
    }

    /// Without line information, instructions are all that there is to show.
    fn shows_instructions(&self) -> bool {
        self.with_instructions || (self.listing.excerpts.is_empty() && self.function.has_addresses())
    }

    /// What it calls, costliest first. Where there are neither lines nor instructions, that is what divides its cost.
    fn callees(&self) -> Vec<(&String, Cost)> {
        if !self.listing.instructions.is_empty() {
            return Vec::new();
        }
        let mut callees: Vec<_> = self.function.callees.iter().map(|(name, cost)| (name, *cost)).collect();
        callees.sort_by(|(_, a), (_, b)| b.total.period.abs().total_cmp(&a.total.period.abs()));
        callees
    }

    /// Whether the number of samples says nothing, as with callgrind's counts or the sizes of allocations.
    fn shows_amounts(&self) -> bool {
        self.event.holds_amounts() || self.event.unit == "bytes"
    }

    fn own_amount(&self, own: Sum) -> String {
        match self.event.unit.as_str() {
            _ if own.samples == 0 => String::new(),
            _ if !self.shows_amounts() => own.samples.to_string(),
            "nanoseconds" => amount(own.period, &self.event.unit),
            _ => amount(own.period, "count"),
        }
    }

    /// One line of the table.
    fn columns(&self, [own, total, own_amount, place]: [&str; 4], text: &str) -> String {
        let width = if self.shows_amounts() { 13 } else { 7 };
        let text = plain(&text.replace('\t', "    "));
        format!("{own:>7} {total:>7} {own_amount:>width$} {place:>8}  {text}").trim_end().to_string() + "\n"
    }

    fn heading(&self, place: &str, text: &str) -> String {
        let unit = match self.event.unit.as_str() {
            _ if !self.shows_amounts() => "samples",
            "nanoseconds" => "time",
            unit => unit,
        };
        self.columns(["self", "total", unit, place], text)
    }

    /// The lines that are shown or have a cost. One that is beyond the file that was found has no text.
    fn lines<'a>(&self, excerpt: &'a Excerpt) -> BTreeMap<u32, Line<'a>> {
        let mut lines: BTreeMap<_, _> = excerpt
            .lines
            .iter()
            .map(|(line, text)| (*line, Line { text: Some(text), cost: Cost::default() }))
            .collect();
        for ((_, line), cost) in
            self.function.lines.iter().filter(|((file, line), _)| *file == excerpt.file && *line > 0)
        {
            lines.entry(*line).or_default().cost = *cost;
        }
        lines
    }

    pub fn json(&self) -> Value {
        let file = |excerpt: &Excerpt| {
            let line = |(line, Line { text, cost })| with_cost(json!({"line": line, "text": text}), cost);
            let lines: Vec<Value> = self.lines(excerpt).into_iter().map(line).collect();
            json!({"file": excerpt.file, "path": excerpt.path, "newer_than_binary": excerpt.is_newer, "lines": lines})
        };
        let instruction = |Instruction { address, size, text, places }: &Instruction| {
            let places =
                places.iter().map(|place| json!({"symbol": place.function, "file": place.file, "line": place.line}));
            let object =
                json!({"address": format!("{address:#x}"), "text": text, "frames": places.collect::<Vec<_>>()});
            with_cost(object, self.function.instruction_cost(*address, *size))
        };
        let mut object = json!({"symbol": self.function.name, "dso": self.module.path, "warnings": self.problems()});
        object["files"] = self.listing.excerpts.iter().map(file).collect();
        if self.shows_instructions() {
            object["instructions"] = self.listing.instructions.iter().map(instruction).collect();
        }
        if let callees @ [_, ..] = &self.callees()[..] {
            object["callees"] = callees.iter().map(|(name, cost)| with_cost(json!({"symbol": name}), *cost)).collect();
        }
        with_cost(object, self.function.cost)
    }

    fn share(&self, sum: Sum) -> String {
        if sum.samples == 0 { String::new() } else { format!("{:.2}%", self.event.percent(sum.period)) }
    }

    fn row(&self, cost: Cost, place: &str, text: &str) -> String {
        self.columns([&self.share(cost.own), &self.share(cost.total), &self.own_amount(cost.own), place], text)
    }

    fn source_text(&self) -> String {
        let mut text = String::new();
        for excerpt in &self.listing.excerpts {
            let remark = if excerpt.is_newer { " (newer than the binary or the recording)" } else { "" };
            text += &self.heading("line", &format!("{}{remark}", excerpt.path.as_ref().unwrap_or(&excerpt.file)));
            let mut previous = None;
            for (line, Line { text: source, cost }) in self.lines(excerpt) {
                if previous.replace(line).is_some_and(|previous| previous + 1 < line) && source.is_some() {
                    text += &self.row(Cost::default(), "...", "");
                }
                text += &self.row(cost, &line.to_string(), source.unwrap_or_default());
            }
        }
        if self.listing.excerpts.is_empty() {
            text += &self.heading("line", "");
        }
        for ((file, line), cost) in &self.function.lines {
            if *line == 0 {
                text += &self.row(*cost, "?", "(no line information)");
            } else if file.is_empty() {
                text += &self.row(*cost, &line.to_string(), "(no source file)");
            }
        }
        for (name, cost) in self.callees() {
            text += &self.row(cost, "calls", name);
        }
        text
    }

    fn assembly_text(&self, lister: &mut Lister) -> String {
        let mut text = self.heading("address", "");
        let mut shown = String::new();
        let mut next = None;
        for instruction @ Instruction { address, size, .. } in &self.listing.instructions {
            if next.replace(address.saturating_add((*size).into())).is_some_and(|next| next != *address) {
                text += &self.row(Cost::default(), "...", "");
            }
            let origin = lister.origin(self.function.frames[0].module, &self.function.name, instruction);
            if origin != shown && !origin.is_empty() {
                text += &self.row(Cost::default(), "", &origin);
            }
            shown = origin;
            let cost = self.function.instruction_cost(*address, *size);
            text += &self.row(cost, &format!("{address:x}"), &format!("    {}", instruction.text));
        }
        text
    }

    pub fn text(&self, lister: &mut Lister) -> String {
        let own = self.event.percent(self.function.cost.own.period);
        let total = self.event.percent(self.function.cost.total.period);
        let name = plain(&self.function.name);
        let module = plain(self.module.name());
        let event = plain(&self.event.name);
        let has_instructions = self.shows_instructions() && !self.listing.instructions.is_empty();
        let body = if has_instructions { self.assembly_text(lister) } else { self.source_text() };
        format!("{name}\nin {module}: {own:.2}% self and {total:.2}% total of {event}\n\n{body}")
    }
}
