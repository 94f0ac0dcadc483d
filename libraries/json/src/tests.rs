use super::*;
use serde_json::json;

fn in_blocks(bytes: &[u8], size: usize) -> Reader<'_> {
    Reader::new(move |offset| Ok(bytes.iter().skip(offset as usize).take(size).copied().collect()))
}

fn as_serde(value: &Value) -> serde_json::Value {
    match value {
        Value::Null => json!(null),
        Value::Bool(truth) => json!(truth),
        Value::Number(number) => json!(number),
        Value::Text(text) => json!(text),
        Value::Numbers(numbers) => json!(numbers),
        Value::Array(elements) => elements.iter().map(as_serde).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (&**key, as_serde(member))).collect(),
    }
}

const STANDARD: &str = r#" { "a\n" : [1.5, null, -2.5e-3], "name of some length": "q\"\\\/\u00e9\ud83d\ude00\t größe",
    "b": [null, 3.0, true, {"c": [], "": {}}, [false]] } "#;

#[test]
fn standard_json_reads_as_serde_reads_it_wherever_the_blocks_end() {
    let expected: serde_json::Value = serde_json::from_str(STANDARD).unwrap();
    for size in 12..STANDARD.len() {
        assert_eq!(as_serde(&in_blocks(STANDARD.as_bytes(), size).value().unwrap()), expected, "{size}");
        let mut json = in_blocks(STANDARD.as_bytes(), size);
        assert_eq!(json.raw().unwrap(), STANDARD.trim().as_bytes());
        assert_eq!(json.has_more(), Ok(false));
    }
}

#[test]
fn every_prefix_is_cut_short() {
    for length in 0..STANDARD.trim_end().len() {
        let cause = in_blocks(&STANDARD.as_bytes()[..length], 16).skip().unwrap_err().cause;
        assert_eq!(cause, Cause::End, "{length}");
    }
}

#[test]
fn what_profilers_write_beside_the_standard_is_read() {
    let text = b"\xef\xbb\xbf[NaN, -Infinity, -nan,, \"a\x01\xff\0\n\", \"C:\\dir\\u12\", \"\\ud800\\u0041\" 1,]";
    let expected = json!([null, null, null, "a\u{1}\u{fffd}\0\n", "C:\\dir\\u12", "\u{fffd}A", 1.0]);
    assert_eq!(as_serde(&Reader::of_bytes(text).value().unwrap()), expected);
}

#[test]
fn damage_is_an_error_with_its_offset() {
    let hole = [b"[\"a".as_slice(), &[0; 20], b"\"]"].concat();
    let cases: [(&[u8], u64); 6] =
        [(b"[1,@]", 3), (b"{\"a\" 1}", 5), (b"{\"a\":1]", 6), (b"[1}", 2), (b"[12ab]", 5), (&hole, 18)];
    for (text, offset) in cases {
        assert_eq!(Reader::of_bytes(text).skip(), Err(Error { cause: Cause::Syntax, offset }));
    }
    assert_eq!(Reader::of_bytes(&[b'['; MAX_DEPTH + 1]).value().unwrap_err().cause, Cause::End);
    assert_eq!(Reader::of_bytes(&[b'['; MAX_DEPTH + 1]).skip().unwrap_err().cause, Cause::TooDeep);
}

#[test]
fn a_reader_goes_back_and_finds_the_next_object() {
    let text = br#"[{"a": 1}, @@ broken @@ and long @@ {"b": 2}]"#;
    let mut json = in_blocks(text, 16);
    assert!(json.skip().is_err() && json.seek_object().unwrap());
    assert_eq!(json.value().unwrap()["b"].number(), Some(2.0));
    assert_eq!(json.seek_object(), Ok(false));
    json.seek(1);
    assert_eq!(json.value().unwrap()["a"].number(), Some(1.0));
}

#[test]
fn a_time_keeps_every_digit() {
    for (text, expected) in [
        ("1700000000000000.123", Some(1_700_000_000_000_000_123)),
        ("-2.0005", Some(-2001)),
        ("7", Some(7000)),
        ("7.", Some(7000)),
        ("1.5e3", Some(1_500_000)),
        ("9223372036854776", None),
        ("99999999999999999999999", None),
        ("NaN", None),
        ("1.2.3", None),
        ("", None),
    ] {
        assert_eq!(Scalar::Text(text.as_bytes()).scaled(3), expected, "{text}");
    }
    assert_eq!(["7", "7.0", "7.5"].map(|text| Scalar::Text(text.as_bytes()).whole()), [Some(7), Some(7), None]);
}
