//! Whether a difference between two profiles is more than chance.
//!
//! It knows nothing of the plugin API, so that `diff` and the page of `html` can run the same code.
//!
//! ```
//! use tracehost_statistics::{Difference, Subject, Sum};
//!
//! // The samples of one run, each with a period of 1.
//! let sum = |samples: u32| Sum { samples: samples.into(), period: samples.into(), magnitude: samples.into(), variance: None, runs: vec![samples.into()] };
//! let totals = [sum(5000), sum(5000)];
//! let is_slower = |before, after| Difference::new(&[sum(before), sum(after)], &totals, Subject::Function, false).is_slower(5.0);
//! assert!(is_slower(1000, 1500));
//! assert!(!is_slower(10, 15));
//! ```

mod difference;
mod noise;

pub use difference::{Difference, Sum};
pub use noise::{Cost, MAX_FREEDOM, Subject, equal_samples, student_quantile};
