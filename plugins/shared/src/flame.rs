//! Flame graphs as SVG.

use crate::text::{percent, xml};
use foldhash::HashMap;
use std::io::Write;
use tracehost_sdk::{NONE, Result, output::File, profile::Stacks};

const WIDTH: f64 = 1200.0;
const ROW: usize = 17;
/// Boxes narrower than the whole divided by this are left out. They could not be seen without zooming 15 times.
const RESOLUTION: u64 = 20_000;

/// A box's weight, and that in a recording to compare with.
pub type Weights = [u64; 2];

#[derive(Default)]
struct Node {
    label: String,
    kind: String,
    weights: Weights,
    children: Vec<usize>,
}

/// The boxes that are wide enough to draw.
pub struct Flame<'a> {
    stacks: &'a Stacks,
    nodes: Vec<Node>,
    /// By node of the stack tree, for the root being added.
    weights: Vec<Weights>,
    touched: Vec<u32>,
    least: u64,
}

fn add(sum: &mut Weights, weights: Weights) {
    *sum = [sum[0].saturating_add(weights[0]), sum[1].saturating_add(weights[1])];
}

impl<'a> Flame<'a> {
    /// `total` is the weight of all that will be added.
    pub fn new(stacks: &'a Stacks, total: u64) -> Self {
        let root = Node { label: "all".into(), kind: "root".into(), ..Node::default() };
        Self {
            stacks,
            nodes: vec![root],
            weights: vec![[0; 2]; stacks.parent.len()],
            touched: Vec::new(),
            least: (total / RESOLUTION).max(1),
        }
    }

    fn child(&mut self, parent: usize, label: String, kind: &str) -> usize {
        self.nodes.push(Node { label, kind: kind.into(), ..Node::default() });
        let id = self.nodes.len() - 1;
        self.nodes[parent].children.push(id);
        id
    }

    /// Adds stacks on top of the boxes `roots`.
    pub fn add(&mut self, roots: &[String], rows: impl Iterator<Item = (u32, Weights)>) {
        let mut total = [0; 2];
        let rows: Vec<_> = rows.filter(|row| row.1 != [0; 2]).collect();
        // For a large share of the tree, one pass over it all is quicker than a walk for each stack.
        let sweeps = rows.len() > self.weights.len() / 256;
        for (stack, weights) in rows {
            add(&mut total, weights);
            for node in self.stacks.nodes_of(stack).take(if sweeps { 1 } else { usize::MAX }) {
                if self.weights[node] == [0; 2] {
                    self.touched.push(node as u32);
                }
                add(&mut self.weights[node], weights);
            }
        }
        for node in (0..if sweeps { self.weights.len() } else { 0 }).rev() {
            let (weights, parent) = (self.weights[node], self.stacks.parent[node]);
            if let Some(sum) = self.weights.get_mut(parent as usize).filter(|_| weights != [0; 2]) {
                self.touched.extend((*sum == [0; 2]).then_some(parent));
                add(sum, weights);
            }
        }
        let mut base = 0;
        add(&mut self.nodes[0].weights, total);
        for label in roots {
            let known = self.nodes[base].children.iter().copied().find(|child| self.nodes[*child].label == *label);
            base = known.unwrap_or_else(|| self.child(base, label.clone(), "root"));
            add(&mut self.nodes[base].weights, total);
        }
        let (stacks, mut placed) = (self.stacks, HashMap::from_iter([(NONE, base)]));
        let mut wide: Vec<u32> =
            self.touched.iter().copied().filter(|node| self.weights[*node as usize][0] >= self.least).collect();
        wide.sort_unstable();
        for node in wide {
            let frame = &stacks.frames[stacks.frame[node as usize] as usize];
            let id = self.child(placed[&stacks.parent[node as usize]], stacks.label(frame), &stacks.module(frame).kind);
            self.nodes[id].weights = self.weights[node as usize];
            placed.insert(node, id);
        }
        self.touched.drain(..).for_each(|node| self.weights[node as usize] = [0; 2]);
    }

    /// Writes the picture. With `compare`, colours show each box's change from the second weight to the first.
    pub fn write(mut self, title: &str, unit: &str, compare: bool) -> Result {
        let totals = self.nodes[0].weights;
        let (mut boxes, mut waiting) = (Vec::new(), vec![(0, 0, 0)]);
        while let Some((id, depth, mut start)) = waiting.pop() {
            boxes.push((id, depth, start));
            let mut children = std::mem::take(&mut self.nodes[id].children);
            children.sort_by_key(|child| &self.nodes[*child].label);
            for child in children {
                waiting.extend((self.nodes[child].weights[0] >= self.least).then_some((child, depth + 1, start)));
                start = self.nodes[child].weights[0].saturating_add(start);
            }
        }
        let height = (boxes.iter().map(|found| found.1).max().unwrap_or(0) + 1) * ROW + 76;
        let change = |node: &Node| percent(node.weights[0], totals[0]) - percent(node.weights[1], totals[1]);
        let largest = self.nodes.iter().map(|node| change(node).abs()).fold(1.0, f64::max);
        let mut out = File::create()?;
        let page = include_str!("flame.svg")
            .replace("{height}", &height.to_string())
            .replace("{foot}", &(height - 10).to_string());
        out.put(page.replace("{title}", &xml(title)))?;
        for (id, depth, start) in boxes {
            let node = &self.nodes[id];
            let (x, share, y) =
                (percent(start, totals[0]), percent(node.weights[0], totals[0]), height - 30 - (depth + 1) * ROW);
            let (fill, note) = if compare {
                (difference(change(node) / largest), format!(", {:+.2} points", change(node)))
            } else {
                (colour(node), String::new())
            };
            let room = (share / 100.0 * WIDTH / 7.3) as usize;
            let shown: String = node.label.chars().take(if room < 4 { 0 } else { room - 1 }).collect();
            writeln!(
                out,
                r#"<g data-start="{start}" data-weight="{0}"><title>{1} ({0} {unit}, {share:.2}%{note})</title><rect x="{x:.4}%" y="{y}" width="{share:.4}%" height="16" fill="{fill}"/><text x="{x:.4}%" dx="3" y="{2}">{3}</text></g>"#,
                node.weights[0],
                xml(&node.label),
                y + 12,
                xml(&shown)
            )?;
        }
        write!(out, "</g>\n<script><![CDATA[\n{}]]></script>\n</svg>\n", include_str!("flame.js"))?;
        out.close()
    }
}

/// A hue for the kind of code, and a shade that is the same for one name in every graph.
fn colour(node: &Node) -> String {
    let shade = node.label.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 24;
    let (hue, saturation) = match node.kind.as_str() {
        "kernel" => (195, 60),
        "jit" | "dex" => (100, 50),
        "native" => (14, 88),
        _ => (30, 8),
    };
    format!("hsl({},{saturation}%,{}%)", hue + shade, 66 + shade % 9)
}

/// Red for growth and blue for decline, from -1 to 1.
fn difference(change: f64) -> String {
    format!("hsl({},85%,{:.0}%)", if change > 0.0 { 4 } else { 215 }, 92.0 - 34.0 * change.abs())
}
