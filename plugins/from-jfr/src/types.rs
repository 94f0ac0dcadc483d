//! A chunk's metadata: the fields of each type of event and of constant.

use super::cursor::Cursor;
use foldhash::HashMap;

/// How deep the metadata's elements nest, and values inside other values. The JDK needs 4.
const MAX_NESTING: usize = 16;
const MAX_FIELDS: usize = 1024;

/// How a value is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Number,
    Bytes(u8),
    Text,
    /// The key of a constant.
    Key,
    /// So many fields, each a number or a key. Most of a chunk is stack frames, which are.
    Numbers(u16),
    /// The fields of the type at this index.
    Fields(usize),
    /// The metadata does not say, so nothing after it can be read.
    Unknown,
}

pub struct Field {
    pub name: String,
    pub type_id: u64,
    pub encoding: Encoding,
    pub is_array: bool,
}

pub struct Type {
    pub id: u64,
    pub name: String,
    pub fields: Vec<Field>,
}

impl Type {
    pub fn position(&self, field: &str) -> Option<usize> {
        self.fields.iter().position(|known| known.name == field)
    }

    /// How many fields it has, if it has some and each is one number.
    fn number_count(&self) -> Option<u16> {
        let is_number = |field: &Field| !field.is_array && matches!(field.encoding, Encoding::Number | Encoding::Key);
        (!self.fields.is_empty() && self.fields.iter().all(is_number)).then_some(self.fields.len() as u16)
    }
}

#[derive(Default)]
pub struct Types {
    all: Vec<Type>,
    indexes: HashMap<u64, usize>,
    by_name: HashMap<String, usize>,
}

/// The metadata is a tree of elements, like XML, with all of its strings in one table.
struct Parser<'a> {
    cursor: Cursor<'a>,
    strings: &'a [String],
    types: Vec<Type>,
}

/// The attributes that matter, of a `class` or a `field`.
#[derive(Default)]
struct Attributes<'a> {
    name: &'a str,
    id: Option<u64>,
    class: Option<u64>,
    is_constant: bool,
    is_array: bool,
}

impl<'a> Parser<'a> {
    fn string(&mut self) -> Option<&'a str> {
        /// No name, key or number is longer. A string may be used any number of times.
        const MAX_LENGTH: usize = 1024;
        let string = self.strings.get(usize::try_from(self.cursor.number()?).ok()?)?;
        Some(&string[..string.floor_char_boundary(MAX_LENGTH)])
    }

    fn attributes(&mut self) -> Option<Attributes<'a>> {
        let mut attributes = Attributes::default();
        for _ in 0..self.cursor.number()? {
            let key = self.string()?;
            let value = self.string()?;
            match key {
                "name" => attributes.name = value,
                "id" => attributes.id = value.parse().ok(),
                "class" => attributes.class = value.parse().ok(),
                "constantPool" => attributes.is_constant = value == "true",
                "dimension" => attributes.is_array = value != "0",
                _ => {}
            }
        }
        Some(attributes)
    }

    fn element(&mut self, depth: usize) -> Option<()> {
        if depth >= MAX_NESTING {
            return None;
        }
        let tag = self.string()?;
        let Attributes { name, id, class, is_constant, is_array } = self.attributes()?;
        if tag == "class" {
            self.types.push(Type { id: id?, name: name.into(), fields: Vec::new() });
        } else if tag == "field" {
            let owner = self.types.last_mut().filter(|owner| owner.fields.len() < MAX_FIELDS)?;
            let encoding = if is_constant { Encoding::Key } else { Encoding::Unknown };
            owner.fields.push(Field { name: name.into(), type_id: class?, encoding, is_array });
        }
        (0..self.cursor.number()?).try_for_each(|_| self.element(depth + 1))
    }
}

impl Types {
    /// From the body of a metadata event.
    pub fn parse(mut cursor: Cursor) -> Option<Self> {
        // Its time, duration and serial number.
        cursor.skip_numbers(3)?;
        let mut strings = Vec::new();
        for _ in 0..cursor.number()? {
            strings.push(cursor.text()?.decode().unwrap_or_default());
        }
        let mut parser = Parser { cursor, strings: &strings, types: Vec::new() };
        parser.element(0)?;
        let indexes = parser.types.iter().enumerate().map(|(index, known)| (known.id, index)).collect();
        let by_name = parser.types.iter().enumerate().map(|(index, known)| (known.name.clone(), index)).collect();
        let mut types = Self { all: parser.types, indexes, by_name };
        types.resolve_encodings();
        Some(types)
    }

    /// A field may come before its type, so this is done last.
    fn resolve_encodings(&mut self) {
        let encodings: HashMap<u64, Encoding> = self.all.iter().map(|own| (own.id, self.encoding(own.id))).collect();
        for field in self.all.iter_mut().flat_map(|own| &mut own.fields) {
            if field.encoding != Encoding::Key {
                field.encoding = encodings.get(&field.type_id).copied().unwrap_or(Encoding::Unknown);
            }
        }
        let flat: HashMap<u64, u16> = self.all.iter().filter_map(|own| Some((own.id, own.number_count()?))).collect();
        for field in self.all.iter_mut().flat_map(|own| &mut own.fields) {
            if let (Encoding::Fields(_), Some(count)) = (field.encoding, flat.get(&field.type_id)) {
                field.encoding = Encoding::Numbers(*count);
            }
        }
    }

    pub fn get(&self, id: u64) -> Option<&Type> {
        Some(&self.all[*self.indexes.get(&id)?])
    }

    pub fn named(&self, name: &str) -> Option<&Type> {
        Some(&self.all[*self.by_name.get(name)?])
    }

    /// Any value that can be read takes at least one byte, so no count in a file can outlast the file.
    pub fn encoding(&self, id: u64) -> Encoding {
        let Some(&index) = self.indexes.get(&id) else { return Encoding::Unknown };
        match self.all[index].name.as_str() {
            "char" | "short" | "int" | "long" => Encoding::Number,
            "boolean" | "byte" => Encoding::Bytes(1),
            "float" => Encoding::Bytes(4),
            "double" => Encoding::Bytes(8),
            "java.lang.String" => Encoding::Text,
            _ if self.all[index].fields.is_empty() => Encoding::Unknown,
            _ => Encoding::Fields(index),
        }
    }

    /// Reads one value. Gives a whole number, a boolean or a key as a number, and 0 for anything else.
    #[inline]
    pub fn read(&self, encoding: Encoding, cursor: &mut Cursor, depth: usize) -> Option<u64> {
        match encoding {
            Encoding::Number | Encoding::Key => cursor.number(),
            Encoding::Bytes(1) => cursor.byte().map(u64::from),
            Encoding::Bytes(length) => cursor.bytes(length.into()).map(|_| 0),
            Encoding::Text => cursor.text().map(|_| 0),
            Encoding::Numbers(count) => cursor.skip_numbers(count.into()).map(|()| 0),
            Encoding::Fields(index) => self.skip_fields(&self.all[index].fields, cursor, depth + 1).map(|()| 0),
            Encoding::Unknown => None,
        }
    }

    /// The same for a field, which may be an array.
    #[inline(always)]
    fn read_field(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Option<u64> {
        match field.encoding {
            _ if field.is_array => self.skip_array(field.encoding, cursor, depth).map(|()| 0),
            Encoding::Number | Encoding::Key => cursor.number(),
            encoding => self.read(encoding, cursor, depth),
        }
    }

    fn skip_array(&self, encoding: Encoding, cursor: &mut Cursor, depth: usize) -> Option<()> {
        let length = cursor.number()?;
        match encoding {
            Encoding::Numbers(count) => cursor.skip_numbers(length.checked_mul(count.into())?),
            _ => (0..length).try_for_each(|_| self.read(encoding, cursor, depth).map(drop)),
        }
    }

    pub fn skip_fields(&self, fields: &[Field], cursor: &mut Cursor, depth: usize) -> Option<()> {
        if depth > MAX_NESTING {
            return None;
        }
        fields.iter().try_for_each(|field| self.read_field(field, cursor, depth).map(drop))
    }

    /// Fills `numbers` with what [`read`](Self::read) gives for each field.
    #[inline]
    pub fn read_numbers(&self, of: &Type, cursor: &mut Cursor, numbers: &mut Vec<u64>) -> Option<()> {
        numbers.clear();
        for field in &of.fields {
            numbers.push(self.read_field(field, cursor, 0)?);
        }
        Some(())
    }
}
