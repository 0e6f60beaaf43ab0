//! One run, from its settings to its verdict.

mod bench;
mod child;
mod drive;
mod folder;
mod page;
mod prepare;
mod progress;
mod recording;
mod relay;
mod stage;

pub use bench::{Bench, Observed};
pub use child::{Ended, run_in_child};
pub use drive::Activity;
pub use folder::{BULK_NAMES, HISTORY_FILE, PAGE_FILE, PLAN_FILE, RESULT_FILE, RunFolder, SCENARIO_FILE};
pub use page::write_page;
pub use prepare::{Prepared, prepare};
pub use stage::stage;
