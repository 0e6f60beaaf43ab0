//! What librdkafka offers and the rdkafka crate does not pass on: two facts by which the checker tells a deposed
//! leader's word from the true leader's, and a way to crash.
#![allow(unsafe_code)]

use highwater_history::{Epoch, NodeId};
use rdkafka::ClientContext;
use rdkafka::bindings::{
    rd_kafka_message_broker_id, rd_kafka_message_leader_epoch, rd_kafka_test_fatal_error,
};
use rdkafka::client::Client;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;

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

/// After a fatal error, a consumer closes without a word to its group.
pub fn raise_fatal_error(client: &Client<impl ClientContext>) {
    let error = RDKafkaRespErr::RD_KAFKA_RESP_ERR__FAIL;
    // SAFETY: the handle is valid while the client is borrowed, and the reason is copied.
    unsafe { rd_kafka_test_fatal_error(client.native_ptr(), error, c"crashed on purpose".as_ptr()) };
}
