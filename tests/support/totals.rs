//! Reading each exporter's output back, with no code of the exporters', to count its samples.

use super::{Sandbox, number, weight};
use serde_json::Value;
use std::io::Read;

fn varint(bytes: &mut &[u8]) -> u64 {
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
        found.extend(Some(message.split_off(..length).unwrap()).filter(|_| key >> 3 == wanted));
    }
    found
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::MultiGzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

/// Runs every exporter of samples on `input`, into out.NAME, and asserts that each holds as many as `report` says.
#[track_caller]
pub fn assert_all_agree(sandbox: &Sandbox, input: &str) -> u64 {
    let names =
        ["folded", "flamegraph", "perfetto", "chrome-json", "firefox", "pprof", "speedscope", "parquet", "html"];
    let line: String = names.iter().map(|name| format!("+ {name} -o out.{name} ")).collect();
    let expected = number(&sandbox.report(&format!("{line} --force {input}"))["samples"]);
    let svg = sandbox.read("out.flamegraph");
    let page = sandbox.read("out.html");
    let page: Value =
        serde_json::from_str(page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0).unwrap();
    let firefox: Value = serde_json::from_slice(&gunzip(&sandbox.bytes("out.firefox"))).unwrap();
    let firefox_weight = |samples: &Value| {
        samples["weight"].as_array().map_or(number(&samples["length"]), |weights| weights.iter().map(number).sum())
    };
    let pprof = gunzip(&sandbox.bytes("out.pprof"));
    let parquet = sandbox.bytes("out.parquet/samples.parquet");
    let counted = [
        weight(&sandbox.read("out.folded"), ""),
        svg.split_once("data-weight=\"").unwrap().1.split_once('"').unwrap().0.parse().unwrap(),
        fields(&sandbox.bytes("out.perfetto"), 1).iter().map(|packet| fields(packet, 66).len() as u64).sum(),
        items(&sandbox.json("out.chrome-json")["samples"]).count() as u64,
        items(&firefox["threads"]).map(|thread| firefox_weight(&thread["samples"])).sum(),
        fields(&pprof, 2).iter().map(|sample| pprof_count(fields(sample, 2)[0])).sum(),
        items(&sandbox.json("out.speedscope")["profiles"])
            .flat_map(|profile| items(&profile["weights"]))
            .map(number)
            .sum(),
        parquet_rows(&parquet),
        items(&page["events"]).map(|event| number(&event[1])).sum(),
    ];
    assert_eq!(counted, [expected; 9], "{input}: {names:?}");
    expected
}

/// Each event has two values: its samples, then their period.
fn pprof_count(mut values: &[u8]) -> u64 {
    std::iter::from_fn(|| (!values.is_empty()).then(|| varint(&mut values))).step_by(2).sum()
}

fn parquet_rows(bytes: &[u8]) -> u64 {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    SerializedFileReader::new(file).unwrap().metadata().file_metadata().num_rows() as u64
}
