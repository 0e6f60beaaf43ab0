//! What librdkafka offers and the rdkafka crate does not expose: a message's broker and leader epoch, by which the
//! checker tells a former leader from the current one, and a way to crash a consumer.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;

use highwater_history::{Epoch, NodeId};
use rdkafka::bindings::{
    RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE, rd_kafka_destroy_flags, rd_kafka_message_broker_id,
    rd_kafka_message_leader_epoch,
};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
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

/// Ends a consumer without leaving its group. The few allocations on the Rust side are leaked.
pub fn crash(consumer: BaseConsumer<impl ConsumerContext>) {
    let consumer = ManuallyDrop::new(consumer);
    // SAFETY: the consumer is owned and has no message out, and nothing uses or drops it afterwards.
    unsafe { rd_kafka_destroy_flags(consumer.client().native_ptr(), RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) };
}
