//! `from-speedscope`: profiles that are lists of stacks, or of frames that open and close.

mod file;
mod subject;

use file::{Edge, File, Profile};
use subject::Subject;
use tracehost_sdk::{
    Decoder, NONE, Result, artifacts,
    decoding::Modules,
    json,
    rows::{self, Call, Frame, GrowingTree, Phase, Samples, SliceEvent, Timeline, Unit},
};

pub(crate) struct FromSpeedscope;
tracehost_sdk::plugin!(FromSpeedscope: decoder);

/// The stacks of one file.
struct Stacks<'a> {
    frames: &'a [file::Frame],
    /// By frame, or [`NONE`].
    frame_ids: Vec<u32>,
    modules: Modules,
    tree: GrowingTree,
}

impl Stacks<'_> {
    fn node(&mut self, caller: Option<u32>, frame: u32) -> Result<u32> {
        if frame as usize >= self.frames.len() {
            return Err(format!("it uses the frame {frame}, and lists only {}", self.frames.len()).into());
        }
        Ok(self.tree.node(Call { caller, frame }))
    }

    fn stack(&mut self, node: u32, samples: &mut Samples) -> u32 {
        let Self { frames, frame_ids, modules, tree } = self;
        tree.stack(samples, node, |samples, frame| {
            let position = frame as usize;
            if frame_ids[position] == NONE {
                let file::Frame { name, file, line } = &frames[position];
                // Functions of one name in different files are different functions.
                let named = Frame::named(modules.get(file), if name.is_empty() { "[unknown]" } else { name });
                frame_ids[position] = samples.frame(Frame { file: file.clone(), line: *line, ..named });
            }
            frame_ids[position]
        })
    }
}

/// `nodes` has each of the file's stacks. An empty one is time in which nothing ran.
fn add_sampled(
    profile: &Profile,
    subject: &Subject,
    nodes: &[Option<u32>],
    stacks: &mut Stacks,
    samples: &mut Samples,
) -> Result {
    if profile.samples.len() != profile.weights.len() {
        let Profile { name, samples, weights, .. } = profile;
        return Err(format!("its profile `{name}` has {} samples and {} weights", samples.len(), weights.len()).into());
    }
    let mut empty = 0;
    for (position, value) in profile.samples.iter().zip(&profile.weights) {
        let weight = subject.weight(*value);
        match nodes[*position as usize] {
            Some(node) if weight != 0.0 => {
                let stack = stacks.stack(node, samples);
                samples.add_of_stack(subject.taken(weight), stack, &[subject.event], &[weight])?;
            }
            Some(_) => {}
            None => empty += 1,
        }
    }
    rows::count_dropped("samples with no stack", empty);
    Ok(())
}

/// Each stretch between two events is a sample. Where they are times, each frame is a slice too.
fn add_evented(profile: &Profile, subject: &Subject, stacks: &mut Stacks, samples: &mut Samples) -> Result {
    let track = (subject.unit == Unit::Nanoseconds).then(|| rows::add_thread_track(subject.thread));
    let mut timeline = Timeline::default();
    let mut open: Option<u32> = None;
    let mut last = f64::MIN;
    for event in &profile.events {
        let at = subject.weight(event.at);
        let refusal = |what| format!("in its profile `{}`, the event at {} {what}", profile.name, event.at).into();
        if at < last {
            return Err(refusal("is earlier than the one before"));
        }
        if let Some(node) = open
            && at > last
        {
            let mut taken = subject.taken(at - last);
            taken.signed_time = track.map(|_| last as i64);
            let stack = stacks.stack(node, samples);
            samples.add_of_stack(taken, stack, &[subject.event], &[at - last])?;
        }
        last = at;
        open = match (event.edge, open.map(|node| stacks.tree.call(node))) {
            (Edge::Open, _) => Some(stacks.node(open, event.frame)?),
            (Edge::Close, Some(call)) if call.frame == event.frame => call.caller,
            (Edge::Close, _) => return Err(refusal("closes a frame that is not the innermost")),
        };
        if let Some(track) = track {
            timeline.slice(match event.edge {
                Edge::Open => {
                    SliceEvent::new(track, at as i64, Phase::Begin, &stacks.frames[event.frame as usize].name)
                }
                Edge::Close => SliceEvent::new(track, at as i64, Phase::End, ""),
            });
        }
    }
    if open.is_some() {
        rows::warn(&format!("its profile `{}` ends with frames that are still open", profile.name));
    }
    timeline.finish()
}

fn add(file: File, samples: &mut Samples) -> Result {
    let mut stacks = Stacks {
        frames: &file.frames,
        frame_ids: vec![NONE; file.frames.len()],
        modules: Modules::default(),
        tree: GrowingTree::default(),
    };
    let mut nodes = vec![None; file.stacks.len()];
    for (frames, position) in file.stacks {
        let node = &mut nodes[position as usize];
        for frame in frames {
            *node = Some(stacks.node(*node, frame)?);
        }
    }
    for profile in &file.profiles {
        let subject = Subject::of(profile, &file.exporter)?;
        match profile.kind.as_str() {
            "sampled" => add_sampled(profile, &subject, &nodes, &mut stacks, samples)?,
            "evented" => add_evented(profile, &subject, &mut stacks, samples)?,
            other => return Err(format!("its profile `{}` has the unknown type `{other}`", profile.name).into()),
        }
    }
    Ok(())
}

impl Decoder for FromSpeedscope {
    fn decode() -> Result {
        let mut samples = Samples::default();
        for artifact in 0..artifacts::all().len() {
            let mut json = json::open(artifact);
            let mut file = File::default();
            match file.read(&mut json) {
                Err(error) if file.frames.is_empty() || file.profiles.is_empty() => return Err(error.into()),
                Err(error) => json::warn_of_rest(&error),
                Ok(()) => json::warn_of_more(&mut json)?,
            }
            add(file, &mut samples)?;
        }
        samples.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::{Harness, Seen};

    fn decode(profile: &str) -> Seen {
        let frames = r#"[{"name":"main","file":"a.py","line":3},{"name":"work","file":null,"line":null}]"#;
        let text = format!(r#"{{"profiles":[{{"name":"t",{profile}}}],"shared":{{"frames":{frames}}}}}"#);
        Harness::default().artifact("x", text).decode::<FromSpeedscope>()
    }

    #[test]
    fn sampled_stacks_have_their_weights_in_our_units_and_their_lines() {
        let seen = decode(r#""type":"sampled","samples":[[0,1],[],[0]],"weights":[0.07,1,2],"unit":"seconds""#);
        assert_eq!(seen.folded(), ["t;main;work 70000000", "t;main 2000000000"]);
        assert_eq!((&*seen.frames[0].file, seen.frames[0].line), ("a.py", 3));
        assert_eq!(seen.messages, ["dropped: 1 samples with no stack"]);
    }

    fn evented(unit: &str, events: &[(char, u32, u32)]) -> Seen {
        let event = |(edge, frame, at): &(char, u32, u32)| format!(r#"{{"type":"{edge}","frame":{frame},"at":{at}}},"#);
        let events = String::from_iter(events.iter().map(event));
        decode(&format!(r#""type":"evented","unit":"{unit}","events":[{events}]"#))
    }

    const CALLS: [(char, u32, u32); 6] =
        [('O', 0, 0), ('O', 1, 2), ('C', 1, 7), ('C', 0, 7), ('O', 1, 9), ('C', 1, 10)];

    #[test]
    fn events_in_time_give_both_slices_and_each_stacks_own_time() {
        let seen = evented("microseconds", &CALLS);
        assert_eq!(seen.folded(), ["t;main 2000", "t;main;work 5000", "t;work 1000"]);
        let slices = seen.paired_slices.iter().map(|slice| (&*slice.name, slice.start, slice.end));
        assert_eq!(Vec::from_iter(slices), [("main", 0, 7000), ("work", 2000, 7000), ("work", 9000, 10_000)]);
    }

    #[test]
    fn events_in_another_unit_give_no_times() {
        let seen = evented("bytes", &CALLS);
        assert_eq!(seen.folded(), ["t;main 2", "t;main;work 5", "t;work 1"]);
        assert!(seen.paired_slices.is_empty() && seen.stacks[1].signed_time.is_none());
    }

    #[test]
    fn what_speedscope_refuses_is_refused_with_the_cause() {
        for (seen, cause) in [
            (evented("none", &[('O', 0, 5), ('C', 0, 4)]), "earlier than the one before"),
            (evented("none", &[('O', 0, 1), ('C', 1, 2)]), "not the innermost"),
            (evented("none", &[('O', 2, 1)]), "uses the frame 2"),
            (decode(r#""type":"sampled","samples":[[0]],"weights":[]"#), "1 samples and 0 weights"),
        ] {
            assert!(seen.result.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{:?}", seen.result);
        }
    }
}
