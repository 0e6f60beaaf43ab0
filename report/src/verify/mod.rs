//! What a configuration was shown to survive, and its views: terminal, JUnit, Markdown and HTML.

mod result;
mod views;
mod words;

pub use result::{Cost, HazardResult, Input, Outcome, Proposal, Ran, Speed, Verified, VerifyResult};
pub use views::{html, junit, markdown, summary};
