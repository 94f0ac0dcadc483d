//! Whether a difference between two profiles is more than chance.
//!
//! It knows nothing of the plugin API, so that `diff` and the page of `html` can run the same code.

mod difference;
mod noise;

pub use difference::{Difference, Sum};
pub use noise::{Cost, MAX_FREEDOM, Subject, student_quantile};
