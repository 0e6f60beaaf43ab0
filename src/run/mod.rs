//! One run, from its settings to its verdict.

pub mod asides;
mod bench;
mod child;
mod drive;
mod driver;
mod folder;
pub mod footprint;
mod inquiry;
mod metrics;
mod outlasting;
mod page;
mod prepare;
mod progress;
mod recording;
mod relay;
mod room;
mod service;
mod spool;
mod stage;

pub use bench::{Bench, Observed};
pub use child::{Ended, run_in_child};
pub use drive::Activity;
pub use folder::{
    BULK_NAMES, HISTORY_FILE, JUNIT_FILE, LEDGER_FILE, PAGE_FILE, PLAN_FILE, RESULT_FILE, RunFolder,
    SCENARIO_FILE, SUMMARY_FILE, replace_file,
};
pub use metrics::{Metrics, MetricsAddress};
pub use page::write_page;
pub use prepare::{Prepared, prepare, sift_external_faults};
pub use service::KeeperOrder;
pub use stage::stage;
