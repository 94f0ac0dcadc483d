//! The file's frames and profiles. Either may come first, so they are held, each distinct stack once.

use foldhash::HashMap;
use tracehost_sdk::json::{Cause, Reader, Result};

#[derive(Default)]
pub struct Frame {
    pub name: String,
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Open,
    Close,
}

pub struct Event {
    pub edge: Edge,
    pub frame: u32,
    pub at: f64,
}

#[derive(Default)]
pub struct Profile {
    /// `sampled` or `evented`.
    pub kind: String,
    pub name: String,
    pub unit: String,
    /// Positions among the file's stacks.
    pub samples: Vec<u32>,
    pub weights: Vec<f64>,
    pub events: Vec<Event>,
}

#[derive(Default)]
pub struct File {
    pub exporter: String,
    pub frames: Vec<Frame>,
    /// The position of each, which is its frames from the outermost on.
    pub stacks: HashMap<Box<[u32]>, u32>,
    pub profiles: Vec<Profile>,
}

#[inline]
fn read_index(json: &mut Reader) -> Result<u32> {
    let index = json.scalar()?.whole().and_then(|index| index.try_into().ok());
    index.ok_or_else(|| json.error(Cause::Shape))
}

#[inline]
fn read_number(json: &mut Reader) -> Result<f64> {
    json.scalar()?.number().ok_or_else(|| json.error(Cause::Shape))
}

fn read_frame(json: &mut Reader) -> Result<Frame> {
    let mut frame = Frame::default();
    json.enter_object()?;
    while let Some(key) = json.next_key()? {
        match key {
            b"name" => frame.name = json.scalar()?.text().into(),
            b"file" => frame.file = json.scalar()?.text().into(),
            b"line" => frame.line = json.scalar()?.whole().and_then(|line| line.try_into().ok()).unwrap_or(0),
            _ => json.skip()?,
        }
    }
    Ok(frame)
}

fn read_event(json: &mut Reader) -> Result<Event> {
    let mut edge = None;
    let mut frame = None;
    let mut at = None;
    json.enter_object()?;
    while let Some(key) = json.next_key()? {
        match key {
            b"type" => match json.scalar()?.bytes() {
                b"O" => edge = Some(Edge::Open),
                b"C" => edge = Some(Edge::Close),
                _ => {}
            },
            b"frame" => frame = Some(read_index(json)?),
            b"at" => at = Some(read_number(json)?),
            _ => json.skip()?,
        }
    }
    match (edge, frame, at) {
        (Some(edge), Some(frame), Some(at)) => Ok(Event { edge, frame, at }),
        _ => Err(json.error(Cause::Shape)),
    }
}

impl File {
    /// What comes before an error is kept.
    pub fn read(&mut self, json: &mut Reader) -> Result {
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                b"exporter" => self.exporter = json.scalar()?.text().into(),
                b"shared" => self.read_shared(json)?,
                b"profiles" => json.for_each(|json| self.read_profile(json))?,
                _ => json.skip()?,
            }
        }
        Ok(())
    }

    fn read_shared(&mut self, json: &mut Reader) -> Result {
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                b"frames" => self.frames = json.list(read_frame)?,
                _ => json.skip()?,
            }
        }
        Ok(())
    }

    fn read_samples(&mut self, json: &mut Reader) -> Result<Vec<u32>> {
        let mut stack = Vec::new();
        json.list(|json| {
            stack.clear();
            json.for_each(|json| read_index(json).map(|frame| stack.push(frame)))?;
            if let Some(known) = self.stacks.get(&stack[..]) {
                return Ok(*known);
            }
            let position = self.stacks.len() as u32;
            self.stacks.insert(stack[..].into(), position);
            Ok(position)
        })
    }

    fn read_profile(&mut self, json: &mut Reader) -> Result {
        let mut profile = Profile::default();
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                b"type" => profile.kind = json.scalar()?.text().into(),
                b"name" => profile.name = json.scalar()?.text().into(),
                b"unit" => profile.unit = json.scalar()?.text().into(),
                b"samples" => profile.samples = self.read_samples(json)?,
                b"weights" => profile.weights = json.list(read_number)?,
                b"events" => profile.events = json.list(read_event)?,
                _ => json.skip()?,
            }
        }
        self.profiles.push(profile);
        Ok(())
    }
}
