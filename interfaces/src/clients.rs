use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::LocalBoxFuture;
use highwater_history::{Epoch, NodeId, Offset, Partition, Value};

use crate::Topics;

/// The header in which a tombstone carries its payload.
pub const TOMBSTONE_HEADER: &str = "highwater";

/// For each partition, the next offset to read.
pub type Offsets = BTreeMap<Partition, Offset>;

/// Settings under the names of the library that gets them. The bootstrap address is the implementation's to add.
pub type ClientSettings = BTreeMap<String, String>;

/// Makes the Kafka clients that a workload drives.
pub trait Clients {
    /// A producer, and the reports that it gives. Dropping it is a crash: nothing is flushed or aborted.
    fn producer(
        &self,
        topics: &Topics,
        settings: &ClientSettings,
    ) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)>;

    /// A consumer that is assigned every partition, from its beginning.
    fn consumer(&self, topics: &Topics, settings: &ClientSettings) -> Result<Consumer>;

    /// A consumer that subscribes to the topics, in the group that its settings name.
    fn member(&self, topics: &Topics, settings: &ClientSettings) -> Result<Box<dyn Member>>;

    /// The same in a share group.
    fn share_consumer(&self, _: &Topics, _: &ClientSettings) -> Result<Box<dyn ShareConsumer>> {
        bail!("this client has no share consumer")
    }

    /// Such as `kafka-clients 4.1.2`, for one behind a driver.
    fn library(&self) -> Option<&str> {
        None
    }

    fn has_kip_848(&self) -> bool {
        true
    }
}

pub trait Producer {
    /// Queues a record. An error means that it was refused before queueing, and so was certainly not written.
    fn send(&self, record: Outgoing) -> Result<(), String>;

    /// Needs a `transactional.id`. After an error the outcome is unknown, and the producer is of no more use.
    fn transact(&self, call: TxnCall, limit: Duration) -> LocalBoxFuture<'_, Result<(), String>>;
}

#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub partition: Partition,
    pub value: Value,
    pub key: Option<&'a [u8]>,
    pub payload: &'a [u8],
    /// The payload goes into [`TOMBSTONE_HEADER`], and the record has no value.
    pub tombstone: bool,
}

/// Commit and abort only once every record has had its delivery report.
pub enum TxnCall {
    /// Fences every earlier producer with the same id.
    Init,
    Begin,
    SendOffsets(Membership, Offsets),
    Commit,
    Abort,
}

/// Dropping a member is a crash: its group hears nothing more from it.
pub trait Member {
    /// Returns what has arrived, waiting about this long for the first report. A change of assignment is the last in its list.
    fn poll(&mut self, wait: Duration) -> LocalBoxFuture<'_, Vec<ConsumerReport>>;

    fn commit(&mut self, offsets: Offsets) -> LocalBoxFuture<'_, Result<(), String>>;

    /// Its group metadata, as of its last assignment.
    fn membership(&self) -> Option<Membership>;

    fn leave(self: Box<Self>) -> LocalBoxFuture<'static, ()>;
}

/// A member of a share group.
pub trait ShareConsumer {
    /// Returns what has arrived, waiting about this long for the first report. Records must be acknowledged before the next poll.
    fn poll(&mut self, wait: Duration) -> LocalBoxFuture<'_, Vec<ConsumerReport>>;

    /// Releases these records of the last poll and accepts the others. After an error the outcome is unknown.
    fn acknowledge(&mut self, released: Vec<(Partition, Offset)>) -> LocalBoxFuture<'_, Result<(), String>>;

    fn leave(self: Box<Self>) -> LocalBoxFuture<'static, ()>;
}

/// What lets a group refuse a former member's offsets. Only the clients that made it can read it.
#[derive(Clone)]
pub struct Membership(pub Arc<dyn Any + Send + Sync>);

#[derive(Clone, Debug, PartialEq)]
pub enum ProducerReport {
    Delivery(Delivery),
    /// A lost connection, a request that timed out, or other trouble that makes it send again.
    Error(String),
    /// It can send nothing more, as when a broker has lost records that it had acknowledged.
    Fatal(String),
    /// Some of the settings that are in force, if the library reports them.
    Settings(ClientSettings),
}

/// A record's delivery report. An error here never proves that it was not written.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub value: Value,
    pub offset: Option<Offset>,
    /// The broker that answered.
    pub broker: Option<NodeId>,
    pub error: Option<String>,
}

pub struct Consumer {
    pub reports: UnboundedReceiver<ConsumerReport>,
    /// Dropping this closes the consumer.
    pub handle: Box<dyn Any>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConsumerReport {
    Record(Consumed),
    /// A share group's record, and the broker's count of its deliveries.
    Shared {
        record: Consumed,
        delivery: u32,
    },
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    /// A broker refused its position in this topic's partition, so it starts afresh there.
    Reset {
        topic: String,
        index: i32,
    },
    /// A batch failed its CRC or could not be decoded.
    Corrupt {
        partition: Option<Partition>,
        problem: String,
    },
    Error(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Consumed {
    pub partition: Partition,
    pub offset: Offset,
    /// The broker that served it.
    pub broker: Option<NodeId>,
    /// The leader epoch in its batch.
    pub epoch: Option<Epoch>,
    /// Its value, or a tombstone's header.
    pub payload: Bytes,
}
