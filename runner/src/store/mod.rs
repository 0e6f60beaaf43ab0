//! What a run leaves on disk, and reading it back.

mod check;
mod folder;
pub mod input;
mod page;

pub use check::{CheckOptions, check_input, check_path};
pub use folder::{
    BULK_NAMES, HISTORY_FILE, JUNIT_FILE, LEDGER_FILE, PAGE_FILE, PLAN_FILE, RESULT_FILE, RunFolder,
    SCENARIO_FILE, SUMMARY_FILE, open_history, read_history, replace_file, to_json,
};
pub use page::write_page;
