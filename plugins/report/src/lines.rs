//! Summing stacks into the table's lines, and into the calls between them.

use crate::{
    Options,
    columns::{Cells, Column},
    order,
    sites::{Finder, Sites},
};
use foldhash::HashMap;
use serde_json::{Value, json};
use tracehost_sdk::{
    Result,
    timeline::State,
    view::{Event, Frame, Key, Row, Sum, View},
};

/// A sum to which each stack adds once, however often it recurses.
#[derive(Default, Clone, Copy)]
pub struct Total {
    pub sum: Sum,
    /// The number of the last stack that was added. They start at 1.
    last: usize,
}

impl Total {
    #[inline]
    fn add(&mut self, number: usize, row: &Row) {
        if self.last != number {
            self.last = number;
            self.sum.add(row.sum());
        }
    }
}

/// How another line is related to a line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relation {
    /// It is the innermost of the program's own frames in a wait that ends in this line of the kernel's.
    Waiter,
    Caller,
    Callee,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Link {
    line: usize,
    relation: Relation,
    other: usize,
}

/// Another line, and what passed between the two.
pub struct Related {
    pub relation: Relation,
    pub line: usize,
    pub sum: Sum,
}

pub struct Line {
    /// The first stack that had it, and the frame there.
    pub row: Row,
    pub frame: usize,
    pub own: Sum,
    /// That of its own period.
    pub variance: f64,
    /// In a heap event, where its own allocations were asked for.
    pub sites: Sites,
    pub total: Total,
    /// The heaviest first.
    pub related: Vec<Related>,
}

/// Numbers keys as they are first met.
#[derive(Default)]
struct Numbers(HashMap<String, usize>);

impl Numbers {
    fn of(&mut self, key: &Value) -> usize {
        let next = self.0.len();
        *self.0.entry(key.to_string()).or_insert(next)
    }
}

/// The line that a frame's cells had in the latest group of rows.
#[derive(Clone, Copy)]
struct Recent {
    group: usize,
    line: usize,
}

struct Summer<'a> {
    cells: &'a Cells,
    wants_calls: bool,
    /// By frame, a number for its cells.
    frame_keys: Vec<usize>,
    /// By those numbers. The latest group is nearly always the group at hand.
    recent: Vec<Recent>,
    /// By group and frame key.
    known: HashMap<(usize, usize), usize>,
    lines: Vec<Line>,
    links: HashMap<Link, Total>,
}

impl Summer<'_> {
    #[inline]
    fn line(&mut self, group: usize, row: &Row, frame: usize) -> usize {
        let key = self.frame_keys[frame];
        if self.recent[key].group != group {
            let line = *self.known.entry((group, key)).or_insert(self.lines.len());
            if line == self.lines.len() {
                self.lines.push(Line {
                    row: *row,
                    frame,
                    own: Sum::default(),
                    variance: 0.0,
                    sites: Sites::default(),
                    total: Total::default(),
                    related: Vec::new(),
                });
            }
            self.recent[key] = Recent { group, line };
        }
        self.recent[key].line
    }

    fn link(&mut self, link: Link, number: usize, row: &Row) {
        self.links.entry(link).or_default().add(number, row);
    }

    fn add_stack(&mut self, group: usize, number: usize, row: &Row) {
        let mut callee = None;
        for frame in self.cells.stacks.frames_of(row.stack) {
            let line = self.line(group, row, frame);
            self.lines[line].total.add(number, row);
            match callee.replace(line) {
                None => self.lines[line].own.add(row.sum()),
                Some(callee) if self.wants_calls => {
                    self.link(Link { line: callee, relation: Relation::Caller, other: line }, number, row);
                    self.link(Link { line, relation: Relation::Callee, other: callee }, number, row);
                }
                Some(_) => {}
            }
        }
    }

    /// Nearly every wait ends in the kernel's scheduler, so that line says little by itself.
    fn add_waiter(&mut self, group: usize, number: usize, row: &Row) {
        let stacks = &self.cells.stacks;
        let is_programs = |frame: &usize| stacks.module(&stacks.frames[*frame]).kind != "kernel";
        let Some(waiter) = stacks.frames_of(row.stack).find(is_programs) else { return };
        let line = self.line(group, row, stacks.frame[row.stack as usize] as usize);
        let other = self.line(group, row, waiter);
        if other != line {
            self.link(Link { line, relation: Relation::Waiter, other }, number, row);
        }
    }

    fn add_allocations(&mut self, group: usize, row: &Row, finder: &mut Finder) {
        let line = self.line(group, row, self.cells.stacks.frame[row.stack as usize] as usize);
        self.lines[line].variance += row.variance;
        self.lines[line].sites.add(finder.site_of(row.stack), row.sum());
    }

    fn finish(mut self) -> Vec<Line> {
        let mut links = Vec::from_iter(self.links);
        order::sort_by(&mut links, |(a, a_total), (b, b_total)| {
            let by_size = b_total.sum.period.abs().total_cmp(&a_total.sum.period.abs());
            by_size.then(self.lines[a.other].frame.cmp(&self.lines[b.other].frame))
        });
        for (Link { line, relation, other }, total) in links {
            self.lines[line].related.push(Related { relation, line: other, sum: total.sum });
        }
        self.lines
    }
}

pub fn read(view: &View, events: &[Event], cells: &Cells, options: &Options) -> Result<Vec<Line>> {
    let columns = &options.sort;
    let mut numbers = Numbers::default();
    let frame_key = |frame: &Frame| {
        let own: Vec<Value> = columns.iter().filter_map(|column| cells.of_frame(column, frame)).collect();
        // An address means something only within its module.
        json!([own, columns.contains(&Column::Address).then(|| &cells.stacks.module(frame).path)])
    };
    let frame_keys: Vec<usize> = cells.stacks.frames.iter().map(|frame| numbers.of(&frame_key(frame))).collect();
    let mut summer = Summer {
        cells,
        wants_calls: options.callers || options.callees,
        recent: vec![Recent { group: usize::MAX, line: 0 }; frame_keys.len()],
        frame_keys,
        known: HashMap::default(),
        lines: Vec::new(),
        links: HashMap::default(),
    };
    let keys: Vec<Key> = columns.iter().filter_map(Column::key).chain([Key::State]).collect();
    let mut groups = HashMap::default();
    let mut finder = Finder::new(&cells.stacks);
    for (number, row) in (1..).zip(view.totals(&keys)?) {
        let row = row?;
        let group = *groups.entry((row.event, row.thread, row.cpu, row.labels)).or_insert_with(|| {
            let own: Vec<Value> = columns.iter().filter_map(|column| cells.of_row(column, &row)).collect();
            numbers.of(&json!([row.event, own]))
        });
        summer.add_stack(group, number, &row);
        if row.state != State::Running {
            summer.add_waiter(group, number, &row);
        }
        if events[row.event].is_heap() {
            summer.add_allocations(group, &row, &mut finder);
        }
    }
    Ok(summer.finish())
}
