use super::*;
use tracehost_sdk::harness::{Harness, Seen};

const ENTER: u32 = 0;
const EXIT: u32 = 1;
const UNWIND: u32 = 2;
const A: u32 = 4;
const B: u32 = 8;
const C: u32 = 12;
const METHODS: &str =
    "0x4\tapp.Main\ta\t()V\tMain.java\n0x8\tapp/Main$1\tb\t(I)V\tMain.kt\t7\n0xc\tx\tc\t()V\tSourceFile\n";
const WRAP: u64 = 1 << 32;

/// A regular trace of version 3, which starts at 1 s.
struct Trace {
    facts: String,
    threads: &'static str,
    records: Vec<u8>,
}

impl Trace {
    fn lasting(microseconds: u64) -> Self {
        let facts = format!("clock=dual\nelapsed-time-usec={microseconds}\npid=7\n");
        Self { facts, threads: "7\tmain\n8\tworker\n", records: Vec::new() }
    }

    /// A record at this wall time, by when its thread has had half as much CPU time.
    fn add(&mut self, thread: u16, method_and_action: u32, time: u64) -> &mut Self {
        self.records.extend(thread.to_le_bytes());
        for word in [method_and_action, (time / 2) as u32, time as u32] {
            self.records.extend(word.to_le_bytes());
        }
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes =
            format!("*version\n3\n{}*threads\n{}*methods\n{METHODS}*end\n", self.facts, self.threads).into_bytes();
        bytes.extend(b"SLOW\x03\0\x20\0");
        bytes.extend(1_000_000u64.to_le_bytes());
        bytes.extend(14u128.to_le_bytes());
        bytes.extend(&self.records);
        bytes
    }

    fn decode(&self) -> Seen {
        decode(&self.bytes())
    }
}

fn decode(bytes: &[u8]) -> Seen {
    assert!(FromArt::recognize(bytes));
    Harness::default().artifact("app.trace", bytes).decode::<FromArt>()
}

fn method_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap()
}

/// Each slice's method, with its start and end in microseconds since the trace began.
fn slices(seen: &Seen) -> Vec<String> {
    let describe = |slice: &tracehost_sdk::harness::DecodedSlice| {
        let [start, end] = [slice.start, slice.end].map(|time| time / 1000 - 1_000_000);
        let mark = if slice.arguments.is_empty() { "" } else { " unfinished" };
        format!("{} {start}..{end}{mark}", method_name(&slice.name))
    };
    seen.paired_slices.iter().map(describe).collect()
}

/// Each stack with its microseconds.
fn stacks(seen: &Seen, event: &str) -> Vec<String> {
    let mut sums = std::collections::BTreeMap::<String, u64>::new();
    for sample in seen.stacks.iter().filter(|sample| sample.event == event) {
        let names: Vec<&str> = sample.stack.iter().map(|frame| method_name(&seen.frames[*frame].function)).collect();
        *sums.entry(names.join(";")).or_default() += sample.value / 1000;
    }
    sums.iter().map(|(stack, sum)| format!("{stack} {sum}")).collect()
}

fn says(seen: &Seen, words: &str) -> bool {
    seen.messages.iter().any(|message| message.contains(words))
}

#[test]
fn calls_give_slices_and_own_times_on_both_clocks() {
    let seen = Trace::lasting(100)
        .add(7, A | ENTER, 10)
        .add(7, B | ENTER, 20)
        .add(7, B | UNWIND, 50)
        .add(7, A | EXIT, 60)
        .decode();
    assert_eq!(slices(&seen), ["a 10..60", "b 20..50"]);
    assert_eq!(stacks(&seen, "wall"), ["a 20", "a;b 30"]);
    assert_eq!(stacks(&seen, "cpu"), ["a 10", "a;b 15"]);
    assert!(!says(&seen, "warning"));
}

#[test]
fn a_sampled_stack_stands_for_as_many_samples_as_it_lasted() {
    let mut trace = Trace::lasting(20_000);
    trace.add(7, A, 1000).add(7, B, 1000).add(7, B | EXIT, 2010).add(7, C, 3000).add(7, C | EXIT, 13_000);
    let counts =
        |seen: Seen| Vec::from_iter(seen.stacks.iter().map(|sample| format!("{} {}", sample.event, sample.count)));
    assert_eq!(counts(trace.decode()), ["cpu 1", "wall 1", "cpu 1", "wall 1", "cpu 5", "wall 10", "wall 7"]);
}

#[test]
fn a_source_file_gets_the_folders_of_its_package() {
    let seen = Trace::lasting(9).add(7, A, 1).add(7, B, 2).add(7, C, 3).add(7, 16, 4).decode();
    let frames: Vec<String> = seen.frames.iter().map(|frame| format!("{} {}", frame.function, frame.file)).collect();
    assert_eq!(frames, ["app.Main.a app/Main.java", "app.Main$1.b app/Main.kt", "x.c ", "[unknown] "]);
}

#[test]
fn an_exit_with_no_entry_shows_what_the_thread_was_in_from_its_start() {
    let seen = Trace::lasting(99).add(7, C, 10).add(7, C | EXIT, 20).add(7, B | EXIT, 24).add(7, A | EXIT, 30).decode();
    assert_eq!(stacks(&seen, "wall"), ["a 6", "a;b 4", "a;b;c 10"]);
    assert_eq!(slices(&seen), ["c 10..20"]);
    assert!(says(&seen, "2 slices of methods that have an exit and no entry"));
}

#[test]
fn an_exit_ends_the_calls_inside_it_and_a_stray_one_ends_none() {
    let seen = Trace::lasting(99).add(7, A, 10).add(7, B, 20).add(7, C | EXIT, 30).add(7, A | EXIT, 40).decode();
    assert_eq!(slices(&seen), ["a 10..40", "b 20..40"]);
}

#[test]
fn an_open_call_lasts_as_long_as_its_thread_is_known_to() {
    let mut trace = Trace::lasting(100);
    trace.add(7, A, 10).add(8, B, 20).add(8, C, 30);
    assert_eq!(stacks(&trace.decode(), "wall"), ["a 90", "b 10", "b;c 70"]);
    assert_eq!(stacks(&trace.decode(), "cpu"), ["b 5"]);
    trace.threads = "8\tworker\n7\tmain\n";
    assert_eq!(slices(&trace.decode()), ["a 10..100 unfinished", "b 20..30 unfinished", "c 30..30 unfinished"]);
    trace.facts += "data-file-overflow=true\n";
    assert_eq!(stacks(&trace.decode(), "wall"), ["b 10"]);
    assert!(says(&trace.decode(), "warning: its buffer overflowed"));
}

#[test]
fn times_go_on_past_32_bits_of_microseconds() {
    let mut in_order = Trace::lasting(2 * WRAP);
    in_order.add(7, A, 10).add(7, B, WRAP / 3).add(7, B | EXIT, WRAP / 3 * 2).add(7, A | EXIT, WRAP + 5);
    in_order.add(8, C, WRAP + 20).add(8, C | EXIT, WRAP + 30);
    assert_eq!(slices(&in_order.decode())[0], format!("a 10..{}", WRAP + 5));
    assert_eq!(slices(&in_order.decode())[2], format!("c {}..{}", WRAP + 20, WRAP + 30));
    let mut by_thread = Trace::lasting(2 * WRAP);
    by_thread.add(7, A, WRAP - 10).add(7, A | EXIT, WRAP + WRAP / 4).add(8, C, 20).add(8, C | EXIT, 30);
    assert_eq!(slices(&by_thread.decode()), ["c 20..30".into(), format!("a {}..{}", WRAP - 10, WRAP + WRAP / 4)]);
}

#[test]
fn a_file_that_is_cut_anywhere_in_its_records_is_reported() {
    let mut trace = Trace::lasting(99);
    trace.facts += "num-method-calls=3\n";
    let bytes = trace.add(7, A, 10).add(7, B, 20).add(7, B | EXIT, 40).bytes();
    for missing in 1..=14 {
        let seen = decode(&bytes[..bytes.len() - missing]);
        assert!(says(&seen, "cut short"), "{missing}");
        assert_eq!(stacks(&seen, "wall"), ["a 10"]);
    }
}

#[test]
fn damage_is_an_error_with_its_offset_after_what_came_before() {
    let mut trace = Trace::lasting(99);
    let seen = trace.add(7, A, 10).add(7, B, 20).add(7, B | 3, 40).decode();
    assert_eq!(stacks(&seen, "wall"), ["a 10"]);
    assert!(seen.result.unwrap_err().to_string().contains(&format!("at byte {}", trace.bytes().len())));
    let zeroed = Trace::lasting(99).add(7, A, 10).add(0, 0, 0).decode();
    assert!(zeroed.result.unwrap_err().to_string().contains("of no thread"));
    assert!(decode(b"SLOW\xf6\0").result.unwrap_err().to_string().contains("not one of 1 to 5"));
}

#[test]
fn text_that_starts_alike_is_not_taken_for_a_trace() {
    for text in ["SLOW QUERY 3\n", "*version\nnext\n", "*version", ""] {
        assert!(!FromArt::recognize(text.as_bytes()), "{text}");
    }
}
