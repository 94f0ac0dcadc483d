//! What runs cost, and whether that changed, for tracehost plugins. The built-in `diff` and `trend` are made of it.
//!
//! | Item | Says |
//! |---|---|
//! | [`Side`] | Which runs of which input belong together |
//! | [`Pair`] | Which of two sides' events are compared |
//! | [`Metric`], [`Values`] | What can be asked of those, and its value in each run |
//! | [`Change`] | How much two sides differ, and how well that is known |

mod change;
mod events;
mod metric;
mod pair;
mod side;
mod slices;
mod values;

pub use change::{CONFIDENCE_PERCENT, Change, Design, Interval, MIN_RUNS_FOR_NOISE};
pub use events::{function_key, is_time_of_command};
pub use metric::Metric;
pub use pair::Pair;
pub use side::Side;
pub use values::{Noise, Values, mean};
