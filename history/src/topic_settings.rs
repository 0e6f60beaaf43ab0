//! The settings of a topic on which a verdict depends, read from Kafka's names and values.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicSettings {
    pub min_insync_replicas: u32,
    /// None if the log is never flushed by count.
    pub flush_messages: Option<u64>,
    pub unclean_election: bool,
    /// None, like `retention_bytes`, if there is no such limit.
    pub retention_ms: Option<u64>,
    pub retention_bytes: Option<u64>,
    pub compacted: bool,
    /// How long compaction keeps a tombstone.
    pub delete_retention_ms: Option<u64>,
}

impl TopicSettings {
    /// Kafka's default. Retention at least this long deletes nothing during a run, unless it is stamped as older.
    pub const WEEK_MS: u64 = 7 * 24 * 3600 * 1000;

    /// Those that [`Self::of`] reads.
    pub const KEYS: [&str; 7] = [
        "cleanup.policy",
        "delete.retention.ms",
        "flush.messages",
        "min.insync.replicas",
        "retention.bytes",
        "retention.ms",
        "unclean.leader.election.enable",
    ];

    /// The one of those whose default this setting of a broker is.
    pub fn key_with_default(broker_key: &str) -> Option<&'static str> {
        let key = match broker_key {
            "log.flush.interval.messages" => "flush.messages",
            "log.cleaner.delete.retention.ms" => "delete.retention.ms",
            other => other.strip_prefix("log.").unwrap_or(other),
        };
        Self::KEYS.into_iter().find(|known| *known == key)
    }

    /// What is left out has Kafka's default.
    pub fn of(config: &BTreeMap<String, String>) -> Self {
        let text = |key: &str| config.get(key).map(|value| value.trim());
        let number = |key: &str| text(key)?.parse::<u64>().ok();
        let has_policy = |policy| text("cleanup.policy").unwrap_or("delete").contains(policy);
        let limit = |key: &str, policy| number(key).filter(|_| has_policy(policy));
        Self {
            min_insync_replicas: number("min.insync.replicas").and_then(|it| it.try_into().ok()).unwrap_or(1),
            flush_messages: number("flush.messages").filter(|count| *count < i64::MAX.unsigned_abs()),
            unclean_election: text("unclean.leader.election.enable")
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
            retention_ms: limit("retention.ms", "delete"),
            retention_bytes: limit("retention.bytes", "delete"),
            compacted: has_policy("compact"),
            delete_retention_ms: limit("delete.retention.ms", "compact"),
        }
    }

    /// Whether the start of the log can be deleted during a run, if records are stamped as they are sent.
    pub fn has_retention(&self) -> bool {
        self.retention_ms.is_some_and(|millis| millis < Self::WEEK_MS) || self.retention_bytes.is_some()
    }
}
