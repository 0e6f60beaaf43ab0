//! What a configuration was shown to survive, and its views: terminal, JUnit, Markdown and HTML.

mod advice;
mod result;
mod views;
mod words;

pub use result::{
    ConfigurationResult, Cost, GateResult, HazardResult, Outcome, Proposal, Speed, Step, TestEnvironment,
    VerifyResult,
};
pub use views::{html, junit, markdown, summary};
pub use words::topic_list;
