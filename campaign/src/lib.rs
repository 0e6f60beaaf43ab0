//! Many runs, each in a process of its own: campaigns, replays and shrinking.
//!
//! A campaign's folder stores its plan and a line for each run that ended. Every report is worked out from those
//! two, so resuming, merging and changing a waiver need nothing else.
// They panic on a closed pipe. Use `note!`.
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod attempt;
mod configure;
mod finding;
mod folder;
mod groups;
mod log;
mod matrix;
mod merge;
mod plan;
pub mod pool;
mod publish;
mod record;
mod request;
mod rerun;
mod scheduler;
mod shrink;
mod steering;
mod tally;
mod waiver;

pub use attempt::left_in;
pub use finding::FindingName;
use folder::CampaignFolder;
pub use log::CampaignLog;
pub use merge::merge;
use plan::Plan;
pub use plan::Shard;
pub use request::CampaignRequest;
pub use rerun::{Replay, ReplaySummary, StoredRun};
pub use shrink::{Shrink, ShrinkSummary};
pub use waiver::Waiver;
