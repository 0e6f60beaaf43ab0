//! The Kafka version that a container image's tag implies.

use highwater_history::Version;

pub fn kafka_version(image: &str) -> Option<Version> {
    let (name, tag) = image.split('@').next()?.rsplit_once(':')?;
    if regex!(r"(^|/)(cp-[a-z-]+|confluent-local)$").is_match(name) {
        return Version::leading(tag)?.confluent_to_kafka();
    }
    // The tag of any other image need not be a Kafka version.
    if !regex!(r"(^|/)(apache|bitnami\w*|strimzi|wurstmeister|ubuntu)/kafka(-native)?$").is_match(name) {
        return None;
    }
    // Some tags give Scala's version or Strimzi's first.
    regex!(r"^2\.1[1-3]-|^.*-kafka-").replace(tag, "").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_tag_gives_kafkas_version() {
        for (image, expected) in [
            ("apache/kafka:3.8.0", Some("3.8.0")),
            ("registry.example:5000/bitnami/kafka:3.6.1-debian-11-r4@sha256:ab", Some("3.6.1")),
            ("confluentinc/cp-kafka:7.1.1", Some("3.1")),
            ("confluentinc/cp-server:6.2.0", Some("2.8")),
            ("confluentinc/cp-kafka:8.0.0", Some("4.0")),
            ("wurstmeister/kafka:2.13-2.8.1", Some("2.8.1")),
            ("strimzi/kafka:0.45.0-kafka-3.9.0", Some("3.9.0")),
            ("apache/kafka:latest", None),
            ("shop/kafka:1.4.0", None),
            ("registry.example:5000/kafka", None),
        ] {
            assert_eq!(
                kafka_version(image).map(|version| version.to_string()).as_deref(),
                expected,
                "{image}"
            );
        }
    }
}
