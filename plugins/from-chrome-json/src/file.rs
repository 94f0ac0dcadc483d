//! Finding the events of a file: in an array that may have no end, in an object, or one on each line.

use super::{
    event::{Event, Member},
    trace::Trace,
};
use tracehost_sdk::{
    Error,
    json::{self, Cause, Kind, Reader},
    rows,
};

/// Why a walk stopped.
enum Stop {
    Json(json::Error),
    /// The host took no more.
    Refused(Error),
}

impl From<json::Error> for Stop {
    fn from(error: json::Error) -> Self {
        Self::Json(error)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

type Result<T = ()> = std::result::Result<T, Stop>;

/// What a list holds.
#[derive(Clone, Copy)]
enum Entries {
    Events,
    Samples,
}

impl Entries {
    /// What each has, and the objects inside it have not.
    fn telling_member(self) -> Member {
        match self {
            Self::Events => Member::Phase,
            Self::Samples => Member::Stack,
        }
    }
}

pub struct File<'a, 'b> {
    json: Reader<'static>,
    trace: &'a mut Trace<'b>,
    event: Event,
    /// The offset of the first place that is damaged.
    first_damage: Option<u64>,
    /// What lies before this offset has been taken, or has been searched for an entry.
    done_until: u64,
}

impl<'a, 'b> File<'a, 'b> {
    pub fn new(json: Reader<'static>, trace: &'a mut Trace<'b>) -> Self {
        Self { json, trace, event: Event::default(), first_damage: None, done_until: 0 }
    }

    fn add(&mut self, entries: Entries) -> Result {
        self.done_until = self.done_until.max(self.json.offset());
        match entries {
            Entries::Events => Ok(self.trace.add(&self.event, &mut self.json)?),
            Entries::Samples => Ok(self.trace.add_sample(&self.event, &mut self.json)?),
        }
    }

    /// Goes on from the first whole entry after one that began at `start` and is damaged. Any other error is final.
    fn recover(&mut self, stop: Stop, start: u64, entries: Entries) -> Result {
        let offset = match stop {
            Stop::Json(json::Error { cause: Cause::Syntax, offset }) => offset,
            other => return Err(other),
        };
        self.first_damage.get_or_insert(offset);
        // A lost quote or bracket is noticed only within the next entry. No stretch is gone over more than twice.
        self.json.seek(self.done_until.max(start + 1));
        self.done_until = self.done_until.max(offset);
        while self.json.seek_object()? {
            match self.event.read(&mut self.json) {
                Ok(()) if self.event[entries.telling_member()].is_set() => return self.add(entries),
                Err(error) if error.cause != Cause::Syntax => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn entry(&mut self, entries: Entries) -> Result {
        if self.json.kind()? == Kind::Object {
            self.event.read(&mut self.json)?;
            return self.add(entries);
        }
        self.json.skip()?;
        self.trace.skip_foreign("entries that are no events");
        Ok(())
    }

    /// Reads an array's entries until the array or the file ends. Says whether the array did.
    fn array(&mut self, entries: Entries) -> Result<bool> {
        // Another array begins in this one where a program has added to a file that it left open.
        let mut depth = 0u64;
        let mut start = 0;
        let mut follows_scalar = false;
        while self.json.has_more()? {
            // A stray quote makes a string of an entry's first bytes, so the way on from damage is from that string.
            if !follows_scalar {
                start = self.json.offset();
            }
            let kind = self.json.kind()?;
            follows_scalar = kind == Kind::Scalar;
            if kind == Kind::Array {
                self.json.enter_array()?;
                depth += 1;
            } else if !self.json.has_element()? {
                depth -= 1;
            } else if let Err(stop) = self.entry(entries) {
                self.recover(stop, start, entries)?;
            }
            if depth == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn member_array(&mut self, entries: Entries) -> Result {
        if self.json.kind()? != Kind::Array {
            self.json.skip()?;
        } else if !self.array(entries)? {
            return Err(self.json.error(Cause::End).into());
        }
        Ok(())
    }

    /// Reads an object that lies in no other: the one that holds the events, or an event of JSON Lines.
    fn outer_object(&mut self) -> Result {
        let mut holds_lists = false;
        self.event.clear();
        self.json.enter_object()?;
        while let Some(key) = self.json.next_key()? {
            holds_lists |= matches!(key, b"traceEvents" | b"samples" | b"stackFrames");
            match key {
                b"traceEvents" => self.member_array(Entries::Events)?,
                b"samples" => self.member_array(Entries::Samples)?,
                b"stackFrames" => self.trace.stacks.read_frames(&mut self.json)?,
                b"systemTraceEvents" => {
                    if !self.json.scalar()?.bytes().is_empty() {
                        self.trace.skip("embedded kernel traces");
                    }
                }
                other => self.event.read_member(Member::named(other), &mut self.json)?,
            }
        }
        if holds_lists { Ok(()) } else { self.add(Entries::Events) }
    }

    fn outer_value(&mut self) -> Result {
        match self.json.kind()? {
            // A program that cannot close the array need not.
            Kind::Array => self.array(Entries::Events).map(drop),
            Kind::Object => self.outer_object(),
            Kind::Scalar => Err(self.json.error(Cause::Syntax).into()),
        }
    }

    fn outer_values(&mut self) -> Result {
        while self.json.has_more()? {
            let start = self.json.offset();
            if let Err(stop) = self.outer_value() {
                self.recover(stop, start, Entries::Events)?;
            }
        }
        Ok(())
    }

    pub fn read(mut self) -> tracehost_sdk::Result {
        match self.outer_values() {
            Ok(()) => {}
            Err(Stop::Json(error)) if matches!(error.cause, Cause::Unreadable(_)) => return Err(error.into()),
            Err(Stop::Json(error)) => json::warn_of_rest(&error),
            Err(Stop::Refused(error)) => return Err(error),
        }
        if let Some(offset) = self.first_damage {
            rows::warn(&format!("its JSON is damaged, first at offset {offset}; only whole events were read"));
        }
        Ok(())
    }
}
