//! How librdkafka spells its settings, and the one event that it reports only in its log.

use crate::Event;

/// Other names for a setting, each with its main name.
const ALIASES: [(&str, &str); 7] = [
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("retries", "message.send.max.retries"),
];

pub fn main_name(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

/// librdkafka also takes its topic settings with this prefix.
pub fn without_topic_prefix(key: &str) -> &str {
    key.strip_prefix("topic.").unwrap_or(key)
}

pub fn parse_bool(value: &str) -> Option<bool> {
    match &*value.to_ascii_lowercase() {
        "true" | "t" | "1" => Some(true),
        "false" | "f" | "0" => Some(false),
        _ => None,
    }
}

/// The topic and partition in a line such as `[thrd:main]: orders [2]: offset reset (at offset 42, broker 1) to …`.
pub fn offset_reset_in(line: &str) -> Option<(&str, i32)> {
    let (before, index) = line.split_once("]: offset reset")?.0.rsplit_once(" [")?;
    Some((before.rsplit(' ').next()?, index.parse().ok()?))
}

/// The built-in client turns that line into an event, but a stored history may have the line instead.
pub(crate) fn migrate(event: &mut Event) {
    if let Event::ClientError { client, error } = event
        && let Some((topic, index)) = offset_reset_in(error)
    {
        *event = Event::OffsetReset { client: *client, topic: topic.to_owned(), index };
    }
}
