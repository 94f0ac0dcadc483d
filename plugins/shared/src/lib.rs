//! What several built-in plugins have in common. It uses only the SDK's public API, as any vendor's code would.

pub mod android;
pub mod categories;
pub mod decoding;
pub mod flame;
pub mod gate;
pub mod kernel;
pub mod lanes;
pub mod listing;
pub mod recorder;
pub mod roots;
pub mod schedule;
pub mod text;
pub mod weights;
