//! The page of a run, from histories written for the purpose.

mod history;
mod stories;
mod timeline;
