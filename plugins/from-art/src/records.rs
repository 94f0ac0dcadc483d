//! What a file holds, in its own order.

use super::{
    header::{BlockLayout, Encoding, Header},
    input::{Input, Parsed, Stop},
    methods::{self, Method},
    summary::{self, Summary},
};
use tracehost_protobuf::varint;

/// The low bits of a method's id, or of a time, that say what happened.
const ACTION_BITS: u32 = 2;
const ACTION_MASK: u64 = (1 << ACTION_BITS) - 1;
const ENTER: u64 = 0;
const EXIT: u64 = 1;
const UNWIND: u64 = 2;
const BAD_RECORD: &str = "a record is neither an entry nor an exit";
const BAD_PACKET: &str = "a packet is of no known kind";

#[derive(Clone, Copy)]
pub enum Action {
    Enter(u64),
    /// By a return or by an exception. The newest layout does not say of which method.
    Exit(Option<u64>),
}

/// Its times are as the file has them.
#[derive(Clone, Copy)]
pub struct Record {
    pub thread: u32,
    pub action: Action,
    /// The wall clock, or the only clock.
    pub time: u64,
    /// 0 with one clock.
    pub cpu_time: u64,
}

pub trait Visitor {
    fn header(&mut self, _: Header) {}
    fn summary(&mut self, _: &str) {}
    fn thread(&mut self, _id: u32, _name: String) {}
    fn method(&mut self, _id: u64, _: Method) {}
    fn record(&mut self, record: Record) -> Parsed;
}

pub fn read(artifact: usize, assumed: BlockLayout, visitor: &mut impl Visitor) -> Parsed {
    let mut input = Input::new(artifact);
    let mut stated_count = None;
    if input.peek()? == Some(b'*') {
        let text = input.lines_through(summary::END)?;
        stated_count = Summary::parse(text.split("\n*threads").next().unwrap_or_default()).record_count;
        visitor.summary(&text);
    }
    let header = Header::read(&mut input, assumed)?;
    visitor.header(header);
    let mut parser = Parser { input, header, visitor };
    match header.encoding {
        Encoding::Narrow => parser.read_regular::<1>(0, stated_count),
        Encoding::Fixed { is_streaming: false, padding } => parser.read_regular::<2>(padding, stated_count),
        Encoding::Fixed { is_streaming: true, padding } => parser.read_streaming(padding),
        Encoding::Blocks(layout) => parser.read_packets(layout),
    }
}

struct Parser<'a, V> {
    input: Input,
    header: Header,
    visitor: &'a mut V,
}

/// Versions 1 to 3.
impl<V: Visitor> Parser<'_, V> {
    fn read_regular<const THREAD_SIZE: usize>(&mut self, padding: u64, stated_count: Option<u64>) -> Parsed {
        let mut count = 0;
        while self.input.peek()?.is_some() {
            let thread = self.input.number::<THREAD_SIZE>()?;
            if thread == 0 {
                return Err(self.input.damaged("a record is of no thread"));
            }
            self.read_fixed_record(thread as u32, padding)?;
            count += 1;
        }
        if stated_count.is_some_and(|stated| count < stated) { Err(Stop::Cut) } else { Ok(()) }
    }

    /// What is not a record has the thread id 0, and then one of these codes.
    fn read_streaming(&mut self, padding: u64) -> Parsed {
        const METHOD: u64 = 1;
        const THREAD: u64 = 2;
        const SUMMARY: u64 = 3;
        loop {
            let thread = self.input.number::<2>()?;
            if thread != 0 {
                self.read_fixed_record(thread as u32, padding)?;
                continue;
            }
            match self.input.number::<1>()? {
                METHOD => {
                    if let Some((id, method)) = methods::parse_with_id(&self.input.text::<2>()?) {
                        self.visitor.method(id, method);
                    }
                }
                THREAD => self.read_thread::<2>()?,
                SUMMARY => return self.read_summary::<4>(),
                _ => return Err(self.input.damaged(BAD_PACKET)),
            }
        }
    }

    fn read_thread<const ID_SIZE: usize>(&mut self) -> Parsed {
        let id = self.input.number::<ID_SIZE>()?;
        self.visitor.thread(id as u32, self.input.text::<2>()?);
        Ok(())
    }

    fn read_summary<const LENGTH_SIZE: usize>(&mut self) -> Parsed {
        self.visitor.summary(&self.input.text::<LENGTH_SIZE>()?);
        match self.input.peek()? {
            Some(_) => Err(self.input.damaged("more follows the summary that ends a trace")),
            None => Ok(()),
        }
    }

    #[inline]
    fn read_fixed_record(&mut self, thread: u32, padding: u64) -> Parsed {
        let method_and_action = self.input.number::<4>()?;
        let cpu_time = if self.header.has_two_clocks { self.input.number::<4>()? } else { 0 };
        let time = self.input.number::<4>()?;
        let action = action_with_method(method_and_action).ok_or_else(|| self.input.damaged(BAD_RECORD))?;
        if padding > 0 {
            self.input.bytes(padding)?;
        }
        self.visitor.record(Record { thread, action, time, cpu_time })
    }
}

#[inline]
fn action_with_method(word: u64) -> Option<Action> {
    match word & ACTION_MASK {
        ENTER => Some(Action::Enter(word)),
        EXIT | UNWIND => Some(Action::Exit(Some(word & !ACTION_MASK))),
        _ => None,
    }
}

/// Versions 4 and 5.
impl<V: Visitor> Parser<'_, V> {
    fn read_packets(&mut self, layout: BlockLayout) -> Parsed {
        const THREAD: u64 = 0;
        const METHOD: u64 = 1;
        const BLOCK: u64 = 2;
        const SUMMARY: u64 = 3;
        loop {
            match self.input.number::<1>()? {
                THREAD => self.read_thread::<4>()?,
                METHOD => self.read_method(layout)?,
                BLOCK => self.read_block(layout)?,
                SUMMARY => return self.read_summary::<2>(),
                _ => return Err(self.input.damaged(BAD_PACKET)),
            }
        }
    }

    fn read_method(&mut self, layout: BlockLayout) -> Parsed {
        let id = match layout {
            BlockLayout::Numbered => self.input.number::<4>()? << ACTION_BITS,
            BlockLayout::MethodFirst | BlockLayout::TimeFirst => self.input.number::<8>()?,
        };
        let method = methods::parse(&self.input.text::<2>()?);
        self.visitor.method(id, method.ok_or_else(|| self.input.damaged("a method has no name"))?);
        Ok(())
    }

    /// One thread's records. Their stated number is not used, since ART has at times counted on from the block before.
    fn read_block(&mut self, layout: BlockLayout) -> Parsed {
        let thread = self.input.number::<4>()? as u32;
        let mut block = Block { layout, has_two_clocks: self.header.has_two_clocks, method: 0, time: 0, cpu_time: 0 };
        let size = if layout == BlockLayout::Numbered {
            block.method = self.input.number::<4>()?;
            block.cpu_time = if block.has_two_clocks { self.input.number::<4>()? } else { 0 };
            block.time = self.input.number::<4>()?;
            let action = action_with_method(block.method).ok_or_else(|| self.input.damaged(BAD_RECORD))?;
            self.visitor.record(block.record(thread, action))?;
            self.input.number::<2>()?;
            self.input.number::<2>()?
        } else {
            self.input.number::<3>()?;
            self.input.number::<4>()?
        };
        let bytes = self.input.up_to(size)?;
        let is_cut = (bytes.len() as u64) < size;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let offset = self.input.offset - rest.len() as u64;
            match block.advance(&mut rest) {
                Some(action) => self.visitor.record(block.record(thread, action))?,
                None if is_cut => break,
                None => return Err(Stop::Damaged { offset, cause: BAD_RECORD }),
            }
        }
        if is_cut { Err(Stop::Cut) } else { Ok(()) }
    }
}

/// The values that the next record of a block is relative to.
struct Block {
    layout: BlockLayout,
    has_two_clocks: bool,
    method: u64,
    time: u64,
    cpu_time: u64,
}

impl Block {
    /// Reads one record.
    #[inline]
    fn advance(&mut self, bytes: &mut &[u8]) -> Option<Action> {
        if self.layout == BlockLayout::TimeFirst {
            return self.advance_time_first(bytes);
        }
        let method = self.method.wrapping_add_signed(signed_leb128(bytes)?);
        if self.layout == BlockLayout::MethodFirst {
            self.method = method;
        }
        self.time = self.time.wrapping_add(varint(bytes)?);
        self.advance_cpu_time(bytes)?;
        // Numbered methods are all relative to the block's first, and their differences were taken in 32 bits.
        action_with_method(if self.layout == BlockLayout::Numbered { method & u64::from(u32::MAX) } else { method })
    }

    fn advance_time_first(&mut self, bytes: &mut &[u8]) -> Option<Action> {
        self.time = self.time.wrapping_add_signed(signed_leb128(bytes)?);
        self.advance_cpu_time(bytes)?;
        match self.time & ACTION_MASK {
            ENTER => {
                self.method = self.method.wrapping_add_signed(signed_leb128(bytes)?);
                Some(Action::Enter(self.method))
            }
            EXIT | UNWIND => Some(Action::Exit(None)),
            _ => None,
        }
    }

    fn advance_cpu_time(&mut self, bytes: &mut &[u8]) -> Option<()> {
        if self.has_two_clocks {
            self.cpu_time = self.cpu_time.wrapping_add(varint(bytes)?);
        }
        Some(())
    }

    fn record(&self, thread: u32, action: Action) -> Record {
        let time = if self.layout == BlockLayout::TimeFirst { self.time >> ACTION_BITS } else { self.time };
        Record { thread, action, time, cpu_time: self.cpu_time }
    }
}

#[inline]
fn signed_leb128(bytes: &mut &[u8]) -> Option<i64> {
    let before = bytes.len();
    let value = varint(bytes)?.cast_signed();
    let unused_bits = u64::BITS.saturating_sub(7 * (before - bytes.len()) as u32);
    Some(value << unused_bits >> unused_bits)
}
