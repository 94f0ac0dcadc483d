//! Profiles as text: gperftools' heap profiles, and Go's with `debug=1`.

mod kind;
mod parser;

use super::{
    events,
    labels::{Labels, Parsed},
    memory_map::MemoryMap,
};
use foldhash::HashMap;
use parser::{Parser, Record, Section, Symbol};
use tracehost_sdk::{
    Result,
    decoding::{Modules, Tally, UNKNOWN_MODULE, first_lines, for_each_line},
    rows::{self, Frame, Samples, Unit},
};

pub const FORMAT: &str = "a profile of Go's or gperftools'";

pub fn matches(head: &[u8]) -> bool {
    if head.contains(&0) {
        return false;
    }
    let mut parser = Parser::default();
    for line in first_lines(head) {
        parser.add_line(line);
    }
    parser.kind.is_some() && parser.tally.is_nearly_all()
}

/// Gives each distinct frame one id.
struct Frames {
    symbols: Vec<Symbol>,
    map: MemoryMap,
    modules: Modules,
    /// By symbol, and whether it was inlined.
    named: HashMap<(u32, bool), u32>,
    by_address: HashMap<u64, u32>,
}

impl Frames {
    fn named_stack(&mut self, positions: &[u32], samples: &mut Samples) -> Vec<u32> {
        let mut stack = Vec::new();
        for (depth, position) in positions.iter().enumerate() {
            let symbol = &self.symbols[*position as usize];
            let caller = positions.get(depth + 1).map(|caller| &self.symbols[*caller as usize]);
            // The offset of an inlined function counts from the start of the function that holds it.
            let inlined =
                caller.is_some_and(|caller| caller.entry == symbol.entry && caller.function != symbol.function);
            stack.push(*self.named.entry((*position, inlined)).or_insert_with(|| {
                let named = Frame::named(self.modules.get(UNKNOWN_MODULE), &symbol.function);
                samples.frame(Frame {
                    address: symbol.address,
                    file: symbol.file.clone(),
                    line: symbol.line,
                    inlined,
                    ..named
                })
            }));
        }
        stack
    }

    /// As in pprof, an allocation belongs to the allocator's caller.
    fn unnamed_stack(&mut self, addresses: &[u64], samples: &mut Samples) -> Vec<u32> {
        let first = addresses.iter().position(|address| !self.map.is_in_tcmalloc(*address)).unwrap_or(0);
        let mut stack = Vec::new();
        for address in &addresses[first..] {
            let add = || {
                let mut frame = Frame { is_return: true, ..self.map.frame(*address, &mut self.modules) };
                // Nothing can name it later, and as `[unknown]` it would be merged with every other.
                if !self.map.holds(*address) {
                    frame.function = format!("{address:#x}");
                }
                samples.frame(frame)
            };
            stack.push(*self.by_address.entry(*address).or_insert_with(add));
        }
        stack
    }

    fn stack(&mut self, record: &Record, samples: &mut Samples) -> Vec<u32> {
        if record.symbols.is_empty() {
            self.unnamed_stack(&record.addresses, samples)
        } else {
            self.named_stack(&record.symbols, samples)
        }
    }
}

fn labels_of(record: &Record) -> Vec<Parsed> {
    let texts =
        record.labels.iter().map(|(key, text)| Parsed { key: key.clone(), text: text.clone(), ..Parsed::default() });
    let size = |number| Parsed { key: "bytes".into(), number, unit: "bytes".into(), ..Parsed::default() };
    texts.chain(record.values.block_size.map(size)).collect()
}

/// Adds the samples of an artifact, and says how much of it was understood.
pub fn read(artifact: usize, root_keys: &[String], samples: &mut Samples) -> Result<Tally> {
    let mut parser = Parser::default();
    for_each_line(artifact, |line| Ok(parser.add_line(line)))?;
    let Parser { kind, section, records, symbols, map, tally, .. } = parser;
    let kind = kind.ok_or_else(|| format!("it lacks the first line of {FORMAT}"))?;
    let counted = records.iter().fold(0i64, |sum, record| sum.saturating_add(record.values.counted));
    if section == Section::Stacks && counted < kind.total() {
        rows::warn("it is cut short: its stacks do not add up to the total in its first line");
    }
    let mut frames =
        Frames { symbols, map, modules: Modules::default(), named: HashMap::default(), by_address: HashMap::default() };
    let mut labels = Labels::new(root_keys, kind.sampling());
    let mut stacks = Vec::new();
    for record in &records {
        let mut stack = frames.stack(record, samples);
        let key = format!("{:?}{:?}", record.labels, record.values.block_size);
        let labelled = labels.of(key.as_bytes(), || labels_of(record), samples);
        stack.extend(&labelled.roots);
        stacks.push((labelled.clone(), stack));
    }
    let types = kind.sample_types();
    let columns = events::columns(&types, "");
    for (column, event) in columns.iter().zip(events::add_events(&columns, kind.sampling())) {
        let is_count = types[column.value].unit == Unit::Count.name();
        for (record, (labelled, stack)) in records.iter().zip(&stacks) {
            let value = record.values.scaled[column.value];
            let count = if is_count { value.unsigned_abs() } else { u64::from(value != 0) };
            if count > 0 {
                samples.add_weighted(labelled.taken(column, count, value as f64), stack, &[event], &[value as f64])?;
            }
        }
    }
    Ok(tally)
}
