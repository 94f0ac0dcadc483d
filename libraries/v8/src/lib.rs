//! V8's CPU and heap profiles, whether they are a file of their own or lie in the events of a trace.
//!
//! [`Profile::read`] takes each object that holds a part of one, and [`Profile::add`] then gives the host its samples.
//!
//! ```
//! use tracehost_sdk::{Decoder, Result, harness::Harness, json, rows::{self, Samples}};
//! use tracehost_v8::Profile;
//!
//! struct Script;
//! impl Decoder for Script {
//!     fn decode() -> Result {
//!         let mut profile = Profile::default();
//!         profile.read(&mut json::open(0), 0)?;
//!         let mut samples = Samples::default();
//!         profile.add(rows::add_thread(1, 1, "worker"), &mut samples)?;
//!         samples.finish()
//!     }
//! }
//!
//! let file = r#"{"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
//!                          {"id": 2, "callFrame": {"functionName": "draw"}}],
//!                "startTime": 0, "endTime": 30, "samples": [2], "timeDeltas": [0]}"#;
//! let seen = Harness::default().artifact("a.cpuprofile", file).decode::<Script>();
//! assert_eq!(seen.folded(), ["worker;draw 30000"]);
//! ```

mod cpu;
mod lines;
mod script;
mod tree;

pub use script::{anonymous_function, script_path};
use std::ops::Range;
use tracehost_sdk::{
    Result,
    json::{self, Kind, Reader},
    rows::{self, EventDescription, EventKind, Precision, Samples, Taken, Unit},
};
use tree::Tree;

/// How many objects may lie around a profile's members, as `data` and `cpuProfile` do in a trace.
const MAX_WRAPPERS: usize = 2;

/// The samples of one object, by column.
#[derive(Default)]
struct Chunk {
    /// When it was written.
    time: i64,
    /// Positions in the tree.
    nodes: Vec<u32>,
    /// Each sample's nanoseconds since the one before.
    deltas: Vec<i64>,
    /// The oldest profiles have each sample's own time instead.
    timestamps: Vec<i64>,
    /// 0 if unknown.
    lines: Vec<u32>,
}

/// One profile of one thread.
#[derive(Default)]
pub struct Profile {
    tree: Tree,
    chunks: Vec<Chunk>,
    /// Microseconds, or where the tree is nested, seconds.
    start: Option<f64>,
    end: Option<f64>,
}

fn nanoseconds(json: &mut Reader) -> json::Result<i64> {
    Ok(json.scalar()?.scaled(3).unwrap_or(0))
}

impl Profile {
    /// Reads the next object, which was written at `time`. If it is cut short, the nodes before the cut are kept.
    pub fn read(&mut self, json: &mut Reader, time: i64) -> json::Result {
        let mut chunk = Chunk { time, ..Chunk::default() };
        self.read_members(json, &mut chunk, 0)?;
        if !chunk.nodes.is_empty() {
            self.chunks.push(chunk);
        }
        Ok(())
    }

    fn read_members(&mut self, json: &mut Reader, chunk: &mut Chunk, wrappers: usize) -> json::Result {
        if json.kind()? != Kind::Object {
            return json.skip();
        }
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                b"data" | b"cpuProfile" | b"profile" | b"result" if wrappers < MAX_WRAPPERS => {
                    self.read_members(json, chunk, wrappers + 1)?;
                }
                b"nodes" => json.for_each(|json| self.tree.read_node(json))?,
                b"head" => self.tree.read_head(json)?,
                b"startTime" => self.start = json.scalar()?.number(),
                b"endTime" => self.end = json.scalar()?.number(),
                b"samples" => json.for_each(|json| self.read_sample(json, chunk))?,
                b"timeDeltas" => chunk.deltas = json.list(nanoseconds)?,
                b"timestamps" => chunk.timestamps = json.list(nanoseconds)?,
                b"lines" => chunk.lines = json.list(tree::read_line)?,
                _ => json.skip()?,
            }
        }
        Ok(())
    }

    /// A CPU profile's sample is a node's id, and a heap profile's an object.
    fn read_sample(&mut self, json: &mut Reader, chunk: &mut Chunk) -> json::Result {
        if json.kind()? == Kind::Scalar {
            chunk.nodes.push(self.tree.read_id(json)?);
            return Ok(());
        }
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            if key == b"nodeId" {
                let position = self.tree.read_id(json)?;
                let node = self.tree.node(position);
                node.hits = node.hits.saturating_add(1);
            } else {
                json.skip()?;
            }
        }
        Ok(())
    }

    /// Whether it has any function.
    pub fn has_functions(&self) -> bool {
        self.tree.has_functions()
    }

    /// Whether the nodes that have been read know their callers, even if the rest is missing.
    pub fn has_whole_stacks(&self) -> bool {
        self.has_functions() && !self.tree.is_in_head
    }

    /// How many samples it lists.
    pub fn sample_count(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.nodes.len()).sum()
    }

    /// From its start to its last sample, in nanoseconds. None if it does not say when it started.
    pub fn times(&self) -> Option<Range<i64>> {
        let start = self.in_nanoseconds(self.start?);
        let deltas = self.chunks.iter().flat_map(|chunk| &chunk.deltas);
        Some(start..deltas.fold(start, |time, delta| time.saturating_add(*delta)))
    }

    fn in_nanoseconds(&self, time: f64) -> i64 {
        (time * if self.tree.is_nested { 1e9 } else { 1e3 }).round() as i64
    }

    /// Gives the host its samples, as those of `thread`.
    pub fn add(mut self, thread: u32, samples: &mut Samples) -> Result {
        if self.tree.has_sizes {
            self.add_heap(thread, samples)?;
        } else {
            self.add_cpu(thread, samples)?;
        }
        if self.tree.lacks_nodes {
            rows::warn("a V8 profile lacks some of the functions that its samples use");
        }
        Ok(())
    }

    /// V8 has scaled the sizes already, and has taken out what was freed.
    fn add_heap(&mut self, thread: u32, samples: &mut Samples) -> Result {
        let description = EventDescription::new("inuse_space", Unit::Bytes, EventKind::Heap, Precision::Sampled);
        let event = rows::add_described_event(&description);
        let mut taken = Taken::of(thread);
        for position in self.tree.positions() {
            let node = self.tree.node(position);
            let size = node.size;
            if size != 0.0 {
                taken.count = node.hits.max(1);
                let stack = self.tree.stack(position, 0, samples);
                samples.add_of_stack(taken, stack, &[event], &[size])?;
            }
        }
        Ok(())
    }
}
