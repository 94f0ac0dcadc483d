//! The page's modules, functions and frames. As in `report`, a function is a name in the module of one path.

use crate::columns::Column;
use foldhash::HashMap;
use serde_json::{Value, json};
use std::hash::Hash;
use tracehost_metrics::function_key;
use tracehost_sdk::{
    NONE, code,
    view::{Frame, Module, Stacks},
};

/// Values, each once, in the order in which their keys were first met.
struct Numbered<K, V> {
    indexes: HashMap<K, u32>,
    values: Vec<V>,
}

impl<K: Hash + Eq, V> Numbered<K, V> {
    fn new() -> Self {
        Self { indexes: HashMap::default(), values: Vec::new() }
    }

    fn index(&mut self, key: K, make: impl FnOnce(&K) -> V) -> u32 {
        *self.indexes.entry(key).or_insert_with_key(|key| {
            self.values.push(make(key));
            self.values.len() as u32 - 1
        })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    module: u32,
    has_symbol: bool,
}

pub struct Functions {
    modules: Numbered<String, Module>,
    functions: Numbered<Function, Function>,
    files: Numbered<String, String>,
    /// Whether two sides are compared, whose functions then need names that survive an edit.
    compares: bool,
}

impl Functions {
    pub fn new(compares: bool) -> Self {
        Self { modules: Numbered::new(), functions: Numbered::new(), files: Numbered::new(), compares }
    }

    /// Gives each frame's function, or no id for one that is not among `used`.
    pub fn add(&mut self, stacks: &Stacks, used: &[u32]) -> Vec<u32> {
        let mut of_frame = vec![NONE; stacks.frames.len()];
        for index in used {
            let frame = &stacks.frames[*index as usize];
            let module = stacks.module(frame);
            let module = self.modules.index(module.path.clone(), |_| module.clone());
            let function = Function { name: stacks.label(frame), module, has_symbol: frame.name != NONE };
            of_frame[*index as usize] = self.functions.index(function, Function::clone);
        }
        of_frame
    }

    /// The number of frames, and then each one's function, file, line and address, and whether it was inlined.
    pub fn frame_column(&mut self, stacks: &Stacks, used: &[u32], of_frame: &[u32]) -> Column {
        let mut column = Column::default();
        column.push(used.len() as u64);
        for index in used.iter().map(|index| *index as usize) {
            let Frame { file, line, address, inlined, .. } = stacks.frames[index];
            let file = self.files.index(stacks.string(file).unwrap_or_default().into(), String::clone);
            // The low bits tell apart the instructions of one function.
            column.extend([of_frame[index], file, line, address as u32, inlined.into()].map(u64::from));
        }
        column
    }

    pub fn modules_json(&self) -> Value {
        let describe = |module: &Module| json!({"path": module.path, "name": module.name(), "kind": module.kind});
        self.modules.values.iter().map(describe).collect()
    }

    pub fn files(&self) -> &[String] {
        &self.files.values
    }

    /// Whatever equals a function's name is left out.
    pub fn json(&self) -> Value {
        let names = Vec::from_iter(self.functions.values.iter().map(|function| function.name.clone()));
        let describe = |(function, short): (&Function, String)| {
            let mut object = json!({"name": function.name, "module": function.module});
            if !function.has_symbol {
                object["isUnnamed"] = json!(true);
            } else if short != function.name {
                object["short"] = json!(short);
            }
            if self.compares && function_key(&function.name) != function.name {
                object["key"] = json!(function_key(&function.name));
            }
            object
        };
        self.functions.values.iter().zip(code::short_names(&names)).map(describe).collect()
    }
}
