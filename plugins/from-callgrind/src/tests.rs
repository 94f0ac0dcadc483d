use super::*;
use tracehost_sdk::harness::{Harness, Seen};

const CALLGRIND: &str = "# callgrind format
version: 1
creator: callgrind-3.19.0
pid: 7
cmd:  /bin/app --token secret
positions: instr line
events: Ir Dr
summary: 99 9

ob=(1) /bin/app
fl=(1) a.c
fn=(1) main
0x1000 10 3 1
cfi=(2) b.c
cfn=(2) work'2
calls=5 0x2000 20
+4 +1 500 50
+5 * 2
jcnd=1/2 +9 +7
* *
fi=(3) inline.h
+1 -8 4
fl=(2)
fn=(2)
0x2000 20 6 2
fn=(3) work'main
* * 1

totals: 16 3
";

fn decode(text: &str) -> Seen {
    assert!(FromCallgrind::recognize(text.as_bytes()), "{text}");
    Harness::default().artifact("out", text).decode::<FromCallgrind>()
}

fn costs(seen: &Seen, event: &str) -> Vec<String> {
    let samples = seen.stacks.iter().filter(|sample| sample.event == event);
    let describe = |sample: &tracehost_sdk::harness::Decoded| {
        let [frame] = sample.stack[..] else { panic!("a stack was invented") };
        let frame = &seen.frames[frame];
        format!("{} {}:{} {:x} {}", frame.function, frame.file, frame.line, frame.address, sample.weight)
    };
    samples.map(describe).collect()
}

fn warnings(seen: &Seen) -> String {
    let is_warning = |message: &&String| message.starts_with("warning") || message.starts_with("unread");
    seen.messages.iter().filter(is_warning).cloned().collect()
}

#[test]
fn own_costs_keep_their_places_and_calls_add_nothing() {
    let seen = decode(CALLGRIND);
    let expected = ["main a.c:10 1000 3", "main a.c:11 1009 2", "main inline.h:3 100a 4", "work b.c:20 2000 7"];
    assert_eq!(costs(&seen, "Ir"), expected);
    assert_eq!(costs(&seen, "Dr"), ["main a.c:10 1000 1", "work b.c:20 2000 2"]);
    assert_eq!(seen.stacks[0].thread, "app");
    assert_eq!(warnings(&seen), "");
}

#[test]
fn a_file_that_is_cut_at_any_line_is_reported() {
    let first_cost = CALLGRIND.find("0x1000").unwrap();
    for (end, _) in CALLGRIND.trim_end().match_indices('\n').filter(|(end, _)| *end > first_cost) {
        let seen = decode(&CALLGRIND[..=end]);
        assert!(warnings(&seen).contains("cut short"), "{end}");
        assert_eq!(costs(&seen, "Ir")[0], "main a.c:10 1000 3");
    }
}

#[test]
fn a_total_that_is_not_the_sum_is_reported() {
    let seen = decode(&CALLGRIND.replace("totals: 16 3", "totals: 16 4"));
    assert!(warnings(&seen).contains("add up to 3, but it states a total of 4"));
    let seen = decode("cmd: app\nevents: Ir\nfl=a.c\nfn=f\n1 5\nsummary: 6\n");
    assert!(warnings(&seen).contains("add up to 5, but it states a total of 6"));
}

#[test]
fn parts_keep_their_own_threads_events_and_totals() {
    let second = "part: 2\nthread: 2\npositions: line\nevents: Dr\nfn=(1)\n30 8\ntotals: 8\n";
    let seen = decode(&format!("{CALLGRIND}{second}"));
    let last = seen.stacks.last().unwrap();
    assert_eq!(last.thread, "thread 2");
    assert_eq!(costs(&seen, "Dr")[2], "main b.c:30 0 8");
    assert_eq!(warnings(&seen), "");
}

#[test]
fn the_requests_that_xdebug_appends_to_one_file_add_up() {
    let request = "\n==== NEW PROFILING FILE ====\nversion: 1\ncreator: xdebug 3.2.0\ncmd: /a.php\npart: 1\n\
                   events: Time_(10ns)\nfl=(1) /a.php\nfn=(1) {main}\n1 4\n\nsummary: 9\n";
    let seen = decode(&request.repeat(2));
    assert_eq!(costs(&seen, "Time"), ["{main} /a.php:1 0 80"]);
    assert_eq!(warnings(&seen), "");
}

#[test]
fn past_the_limit_on_instructions_the_cheapest_functions_are_summed_by_line() {
    let cold = "+1 7 1\n".repeat(costs::MAX_INSTRUCTIONS);
    let seen = decode(&format!("positions: instr line\nevents: Ir\nfn=cold\n{cold}fn=hot\n0x10 3 900000\n+1 3 5\n"));
    assert_eq!(costs(&seen, "Ir"), ["cold :7 0 100000", "hot :3 10 900000", "hot :3 11 5"]);
}

#[test]
fn each_writers_units_become_ours() {
    for (header, event, unit, weight) in [
        ("creator: xdebug 3.2.0 (PHP 8.2.7)\nevents: Time_(10ns) Memory_(bytes)", "Time", "nanoseconds", 30.0),
        ("creator: xdebug 2.9.8\nevents: Time Memory", "Time", "nanoseconds", 3e3),
        ("event: ns : Nanoseconds\nevents: ns", "ns", "nanoseconds", 3.0),
        ("positions: line\nevents: cpu(ms)", "cpu", "nanoseconds", 3e6),
        ("events: inuse_space(kB)", "inuse_space", "bytes", 3072.0),
        ("events: sysTime\nevent: sysTime : sysTime (elapsed us)", "sysTime", "nanoseconds", 3e3),
        ("events: Time", "Time", "count", 3.0),
    ] {
        let seen = decode(&format!("{header}\nfn=f\n1 3\n"));
        assert_eq!(seen.stacks[0].event, event);
        assert_eq!(seen.stacks[0].unit, unit, "{header}");
        assert_eq!(seen.stacks[0].weight, weight, "{header}");
    }
}

#[test]
fn only_what_callgrind_added_is_taken_off_a_name() {
    for (name, bare) in
        [("f'2", "f"), ("f(int)'g'main", "f(int)"), ("<A<'a> as B<&'b str>>::f'3", "<A<'a> as B<&'b str>>::f")]
    {
        assert_eq!(names::without_context(name.as_bytes()), bare.as_bytes());
    }
    let seen = decode("events: Ir\nfl=???\nfn=(below main)'2\n0 -4\nfn=(9)\n0 .\n0 1\n");
    assert_eq!(costs(&seen, "Ir"), ["(below main)'2 :0 0 -4", "[unknown] :0 0 1"]);
    assert_ne!(warnings(&seen), "");
}

#[test]
fn a_scripts_functions_of_one_name_stay_apart_by_their_files() {
    let seen = decode("events: ns\nfl=a.py\nfn=__init__\n1 5\nfl=b.py\nfn=__init__\n1 6\n");
    assert_eq!(Vec::from_iter(seen.frames.iter().map(|frame| &seen.added[frame.image as usize])), ["a.py", "b.py"]);
}

#[test]
fn other_text_is_not_taken_for_it() {
    for text in
        ["", "main;f 3\n", "events: 3\nwhat else happened\n", "events:\n  - push\n  - tag\n", "1 2\nevents: Ir\n"]
    {
        assert!(!FromCallgrind::recognize(text.as_bytes()), "{text}");
    }
}

#[test]
fn a_header_that_cannot_be_followed_is_an_error() {
    let many = format!("events:{}", " E".repeat(65));
    for (header, words) in [("version: 2", "version 2"), ("positions: column", "`column`"), (&many, "1 to 64")] {
        let seen = decode(&format!("{header}\nevents: Ir\n"));
        assert!(seen.result.unwrap_err().to_string().contains(words), "{header}");
    }
}
