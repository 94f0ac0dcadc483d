//! Flame graphs as one self-contained SVG, with zoom and search, for tracehost exporters.
//!
//! Make a [`Flame`] of a view's stacks, [`add`](Flame::add) their weights, and [`write`](Flame::write) it with a
//! [`Look`] for each box. [`colour`] and [`difference`] are the built-in palettes.
//!
//! ```
//! use tracehost_flamegraph::{Flame, Look, Weights, colour};
//! use tracehost_sdk::{Exporter, NoOptions, Result, harness::Harness, view::{Request, Row}};
//!
//! struct Graph;
//! impl Exporter for Graph {
//!     type Options = NoOptions;
//!     fn export(_: NoOptions) -> Result {
//!         let view = Request::main().open()?;
//!         let event = view.events()?.pop().ok_or("there are no samples")?;
//!         let stacks = view.stacks()?;
//!         let rows: Vec<Row> = view.totals(&[])?.collect::<Result<_>>()?;
//!         let mut flame = Flame::new(&stacks, rows.iter().map(|row| row.weight.abs()).sum());
//!         flame.add(&[], rows.iter().map(|row| (row.stack, Weights { width: row.weight.abs(), other: 0.0 })));
//!         flame.write("Ours", |node| Look {
//!             fill: colour(node),
//!             amount: event.describe(node.weights.width),
//!             share: None,
//!             note: String::new(),
//!         })
//!     }
//! }
//!
//! let seen = Harness::default().samples("app", &["main", "work"], 3).export::<Graph>(NoOptions {});
//! assert!(seen.text().contains("<title>work (3 samples, 100.00%)</title>"));
//! ```

mod fit;
mod palette;
mod svg;

use foldhash::HashMap;
pub use palette::{colour, difference, waiting_colour};
pub use svg::Look;
use tracehost_sdk::{NONE, view::Stacks};

/// The most bytes that a graph has, unless it is given [another limit](Flame::max_bytes).
pub const MAX_BYTES: usize = 5_000_000;
/// Boxes narrower than the whole divided by this are merged. They could not be seen without zooming 15 times.
const RESOLUTION: f64 = 20_000.0;
/// The kind of the boxes below the stacks.
pub const ROOT: &str = "root";

/// What a box weighs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Weights {
    /// What its width stands for. It is not negative.
    pub width: f64,
    /// What its look may depend on, such as the part spent waiting, or the weight in another input.
    pub other: f64,
}

impl Weights {
    #[inline]
    fn add(&mut self, more: Self) {
        self.width += more.width;
        self.other += more.other;
    }

    #[inline]
    fn is_zero(self) -> bool {
        self == Self::default()
    }
}

/// Some boxes that are drawn as one.
#[derive(Default, Clone, Copy)]
struct Merged {
    count: usize,
    weights: Weights,
}

/// One box.
#[derive(Default)]
pub struct Node {
    /// Its whole name.
    pub label: String,
    /// Its module's kind, [`ROOT`], or the state of a wait.
    pub kind: String,
    /// Its weights.
    pub weights: Weights,
    children: Vec<usize>,
    /// Its children that are too narrow to draw.
    narrow: Merged,
    /// Whether it stands for others.
    is_merged: bool,
}

/// Which weights must be set to zero for the next root.
#[derive(Clone, Copy, PartialEq)]
enum Clearing {
    Touched,
    All,
}

/// The boxes that are wide enough to draw.
pub struct Flame<'a> {
    /// How large the file may be. To fit, its narrowest and highest boxes are merged.
    pub max_bytes: usize,
    stacks: &'a Stacks,
    nodes: Vec<Node>,
    /// The boxes below the stacks, by parent and name.
    roots: HashMap<(usize, String), usize>,
    /// By node of the stack tree, for the root being added.
    weights: Vec<Weights>,
    touched: Vec<u32>,
    clearing: Clearing,
    /// The boxes of the root that was added last, by node of the stack tree.
    placed: HashMap<u32, usize>,
    least_width: f64,
}

impl<'a> Flame<'a> {
    /// `total` is the width of all that will be added.
    pub fn new(stacks: &'a Stacks, total: f64) -> Self {
        Self {
            max_bytes: MAX_BYTES,
            stacks,
            nodes: vec![Node { label: "all".into(), kind: ROOT.into(), ..Node::default() }],
            roots: HashMap::default(),
            weights: vec![Weights::default(); stacks.parent.len()],
            touched: Vec::new(),
            clearing: Clearing::Touched,
            placed: HashMap::default(),
            least_width: total / RESOLUTION,
        }
    }

    /// Whether a box of this width is drawn.
    pub fn shows(&self, width: f64) -> bool {
        width > 0.0 && width >= self.least_width
    }

    /// The boxes so far. The first is the root.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn child(&mut self, parent: usize, label: String, kind: &str, weights: Weights) -> usize {
        self.nodes.push(Node { label, kind: kind.into(), weights, ..Node::default() });
        let id = self.nodes.len() - 1;
        self.nodes[parent].children.push(id);
        id
    }

    fn charge(&mut self, node: usize, weights: Weights) {
        if self.weights[node].is_zero() {
            self.touched.push(node as u32);
        }
        self.weights[node].add(weights);
    }

    /// Gives each node the weight of the stacks that pass through it. Those that are wide enough to draw, and their
    /// children, are then among the touched.
    fn sum_up(&mut self, rows: &[(u32, Weights)]) -> Clearing {
        let stacks = self.stacks;
        // For a large share of the tree, one pass over it all is quicker than a walk for each stack.
        if rows.len() <= self.weights.len() / 256 {
            for &(stack, weights) in rows {
                for node in stacks.nodes_of(stack) {
                    self.charge(node, weights);
                }
            }
            return Clearing::Touched;
        }
        for &(stack, weights) in rows {
            self.weights[stack as usize].add(weights);
        }
        for (node, parent) in stacks.parent.iter().enumerate().rev() {
            let own = self.weights[node];
            if let Some(parent) = self.weights.get_mut(*parent as usize) {
                parent.add(own);
            }
        }
        for (node, parent) in (0..).zip(&stacks.parent) {
            let is_on_shown = self.weights.get(*parent as usize).is_none_or(|parent| parent.width >= self.least_width);
            if is_on_shown && !self.weights[node as usize].is_zero() {
                self.touched.push(node);
            }
        }
        Clearing::All
    }

    /// Adds `total` to the boxes `roots`, and gives the topmost.
    fn add_roots(&mut self, roots: &[String], total: Weights) -> usize {
        let mut base = 0;
        self.nodes[base].weights.add(total);
        for label in roots {
            let key = (base, label.clone());
            base = match self.roots.get(&key) {
                Some(known) => *known,
                None => self.child(base, label.clone(), ROOT, Weights::default()),
            };
            self.roots.insert(key, base);
            self.nodes[base].weights.add(total);
        }
        base
    }

    /// Adds stacks, each with its weights, on top of the boxes `roots`.
    pub fn add(&mut self, roots: &[String], rows: impl Iterator<Item = (u32, Weights)>) {
        self.add_rows(roots, &Vec::from_iter(rows.filter(|(_, weights)| !weights.is_zero())));
    }

    // An exporter may be built for size, and this must not be.
    #[inline(never)]
    fn add_rows(&mut self, roots: &[String], rows: &[(u32, Weights)]) {
        let mut total = Weights::default();
        for (_, weights) in rows {
            total.add(*weights);
        }
        let base = self.add_roots(roots, total);
        if self.clearing == Clearing::All {
            self.weights.fill(Weights::default());
        }
        self.clearing = self.sum_up(rows);
        let is_wide = |node: &u32| self.shows(self.weights[*node as usize].width);
        let mut wide: Vec<u32> = self.touched.iter().copied().filter(is_wide).collect();
        wide.sort_unstable();
        wide.dedup();
        self.placed = HashMap::from_iter([(NONE, base)]);
        let stacks = self.stacks;
        for node in wide {
            let Some(&parent) = self.placed.get(&stacks.parent[node as usize]) else { continue };
            let frame = stacks.innermost(node);
            let id = self.child(parent, stacks.label(frame), &stacks.module(frame).kind, self.weights[node as usize]);
            self.placed.insert(node, id);
        }
        for node in self.touched.drain(..) {
            let weights = std::mem::take(&mut self.weights[node as usize]);
            let is_narrow = weights.width > 0.0 && weights.width < self.least_width;
            if is_narrow && let Some(&parent) = self.placed.get(&stacks.parent[node as usize]) {
                self.nodes[parent].narrow.add(weights);
            }
        }
    }

    /// Puts a box that names the kind of a wait on top of a stack that was just added.
    pub fn cap(&mut self, stack: u32, state: &str, weight: f64) {
        if self.shows(weight)
            && let Some(&parent) = self.placed.get(&stack)
        {
            self.child(parent, format!("[{state}]"), state, Weights { width: weight, other: weight });
        }
    }
}
