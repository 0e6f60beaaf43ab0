//! The records of KRaft's metadata log, as Kafka 3.6 to 4.x writes them.
//!
//! Each is the value of a record in a data batch of [`METADATA_TOPIC`]; skip control batches. Fields that
//! Highwater has no use for (directories, broker features) are dropped when decoding.

mod codec;
mod flexible;
mod partition;

pub use partition::{NO_LEADER, PartitionChange, PartitionState, RecoveryState};

use crate::Uuid;

pub const METADATA_TOPIC: &str = "__cluster_metadata";
pub const METADATA_TOPIC_ID: Uuid = Uuid::from_u128(1);

/// The feature that turns eligible leader replicas on at level 1.
pub const ELR_FEATURE: &str = "eligible.leader.replicas.version";

/// Resource types of [`MetadataRecord::Config`] and of the config APIs.
pub const TOPIC_RESOURCE: i8 = 2;
pub const BROKER_RESOURCE: i8 = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MetadataRecord {
    RegisterBroker(BrokerRegistration),
    /// `fenced: None` and `in_controlled_shutdown: false` mean no change.
    BrokerRegistrationChange {
        id: i32,
        epoch: i64,
        fenced: Option<bool>,
        in_controlled_shutdown: bool,
    },
    UnregisterBroker {
        id: i32,
        epoch: i64,
    },
    FenceBroker {
        id: i32,
        epoch: i64,
    },
    UnfenceBroker {
        id: i32,
        epoch: i64,
    },
    Topic {
        name: String,
        topic_id: Uuid,
    },
    RemoveTopic {
        topic_id: Uuid,
    },
    Partition {
        topic_id: Uuid,
        partition: i32,
        state: PartitionState,
    },
    PartitionChange {
        topic_id: Uuid,
        partition: i32,
        change: PartitionChange,
    },
    /// Apply [`PartitionState::clear_elr`] to this topic, or to every topic if the name is empty.
    ClearElr {
        topic: String,
    },
    /// No value removes the setting. A broker resource with an empty name is the cluster's default.
    Config {
        resource_type: i8,
        resource_name: String,
        name: String,
        value: Option<String>,
    },
    FeatureLevel {
        name: String,
        level: i16,
    },
    ProducerIds {
        broker_id: i32,
        broker_epoch: i64,
        next_producer_id: i64,
    },
    /// Any other record, by its type number.
    Other(u32),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BrokerRegistration {
    pub id: i32,
    pub incarnation: Uuid,
    pub epoch: i64,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    pub fenced: bool,
    pub in_controlled_shutdown: bool,
}

/// An advertised listener.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub name: String,
    pub host: String,
    pub port: u16,
    pub security_protocol: i16,
}
