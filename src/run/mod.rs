//! One run, from its settings to its verdict.

mod drive;
mod folder;
mod prepare;
mod progress;
mod recording;
mod stage;

pub use drive::Activity;
pub use folder::{HISTORY_FILE, RunFolder};
pub use prepare::prepare;
pub use stage::stage;
