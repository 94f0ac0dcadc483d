//! JSON of any size, a value at a time. A manifest's `json-keys` claims such a file for a decoder.
//!
//! ```
//! use tracehost_sdk::{Decoder, Result, harness::Harness, json, rows::{self, Phase, SliceEvent, Timeline}};
//!
//! /// Reads `{"steps": [{"name": "link", "ms": 2.5}, ...]}`.
//! struct Steps;
//!
//! impl Decoder for Steps {
//!     fn decode() -> Result {
//!         let track = rows::add_thread_track(rows::add_thread(1, 1, "build"));
//!         let mut timeline = Timeline::default();
//!         let mut time = 0;
//!         let mut file = json::open(0);
//!         file.enter_object()?;
//!         while let Some(key) = file.next_key()? {
//!             if key != b"steps" {
//!                 file.skip()?;
//!                 continue;
//!             }
//!             file.for_each(|file| {
//!                 let step = file.value()?;
//!                 let length = (step["ms"].number().unwrap_or(0.0) * 1e6) as u64;
//!                 let name = step["name"].text().unwrap_or("");
//!                 timeline.slice(SliceEvent::new(track, time, Phase::Complete(length), name));
//!                 time = time.saturating_add_unsigned(length);
//!                 Ok(())
//!             })?;
//!         }
//!         timeline.finish()
//!     }
//! }
//!
//! let seen = Harness::default().artifact("in", r#"{"steps": [{"name": "link", "ms": 2.5}]}"#).decode::<Steps>();
//! assert_eq!(seen.paired_slices[0].end, 2_500_000);
//! ```

use crate::{
    artifacts,
    rows::{self, Arguments},
};
use std::io;
pub use tracehost_json::{Cause, Error, Kind, Reader, Result, Scalar, Value};

/// How deep an [`ArgumentReader`] goes.
const MAX_ARGUMENT_DEPTH: usize = 8;
/// Nor does it go below a longer key than this, which each argument there would repeat.
const MAX_KEY_LENGTH: usize = 256;
/// How many arguments one slice gets, and how much JSON they are made of.
const MAX_ARGUMENTS: usize = 64 << 10;
const MAX_ARGUMENT_BYTES: u64 = 16 << 20;

/// A reader of the artifact at this position in [`artifacts::all`].
pub fn open(artifact: usize) -> Reader<'static> {
    Reader::new(move |offset| artifacts::read(artifact as u32, offset, artifacts::BLOCK).map_err(io::Error::other))
}

/// Warns that the file was read only up to an error.
pub fn warn_of_rest(error: &Error) {
    rows::warn(&format!("{error}; the rest was not read"));
}

/// Warns if the file goes on after the one value that its format has.
pub fn warn_of_more(json: &mut Reader) -> Result {
    if json.has_more()? {
        rows::warn("there is more after the end of its JSON, which was not read");
    }
    Ok(())
}

/// Reads objects as typed arguments. Members inside others get keys such as `outer.inner` and `list[2]`, as in
/// Perfetto. A null gives none. An empty list or object stays JSON, and `NaN` is text.
#[derive(Default)]
pub struct ArgumentReader {
    /// Those of the last object.
    pub arguments: Arguments,
    /// That of the next value.
    key: String,
    /// The offset from which values are left out.
    limit: u64,
}

/// None for a null.
#[inline]
fn argument_value(scalar: Scalar<'_>) -> Option<rows::Value<'_>> {
    let as_text = || rows::Value::Text(scalar.text());
    Some(match scalar {
        Scalar::Null | Scalar::Other => return None,
        Scalar::Bool(truth) => rows::Value::Boolean(truth),
        Scalar::Text(_) => as_text(),
        Scalar::Number(_) => match scalar.integer() {
            Some(whole) => rows::Value::Signed(whole),
            None => match scalar.text().parse() {
                Ok(large) => rows::Value::Unsigned(large),
                Err(_) => scalar.number().map_or_else(as_text, rows::Value::Float),
            },
        },
    })
}

impl ArgumentReader {
    /// Reads the object that comes next.
    pub fn read(&mut self, json: &mut Reader) -> Result {
        self.arguments.clear();
        self.key.clear();
        self.limit = json.offset() + MAX_ARGUMENT_BYTES;
        self.members(json, 0).map(drop)
    }

    /// Says whether there were any.
    fn members(&mut self, json: &mut Reader, depth: usize) -> Result<bool> {
        let length = self.key.len();
        let mut has_any = false;
        json.enter_object()?;
        while let Some(name) = json.next_key()? {
            if depth > 0 {
                self.key.push('.');
            }
            self.key += &Scalar::Text(name).text();
            self.value(json, depth + 1)?;
            self.key.truncate(length);
            has_any = true;
        }
        Ok(has_any)
    }

    /// Says whether there were any.
    fn elements(&mut self, json: &mut Reader, depth: usize) -> Result<bool> {
        let length = self.key.len();
        let mut count = 0u32;
        json.enter_array()?;
        while json.has_element()? {
            self.key.push('[');
            self.key.push_str(itoa::Buffer::new().format(count));
            self.key.push(']');
            self.value(json, depth + 1)?;
            self.key.truncate(length);
            count = count.saturating_add(1);
        }
        Ok(count > 0)
    }

    fn value(&mut self, json: &mut Reader, depth: usize) -> Result {
        if self.arguments.count() == MAX_ARGUMENTS || json.offset() > self.limit {
            return json.skip();
        }
        let goes_deeper = depth <= MAX_ARGUMENT_DEPTH && self.key.len() <= MAX_KEY_LENGTH;
        let value = match json.kind()? {
            Kind::Scalar => argument_value(json.scalar()?),
            _ if !goes_deeper => Some(rows::Value::Text(String::from_utf8_lossy(&json.raw()?).into_owned().into())),
            Kind::Object => (!self.members(json, depth)?).then_some(rows::Value::Text("{}".into())),
            Kind::Array => (!self.elements(json, depth)?).then_some(rows::Value::Text("[]".into())),
        };
        if let Some(value) = value {
            self.arguments.push(&self.key, value);
        }
        Ok(())
    }
}
