//! The artifacts of a capture that describe its target, and hold no rows.

use crate::thread_table;
use tracehost_model::{Builder, parse_kallsyms};

/// One such format.
pub struct Description {
    /// Its name, as a collector declares it.
    pub format: &'static str,
    /// Takes in an artifact's bytes, before any recording is read. None: it is only kept.
    pub read: Option<fn(&[u8], &mut Builder)>,
    /// If it is the binary of a module, that module's path.
    pub module: Option<&'static str>,
}

const DESCRIPTIONS: &[Description] = &[
    Description { format: "threads", read: Some(read_threads), module: None },
    Description { format: "cpuinfo", read: Some(read_cpuinfo), module: None },
    Description { format: "kallsyms", read: Some(read_kallsyms), module: None },
    Description { format: "vdso", read: None, module: Some("[vdso]") },
    Description { format: "text", read: None, module: None },
];

impl Description {
    /// That of this name.
    pub fn find(format: &str) -> Option<&'static Self> {
        DESCRIPTIONS.iter().find(|description| description.format == format)
    }
}

fn read_threads(bytes: &[u8], builder: &mut Builder) {
    thread_table::read(&String::from_utf8_lossy(bytes), builder);
}

fn read_cpuinfo(bytes: &[u8], builder: &mut Builder) {
    builder.source().set("cpuinfo", String::from_utf8_lossy(bytes));
}

fn read_kallsyms(bytes: &[u8], builder: &mut Builder) {
    builder.source().kernel_symbols = parse_kallsyms(bytes);
}
