//! The result of many runs, and its views: terminal, JUnit, Markdown and HTML.

mod html;
mod junit;
mod markdown;
mod result;
mod terminal;
mod words;

pub use html::html;
pub use junit::junit;
pub use markdown::markdown;
pub use result::{
    CampaignResult, ConfigurationEntry, FindingGroup, FindingStatus, Group, KeptRun, Outcome, Outcomes,
    Reached, RunEntry, ShardEntry, State, WaiverEntry,
};
pub use terminal::summary;
