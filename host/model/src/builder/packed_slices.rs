//! Taking a decoder's batch of slice events apart. It serves `add-packed-slices` of rows.wit.

use super::{
    FlowStep,
    intake::{DecodedPhase, DecodedSliceEvent, Intake, Refusal},
};
use crate::{Arguments, Value};

/// A slice event whose text, arguments and flows are elsewhere in its batch.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "those of `packed-slice` in rows.wit")]
pub struct PackedSlice {
    pub time: i64,
    pub length: u64,
    pub id: u64,
    pub track: u32,
    pub name_length: u32,
    pub argument_count: u32,
    pub flow_count: u32,
    pub phase: u8,
}

/// An argument whose text is elsewhere in its batch.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "those of `packed-argument` in rows.wit")]
pub struct PackedArgument {
    pub value: u64,
    pub key_length: u32,
    pub kind: u8,
}

fn take<'a, T>(rest: &mut &'a [T], count: u64) -> Result<&'a [T], Refusal> {
    usize::try_from(count).ok().and_then(|count| rest.split_off(..count)).ok_or(Refusal::ShortBatch)
}

fn take_text<'a>(rest: &mut &'a str, length: u64) -> Result<&'a str, Refusal> {
    let parts = usize::try_from(length).ok().and_then(|length| rest.split_at_checked(length));
    let (text, after) = parts.ok_or(Refusal::ShortBatch)?;
    *rest = after;
    Ok(text)
}

fn not_a_letter_of(what: &'static str, given: u8, allowed: &[&'static str]) -> Refusal {
    Refusal::NotInSet { what, given: char::from(given).into(), allowed: allowed.into() }
}

impl PackedArgument {
    fn value<'a>(self, text: &mut &'a str) -> Result<Value<'a>, Refusal> {
        Ok(match self.kind {
            b'i' => Value::Signed(self.value.cast_signed()),
            b'u' => Value::Unsigned(self.value),
            b'f' => Value::Float(f64::from_bits(self.value)),
            b'b' => Value::Bool(self.value != 0),
            b's' => take_text(text, self.value)?.into(),
            other => return Err(not_a_letter_of("kind", other, &["i", "u", "f", "b", "s"])),
        })
    }
}

impl PackedSlice {
    fn phase(self) -> Result<DecodedPhase, Refusal> {
        match self.phase.to_ascii_uppercase() {
            b'B' => Ok(DecodedPhase::Begin),
            b'E' => Ok(DecodedPhase::End),
            b'X' => Ok(DecodedPhase::Complete(self.length)),
            _ => Err(not_a_letter_of("phase", self.phase, &["B", "E", "X", "b", "e", "x"])),
        }
    }
}

impl Intake<'_> {
    /// Adds slice events, each of which takes its part of the rest in turn.
    pub fn add_packed_slices(
        &mut self,
        slices: impl Iterator<Item = PackedSlice>,
        mut packed_arguments: impl Iterator<Item = PackedArgument>,
        mut flows: &[FlowStep],
        mut text: &str,
    ) -> Result<(), Refusal> {
        let mut arguments = Arguments::default();
        for slice in slices {
            let name = take_text(&mut text, slice.name_length.into())?;
            arguments.clear();
            for _ in 0..slice.argument_count {
                let argument = packed_arguments.next().ok_or(Refusal::ShortBatch)?;
                let key = take_text(&mut text, argument.key_length.into())?;
                arguments.push(key, argument.value(&mut text)?);
            }
            self.add_slice_event(DecodedSliceEvent {
                track: slice.track,
                id: slice.phase.is_ascii_lowercase().then_some(slice.id),
                time: slice.time,
                phase: slice.phase()?,
                name,
                arguments: &arguments,
                flows: take(&mut flows, slice.flow_count.into())?,
            })?;
        }
        Ok(())
    }
}
