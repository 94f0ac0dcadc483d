//! A profile's tree of calls. Its nodes are a list that refers to ids, or are nested from `head`.

use crate::{
    anonymous_function,
    lines::{Dealer, LineTicks},
    script_path,
};
use foldhash::HashMap;
use std::ops::Range;
use tracehost_sdk::{
    json::{self, Cause, Kind, Reader},
    rows::{self, CallTree, Frame, ModuleKind, Samples},
};

/// How deeply nodes may be nested. V8 takes no stack of more than 255 frames.
const MAX_NESTING: usize = 16 << 10;
/// The module of what is no script's, such as the garbage collector.
const ENGINE: &str = "[V8]";

#[derive(Default, Clone, PartialEq, Eq, Hash)]
struct Function {
    name: Vec<u8>,
    url: Vec<u8>,
    /// Where it starts. 0 if unknown.
    line: u32,
}

#[derive(Default)]
pub(crate) struct Node {
    /// None if the profile only refers to this node.
    function: Option<u32>,
    parent: Option<u32>,
    /// 0 for the function's first.
    line: u32,
    pub hits: u64,
    /// The bytes that it holds.
    pub size: f64,
    pub lines: Dealer,
}

/// A node whose object is being read.
#[derive(Default)]
struct Unfinished {
    id: Option<u32>,
    function: Function,
    has_function: bool,
    children: Vec<u32>,
    node: Node,
    /// Whether the reader is within its `children`.
    is_in_children: bool,
}

#[derive(Default)]
pub(crate) struct Tree {
    positions: HashMap<i64, u32>,
    nodes: Vec<Node>,
    function_ids: HashMap<Function, u32>,
    functions: Vec<Function>,
    /// The node that stands for one line of another.
    at_lines: HashMap<(u32, u32), u32>,
    /// By function and line.
    frames: HashMap<(Option<u32>, u32), u32>,
    stacks: CallTree,
    pub is_nested: bool,
    pub is_in_head: bool,
    pub has_sizes: bool,
    /// Whether a stack has used a node that the profile only refers to.
    pub lacks_nodes: bool,
}

fn read_count(json: &mut Reader) -> json::Result<u64> {
    Ok(json.scalar()?.whole().and_then(|count| count.try_into().ok()).unwrap_or(0))
}

/// A line that counts from 1. 0 if it is unknown.
pub(crate) fn read_line(json: &mut Reader) -> json::Result<u32> {
    Ok(read_count(json)?.try_into().unwrap_or(0))
}

fn read_line_ticks(json: &mut Reader) -> json::Result<LineTicks> {
    let mut ticks = LineTicks { line: 0, ticks: 0 };
    json.enter_object()?;
    while let Some(key) = json.next_key()? {
        match key {
            b"line" => ticks.line = read_line(json)?,
            b"ticks" => ticks.ticks = read_count(json)?.try_into().unwrap_or(u32::MAX),
            _ => json.skip()?,
        }
    }
    Ok(ticks)
}

fn read_call_frame(json: &mut Reader) -> json::Result<Function> {
    let mut function = Function::default();
    json.enter_object()?;
    while let Some(key) = json.next_key()? {
        match key {
            b"functionName" => function.name = json.scalar()?.bytes().into(),
            b"url" => function.url = json.scalar()?.bytes().into(),
            // Here lines count from 0.
            b"lineNumber" => {
                let line = json.scalar()?.whole().and_then(|line| u32::try_from(line).ok());
                function.line = line.map_or(0, |line| line.saturating_add(1));
            }
            _ => json.skip()?,
        }
    }
    Ok(function)
}

/// Reading.
impl Tree {
    fn push(&mut self, node: Node) -> u32 {
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    /// The position of the node whose id comes next.
    pub fn read_id(&mut self, json: &mut Reader) -> json::Result<u32> {
        let Some(id) = json.scalar()?.whole() else { return Err(json.error(Cause::Shape)) };
        Ok(*self.positions.entry(id).or_insert_with(|| {
            self.nodes.push(Node::default());
            self.nodes.len() as u32 - 1
        }))
    }

    pub fn read_head(&mut self, json: &mut Reader) -> json::Result {
        self.is_nested = true;
        self.is_in_head = true;
        self.read_node(json)?;
        self.is_in_head = false;
        Ok(())
    }

    /// Reads a node, and any that are nested in it.
    pub fn read_node(&mut self, json: &mut Reader) -> json::Result {
        json.enter_object()?;
        let mut open = vec![Unfinished::default()];
        while let Some(node) = open.last_mut() {
            if !node.is_in_children {
                if !self.read_member(json, node)? {
                    let position = self.finish(std::mem::take(node));
                    open.pop();
                    if let Some(parent) = open.last_mut() {
                        parent.children.push(position);
                    }
                }
            } else if !json.has_element()? {
                node.is_in_children = false;
            } else if json.kind()? == Kind::Scalar {
                node.children.push(self.read_id(json)?);
            } else if open.len() == MAX_NESTING {
                return Err(json.error(Cause::TooDeep));
            } else {
                json.enter_object()?;
                open.push(Unfinished::default());
            }
        }
        Ok(())
    }

    /// False at the end of the node. The oldest profiles have the members of `callFrame` in the node itself.
    fn read_member(&mut self, json: &mut Reader, open: &mut Unfinished) -> json::Result<bool> {
        let Some(key) = json.next_key()? else { return Ok(false) };
        open.has_function |= matches!(key, b"callFrame" | b"functionName");
        match key {
            b"id" => open.id = Some(self.read_id(json)?),
            b"parent" => open.node.parent = Some(self.read_id(json)?),
            b"callFrame" => open.function = read_call_frame(json)?,
            b"functionName" => open.function.name = json.scalar()?.bytes().into(),
            b"url" => open.function.url = json.scalar()?.bytes().into(),
            b"lineNumber" => open.function.line = read_line(json)?,
            b"hitCount" => open.node.hits = read_count(json)?,
            b"positionTicks" => open.node.lines = Dealer::new(&json.list(read_line_ticks)?),
            b"selfSize" => {
                open.node.size = json.scalar()?.number().unwrap_or(0.0);
                self.has_sizes = true;
            }
            b"children" => match json.kind()? {
                Kind::Array => {
                    json.enter_array()?;
                    open.is_in_children = true;
                }
                _ => json.skip()?,
            },
            _ => json.skip()?,
        }
        Ok(true)
    }

    /// Gives the node's position.
    fn finish(&mut self, open: Unfinished) -> u32 {
        let position = open.id.unwrap_or_else(|| self.push(Node::default()));
        let function = open.has_function.then(|| {
            *self.function_ids.entry(open.function).or_insert_with_key(|function| {
                self.functions.push(function.clone());
                self.functions.len() as u32 - 1
            })
        });
        let known = self.node(position);
        let parent = open.node.parent.or(known.parent);
        *known = Node { function, parent, hits: known.hits.saturating_add(open.node.hits), ..open.node };
        for child in open.children {
            self.node(child).parent = Some(position);
        }
        position
    }
}

impl Function {
    fn frame(&self, line: u32) -> Frame {
        let path = script_path(&String::from_utf8_lossy(&self.url));
        let name = match String::from_utf8_lossy(&self.name) {
            name if name.is_empty() => anonymous_function(&path, self.line),
            name => name.into(),
        };
        let module = rows::add_module(if path.is_empty() { ENGINE } else { &path }, ModuleKind::Jit.name());
        Frame { file: path, line: if line == 0 { self.line } else { line }, ..Frame::named(module, name) }
    }
}

/// Using it.
impl Tree {
    pub fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    pub fn positions(&self) -> Range<u32> {
        0..self.nodes.len() as u32
    }

    pub fn node(&mut self, position: u32) -> &mut Node {
        &mut self.nodes[position as usize]
    }

    /// Whether V8 had nothing to do.
    pub fn is_idle(&self, position: u32) -> bool {
        let function = self.nodes[position as usize].function.map(|function| &self.functions[function as usize]);
        function.is_some_and(|function| function.name == b"(idle)" && function.url.is_empty())
    }

    fn at_line(&mut self, position: u32, line: u32) -> u32 {
        *self.at_lines.entry((position, line)).or_insert_with(|| {
            let Node { function, parent, .. } = self.nodes[position as usize];
            self.nodes.push(Node { function, parent, line, ..Node::default() });
            self.nodes.len() as u32 - 1
        })
    }

    /// The stack of a sample that was taken at `line`, or 0. V8 does not say at which lines the callers were.
    pub fn stack(&mut self, position: u32, line: u32, samples: &mut Samples) -> u32 {
        let position = if line == 0 { position } else { self.at_line(position, line) };
        let Self { nodes, functions, frames, stacks, lacks_nodes, .. } = self;
        let is_root = |node: &Node| {
            node.parent.is_none() && node.function.is_some_and(|own| functions[own as usize].name == b"(root)")
        };
        let caller = |node: usize| nodes[node].parent.map(|parent| parent as usize).filter(|at| !is_root(&nodes[*at]));
        stacks.stack(samples, position as usize, caller, |samples, node| {
            let Node { function, line, .. } = nodes[node];
            *lacks_nodes |= function.is_none();
            *frames.entry((function, line)).or_insert_with(|| {
                let unknown = Function { name: b"[unknown]".into(), ..Function::default() };
                samples.frame(function.map_or(&unknown, |function| &functions[function as usize]).frame(line))
            })
        })
    }
}
