//! Samples: those of the file's `stackFrames`, and V8's, which come as `Profile` and `ProfileChunk` events.

use super::event::{Event, Task, Tasks, nanoseconds, number, text};
use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;
use tracehost_sdk::{
    NONE, Result,
    decoding::{Known, Modules, unit_of},
    rows::{self, Frame, Samples, Taken, Unit},
};

/// Deeper than the host keeps, so that it marks the stack as cut. Parents that form a ring end here too.
const MAX_DEPTH: usize = 1 << 13;

/// An entry of `stackFrames`.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct StackFrame {
    name: Value,
    category: Value,
    parent: Value,
}

#[derive(Default)]
struct Node {
    function: String,
    module: String,
    file: String,
    line: u32,
    parent: Option<usize>,
}

struct Sample {
    task: Task,
    time: u64,
    cpu: u32,
    event: usize,
    node: usize,
    weight: u64,
}

/// One of V8's profiles.
struct Running {
    task: Task,
    time: u64,
}

#[derive(Default)]
pub struct Stacks {
    /// Indexes into `nodes` and `events`.
    node_ids: Known,
    event_ids: Known,
    nodes: Vec<Node>,
    events: Vec<(String, Unit)>,
    samples: Vec<Sample>,
    /// By process and id.
    profiles: HashMap<String, Running>,
}

impl Stacks {
    fn node(&mut self, scope: &str, id: &Value) -> usize {
        let index = self.node_ids.get(format!("{scope} {}", text(id)).as_bytes(), || {
            self.nodes.push(Node::default());
            self.nodes.len() as u32 - 1
        });
        index as usize
    }

    fn event(&mut self, name: &str, unit: Unit) -> usize {
        let index = self.event_ids.get(format!("{name} {}", unit.name()).as_bytes(), || {
            self.events.push((name.into(), unit));
            self.events.len() as u32 - 1
        });
        index as usize
    }

    pub fn add_frame(&mut self, id: String, frame: StackFrame) {
        let parent = (!frame.parent.is_null()).then(|| self.node("", &frame.parent));
        let node = self.node("", &id.into());
        self.nodes[node] =
            Node { function: text(&frame.name), module: text(&frame.category), parent, ..Node::default() };
    }

    pub fn add_sample(&mut self, task: Task, event: &Event) {
        let (name, weight) =
            (text(&event.name), event.weight.as_u64().or(number(&event.weight).map(|weight| weight as u64)));
        let name = if name.is_empty() { "samples" } else { &name };
        let sample = Sample {
            task,
            time: nanoseconds(&event.ts).unwrap_or(0),
            cpu: event.cpu.as_u64().map_or(NONE, |cpu| cpu as u32),
            event: self.event(name, if weight > Some(1) { unit_of(name) } else { Unit::Count }),
            node: self.node("", &event.sf),
            weight: weight.unwrap_or(1),
        };
        self.samples.push(sample);
    }

    fn add_v8_node(&mut self, scope: &str, node: &Value) {
        let (index, call) = (self.node(scope, &node["id"]), &node["callFrame"]);
        let parent = node.get("parent").map(|parent| self.node(scope, parent)).or(self.nodes[index].parent);
        let (name, file) = (text(&call["functionName"]), text(&call["url"]));
        let line = call["lineNumber"].as_u64().map_or(0, |line| (line as u32).saturating_add(1));
        let function = if name.is_empty() { "(anonymous)".into() } else { name };
        self.nodes[index] = Node { function, module: "[JIT]".into(), file, line, parent };
        for child in node["children"].as_array().into_iter().flatten() {
            let child = self.node(scope, child);
            self.nodes[child].parent = Some(index);
        }
    }

    /// A chunk is written by another thread than the one that was sampled. A sample weighs the time since the last.
    pub fn add_v8_profile(&mut self, task: Task, event: &Event) {
        let (scope, data) = (format!("{} {}", task.0, text(&event.id)), &event.args["data"]);
        let start = nanoseconds(&data["startTime"]).or(nanoseconds(&event.ts)).unwrap_or(0);
        let mut profile = self.profiles.remove(&scope).unwrap_or(Running { task, time: start });
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        for node in list(&data["cpuProfile"]["nodes"]) {
            self.add_v8_node(&scope, &node);
        }
        for (id, delta) in list(&data["cpuProfile"]["samples"]).iter().zip(list(&data["timeDeltas"])) {
            let delta = (number(&delta).unwrap_or(0.0) * 1000.0) as i64;
            profile.time = profile.time.saturating_add_signed(delta);
            let (event, node) = (self.event("cpu", Unit::Nanoseconds), self.node(&scope, id));
            let (task, time, weight) = (profile.task, profile.time, delta.max(0).cast_unsigned());
            self.samples.push(Sample { task, time, cpu: NONE, event, node, weight });
        }
        self.profiles.insert(scope, profile);
    }

    pub fn finish(self, tasks: &mut Tasks, samples: &mut Samples) -> Result {
        let events: Vec<u32> = self.events.iter().map(|(name, unit)| rows::add_event(name, unit.name())).collect();
        let (mut modules, mut frames, mut stack) = (Modules::default(), vec![NONE; self.nodes.len()], Vec::new());
        for sample in &self.samples {
            stack.clear();
            for index in std::iter::successors(Some(sample.node), |index| self.nodes[*index].parent).take(MAX_DEPTH) {
                let node = &self.nodes[index];
                if node.function == "(root)" && node.parent.is_none() && !stack.is_empty() {
                    break;
                }
                if frames[index] == NONE {
                    let named = Frame::named(modules.get(&node.module), &node.function);
                    frames[index] = samples.frame(Frame { file: node.file.clone(), line: node.line, ..named });
                }
                stack.push(frames[index]);
            }
            let mut taken = Taken::of(tasks.thread(sample.task));
            (taken.time, taken.cpu) = (sample.time, sample.cpu);
            samples.add(taken, &stack, &[events[sample.event]], &[sample.weight])?;
        }
        Ok(())
    }
}
