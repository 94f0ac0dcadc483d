use super::*;
use tracehost_sdk::harness::{Harness, Seen};

fn decode(text: &str) -> Seen {
    Harness::default().artifact("x", text).decode::<FromFirefox>()
}

/// Each frame of a sample, with its module, file and line.
fn frames(seen: &Seen, sample: usize) -> Vec<String> {
    let describe = |position: &usize| {
        let frame = &seen.frames[*position];
        let name = if frame.function.is_empty() { format!("{:#x}", frame.address) } else { frame.function.clone() };
        let marks = [(frame.inlined, " inlined"), (frame.is_return, " return")];
        let marks: String = marks.iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| *mark).collect();
        format!("{name} {} {}:{}{marks}", seen.added[frame.image as usize], frame.file, frame.line)
    };
    seen.stacks[sample].stack.iter().map(describe).collect()
}

const STRINGS: &str = r#""stringArray":["main","0x40","step","a.c","draw","file:///b.js"]"#;
const FRAMES: [&str; 4] = ["main /app a.c:3", "0x40 /app :0", "step /app a.c:9 inlined", "draw /b.js /b.js:7"];

#[test]
fn tables_mean_the_same_in_each_thread_and_when_they_are_shared_with_flags() {
    let older = format!(
        r#"{{"meta":{{"preprocessedProfileVersion":49}},"libs":[{{"path":"/app"}}],"threads":[{{"name":"t",
            "pid":"5.1","tid":"6.1","samples":{{"stack":[3,null],"time":[1.5,2],"weight":null}},{STRINGS},
            "stackTable":{{"prefix":[null,0,1,2],"frame":[0,1,2,3]}},"resourceTable":{{"lib":[0]}},
            "frameTable":{{"func":[0,1,2,3],"address":[16,64,64,-1],"line":[3,null,9,null],"inlineDepth":[0,0,1,0]}},
            "funcTable":{{"name":[0,1,2,4],"resource":[0,0,0,-1],"fileName":[3,null,3,5],
                "isJS":[false,false,false,true],"lineNumber":[null,null,null,7]}}}}]}}"#
    );
    let newer = format!(
        r#"{{"threads":[{{"name":"t","pid":"5","tid":6,"samples":{{"stack":[3,null],"timeDeltas":[1.5,0.5]}}}}],
            "meta":{{"preprocessedProfileVersion":75}},"libs":[{{"path":"/app"}}],"shared":{{{STRINGS},
            "stackTable":{{"prefixOffset":[0,1,1,1],"frame":[0,1,2,3]}},"sources":{{"filename":[3,5]}},
            "frameTable":{{"func":[0,1,2,3],"address":[16,64,64,0],"lib":[0,0,0,0],"line":[3,0,9,0],"flags":[18,2,19,0]}},
            "funcTable":{{"name":[0,1,2,4],"source":[0,0,0,1],"lineNumber":[0,0,0,7],"flags":[8,0,8,25]}}}}}}"#
    );
    for text in [older, newer] {
        let seen = decode(&text);
        assert_eq!(frames(&seen, 0), FRAMES);
        let sample = &seen.stacks[0];
        assert_eq!((sample.pid, sample.tid, sample.time, sample.weight), (5, 6, 1_500_000, 1.0));
        assert_eq!(seen.messages, ["dropped: 1 samples with no stack"]);
    }
}

fn gecko_thread(markers: &str) -> String {
    format!(
        r#"{{"name":"Main","pid":5,"tid":5,"stringTable":["Root","0x1040","draw (b.js:7:1)","Paint","UserTiming","mine"],
        "frameTable":{{"schema":{{"location":0,"relevantForJS":1,"line":2}},"data":[[0,false],[1,false],[2,false,9]]}},
        "stackTable":{{"schema":{{"prefix":0,"frame":1}},"data":[[null,0],[0,1],[1,2]]}},
        "samples":{{"schema":{{"stack":0,"time":1,"threadCPUDelta":2}},"data":[[2,1,null],[1,2,700]]}},
        "markers":{{"schema":{{"name":0,"startTime":1,"endTime":2,"phase":3,"data":4}},"data":[{markers}]}}}}"#
    )
}

#[test]
fn geckos_subprocesses_have_their_own_libraries_and_start_and_its_samples_their_cpu_time() {
    let seen = decode(&format!(
        r#"{{"meta":{{"startTime":100,"sampleUnits":{{"threadCPUDelta":"µs"}}}},"threads":[],"processes":[{{
            "meta":{{"startTime":110}},"libs":[{{"start":4096,"end":8192,"offset":0,"path":"/xul"}}],"threads":[{}]}}]}}"#,
        gecko_thread("")
    ));
    assert_eq!(frames(&seen, 0), ["Root [unknown] :0", "0x40 /xul :0 return", "draw b.js b.js:9"]);
    assert_eq!(frames(&seen, 1)[1], "0x40 /xul :0");
    let rows = seen.stacks.iter().map(|sample| (&*sample.event, sample.time / 1_000_000, sample.weight));
    assert_eq!(Vec::from_iter(rows), [("samples", 11, 1.0), ("samples", 12, 1.0), ("cpu", 12, 700_000.0)]);
}

#[test]
fn markers_are_paired_and_named_and_nest_only_where_they_say_so() {
    let markers = r#"[3,1,null,2],[3,null,4,3],[4,2,9,1,{"type":"UserTiming","name":"load"}],
        [3,5,6,1,{"type":"Call","what":5,"size":2}],
        [0,1,2,1,{"type":"Network","id":8,"status":"STATUS_START"}],[0,2,7,1,{"type":"Network","id":8,"status":"STATUS_STOP"}]"#;
    let schema = r#"{"name":"Call","isStackBased":true,"data":[{"key":"what","format":"unique-string"}]}"#;
    let seen = decode(&format!(r#"{{"meta":{{"markerSchema":[{schema}]}},"threads":[{}]}}"#, gecko_thread(markers)));
    let describe = |slice: &tracehost_sdk::harness::DecodedSlice| {
        format!("{}: {} {}-{}", slice.track, slice.name, slice.start / 1_000_000, slice.end / 1_000_000)
    };
    let slices: Vec<_> = seen.paired_slices.iter().map(describe).collect();
    assert_eq!(slices, ["Root: Root 1-7", "Paint: Paint 1-4", "load: load 2-9", "Main: Paint 5-6"]);
    let values = seen.paired_slices[3].arguments.iter().map(|argument| argument.value.to_string());
    assert_eq!(Vec::from_iter(values), ["\"Call\"", "\"mine\"", "2"]);
}

#[test]
fn a_recording_of_the_developer_tools_has_a_profile_in_it() {
    let seen = decode(&format!(r#"{{"profile":{{"meta":{{}},"threads":[{}]}},"fileType":""}}"#, gecko_thread("")));
    assert_eq!((seen.stacks.len(), seen.messages), (2, Vec::new()));
}

#[test]
fn a_cut_profile_gives_its_whole_threads() {
    let thread = gecko_thread("");
    let seen = decode(&format!(r#"{{"meta":{{}},"threads":[{thread},{}"#, &thread[..100]));
    assert_eq!(seen.stacks.len(), 2);
    assert!(seen.messages.iter().any(|message| message.contains("cut short")), "{:?}", seen.messages);
}

#[test]
fn a_newer_version_and_other_json_are_refused() {
    for (text, cause) in [
        (r#"{"meta":{"preprocessedProfileVersion":99},"threads":[]}"#, "version 99"),
        (r#"{"meta":{},"threads":[{"title":"Hello"}]}"#, "a thread has no `samples`"),
    ] {
        assert!(decode(text).result.is_err_and(|error| error.to_string().contains(cause)), "{cause}");
    }
}
