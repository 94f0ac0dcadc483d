//! The sums of costs by place, and the samples that they become.

use super::{
    events::Column,
    names::{Name, Names},
    writer::Writer,
};
use foldhash::{HashMap, HashSet};
use tracehost_sdk::{
    Result,
    decoding::{Modules, UNKNOWN_MODULE},
    rows::{self, Addressing, Frame, Samples, Taken},
};

/// How many instructions keep their addresses. Each is a frame, for which the host keeps its function's name again.
pub const MAX_INSTRUCTIONS: usize = 100_000;

/// Where a cost arose.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub object: Name,
    pub file: Name,
    pub function: Name,
    pub line: u64,
    pub address: u64,
}

impl Place {
    /// The same for all places of one function.
    fn of_function(self) -> Self {
        Self { object: self.object, function: self.function, ..Self::default() }
    }
}

#[derive(Default)]
struct FunctionTotal {
    cost: f64,
    instructions: usize,
}

#[derive(Default)]
pub struct NameTables {
    pub objects: Names,
    pub files: Names,
    pub functions: Names,
}

/// Costs that are all in the same events. Xdebug writes a place again for every call, so they are summed here.
#[derive(Default)]
pub struct Costs {
    pub columns: Vec<Column>,
    /// The index of each thread's place in `rows`.
    indexes: HashMap<Row, usize>,
    rows: Vec<Row>,
    /// For each row in turn, a sum for each column.
    sums: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    thread: u32,
    place: Place,
}

impl Costs {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    /// `costs` may leave out the last columns.
    pub fn add(&mut self, thread: u32, place: Place, costs: &[f64]) {
        if costs.iter().all(|cost| *cost == 0.0) {
            return;
        }
        let row = Row { thread, place };
        let index = *self.indexes.entry(row).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(row);
            self.sums.resize(self.sums.len() + self.columns.len(), 0.0);
        }
        for (sum, cost) in self.sums[index * self.columns.len()..].iter_mut().zip(costs) {
            *sum += cost;
        }
    }

    /// The costliest functions in the first event, with no more than [`MAX_INSTRUCTIONS`] in all.
    fn costliest_functions(&self) -> HashSet<Place> {
        let mut totals = HashMap::<Place, FunctionTotal>::default();
        for (row, sums) in self.rows.iter().zip(self.sums.chunks(self.columns.len())) {
            let total = totals.entry(row.place.of_function()).or_default();
            total.cost += sums[0].abs();
            total.instructions += 1;
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by(|(one, a), (other, b)| b.cost.total_cmp(&a.cost).then(one.cmp(other)));
        let mut kept = HashSet::default();
        let mut instructions = 0;
        for (function, total) in totals {
            instructions += total.instructions;
            if instructions > MAX_INSTRUCTIONS {
                break;
            }
            kept.insert(function);
        }
        kept
    }

    /// All but the costliest functions are summed by line.
    fn with_fewer_addresses(mut self) -> Self {
        let instructions = self.rows.iter().filter(|row| row.place.address != 0).count();
        if instructions <= MAX_INSTRUCTIONS {
            return self;
        }
        self.indexes = HashMap::default();
        let kept = self.costliest_functions();
        let mut fewer = Self::new(self.columns.clone());
        let mut dropped = 0;
        for (Row { thread, mut place }, sums) in self.rows.into_iter().zip(self.sums.chunks(self.columns.len())) {
            if place.address != 0 && !kept.contains(&place.of_function()) {
                place.address = 0;
                dropped += 1;
            }
            fewer.add(thread, place, sums);
        }
        rows::count_dropped("addresses of instructions in the cheapest functions", dropped);
        fewer
    }

    /// Makes one sample of each thread's place.
    pub fn write(self, names: &NameTables, writer: Writer, samples: &mut Samples) -> Result {
        let has_addresses = self.rows.iter().any(|row| row.place.address != 0);
        let binaries = Binaries { writer, has_addresses, modules: Modules::default(), images: HashMap::default() };
        self.with_fewer_addresses().add_samples(names, binaries, samples)
    }

    fn add_samples(self, names: &NameTables, mut binaries: Binaries, samples: &mut Samples) -> Result {
        let events: Vec<u32> = self.columns.iter().map(|column| column.event).collect();
        let mut frames = HashMap::default();
        let mut weights = Vec::new();
        for (index, Row { thread, place }) in self.rows.into_iter().enumerate() {
            let frame = *frames.entry(place).or_insert_with(|| samples.frame(frame(place, names, &mut binaries)));
            let sums = &self.sums[index * events.len()..];
            weights.clear();
            weights.extend(self.columns.iter().zip(sums).map(|(column, sum)| sum * column.scale));
            samples.add_weighted(Taken::of(thread), &[frame], &events, &weights)?;
        }
        Ok(())
    }
}

struct Binaries {
    writer: Writer,
    has_addresses: bool,
    modules: Modules,
    images: HashMap<Name, u32>,
}

impl Binaries {
    /// Callgrind's addresses are a binary's own, so the host can show the instructions there. A script has no binary,
    /// and only its file tells one `__init__` from another.
    fn get(&mut self, place: Place, names: &NameTables) -> u32 {
        match names.objects.text(place.object) {
            Some(path) if self.writer == Writer::Callgrind && self.has_addresses => *self
                .images
                .entry(place.object)
                .or_insert_with(|| rows::add_image(path, Addressing::Virtual.name(), &[])),
            None if matches!(self.writer, Writer::Other | Writer::Unknown) => {
                self.modules.get(names.files.text(place.file).unwrap_or(UNKNOWN_MODULE))
            }
            path => self.modules.get(path.unwrap_or(UNKNOWN_MODULE)),
        }
    }
}

fn frame(place: Place, names: &NameTables, binaries: &mut Binaries) -> Frame {
    let module = binaries.get(place, names);
    Frame {
        address: place.address,
        file: names.files.text(place.file).unwrap_or_default().into(),
        line: place.line.try_into().unwrap_or(0),
        ..Frame::named(module, names.functions.text(place.function).unwrap_or("[unknown]"))
    }
}
