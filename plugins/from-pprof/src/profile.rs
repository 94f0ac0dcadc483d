//! The `Profile` message.

use super::{
    events::{self, Column, SampleType},
    heap::{DISPERSION, Sampling},
    labels::{Labels, Parsed},
    locations::Locations,
};
use foldhash::HashMap;
use tracehost_protobuf::{
    Fields, Value,
    pprof::{function, location, mapping, profile, sample, value_type},
};
use tracehost_sdk::{
    Result,
    rows::{self, Samples},
};

/// Whether a field is of the type that the schema gives it.
fn fits(number: u64, value: Value) -> bool {
    let is_message = |last_field| {
        let mut fields = value.fields();
        matches!(value, Value::Bytes(_))
            && fields.by_ref().all(|(number, _)| number <= last_field)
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
    fields().all(|(number, value)| fits(number, value))
        && fields().count() >= 3
        && (fields().any(is_telling) || head.starts_with(b"\x32\0"))
}

fn load_tables(bytes: &[u8]) -> Result<Locations<'_>> {
    let mut tables = Locations::default();
    let mut fields = Fields::new(bytes);
    for (number, value) in &mut fields {
        let add = |table: &mut HashMap<_, _>, id| {
            table.insert(value.fields().get(id).uint(), value.fields());
        };
        match number {
            profile::MAPPING => add(&mut tables.mappings, mapping::ID),
            profile::FUNCTION => add(&mut tables.functions, function::ID),
            profile::LOCATION => add(&mut tables.locations, location::ID),
            profile::STRING_TABLE => tables.strings.push(value.text().into()),
            _ => {}
        }
    }
    // Names come last in most files, so the part before a cut would mean nothing.
    if !fields.rest().is_empty() || tables.strings.is_empty() {
        return Err(format!("it is cut short or damaged at offset {}", bytes.len() - fields.rest().len()).into());
    }
    Ok(tables)
}

/// How many samples a column's value stands for. In the difference of two profiles, counts may be negative too.
fn sample_count(column: &Column, values: &[i64]) -> u64 {
    let stated = column.count.map_or(0, |count| values[count].unsigned_abs());
    stated.max(u64::from(values[column.value] != 0))
}

/// Go and gperftools state their rate as the period of `space`. The `pprof` exporter states a mean weight there, and is
/// known by its counts of samples.
fn sampling(all: &Fields, tables: &Locations, columns: &[Column]) -> Sampling {
    if tables.strings.iter().any(|text| text == DISPERSION) {
        return Sampling::Labelled;
    }
    let has_rate = tables.string(&all.get(profile::PERIOD_TYPE).fields(), value_type::TYPE) == "space";
    if !has_rate || columns.iter().any(|column| column.count.is_some()) {
        return Sampling::Unstated;
    }
    Sampling::at_rate(all.get(profile::PERIOD).uint().cast_signed())
}

pub fn read(bytes: &[u8], root_keys: &[String], samples: &mut Samples) -> Result {
    let mut tables = load_tables(bytes)?;
    let all = Fields::new(bytes);
    let describe = |kind: Value| SampleType {
        name: tables.string(&kind.fields(), value_type::TYPE),
        unit: tables.string(&kind.fields(), value_type::UNIT),
    };
    let types: Vec<_> = all.every(profile::SAMPLE_TYPE).map(describe).collect();
    let width = types.len();
    let columns = events::columns(&types, tables.string(&all, profile::DEFAULT_SAMPLE_TYPE));
    let sampling = sampling(&all, &tables, &columns);
    let events = events::add_events(&columns, sampling);
    let mut labels = Labels::new(root_keys, sampling);
    let mut stack = Vec::new();
    let mut values = Vec::new();
    let mut label_bytes = Vec::new();
    let mut misfits = 0;
    for fields in all.every(profile::SAMPLE).map(Value::fields) {
        stack.clear();
        values.clear();
        label_bytes.clear();
        for (number, value) in fields.clone() {
            match number {
                sample::LOCATION_ID => {
                    for id in value.varints() {
                        tables.extend(id, samples, &mut stack);
                    }
                }
                sample::VALUE => values.extend(value.varints().map(u64::cast_signed)),
                sample::LABEL => label_bytes.extend(value.bytes().iter().chain(&[0xff])),
                _ => {}
            }
        }
        if values.len() != width {
            misfits += 1;
            continue;
        }
        let parse = || fields.every(sample::LABEL).map(|label| Parsed::new(&label.fields(), &tables)).collect();
        let labelled = labels.of(&label_bytes, parse, samples);
        stack.extend(&labelled.roots);
        for (column, event) in columns.iter().zip(&events) {
            let count = sample_count(column, &values);
            let weight = values[column.value] as f64 * column.scale;
            if count > 0 {
                samples.add_weighted(labelled.taken(column, count, weight), &stack, &[*event], &[weight])?;
            }
        }
    }
    if misfits > 0 {
        rows::warn(&format!("{misfits} of its samples lack one value for each sample type, and are left out"));
    }
    if tables.missing > 0 {
        rows::warn(&format!("it lacks {} of the locations that its samples use", tables.missing));
    }
    Ok(())
}
