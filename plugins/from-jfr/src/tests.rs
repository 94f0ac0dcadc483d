//! What a JDK 17 cannot be made to write. The tools suite has real recordings.

use super::*;
use tracehost_sdk::harness::{Harness, Seen};

/// Each type's name and fields. Its id is its position, from 2. A `*` marks a constant's key, and `[]` an array.
const TYPES: &str = "long
    boolean
    java.lang.String
    Text text:java.lang.String
    Class name:*Text
    Method type:*Class name:*Text descriptor:*Text
    Frame method:*Method lineNumber:long type:*Text
    StackTrace truncated:boolean frames:[]Frame
    Thread osName:java.lang.String osThreadId:long
    jdk.ActiveRecording startTime:long
    jdk.ActiveSetting startTime:long id:long name:java.lang.String value:java.lang.String
    jdk.ExecutionSample startTime:long sampledThread:*Thread stackTrace:*StackTrace state:*Text
    profiler.WallClockSample startTime:long sampledThread:*Thread stackTrace:*StackTrace samples:long
    jdk.CPUTimeSample startTime:long eventThread:*Thread stackTrace:*StackTrace samplingPeriod:long
    jdk.ObjectAllocationSample startTime:long eventThread:*Thread stackTrace:*StackTrace weight:long
    jdk.ObjectAllocationInNewTLAB startTime:long eventThread:*Thread stackTrace:*StackTrace tlabSize:long
    jdk.ObjectAllocationOutsideTLAB startTime:long eventThread:*Thread stackTrace:*StackTrace allocationSize:long
    jdk.CPUTimeSamplesLost lostSamples:long
    jdk.DataLoss amount:long
    Loop next:Loop";
const TEXTS: [&str; 12] = [
    "STATE_DEFAULT",
    "STATE_SLEEPING",
    "Inlined",
    "Native",
    "app/Main",
    "run",
    "()V",
    "libc.so.6",
    "write",
    "()L;",
    "sys_write",
    "(Lk;)L;",
];
const EXECUTION: &str = "jdk.ExecutionSample";
/// A tick is 2 ns, and the chunk starts at tick 100.
const START_TIME: i64 = 1_700_000_000_000_000_000;

fn type_id(name: &str) -> u64 {
    TYPES.lines().position(|line| line.split_whitespace().next() == Some(name)).unwrap() as u64 + 2
}

fn text_key(text: &str) -> u64 {
    TEXTS.iter().position(|known| *known == text).unwrap() as u64
}

fn numbers(values: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut value in values.iter().copied() {
        while value >= 0x80 {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    bytes
}

fn string(text: &str) -> Vec<u8> {
    [numbers(&[3, text.len() as u64]), text.into()].concat()
}

/// Its size is padded to four bytes, as the JDK's may be.
fn event(type_id: u64, body: &[u8]) -> Vec<u8> {
    let size = body.len() + 5;
    [&[size as u8 | 0x80, (size >> 7) as u8 | 0x80, (size >> 14) as u8 | 0x80, 0, type_id as u8], body].concat()
}

fn metadata() -> Vec<u8> {
    let mut strings = Vec::new();
    let mut tree = Vec::new();
    let mut element = |tag: &str, attributes: &[&str], children: usize| {
        tree.extend([strings.len() as u64, attributes.len() as u64 / 2]);
        strings.push(string(tag));
        for word in attributes {
            tree.push(strings.len() as u64);
            strings.push(string(word));
        }
        tree.push(children as u64);
    };
    element("root", &[], TYPES.lines().count());
    for line in TYPES.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        element("class", &["name", words[0], "id", &type_id(words[0]).to_string()], words.len() - 1);
        for (name, kind) in words[1..].iter().filter_map(|field| field.split_once(':')) {
            let class = type_id(kind.trim_start_matches(['*', '[', ']'])).to_string();
            let is_constant = kind.starts_with('*').to_string();
            let dimension = if kind.starts_with('[') { "1" } else { "0" };
            element("field", &["name", name, "class", &class, "constantPool", &is_constant, "dimension", dimension], 0);
        }
    }
    event(0, &[numbers(&[0, 0, 0, strings.len() as u64]), strings.concat(), numbers(&tree)].concat())
}

/// Constants of one type, whose keys count from 0.
fn checkpoint(name: &str, values: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let entries: Vec<Vec<u8>> = (0..).zip(values).map(|(key, value)| [numbers(&[key]), value].concat()).collect();
    event(1, &[numbers(&[0, 0, 0, 0, 1, type_id(name), entries.len() as u64]), entries.concat()].concat())
}

/// Stack 0 goes from Java into the kernel, and stack 1 is 4,000 frames deep. There are 1,000 threads.
fn constants() -> Vec<u8> {
    let method = |class, name, descriptor| numbers(&[class, text_key(name), text_key(descriptor)]);
    let native = text_key("Native");
    let mixed = numbers(&[0, 4, 2, 0, native, 1, 0, native, 0, 7, text_key("Inlined"), 0, u32::MAX.into(), native]);
    let deep = [numbers(&[0, 4000]), numbers(&[0, 7, native]).repeat(4000)].concat();
    [
        checkpoint("Text", TEXTS.map(string)),
        checkpoint("Class", ["app/Main", "libc.so.6"].map(|name| numbers(&[text_key(name)]))),
        checkpoint("Method", [method(0, "run", "()V"), method(1, "write", "()L;"), method(1, "sys_write", "(Lk;)L;")]),
        checkpoint("StackTrace", [mixed, deep]),
        checkpoint("Thread", (1..=1000).map(|tid| [string("main"), numbers(&[tid])].concat())),
    ]
    .concat()
}

fn chunk(events: &[Vec<u8>]) -> Vec<u8> {
    let body = [metadata(), events.concat(), constants()].concat();
    let words = [68 + body.len() as i64, 0, 68, START_TIME, 0, 100, 500_000_000];
    [b"FLR\0\0\x02\0\x01", words.map(i64::to_be_bytes).as_flattened(), &[0, 0, 0, 1], &body].concat()
}

fn setting(ticks: u64, name: &str, value: &str) -> Vec<u8> {
    let subject = type_id(if name == "event" { "jdk.ActiveRecording" } else { EXECUTION });
    event(type_id("jdk.ActiveSetting"), &[numbers(&[ticks, subject]), string(name), string(value)].concat())
}

fn sample(name: &str, ticks: u64, last_field: u64) -> Vec<u8> {
    event(type_id(name), &numbers(&[ticks, 0, 0, last_field]))
}

fn decode(bytes: &[u8]) -> Seen {
    assert!(FromJfr::recognize(bytes));
    Harness::default().artifact("app.jfr", bytes).decode::<FromJfr>()
}

fn weights(seen: &Seen) -> Vec<String> {
    seen.stacks.iter().map(|sample| format!("{} {} {}", sample.event, sample.count, sample.weight)).collect()
}

fn says(seen: &Seen, words: &str) -> bool {
    seen.messages.iter().any(|message| message.contains(words))
}

#[test]
fn a_sample_has_its_time_and_its_java_native_and_kernel_frames() {
    let seen = decode(&chunk(&[sample(EXECUTION, 90, 0)]));
    assert_eq!(seen.stacks[0].signed_time, Some(START_TIME - 20));
    let describe = |id: &usize| {
        let frame = &seen.frames[*id];
        let module = &seen.added[frame.image as usize];
        format!("{module} {} {}:{} {}", frame.function, frame.file, frame.line, frame.inlined)
    };
    let expected = [
        "[java] app.Main.run app/Main.java:0 false",
        "[java] app.Main.run app/Main.java:7 true",
        "libc.so.6 write :0 false",
        "[kernel.kallsyms] sys_write :0 false",
    ];
    assert_eq!(seen.stacks[0].stack.iter().map(describe).collect::<Vec<_>>(), expected);
}

#[test]
fn async_profilers_settings_say_what_an_execution_sample_is_of() {
    for (settings, expected) in [
        ("", ["samples 1 1", "samples 1 1", "samples 3 3"]),
        ("event=cpu interval=0", ["cpu 1 10000000", "cpu 1 10000000", "wall 3 150000000"]),
        ("event=wall interval=7", ["wall 1 7", "wall 1 7", "wall 3 21"]),
        ("event=itimer interval=5 wall=20", ["cpu 1 5", "wall 1 20", "wall 3 60"]),
        ("event=cache-misses interval=9 wall=0", ["cache-misses 1 9", "wall 1 50000000", "wall 3 150000000"]),
        ("event=cycles interval=0 wall=2", ["samples 1 1", "wall 1 2", "wall 3 6"]),
    ] {
        let mut events =
            Vec::from(["STATE_DEFAULT", "STATE_SLEEPING"].map(|state| sample(EXECUTION, 0, text_key(state))));
        events.push(sample("profiler.WallClockSample", 0, 3));
        let pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
        events.extend(pairs.map(|(name, value)| setting(0, name, value)));
        assert_eq!(weights(&decode(&chunk(&events))), expected, "{settings}");
    }
}

#[test]
fn a_sample_of_wall_time_says_whether_its_thread_slept() {
    let settings = [setting(0, "event", "cpu"), setting(0, "interval", "1"), setting(0, "wall", "2")];
    let samples = ["STATE_DEFAULT", "STATE_SLEEPING"].map(|state| sample(EXECUTION, 0, text_key(state)));
    let seen = decode(&chunk(&[settings.concat(), samples.concat()]));
    assert_eq!(Vec::from_iter(seen.stacks.iter().map(|sample| sample.labels.concat())), ["", "state=sleeping"]);
}

#[test]
fn a_sample_weighs_the_period_of_its_time_even_from_an_earlier_chunk() {
    let settings = [setting(300, "period", "5 ns"), setting(200, "period", "20 ns")];
    let first = chunk(&[sample(EXECUTION, 150, 0), sample(EXECUTION, 350, 0), settings.concat()]);
    let second = chunk(&[sample(EXECUTION, 400, 0), sample("jdk.CPUTimeSample", 400, 6)]);
    assert_eq!(weights(&decode(&[first, second].concat())), ["cpu 1 20", "cpu 1 5", "cpu 1 5", "cpu-time 1 12"]);
}

#[test]
fn allocations_are_counted_by_one_kind_of_event() {
    let sampled = sample("jdk.ObjectAllocationSample", 0, 1000);
    let inside = sample("jdk.ObjectAllocationInNewTLAB", 0, 600);
    let outside = sample("jdk.ObjectAllocationOutsideTLAB", 0, 400);
    let seen = decode(&chunk(&[sampled.clone(), inside, outside.clone()]));
    assert_eq!(weights(&seen), ["alloc 1 600", "alloc 1 400"]);
    assert!(says(&seen, "dropped: 1 jdk.ObjectAllocationSample events"));
    assert_eq!(weights(&decode(&chunk(&[sampled, outside.clone()]))), ["alloc 1 1000"]);
    assert_eq!(weights(&decode(&chunk(&[outside]))), ["alloc 1 400"]);
}

#[test]
fn what_the_jvm_lost_is_reported() {
    let seen = decode(&chunk(&[event(type_id("jdk.DataLoss"), &[90]), event(type_id("jdk.CPUTimeSamplesLost"), &[4])]));
    assert!(says(&seen, "warning: the JVM lost 90 bytes") && says(&seen, "lost: 4"), "{:?}", seen.messages);
}

#[test]
fn each_sample_of_a_deep_stack_keeps_its_frames_and_its_time() {
    let deep = |index| event(type_id(EXECUTION), &numbers(&[100 + index, index, 1, 0]));
    let seen = decode(&chunk(&(0..500).map(deep).collect::<Vec<_>>()));
    assert!(seen.stacks.iter().all(|sample| sample.stack.len() == 4000));
    assert!(seen.stacks.iter().map(|sample| sample.signed_time).eq((0..500).map(|index| Some(START_TIME + 2 * index))));
}

#[test]
fn a_cut_or_unfinished_chunk_gives_what_it_has() {
    let whole = chunk(&[sample(EXECUTION, 0, 0)]);
    for (length, count) in [(2, 1), (67, 1), (100, 1), (whole.len() - 1, 2)] {
        let seen = decode(&[&whole, &whole[..length]].concat());
        assert!(seen.result.is_ok() && says(&seen, "cut short"), "{length}");
        assert_eq!(seen.stacks.len(), count);
    }
    let mut unfinished = [&whole[..], b"events that were not yet flushed"].concat();
    unfinished[64] = 3;
    let seen = decode(&unfinished);
    assert!(seen.result.is_ok() && says(&seen, "never finished"));
    assert_eq!(seen.stacks[0].stack.len(), 4);
}

#[test]
fn damage_is_an_error_with_its_cause() {
    let whole = chunk(&[]);
    let mut old = whole.clone();
    old[5] = 0;
    for (bytes, cause) in [
        ([&whole[..], b"trailing"].concat(), format!("from byte {}: no chunk", whole.len())),
        (chunk(&[vec![0]]), "an impossible size".into()),
        (chunk(&[event(type_id(EXECUTION), &[1])]), "does not fit its type".into()),
        (chunk(&[checkpoint("Loop", [vec![0]])]), "constants do not fit".into()),
        (chunk(&[event(1, &[0; 64])]), "constants do not fit".into()),
        (old, "JDK 7 and 8".into()),
    ] {
        let error = decode(&bytes).result.unwrap_err().to_string();
        assert!(error.contains(&cause), "{error}");
    }
}
