//! Reading each exporter's output back, with no code of the exporters', to count its samples.

use super::{Sandbox, number, weight};
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
};
use serde_json::Value;
use std::io::Read;

pub fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    bytes.split_off(..length).unwrap().iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

/// The values of a protobuf message's field: a varint as its own bytes, anything else as its content.
pub fn fields(mut message: &[u8], wanted: u64) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let key = varint(&mut message);
        let length = match key & 7 {
            0 => message.iter().position(|byte| *byte < 0x80).unwrap() + 1,
            1 => 8,
            2 => varint(&mut message) as usize,
            _ => 4,
        };
        let value = message.split_off(..length).unwrap();
        if key >> 3 == wanted {
            found.push(value);
        }
    }
    found
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::MultiGzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

/// Runs every exporter of samples on `input`, into out.NAME, and asserts that each holds as many as `report` says.
#[track_caller]
pub fn assert_all_agree(sandbox: &Sandbox, input: &str) -> u64 {
    let names =
        ["folded", "flamegraph", "perfetto", "chrome-json", "firefox", "pprof", "speedscope", "parquet", "html"];
    // The other members of a group are events of their own, which `samples` leaves out.
    let report = sandbox.report(input);
    let sampled = items(&report["events"]).filter(|event| event["role"] == "sampled");
    let mut filters: String = sampled.map(|event| format!("--event {} ", event["name"])).collect();
    if items(&report["events"]).all(|event| event["role"] == "sampled") {
        filters.clear();
    }
    let segment = |name: &str| {
        let has_weights = ["folded", "flamegraph", "firefox", "speedscope"].contains(&name);
        format!("{name} -o out.{name} {filters}{}", if has_weights { "--weight samples" } else { "" })
    };
    sandbox.run(&format!("run {} --force {input}", names.map(segment).join(" + "))).ok();
    let expected = number(&report["samples"]);
    let svg = sandbox.read("out.flamegraph");
    let page = sandbox.read("out.html");
    let page: Value = serde_json::from_str(between(&page, "id=\"data\">", "</script>")).unwrap();
    let firefox: Value = serde_json::from_slice(&gunzip(&sandbox.bytes("out.firefox"))).unwrap();
    let firefox_weight = |samples: &Value| {
        samples["weight"].as_array().map_or(number(&samples["length"]), |weights| weights.iter().map(number).sum())
    };
    let pprof = gunzip(&sandbox.bytes("out.pprof"));
    let counted = [
        weight(&sandbox.read("out.folded"), ""),
        between(&svg, "data-weight=\"", "\"").parse().unwrap(),
        fields(&sandbox.bytes("out.perfetto"), 1).iter().map(|packet| fields(packet, 66).len() as u64).sum(),
        items(&sandbox.json("out.chrome-json")["samples"]).count() as u64,
        items(&firefox["threads"]).map(|thread| firefox_weight(&thread["samples"])).sum(),
        fields(&pprof, 2).iter().map(|sample| pprof_count(fields(sample, 2)[0])).sum(),
        items(&sandbox.json("out.speedscope")["profiles"])
            .flat_map(|profile| items(&profile["weights"]))
            .map(number)
            .sum(),
        parquet_rows(sandbox, "out.parquet/samples.parquet").len() as u64,
        items(&page["events"]).filter(|event| event["isDerived"] == false).map(|event| number(&event["samples"])).sum(),
    ];
    assert_eq!(counted, [expected; 9], "{input}: {names:?}");
    expected
}

/// Each event has two values: its samples, then their period.
fn pprof_count(mut values: &[u8]) -> u64 {
    std::iter::from_fn(|| (!values.is_empty()).then(|| varint(&mut values))).step_by(2).sum()
}

/// The rows of a Parquet file, as JSON objects.
pub fn parquet_rows(sandbox: &Sandbox, file: &str) -> Vec<Value> {
    let cell = |(name, field): (String, Field)| match field {
        Field::Str(text) => (name, Value::from(text)),
        other => (name, serde_json::from_str(&other.to_string()).unwrap()),
    };
    let reader = SerializedFileReader::new(std::fs::File::open(sandbox.path(file)).unwrap()).unwrap();
    reader.get_row_iter(None).unwrap().map(|row| row.unwrap().into_columns().into_iter().map(cell).collect()).collect()
}

/// What stands between the first `start` and the next `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap();
    let (inside, _) = rest.split_once(end).unwrap();
    inside
}

/// The value of a counter of a report, or of one of its runs.
#[track_caller]
pub fn counter(owner: &Value, name: &str) -> f64 {
    let found = items(&owner["counters"]).find(|counter| counter["name"] == name);
    found.and_then(|counter| counter["value"].as_f64()).unwrap_or_else(|| panic!("there is no {name} in {owner}"))
}
