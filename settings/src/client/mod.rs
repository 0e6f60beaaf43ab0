//! The producer's and consumer's effective settings, by the rules of their client.

mod choice;
pub mod consumer;
mod family;
pub mod producer;
mod reader;

pub use choice::choose;
pub use family::family;

const IDEMPOTENCE: &str = "enable.idempotence";
const IN_FLIGHT: &str = "max.in.flight.requests.per.connection";
pub const USED_IN_TEST: &[&str] =
    &["acks", IDEMPOTENCE, "retries", IN_FLIGHT, "linger.ms", "batch.size", "compression.type"];

/// librdkafka's other names, with Java's.
const ALIASES: &[(&str, &str)] = &[
    ("request.required.acks", "acks"),
    ("message.send.max.retries", "retries"),
    ("max.in.flight", IN_FLIGHT),
    ("queue.buffering.max.ms", "linger.ms"),
    ("compression.codec", "compression.type"),
    ("message.timeout.ms", "delivery.timeout.ms"),
];

pub fn java_name(key: &str) -> &str {
    let key = key.strip_prefix("topic.").unwrap_or(key);
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}
