//! Cuts a failing run down while the same finding recurs.

mod account;
mod lab;
mod reductions;
mod search;
mod steps;
mod suspect;

pub use lab::{Effort, Lab};
pub use search::{Shrunk, search};
pub use suspect::suspect_fault;
