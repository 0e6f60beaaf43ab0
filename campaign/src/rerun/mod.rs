//! Making a stored run again, for `replay` and `shrink`.

mod portable;
mod replay;
mod stored;
mod tries;

pub use replay::{Replay, ReplaySummary};
pub use stored::StoredRun;
pub use tries::{Tries, Try};
