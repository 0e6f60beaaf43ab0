//! What happened in a run: the event types and the versioned file that stores them.
//!
//! A history is one [`Header`] and then [`Entry`] lines in the order in which the harness saw them.
//! [`jepsen`] reads and writes the histories of Jepsen and Maelstrom. This crate knows nothing else of Highwater.

mod error_codes;
mod event;
mod extras;
mod file;
mod frequent;
mod header;
pub mod jepsen;
pub mod librdkafka;
mod names;
mod stalls;
mod topic_settings;
mod version;

pub use error_codes::ErrorCode;
pub use event::{Entry, Event, PartitionState, Position, ReadRecord, Source};
pub use extras::Extra;
pub use file::{ReadError, Reader, Writer};
pub use header::{FORMAT, Header, Replication, Subtopic, Target, Topic};
pub use names::{
    Acks, Coordinated, Cut, Discard, Ending, Expectation, FaultKind, Guarantee, Interception, Layer,
    LoggedProblem, MetadataCounter, Outcome, ProtocolStep, UnknownName,
};
pub use stalls::{LogName, Stall, Stalls, Suspect};
pub use topic_settings::TopicSettings;
pub use version::{BadVersion, Version};

/// A broker's or controller's `node.id`.
pub type NodeId = i32;
/// A partition's number. Where a run has several topics, the numbers run on from one to the next.
pub type Partition = i32;
/// A position in a partition's log.
pub type Offset = i64;
/// A partition's leader epoch.
pub type Epoch = i32;
/// Identifies one record, uniquely within a run.
pub type Value = u64;
/// Identifies one producer or consumer.
pub type ClientId = u32;
/// Stands for a record's key.
pub type RecordKey = u32;
/// Identifies one application of a fault.
pub type FaultId = u32;
/// Nanoseconds since the run began. No two stamps of a run are equal, so they order its events.
pub type Stamp = u64;
