//! Machines that run any program and can be killed, paused, partitioned and cut from power.
//!
//! A [`Sandbox`] gives each [`Machine`] its own namespaces, a disk that knows what was synced and a port on a
//! packet switch, without root. Where [`probe`] finds that forbidden, [`Machine::plain`] offers the same
//! interface over ordinary processes. Both lose data by the pure model in [`crash`].
//!
//! Every call blocks for a bounded time, and every type is `Send + Sync`. Helper processes end when their
//! socket to the harness closes, however the harness dies. This crate knows nothing of Kafka.
#![allow(unsafe_code)]
#![warn(missing_docs)]

pub mod crash;
mod helper;
mod host_files;
#[cfg(linux)]
mod linux;
mod machine;
mod plain;
mod probe;
pub mod processes;
mod program;
#[cfg_attr(not(linux), allow(dead_code))]
mod rules;
mod sandbox;
mod supervisor;
mod support;
mod thread_states;
#[cfg_attr(not(linux), allow(dead_code))]
mod wiring;

pub use crash::{Discard, Discarded};
pub use helper::{helper_program, run_helper_if_asked, set_helper_program};
pub use machine::{DiskFault, Machine, power_loss, stall_disks};
pub use plain::FSYNC_JOURNAL_VARIABLE;
pub use probe::{Capability, probe};
pub use program::Program;
pub use sandbox::{Rule, RuleId, Sandbox};
