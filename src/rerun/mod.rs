//! Making a stored run again: what `replay` and `shrink` share.

mod portable;
mod stored;
mod tries;
mod trust;
mod wanted;

pub use stored::{Changes, StoredRun};
pub use tries::{Tries, Try};
pub use wanted::Wanted;
