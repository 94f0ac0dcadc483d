//! The code behind frames: its names, its source and its instructions.

use crate::host::code as host;
pub use crate::{
    bindings::wit::code::{Instruction, Place, SourceFile},
    host::code::{given_source, short_names, source},
};

/// Every instruction, in order, of the functions that hold these addresses of a module. The error says why there is
/// no code to show.
pub fn disassemble(module: u32, addresses: &[u64]) -> Result<Vec<Instruction>, String> {
    host::disassemble(module, addresses)
}
