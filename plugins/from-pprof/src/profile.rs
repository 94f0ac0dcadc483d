//! The `Profile` message.

use super::{events, locations::Locations};
use foldhash::HashMap;
use tracehost_protobuf::{
    Fields, Value,
    pprof::{function, label, location, mapping, profile, sample, value_type},
};
use tracehost_sdk::{
    Result,
    decoding::Known,
    rows::{self, Frame, Samples, Taken},
};

/// Whether a field is of the type that the schema gives it.
fn fits((number, value): (u64, Value)) -> bool {
    let is_message = |last_field| {
        let mut fields = value.fields();
        matches!(value, Value::Bytes(_))
            && fields.by_ref().all(|field| field.0 <= last_field)
            && fields.rest().is_empty()
    };
    match number {
        profile::SAMPLE_TYPE | profile::PERIOD_TYPE => is_message(value_type::UNIT),
        profile::SAMPLE => is_message(sample::LABEL),
        profile::MAPPING | profile::LOCATION | profile::FUNCTION => is_message(mapping::HAS_INLINE_FRAMES),
        profile::STRING_TABLE => matches!(value, Value::Bytes(_)),
        profile::COMMENT => true,
        _ => number <= profile::DOC_URL && matches!(value, Value::Number(_)),
    }
}

pub fn matches(head: &[u8]) -> bool {
    let fields = || Fields::new(head);
    let is_telling = |(number, value): (u64, Value)| number <= profile::FUNCTION && !value.bytes().is_empty();
    // Text could pass for a few fields, but not with control characters for tags.
    fields().all(fits) && fields().count() >= 3 && (fields().any(is_telling) || head.starts_with(b"\x32\0"))
}

/// What one set of labels means.
#[derive(Clone)]
struct Labelled {
    thread: u32,
    /// Innermost first.
    roots: Vec<u32>,
    has_unused_number: bool,
}

struct Labels<'a> {
    root_keys: &'a [String],
    known: HashMap<Vec<u8>, Labelled>,
    root_frames: Known,
}

impl Labels<'_> {
    fn interpret(&mut self, sample: &Fields, tables: &mut Locations, samples: &mut Samples) -> Labelled {
        let (mut pid, mut tid, mut name, mut tags) = (-1, -1, String::new(), Vec::new());
        let (mut roots, mut has_unused_number) = (Vec::new(), false);
        for fields in sample.every(sample::LABEL).map(Value::fields) {
            let (key, text) = (tables.string(&fields, label::KEY), tables.string(&fields, label::STR));
            let number = text.parse().unwrap_or(fields.get(label::NUM).uint() as i64);
            let value = if text.is_empty() { number.to_string() } else { text.into() };
            let root = self.root_keys.iter().position(|root| root == key);
            match (key, root) {
                (_, Some(order)) => roots.push((order, format!("{key}={value}"))),
                ("pid", _) => pid = number as i32,
                ("tid" | "thread_id" | "thread id", _) => tid = number as i32,
                ("thread" | "comm" | "thread_comm" | "thread_name" | "thread name", _) => name = text.into(),
                _ if text.is_empty() => has_unused_number = true,
                _ => tags.push(format!("{key}={value}")),
            }
        }
        tags.sort();
        roots.sort();
        let name = [name, tags.join(",")].join(" ");
        let mut frame = |(_, root): &(usize, String)| {
            self.root_frames.get(root.as_bytes(), || samples.frame(Frame::named(tables.modules.get("[label]"), root)))
        };
        let roots = roots.iter().rev().map(&mut frame).collect();
        Labelled { thread: rows::add_thread(pid, tid, name.trim()), roots, has_unused_number }
    }
}

fn load_tables(bytes: &[u8]) -> Result<Locations<'_>> {
    let (mut tables, mut fields) = (Locations::default(), Fields::new(bytes));
    for (number, value) in &mut fields {
        let (table, id) = match number {
            profile::MAPPING => (&mut tables.mappings, mapping::ID),
            profile::FUNCTION => (&mut tables.functions, function::ID),
            profile::LOCATION => (&mut tables.locations, location::ID),
            profile::STRING_TABLE => {
                tables.strings.push(value.text().into());
                continue;
            }
            _ => continue,
        };
        table.insert(value.fields().get(id).uint(), value.fields());
    }
    // Names come last in most files, so the part before a cut would mean nothing.
    if !fields.rest().is_empty() || tables.strings.is_empty() {
        return Err(format!("it is cut short or damaged at offset {}", bytes.len() - fields.rest().len()).into());
    }
    Ok(tables)
}

pub fn read(bytes: &[u8], root_keys: &[String], samples: &mut Samples) -> Result {
    let (mut tables, all) = (load_tables(bytes)?, Fields::new(bytes));
    let describe = |kind: Value| {
        (tables.string(&kind.fields(), value_type::TYPE), tables.string(&kind.fields(), value_type::UNIT))
    };
    let types: Vec<_> = all.every(profile::SAMPLE_TYPE).map(describe).collect();
    let (columns, width) = (events::columns(&types, tables.string(&all, profile::DEFAULT_SAMPLE_TYPE)), types.len());
    let events: Vec<u32> = columns.iter().enumerate().map(|(index, column)| column.add(index == 0)).collect();
    let mut labels = Labels { root_keys, known: HashMap::default(), root_frames: Known::default() };
    let (mut stack, mut values, mut label_bytes) = (Vec::new(), Vec::new(), Vec::new());
    let (mut negative, mut misfits, mut unused_numbers) = (0, 0, 0);
    for fields in all.every(profile::SAMPLE).map(Value::fields) {
        stack.clear();
        values.clear();
        label_bytes.clear();
        for (number, value) in fields.clone() {
            match number {
                sample::LOCATION_ID => value.varints().for_each(|id| tables.extend(id, samples, &mut stack)),
                sample::VALUE => values.extend(value.varints()),
                sample::LABEL => label_bytes.extend(value.bytes().iter().chain(&[0xff])),
                _ => {}
            }
        }
        if values.len() != width {
            misfits += 1;
            continue;
        }
        if !labels.known.contains_key(&label_bytes) {
            let labelled = labels.interpret(&fields, &mut tables, samples);
            labels.known.insert(label_bytes.clone(), labelled);
        }
        let labelled = &labels.known[&label_bytes];
        stack.extend(&labelled.roots);
        unused_numbers += u64::from(labelled.has_unused_number);
        for (column, event) in columns.iter().zip(&events) {
            let (value, mut taken) = (values[column.value], Taken::of(labelled.thread));
            taken.count = column.count.map_or(u64::from(value != 0), |count| values[count].max(u64::from(value != 0)));
            if (value | taken.count).cast_signed() < 0 {
                negative += 1;
            } else if taken.count > 0 {
                samples.add(taken, &stack, &[*event], &[value.saturating_mul(column.scale)])?;
            }
        }
    }
    rows::count_dropped("negative values", negative);
    if misfits > 0 {
        rows::warn(&format!("{misfits} samples do not have one value for each sample type, and were skipped"));
    }
    rows::count_dropped("samples' numeric labels, which `from-pprof --tag-root KEY` shows", unused_numbers);
    if tables.missing > 0 {
        rows::warn(&format!("it lacks {} of the locations that its samples use", tables.missing));
    }
    Ok(())
}
