//! Fault plans, seeded or scripted, and the nemesis that carries them out.
//!
//! A plan is a list of [`Step`]s that name roles and conditions, never a target: the nemesis acts only through
//! [`highwater_interfaces`] and does not know what it drives.

mod active;
mod check;
mod condition;
mod cuts;
mod elections;
mod executed;
pub mod faults;
mod features;
mod length;
mod log_dirs;
mod lost_metadata;
mod nemesis;
mod operations;
mod options;
mod random;
mod roles;
mod step;
mod step_table;
mod survivable;

pub use check::{check_capabilities, check_random_faults, check_steps, why_unsuited};
pub use faults::{Fault, why_unavailable};
pub use features::RaiseStep;
pub use length::Length;
pub use nemesis::{Nemesis, Stop};
pub use options::flatten_settings;
pub use random::{RandomPlan, Style, seeded_rng};
pub use step::{Condition, Election, FaultStep, Role, Step, UntilStep};
pub use step_table::StepTable;
