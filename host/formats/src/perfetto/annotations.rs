//! Debug annotations, as typed arguments. Those inside others get keys such as `outer.inner` and `list[2]`.

use super::sequence::State;
use serde_json::Value as Json;
use std::fmt::Write;
use tracehost_model::{Arguments, Value as Argument};
use tracehost_protobuf::{
    Fields,
    perfetto::{debug_annotation, interned_data},
};

const MAX_DEPTH: usize = 8;
/// Nothing is read below a longer key than this, which each argument there would repeat.
const MAX_KEY_LENGTH: usize = 256;

/// Reads the annotations of one event after another.
#[derive(Default)]
pub(super) struct Annotations {
    pub arguments: Arguments,
    /// That of the value being read.
    key: String,
    depth: usize,
    /// How many values lay too deep, or came after too many others.
    pub left_out: u64,
}

/// How a value is reached from the one that holds it.
#[derive(Clone, Copy)]
enum Step<'a> {
    Name(&'a str),
    Index(usize),
}

impl Annotations {
    /// Adds a `DebugAnnotation` that has a name.
    pub fn add(&mut self, annotation: Fields, state: &State) {
        let interned =
            || state.string(interned_data::DEBUG_ANNOTATION_NAMES, annotation.get(debug_annotation::NAME_IID).uint());
        let name = annotation.find_value(debug_annotation::NAME).unwrap_or_else(interned).text();
        self.descend(Step::Name(&name), |this| this.add_value(annotation, state));
    }

    fn descend(&mut self, step: Step, add: impl FnOnce(&mut Self)) {
        if self.depth > MAX_DEPTH || self.key.len() > MAX_KEY_LENGTH || self.arguments.is_full() {
            self.left_out += 1;
            return;
        }
        let outer_length = self.key.len();
        match step {
            Step::Name(name) if self.depth == 0 => self.key.push_str(name),
            Step::Name(name) => self.key.extend([".", name]),
            Step::Index(index) => write!(self.key, "[{index}]").unwrap_or_default(),
        }
        self.depth += 1;
        add(self);
        self.depth -= 1;
        self.key.truncate(outer_length);
    }

    fn push(&mut self, value: Argument) {
        self.arguments.push(&self.key, value);
    }

    fn add_value(&mut self, annotation: Fields, state: &State) {
        let mut index = 0;
        for (number, value) in annotation {
            match number {
                debug_annotation::BOOL_VALUE => self.push(Argument::Bool(value.uint() != 0)),
                debug_annotation::UINT_VALUE => self.push(Argument::Unsigned(value.uint())),
                debug_annotation::INT_VALUE => self.push(Argument::Signed(value.uint().cast_signed())),
                debug_annotation::DOUBLE_VALUE => self.push(Argument::Float(value.double())),
                debug_annotation::POINTER_VALUE => self.push(format!("{:#x}", value.uint()).as_str().into()),
                debug_annotation::STRING_VALUE => self.push(Argument::Text(value.bytes())),
                debug_annotation::STRING_VALUE_IID => {
                    let text = state.string(interned_data::DEBUG_ANNOTATION_STRING_VALUES, value.uint());
                    self.push(Argument::Text(text.bytes()));
                }
                debug_annotation::LEGACY_JSON_VALUE => match serde_json::from_slice(value.bytes()) {
                    Ok(json) => self.add_json(&json),
                    Err(_) => self.push(Argument::Text(value.bytes())),
                },
                debug_annotation::DICT_ENTRIES => self.add(value.fields(), state),
                debug_annotation::ARRAY_VALUES => {
                    self.descend(Step::Index(index), |this| this.add_value(value.fields(), state));
                    index += 1;
                }
                _ => {}
            }
        }
    }

    fn add_json(&mut self, json: &Json) {
        match json {
            Json::Null => {}
            Json::Bool(truth) => self.push(Argument::Bool(*truth)),
            Json::Number(number) => {
                let whole = number.as_i64().map(Argument::Signed).or(number.as_u64().map(Argument::Unsigned));
                self.push(whole.unwrap_or(Argument::Float(number.as_f64().unwrap_or_default())));
            }
            Json::String(text) => self.push(text.as_str().into()),
            Json::Array(elements) if elements.is_empty() => self.push("[]".into()),
            Json::Object(members) if members.is_empty() => self.push("{}".into()),
            Json::Array(elements) => {
                for (index, element) in elements.iter().enumerate() {
                    self.descend(Step::Index(index), |this| this.add_json(element));
                }
            }
            Json::Object(members) => {
                for (name, member) in members {
                    self.descend(Step::Name(name), |this| this.add_json(member));
                }
            }
        }
    }
}
