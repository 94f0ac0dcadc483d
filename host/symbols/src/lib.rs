//! From addresses to names: finding binaries ([`Binaries`]), unwinding copied stacks with them, and naming each
//! distinct address once ([`name_locations`]). It also goes from names to the addresses of probes ([`plan_probes`]).
//!
//! This crate reads ELF and DWARF, and knows no recording format, target or plugin. A binary that is damaged, or
//! whose build id is not the recorded one, is treated as missing.

mod analysis;
mod apk;
mod binaries;
mod demangle;
mod disassemble;
mod dwarf;
mod elf;
mod findings;
mod go;
mod jitdump;
mod kernel;
mod names;
mod perf_map;
mod probes;
mod search;
mod source;
mod symbol_table;
mod this_machine;
mod unwind;

pub use binaries::{Binaries, Binary, Fetch, Origin, ServedFile};
pub use demangle::demangle;
pub use disassemble::{Instruction, Place, disassemble};
pub use elf::{Elf, Quality};
pub use findings::ModuleFindings;
pub use names::{name_addresses, name_locations};
pub use probes::{CodeFile, ProbePlan, ProbeRequest, plan_probes};
pub use search::{Places, store_path};
pub use source::{SourceFile, SourceSearch};
pub use this_machine::{host_name, kernel_build_id, own_vdso};
