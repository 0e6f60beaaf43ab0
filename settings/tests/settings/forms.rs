//! Each form gives the right settings, from the right line.

use highwater_settings::{Client, Options, Platform};

use crate::reading::*;

fn plainly(names: &str) -> highwater_settings::Reading {
    of_fixtures(names, &Options::default())
}

#[test]
fn a_server_file_leaves_replication_at_its_defaults() {
    let reading = plainly("server.properties");
    assert_settings(
        &reading,
        "replication.factor=1 min.insync.replicas=1 flush.messages=9223372036854775807 acks=all",
    );
    assert_warnings(
        &reading,
        &[
            "server.properties:12: zookeeper.session.tmeout.ms is not a setting of a broker, and has no effect; did you mean zookeeper.session.timeout.ms?",
            "server.properties:7: offsets.topic.replication.factor=1 makes the internal topic __consumer_offsets weak",
            "server.properties:8",
            "server.properties:9",
        ],
    );
    assert!(
        reading
            .warnings
            .iter()
            .any(|warning| warning.starts_with("not used in the test: log.retention.hours"))
    );
}

#[test]
fn apaches_compose_has_anchors_and_a_controller_that_is_no_broker() {
    let reading = plainly("apache-compose.yml");
    assert_settings(&reading, "replication.factor=3@3 min.insync.replicas=2@4");
    assert_warnings(
        &reading,
        &[
            "__consumer_offsets weak",
            "the controllers lack default.replication.factor",
            "no file gives the controllers",
        ],
    );
    let zones = reading.zones.as_ref().unwrap();
    assert_eq!((zones.count(), zones.most_replicas_in_one(3), version(&reading)), (2, 2, None));
}

#[test]
fn confluents_compose_has_defaults_in_variables_and_a_version_of_its_own() {
    let reading = plainly("confluent-compose.yml");
    assert_settings(
        &reading,
        "replication.factor=1 min.insync.replicas=2@12 enable.idempotence=true linger.ms=0",
    );
    assert_warnings(&reading, &["above the replication factor of 1"]);
    assert_eq!((version(&reading).as_deref(), reading.zookeeper), (Some("3.1"), true));
    let environment = [("FIXTURE_MIN_ISR".to_owned(), "1".to_owned())].into();
    assert_settings(
        &of_fixtures("confluent-compose.yml", &Options { environment, ..Options::default() }),
        "min.insync.replicas=1@12",
    );
}

#[test]
fn bitnamis_compose_takes_only_its_own_prefix() {
    let reading = plainly("bitnami-compose.yml");
    assert_settings(
        &reading,
        "min.insync.replicas=1 flush.messages=1@9 replication.factor=2@16 unclean.leader.election.enable=true@16",
    );
    assert_warnings(
        &reading,
        &[
            "bitnami-compose.yml:10: this image ignores KAFKA_MIN_INSYNC_REPLICAS",
            "a quorum of two controllers",
        ],
    );
    assert_eq!(
        (version(&reading).as_deref(), &reading.configurations[0].topics[..]),
        (Some("3.6"), &["orders".to_owned()][..])
    );
}

#[test]
fn compose_reads_its_env_files_and_a_later_file_overrides() {
    let base =
        "services:\n  k:\n    image: apache/kafka:${TAG}\n    env_file: k.env\n    deploy: {replicas: 3}\n";
    let files: &[(&str, &[u8])] = &[
        ("compose.yml", base.as_bytes()),
        ("override.yml", b"services:\n  k:\n    environment:\n      KAFKA_MIN_INSYNC_REPLICAS: 2\n"),
        (".env", b"TAG='3.8.1' # pinned\n"),
        ("k.env", b"KAFKA_MIN_INSYNC_REPLICAS=1\nKAFKA_DEFAULT_REPLICATION_FACTOR=3\n"),
    ];
    let reading = of_files(files, &Options::default()).unwrap();
    assert_settings(&reading, "replication.factor=3@2 min.insync.replicas=2@4");
    assert_eq!((version(&reading).as_deref(), reading.inputs.len()), (Some("3.8.1"), 4));
}

#[test]
fn strimzi_counts_only_the_pools_of_brokers() {
    let reading = plainly("strimzi-kraft.yaml");
    assert_settings(&reading, "replication.factor=3@35 min.insync.replicas=2@36");
    assert_eq!((version(&reading).as_deref(), &reading.ephemeral), (Some("3.9.0"), &None));
    assert_warnings(&reading, &["strimzi-kraft.yaml:9: the cluster's metadata is lost"]);
}

#[test]
fn older_strimzi_has_its_storage_in_the_kafka_resource() {
    let reading = plainly("strimzi-zookeeper.yaml");
    assert_settings(
        &reading,
        "replication.factor=2@10 unclean.leader.election.enable=true@11 acks=1 enable.idempotence=false",
    );
    assert_eq!((reading.ephemeral.as_deref(), reading.zookeeper), (Some("strimzi-zookeeper.yaml:13"), true));
}

#[test]
fn a_strimzi_topic_overrides_its_own_cluster() {
    let files = "strimzi-topics.yaml strimzi-kraft.yaml";
    assert_settings(
        &of_fixtures(files, &for_topic("clicks")),
        "replication.factor=1@8 min.insync.replicas=2@36",
    );
    let reading = of_fixtures(files, &for_topic("Orders_V1"));
    assert_settings(&reading, "replication.factor=3@35 flush.ms=1000@21");
    assert_warnings(
        &reading,
        &[
            "flush.ms does nothing alone",
            "KafkaTopic elsewhere belongs to the cluster warehouse",
            "metadata is lost",
        ],
    );
    assert_eq!(plainly(files).configurations.len(), 2);
}

#[test]
fn springs_yaml_follows_the_active_profile() {
    let local = plainly("application.yml");
    assert_settings(
        &local,
        "acks=1@21 enable.idempotence=false batch.size=32768@9 retries=7@10 enable.auto.commit=false",
    );
    assert_warnings(
        &local,
        &["profile is assumed to be local", "Spring ignores spring.kafka.acks", "turns idempotence off"],
    );
    let prod =
        of_fixtures("application.yml", &Options { profiles: vec!["prod".to_owned()], ..Options::default() });
    assert_settings(
        &prod,
        "acks=all enable.idempotence=true linger.ms=20@33 max.in.flight.requests.per.connection=1@34 isolation.level=read_committed@29",
    );
    assert_warnings(
        &prod,
        &["Spring ignores spring.kafka.acks", "Spring ignores spring.kafka.producer.enable-idempotence"],
    );
}

#[test]
fn a_profiles_own_file_overrides_whatever_the_order() {
    let files: &[(&str, &[u8])] = &[
        ("application-prod.yml", b"spring.kafka.producer.acks: 0"),
        ("application.properties", b"spring.kafka.producer.acks=1"),
    ];
    assert_settings(&of_files(files, &Options::default()).unwrap(), "acks=0@1");
}

#[test]
fn springs_properties_may_leave_unimportant_placeholders_open() {
    let reading = plainly("application.properties");
    assert_settings(
        &reading,
        "acks=all replication.factor=1 compression.type=zstd@4 auto.offset.reset=earliest@5",
    );
    assert_warnings(&reading, &[]);
}

#[test]
fn client_files_of_hosted_services_keep_their_secrets() {
    for (file, expected) in [
        ("cloud.config", "acks=all@7 enable.idempotence=true auto.offset.reset=earliest@6"),
        ("msk-iam.properties", "acks=all enable.idempotence=true"),
        ("mutual-tls.properties", "acks=1@8 enable.idempotence=false"),
    ] {
        let reading = plainly(file);
        assert_settings(&reading, expected);
        assert_eq!(reading.client, Client::Java);
        assert!(
            reading.warnings.iter().all(|warning| !warning.contains("not a setting")),
            "{:#?}",
            reading.warnings
        );
    }
}

#[test]
fn msk_has_defaults_of_its_own() {
    let msk = Options { platform: Some(Platform::Msk), ..Options::default() };
    assert_settings(
        &of_fixtures("msk-iam.properties", &msk),
        "replication.factor=3 min.insync.replicas=2 unclean.leader.election.enable=true",
    );
    assert_settings(
        &of_fixtures("msk-iam.properties", &Options { zones: Some(2), ..msk }),
        "replication.factor=2 min.insync.replicas=1",
    );
}

#[test]
fn librdkafka_is_known_by_its_keys() {
    let reading = plainly("rdkafka.conf");
    assert_eq!(reading.client, Client::Librdkafka);
    assert_settings(
        &reading,
        "acks=1@2 linger.ms=1@3 enable.idempotence=false max.in.flight.requests.per.connection=1000000 isolation.level=read_committed",
    );
    assert_warnings(&reading, &[]);
}

#[test]
fn the_config_tools_output_outweighs_a_file() {
    let reading = plainly("kafka-configs.txt server.properties");
    assert_settings(
        &reading,
        "replication.factor=3@6 min.insync.replicas=2@4 unclean.leader.election.enable=true@10 flush.ms=9223372036854775807",
    );
    assert_settings(&plainly("redpanda-configs.txt"), "replication.factor=3@3");
}

#[test]
fn the_topic_tools_output_gives_each_distinct_configuration() {
    let reading = plainly("kafka-topics.txt");
    assert_settings(&reading, "replication.factor=3@1 min.insync.replicas=2@1");
    let topics =
        Vec::from_iter(reading.configurations.iter().map(|configuration| configuration.topics.join("+")));
    assert_eq!(topics, ["orders+refunds", "logs"]);
    assert_warnings(
        &reading,
        &["kafka-topics.txt:8: replication.factor=1 makes the internal topic __consumer_offsets weak"],
    );
    assert_settings(
        &of_fixtures("kafka-topics.txt", &for_topic("logs")),
        "replication.factor=2@6 min.insync.replicas=1",
    );
}

#[test]
fn a_setting_in_the_wrong_file_does_nothing() {
    let files: &[(&str, &[u8])] = &[
        ("server.properties", b"node.id=1\nflush.messages=1\nacks=0\nreplication.factor=3"),
        ("producer.properties", b"min.insync.replicas=2\nack=1"),
    ];
    let reading = of_files(files, &Options::default()).unwrap();
    assert_settings(
        &reading,
        "flush.messages=9223372036854775807 acks=all replication.factor=1 min.insync.replicas=1",
    );
    let hints = [
        "log.flush.interval.messages?",
        "acks is not a setting of a broker",
        "default.replication.factor?",
        "it is a broker's",
        "mean acks?",
    ];
    assert_warnings(&reading, &hints);
}

#[test]
fn one_file_may_mix_them_all() {
    let reading =
        of_text("kafka.properties", "default.replication.factor=3\nflush.messages=1\nacks=1\n").unwrap();
    assert_settings(&reading, "replication.factor=3@1 flush.messages=1@2 acks=1@3");
}

#[test]
fn of_brokers_that_disagree_the_weakest_counts() {
    let files: &[(&str, &[u8])] = &[("a", b"node.id=1\nmin.insync.replicas=2"), ("b", b"node.id=2\n")];
    let reading = of_files(files, &Options::default()).unwrap();
    assert_settings(&reading, "min.insync.replicas=1");
    assert_warnings(&reading, &["the nodes disagree on min.insync.replicas: 1 (default) and 2 (a:2)"]);
}

#[test]
fn every_fixture_reads_the_same_as_windows_saves_it() {
    for entry in std::fs::read_dir(fixture("")).unwrap() {
        let (name, text) =
            entry.map(|entry| (entry.file_name(), std::fs::read_to_string(entry.path()).unwrap())).unwrap();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(windows.encode_utf16().flat_map(bytes));
        let read = |bytes: &[u8]| {
            let reading = of_files(&[(name.to_str().unwrap(), bytes)], &Options::default()).unwrap();
            format!("{:?}", (reading.configurations, reading.warnings))
        };
        for bytes in [windows.as_bytes(), &utf16(u16::to_le_bytes), &utf16(u16::to_be_bytes)] {
            assert_eq!(read(bytes), read(text.as_bytes()), "{name:?}");
        }
    }
}

#[test]
fn a_files_keys_outweigh_its_name() {
    for (name, text, expected) in [
        ("observer.properties", "acks=1\nmin.insync.replicas=2", "acks=1@1"),
        ("order-server.properties", "acks=1", "acks=1@1"),
        ("msk.properties", "min.insync.replicas=2\ncompression.type=producer", "min.insync.replicas=2@1"),
        ("orders.properties", "flush.messages=1\ncompression.type=lz4", "compression.type=none"),
        ("application.properties", "acks=0", "acks=0@1"),
        ("c.properties", "process.roles=controller\nmin.insync.replicas=2", "min.insync.replicas=2@2"),
    ] {
        assert_settings(&of_text(name, text).unwrap(), expected);
    }
}

#[test]
fn springs_rarer_spellings_are_read() {
    for (name, text, expected) in [
        ("application.yml", "spring.kafka.producer.properties:\n  [acks]: 1", "acks=1@2"),
        ("application.yml", "spring.kafka.properties.enable.idempotence: no", "enable.idempotence=false@1"),
        ("application.yml", "info:\n  build: @name@-@version@\nspring.kafka.producer.acks: 0", "acks=0@3"),
        (
            "application.properties",
            "spring.profiles.active[0]=p\n#---\nspring.config.activate.on-profile=p\nspring.kafka.producer.acks=1",
            "acks=1@4",
        ),
    ] {
        assert_settings(&of_text(name, text).unwrap(), expected);
    }
    let reading = of_text("application.yml", "spring.config.import: more.yml").unwrap();
    assert_warnings(&reading, &["imports", "sets up no Kafka client"]);
}

#[test]
fn output_that_a_terminal_wrapped_reads_whole() {
    let line =
        "Topic: t PartitionCount: 1 ReplicationFactor: 3 Configs: flush.messages=100,min.insync.replicas=2";
    for at in line.find("flush").unwrap()..line.len() {
        let reading = of_text("pasted", &format!("{}\n{}\n", &line[..at], &line[at..])).unwrap();
        assert_settings(&reading, "flush.messages=100@1 min.insync.replicas=2@1");
    }
}
