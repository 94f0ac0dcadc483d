//! A chunk: a header, and then events. Two types of event are special: the metadata, and checkpoints of constants.

use super::{
    cursor::{Cursor, Text},
    types::{Encoding, Field, Type, Types},
};
use foldhash::HashMap;

const MAGIC: &[u8] = b"FLR\0";
const METADATA: u64 = 0;
const CHECKPOINT: u64 = 1;

pub fn starts(head: &[u8]) -> bool {
    matches!(head.strip_prefix(MAGIC), Some([0, 0..=9, 0, ..]))
}

#[derive(Clone, Copy)]
pub struct Header {
    /// With the header itself.
    pub size: u64,
    /// In nanoseconds since 1970.
    start_time: i64,
    start_ticks: i64,
    nanoseconds_per_tick: f64,
    is_finished: bool,
}

impl Header {
    pub const SIZE: usize = 68;

    /// None if it is cut short.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, &'static str> {
        if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
            return Err("no chunk starts there");
        }
        let Some(bytes) = bytes.first_chunk::<{ Self::SIZE }>() else { return Ok(None) };
        let (words, state) = bytes.as_chunks::<8>();
        let word = |index: usize| i64::from_be_bytes(words[index]);
        match u16::from_be_bytes([bytes[4], bytes[5]]) {
            0 => return Err("its format is that of Oracle's JDK 7 and 8, which is not read"),
            1 | 2 => {}
            _ => return Err("its format is newer than version 2"),
        }
        let stated_size = word(1).cast_unsigned();
        let metadata_offset = word(3);
        let ticks_per_second = word(7);
        if ticks_per_second <= 0 || (1..Self::SIZE as u64).contains(&stated_size) {
            return Err("a chunk's header has an impossible size or clock");
        }
        Ok(Some(Self {
            // Until a chunk is first flushed, its header does not tell how far it goes.
            size: if metadata_offset == 0 || stated_size == 0 { u64::MAX } else { stated_size },
            start_time: word(4),
            start_ticks: word(6),
            nanoseconds_per_tick: 1e9 / ticks_per_second as f64,
            is_finished: state[0] == 0 && metadata_offset != 0,
        }))
    }

    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> i64 {
        (ticks.cast_signed() as f64 * self.nanoseconds_per_tick).round() as i64
    }

    #[inline]
    pub fn time(&self, ticks: u64) -> i64 {
        self.start_time.saturating_add(self.nanoseconds(ticks.wrapping_sub(self.start_ticks.cast_unsigned())))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    /// Its writer was still at work on it.
    Unfinished,
    Cut,
    Damaged {
        offset: usize,
        cause: &'static str,
    },
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Where it starts in its chunk.
    pub offset: usize,
    pub type_id: u64,
    pub body: Cursor<'a>,
}

/// A chunk's events, up to the first that is not all there.
pub struct Events<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    #[inline]
    fn next(&mut self) -> Option<Event<'a>> {
        let rest = self.bytes.get(self.offset..)?;
        let size = usize::try_from(Cursor { rest }.number()?).ok()?;
        let mut body = Cursor { rest: rest.get(..size)? };
        body.number()?;
        let event = Event { offset: self.offset, type_id: body.number()?, body };
        self.offset += size;
        Some(event)
    }
}

pub struct Chunk<'a> {
    pub header: Header,
    pub bytes: &'a [u8],
    pub ending: Ending,
    pub types: Types,
    /// How many events there are of each type but the special ones, by its id.
    pub counts: HashMap<u64, u64>,
    /// By type id and key.
    constants: HashMap<(u64, u64), Cursor<'a>>,
    string_type: Option<u64>,
}

impl<'a> Chunk<'a> {
    /// It goes through the events, and not by the header's offsets, so that a cut chunk gives what it has.
    pub fn parse(header: Header, bytes: &'a [u8]) -> Self {
        let mut chunk = Self {
            header,
            bytes,
            ending: Ending::Whole,
            types: Types::default(),
            counts: HashMap::default(),
            constants: HashMap::default(),
            string_type: None,
        };
        let mut metadata = None;
        let mut checkpoints = Vec::new();
        let mut events = chunk.events();
        for event in &mut events {
            match event.type_id {
                METADATA => metadata = Some(event),
                CHECKPOINT => checkpoints.push(event),
                id => *chunk.counts.entry(id).or_default() += 1,
            }
        }
        if !header.is_finished {
            chunk.ending = Ending::Unfinished;
        } else if (bytes.len() as u64) < header.size {
            chunk.ending = Ending::Cut;
        } else if events.offset < bytes.len() {
            chunk.ending = Ending::Damaged { offset: events.offset, cause: "an event has an impossible size" };
        } else if metadata.is_none() {
            chunk.ending = Ending::Damaged { offset: 0, cause: "a chunk has no metadata" };
        }
        if let Some(metadata) = metadata
            && let Err(damage) = chunk.read_types_and_constants(metadata, &checkpoints)
        {
            chunk.ending = damage;
        }
        chunk
    }

    /// Each metadata event has all the types of those before it, so `metadata` is the last.
    fn read_types_and_constants(&mut self, metadata: Event, checkpoints: &[Event<'a>]) -> Result<(), Ending> {
        let damaged = |event: &Event, cause| Ending::Damaged { offset: event.offset, cause };
        self.types = Types::parse(metadata.body).ok_or(damaged(&metadata, "the metadata cannot be read"))?;
        self.string_type = self.types.named("java.lang.String").map(|string| string.id);
        for checkpoint in checkpoints {
            self.read_checkpoint(checkpoint.body).ok_or(damaged(checkpoint, "constants do not fit their types"))?;
        }
        Ok(())
    }

    fn read_checkpoint(&mut self, mut cursor: Cursor<'a>) -> Option<()> {
        // Its time, its duration, the distance to the one before, and why it was written.
        cursor.skip_numbers(3)?;
        cursor.byte()?;
        for _ in 0..cursor.number()? {
            let type_id = cursor.number()?;
            let encoding = self.types.encoding(type_id);
            for _ in 0..cursor.number()? {
                let key = cursor.number()?;
                let value = cursor;
                self.types.read(encoding, &mut cursor, 0)?;
                self.constants.insert((type_id, key), value);
            }
        }
        cursor.rest.is_empty().then_some(())
    }

    pub fn events(&self) -> Events<'a> {
        Events { bytes: self.bytes, offset: Header::SIZE }
    }

    pub fn has_events(&self, name: &str) -> bool {
        self.types.named(name).is_some_and(|known| self.counts.contains_key(&known.id))
    }

    pub fn object(&'a self, type_id: u64, cursor: Cursor<'a>) -> Option<Object<'a>> {
        Some(Object { chunk: self, of: self.types.get(type_id)?, cursor })
    }

    pub fn constant(&'a self, type_id: u64, key: u64) -> Option<Object<'a>> {
        self.object(type_id, *self.constants.get(&(type_id, key))?)
    }

    fn text(&self, mut cursor: Cursor) -> Option<String> {
        match cursor.text()? {
            Text::Constant(key) => self.constants.get(&(self.string_type?, key)).copied()?.text()?.decode(),
            text => text.decode(),
        }
    }
}

/// An event or a constant, whose fields are read by their names. One that is missing or null gives None.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    chunk: &'a Chunk<'a>,
    of: &'a Type,
    cursor: Cursor<'a>,
}

impl<'a> Object<'a> {
    /// A field, and where its value starts.
    pub fn field(&self, name: &str) -> Option<(&'a Field, Cursor<'a>)> {
        let position = self.of.position(name)?;
        let mut cursor = self.cursor;
        self.chunk.types.skip_fields(&self.of.fields[..position], &mut cursor, 0)?;
        Some((&self.of.fields[position], cursor))
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        let (field, mut cursor) = self.field(name)?;
        self.chunk.types.read(field.encoding, &mut cursor, 0)
    }

    pub fn constant(&self, name: &str) -> Option<Self> {
        let (field, mut cursor) = self.field(name).filter(|(field, _)| field.encoding == Encoding::Key)?;
        self.chunk.constant(field.type_id, cursor.number()?)
    }

    /// A field that is a string, or the key of a constant that holds one.
    pub fn text(&self, name: &str) -> Option<String> {
        match self.field(name)? {
            (Field { encoding: Encoding::Text, .. }, cursor) => self.chunk.text(cursor),
            _ => self.constant(name)?.own_text(),
        }
    }

    /// That of a string, or of a symbol, a frame's type or a thread's state, each of which only wraps one.
    pub fn own_text(&self) -> Option<String> {
        let is_text = matches!(self.of.fields[..], [Field { encoding: Encoding::Text, .. }]);
        if is_text || Some(self.of.id) == self.chunk.string_type { self.chunk.text(self.cursor) } else { None }
    }
}
