//! Logs and the small files beside them. A log's content is held in memory as well as written to its files,
//! so the core never reads from the disk after it boots.

pub(crate) mod checkpoint;
mod compaction;
mod content;
mod epochs;
mod flush;
mod log;
mod producers;
mod recovery;
mod retention;
mod timestamps;
mod transactions;

pub(crate) use log::Log;
pub(crate) use recovery::logs_on_disk;
