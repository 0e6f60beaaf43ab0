//! Topics that a Compose service creates as it starts.

use crate::declared::{Declared, Entry, put};

/// Finds each `kafka-topics --create` in a shell command.
pub fn read(command: &Entry, declared: &mut Declared) {
    for call in command.value.split("kafka-topics").skip(1).filter(|call| call.contains("--create")) {
        let options =
            regex!(r#"--(topic|replication-factor|config)[ =]+["']?([^\s"';]+)"#).captures_iter(call);
        let options: Vec<_> = options.map(|option| option.extract::<2>().1).collect();
        let Some([_, name]) = options.iter().find(|[option, _]| *option == "topic") else { continue };
        let topic = declared.topic(name);
        for [option, value] in &options {
            let setting = match *option {
                "replication-factor" => Some(("replication.factor", *value)),
                "config" => value.split_once('='),
                _ => None,
            };
            setting
                .into_iter()
                .for_each(|(key, value)| put(topic, Entry::new(key, value, command.place.clone())));
        }
    }
}

/// `KAFKA_CREATE_TOPICS`, a list of `NAME:PARTITIONS:REPLICAS`.
pub fn read_topic_list(list: &Entry, declared: &mut Declared) {
    for topic in regex!(r"([\w.-]+):\d+:(\d+)").captures_iter(&list.value) {
        put(declared.topic(&topic[1]), Entry::new("replication.factor", &topic[2], list.place.clone()));
    }
}
