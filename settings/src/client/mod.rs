//! The producer's and consumer's effective settings, by the rules of their client.

mod choice;
pub mod consumer;
mod family;
pub mod producer;
mod reader;

use highwater_history::librdkafka::{main_name, without_topic_prefix};

pub use choice::choose;
pub use family::family;

const IDEMPOTENCE: &str = "enable.idempotence";
const IN_FLIGHT: &str = "max.in.flight.requests.per.connection";
pub const USED_IN_TEST: &[&str] =
    &["acks", IDEMPOTENCE, "retries", IN_FLIGHT, "linger.ms", "batch.size", "compression.type"];

/// Java's name for a setting, given any of librdkafka's.
pub fn java_name(key: &str) -> &str {
    match main_name(without_topic_prefix(key)) {
        "message.send.max.retries" => "retries",
        "message.timeout.ms" => "delivery.timeout.ms",
        name => name,
    }
}
