//! Which of Kafka's and librdkafka's settings can neither load code nor reach a file or an address.
//!
//! Both have many that can, and keep adding more, so this lists what is safe instead.

/// Settings that take a word, a list of words or a name of the user's choice.
const TAKE_WORDS: &[&str] = &[
    "acks",
    "auto.offset.reset",
    "broker.address.family",
    "broker.rack",
    "broker.version.fallback",
    "buffer.memory.allocation.strategy",
    "client.dns.lookup",
    "client.id",
    "client.rack",
    "debug",
    "group.consumer.migration.policy",
    "group.coordinator.rebalance.protocols",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.protocol.type",
    "group.remote.assignor",
    "inter.broker.protocol.version",
    "isolation.level",
    "log.thread.name",
    "metadata.recovery.strategy",
    "metrics.recording.level",
    "partitioner",
    "queuing.strategy",
    "request.required.acks",
    "sasl.password",
    "sasl.username",
    "share.acknowledgement.mode",
    "share.acquire.mode",
    "share.auto.offset.reset",
    "share.isolation.level",
    "transactional.id",
];

/// The same, by how the name ends. A word where a quantity belongs is a mistake, which the run then names.
const ENDINGS_THAT_TAKE_WORDS: &[&str] = &[
    "cleanup.policy",
    "compression.codec",
    "compression.type",
    "message.format.version",
    "message.timestamp.type",
    ".bytes",
    ".enable",
    ".factor",
    ".messages",
    ".ms",
    ".partitions",
    ".replicas",
    ".size",
];

/// These choose an algorithm, by a short name or by a class. Those that come with Kafka are safe.
const CHOOSE_AN_ALGORITHM: &[&str] = &[
    "group.consumer.assignors",
    "group.share.assignors",
    "partition.assignment.strategy",
    "partitioner.class",
    "replica.selector.class",
];
const ALGORITHMS: &[&str] = &["cooperative-sticky", "range", "roundrobin", "simple", "uniform"];

/// The last part of a name under which even a number would be taken for a file, a class, a command or a host.
const NAMES_SOMETHING: &[&str] = &[
    "class",
    "classes",
    "cmd",
    "connect",
    "dir",
    "dirs",
    "file",
    "keytab",
    "list",
    "location",
    "name",
    "path",
    "paths",
    "providers",
    "reporters",
    "servers",
    "url",
];

pub fn is_inert(key: &str, value: &str) -> bool {
    if !is_made_of(key, "._") {
        return false;
    }
    // librdkafka takes a topic's settings with this prefix too.
    let key = key.strip_prefix("topic.").unwrap_or(key);
    if value.is_empty() || (key == "security.protocol" && value.eq_ignore_ascii_case("plaintext")) {
        return true;
    }
    if CHOOSE_AN_ALGORITHM.contains(&key) {
        let is_kafkas = |name: &str| name.starts_with("org.apache.kafka.") && is_made_of(name, ".");
        return value.split(',').map(str::trim).all(|name| ALGORITHMS.contains(&name) || is_kafkas(name));
    }
    if TAKE_WORDS.contains(&key) || ENDINGS_THAT_TAKE_WORDS.iter().any(|ending| key.ends_with(ending)) {
        return is_made_of(value, "_-+.,:* ");
    }
    let is_quantity =
        value.parse::<f64>().is_ok_and(f64::is_finite) || value.to_ascii_lowercase().parse::<bool>().is_ok();
    let last = key.rsplit(['.', '_']).next().unwrap_or(key).to_ascii_lowercase();
    is_quantity && !NAMES_SOMETHING.contains(&last.as_str())
}

/// Of letters, digits and these others.
fn is_made_of(text: &str, others: &str) -> bool {
    text.chars().all(|char| char.is_ascii_alphanumeric() || others.contains(char))
}

#[cfg(test)]
mod tests {
    use super::is_inert;

    #[test]
    fn ordinary_settings_are_inert() {
        for (key, value) in [
            ("flush.messages", "1"),
            ("enable.idempotence", "True"),
            ("retention.ms", "-1"),
            ("acks", "all"),
            ("group.protocol", "consumer"),
            ("topic.compression.type", "zstd"),
            ("log.cleanup.policy", "compact, delete"),
            ("inter.broker.protocol.version", "3.6-IV2"),
            ("leader.replication.throttled.replicas", "*"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"),
            ("metric.reporters", ""),
        ] {
            assert!(is_inert(key, value), "{key}");
        }
    }

    #[test]
    fn what_can_name_code_a_file_or_a_host_is_not() {
        for (key, value) in [
            ("plugin.library.paths", "./theirs.so"),
            ("plugin.library.paths", "1"),
            ("metric.reporters", "their.Reporter"),
            ("partition.assignment.strategy", "range,their.Assignor"),
            ("sasl.kerberos.kinit.cmd", "true"),
            ("bootstrap.servers", "127.1"),
            ("a.setting.of.tomorrow", "word"),
            ("compression.type", "${file:theirs.properties:key}"),
            ("client.id", "a\nmetric.reporters=x"),
            ("a\nmetric.reporters=x\nb", "1"),
        ] {
            assert!(!is_inert(key, value), "{key}");
        }
    }
}
