//! Views of a result. This crate does not know how a run is made.

pub mod campaign;
mod html;
mod summary;
mod text;

pub use html::{result_page, run_page};
pub use summary::summary;
