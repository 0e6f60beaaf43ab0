//! Making a stored run again: what `replay` and `shrink` share.

mod portable;
mod stored;
mod tries;
mod trust;

pub use stored::{Changes, StoredRun};
pub use tries::{Tries, Try};
