//! Each framework has its own names and its own defaults.

use highwater_settings::Options;

use crate::reading::*;

#[test]
fn of_cloud_streams_bindings_the_weakest_or_the_topics_own_counts() {
    let reading = of_fixtures("cloud-stream.yml", &Options::default());
    assert_settings(
        &reading,
        "acks=0@13 replication.factor=3@11 auto.offset.reset=earliest@5 enable.auto.commit=false",
    );
    assert!(reading.warnings.concat().contains("track-out-0 in cloud-stream.yml has the weakest settings"));
    assert_settings(
        &of_fixtures("cloud-stream.yml", &for_topic("invoices")),
        "acks=all@10 enable.idempotence=true",
    );
}

#[test]
fn quarkus_follows_its_profiles_and_leaves_other_connectors_out() {
    assert_settings(
        &of_fixtures("quarkus.properties", &Options::default()),
        "acks=all@4 auto.offset.reset=earliest@7",
    );
    let in_profile = |name: &str| {
        of_fixtures("quarkus.properties", &Options { profiles: vec![name.to_owned()], ..Options::default() })
    };
    assert_settings(&in_profile("dev"), "acks=0@5");
    assert_settings(&in_profile("test"), "acks=1 enable.idempotence=false");
}

#[test]
fn mirror_maker_writes_as_its_target_says_to_topics_of_two_replicas() {
    let reading = of_fixtures("mirror-maker.properties", &Options::default());
    assert_settings(&reading, "acks=1@8 enable.idempotence=false replication.factor=2");
    assert_eq!(reading.weak_internal_topics.len(), 1);
}

#[test]
fn the_producer_is_the_one_that_the_framework_makes() {
    let strimzi =
        |kind: &str, spec: &str| format!("apiVersion: kafka.strimzi.io/v1beta2\nkind: {kind}\nspec: {spec}");
    let binders = "spring.cloud.stream.binders.east.environment.spring.cloud.stream.kafka.binder.configuration.acks=all\n\
                   spring.cloud.stream.bindings.a-out-0.binder=east";
    for (name, text, expected) in [
        (
            "application.yml",
            "spring.cloud.stream.bindings.a-out-0.destination: a",
            "acks=1 enable.idempotence=false",
        ),
        (
            "application.yml",
            "spring.cloud.stream.function.x: y\nspring.kafka.producer.acks: all",
            "acks=all@2",
        ),
        (
            "application.yml",
            "spring.cloud.stream.kafka.binder.configuration.enable.idempotence: true",
            "acks=all",
        ),
        (
            "application.yml",
            "spring.cloud.stream.kafka.streams.binder.configuration.commit.interval.ms: 1",
            "acks=all",
        ),
        ("application.properties", binders, "acks=all@1"),
        ("application.yml", "spring.kafka.streams.properties.producer.acks: 1", "acks=1@1 linger.ms=100"),
        (
            "application.yml",
            "quarkus.http.port: 80\nkafka.acks: all\nmp.messaging.outgoing.a.topic: a",
            "acks=all@2",
        ),
        (
            "application.yml",
            "micronaut.application.name: a\nkafka: {acks: 0, producers.default.acks: 1}",
            "acks=1@2",
        ),
        (
            "application.yml",
            "micronaut.application.name: a\nkafka: {acks: 0, producers.other.acks: all}",
            "acks=0@2",
        ),
        ("app.properties", "application.id=a\nacks=0\nproducer.acks=1", "acks=1@3"),
        (
            "app.properties",
            "processing.guarantee=exactly_once_v2\nenable.idempotence=false",
            "enable.idempotence=true@1",
        ),
        (
            "worker.properties",
            "key.converter=a",
            "acks=all enable.idempotence=false max.in.flight.requests.per.connection=1",
        ),
        ("worker.properties", "key.converter=a\nacks=0\nproducer.acks=1", "acks=1@3"),
        (
            "source.json",
            r#"{"name": "s", "config": {"connector.class": "A", "producer.override.acks": "0"}}"#,
            "acks=0@1",
        ),
        (
            "source.properties",
            "connector.class=A\ntopic.creation.default.replication.factor=2",
            "replication.factor=2@2",
        ),
        ("k.yaml", &strimzi("KafkaConnect", "{config: {producer.acks: 1}}"), "acks=1@3"),
        ("k.yaml", &strimzi("KafkaBridge", "{producer: {config: {acks: 0}}}"), "acks=0@3"),
        (
            "k.yaml",
            &strimzi(
                "KafkaMirrorMaker2",
                "{mirrors: [{sourceConnector: {config: {replication.factor: 1}}}]}",
            ),
            "replication.factor=1@3 enable.idempotence=false",
        ),
    ] {
        assert_settings(&of_text(name, text).unwrap_or_else(|error| panic!("{text}: {error}")), expected);
    }
}

#[test]
fn the_keys_of_streams_are_known_and_its_own_topics_stay_apart() {
    let text = "application.id=a\nreplication.factor=1\ntopic.min.insync.replicas=1\nnum.standby.replicas=1\nstate.dir=/s";
    let reading = of_text("streams.properties", text).unwrap();
    assert_settings(&reading, "replication.factor=1 min.insync.replicas=1");
    assert_warnings(
        &reading,
        &[
            "streams.properties:2: replication.factor=1 gives the changelogs",
            "streams.properties:3: this is for the changelogs",
        ],
    );
    let misspelt = of_text(
        "streams.properties",
        "application.id=a\nprocesing.guarantee=exactly_once_v2\nproducer.ack=1",
    );
    assert_eq!(misspelt.unwrap().idle_keys().count(), 2);
}

#[test]
fn a_containers_variables_set_up_its_client() {
    let compose =
        |variable: &str| format!("services:\n  app:\n    image: shop\n    environment: [{variable}]");
    for (variable, expected) in [
        ("SPRING_KAFKA_PRODUCER_ACKS=1", "acks=1@4"),
        ("SPRING_KAFKA_PRODUCER_PROPERTIES_ENABLE_IDEMPOTENCE=false", "enable.idempotence=false@4"),
        ("SPRING_CLOUD_STREAM_KAFKA_BINDER_BROKERS=k", "acks=1"),
        ("SPRING_CLOUD_STREAM_KAFKA_BINDINGS_PAY_OUT_0_PRODUCER_CONFIGURATION_ACKS=all", "acks=all@4"),
        ("MP_MESSAGING_OUTGOING_NEW_ORDERS_ACKS=0", "acks=0@4"),
        ("CONNECT_PRODUCER_ACKS=1", "acks=1@4 max.in.flight.requests.per.connection=1"),
        ("CONNECT_GROUP_ID=g", "enable.idempotence=true"),
        ("ORDERS_KAFKA_ACKS=0", "acks=0@4"),
    ] {
        assert_settings(&of_text("compose.yml", &compose(variable)).unwrap(), expected);
    }
    for (file, variable) in [("1", "SPRING_KAFKA_PRODUCER_ACKS=all"), ("${KAFKA_ACKS:1}", "KAFKA_ACKS=all")] {
        let (file, compose) = (format!("spring.kafka.producer.acks={file}"), compose(variable));
        let files = [("application.properties", file.as_bytes()), ("compose.yml", compose.as_bytes())];
        assert_eq!(
            of_files(&files, &Options::default()).unwrap().configurations[0].settings["acks"].value,
            "all"
        );
    }
}
