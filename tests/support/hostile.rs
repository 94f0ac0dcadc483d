//! A recording whose names try to break out of every format.

use super::{Sandbox, perf_data::PerfData};

/// Names that would break each format if they were not kept as text.
pub const HOSTILE: [&[u8]; 5] = [
    b"a<b>&\"c'",
    b"</script><script>document.title='owned'</script>",
    b"semi;colon\\",
    b"bad\xff\xfeutf8",
    b"esc\x1b[2J]]>",
];

/// Writes hostile.data, to be read with `--symfs .`: 15 samples, of functions and a thread with hostile names.
pub fn write_hostile(sandbox: &Sandbox) {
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
