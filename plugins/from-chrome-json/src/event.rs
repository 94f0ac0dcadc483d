//! One trace event, as it is written.

use std::borrow::Cow;
use tracehost_sdk::json::{self, ArgumentReader, Kind, Reader, Scalar};

/// A member's value as text, since writers disagree on whether ids and times are numbers or strings. Its buffer is
/// used again for each event.
#[derive(Default)]
pub struct Field {
    bytes: Vec<u8>,
    is_set: bool,
}

impl Field {
    #[inline]
    fn read(&mut self, json: &mut Reader) -> json::Result {
        let scalar = json.scalar()?;
        self.is_set = scalar != Scalar::Null;
        self.bytes.clear();
        self.bytes.extend_from_slice(scalar.bytes());
        Ok(())
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.is_set
    }

    /// Empty if it is not set.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        if self.is_set { &self.bytes } else { b"" }
    }

    #[inline]
    pub fn scalar(&self) -> Scalar<'_> {
        Scalar::Text(self.bytes())
    }

    #[inline]
    pub fn text(&self) -> Cow<'_, str> {
        self.scalar().text()
    }
}

/// The members of an event that are read.
#[derive(Clone, Copy)]
pub enum Member {
    Phase,
    Name,
    Category,
    Time,
    Duration,
    Pid,
    Tid,
    Id,
    /// `id2`, which holds an id that is local or global.
    ScopedId,
    Arguments,
    /// `e` if a flow ends in the enclosing slice, and not in the next.
    BindingPoint,
    /// The flow that passes through a slice, and whether it arrives and leaves there.
    BindId,
    FlowIn,
    FlowOut,
    /// A sample's.
    Stack,
    Weight,
    Cpu,
    Other,
}

impl Member {
    #[inline]
    pub fn named(key: &[u8]) -> Self {
        match key {
            b"ph" => Self::Phase,
            b"name" => Self::Name,
            b"cat" => Self::Category,
            b"ts" => Self::Time,
            b"dur" => Self::Duration,
            b"pid" => Self::Pid,
            b"tid" => Self::Tid,
            b"id" => Self::Id,
            b"id2" => Self::ScopedId,
            b"args" => Self::Arguments,
            b"bp" => Self::BindingPoint,
            b"bind_id" => Self::BindId,
            b"flow_in" => Self::FlowIn,
            b"flow_out" => Self::FlowOut,
            b"sf" => Self::Stack,
            b"weight" => Self::Weight,
            b"cpu" => Self::Cpu,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub struct Event {
    fields: [Field; Member::Other as usize],
    /// Whether its id holds only within its process.
    pub has_local_id: bool,
    pub has_members: bool,
    /// Its `args`, as those of a slice.
    pub flattened: ArgumentReader,
    /// Where in the file they are, for an event that turns out to be no slice.
    pub arguments: Option<u64>,
}

impl std::ops::Index<Member> for Event {
    type Output = Field;

    #[inline]
    fn index(&self, member: Member) -> &Field {
        &self.fields[member as usize]
    }
}

impl Event {
    pub fn clear(&mut self) {
        for field in &mut self.fields {
            field.is_set = false;
        }
        self.has_local_id = false;
        self.has_members = false;
        self.flattened.arguments.clear();
        self.arguments = None;
    }

    /// Takes the place of the last one with the object that comes next.
    pub fn read(&mut self, json: &mut Reader) -> json::Result {
        self.clear();
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            self.read_member(Member::named(key), json)?;
        }
        Ok(())
    }

    #[inline]
    pub fn read_member(&mut self, member: Member, json: &mut Reader) -> json::Result {
        self.has_members = true;
        match member {
            Member::Other => json.skip(),
            Member::Arguments if json.kind()? == Kind::Object => {
                self.arguments = Some(json.offset());
                self.flattened.read(json)
            }
            Member::ScopedId if json.kind()? == Kind::Object => self.read_scoped_id(json),
            _ => self.fields[member as usize].read(json),
        }
    }

    fn read_scoped_id(&mut self, json: &mut Reader) -> json::Result {
        json.enter_object()?;
        while let Some(scope) = json.next_key()? {
            if matches!(scope, b"local" | b"global") {
                self.has_local_id = scope == b"local";
                self.fields[Member::ScopedId as usize].read(json)?;
            } else {
                json.skip()?;
            }
        }
        Ok(())
    }

    /// From the format's microseconds.
    #[inline]
    pub fn nanoseconds(&self, member: Member) -> Option<i64> {
        self[member].scalar().scaled(3)
    }

    /// Its `id2`, or else its `id`.
    pub fn id(&self) -> &Field {
        &self[if self[Member::ScopedId].is_set { Member::ScopedId } else { Member::Id }]
    }

    /// Has `read` take its `args`, if it has any. The reader is then where it was.
    #[inline]
    pub fn read_arguments<T: Default>(
        &self,
        json: &mut Reader,
        read: impl FnOnce(&mut Reader) -> json::Result<T>,
    ) -> json::Result<T> {
        let Some(offset) = self.arguments else { return Ok(T::default()) };
        let end = json.offset();
        json.seek(offset);
        let read = read(json);
        json.seek(end);
        read
    }
}
