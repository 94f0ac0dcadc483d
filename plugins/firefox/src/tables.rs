//! A thread's `samples` and `stackTable`.
//!
//! fxprof-processed-profile writes all else. It would hash each of millions of nodes again, though the host has
//! interned them, which triples the time of the whole export. So it gets one placeholder sample
//! for each thread, and these two tables are put in its place.

use tracehost_sdk::{NONE, Result, output::File, profile::Stacks};

const SAMPLES: &str = "\"samples\":{";
const STACKS: &str = "\"stackTable\":{";

#[derive(Default)]
pub struct Tables {
    /// Each sample's nanoseconds, stack, and microseconds on the CPU.
    pub samples: Vec<(u64, u32, u32)>,
    /// Each node's parent and frame.
    nodes: Vec<(u32, u32)>,
}

fn column(out: &mut File, name: &str, values: impl Iterator<Item = u32>) -> Result {
    out.put(format!(",\"{name}\":["))?;
    let mut digits = itoa::Buffer::new();
    for (index, value) in values.enumerate() {
        out.put(if index == 0 { "" } else { "," })?;
        out.put(if value == NONE { "null" } else { digits.format(value) })?;
    }
    out.put("]")
}

impl Tables {
    /// Copies the nodes that the samples use, and renumbers their stacks. `placed` is all [`NONE`], and is left so.
    pub fn take_stacks(&mut self, stacks: &Stacks, placed: &mut [u32], mut frame_index: impl FnMut(usize) -> u32) {
        let mut copied = Vec::new();
        for (_, stack, _) in &mut self.samples {
            let first = copied.len();
            copied.extend(stacks.nodes_of(*stack).take_while(|node| placed[*node] == NONE));
            for &node in copied[first..].iter().rev() {
                let parent = placed.get(stacks.parent[node] as usize).copied().unwrap_or(NONE);
                placed[node] = self.nodes.len() as u32;
                self.nodes.push((parent, frame_index(stacks.frame[node] as usize)));
            }
            *stack = placed[*stack as usize];
        }
        copied.into_iter().for_each(|node| placed[node] = NONE);
    }

    fn write(&self, out: &mut File) -> Result {
        out.put(format!("{SAMPLES}\"length\":{},\"weightType\":\"samples\",\"timeDeltas\":[", self.samples.len()))?;
        let (mut digits, mut last) = (itoa::Buffer::new(), None);
        for &(time, ..) in &self.samples {
            out.put(if last.is_none() { "" } else { "," })?;
            out.put(digits.format(time.saturating_sub(last.replace(time).unwrap_or(0))))?;
            // Times are in milliseconds.
            out.put("e-6")?;
        }
        out.put("]")?;
        column(out, "stack", self.samples.iter().map(|sample| sample.1))?;
        column(out, "weight", self.samples.iter().map(|_| 1))?;
        column(out, "threadCPUDelta", self.samples.iter().map(|sample| sample.2))?;
        out.put(format!("}},{STACKS}\"length\":{}", self.nodes.len()))?;
        column(out, "prefix", self.nodes.iter().map(|node| node.0))?;
        column(out, "frame", self.nodes.iter().map(|node| node.1))?;
        out.put("}")
    }
}

/// Writes `json` with each placeholder replaced by the tables that its weight numbers. Quotes within JSON's strings
/// are escaped, so no name can look like a key.
pub fn splice(json: &str, tables: &[Tables], out: &mut File) -> Result {
    let mut parts = json.split(SAMPLES);
    out.put(parts.next().unwrap_or_default())?;
    for part in parts {
        let (samples, rest) = part.split_once('}').ok_or("the profile is cut short")?;
        let weight =
            samples.split_once("\"weight\":[").and_then(|(_, rest)| rest.split(']').next()?.parse::<usize>().ok());
        match weight.and_then(|index| tables.get(index)) {
            Some(tables) => {
                let stacks = rest.strip_prefix(',').and_then(|rest| rest.strip_prefix(STACKS)?.split_once('}'));
                tables.write(out)?;
                out.put(stacks.ok_or("a thread's stacks do not follow its samples")?.1)?;
            }
            None => [SAMPLES, part].into_iter().try_for_each(|text| out.put(text))?,
        }
    }
    Ok(())
}
