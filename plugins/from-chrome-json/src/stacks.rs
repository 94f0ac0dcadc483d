//! The samples that refer to the file's `stackFrames`.

use super::{
    event::{Event, Member},
    tasks::{Task, Tasks},
};
use tracehost_sdk::{
    NONE, Result,
    decoding::{Known, Modules},
    json::{self, Cause, Kind, Reader},
    rows::{self, CallTree, Frame, Samples, Taken, Unit},
};

/// How many samples are held, to learn from them what their times and weights are.
const MAX_HELD: usize = 64 << 10;

#[derive(Clone, Copy)]
struct Node {
    /// A position in `functions`, or [`NONE`] if the file only refers to this node.
    function: u32,
    parent: u32,
}

struct Function {
    name: String,
    module: String,
    /// Its frame's id, once that has been needed.
    frame: Option<u32>,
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
    id: Option<u32>,
}

#[derive(Default)]
pub struct Stacks {
    /// Positions in `nodes`, `functions` and `events`.
    node_ids: Known,
    function_ids: Known,
    event_ids: Known,
    nodes: Vec<Node>,
    functions: Vec<Function>,
    events: Vec<SampledEvent>,
    held: Vec<Sample>,
    /// Writers give the time 0 to each sample of a histogram.
    has_times: bool,
    /// Whether `stackFrames` has been read, or sought in vain.
    has_frames: bool,
    lacks_nodes: bool,
    modules: Modules,
    tree: CallTree,
}

impl SampledEvent {
    fn id(&mut self) -> u32 {
        *self.id.get_or_insert_with(|| {
            if self.has_periods {
                rows::add_perf_event(&self.name)
            } else {
                rows::add_event(&self.name, Unit::Count.name())
            }
        })
    }
}

impl Stacks {
    fn node(&mut self, id: &[u8]) -> u32 {
        self.node_ids.get(id, || {
            self.nodes.push(Node { function: NONE, parent: NONE });
            self.nodes.len() as u32 - 1
        })
    }

    fn read_frame(&mut self, json: &mut Reader) -> json::Result<Node> {
        let mut function = Function { name: String::new(), module: String::new(), frame: None };
        let mut parent = NONE;
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                b"name" => function.name = json.scalar()?.text().into(),
                b"category" => function.module = json.scalar()?.text().into(),
                b"parent" => match json.scalar()?.bytes() {
                    [] => {}
                    id => parent = self.node(id),
                },
                _ => json.skip()?,
            }
        }
        let key = [function.name.as_bytes(), function.module.as_bytes()].join(&0xff);
        let function = self.function_ids.get(&key, || {
            self.functions.push(function);
            self.functions.len() as u32 - 1
        });
        Ok(Node { function, parent })
    }

    /// Reads the value of `stackFrames`.
    pub fn read_frames(&mut self, json: &mut Reader) -> json::Result {
        if std::mem::replace(&mut self.has_frames, true) || json.kind()? != Kind::Object {
            return json.skip();
        }
        json.enter_object()?;
        while let Some(id) = json.next_key()? {
            let position = self.node(id);
            self.nodes[position as usize] = self.read_frame(json)?;
        }
        Ok(())
    }

    /// Finds `stackFrames` in a file where it comes after more samples than are held.
    fn read_frames_ahead(&mut self, json: &mut Reader) -> json::Result {
        json.seek(0);
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            if key == b"stackFrames" {
                return self.read_frames(json);
            }
            json.skip()?;
        }
        Err(json.error(Cause::End))
    }

    pub fn add_sample(&mut self, task: Task, event: &Event) {
        let name = match event[Member::Name].bytes() {
            [] => b"samples",
            name => name,
        };
        let position = self.event_ids.get(name, || {
            self.events.push(SampledEvent { name: String::from_utf8_lossy(name).into(), has_periods: false, id: None });
            self.events.len() as u32 - 1
        });
        let sample = Sample {
            task,
            time: event.nanoseconds(Member::Time),
            cpu: event[Member::Cpu].scalar().whole().and_then(|cpu| cpu.try_into().ok()).unwrap_or(NONE),
            event: position as usize,
            node: self.node(event[Member::Stack].bytes()) as usize,
            weight: event[Member::Weight].scalar().number().unwrap_or(1.0),
        };
        self.events[sample.event].has_periods |= sample.weight.abs() > 1.0;
        self.has_times |= sample.time.is_some_and(|time| time != 0);
        self.held.push(sample);
    }

    /// Hands the samples over if there are too many to hold. The reader is then where it was.
    pub fn make_room(&mut self, json: &mut Reader, tasks: &mut Tasks, samples: &mut Samples) -> Result {
        if self.held.len() < MAX_HELD {
            return Ok(());
        }
        if !self.has_frames {
            let offset = json.offset();
            self.lacks_nodes |= self.read_frames_ahead(json).is_err();
            self.has_frames = true;
            json.seek(offset);
        }
        self.hand_over(tasks, samples)
    }

    fn stack(&mut self, node: usize, samples: &mut Samples) -> u32 {
        let Self { nodes, functions, modules, tree, lacks_nodes, .. } = self;
        let caller = |node: usize| nodes.get(nodes[node].parent as usize).map(|_| nodes[node].parent as usize);
        tree.stack(samples, node, caller, |samples, node| match functions.get_mut(nodes[node].function as usize) {
            Some(Function { name, module, frame }) => {
                *frame.get_or_insert_with(|| samples.frame(Frame::named(modules.get(module), &*name)))
            }
            None => {
                *lacks_nodes = true;
                samples.frame(Frame::named(modules.get(""), "[unknown]"))
            }
        })
    }

    fn hand_over(&mut self, tasks: &mut Tasks, samples: &mut Samples) -> Result {
        for sample in std::mem::take(&mut self.held) {
            let stack = self.stack(sample.node, samples);
            let mut taken = Taken::of(tasks.thread(sample.task));
            taken.signed_time = if self.has_times { sample.time } else { None };
            taken.cpu = sample.cpu;
            samples.add_of_stack(taken, stack, &[self.events[sample.event].id()], &[sample.weight])?;
        }
        Ok(())
    }

    pub fn finish(mut self, tasks: &mut Tasks, samples: &mut Samples) -> Result {
        self.hand_over(tasks, samples)?;
        if self.lacks_nodes {
            rows::warn("it lacks some of the `stackFrames` that its samples use");
        }
        Ok(())
    }
}
