//! Every setting that the broker implements, with Kafka's name, default and range.

use super::ConfigError;
use crate::check_bug;

const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
pub(crate) const MIN_ISR: &str = "min.insync.replicas";
const NEVER: &str = "9223372036854775807";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    /// A 32-bit integer of at least this.
    Int(i64),
    /// A 64-bit integer of at least this.
    Long(i64),
    Bool,
    /// Kafka allows more values, but only the default is implemented.
    Fixed,
    /// Some of these words.
    List(&'static [&'static str]),
    /// A number from 0 to 1.
    Ratio,
    /// Nothing, or this.
    Optional(&'static str),
    /// `*`, or any number of PARTITION:BROKER.
    Replicas,
    Bug,
    /// Parsed when the node's configuration is read.
    Text,
}

#[derive(Debug)]
pub(crate) struct Setting {
    pub name: &'static str,
    /// For a topic setting, the broker setting that gives its default, if any. Otherwise the same as `name`.
    pub broker_name: &'static str,
    pub kind: Kind,
    /// Empty if there is none.
    pub default: &'static str,
}

const fn setting(name: &'static str, kind: Kind, default: &'static str) -> Setting {
    Setting { name, broker_name: name, kind, default }
}

const fn topic(name: &'static str, broker_name: &'static str, kind: Kind, default: &'static str) -> Setting {
    Setting { name, broker_name, kind, default }
}

pub(crate) const BROKER_SETTINGS: &[Setting] = &[
    setting("advertised.listeners", Kind::Text, ""),
    setting("auto.create.topics.enable", Kind::Bool, "true"),
    setting("auto.leader.rebalance.enable", Kind::Bool, "true"),
    setting("broker.heartbeat.interval.ms", Kind::Int(1), "2000"),
    setting("broker.rack", Kind::Text, ""),
    setting("broker.session.timeout.ms", Kind::Int(2), "9000"),
    setting("controlled.shutdown.enable", Kind::Bool, "true"),
    setting("controller.listener.names", Kind::Text, ""),
    setting("controller.quorum.fetch.timeout.ms", Kind::Int(2), "2000"),
    setting("controller.quorum.request.timeout.ms", Kind::Int(2), "2000"),
    setting("controller.quorum.retry.backoff.ms", Kind::Int(1), "20"),
    setting("controller.quorum.voters", Kind::Text, ""),
    setting("controller.socket.timeout.ms", Kind::Int(2), "30000"),
    setting("default.replication.factor", Kind::Int(1), "1"),
    setting("delete.topic.enable", Kind::Bool, "true"),
    setting("fetch.max.bytes", Kind::Int(1024), "57671680"),
    setting("group.initial.rebalance.delay.ms", Kind::Int(0), "3000"),
    setting("group.max.session.timeout.ms", Kind::Int(1), "1800000"),
    setting("group.min.session.timeout.ms", Kind::Int(1), "6000"),
    setting("highwater.bug", Kind::Bug, ""),
    setting("highwater.elr", Kind::Bool, "true"),
    setting("initial.broker.registration.timeout.ms", Kind::Int(1), "60000"),
    setting("inter.broker.listener.name", Kind::Text, "PLAINTEXT"),
    setting("leader.imbalance.check.interval.seconds", Kind::Long(1), "300"),
    setting("listener.security.protocol.map", Kind::Text, ""),
    setting("listeners", Kind::Text, ""),
    setting("log.cleaner.backoff.ms", Kind::Long(1), "15000"),
    setting("log.dirs", Kind::Text, ""),
    setting("log.flush.scheduler.interval.ms", Kind::Long(1), NEVER),
    setting("log.initial.task.delay.ms", Kind::Long(0), "30000"),
    setting("log.retention.check.interval.ms", Kind::Long(1), "300000"),
    setting("log.retention.hours", Kind::Int(i32::MIN as i64), ""),
    setting("log.retention.minutes", Kind::Int(i32::MIN as i64), ""),
    setting("node.id", Kind::Int(0), ""),
    setting("num.partitions", Kind::Int(1), "1"),
    setting("offsets.commit.timeout.ms", Kind::Int(1), "5000"),
    setting("offsets.topic.num.partitions", Kind::Int(1), "50"),
    setting("offsets.topic.replication.factor", Kind::Int(1), "3"),
    setting("process.roles", Kind::Text, ""),
    setting("replica.fetch.backoff.ms", Kind::Int(0), "1000"),
    setting("replica.fetch.max.bytes", Kind::Int(0), "1048576"),
    setting("replica.fetch.min.bytes", Kind::Int(1), "1"),
    setting("replica.fetch.response.max.bytes", Kind::Int(0), "10485760"),
    setting("replica.fetch.wait.max.ms", Kind::Int(1), "500"),
    setting("replica.high.watermark.checkpoint.interval.ms", Kind::Long(1), "5000"),
    setting("replica.lag.time.max.ms", Kind::Long(2), "30000"),
    setting("replica.selector.class", Kind::Optional(RACK_AWARE), ""),
    setting("replica.socket.timeout.ms", Kind::Int(1), "30000"),
    setting("socket.connection.setup.timeout.ms", Kind::Long(1), "10000"),
    setting("transaction.abort.timed.out.transaction.cleanup.interval.ms", Kind::Int(1), "10000"),
    setting("transaction.max.timeout.ms", Kind::Int(1), "900000"),
    setting("transaction.partition.verification.enable", Kind::Bool, "true"),
    setting("transaction.state.log.min.isr", Kind::Int(1), "2"),
    setting("transaction.state.log.num.partitions", Kind::Int(1), "50"),
    setting("transaction.state.log.replication.factor", Kind::Int(1), "3"),
    setting("unclean.leader.election.interval.ms", Kind::Long(1), "300000"),
];

pub(crate) const TOPIC_SETTINGS: &[Setting] = &[
    topic("cleanup.policy", "log.cleanup.policy", Kind::List(&["compact", "delete"]), "delete"),
    topic("compression.type", "compression.type", Kind::Fixed, "producer"),
    topic("delete.retention.ms", "log.cleaner.delete.retention.ms", Kind::Long(0), "86400000"),
    topic("flush.messages", "log.flush.interval.messages", Kind::Long(1), NEVER),
    topic("flush.ms", "log.flush.interval.ms", Kind::Long(0), NEVER),
    topic(FOLLOWER_THROTTLE.replicas, "", Kind::Replicas, ""),
    topic("internal.segment.bytes", "internal.log.segment.bytes", Kind::Int(1), ""),
    topic(LEADER_THROTTLE.replicas, "", Kind::Replicas, ""),
    topic("max.message.bytes", "message.max.bytes", Kind::Int(0), "1048588"),
    topic("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", Kind::Long(0), "3600000"),
    topic("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", Kind::Long(0), NEVER),
    topic("message.timestamp.type", "log.message.timestamp.type", Kind::Fixed, "CreateTime"),
    topic("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Kind::Ratio, "0.5"),
    topic("min.insync.replicas", "min.insync.replicas", Kind::Int(1), "1"),
    topic("retention.bytes", "log.retention.bytes", Kind::Long(i64::MIN), "-1"),
    topic("retention.ms", "log.retention.ms", Kind::Long(-1), "604800000"),
    topic("segment.bytes", "log.segment.bytes", Kind::Int(1024 * 1024), "1073741824"),
    topic("segment.ms", "log.roll.ms", Kind::Long(1), "604800000"),
    topic("unclean.leader.election.enable", "unclean.leader.election.enable", Kind::Bool, "false"),
];

/// The names of one side's replication throttle: a topic's setting, and a broker's.
pub(crate) struct ThrottleNames {
    pub replicas: &'static str,
    pub rate: &'static str,
}

pub(crate) const LEADER_THROTTLE: ThrottleNames = ThrottleNames {
    replicas: "leader.replication.throttled.replicas",
    rate: "leader.replication.throttled.rate",
};
pub(crate) const FOLLOWER_THROTTLE: ThrottleNames = ThrottleNames {
    replicas: "follower.replication.throttled.replicas",
    rate: "follower.replication.throttled.rate",
};

/// These are given only while the cluster runs, never in a file.
pub(crate) const RATE_SETTINGS: &[Setting] =
    &[setting(FOLLOWER_THROTTLE.rate, Kind::Long(0), ""), setting(LEADER_THROTTLE.rate, Kind::Long(0), "")];

/// The broker settings that give topics their defaults.
pub(crate) fn log_defaults() -> impl Iterator<Item = &'static Setting> {
    TOPIC_SETTINGS.iter().filter(|setting| !setting.broker_name.is_empty())
}

pub(super) fn broker_setting(key: &str) -> Option<&'static Setting> {
    BROKER_SETTINGS.iter().chain(log_defaults()).find(|setting| setting.broker_name == key)
}

/// Checks a change to a running broker.
pub(crate) fn check_dynamic_setting(key: &str, value: &str) -> Result<(), ConfigError> {
    let setting = log_defaults().chain(RATE_SETTINGS).find(|setting| setting.broker_name == key);
    let setting =
        setting.ok_or_else(|| "the bundled broker cannot change this setting while it runs".to_owned());
    setting.and_then(|setting| setting.check(value.trim())).map_err(|cause| ConfigError::new(key, cause))
}

/// The partition and broker of each entry in a list of throttled replicas. None for a malformed one.
pub(super) fn listed_replicas(list: &str) -> impl Iterator<Item = Option<(i32, i32)>> {
    let parse = |(partition, broker): (&str, &str)| partition.parse().ok().zip(broker.parse().ok());
    super::listeners::items(list).map(move |item| item.split_once(':').and_then(parse))
}

pub(super) fn topic_setting(key: &str) -> Option<&'static Setting> {
    TOPIC_SETTINGS.iter().find(|setting| setting.name == key)
}

/// Checks one line of a node's properties. A setting that the broker does not implement is an error.
pub fn check_broker_setting(key: &str, value: &str) -> Result<(), ConfigError> {
    let unknown = || {
        match topic_setting(key) {
        Some(topic) if topic.broker_name.is_empty() => "it is a topic setting".to_owned(),
        Some(topic) => format!("it is a topic setting; the broker's name for it is {}", topic.broker_name),
        None => "the bundled broker does not implement a broker setting of this name; check the spelling, or use --target kafka:VERSION".to_owned(),
    }
    };
    let setting = broker_setting(key).ok_or_else(unknown);
    setting.and_then(|setting| setting.check(value.trim())).map_err(|cause| ConfigError::new(key, cause))
}

/// Checks one setting of a topic. A setting that the broker does not implement is an error.
pub fn check_topic_setting(key: &str, value: &str) -> Result<(), ConfigError> {
    let unknown = || {
        match log_defaults().find(|topic| topic.broker_name == key) {
        Some(topic) => format!("it is a broker setting; the topic's name for it is {}", topic.name),
        None => "the bundled broker does not implement a topic setting of this name; check the spelling, or use --target kafka:VERSION".to_owned(),
    }
    };
    let setting = topic_setting(key).ok_or_else(unknown);
    setting.and_then(|setting| setting.check(value.trim())).map_err(|cause| ConfigError::new(key, cause))
}

impl Setting {
    fn check(&self, value: &str) -> Result<(), String> {
        let between = |min, max| match value.parse::<i64>() {
            Ok(number) if (min..=max).contains(&number) => Ok(()),
            _ => Err(format!("`{value}` is not a whole number from {min} to {max}")),
        };
        match self.kind {
            Kind::Int(min) => between(min, i32::MAX.into()),
            Kind::Long(min) => between(min, i64::MAX),
            Kind::Bool if !["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word)) => {
                Err(format!("`{value}` is neither true nor false"))
            }
            Kind::Fixed if value != self.default => {
                Err(format!("the bundled broker implements only `{}`, not `{value}`", self.default))
            }
            Kind::List(words) if !value.split(',').all(|word| words.contains(&word.trim())) => {
                Err(format!("`{value}` is not a list of {}", words.join(" and ")))
            }
            Kind::Ratio if !value.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)) => {
                Err(format!("`{value}` is not a number from 0 to 1"))
            }
            Kind::Optional(only) if !["", only].contains(&value) => {
                Err(format!("the bundled broker implements only `{only}`, not `{value}`"))
            }
            Kind::Replicas if value != "*" && listed_replicas(value).any(|replica| replica.is_none()) => {
                Err(format!("`{value}` is neither `*` nor a list of PARTITION:BROKER"))
            }
            Kind::Bug => check_bug(value),
            _ => Ok(()),
        }
    }
}
