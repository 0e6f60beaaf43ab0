//! Views of a result. This crate does not know how a run is made.

mod availability;
pub mod campaign;
pub mod claims;
mod document;
mod html;
mod junit;
mod markdown;
mod summary;
mod terminal;
mod text;
pub mod verify;
mod words;

pub use html::{PlantedBug, Setup};
pub use summary::summary;
