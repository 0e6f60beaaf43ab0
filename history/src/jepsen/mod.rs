//! `history.edn`, as the Kafka workloads of Jepsen and Maelstrom write it.
//!
//! [`Reader`] streams the clients' operations out of such a file, and [`Exporter`] turns one of Highwater's own
//! histories into one.

mod any_value;
mod edn;
mod export;
mod op;
mod parse;
mod reader;
mod usual;

pub use edn::MAX_DEPTH;
pub use export::Exporter;
pub use op::{Action, Datum, Op, Record, Step};
pub use reader::{MAX_OPERATION_BYTES, Reader};
