//! The table of samples, as text or as JSON.

use crate::{
    Options,
    columns::{Cells, Column},
    lines::{self, Line, Related, Relation},
    order,
    sites::{self, Site},
};
use serde_json::{Value, json};
use tracehost_sdk::{
    Result, context,
    text::{Number, amount, plain, table},
    view::{Event, Sum, View},
};

impl Relation {
    fn json_key(self) -> &'static str {
        match self {
            Self::Waiter => "waiters",
            Self::Caller => "callers",
            Self::Callee => "callees",
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Waiter => "from",
            Self::Caller => "caller",
            Self::Callee => "callee",
        }
    }
}

pub struct Table<'a> {
    options: &'a Options,
    cells: Cells,
    lines: Vec<Line>,
}

impl<'a> Table<'a> {
    pub fn read(view: &View, events: &[Event], options: &'a Options) -> Result<Self> {
        let cells = Cells::read(view, &options.sort)?;
        let lines = lines::read(view, events, &cells, options)?;
        Ok(Self { options, cells, lines })
    }

    fn cells(&self, line: &Line) -> impl Iterator<Item = (&Column, Value)> {
        let frame = &self.cells.stacks.frames[line.frame];
        let cell = move |column| self.cells.of_row(column, &line.row).or_else(|| self.cells.of_frame(column, frame));
        self.options.sort.iter().map(move |column| (column, cell(column).unwrap_or_default()))
    }

    /// An event's lines, in order.
    fn section(&self, event: usize) -> Vec<&Line> {
        let stacks = &self.cells.stacks;
        let by_total = self.options.order == "total";
        let is_shown = |line: &&Line| match &self.options.symbol {
            _ if line.row.event != event => false,
            Some(text) => stacks.label(&stacks.frames[line.frame]).contains(text),
            None => by_total || line.own.samples > 0,
        };
        let sizes = |line: &Line| {
            let own = line.own.period.abs();
            let total = line.total.sum.period.abs();
            if by_total { [total, own] } else { [own, total] }
        };
        let mut lines: Vec<&Line> = self.lines.iter().filter(is_shown).collect();
        order::sort_by(&mut lines, |a, b| sizes(b).partial_cmp(&sizes(a)).unwrap_or(std::cmp::Ordering::Equal));
        if let Some(text) = &self.options.symbol
            && lines.is_empty()
        {
            context::warn(&format!("--symbol {text} matches no function; `report --order total` lists them"));
        }
        lines
    }

    /// The relations that are listed under a line.
    fn relations(&self, line: &Line) -> impl Iterator<Item = Relation> {
        let has_waiters = line.related.iter().any(|related| related.relation == Relation::Waiter);
        let waiters = has_waiters.then_some(Relation::Waiter);
        let callers = self.options.callers.then_some(Relation::Caller);
        let callees = self.options.callees.then_some(Relation::Callee);
        [waiters, callers, callees].into_iter().flatten()
    }

    fn related<'l>(&self, line: &'l Line, relation: Relation) -> impl Iterator<Item = &'l Related> {
        line.related.iter().filter(move |related| related.relation == relation).take(self.options.row_limit())
    }

    fn object(&self, line: &Line, sum: Sum) -> Value {
        let mut object = Value::Object(self.cells(line).map(|(column, cell)| (column.to_string(), cell)).collect());
        object["samples"] = json!(sum.samples);
        object["period"] = json!(Number(sum.period));
        object
    }

    fn site_json(&self, site: &Site) -> Value {
        let frame = &self.cells.stacks.frames[site.frame];
        let cell = |column| self.cells.of_frame(&column, frame);
        json!({
            "dso": cell(Column::Dso), "symbol": cell(Column::Symbol), "srcline": cell(Column::Srcline),
            "samples": site.sum.samples, "period": Number(site.sum.period),
        })
    }

    /// Its file and line, and its function unless that is the line's own.
    fn site_text(&self, site: &Site, line: &Line) -> Option<String> {
        let stacks = &self.cells.stacks;
        let frame = &stacks.frames[site.frame];
        let place =
            stacks.string(frame.file).map(|file| format!("{}:{}", file.rsplit('/').next().unwrap_or(file), frame.line));
        if frame.name == stacks.frames[line.frame].name {
            return place;
        }
        let function = self.options.shown_names(vec![stacks.label(frame)]).concat();
        Some(place.map_or(function.clone(), |place| format!("{place} in {function}")))
    }

    pub fn json(&self, index: usize, event: &Event) -> Value {
        let mut rows = Vec::new();
        for line in self.section(index).into_iter().take(self.options.row_limit()) {
            let mut row = self.object(line, line.own);
            if event.is_heap() {
                row["error"] = json!(sites::error(event, line.variance).map(|error| Number(error.round())));
                row["sites"] =
                    line.sites.largest(self.options.row_limit()).iter().map(|site| self.site_json(site)).collect();
            }
            row["total_samples"] = json!(line.total.sum.samples);
            row["total_period"] = json!(Number(line.total.sum.period));
            for relation in self.relations(line) {
                let others = self.related(line, relation).map(|other| self.object(&self.lines[other.line], other.sum));
                row[relation.json_key()] = others.collect();
            }
            rows.push(row);
        }
        rows.into()
    }

    fn shown_cells(&self, line: &Line) -> impl Iterator<Item = String> {
        self.cells(line).map(|(column, cell)| match (column, cell) {
            (Column::Dso, Value::String(path)) if !path.starts_with('[') => {
                path.rsplit('/').next().unwrap_or(&path).into()
            }
            (Column::Symbol, Value::String(name)) => self.options.shown_names(vec![name]).concat(),
            (_, Value::String(text)) => text,
            (_, Value::Null) => "-".into(),
            (_, number) => number.to_string(),
        })
    }

    /// Where the number of samples says nothing, their weight stands in its place.
    pub fn text(&self, index: usize, event: &Event) -> String {
        let size_name = match &*event.unit {
            _ if event.role == "derived" => "time",
            "bytes" => "bytes",
            "nanoseconds" if event.holds_amounts() => "time",
            _ if event.holds_amounts() => "count",
            _ if event.is_signed() || (event.is_fractional && event.unit == "count") => "weight",
            _ => "samples",
        };
        let share = |sum: Sum| format!("{:.2}%", event.percent(sum.period));
        let size = |sum: Sum| match size_name {
            "samples" => sum.samples.to_string(),
            "bytes" => Number(sum.period).to_string(),
            _ => amount(sum.period, &event.unit),
        };
        let has_errors = event.variance > 0.0;
        let numbers = |first: String, share: String, size: String, error: String| {
            [first, share, size].into_iter().chain(has_errors.then_some(error))
        };
        let columns = self.options.sort.iter().map(|column| plain(&column.to_string()));
        let heading = numbers("self".into(), "total".into(), size_name.into(), "error".into());
        let mut rows = vec![heading.chain(columns).collect::<Vec<_>>()];
        let lines = self.section(index);
        let limit = self.options.rows_of(event);
        for line in lines.iter().take(limit) {
            let error = sites::error_text(event, line.variance, line.own.period);
            let own = numbers(share(line.own), share(line.total.sum), size(line.own), error);
            rows.push(own.chain(self.shown_cells(line)).collect());
            for site in line.sites.largest(self.options.sites_in_row()) {
                let Some(place) = self.site_text(&site, line) else { continue };
                let mut row = Vec::from_iter(numbers("at".into(), share(site.sum), size(site.sum), String::new()));
                row.resize(rows[0].len() - 1, String::new());
                row.push(format!("  {place}"));
                rows.push(row);
            }
            for other in self.relations(line).flat_map(|relation| self.related(line, relation)) {
                let numbers = numbers(other.relation.word().into(), share(other.sum), size(other.sum), String::new());
                let cells = self.shown_cells(&self.lines[other.line]).map(|cell| format!("  {cell}"));
                rows.push(numbers.chain(cells).collect());
            }
        }
        let mut text = table(&rows, 3 + usize::from(has_errors));
        if lines.len() > limit {
            text += &format!("and {} more; `--limit 0` shows all\n", lines.len() - limit);
        }
        text
    }
}
