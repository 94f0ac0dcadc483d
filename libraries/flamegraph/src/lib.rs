//! Flame graphs as SVG.

use foldhash::HashMap;
use std::io::Write;
use tracehost_sdk::{
    NONE, Result, code,
    output::File,
    profile::Stacks,
    text::{percent, xml},
};

const WIDTH: f64 = 1200.0;
const LETTER_WIDTH: f64 = 7.3;
const ROW: usize = 17;
const HEADER_HEIGHT: usize = 46;
const FOOTER_HEIGHT: usize = 30;
/// Boxes narrower than the whole divided by this are left out. They could not be seen without zooming 15 times.
const RESOLUTION: u64 = 20_000;

/// A box's weight, and a second that its colour may depend on: the part spent waiting, or that in another input.
pub type Weights = [u64; 2];

/// One box.
#[derive(Default)]
pub struct Node {
    /// Its whole name.
    pub label: String,
    /// Its module's kind, `root`, or the state of a wait.
    pub kind: String,
    /// Its weights.
    pub weights: Weights,
    children: Vec<usize>,
}

/// How a box is shown.
pub struct Look {
    /// Its colour.
    pub fill: String,
    /// Its weight, in words.
    pub amount: String,
    /// What follows its share in its tooltip.
    pub note: String,
}

/// The boxes that are wide enough to draw.
pub struct Flame<'a> {
    stacks: &'a Stacks,
    nodes: Vec<Node>,
    /// The boxes below the stacks, by parent and name.
    roots: HashMap<(usize, String), usize>,
    /// By node of the stack tree, for the root being added.
    weights: Vec<Weights>,
    touched: Vec<u32>,
    /// The boxes of the root that was added last, by node of the stack tree.
    placed: HashMap<u32, usize>,
    least: u64,
}

/// A box's place in the picture.
struct Placed {
    id: usize,
    depth: usize,
    start: u64,
}

fn add(sum: &mut Weights, weights: Weights) {
    *sum = [sum[0].saturating_add(weights[0]), sum[1].saturating_add(weights[1])];
}

impl<'a> Flame<'a> {
    /// `total` is the weight of all that will be added.
    pub fn new(stacks: &'a Stacks, total: u64) -> Self {
        Self {
            stacks,
            nodes: vec![Node { label: "all".into(), kind: "root".into(), ..Node::default() }],
            roots: HashMap::default(),
            weights: vec![[0; 2]; stacks.parent.len()],
            touched: Vec::new(),
            placed: HashMap::default(),
            least: (total / RESOLUTION).max(1),
        }
    }

    /// Whether a box of this weight is drawn.
    pub fn shows(&self, weight: u64) -> bool {
        weight >= self.least
    }

    /// The boxes so far. The first is the root.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn child(&mut self, parent: usize, label: String, kind: &str, weights: Weights) -> usize {
        self.nodes.push(Node { label, kind: kind.into(), weights, children: Vec::new() });
        let id = self.nodes.len() - 1;
        self.nodes[parent].children.push(id);
        id
    }

    fn charge(&mut self, node: usize, weights: Weights) {
        if self.weights[node] == [0; 2] {
            self.touched.push(node as u32);
        }
        add(&mut self.weights[node], weights);
    }

    /// Gives each node the weight of the stacks that pass through it.
    fn sum_up(&mut self, rows: &[(u32, Weights)]) {
        let stacks = self.stacks;
        // For a large share of the tree, one pass over it all is quicker than a walk for each stack.
        if rows.len() <= self.weights.len() / 256 {
            for &(stack, weights) in rows {
                for node in stacks.nodes_of(stack) {
                    self.charge(node, weights);
                }
            }
            return;
        }
        for &(stack, weights) in rows {
            self.charge(stack as usize, weights);
        }
        for node in (0..self.weights.len()).rev() {
            if self.weights[node] != [0; 2] && stacks.parent[node] != NONE {
                self.charge(stacks.parent[node] as usize, self.weights[node]);
            }
        }
    }

    /// Adds stacks on top of the boxes `roots`.
    pub fn add(&mut self, roots: &[String], rows: impl Iterator<Item = (u32, Weights)>) {
        let rows: Vec<_> = rows.filter(|row| row.1 != [0; 2]).collect();
        let mut total = [0; 2];
        for row in &rows {
            add(&mut total, row.1);
        }
        let mut base = 0;
        add(&mut self.nodes[base].weights, total);
        for label in roots {
            let key = (base, label.clone());
            base = self.roots.get(&key).copied().unwrap_or_else(|| self.child(base, label.clone(), "root", [0; 2]));
            self.roots.insert(key, base);
            add(&mut self.nodes[base].weights, total);
        }
        self.sum_up(&rows);
        let is_wide = |node: &u32| self.shows(self.weights[*node as usize][0]);
        let mut wide: Vec<u32> = self.touched.iter().copied().filter(is_wide).collect();
        wide.sort_unstable();
        self.placed = HashMap::from_iter([(NONE, base)]);
        let stacks = self.stacks;
        for node in wide {
            let frame = &stacks.frames[stacks.frame[node as usize] as usize];
            let (parent, weights) = (self.placed[&stacks.parent[node as usize]], self.weights[node as usize]);
            let id = self.child(parent, stacks.label(frame), &stacks.module(frame).kind, weights);
            self.placed.insert(node, id);
        }
        for node in self.touched.drain(..) {
            self.weights[node as usize] = [0; 2];
        }
    }

    /// Puts a box that names the kind of a wait on top of a stack that was just added.
    pub fn cap(&mut self, stack: u32, state: &str, weight: u64) {
        if self.shows(weight)
            && let Some(&parent) = self.placed.get(&stack)
        {
            self.child(parent, format!("[{state}]"), state, [weight; 2]);
        }
    }

    fn lay_out(&self) -> Vec<Placed> {
        let (mut boxes, mut pending) = (Vec::new(), vec![Placed { id: 0, depth: 0, start: 0 }]);
        while let Some(parent) = pending.pop() {
            let mut children = self.nodes[parent.id].children.clone();
            children.sort_by_key(|child| &self.nodes[*child].label);
            let mut start = parent.start;
            for id in children {
                let weight = self.nodes[id].weights[0];
                if self.shows(weight) {
                    pending.push(Placed { id, depth: parent.depth + 1, start });
                }
                start = start.saturating_add(weight);
            }
            boxes.push(parent);
        }
        boxes
    }

    /// Writes the picture.
    pub fn write(&self, title: &str, look: impl Fn(&Node) -> Look) -> Result {
        let (boxes, total) = (self.lay_out(), self.nodes[0].weights[0]);
        let labels: Vec<String> = boxes.iter().map(|placed| self.nodes[placed.id].label.clone()).collect();
        let rows = boxes.iter().map(|placed| placed.depth).max().unwrap_or(0) + 1;
        let height = HEADER_HEIGHT + rows * ROW + FOOTER_HEIGHT;
        let mut out = File::create()?;
        let page = include_str!("flame.svg")
            .replace("{height}", &height.to_string())
            .replace("{foot}", &(height - 10).to_string());
        out.put(page.replace("{title}", &xml(title)))?;
        for (Placed { id, depth, start }, short) in boxes.into_iter().zip(code::short_names(&labels)) {
            let node = &self.nodes[id];
            let short = if node.kind == "root" { &node.label } else { &short };
            let (weight, Look { fill, amount, note }) = (node.weights[0], look(node));
            let (x, share) = (percent(start, total), percent(weight, total));
            let y = height - FOOTER_HEIGHT - (depth + 1) * ROW;
            let room = (share / 100.0 * WIDTH / LETTER_WIDTH) as usize;
            let shown: String = short.chars().take(if room < 4 { 0 } else { room - 1 }).collect();
            write!(out, r#"<g data-start="{start}" data-weight="{weight}""#)?;
            if *short != node.label {
                write!(out, r#" data-label="{}""#, xml(short))?;
            }
            write!(out, "><title>{} ({}, {share:.2}%{})</title>", xml(&node.label), xml(&amount), xml(&note))?;
            write!(out, r#"<rect x="{x:.4}%" y="{y}" width="{share:.4}%" height="16" fill="{fill}"/>"#)?;
            writeln!(out, r#"<text x="{x:.4}%" dx="3" y="{}">{}</text></g>"#, y + 12, xml(&shown))?;
        }
        write!(out, "</g>\n<script><![CDATA[\n{}]]></script>\n</svg>\n", include_str!("flame.js"))?;
        out.close()
    }
}

/// A hue for the kind of code or for waiting, and a shade that is the same for one name in every graph.
pub fn colour(node: &Node, mostly_waits: bool) -> String {
    let shade = node.label.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 24;
    let (hue, saturation) = match node.kind.as_str() {
        "root" => (30, 8),
        _ if mostly_waits => return format!("hsl({},75%,{}%)", 228 + shade / 2, 76 + shade % 7),
        "kernel" => (165, 45),
        "jit" | "dex" => (90, 50),
        "native" => (14, 88),
        _ => (30, 8),
    };
    format!("hsl({},{saturation}%,{}%)", hue + shade, 66 + shade % 9)
}

/// Red for growth and blue for decline, from -1 to 1.
pub fn difference(change: f64) -> String {
    format!("hsl({},85%,{:.0}%)", if change > 0.0 { 4 } else { 215 }, 92.0 - 34.0 * change.abs())
}
