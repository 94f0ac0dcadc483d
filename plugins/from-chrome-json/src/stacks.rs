//! Samples: those of the file's `stackFrames`, and V8's, which come as `Profile` and `ProfileChunk` events.

use super::event::{Event, Task, Tasks, nanoseconds, number, text};
use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;
use tracehost_sdk::{
    NONE, Result,
    decoding::{Known, Modules},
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
    time: Option<i64>,
    cpu: u32,
    event: usize,
    node: usize,
    weight: f64,
}

/// An event that has samples.
struct SampledEvent {
    name: String,
    /// Whether any sample weighs more than 1. If none does, the weights are counts whatever the event is.
    has_periods: bool,
}

/// One of V8's profiles.
struct Running {
    task: Task,
    time: i64,
}

#[derive(Default)]
pub struct Stacks {
    /// Indexes into `nodes` and `events`.
    node_ids: Known,
    event_ids: Known,
    nodes: Vec<Node>,
    events: Vec<SampledEvent>,
    samples: Vec<Sample>,
    /// By process and id.
    profiles: HashMap<String, Running>,
}

impl SampledEvent {
    fn add(&self) -> u32 {
        if self.has_periods {
            rows::add_perf_event(&self.name)
        } else {
            rows::add_event(&self.name, Unit::Count.name())
        }
    }
}

impl Stacks {
    fn node(&mut self, scope: &str, id: &Value) -> usize {
        let index = self.node_ids.get(format!("{scope} {}", text(id)).as_bytes(), || {
            self.nodes.push(Node::default());
            self.nodes.len() as u32 - 1
        });
        index as usize
    }

    fn event(&mut self, name: &str, weight: f64) -> usize {
        let index = self.event_ids.get(name.as_bytes(), || {
            self.events.push(SampledEvent { name: name.into(), has_periods: false });
            self.events.len() as u32 - 1
        });
        self.events[index as usize].has_periods |= weight.abs() > 1.0;
        index as usize
    }

    pub fn add_frame(&mut self, id: String, frame: StackFrame) {
        let parent = (!frame.parent.is_null()).then(|| self.node("", &frame.parent));
        let node = self.node("", &id.into());
        self.nodes[node] =
            Node { function: text(&frame.name), module: text(&frame.category), parent, ..Node::default() };
    }

    pub fn add_sample(&mut self, task: Task, event: &Event) {
        let name = text(&event.name);
        let weight = number(&event.weight).unwrap_or(1.0);
        let name = if name.is_empty() { "samples" } else { &name };
        let sample = Sample {
            task,
            time: nanoseconds(&event.ts),
            cpu: event.cpu.as_u64().map_or(NONE, |cpu| cpu as u32),
            event: self.event(name, weight),
            node: self.node("", &event.sf),
            weight,
        };
        self.samples.push(sample);
    }

    fn add_v8_node(&mut self, scope: &str, node: &Value) {
        let index = self.node(scope, &node["id"]);
        let call = &node["callFrame"];
        let parent = node.get("parent").map(|parent| self.node(scope, parent)).or(self.nodes[index].parent);
        let name = text(&call["functionName"]);
        let file = text(&call["url"]);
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
        let scope = format!("{} {}", task.pid, text(&event.id));
        let data = &event.args["data"];
        let start = nanoseconds(&data["startTime"]).or(nanoseconds(&event.ts)).unwrap_or(0);
        let mut profile = self.profiles.remove(&scope).unwrap_or(Running { task, time: start });
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        for node in list(&data["cpuProfile"]["nodes"]) {
            self.add_v8_node(&scope, &node);
        }
        for (id, delta) in list(&data["cpuProfile"]["samples"]).iter().zip(list(&data["timeDeltas"])) {
            let delta = (number(&delta).unwrap_or(0.0) * 1000.0) as i64;
            profile.time = profile.time.saturating_add(delta);
            let weight = delta.max(0) as f64;
            let event = self.event("cpu", weight);
            let node = self.node(&scope, id);
            self.samples.push(Sample { task: profile.task, time: Some(profile.time), cpu: NONE, event, node, weight });
        }
        self.profiles.insert(scope, profile);
    }

    pub fn finish(self, tasks: &mut Tasks, samples: &mut Samples) -> Result {
        let events: Vec<u32> = self.events.iter().map(SampledEvent::add).collect();
        let mut modules = Modules::default();
        let mut frames = vec![NONE; self.nodes.len()];
        let mut stack = Vec::new();
        // Writers give 0 to each sample of a histogram.
        let has_times = self.samples.iter().any(|sample| sample.time.is_some_and(|time| time != 0));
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
            taken.signed_time = if has_times { sample.time } else { None };
            taken.cpu = sample.cpu;
            samples.add_weighted(taken, &stack, &[events[sample.event]], &[sample.weight])?;
        }
        Ok(())
    }
}
