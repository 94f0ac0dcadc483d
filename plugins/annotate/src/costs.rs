//! The cost of functions, and of their lines and instructions.

use foldhash::HashMap;
use std::collections::BTreeMap;
use tracehost_sdk::{
    listing,
    view::{Frame, Row, Stacks, Sum},
};

#[derive(Default, Clone, Copy)]
pub struct Cost {
    pub own: Sum,
    pub total: Sum,
    /// The row that was added last, so that recursion counts once.
    last: Option<usize>,
}

impl Cost {
    fn charge(&mut self, number: usize, row: &Row, is_own: bool) {
        if is_own {
            self.own.add(row.sum());
        }
        if self.last.replace(number) != Some(number) {
            self.total.add(row.sum());
        }
    }
}

/// A function of one binary.
pub struct Function<'a> {
    pub name: String,
    pub frames: Vec<&'a Frame>,
    pub cost: Cost,
    /// By file and line.
    pub lines: BTreeMap<(&'a str, u32), Cost>,
    /// By an address within the instruction. Its own cost includes that of what was inlined there.
    addresses: BTreeMap<u64, Cost>,
    /// The cost of what it calls, by that function's name. Only one without lines gets these.
    pub callees: BTreeMap<String, Cost>,
}

impl Function<'_> {
    pub fn has_lines(&self) -> bool {
        self.frames.iter().any(|frame| frame.line > 0)
    }

    /// Whether the recording says where its code is. One of names alone does not.
    pub fn has_addresses(&self) -> bool {
        self.frames.iter().any(|frame| frame.address > 0)
    }

    /// Whether the recording has its address, or a file that may be found.
    pub fn has_place(&self, stacks: &Stacks) -> bool {
        let mut files = self.frames.iter().filter_map(|frame| stacks.string(frame.file));
        self.has_addresses() || files.any(|file| !listing::is_built_in(file))
    }

    pub fn instruction_cost(&self, address: u64, size: u32) -> Cost {
        let mut sum = Cost::default();
        for (_, cost) in self.addresses.range(address..address.saturating_add(size.into())) {
            sum.own.add(cost.own);
            sum.total.add(cost.total);
        }
        sum
    }
}

/// Every function that `rows` hit. Only those that are `wanted` get the costs of their lines and instructions.
pub fn functions<'a>(stacks: &'a Stacks, rows: &[Row], wanted: impl Fn(&Function) -> bool) -> Vec<Function<'a>> {
    let mut functions = Vec::<Function>::new();
    let mut known = HashMap::default();
    let mut of_frame = Vec::new();
    for frame in &stacks.frames {
        let module = stacks.module(frame);
        let index = *known.entry((frame.name, &module.path, &module.build_id)).or_insert(functions.len());
        if index == functions.len() {
            let lines = BTreeMap::new();
            let addresses = BTreeMap::new();
            functions.push(Function {
                name: stacks.label(frame),
                frames: Vec::new(),
                cost: Cost::default(),
                lines,
                addresses,
                callees: BTreeMap::new(),
            });
        }
        functions[index].frames.push(frame);
        of_frame.push(index);
    }
    let is_wanted: Vec<bool> = functions.iter().map(wanted).collect();
    let has_lines: Vec<bool> = functions.iter().map(Function::has_lines).collect();
    let in_kernel = |frame: &Frame| stacks.module(frame).kind == "kernel";
    for (number, row) in rows.iter().enumerate() {
        let mut callee: Option<&Frame> = None;
        let mut inner: Option<&Frame> = None;
        for (depth, index) in stacks.frames_of(row.stack).enumerate() {
            let frame = &stacks.frames[index];
            let function = &mut functions[of_frame[index]];
            function.cost.charge(number, row, depth == 0);
            if is_wanted[of_frame[index]] {
                let line = (stacks.string(frame.file).unwrap_or_default(), frame.line);
                function.lines.entry(line).or_default().charge(number, row, depth == 0);
                // Code that the kernel interrupted has its own address, and not one to return to.
                let is_call = callee.is_some_and(|callee| in_kernel(callee) == in_kernel(frame));
                let address = frame.address.saturating_sub(is_call.into());
                function.addresses.entry(address).or_default().charge(number, row, callee.is_none());
                if let Some(inner) = inner
                    && !has_lines[of_frame[index]]
                {
                    function.callees.entry(stacks.label(inner)).or_default().charge(number, row, false);
                }
            }
            inner = Some(frame);
            if !frame.inlined {
                callee = Some(frame);
            }
        }
    }
    functions.retain(|function| function.cost.total.samples > 0);
    functions
}
