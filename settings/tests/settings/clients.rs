//! Each client's own rules.

use highwater_settings::{Client, Options, Reading};

use crate::reading::{assert_settings, of_files};

fn producer(client: Client, version: &str, text: &str) -> Result<Reading, String> {
    let options = Options { client: Some(client), kafka_version: version.parse().ok(), ..Options::default() };
    of_files(&[("producer.properties", text.as_bytes())], &options)
}

#[test]
fn defaults_follow_the_client_and_the_version() {
    use Client::*;
    for (client, version, text, expected) in [
        (Java, "2.8", "", "acks=1 enable.idempotence=false"),
        (Java, "2.8", "enable.idempotence=true", "acks=all enable.idempotence=true@1"),
        (Java, "3.0.0", "", "acks=all enable.idempotence=false"),
        (Java, "3.0.1", "", "acks=all enable.idempotence=true linger.ms=0"),
        (Java, "4.0", "acks : ALL", "acks=all@1 linger.ms=5"),
        (Java, "", "delivery.timeout.ms=30000", "acks=all"),
        (Java, "", "delivery.timeout.ms=9000\nrequest.timeout.ms=${T}", "acks=all"),
        (Java, "", "batch.size=${SIZE}", "batch.size=${SIZE}@1"),
        (Java, "", "acks=1\nspring.json.add.type.headers=false", "acks=1@1"),
        (Java, "", "retries 0", "enable.idempotence=false"),
        (Java, "3.9", "max.in.flight.requests.per.connection=\\\n  6", "enable.idempotence=false"),
        (Java, "", "request.required.acks=0", "acks=all"),
        (Java, "", "acks=1\nacks=-1", "acks=all@2"),
        (Librdkafka, "", "", "acks=all enable.idempotence=false"),
        (
            Librdkafka,
            "",
            "enable.idempotence=T",
            "enable.idempotence=true@1 max.in.flight.requests.per.connection=5",
        ),
        (Librdkafka, "", "transactional.id=t", "enable.idempotence=true"),
        (Librdkafka, "", "request.required.acks=0\ntopic.acks=1", "acks=1@2"),
    ] {
        assert_settings(&producer(client, version, text).unwrap(), expected);
    }
}

#[test]
fn what_a_client_would_refuse_is_named() {
    use Client::*;
    for (client, version, text, cause) in [
        (
            Java,
            "",
            "acks=1\nenable.idempotence=true",
            "producer.properties:1: the Java client refuses acks=1 with enable.idempotence=true (producer.properties:2)",
        ),
        (Java, "", "retries=0\ntransactional.id=t", "refuses retries=0 with transactional.id"),
        (
            Java,
            "",
            "enable.idempotence=false\ntransactional.id=t",
            "refuses enable.idempotence=false with a transactional.id",
        ),
        (Java, "4.0", "max.in.flight.requests.per.connection=6", "from 4.0"),
        (Java, "4.0", "delivery.timeout.ms=30000", "below linger.ms (5)"),
        (Java, "", "delivery.timeout.ms=1000", "below linger.ms (5) plus request.timeout.ms (30000)"),
        (Librdkafka, "", "enable.idempotence=true\nmax.in.flight=6", "librdkafka refuses max.in.flight=6"),
    ] {
        let error = producer(client, version, text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
