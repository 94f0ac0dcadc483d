//! The names of kernel events and of their fields, which a trace has only as numbers.

use tracehost_model::DenseMap;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{descriptor, field_descriptor, field_type, generic_descriptor},
};

const KNOWN: &str = include_str!("events.txt");

pub(super) struct Field {
    pub number: u64,
    pub name: String,
    pub is_signed: bool,
}

pub(super) struct EventType {
    pub name: String,
    pub fields: Vec<Field>,
}

impl EventType {
    /// Whether a field's number stands for one of the trace's kernel symbols.
    pub fn is_symbol(&self, field: &str) -> bool {
        match field {
            "caller" => self.name == "sched_blocked_reason",
            "func" => self.name.starts_with("funcgraph_"),
            "function" => self.name.starts_with("workqueue_") || self.name.starts_with("hrtimer_"),
            _ => false,
        }
    }
}

fn parse(line: &str) -> Option<(u32, EventType)> {
    let mut words = line.split(' ');
    let id = words.next()?.parse().ok()?;
    let name = words.next()?.into();
    let mut fields = Vec::new();
    let mut number = 0;
    for word in words {
        let (given, name) = word.split_once(':').unwrap_or(("", word));
        number = given.parse().unwrap_or(number + 1);
        fields.push(Field { number, name: name.trim_start_matches('-').into(), is_signed: name.starts_with('-') });
    }
    Some((id, EventType { name, fields }))
}

pub(super) struct Schema {
    /// By an event's field number.
    types: DenseMap<EventType>,
}

/// The type of an event that nothing describes.
pub(super) static UNKNOWN: EventType = EventType { name: String::new(), fields: Vec::new() };

impl Default for Schema {
    fn default() -> Self {
        let mut types = DenseMap::default();
        for (field, known) in KNOWN.lines().filter_map(parse) {
            *types.slot(field) = Some(known);
        }
        Self { types }
    }
}

impl Schema {
    #[inline]
    pub fn get(&self, field: u32) -> Option<&EventType> {
        self.types.get(field)
    }

    /// Takes in a trace's own description of an event.
    pub fn add(&mut self, generic: &Fields) {
        let message = generic.get(generic_descriptor::EVENT_DESCRIPTOR).fields();
        let field = |fields: Fields| Field {
            number: fields.get(field_descriptor::NUMBER).uint(),
            name: fields.get(field_descriptor::NAME).text().into(),
            is_signed: matches!(fields.get(field_descriptor::TYPE).uint(), field_type::INT32 | field_type::INT64),
        };
        let Ok(id) = u32::try_from(generic.get(generic_descriptor::FIELD_ID).uint()) else { return };
        self.types.slot(id).get_or_insert_with(|| EventType {
            name: message.get(descriptor::NAME).text().into(),
            fields: message.every(descriptor::FIELD).take(256).map(Value::fields).map(field).collect(),
        });
    }
}
