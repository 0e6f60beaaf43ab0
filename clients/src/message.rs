//! Two facts about a message that librdkafka has and the rdkafka crate does not pass on. The checker needs both to
//! tell a deposed leader's word from the true leader's.
#![allow(unsafe_code)]

use highwater_history::{Epoch, NodeId};
use rdkafka::bindings::{rd_kafka_message_broker_id, rd_kafka_message_leader_epoch};
use rdkafka::message::BorrowedMessage;

/// The broker that acknowledged or served it.
pub fn broker(message: &BorrowedMessage) -> Option<NodeId> {
    // SAFETY: the pointer is valid while the message is borrowed, and the function only reads it.
    let broker = unsafe { rd_kafka_message_broker_id(message.ptr()) };
    (broker >= 0).then_some(broker)
}

/// The leader epoch in a consumed message's batch.
pub fn leader_epoch(message: &BorrowedMessage) -> Option<Epoch> {
    // SAFETY: as above. It returns -1 for a message that was not consumed.
    let epoch = unsafe { rd_kafka_message_leader_epoch(message.ptr()) };
    (epoch >= 0).then_some(epoch)
}
