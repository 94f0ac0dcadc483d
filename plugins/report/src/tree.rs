//! The call tree, from the outermost callers down or from the hottest functions up.

use crate::{Options, order};
use foldhash::HashMap;
use serde_json::{Value, json};
use tracehost_sdk::{
    NONE, Result,
    text::{Number, table},
    view::{Event, Row, Stacks, Sum, View},
};

/// Beyond this, rows show their depth as a number.
const MAX_INDENT: usize = 40;

/// One row of the tree. Its branches follow it.
struct Branch {
    depth: usize,
    frame: usize,
    own: Sum,
    total: Sum,
    /// Whether its parent has other branches that are shown, or weight of its own.
    is_fork: bool,
}

/// The stacks that pass through a branch of the bottom-up tree, each as the node that comes next in it.
#[derive(Default)]
struct Passing {
    total: Sum,
    /// The same without signs, which may cancel in a function whose callers are large.
    magnitude: Sum,
    stacks: Vec<(u32, Sum)>,
}

pub struct Tree<'a> {
    options: &'a Options,
    events: Vec<Event>,
    stacks: Stacks,
    rows: Vec<Row>,
}

impl<'a> Tree<'a> {
    pub fn read(view: &View, options: &'a Options) -> Result<Self> {
        let rows = view.totals(&[])?.collect::<Result<_>>()?;
        Ok(Self { options, events: view.events()?, stacks: view.stacks()?, rows })
    }

    fn is_bottom_up(&self) -> bool {
        self.options.tree.as_deref() == Some("bottom-up")
    }

    fn is_shown(&self, sum: Sum, event: &Event) -> bool {
        sum.samples > 0 && event.percent(sum.period).abs() >= self.options.threshold
    }

    fn sums(&self, event: usize) -> impl Iterator<Item = (u32, Sum)> {
        let rows = self.rows.iter().filter(move |row| row.event == event);
        rows.map(|row| (row.stack, row.sum()))
    }

    /// Walks a tree depth first, the heaviest branch first. `expand` gives a branch's own branches.
    fn walk<T>(root: T, mut expand: impl FnMut(T) -> Vec<(Branch, T)>) -> Vec<Branch> {
        let mut branches = Vec::new();
        let mut pending = vec![(None::<Branch>, root)];
        while let Some((parent, place)) = pending.pop() {
            let mut children = expand(place);
            order::sort_by(&mut children, |(a, _), (b, _)| {
                a.total.period.abs().total_cmp(&b.total.period.abs()).then(b.frame.cmp(&a.frame))
            });
            for (mut child, place) in children {
                child.depth = parent.as_ref().map_or(0, |parent| parent.depth + 1);
                child.is_fork = parent.as_ref().is_none_or(|parent| parent.total.period != child.total.period);
                pending.push((Some(child), place));
            }
            branches.extend(parent);
        }
        branches
    }

    fn top_down(&self, index: usize, event: &Event) -> Vec<Branch> {
        let parents = &self.stacks.parent;
        let mut totals = vec![Sum::default(); parents.len()];
        let own: HashMap<u32, Sum> = self.sums(index).collect();
        for (stack, sum) in &own {
            totals[*stack as usize] = *sum;
        }
        let mut children: HashMap<u32, Vec<u32>> = HashMap::default();
        for (node, &parent) in parents.iter().enumerate().rev() {
            let total = totals[node];
            if parent != NONE {
                totals[parent as usize].add(total);
            }
            // Weights of both signs may cancel in a caller whose callees are large.
            if self.is_shown(total, event) || children.contains_key(&(node as u32)) {
                children.entry(parent).or_default().push(node as u32);
            }
        }
        let branch = |node: u32| {
            let frame = self.stacks.frame[node as usize] as usize;
            let own = own.get(&node).copied().unwrap_or_default();
            (Branch { depth: 0, frame, own, total: totals[node as usize], is_fork: false }, node)
        };
        Self::walk(NONE, |node| children.remove(&node).unwrap_or_default().into_iter().map(branch).collect())
    }

    fn bottom_up(&self, index: usize, event: &Event) -> Vec<Branch> {
        let expand = |stacks: Vec<(u32, Sum)>| {
            let mut callers: HashMap<u32, Passing> = HashMap::default();
            for (node, sum) in stacks.into_iter().filter(|(node, _)| *node != NONE) {
                let passing = callers.entry(self.stacks.frame[node as usize]).or_default();
                passing.total.add(sum);
                passing.magnitude.add(Sum { period: sum.period.abs(), ..sum });
                passing.stacks.push((self.stacks.parent[node as usize], sum));
            }
            let shown = callers.into_iter().filter(|(_, passing)| self.is_shown(passing.magnitude, event));
            let branch = |frame: u32, total| Branch {
                depth: 0,
                frame: frame as usize,
                own: Sum::default(),
                total,
                is_fork: false,
            };
            shown.map(|(frame, passing)| (branch(frame, passing.total), passing.stacks)).collect()
        };
        let mut branches = Self::walk(self.sums(index).collect(), expand);
        for branch in branches.iter_mut().filter(|branch| branch.depth == 0) {
            branch.own = branch.total;
        }
        branches
    }

    fn branches(&self, index: usize) -> Vec<Branch> {
        let event = &self.events[index];
        if self.is_bottom_up() { self.bottom_up(index, event) } else { self.top_down(index, event) }
    }

    fn label(&self, branch: &Branch) -> String {
        self.stacks.label(&self.stacks.frames[branch.frame])
    }

    /// The rows, each before its branches. They are not nested, since JSON parsers limit depth and stacks do not.
    pub fn json(&self, event: &str) -> Value {
        let row = |branch: &Branch| {
            json!({
                "depth": branch.depth, "symbol": self.label(branch),
                "samples": branch.own.samples, "period": Number(branch.own.period),
                "total_samples": branch.total.samples, "total_period": Number(branch.total.period),
            })
        };
        let index = self.events.iter().position(|known| known.name == event);
        index.map(|index| self.branches(index)).iter().flatten().map(row).collect()
    }

    /// A row that has all of its parent's weight stands directly under it, so that only forks take up width.
    pub fn text(&self, index: usize) -> String {
        let event = &self.events[index];
        let branches = self.branches(index);
        let names = self.options.shown_names(branches.iter().map(|branch| self.label(branch)).collect());
        let share = |sum: Sum| {
            if sum.samples == 0 { String::new() } else { format!("{:.2}%", event.percent(sum.period)) }
        };
        let title = if self.is_bottom_up() { "function, then its callers" } else { "function, then its callees" };
        let mut rows = vec![["total", "self", title].map(String::from).to_vec()];
        let mut indents = Vec::new();
        for (branch, name) in branches.iter().zip(names) {
            indents.truncate(branch.depth);
            let indent = indents.last().map_or(0, |outer| outer + usize::from(branch.is_fork));
            indents.push(indent);
            let margin =
                if indent > MAX_INDENT { format!("{}{indent} ", "  ".repeat(MAX_INDENT)) } else { "  ".repeat(indent) };
            let mark = if branch.is_fork { "- " } else { "  " };
            rows.push(vec![share(branch.total), share(branch.own), format!("{margin}{mark}{name}")]);
        }
        let mut text = table(&rows, 2);
        if self.options.threshold > 0.0 {
            text += &format!("Branches under {}% are left out; --threshold sets that.\n", self.options.threshold);
        }
        text
    }
}
