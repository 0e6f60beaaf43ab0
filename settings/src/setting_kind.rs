//! Recognises the name of a durability setting in any spelling.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SettingKind {
    Acks,
    Idempotence,
    Replication,
    MinIsr,
    Unclean,
    Flushing,
}

use SettingKind::*;

impl SettingKind {
    /// Any definition of a cluster or a topic decides these, if only through its defaults.
    pub const OF_TOPICS: &[Self] = &[Replication, MinIsr, Unclean];
    pub const OF_PRODUCERS: &[Self] = &[Acks, Idempotence];

    /// `name` is a key with its parent keys, such as `app.kafka.minInSyncReplicas`.
    pub fn of(name: &str) -> Option<Self> {
        let lower = name.to_ascii_lowercase();
        // This cheap test rejects most names, which keeps a large file quick.
        if !["ack", "idempot", "repl", "isr", "sync", "lean", "flush", "rf"]
            .iter()
            .any(|part| lower.contains(part))
        {
            return None;
        }
        let spaced = regex!(r"([a-z0-9])([A-Z])").replace_all(name, "$1 $2").to_ascii_lowercase();
        let words = spaced.split(|char: char| !char.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut words = Vec::from_iter(words);
        while words.last().is_some_and(|word| TRAILING.contains(word)) {
            words.pop();
        }
        let kind = kind_of(&words)?;
        (!is_of_something_else(&words)).then_some(kind)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Acks => "a producer's acks",
            Idempotence => "a producer's idempotence",
            Replication => "a replication factor",
            MinIsr => "a minimum of in-sync replicas",
            Unclean => "unclean leader election",
            Flushing => "a setting for flushing",
        }
    }

    /// How `--set` gives it.
    pub fn example(self) -> &'static str {
        match self {
            Acks => "acks=0|1|all",
            Idempotence => "enable.idempotence=true|false",
            Replication => "replication.factor=N",
            MinIsr => "min.insync.replicas=N",
            Unclean => "unclean.leader.election.enable=true|false",
            Flushing => "flush.messages=N",
        }
    }
}

/// Words at the end of a name that are ignored.
const TRAILING: &[&str] =
    &["config", "count", "default", "enable", "enabled", "level", "num", "number", "setting", "value"];

fn kind_of(words: &[&str]) -> Option<SettingKind> {
    let (joined, last) = (words.concat(), *words.last()?);
    let has = |part: &str| joined.contains(part);
    let is_of_a_producer = (has("kafka") || has("produc")) && !has("consumer") && !has("listener");
    let ends = |pattern: &regex_lite::Regex| pattern.is_match(&joined);
    if last == "acks"
        || ends(regex!("(required?|producer|kafka)acks?$"))
        || (is_of_a_producer && ends(regex!("acknowledge?ments?$|acksmode$|producerackmode$")))
        || (is_of_a_producer && last == "ack")
    {
        Some(Acks)
    } else if ends(regex!("idempoten(ce|t)(enabled?|producer|writes?)?$"))
        || (is_of_a_producer && last == "idempotency")
    {
        Some(Idempotence)
    } else if ends(regex!("insync(replicas?)?$|min(imum)?(isrs?|syncreplicas?)$")) || last == "isr" {
        Some(MinIsr)
    } else if ends(regex!("unclean(leader)?(elections?)?(enabled?)?$")) {
        Some(Unclean)
    } else if ends(regex!("repl(icas?|ications?)?factor$|(kafka|topics?)(replication|rf)$"))
        || (has("topic") && ["replicas", "replica", "replication", "rf"].contains(&last))
    {
        Some(Replication)
    } else if ends(regex!("flush(interval)?messages$|logflush(scheduler)?interval(ms)?$|^flushms$"))
        || ((has("kafka") || has("topic")) && ends(regex!("flushms$")))
    {
        Some(Flushing)
    } else {
        None
    }
}

/// Internal topics, the topics of Kafka's companions, metrics, and other products that replicate.
fn is_of_something_else(words: &[&str]) -> bool {
    let joined = words.concat();
    let internal = regex!(
        "(offsetstopic|transactionstatelog|coordinatorstatetopic|(config|offset|status)storage|licen[cs]e(topic)?|\
         balancer(topic)?|metadatatopic|tiermetadata|reporter(result|error)?topic|internaltopics?|queuetopic|\
         (heartbeats|checkpoints|offsetsyncs|samplestore|metrics|confluent|command|interceptor|exporter)topic|\
         under|at)(replicationfactor|replicas|replication|minisr)$"
    );
    let companions = regex!("controlcenter|ksql|kafkastore|cruisecontrol|schemahistory|databasehistory");
    let products = regex!(
        "^(arangodb|camunda|cassandra|clickhouse|cortex|dfs|druid|hadoop|hazelcast|hdfs|ignite|ingester|loki|\
         mimir|pinot|pulsar|qdrant|rabbit|rabbitmq|scylla|solr|tempo|thanos|yugabyte|zeebe)$"
    );
    let from_the_product = words.iter().rposition(|word| products.is_match(word)).map(|at| &words[at..]);
    internal.is_match(&joined)
        || companions.is_match(&joined)
        || from_the_product.is_some_and(|words| !words.contains(&"kafka"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_known_in_any_spelling() {
        for (kind, names) in [
            (
                Acks,
                "acks KAFKA_ACKS requiredAcks REQUIREDACKS app.producer.ack Kafka:Producer:Acks kafka.ackLevel",
            ),
            (
                Idempotence,
                "EnableIdempotence producer.idempotent KAFKA_IDEMPOTENCE_ENABLED kafka.idempotency",
            ),
            (
                Replication,
                "replicationFactor topics.transactions.replicas KAFKA_RF default_replication_factor",
            ),
            (MinIsr, "min.insync.replicas minInSyncReplicas MIN_ISR min-in-sync-replicas topic.minIsr"),
            (Unclean, "unclean.leader.election.enable uncleanLeaderElection ALLOW_UNCLEAN"),
            (Flushing, "flush.ms flush_messages logFlushIntervalMs log.flush.scheduler.interval.ms"),
        ] {
            names.split(' ').for_each(|name| assert_eq!(SettingKind::of(name), Some(kind), "{name}"));
        }
    }

    #[test]
    fn what_only_sounds_like_one_is_not() {
        let names = "stacks callbacks spec.replicas spring.kafka.listener.ack-mode api.idempotency-key \
                     KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR CONNECT_OFFSET_FLUSH_INTERVAL_MS transactionStateLogMinIsr \
                     CONTROL_CENTER_REPLICATION_FACTOR cassandra.replication-factor POSTGRES_REPLICATION_MODE \
                     UnderMinIsr hibernate.flush-mode flush.size";
        names.split_whitespace().for_each(|name| assert_eq!(SettingKind::of(name), None, "{name}"));
    }
}
