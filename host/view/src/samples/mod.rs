//! Which events a view shows, what their samples weigh, and their sums.

mod choice;
mod cursor;
mod heap;
mod shown;
mod sieve;
mod totals;

pub(crate) use choice::Choice;
pub use cursor::{Batch, Cursor};
pub(crate) use shown::Shown;
pub use shown::ShownEvent;
pub use totals::Keys;
