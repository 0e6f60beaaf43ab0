//! The commands that design their own runs: `verify`, which tries hazards under a user's settings, and `claims`.
// They panic on a closed pipe. Use `note!`.
#![deny(clippy::print_stderr, clippy::print_stdout)]

pub mod claims;
mod runs;
pub mod verify;

use highwater_history::{Target, Version};

pub use runs::RunLauncher;

/// The release of Kafka that it is, or behaves as.
fn release(target: &Target) -> Option<Version> {
    target.version.as_deref()?.parse().ok()
}
