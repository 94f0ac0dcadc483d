//! `from-v8`: a `.cpuprofile` or a `.heapprofile`.

use tracehost_sdk::{
    Decoder, Recognizer, Result, artifacts,
    json::{self, Cause, Reader},
    rows::{self, Samples},
};
use tracehost_v8::Profile;

pub(crate) struct FromV8;
tracehost_sdk::plugin!(FromV8: decoder, recognizer);

/// For what the manifest's keys miss: a tree alone, a profile that is cut short, and the inspector's answer around one.
impl Recognizer for FromV8 {
    fn recognize(head: &[u8]) -> bool {
        let mut json = Reader::of_bytes(head);
        let mut profile = Profile::default();
        let is_json = profile.read(&mut json, 0).err().is_none_or(|error| error.cause == Cause::End);
        // A nested tree's first node ends only with the whole tree.
        let starts_tree = head.trim_ascii_start().starts_with(br#"{"head":{"callFrame":"#);
        is_json && (profile.has_functions() || starts_tree)
    }
}

impl Decoder for FromV8 {
    fn decode() -> Result {
        let mut samples = Samples::default();
        for artifact in 0..artifacts::all().len() {
            let mut json = json::open(artifact);
            let mut profile = Profile::default();
            match profile.read(&mut json, 0) {
                Err(error) if profile.has_whole_stacks() => json::warn_of_rest(&error),
                Err(error) => return Err(error.into()),
                Ok(()) if !profile.has_functions() => {
                    return Err("it is JSON, but no V8 profile: it has no `callFrame`".into());
                }
                Ok(()) => json::warn_of_more(&mut json)?,
            }
            profile.add(rows::add_thread(-1, -1, ""), &mut samples)?;
        }
        samples.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::{Harness, Seen};

    fn decode(text: &str) -> Seen {
        assert!(FromV8::recognize(text.as_bytes()));
        Harness::default().artifact("x", text).decode::<FromV8>()
    }

    /// Each sample's event, innermost function and line, count and weight.
    fn leaves(seen: &Seen) -> Vec<String> {
        let describe = |sample: &tracehost_sdk::harness::Decoded| {
            let frame = &seen.frames[*sample.stack.last().unwrap()];
            format!("{} {}:{} {} {}", sample.event, frame.function, frame.line, sample.count, sample.weight)
        };
        seen.stacks.iter().map(describe).collect()
    }

    const NODES: &str = r#"{"nodes":[
        {"id":1,"callFrame":{"functionName":"(root)","url":"","lineNumber":-1},"children":[2,7]},
        {"id":2,"callFrame":{"functionName":"","url":"file:///app/a.js","lineNumber":0},"children":[3]},
        {"id":3,"callFrame":{"functionName":"hash","url":"file:///app/a.js","lineNumber":4},"hitCount":3,
         "positionTicks":[{"line":6,"ticks":2},{"line":8,"ticks":1}]},
        {"id":7,"callFrame":{"functionName":"(idle)","url":"","lineNumber":-1},"hitCount":1}],"#;

    #[test]
    fn a_sample_lasts_until_the_next_in_time_and_idle_ones_are_apart() {
        let seen = decode(&format!(r#"{NODES}"startTime":100,"samples":[3,3,7,3],"timeDeltas":[50,9,-2,5]}}"#));
        assert_eq!(
            leaves(&seen),
            ["cpu hash:6 1 7000", "idle (idle):0 1 2000", "cpu hash:8 1 3000", "cpu hash:6 1 4000"]
        );
        assert_eq!(seen.stacks[0].time, 150_000);
        let outermost = &seen.frames[seen.stacks[0].stack[0]];
        assert_eq!((&*outermost.function, &*outermost.file), ("(anonymous) a.js:1", "/app/a.js"));
        assert_eq!(seen.messages, [""; 0]);
    }

    #[test]
    fn hit_counts_share_the_duration_where_there_are_no_samples() {
        let mut leaves = leaves(&decode(&format!(r#"{NODES}"startTime":100,"endTime":140}}"#)));
        leaves.sort();
        assert_eq!(leaves, ["cpu hash:6 2 20000", "cpu hash:8 1 10000", "idle (idle):0 1 10000"]);
    }

    #[test]
    fn a_cut_profile_gives_its_hit_counts_and_a_warning() {
        let seen = decode(&format!(r#"{NODES}"samples":[3,3"#));
        assert_eq!(seen.stacks.iter().map(|sample| sample.count).sum::<u64>(), 4);
        assert!(seen.messages[0].contains("cut short"), "{:?}", seen.messages);
    }

    #[test]
    fn the_oldest_form_has_a_nested_tree_seconds_and_timestamps() {
        let seen = decode(
            r#"{"head":{"functionName":"(root)","id":1,"children":[
                {"functionName":"f","url":"a.js","lineNumber":3,"id":2,"children":[]}]},
                "startTime":2,"endTime":3,"samples":[2,2],"timestamps":[2000010,2000030]}"#,
        );
        assert_eq!(leaves(&seen), ["cpu f:3 1 20000"; 2]);
        assert_eq!(seen.stacks[1].time, 2_000_030_000);
    }

    #[test]
    fn a_heap_profile_has_each_nodes_own_bytes() {
        let seen = decode(
            r#"{"head":{"callFrame":{"functionName":"(root)"},"selfSize":0,"id":1,"children":[
                {"callFrame":{"functionName":"load"},"selfSize":64,"id":2,"children":[
                    {"callFrame":{"functionName":"parse"},"selfSize":4096,"id":3,"children":[]}]}]},
                "samples":[{"size":2048,"nodeId":3},{"size":2048,"nodeId":3},{"size":64,"nodeId":2}]}"#,
        );
        assert_eq!(seen.folded(), [";load 64", ";load;parse 4096"]);
        assert_eq!(leaves(&seen)[1], "inuse_space parse:0 2 4096");
    }

    #[test]
    fn a_sample_of_a_missing_node_is_unknown_and_warned_of() {
        let seen = decode(&format!(r#"{NODES}"startTime":0,"endTime":2,"samples":[99],"timeDeltas":[1]}}"#));
        assert_eq!(seen.folded(), [";[unknown] 2000"]);
        assert!(seen.messages[0].contains("lacks some of the functions"), "{:?}", seen.messages);
    }

    #[test]
    fn other_json_is_not_recognized() {
        assert!(!FromV8::recognize(br#"{"nodes":[{"id":1,"label":"a"}],"head":{"vars":[]}}"#));
    }
}
