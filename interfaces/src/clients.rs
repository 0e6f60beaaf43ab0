use std::any::Any;
use std::collections::BTreeMap;

use anyhow::Result;
use bytes::Bytes;
use futures::channel::mpsc::UnboundedReceiver;
use highwater_history::{Epoch, NodeId, Offset, Partition, Value};

/// Settings under librdkafka's names. The bootstrap address is the implementation's to add.
pub type ClientSettings = BTreeMap<String, String>;

/// Makes the Kafka clients that a workload drives.
pub trait Clients {
    /// A producer for `topic`, and the reports that it gives. Dropping it closes it.
    fn producer(
        &self,
        topic: &str,
        settings: &ClientSettings,
    ) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)>;

    /// A consumer that is assigned the first `partitions` partitions of `topic`, from their beginning.
    fn consumer(&self, topic: &str, partitions: u32, settings: &ClientSettings) -> Result<Consumer>;
}

pub trait Producer {
    /// Queues a record. An error means that it was refused before queueing, and so was certainly not written.
    fn send(&self, partition: Partition, value: Value, payload: &[u8]) -> Result<(), String>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProducerReport {
    Delivery(Delivery),
    /// A lost connection, a request that timed out, or other trouble that makes it send again.
    Error(String),
}

/// The last word on a record. An error here never proves that it was not written.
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
    pub payload: Bytes,
}
