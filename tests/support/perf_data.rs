//! A perf.data made by hand, for what no recorder can be made to write on demand.

/// TID, TIME, CPU and IDENTIFIER, which every record ends with; then IP, CALLCHAIN and PERIOD.
const SAMPLE_TYPE: u64 = 0b110 | 1 << 7 | 1 << 16 | 1 | 1 << 5 | 1 << 8;
const ID: u64 = 1;
const KERNEL: u16 = 1;
const USER: u16 = 2;

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn padded(text: &[u8]) -> Vec<u8> {
    [text, &[0; 8][text.len() % 8..]].concat()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Buffers {
    PerThread,
    PerCpu,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    User,
    Kernel,
}

/// The default is cycles.
#[derive(Default, Clone)]
pub struct Event {
    pub kind: u32,
    pub config: u64,
    pub extra_flags: u64,
}

#[derive(Default, Clone)]
pub struct PerfData {
    pub event: Event,
    /// The process, thread and CPU of the next record.
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub time: u64,
    pub data: Vec<u8>,
    /// Which registers each sample has. With any, it has a copy of the stack too.
    pub registers: u64,
    /// Feature sections that hold one string, in rising order.
    pub strings: Vec<(u32, &'static str)>,
}

impl PerfData {
    /// A record with no trailer.
    pub fn bare(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.data.extend(words(&[pair(kind, (8 + body.len() as u32) << 16 | u32::from(misc))]));
        self.data.extend(body);
        self
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        let trailer = words(&[self.ids(), self.time, self.cpu.into(), ID]);
        self.bare(kind, misc, &[body, &trailer].concat())
    }

    pub fn ids(&self) -> u64 {
        pair(self.pid, self.tid)
    }

    /// Names a thread, which the next records then belong to.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &[u8]) -> &mut Self {
        self.pid = pid;
        self.tid = tid;
        self.record(3, 0, &[words(&[self.ids()]), padded(name)].concat())
    }

    pub fn map(&mut self, start: u64, length: u64, offset: u64, path: &str) -> &mut Self {
        self.record(1, USER, &[words(&[self.ids(), start, length, offset]), padded(path.as_bytes())].concat())
    }

    pub fn build_id(&mut self, path: &str, id: &[u8]) -> &mut Self {
        self.bare(67, USER, &[&[0xff; 4], id, &[0; 24][id.len()..], &padded(path.as_bytes()), &[0; 4]].concat())
    }

    /// Maps a kernel whose text starts at `text`, and samples it.
    pub fn kernel(&mut self, text: u64) -> &mut Self {
        self.record(
            1,
            KERNEL,
            &[words(&[pair(u32::MAX, 0), text, 1 << 24, text]), padded(b"[kernel.kallsyms]_text")].concat(),
        );
        self.bare(9, KERNEL, &words(&[ID, text, self.ids(), self.time, 0, 1000, 0]))
    }

    /// A new process, which the next records then belong to.
    pub fn fork(&mut self, parent: u32, pid: u32) -> &mut Self {
        self.pid = pid;
        self.tid = pid;
        self.record(7, 0, &words(&[pair(pid, parent), pair(pid, parent), self.time]))
    }

    /// A recording of Intel PT. One TSC tick is two nanoseconds.
    pub fn intel_pt(buffers: Buffers, side: Side) -> Self {
        let per_cpu = buffers == Buffers::PerCpu;
        let unit = 8;
        let tsc = 1 << 10;
        let no_compressed_returns = 1 << 11;
        let context_switches = 1 << 26;
        let excluded = if side == Side::User { 1 << 5 } else { 1 << 4 };
        let mut perf = Self {
            event: Event {
                kind: unit,
                config: if per_cpu { tsc } else { 0 } | no_compressed_returns,
                extra_flags: excluded | context_switches,
            },
            strings: vec![(6, "x86_64"), (9, "GenuineIntel,6,85,4")],
            ..Self::default()
        };
        // The shift, multiplier and zero; that they are valid; two bits' places; which switch records there are.
        let clock = [4, 32, 0, 1];
        let switches = if per_cpu { 3 } else { 0 };
        let info = [&[1, unit.into()][..], &clock, &[tsc, no_compressed_returns, switches, 0, per_cpu.into()], &[0; 7]];
        perf.bare(70, 0, &words(&info.concat()));
        perf
    }

    /// The whole hardware trace of a CPU, or else of the current thread.
    pub fn aux(&mut self, cpu: Option<u32>, trace: &[u8]) -> &mut Self {
        let size = trace.len().next_multiple_of(8);
        let tid = if cpu.is_some() { u32::MAX } else { self.tid };
        let owner = [pair(cpu.unwrap_or(tid % 64), tid), cpu.unwrap_or(u32::MAX).into()];
        self.bare(71, 0, &words(&[[size as u64, 0, self.time / 2].as_slice(), &owner].concat()));
        self.data.extend(trace.iter().chain(&[0; 8]).take(size));
        self
    }

    /// `count` samples, a millisecond apart. The chain starts with the sampled address.
    pub fn samples(&mut self, chain: &[u64], count: usize) -> &mut Self {
        for _ in 0..count {
            self.time += 1_000_000;
            let head =
                [ID, chain[0], self.ids(), self.time, self.cpu.into(), 1000, chain.len() as u64 + 1, -512i64 as u64];
            self.bare(9, USER, &words(&[&head, chain].concat()));
        }
        self
    }

    /// A sample with the first registers, the last of which is the program counter, and a copy of the stack.
    pub fn copied_stack(&mut self, registers: &[u64], stack: &[u64]) -> &mut Self {
        self.registers = (1 << registers.len()) - 1;
        let pc = registers[registers.len() - 1];
        let size = 8 * stack.len() as u64;
        // Only 32-bit Arm has so few.
        let abi = if registers.len() == 16 { 1 } else { 2 };
        let head = [ID, pc, self.ids(), self.time, self.cpu.into(), 1000, 0, abi];
        self.bare(9, USER, &words(&[&head, registers, &[size], stack, &[size]].concat()))
    }

    pub fn bytes(&self) -> Vec<u8> {
        let sample_id_all = 1 << 18;
        let sample_type = SAMPLE_TYPE | if self.registers == 0 { 0 } else { 0b11 << 12 };
        let attr =
            [pair(self.event.kind, 112), self.event.config, 1, sample_type, 0, sample_id_all | self.event.extra_flags];
        // After the attribute come the place and size of its ids.
        let attr = words(&[&attr[..], &[0; 4], &[self.registers, 0, 0, 0], &[104, 8]].concat());
        let size = self.data.len() as u64;
        let features = self.strings.iter().map(|(bit, _)| 1 << bit).sum();
        let mut file = [
            b"PERFILE2".into(),
            words(&[104, 128, 112, 128, 240, size, 0, 0, features, 0, 0, 0, ID]),
            attr,
            self.data.clone(),
        ]
        .concat();
        let table_end = file.len() + 16 * self.strings.len();
        file.extend((0..self.strings.len()).flat_map(|index| words(&[(table_end + 68 * index) as u64, 68])));
        file.extend(
            self.strings
                .iter()
                .flat_map(|(_, text)| 64u32.to_le_bytes().into_iter().chain(text.bytes().chain([0; 64]).take(64))),
        );
        file
    }
}
