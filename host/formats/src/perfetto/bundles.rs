//! Decoding bundles of kernel events. Switches and wake-ups are most of a trace, so they are taken apart here, off the
//! thread that feeds the builder.

use crate::tracepoint::meaning::Task;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{compact_sched, ftrace_bundle, ftrace_event, packet, sched_switch, sched_waking},
    varint,
};

/// Where some bytes are in a [`Block`].
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    start: u32,
    end: u32,
}

/// A [`Task`] whose name is in a [`Block`].
#[derive(Clone, Copy, Default)]
pub(super) struct StoredTask {
    comm: Extent,
    tid: i32,
    priority: i32,
}

#[derive(Clone, Copy)]
pub(super) enum Body {
    /// A message that is this field of `FtraceEvent`.
    Full {
        field: u32,
        message: Extent,
    },
    FullWake {
        field: u32,
        message: Extent,
        woken: StoredTask,
    },
    FullSwitch {
        from: StoredTask,
        state: u32,
        to: StoredTask,
    },
    /// The compact encodings leave out who was running.
    Switch {
        state: u32,
        to: StoredTask,
    },
    Waking {
        target_cpu: u32,
        woken: StoredTask,
    },
    /// Events were lost before this time.
    Gap,
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub time: u64,
    pub cpu: u32,
    /// Who was running, except in the compact encodings.
    pub tid: i32,
    pub flags: u8,
    /// An index into its batch's blocks.
    pub block: u32,
    pub body: Body,
}

impl Event {
    #[inline]
    fn gap(time: u64, cpu: u32) -> Self {
        Self { time, cpu, tid: 0, flags: 0, block: 0, body: Body::Gap }
    }
}

/// A chunk's bytes.
pub(super) struct Block {
    pub bytes: Vec<u8>,
    pub symbols: u32,
}

impl Block {
    #[inline]
    pub fn get(&self, extent: Extent) -> &[u8] {
        &self.bytes[extent.start as usize..extent.end as usize]
    }

    #[inline]
    pub fn task(&self, StoredTask { comm, tid, priority }: StoredTask) -> Task<'_> {
        Task { comm: self.get(comm), tid, priority }
    }

    #[inline]
    fn extent(&self, part: &[u8]) -> Extent {
        // An absent field is an empty slice from elsewhere.
        if part.is_empty() {
            return Extent::default();
        }
        let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        Extent { start: start as u32, end: (start + part.len()) as u32 }
    }
}

pub(super) fn is_of_another_machine(packet: &Fields) -> bool {
    packet.get(packet::MACHINE_ID).uint() != 0
}

pub(super) fn time_of(event: Value) -> u64 {
    event.fields().get(ftrace_event::TIMESTAMP).uint()
}

pub(super) fn compact_start(compact: Value) -> u64 {
    let first = |field| compact.fields().get(field).varints().next().filter(|time| *time != 0).unwrap_or(u64::MAX);
    first(compact_sched::SWITCH_TIMESTAMP).min(first(compact_sched::WAKING_TIMESTAMP))
}

struct Decoder<'a> {
    block: &'a Block,
    events: Vec<Event>,
    damaged: u64,
}

impl Decoder<'_> {
    #[inline]
    fn switch(&self, message: &[u8]) -> Body {
        let mut from = StoredTask::default();
        let mut to = StoredTask::default();
        let mut state = 0;
        for (number, value) in Fields::new(message) {
            match number {
                sched_switch::PREV_COMM => from.comm = self.block.extent(value.bytes()),
                sched_switch::PREV_PID => from.tid = value.int32(),
                sched_switch::PREV_PRIO => from.priority = value.int32(),
                sched_switch::PREV_STATE => state = value.uint() as u32,
                sched_switch::NEXT_COMM => to.comm = self.block.extent(value.bytes()),
                sched_switch::NEXT_PID => to.tid = value.int32(),
                sched_switch::NEXT_PRIO => to.priority = value.int32(),
                _ => {}
            }
        }
        Body::FullSwitch { from, state, to }
    }

    /// The three kinds of wake-up number their fields alike. None: it does not say whom it wakes.
    #[inline]
    fn woken(&self, message: &[u8]) -> Option<StoredTask> {
        let mut task = StoredTask::default();
        let mut tid = None;
        for (number, value) in Fields::new(message) {
            match (number, value) {
                (sched_waking::COMM, _) => task.comm = self.block.extent(value.bytes()),
                (sched_waking::PID, Value::Number(_)) => tid = Some(value.int32()),
                (sched_waking::PRIO, _) => task.priority = value.int32(),
                _ => {}
            }
        }
        Some(StoredTask { tid: tid?, ..task })
    }

    #[inline]
    fn other(&self, number: u64, bytes: &[u8]) -> Body {
        let field = number as u32;
        let message = self.block.extent(bytes);
        if matches!(number, ftrace_event::SCHED_WAKING | ftrace_event::SCHED_WAKEUP | ftrace_event::SCHED_WAKEUP_NEW)
            && let Some(woken) = self.woken(bytes)
        {
            return Body::FullWake { field, message, woken };
        }
        Body::Full { field, message }
    }

    #[inline]
    fn full(&mut self, cpu: u32, fields: Fields) {
        let mut event = Event::gap(0, cpu);
        for (number, value) in fields {
            match (number, value) {
                (ftrace_event::TIMESTAMP, _) => event.time = value.uint(),
                (ftrace_event::PID, _) => event.tid = value.int32(),
                (ftrace_event::COMMON_FLAGS, _) => event.flags = value.uint() as u8,
                (ftrace_event::SCHED_SWITCH, Value::Bytes(message)) => event.body = self.switch(message),
                (_, Value::Bytes(message)) => event.body = self.other(number, message),
                _ => {}
            }
        }
        match event.body {
            Body::Gap => self.damaged += 1,
            _ => self.events.push(event),
        }
    }

    fn compact(&mut self, cpu: u32, fields: Fields) {
        let mut columns = Columns::new(fields, self.block);
        self.compact_events(cpu, &mut columns, compact_sched::SWITCH_TIMESTAMP, Columns::switch);
        self.compact_events(cpu, &mut columns, compact_sched::WAKING_TIMESTAMP, Columns::waking);
    }

    /// Each time is a difference from the one before.
    #[inline]
    fn compact_events<'c>(
        &mut self,
        cpu: u32,
        columns: &mut Columns<'c>,
        times: u64,
        read: impl Fn(&mut Columns<'c>, Event) -> Option<Event>,
    ) {
        let mut time = 0u64;
        while let Some(delta) = columns.next(times) {
            time = time.wrapping_add(delta);
            match read(columns, Event::gap(time, cpu)) {
                Some(event) => self.events.push(event),
                None => self.damaged += 1,
            }
        }
    }

    fn bundle(&mut self, mut fields: Fields) {
        let cpu = fields.get(ftrace_bundle::CPU).uint() as u32;
        let first = self.events.len();
        let mut has_gap = false;
        for (number, value) in &mut fields {
            match number {
                ftrace_bundle::EVENT => self.full(cpu, value.fields()),
                ftrace_bundle::COMPACT_SCHED => self.compact(cpu, value.fields()),
                ftrace_bundle::LOST_EVENTS => has_gap = value.uint() != 0,
                _ => {}
            }
        }
        self.damaged += u64::from(!fields.rest().is_empty());
        if has_gap && let Some(time) = self.events[first..].iter().map(|event| event.time).min() {
            self.events.insert(first, Event::gap(time, cpu));
        }
    }
}

/// A `CompactSched`, whose fields are packed lists.
struct Columns<'a> {
    /// What is left of each, by its number.
    lists: [&'a [u8]; compact_sched::WAKING_COMMON_FLAGS as usize + 1],
    names: Vec<Extent>,
}

impl<'a> Columns<'a> {
    fn new(fields: Fields<'a>, block: &Block) -> Self {
        let mut columns = Self { lists: Default::default(), names: Vec::new() };
        for (number, value) in fields {
            if number == compact_sched::INTERN_TABLE {
                columns.names.push(block.extent(value.bytes()));
            } else if let Some(list) = columns.lists.get_mut(number as usize) {
                *list = value.bytes();
            }
        }
        columns
    }

    #[inline]
    fn next(&mut self, column: u64) -> Option<u64> {
        varint(&mut self.lists[column as usize])
    }

    #[inline]
    fn name(&mut self, column: u64) -> Option<Extent> {
        let index = self.next(column)?;
        self.names.get(index as usize).copied()
    }

    /// The next switch, at the time and on the CPU of `at`.
    #[inline]
    fn switch(&mut self, at: Event) -> Option<Event> {
        let state = self.next(compact_sched::SWITCH_PREV_STATE)? as u32;
        let tid = self.next(compact_sched::SWITCH_NEXT_PID)? as i32;
        let priority = self.next(compact_sched::SWITCH_NEXT_PRIO)? as i32;
        let comm = self.name(compact_sched::SWITCH_NEXT_COMM_INDEX)?;
        Some(Event { body: Body::Switch { state, to: StoredTask { comm, tid, priority } }, ..at })
    }

    #[inline]
    fn waking(&mut self, at: Event) -> Option<Event> {
        let tid = self.next(compact_sched::WAKING_PID)? as i32;
        let target_cpu = self.next(compact_sched::WAKING_TARGET_CPU)? as u32;
        let priority = self.next(compact_sched::WAKING_PRIO)? as i32;
        let flags = self.next(compact_sched::WAKING_COMMON_FLAGS).unwrap_or(0) as u8;
        let comm = self.name(compact_sched::WAKING_COMM_INDEX)?;
        Some(Event { flags, body: Body::Waking { target_cpu, woken: StoredTask { comm, tid, priority } }, ..at })
    }
}

/// A block's events in time order, and how many more could not be decoded.
pub(super) fn decode(block: &Block) -> (Vec<Event>, u64) {
    let mut decoder = Decoder { block, events: Vec::with_capacity(block.bytes.len() / 16), damaged: 0 };
    for (_, packet) in Fields::new(&block.bytes) {
        if !is_of_another_machine(&packet.fields()) {
            for bundle in packet.fields().every(packet::FTRACE_EVENTS) {
                decoder.bundle(bundle.fields());
            }
        }
    }
    decoder.events.sort_by_key(|event| event.time);
    (decoder.events, decoder.damaged)
}
