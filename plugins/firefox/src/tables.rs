//! A thread's `samples` and `stackTable`.
//!
//! fxprof-processed-profile writes all else. It would hash each of millions of nodes again, though the host has
//! interned them, which triples the time of the whole export, and it would keep every sample in memory. So it gets one
//! placeholder sample for each thread, and these two tables are put in its place.

use tracehost_sdk::{
    NONE, Result,
    output::{File, Scratch},
    text::json,
    view::Stacks,
};

const SAMPLES: &str = "\"samples\":{";
const STACKS: &str = "\"stackTable\":{";
/// How many samples, of all threads together, are kept in memory.
const MAX_HELD: usize = 256 << 10;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sample {
    pub nanoseconds: u64,
    pub weight: f64,
    pub stack: u32,
    pub busy_microseconds: u32,
}

/// What the viewer takes a thread's weights for.
#[derive(Clone, Copy, PartialEq)]
pub enum WeightType {
    Samples,
    Nanoseconds,
    Bytes,
}

struct Thread {
    /// Its event's name, as JSON. The viewer passes over it.
    event: String,
    weight_type: WeightType,
    length: usize,
    /// The offsets and sizes of its samples in the scratch file.
    stored: Vec<(u64, u32)>,
    /// Those that come after them.
    held: Vec<Sample>,
    /// Each node's parent and frame.
    nodes: Vec<(u32, u32)>,
    /// The profile's node that each of those is a copy of.
    originals: Vec<u32>,
}

/// The tables of all threads.
pub struct Tables {
    threads: Vec<Thread>,
    scratch: Option<Scratch>,
    held: usize,
    /// By node of the profile: its number in the thread at hand. All [`NONE`] between threads.
    placed: Vec<u32>,
}

/// A JSON array that is being written.
struct Array<'a> {
    out: &'a mut File,
    is_empty: bool,
}

impl<'a> Array<'a> {
    fn start(out: &'a mut File, name: &str) -> Result<Self> {
        out.put(format!(",\"{name}\":["))?;
        Ok(Self { out, is_empty: true })
    }

    #[inline]
    fn separate(&mut self) -> Result {
        if std::mem::take(&mut self.is_empty) { Ok(()) } else { self.out.put(",") }
    }

    #[inline]
    fn push_weight(&mut self, weight: f64) -> Result {
        self.separate()?;
        self.out.put_number(weight)
    }

    #[inline]
    fn push(&mut self, number: Option<u64>) -> Result {
        self.separate()?;
        match number {
            Some(number) => self.out.put(itoa::Buffer::new().format(number)),
            None => self.out.put("null"),
        }
    }

    /// Adds nanoseconds as milliseconds.
    #[inline]
    fn push_time(&mut self, nanoseconds: f64) -> Result {
        self.push_weight(nanoseconds)?;
        self.out.put("e-6")
    }

    fn end(self) -> Result {
        self.out.put("]")
    }
}

impl Thread {
    fn each_sample(&self, scratch: Option<&Scratch>, mut visit: impl FnMut(Sample) -> Result) -> Result {
        for (&(offset, size), scratch) in self.stored.iter().zip(scratch.into_iter().cycle()) {
            for bytes in scratch.read(offset, size)?.chunks_exact(size_of::<Sample>()) {
                visit(bytemuck::pod_read_unaligned(bytes))?;
            }
        }
        self.held.iter().copied().try_for_each(visit)
    }
}

impl Tables {
    pub fn new(stacks: &Stacks) -> Self {
        Self { threads: Vec::new(), scratch: None, held: 0, placed: vec![NONE; stacks.parent.len()] }
    }

    pub fn add_thread(&mut self, event: &str, weight_type: WeightType) -> usize {
        let stored = Vec::new();
        let held = Vec::new();
        let nodes = Vec::new();
        let originals = Vec::new();
        self.threads.push(Thread { event: json(event), weight_type, length: 0, stored, held, nodes, originals });
        self.threads.len() - 1
    }

    #[inline]
    pub fn add_sample(&mut self, thread: usize, sample: Sample) -> Result {
        self.threads[thread].held.push(sample);
        self.threads[thread].length += 1;
        self.held += 1;
        if self.held == MAX_HELD { self.store() } else { Ok(()) }
    }

    fn store(&mut self) -> Result {
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            None => self.scratch.insert(Scratch::create()?),
        };
        for thread in self.threads.iter_mut().filter(|thread| !thread.held.is_empty()) {
            let held = std::mem::take(&mut thread.held);
            let bytes: &[u8] = bytemuck::cast_slice(&held);
            thread.stored.push((scratch.append(bytes)?, bytes.len() as u32));
        }
        self.held = 0;
        Ok(())
    }

    /// Copies the nodes that a thread's samples use.
    pub fn take_stacks(&mut self, index: usize, stacks: &Stacks, mut frame_index: impl FnMut(usize) -> u32) -> Result {
        let mut nodes = Vec::new();
        let mut originals = Vec::new();
        let placed = &mut self.placed;
        self.threads[index].each_sample(self.scratch.as_ref(), |sample| {
            let first = originals.len();
            originals
                .extend(stacks.nodes_of(sample.stack).take_while(|node| placed[*node] == NONE).map(|node| node as u32));
            originals[first..].reverse();
            for node in originals[first..].iter().map(|node| *node as usize) {
                let parent = placed.get(stacks.parent[node] as usize).copied().unwrap_or(NONE);
                placed[node] = nodes.len() as u32;
                nodes.push((parent, frame_index(stacks.frame[node] as usize)));
            }
            Ok(())
        })?;
        for node in &originals {
            placed[*node as usize] = NONE;
        }
        self.threads[index].nodes = nodes;
        self.threads[index].originals = originals;
        Ok(())
    }

    fn write(&mut self, index: usize, out: &mut File) -> Result {
        let thread = self.threads.get(index).ok_or("a placeholder names no thread")?;
        for (number, node) in (0..).zip(&thread.originals) {
            self.placed[*node as usize] = number;
        }
        let weight_type = match thread.weight_type {
            WeightType::Samples => "samples",
            WeightType::Nanoseconds => "tracing-ms",
            WeightType::Bytes => "bytes",
        };
        out.put(format!("{SAMPLES}\"length\":{},\"weightType\":\"{weight_type}\"", thread.length))?;
        out.put(format!(",\"event\":{}", thread.event))?;
        let scratch = self.scratch.as_ref();
        let mut times = Array::start(out, "timeDeltas")?;
        let mut last = 0;
        thread.each_sample(scratch, |sample| {
            times.push_time(sample.nanoseconds.saturating_sub(std::mem::replace(&mut last, sample.nanoseconds)) as f64)
        })?;
        times.end()?;
        let mut stacks = Array::start(out, "stack")?;
        thread.each_sample(scratch, |sample| stacks.push(Some(self.placed[sample.stack as usize].into())))?;
        stacks.end()?;
        let mut weights = Array::start(out, "weight")?;
        thread.each_sample(scratch, |sample| match thread.weight_type {
            WeightType::Nanoseconds => weights.push_time(sample.weight),
            _ => weights.push_weight(sample.weight),
        })?;
        weights.end()?;
        let mut busy = Array::start(out, "threadCPUDelta")?;
        thread.each_sample(scratch, |sample| busy.push(Some(sample.busy_microseconds.into())))?;
        busy.end()?;
        out.put("},")?;
        write_stack_table(&thread.nodes, out)
    }

    /// Writes `json` with each placeholder replaced by the tables that its weight numbers. Quotes within JSON's
    /// strings are escaped, so no name can look like a key.
    pub fn splice(mut self, json: &str, out: &mut File) -> Result {
        let mut parts = json.split(SAMPLES);
        out.put(parts.next().unwrap_or_default())?;
        for part in parts {
            let (samples, rest) = part.split_once('}').ok_or("the profile is cut short")?;
            let weight = samples.split_once("\"weight\":[").and_then(|(_, rest)| rest.split(']').next()?.parse().ok());
            let Some(index) = weight else {
                out.put(SAMPLES)?;
                out.put(part)?;
                continue;
            };
            let stacks = rest.strip_prefix(',').and_then(|rest| rest.strip_prefix(STACKS)?.split_once('}'));
            let (_, after_stacks) = stacks.ok_or("a thread's stacks do not follow its samples")?;
            self.write(index, out)?;
            out.put(after_stacks)?;
        }
        Ok(())
    }
}

fn write_stack_table(nodes: &[(u32, u32)], out: &mut File) -> Result {
    out.put(format!("{STACKS}\"length\":{}", nodes.len()))?;
    let mut prefixes = Array::start(out, "prefix")?;
    for &(parent, _) in nodes {
        prefixes.push((parent != NONE).then_some(parent.into()))?;
    }
    prefixes.end()?;
    let mut frames = Array::start(out, "frame")?;
    for &(_, frame) in nodes {
        frames.push(Some(frame.into()))?;
    }
    frames.end()?;
    out.put("}")
}
