//! One program that is being recorded: its records become changes to its ledger.

use super::{
    code::Code,
    connection::Block,
    ledger::{Held, Ledger, Sampled, Tick},
    mappings::{self, Mappings},
    programs::Programs,
    stacks::Stacks,
    stream::{Body, Stream},
};
use crate::{
    heap_stream::{self, Blind, End, Machine},
    linux::{binaries::Binaries, elf, procfs, sys},
};
use alloc::{boxed::Box, format, vec::Vec};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use hashbrown::{HashMap, HashSet};
use rustix::{fd::OwnedFd, thread::futex};
use tracehost_ring::{
    RingReader, fact,
    record::{self, Allocation, Ending},
};

const MAX_ARGUMENT_BYTES: usize = 4096;
/// How many records are read before the writers get their room, and other processes their turn.
pub const BATCH: usize = 4096;

/// What all processes share.
pub struct Context {
    pub stream: Stream,
    pub tick: Tick,
    pub binaries: Binaries,
    pub programs: Programs,
}

/// Room for one record.
pub type Buffer = Box<[u64; 1 << 16]>;

/// A thread is most often named just after it starts, so its name is read again ever more seldom.
struct Thread {
    name: Vec<u8>,
    first_seen: u64,
    next_reading: u64,
}

pub struct Process {
    pub number: u64,
    pub pid: i32,
    pub name: Vec<u8>,
    pub block: Block,
    reader: RingReader,
    /// Its /proc/PID/statm, which no later process of the same pid answers for.
    sizes: Option<OwnedFd>,
    resident: u64,
    cpu_time: u64,
    code: Code,
    /// Whether the code has been looked at for the batch that is being read.
    is_code_checked: bool,
    stacks: Stacks,
    ledger: Ledger,
    blocks: HashMap<u64, Held>,
    mappings: Mappings,
    /// The old addresses of recorded mappings that are being moved.
    moving: HashSet<u64>,
    threads: HashMap<u32, Thread>,
    last_tid: u32,
    unreadable: u64,
}

fn name_in(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0).collect()
}

impl Process {
    pub fn new(number: u64, pid: i32, block: Block, context: &mut Context) -> Self {
        let facts = block.facts.load(Relaxed);
        let machine = match facts & (fact::X86_64 | fact::AARCH64) {
            fact::X86_64 => Machine::X86_64,
            fact::AARCH64 => Machine::Aarch64,
            _ => Machine::Arm,
        };
        let name = procfs::thread_name(pid, pid).unwrap_or_default();
        let mut arguments = procfs::read_start(&format!("/proc/{pid}/cmdline"), MAX_ARGUMENT_BYTES).unwrap_or_default();
        arguments.truncate(MAX_ARGUMENT_BYTES);
        let mut body = Body::default();
        body.number(pid as u64).number(sys::now()).number(machine as u64).bytes(&name).bytes(&arguments);
        context.stream.write_for(number, heap_stream::PROCESS, &mut body);
        if facts & (fact::OWN_MALLOC | fact::FORKED) == fact::OWN_MALLOC {
            context.stream.write(heap_stream::UNSEEN, body.number(Blind::OwnMalloc as u64).bytes(&name));
        }
        let mut process = Self {
            number,
            pid,
            name,
            block,
            reader: RingReader::default(),
            sizes: procfs::open(&format!("/proc/{pid}/statm")).ok(),
            resident: 0,
            cpu_time: procfs::cpu_time(pid).unwrap_or(0),
            code: Code::default(),
            is_code_checked: false,
            stacks: Stacks::new(number, machine),
            ledger: Ledger::default(),
            blocks: HashMap::new(),
            mappings: Mappings::default(),
            moving: HashSet::new(),
            threads: HashMap::new(),
            last_tid: 0,
            unreadable: 0,
        };
        process.list_code(context);
        process
    }

    fn list_code(&mut self, context: &mut Context) {
        let changes = self.code.refresh(self.pid, self.block.library_address.load(Relaxed), &mut context.binaries);
        if changes.has_removed {
            self.stacks.forget();
        }
        if changes.has_removed || !changes.added.is_empty() {
            self.block.areas.set(self.code.shared());
        }
        self.stacks.flush(&mut context.stream);
        for mut body in changes.added {
            context.stream.write_for(self.number, heap_stream::MAPPING, &mut body);
        }
    }

    fn read_thread_name(&mut self, tid: u32, context: &mut Context) {
        let time = context.tick.time;
        let thread = self.threads.entry(tid).or_insert(Thread { name: Vec::new(), first_seen: time, next_reading: 0 });
        if time < thread.next_reading {
            return;
        }
        thread.next_reading = time + 1 + (time - thread.first_seen);
        if let Some(name) = procfs::thread_name(self.pid, tid as i32).filter(|name| *name != thread.name) {
            context.stream.write_for(
                self.number,
                heap_stream::THREAD,
                Body::default().number(tid).number(time).bytes(&name),
            );
            thread.name = name;
        }
    }

    #[inline]
    fn with_stack(&mut self, words: &[u64], context: &mut Context) -> Option<(Allocation, Sampled)> {
        let (start, rest) = Allocation::parse(words)?;
        // The library has not looked at a copy, so that may lead into code which is not yet listed.
        if start.ending == Ending::Copy
            && !core::mem::replace(&mut self.is_code_checked, true)
            && self.code.seems_changed(self.pid)
        {
            self.list_code(context);
        }
        if start.tid != self.last_tid && !self.threads.contains_key(&start.tid) {
            self.read_thread_name(start.tid, context);
        }
        self.last_tid = start.tid;
        let stack = self.stacks.add(&start, rest, &self.code, &mut context.stream)?;
        Some((start, Sampled { tid: start.tid, stack, size: start.size, interval: start.detail }))
    }

    /// Whether a lane's last stack is the allocator's own call. Its blocks are counted already.
    fn is_allocators_call(&self, lane: u8) -> bool {
        let library = self.code.find(self.block.library_address.load(Relaxed));
        let caller = self.stacks.innermost(lane, |address| self.code.find(address) != library);
        caller
            .is_some_and(|caller| self.code.find(caller) == self.code.find(self.block.allocator_address.load(Relaxed)))
    }

    fn map(&mut self, kind: u8, words: &[u64], context: &mut Context) -> Option<()> {
        let (start, sampled) = self.with_stack(words, context)?;
        let range = mappings::pages(start.address, start.size);
        let is_counted =
            !self.is_allocators_call(start.lane) && (kind != record::MOVE_IN || self.moving.remove(&start.detail));
        if is_counted && kind != record::COMMIT {
            self.mappings.reserve(&range, &mut self.ledger, &mut context.tick);
        }
        if is_counted {
            self.mappings.commit(&range, sampled, &mut self.ledger, &mut context.tick);
        }
        Some(())
    }

    /// None: the record makes no sense.
    #[inline]
    fn apply(&mut self, kind: u8, words: &[u64], context: &mut Context) -> Option<()> {
        let tick = &mut context.tick;
        match (kind, words) {
            (record::ALLOCATE, _) => {
                let (start, sampled) = self.with_stack(words, context)?;
                let held = self.ledger.allocate(sampled, &mut context.tick);
                // The address has been freed in a way that the library does not see.
                if let Some(old) = self.blocks.insert(start.address, held) {
                    self.ledger.free(old, &mut context.tick);
                }
            }
            // A forked child also frees what its parent allocated.
            (record::FREE | record::FREE_LAST, [_, address]) => match self.blocks.remove(address) {
                Some(held) if kind == record::FREE_LAST => self.ledger.free_short_lived(held, tick),
                Some(held) => self.ledger.free(held, tick),
                None => {}
            },
            (record::MAP | record::COMMIT | record::MOVE_IN, _) => self.map(kind, words, context)?,
            (record::RESERVE, &[_, start, size]) => {
                self.mappings.reserve(&mappings::pages(start, size), &mut self.ledger, tick)
            }
            (record::UNMAP | record::MOVE_OUT, &[_, start, size]) => {
                if self.mappings.unmap(&mappings::pages(start, size), &mut self.ledger, tick)
                    && kind == record::MOVE_OUT
                {
                    self.moving.insert(start);
                }
            }
            (record::EXEC, [_, pid, name @ ..]) => context.programs.expect_exec(*pid as i32, name_in(name)),
            (record::SPAWN, [_, pid, name @ ..]) => context.programs.expect_spawned(*pid as i32, name_in(name)),
            (record::UNRECORDED_CHILD, [_, pid]) => context.programs.expect_spawned(*pid as i32, self.name.clone()),
            (record::EXEC_FAILED, [_, pid, ..]) => context.programs.exec_failed(*pid as i32),
            (record::NOTHING, _) => {}
            _ => return None,
        }
        Some(())
    }

    /// Reads a batch of records, and gives their number.
    pub fn read(&mut self, buffer: &mut Buffer, context: &mut Context) -> usize {
        self.is_code_checked = false;
        let mut count = 0;
        while count < BATCH
            && let Some((kind, words)) = self.reader.next(&self.block.ring, buffer)
        {
            context.tick.time = context.tick.time.max(words.first().copied().unwrap_or(0));
            if self.apply(kind, words, context).is_none() {
                self.unreadable += 1;
            }
            count += 1;
        }
        self.reader.release(&self.block.ring);
        count
    }

    /// Reads all that has been written so far. Other threads may go on writing, so a ring's worth is the most.
    pub fn catch_up(&mut self, buffer: &mut Buffer, context: &mut Context) {
        let limit = self.block.ring.words_read() + (tracehost_ring::Ring::MAX_BYTES / 8) as u64;
        while self.read(buffer, context) == BATCH && self.block.ring.words_read() < limit {}
    }

    /// Serves the library's request, if it has made one.
    pub fn serve(&mut self, buffer: &mut Buffer, context: &mut Context) -> bool {
        let request = self.block.requested.load(Acquire);
        if request == self.block.served.load(Relaxed) {
            return false;
        }
        self.catch_up(buffer, context);
        self.list_code(context);
        self.block.served.store(request, Release);
        _ = futex::wake(&self.block.served, futex::Flags::empty(), i32::MAX as u32);
        true
    }

    /// Reads the rest, once no thread will finish its record.
    pub fn read_last(&mut self, buffer: &mut Buffer, context: &mut Context) {
        self.block.settings.is_closed.store(1, Relaxed);
        while self.read(buffer, context) > 0 || self.reader.skip_word(&self.block.ring) {}
    }

    /// Writes its resident size, if that has changed. False: it has ended.
    pub fn measure(&mut self, stream: &mut Stream) -> bool {
        let Some(text) = self.sizes.as_ref().and_then(|file| elf::read(file, 0, 128)) else {
            return self.sizes.is_none() && procfs::is_alive(self.pid);
        };
        let pages =
            text.split(|byte| *byte == b' ').nth(1).and_then(|word| str::from_utf8(word).ok()?.parse::<u64>().ok());
        // A process whose first thread has ended has no sizes, and may live on.
        let Some(pages @ 1..) = pages else { return procfs::is_alive(self.pid) };
        let resident = pages * rustix::param::page_size() as u64;
        if core::mem::replace(&mut self.resident, resident) != resident {
            stream.write_for(self.number, heap_stream::RESIDENT, Body::default().number(sys::now()).number(resident));
        }
        true
    }

    /// How long it has been on a CPU since this was last asked.
    pub fn take_cpu_time(&mut self) -> u64 {
        let total = procfs::cpu_time(self.pid).unwrap_or(self.cpu_time);
        total.saturating_sub(core::mem::replace(&mut self.cpu_time, total))
    }

    pub fn live_samples(&self) -> usize {
        self.blocks.len()
    }

    /// Writes what has changed in the tick that ends. False: nothing has.
    pub fn write_tick(&mut self, context: &mut Context) -> bool {
        if !self.ledger.has_changed() {
            return false;
        }
        for tid in self.ledger.threads().collect::<HashSet<u32>>() {
            self.read_thread_name(tid, context);
        }
        self.stacks.flush(&mut context.stream);
        self.ledger.write(self.number, &context.tick, &mut context.stream);
        true
    }

    pub fn write_end(self, end: End, stream: &mut Stream) {
        let dropped = self.block.dropped.load(Relaxed).saturating_add(self.unreadable);
        stream.write_for(
            self.number,
            heap_stream::END,
            Body::default().number(sys::now()).number(end as u64).number(dropped),
        );
    }
}
