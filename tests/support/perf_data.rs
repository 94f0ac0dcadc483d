//! A perf.data made by hand, for what no recorder can be made to write on demand.

/// TID, TIME, CPU and IDENTIFIER, which every record ends with; then IP, CALLCHAIN and PERIOD.
const SAMPLE_TYPE: u64 = 0b110 | 1 << 7 | 1 << 16 | 1 | 1 << 5 | 1 << 8;
const ID: u64 = 1;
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

#[derive(Default, Clone)]
pub struct PerfData {
    /// The event's type, config and extra flags. Zeros are cycles.
    pub event: (u32, u64, u64),
    /// The process, thread and CPU of the next record.
    pub task: (u32, u32, u32),
    pub time: u64,
    pub data: Vec<u8>,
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
        let trailer = words(&[self.ids(), self.time, self.task.2.into(), ID]);
        self.bare(kind, misc, &[body, &trailer].concat())
    }

    pub fn ids(&self) -> u64 {
        pair(self.task.0, self.task.1)
    }

    /// Names a thread, which the next records then belong to.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &[u8]) -> &mut Self {
        self.task = (pid, tid, self.task.2);
        self.record(3, 0, &[words(&[self.ids()]), padded(name)].concat())
    }

    pub fn map(&mut self, start: u64, length: u64, offset: u64, path: &str) -> &mut Self {
        self.record(1, USER, &[words(&[self.ids(), start, length, offset]), padded(path.as_bytes())].concat())
    }

    /// `count` samples, a millisecond apart. The chain starts with the sampled address.
    pub fn samples(&mut self, chain: &[u64], count: usize) -> &mut Self {
        for _ in 0..count {
            self.time += 1_000_000;
            let head =
                [ID, chain[0], self.ids(), self.time, self.task.2.into(), 1000, chain.len() as u64 + 1, -512i64 as u64];
            self.bare(9, USER, &words(&[&head, chain].concat()));
        }
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let sample_id_all = 1 << 18;
        let attr = words(&[
            pair(self.event.0, 112),
            self.event.1,
            1,
            SAMPLE_TYPE,
            0,
            sample_id_all | self.event.2,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
            104,
            8,
        ]);
        let (size, features) = (self.data.len() as u64, self.strings.iter().map(|(bit, _)| 1 << bit).sum());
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

/// Names that would break each format if they were not kept as text.
pub const HOSTILE: [&[u8]; 5] = [
    b"a<b>&\"c'",
    b"</script><script>document.title='owned'</script>",
    b"semi;colon\\",
    b"bad\xff\xfeutf8",
    b"esc\x1b[2J]]>",
];

/// Writes hostile.data, to be read with `--symfs .`: 15 samples, of functions and a thread with hostile names.
pub fn write_hostile(sandbox: &super::Sandbox) {
    let mut perf = PerfData::default();
    perf.thread(7, 7, b"new\nline<\"&;\xff").map(0x1000, 0x1000, 0, "//anon");
    let mut map = Vec::new();
    for (index, name) in HOSTILE.iter().enumerate() {
        let address = 0x1000 + 0x100 * index as u64;
        map.extend([format!("{address:x} 100 ").as_bytes(), name, b"\n"].concat());
        perf.samples(&[address + 8, 0x1010], index + 1);
    }
    sandbox.write("hostile.data", perf.bytes()).write("perf-7.map", map);
}
