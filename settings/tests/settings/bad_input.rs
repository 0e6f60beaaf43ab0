//! What cannot be read is refused by its cause, and no secret comes out with it.

use highwater_settings::{Options, read};

use crate::reading::{assert_warnings, fixture, for_topic, of_text};

#[test]
fn errors_name_the_place_and_the_cause() {
    let bomb: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    let compose = |setting: &str| {
        format!("services:\n  k:\n    image: apache/kafka\n    environment:\n      {setting}\n")
    };
    for (name, text, cause) in [
        (
            "producer.properties",
            "acks=${ACKS}",
            "producer.properties:1: acks is the unresolved placeholder ${ACKS}",
        ),
        ("producer.properties", "acks={{ acks }}", "unresolved placeholder {{ acks }}"),
        ("producer.properties", "acks=2", "acks must be one of 0, 1, all, -1, not 2"),
        ("producer.properties", "acks=all # safe", "a comment after a value is part of it"),
        ("producer.properties", "acks=all\\\nssl.key.password=hunter2", "it holds other text"),
        ("server.properties", "min.insync.replicas=0", "must be a whole number from 1"),
        ("application.yml", "spring.kafka.producer.acks: ${ACKS}", "unresolved placeholder ${ACKS}"),
        ("application.yml", "spring.kafka.producer.acks: {{ .Values.acks }}", "unresolved placeholder {{"),
        (
            "c.yml",
            &compose("KAFKA_MIN_INSYNC_REPLICAS: ${ISR:?needed}"),
            "c.yml:5: min.insync.replicas is the unresolved placeholder ${ISR}",
        ),
        ("producer.properties", "acks=\\\n  hunter2", "it holds other text"),
        ("c.yml", "services:\n  web:\n    image: nginx", "none of its services is a Kafka broker"),
        ("c.yml", "services:\n  password: \"hunter2\n x: [", "this is not valid YAML"),
        ("c.yml", "[!dev, !<x>,y]", "holds no Kafka setting in any form"),
        ("c.yml", "services:\n\tkafka: {}", "; indent with spaces, not tabs"),
        ("c.yml", "```yaml\nservices: {}\n```", "; remove the Markdown fence"),
        ("t.yml", "apiVersion: kafka.strimzi.io/v1\nkind: Kafkatopic", "t.yml:1: a Kafkatopic with"),
        ("c.yml", "kind: Deployment", "holds no Kafka setting in any form"),
        ("c.yml", &format!("a0: &a0 x\n{bomb}"), "the limit of 1000000 values"),
        ("c.yml", &"[".repeat(1_000_000), "nests deeper"),
        ("c.yml", &"- ".repeat(200), "nests deeper"),
        ("c.yml", "a: &a [*a]", "c.yml:1: this nests deeper"),
        ("c.yml", "a: 1\nb: *a", "c.yml:2: this is not valid YAML: found undefined alias"),
        ("notes.txt", "Dear diary, hunter2", "holds no Kafka setting"),
        ("notes.txt", "", "holds no Kafka setting"),
        ("trust.jks", "\0\0hunter2", "is not text"),
    ] {
        let error = of_text(name, text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn an_unknown_topic_or_profile_lists_the_known_ones() {
    let error = |name, options| read(&[fixture(name)], &options).unwrap_err().to_string();
    assert!(error("kafka-topics.txt", for_topic("order")).ends_with("they describe orders, refunds, logs"));
    let typo = Options { profiles: vec!["prd".to_owned()], ..Options::default() };
    assert!(error("application.yml", typo).contains("they have local, prod"));
}

#[test]
fn an_internal_topic_whose_setting_is_no_number_is_not_taken_to_be_safe() {
    for (value, why) in [
        ("\"1\"", "it has quotes"),
        ("${REPLICAS}", "offsets.topic.replication.factor"),
        ("one", "a whole number"),
    ] {
        let reading =
            of_text("server.properties", &format!("offsets.topic.replication.factor={value}")).unwrap();
        assert!(reading.unknown_internal_topics[0].contains(why), "{:?}", reading.warnings);
    }
}

#[test]
fn the_rest_of_a_broken_secret_is_not_taken_for_a_key() {
    let reading =
        of_text("client.properties", "acks=all\nssl.keystore.key=-----BEGIN\nhunter2/abc+def\nopen.sesame")
            .unwrap();
    assert!(!reading.warnings.concat().contains("sesame"));
    assert_warnings(&reading, &["client.properties:3: this line is not a setting"]);
}

#[test]
fn no_cut_or_stray_character_makes_it_panic() {
    let strays = [
        "", "\t", ":", "[", "{", "|", ">", "'", "\"", "\\", "&", "*", "!", "!a", "%", "${", "é", "\u{85}",
        "\n? ",
    ];
    let (mut read, mut refused) = (0, 0);
    for entry in std::fs::read_dir(fixture("")).unwrap().map(Result::unwrap) {
        let (name, text) =
            (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap());
        let text = text.replace("hunter2", "secret");
        for ((at, _), stray) in text.char_indices().step_by(11).zip(strays.iter().cycle()) {
            for rest in ["", &text[at..]] {
                let outcome = of_text(&name, &format!("{}{stray}{rest}", &text[..at]));
                *if outcome.is_ok() { &mut read } else { &mut refused } += 1;
            }
        }
    }
    assert!(read > 100 && refused > 100, "{read} read, {refused} refused");
}

#[test]
fn a_key_that_nothing_reads_is_idle_in_every_form() {
    let topic = "apiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaTopic\nmetadata: {name: t}\nspec: {replicationFactor: 3}";
    for (name, text) in [
        ("producer.properties", "acks=all\nack=1"),
        ("consumer.properties", "group.id=g\nacks=all"),
        ("application.properties", "spring.kafka.acks=all"),
        ("topic.yaml", topic),
        (
            "compose.yml",
            "services: {k: {image: bitnami/kafka, environment: {KAFKA_MIN_INSYNC_REPLICAS: 2, KAFKA_CFG_NODE_ID: 1}}}",
        ),
    ] {
        let reading = of_text(name, text).unwrap();
        assert_eq!(reading.idle_keys().count(), 1, "{name}: {:?}", reading.warnings);
    }
}
