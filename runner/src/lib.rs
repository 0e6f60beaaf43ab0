//! Runs one scenario against a Kafka cluster under faults, and checks what its clients saw.
//!
//! Settings go one way. A [`Scenario`] holds what a file, flags or your code asked for. [`Scenario::plan`] fills in the
//! rest, refuses what cannot work and fetches what the target needs. The [`Plan`] that it returns cannot be changed,
//! only run.
//!
//! ```
//! use highwater_runner::{Kind, Scenario, TargetSpec, Verdict};
//!
//! let scenario = Scenario { target: Some(TargetSpec::Sim), seed: Some(1), ..Scenario::load("unclean-election")? };
//! let result = scenario.plan()?.run(tempfile::tempdir()?.path())?;
//! assert_eq!(result.verdict, Verdict::Violation);
//! assert!(result.findings.iter().any(|finding| finding.kind == Kind::LostWrite));
//! # anyhow::Ok(())
//! ```
//!
//! The simulator runs on the calling thread. Every other target needs the `highwater` program of the same release, on
//! the `PATH` or named with [`set_helper_program`]. Warnings go to stderr.
// They panic on a closed pipe. Use `note!`.
#![deny(clippy::print_stderr, clippy::print_stdout)]

#[macro_use]
pub mod stderr;

mod batch_thread;
pub mod interrupt;
pub mod plan;
pub mod run;
pub mod scenario;
pub mod store;
pub mod temp_folder;

pub use highwater_checker::{Cause, Finding, Kind, RunResult, Verdict};
pub use highwater_cluster::TargetSpec;
pub use highwater_history::{FaultKind, Guarantee};
pub use highwater_sandbox::set_helper_program;
pub use plan::Plan;
pub use scenario::{Scenario, Workload};

/// What a script is made of, for [`Scenario::with_steps`].
pub mod steps {
    pub use highwater_history::{Acks, Cut, Discard, Interception};
    pub use highwater_nemesis::{Condition, Election, FaultStep, Role, Step, UntilStep, faults};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct ManualExamples;

/// The exit code of an inconclusive run, and so of one that a signal ends early.
pub const EXIT_INCONCLUSIVE: u8 = 3;
