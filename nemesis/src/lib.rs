//! Fault plans, seeded or scripted, and the nemesis that carries them out.
//!
//! A plan is a list of [`Step`]s that name roles and conditions, never a target: the nemesis acts only through
//! [`highwater_interfaces`] and does not know what it drives.

mod aim;
mod condition;
mod cuts;
mod faults;
mod nemesis;
mod random;
mod step;
mod step_table;
mod trail;

pub use nemesis::{Nemesis, Stop};
pub use random::RandomPlan;
pub use step::{Condition, Election, FaultStep, Role, Step, UntilStep, check_steps};
pub use step_table::{Length, StepTable};
