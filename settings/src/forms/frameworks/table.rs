//! Each framework's names for Kafka's settings, and its defaults.
//!
//! A rule's pattern is a regular expression for a whole key, in any case, and may go on with `=` and the value.
//! `<name>` is that of a channel, a binding or a connector, and `<key>` is a setting's. A rule without a pattern is a
//! default. Later rules override earlier ones, and what is set for a name overrides what is set for all.

use Goal::*;

/// Where a value goes. The text is empty for `<key>`, or is a key, or is `key=value` to set another value.
#[derive(Clone, Copy)]
pub enum Goal {
    Producer(&'static str),
    Consumer(&'static str),
    /// The named channel is a producer, or a consumer.
    Produces,
    Consumes,
    /// Whichever of the two knows the key.
    Client,
    /// A setting of the topic that the producer creates.
    Topic(&'static str),
    /// The value names the topic.
    Destination,
    /// The replication factor of the framework's internal topics. The text says what they hold.
    OwnTopics(&'static str),
    /// Another setting of the framework's internal topics. The text says what they hold.
    Unverified(&'static str),
    /// The framework ignores it, and the text is advice.
    Ignored(&'static str),
    /// The framework would not start with this value, and the text says what it accepts.
    Invalid(&'static str),
    /// It affects neither the topic nor the producer.
    Harmless,
    /// The named channel does not use Kafka.
    NotKafka,
    CreatesNoTopics,
}

#[derive(Clone, Copy)]
pub struct Framework {
    pub name: &'static str,
    /// Every key that is matched begins with this, which the patterns leave out.
    pub prefix: &'static str,
    pub rules: &'static [(&'static str, Goal)],
    /// A channel without a destination uses the topic of its own name.
    pub names_are_topics: bool,
}

/// The prefixes under which Spring Cloud Stream's rules see Spring Boot's own client settings.
pub const BOOT_PRODUCER: &str = "boot-producer.";
pub const BOOT_CONSUMER: &str = "boot-consumer.";

pub const CLOUD_STREAM: Framework = Framework {
    name: "Spring Cloud Stream before 5.0.2",
    prefix: "(?:spring.cloud.stream.)?",
    names_are_topics: true,
    rules: &[
        ("", Producer("acks=1")),
        ("", Producer("linger.ms=0")),
        ("", Consumer("enable.auto.commit=false")),
        ("kafka.binder.required.?acks", Producer("acks")),
        ("boot-producer.<key>", Producer("")),
        ("boot-consumer.<key>", Consumer("")),
        ("kafka.binder.configuration.<key>", Client),
        ("kafka.binder.producer.?properties.<key>", Producer("")),
        ("kafka.binder.consumer.?properties.<key>", Consumer("")),
        ("kafka.default.producer.compression.?type", Producer("compression.type")),
        ("kafka.default.producer.configuration.<key>", Producer("")),
        ("kafka.default.consumer.configuration.<key>", Consumer("")),
        ("kafka.binder.transaction.transaction.?id.?prefix", Producer("transactional.id")),
        ("kafka.binder.transaction.producer.configuration.<key>", Producer("")),
        ("kafka.binder.replication.?factor", Topic("replication.factor")),
        ("kafka.default.producer.topic.replication.?factor", Topic("replication.factor")),
        ("kafka.default.producer.topic.properties.<key>", Topic("")),
        ("kafka.binder.auto.?create.?topics=false", CreatesNoTopics),
        ("bindings.<name>.destination", Destination),
        ("bindings.<name>.binder=.*(rabbit|pulsar|solace|kinesis|pubsub|rocketmq).*", NotKafka),
        (r"(?:kafka.)?bindings.(?P<name>[^.]*-in-\d+|[^.]*input)\.<key>", Consumes),
        (r"(?:kafka.)?bindings.(?P<name>[^.]*-out-\d+|[^.]*output)\.<key>", Produces),
        ("(?:kafka.)?bindings.<name>.consumer.<key>", Consumes),
        ("bindings.<name>.group", Consumer("auto.offset.reset=earliest")),
        ("kafka.bindings.<name>.consumer.start.?offset", Consumer("auto.offset.reset")),
        ("kafka.bindings.<name>.consumer.configuration.<key>", Consumer("")),
        ("kafka.bindings.<name>.producer.compression.?type", Producer("compression.type")),
        ("kafka.bindings.<name>.producer.configuration.<key>", Producer("")),
        (
            "kafka.bindings.<name>.(?:producer|consumer).topic.replication.?factor",
            Topic("replication.factor"),
        ),
        ("kafka.bindings.<name>.(?:producer|consumer).topic.properties.<key>", Topic("")),
    ],
};

pub const QUARKUS: Framework = Framework {
    name: "Quarkus",
    prefix: "(?:mp.messaging.)?",
    names_are_topics: true,
    rules: &[
        ("", Producer("acks=1")),
        ("", Consumer("enable.auto.commit=false")),
        ("kafka.<key>", Client),
        ("connector.smallrye.kafka.<key>", Client),
        ("outgoing.<name>.<key>", Producer("")),
        ("incoming.<name>.<key>", Consumer("")),
        ("(?:outgoing|incoming).<name>.topic", Destination),
        ("(?:outgoing|incoming).<name>.enabled=false", NotKafka),
        (
            "(?:outgoing|incoming).<name>.connector=.*(amqp|camel|http|in-memory|jms|mqtt|pulsar|rabbitmq|sns|sqs|websocket).*",
            NotKafka,
        ),
    ],
};

pub const MICRONAUT: Framework = Framework {
    name: "Micronaut",
    prefix: "kafka.",
    names_are_topics: false,
    rules: &[
        ("<key>", Client),
        // A client without a section of its own gets the one named default.
        ("(?P<name>default)", Produces),
        ("producers.<name>.<key>", Producer("")),
        ("consumers.<name>.<key>", Consumer("")),
    ],
};

const CHANGELOGS: &str = "the changelogs and repartitioned records of Kafka Streams";

pub const STREAMS: Framework = Framework {
    name: "Kafka Streams",
    prefix: "",
    names_are_topics: false,
    rules: &[
        ("", Producer("linger.ms=100")),
        ("", Consumer("auto.offset.reset=earliest")),
        ("<key>", Client),
        ("producer.<key>", Producer("")),
        ("consumer.<key>", Consumer("")),
        ("main.consumer.<key>", Consumer("")),
        ("replication.?factor", OwnTopics(CHANGELOGS)),
        ("topic.<key>", Harmless),
        ("topic.(?:min.insync|unclean).<key>", Unverified(CHANGELOGS)),
        ("required.?acks", Harmless),
        ("", Consumer("enable.auto.commit=false")),
        ("processing.guarantee=([^ae].*)?", Invalid("at_least_once or exactly_once_v2")),
        ("processing.guarantee=exactly.once.*", Producer("enable.idempotence=true")),
        ("processing.guarantee=exactly.once.*", Consumer("isolation.level=read_committed")),
    ],
};

/// Where other frameworks keep the settings of Kafka Streams.
pub const STREAMS_PREFIXES: &[&str] = &[
    "spring.kafka.streams.(?:properties.)?",
    r"spring.cloud.stream.kafka.streams.binder.(?:functions.[^.]+\.)?(?:configuration.)?",
    "(?:quarkus.)?kafka-streams.",
    r"kafka\.streams\.[^.]+\.",
];

const WORKER_STATE: &str = "the offsets, connectors or statuses of Kafka Connect";

/// A worker's keys as they are, and each connector's under `connector.NAME`.
pub const CONNECT: Framework = Framework {
    name: "Kafka Connect",
    prefix: "",
    names_are_topics: false,
    rules: &[
        ("", Producer("acks=all")),
        ("", Producer("enable.idempotence=false")),
        ("", Producer("max.in.flight.requests.per.connection=1")),
        ("", Consumer("enable.auto.commit=false")),
        ("", Consumer("auto.offset.reset=earliest")),
        ("exactly.once.source.support=enabled", Producer("enable.idempotence=true")),
        ("producer.<key>", Producer("")),
        ("consumer.<key>", Consumer("")),
        ("acks|enable.idempotence", Ignored("a worker's producer settings need the prefix producer.")),
        ("replication.factor", Ignored("a worker has a separate one for each of its three storage topics")),
        ("(?:config|offset|status).storage.replication.factor", OwnTopics(WORKER_STATE)),
        ("(?:config|offset|status).storage.min.insync.replicas", Harmless),
        ("topic.creation.enable=false", CreatesNoTopics),
        ("connector.<name>.connector.class", Produces),
        ("connector.<name>.connector.class=.*Sink.*", Consumes),
        ("connector.<name>.worker.producer.<key>", Producer("")),
        ("connector.<name>.worker.exactly.once.source.support=enabled", Producer("enable.idempotence=true")),
        ("connector.<name>.producer.override.<key>", Producer("")),
        ("connector.<name>.consumer.override.<key>", Consumer("")),
        (
            "connector.<name>.producer.(?:acks|enable.idempotence)",
            Ignored("a connector's producer settings need the prefix producer.override."),
        ),
        ("connector.<name>.connector.class=.*MirrorSourceConnector", Topic("replication.factor=2")),
        ("connector.<name>.replication.factor", Topic("replication.factor")),
        ("connector.<name>.topic.creation.default.<key>", Topic("")),
    ],
};
