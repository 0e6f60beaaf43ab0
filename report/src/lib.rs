//! Views of a result. This crate does not know how a run is made.

mod html;
mod summary;
mod text;

pub use html::{result_page, run_page};
pub use summary::summary;
