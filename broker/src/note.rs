//! A node's log messages, as data.

use std::fmt;

use highwater_wire::{ResponseError, StrBytes};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: StrBytes,
    pub partition: i32,
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Note {
    RecoveredLog {
        partition: TopicPartition,
        end_offset: i64,
        discarded_bytes: u64,
    },
    Registered {
        epoch: i64,
    },
    RegistrationRefused {
        error: ResponseError,
    },
    /// The broker is unfenced for the first time, or the controller is active.
    Serving,
    BecameLeader {
        partition: TopicPartition,
        epoch: i32,
        start_offset: i64,
        high_watermark: i64,
    },
    /// `leader` is -1 while the partition is offline.
    BecameFollower {
        partition: TopicPartition,
        leader: i32,
        epoch: i32,
        end_offset: i64,
    },
    Truncated {
        partition: TopicPartition,
        from: i64,
        to: i64,
        high_watermark: i64,
    },
    IsrChangeProposed {
        partition: TopicPartition,
        from: Vec<i32>,
        to: Vec<i32>,
    },
    IsrChangeRefused {
        partition: TopicPartition,
        error: ResponseError,
    },
    RemovedLog {
        partition: TopicPartition,
    },
    /// Retention or DeleteRecords took the segments below `start_offset`.
    DeletedSegments {
        partition: TopicPartition,
        count: usize,
        start_offset: i64,
    },
    Compacted {
        partition: TopicPartition,
        below: i64,
        removed: usize,
    },
    /// The whole log was dropped, because it has nothing in common with the leader's.
    RestartedLog {
        partition: TopicPartition,
        offset: i64,
    },
    /// This broker now coordinates what that internal partition holds.
    Coordinating {
        partition: TopicPartition,
        end_offset: i64,
    },
    Rebalanced {
        group: StrBytes,
        generation: i32,
        members: usize,
    },
    /// The transaction timed out, or its producer was replaced.
    AbortedByCoordinator {
        transactional_id: StrBytes,
    },
    /// Logged once, until the node answers again.
    Unreachable {
        node: i32,
        client_id: StrBytes,
    },
    ClosedConnection {
        reason: String,
    },
    ShuttingDown,

    // The controller logs these once the change is on its disk.
    BrokerRegistered {
        broker: i32,
        epoch: i64,
    },
    Fenced {
        broker: i32,
    },
    Unfenced {
        broker: i32,
    },
    /// `leader` is -1 if nobody could be elected. As in Kafka, the last known leader counts as `unclean`.
    Election {
        partition: TopicPartition,
        leader: i32,
        epoch: i32,
        unclean: bool,
    },
    IsrChanged {
        partition: TopicPartition,
        isr: Vec<i32>,
        elr: Vec<i32>,
    },
    TopicCreated {
        topic: StrBytes,
    },
    TopicDeleted {
        topic: StrBytes,
    },
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RecoveredLog { partition, end_offset, discarded_bytes } => write!(
                f,
                "{partition}: recovered up to offset {end_offset}, discarding {discarded_bytes} invalid bytes"
            ),
            Self::Registered { epoch } => write!(f, "registered with broker epoch {epoch}"),
            Self::RegistrationRefused { error } => write!(f, "registration refused, will retry: {error}"),
            Self::Serving => write!(f, "serving"),
            Self::BecameLeader { partition, epoch, start_offset, high_watermark } => write!(
                f,
                "{partition}: leader in epoch {epoch} from offset {start_offset}, high watermark {high_watermark}"
            ),
            Self::BecameFollower { partition, leader: -1, epoch, end_offset } => {
                write!(f, "{partition}: no leader in epoch {epoch}, log end {end_offset}")
            }
            Self::BecameFollower { partition, leader, epoch, end_offset } => {
                write!(f, "{partition}: following broker {leader} in epoch {epoch}, log end {end_offset}")
            }
            Self::Truncated { partition, from, to, high_watermark } => {
                write!(
                    f,
                    "{partition}: truncated from offset {from} to {to}; the high watermark was {high_watermark}"
                )
            }
            Self::IsrChangeProposed { partition, from, to } => {
                write!(f, "{partition}: proposing to change the ISR from {from:?} to {to:?}")
            }
            Self::IsrChangeRefused { partition, error } => {
                write!(f, "{partition}: ISR change refused: {error}")
            }
            Self::RemovedLog { partition } => write!(f, "{partition}: removed the log of a deleted topic"),
            Self::DeletedSegments { partition, count, start_offset } => {
                write!(f, "{partition}: deleted {count} segments; the log starts at {start_offset}")
            }
            Self::Compacted { partition, below, removed } => {
                write!(f, "{partition}: compacted below offset {below}, removing {removed} records")
            }
            Self::RestartedLog { partition, offset } => {
                write!(f, "{partition}: emptied the log, to go on from {offset}")
            }
            Self::Coordinating { partition, end_offset } => {
                write!(f, "{partition}: coordinating, with the state up to offset {end_offset}")
            }
            Self::Rebalanced { group, generation, members } => {
                write!(f, "group {group:?}: generation {generation} has {members} members")
            }
            Self::AbortedByCoordinator { transactional_id } => {
                write!(f, "aborting the open transaction of {transactional_id:?}, and fencing its producer")
            }
            Self::Unreachable { node, client_id } => write!(f, "client {client_id} cannot reach node {node}"),
            Self::ClosedConnection { reason } => write!(f, "closed a connection: {reason}"),
            Self::ShuttingDown => write!(f, "shutting down"),
            Self::BrokerRegistered { broker, epoch } => {
                write!(f, "broker {broker} registered with epoch {epoch}")
            }
            Self::Fenced { broker } => write!(f, "fenced broker {broker}"),
            Self::Unfenced { broker } => write!(f, "unfenced broker {broker}"),
            Self::Election { partition, leader: -1, epoch, .. } => {
                write!(f, "{partition}: offline in epoch {epoch}")
            }
            Self::Election { partition, leader, epoch, unclean } => {
                let how = if *unclean { " uncleanly" } else { "" };
                write!(f, "{partition}: elected broker {leader}{how} in epoch {epoch}")
            }
            Self::IsrChanged { partition, isr, elr } => write!(f, "{partition}: ISR {isr:?}, ELR {elr:?}"),
            Self::TopicCreated { topic } => write!(f, "created topic {topic}"),
            Self::TopicDeleted { topic } => write!(f, "deleted topic {topic}"),
        }
    }
}
