//! Many runs, judged together.
//!
//! A campaign's folder stores its plan and a line for each run that ended. Every report is worked out from those
//! two, so resuming, merging and changing a waiver need nothing else.

mod attempt;
mod conduct;
mod configure;
mod folder;
mod groups;
mod ledger;
mod merge;
mod plan;
mod publish;
mod record;
mod steering;
mod tally;
mod waiver;

pub use attempt::left_in;
pub use conduct::{Conduct, conduct};
pub use configure::configure;
pub use folder::CampaignFolder;
pub use ledger::Ledger;
pub use merge::merge;
pub use plan::{Plan, Shard};
pub use waiver::Waiver;
