//! What each line means, given those before it.

use super::{
    costs::{Costs, NameTables, Place},
    events::Column,
    line::{self, Line, NameKind},
    names::{self, Name},
    writer::Writer,
};
use foldhash::HashMap;
use std::mem;
use tracehost_sdk::{
    Result,
    decoding::decimal,
    rows::{self, EventRole, Samples},
};

const MAX_EVENTS: usize = 64;
/// Sums of larger numbers, or of fractions, depend on the order of their terms.
const RELATIVE_ROUNDING: f64 = 1e-12;

/// What a number at the start of a line of costs is.
#[derive(Clone, Copy)]
enum Position {
    Address,
    BasicBlock,
    Line,
}

/// What the next line of costs is.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    OwnCost,
    CallCost,
}

/// Whether a file's last line has its line end.
#[derive(Clone, Copy, PartialEq)]
pub enum LastLine {
    Ended,
    Open,
}

/// Whose costs a part holds.
#[derive(Default)]
struct Owner {
    pid: Option<i32>,
    program: String,
    /// Valgrind's own number, which is not the kernel's.
    thread_number: Option<u64>,
}

impl Owner {
    fn add_thread(&self) -> u32 {
        if let Some(pid) = self.pid
            && !self.program.is_empty()
        {
            rows::name_process(pid, &self.program);
        }
        let name = match self.thread_number {
            Some(number) => format!("thread {number}"),
            None => self.program.clone(),
        };
        rows::add_thread(self.pid.unwrap_or(-1), -1, &name)
    }
}

pub struct Reader<'a> {
    samples: &'a mut Samples,
    writer: Writer,
    owner: Owner,
    /// None until the owner has a cost.
    thread: Option<u32>,
    has_command: bool,
    /// By an event's name.
    long_names: HashMap<String, String>,
    /// Those of an `events:` line, until the header ends. Their `event:` lines may follow it.
    pending_events: Option<Vec<String>>,
    positions: Vec<Position>,
    names: NameTables,
    function_file: Name,
    place: Place,
    next: Next,
    line_costs: Vec<f64>,
    costs: Costs,
    /// By column, the sum of the part's own costs so far.
    part_sums: Vec<f64>,
    /// What the part's header says that they will be.
    stated_sums: Option<Vec<f64>>,
    has_part_costs: bool,
    /// Whether the line that ends a whole file has come, and no other part after it.
    has_ended: bool,
    has_wrong_sum: bool,
    calls: u64,
}

impl<'a> Reader<'a> {
    pub fn new(samples: &'a mut Samples) -> Self {
        Self {
            samples,
            writer: Writer::default(),
            owner: Owner::default(),
            thread: None,
            has_command: false,
            long_names: HashMap::default(),
            pending_events: None,
            positions: vec![Position::Line],
            names: NameTables::default(),
            function_file: Name::default(),
            place: Place::default(),
            next: Next::OwnCost,
            line_costs: Vec::new(),
            costs: Costs::default(),
            part_sums: Vec::new(),
            stated_sums: None,
            has_part_costs: false,
            has_ended: false,
            has_wrong_sum: false,
            calls: 0,
        }
    }

    /// Says whether the line was understood.
    pub fn read_line(&mut self, text: &[u8]) -> Result<bool> {
        let Some(line) = Line::parse(text) else {
            // If it stands for a call's cost, the line after it is an own cost again.
            self.next = Next::OwnCost;
            return Ok(false);
        };
        let name = match line {
            Line::Blank | Line::Jump => return Ok(true),
            Line::Header { key, value } => return self.read_header(key, value),
            Line::Costs(numbers) => return self.read_costs(numbers),
            Line::Calls => {
                self.next = Next::CallCost;
                self.calls += 1;
                return Ok(true);
            }
            Line::Target(kind, value) => self.resolve(kind, value),
            Line::Object(value) => {
                let object = self.resolve(NameKind::Object, value);
                self.place.object = object.unwrap_or_default();
                object
            }
            Line::File(value) => {
                let file = self.resolve(NameKind::File, value);
                self.function_file = file.unwrap_or_default();
                self.place.file = self.function_file;
                file
            }
            Line::InlinedFile(value) => {
                let file = self.resolve(NameKind::File, value);
                self.place.file = file.unwrap_or_default();
                file
            }
            Line::Function(value) => {
                let function = self.resolve(NameKind::Function, value);
                self.place.function = function.unwrap_or_default();
                self.place.file = self.function_file;
                function
            }
        };
        Ok(name.is_some())
    }

    fn resolve(&mut self, kind: NameKind, value: &[u8]) -> Option<Name> {
        let names = &mut self.names;
        match kind {
            NameKind::Object => names.objects.resolve(value, |name| name),
            NameKind::File => names.files.resolve(value, |name| name),
            NameKind::Function if self.writer == Writer::Callgrind => {
                names.functions.resolve(value, names::without_context)
            }
            NameKind::Function => names.functions.resolve(value, |name| name),
        }
    }

    fn read_header(&mut self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.writer = self.writer.after_header(key, value);
        let text = String::from_utf8_lossy(value);
        match key {
            b"version" if !matches!(text.split('.').next(), Some("0" | "1")) => {
                return Err(format!("it is of version {text:.20} of callgrind's format, and only 1 is known").into());
            }
            b"pid" => self.change_owner().pid = text.parse().ok(),
            b"thread" => self.change_owner().thread_number = decimal(value),
            b"cmd" => self.read_command(&text),
            b"part" => self.has_ended = false,
            b"event" => {
                if let Some((name, long_name)) = text.split_once(':') {
                    self.long_names.insert(name.trim().into(), long_name.trim().into());
                }
            }
            b"events" => self.start_part(&text)?,
            b"positions" => self.positions = line::words(value).map(parse_position).collect::<Result<_>>()?,
            b"summary" | b"totals" => return Ok(self.read_sums(key, value)),
            _ => {}
        }
        Ok(true)
    }

    fn change_owner(&mut self) -> &mut Owner {
        self.thread = None;
        &mut self.owner
    }

    fn read_command(&mut self, command: &str) {
        let path = command.split_whitespace().next().unwrap_or_default();
        self.change_owner().program = path.rsplit(['/', '\\']).next().unwrap_or(path).into();
        if !mem::replace(&mut self.has_command, true) {
            rows::set_property("command", &format!("{command:.4096}"));
        }
    }

    fn start_part(&mut self, events: &str) -> Result {
        let names: Vec<String> = events.split_whitespace().take(MAX_EVENTS + 1).map(String::from).collect();
        if !(1..=MAX_EVENTS).contains(&names.len()) {
            return Err(format!("its `events:` line must name from 1 to {MAX_EVENTS} events").into());
        }
        self.check_sums();
        self.part_sums = vec![0.0; names.len()];
        self.pending_events = Some(names);
        self.place.address = 0;
        self.place.line = 0;
        self.has_part_costs = false;
        self.has_ended = false;
        Ok(())
    }

    /// Called at a part's first cost.
    fn add_events(&mut self, names: &[String]) -> Result {
        let mut columns = Vec::new();
        for name in names {
            let role = if columns.is_empty() { EventRole::Sampled } else { EventRole::Counted };
            let long_name = self.long_names.get(name).map_or("", String::as_str);
            columns.push(Column::add(name, long_name, role, self.writer));
        }
        if columns != self.costs.columns {
            mem::replace(&mut self.costs, Costs::new(columns)).write(&self.names, self.writer, self.samples)?;
        }
        Ok(())
    }

    fn read_costs(&mut self, numbers: &[u8]) -> Result<bool> {
        if let Some(names) = self.pending_events.take() {
            self.add_events(&names)?;
        }
        let next = mem::replace(&mut self.next, Next::OwnCost);
        if self.parse_costs(numbers).is_none() {
            return Ok(false);
        }
        if next == Next::OwnCost {
            let thread = *self.thread.get_or_insert_with(|| self.owner.add_thread());
            self.costs.add(thread, self.place, &self.line_costs);
            for (sum, cost) in self.part_sums.iter_mut().zip(&self.line_costs) {
                *sum += cost;
            }
            self.has_part_costs = true;
        }
        Ok(true)
    }

    /// Moves `place` to the line's position, and fills `line_costs`.
    fn parse_costs(&mut self, numbers: &[u8]) -> Option<()> {
        let mut words = line::words(numbers);
        for position in &self.positions {
            let word = words.next()?;
            match position {
                Position::Address => self.place.address = line::position(word, self.place.address)?,
                Position::Line => self.place.line = line::position(word, self.place.line)?,
                Position::BasicBlock => {}
            }
        }
        self.line_costs.clear();
        for word in words.by_ref().take(self.costs.columns.len()) {
            self.line_costs.push(line::cost(word)?);
        }
        words.next().is_none().then_some(())
    }

    fn read_sums(&mut self, key: &[u8], value: &[u8]) -> bool {
        let Some(sums) = line::words(value).map(line::cost).collect() else { return false };
        self.has_ended |= self.writer.last_key() == Some(key);
        if self.writer.states_sum(key) {
            self.stated_sums = Some(sums);
            if self.has_part_costs {
                self.check_sums();
            }
        }
        true
    }

    /// Called when all of a part's costs have been read.
    fn check_sums(&mut self) {
        let Some(stated_sums) = self.stated_sums.take() else { return };
        let differs = |(sum, stated): &(&f64, f64)| (*sum - stated).abs() > stated.abs() * RELATIVE_ROUNDING;
        if let Some((sum, stated)) = self.part_sums.iter().zip(stated_sums).find(differs)
            && !mem::replace(&mut self.has_wrong_sum, true)
        {
            rows::warn(&format!("its costs add up to {sum}, but it states a total of {stated}"));
        }
    }

    pub fn report_cut(&self, last_line: LastLine) {
        match self.writer.last_key() {
            Some(_) if self.has_ended => {}
            Some(_) => rows::warn("it is cut short before its totals, so the costs of some functions are missing"),
            None if self.next == Next::CallCost => rows::warn("it is cut short in the middle of a call"),
            None if last_line == LastLine::Open => rows::warn("its last line has no line end, so it may be cut short"),
            None => {}
        }
    }

    pub fn finish(mut self) -> Result {
        self.check_sums();
        rows::count_dropped("calls between functions, from which no stacks follow", self.calls);
        self.costs.write(&self.names, self.writer, self.samples)
    }
}

fn parse_position(word: &[u8]) -> Result<Position> {
    match word {
        b"instr" => Ok(Position::Address),
        b"bb" => Ok(Position::BasicBlock),
        b"line" => Ok(Position::Line),
        _ => {
            let word = String::from_utf8_lossy(word);
            Err(format!("its `positions:` line has `{word:.40}`, which is not instr, bb or line").into())
        }
    }
}
