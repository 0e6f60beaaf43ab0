//! What a Compose service's command does to topics and to the broker that it starts.

use crate::declared::{Declared, Entry, put};

/// Finds each `kafka-topics --create` and `kafka-configs --alter` in a shell command.
pub fn read(command: &Entry, declared: &mut Declared) {
    let script = without_comments(&command.value);
    let calls = regex!(r"kafka-(topics|configs)").split(&script).skip(1);
    for call in calls.filter(|call| call.contains("--create") || call.contains("--add-config")) {
        let option = regex!(r#"--([a-z-]+)[ =]+["']?([^\s"';)&|-][^\s"';)&|]*|-1)"#);
        let options: Vec<_> = option.captures_iter(call).map(|option| option.extract::<2>().1).collect();
        let value_of = |name| options.iter().find(|[option, _]| *option == name).map(|[_, value]| *value);
        let settings = options.iter().flat_map(|[option, value]| match *option {
            "replication-factor" => vec![("replication.factor", *value)],
            "config" | "add-config" => value.split(',').filter_map(|pair| pair.split_once('=')).collect(),
            _ => Vec::new(),
        });
        let entries = settings.map(|(key, value)| Entry::new(key, value, command.place.clone()));
        let entity = value_of("entity-type").unwrap_or_default();
        if let Some(name) = value_of("topic").or(value_of("entity-name").filter(|_| entity == "topics")) {
            for name in looped_over(name, &script) {
                entries.clone().for_each(|entry| put(declared.topic(name), entry));
            }
        } else if entity == "brokers" && call.contains("--entity-default") {
            entries.for_each(|entry| put(&mut declared.cluster_wide, entry));
        }
    }
}

/// The settings that `kafka-server-start` is given with `--override`.
pub fn overrides(command: &Entry) -> Vec<Entry> {
    let script = without_comments(&command.value);
    let found = regex!(r#"--override[ =]+["']?([\w.-]+)=["']?([^\s"';)&|]*)"#).captures_iter(&script);
    found.map(|parts| Entry::new(&parts[1], &parts[2], command.place.clone())).collect()
}

/// `KAFKA_CREATE_TOPICS`, a list of `NAME:PARTITIONS:REPLICAS`.
pub fn read_topic_list(list: &Entry, declared: &mut Declared) {
    for topic in regex!(r"([\w.-]+):\d+:(\d+)").captures_iter(&list.value) {
        put(declared.topic(&topic[1]), Entry::new("replication.factor", &topic[2], list.place.clone()));
    }
}

fn without_comments(script: &str) -> String {
    regex!(r"(?m)^\s*#.*$").replace_all(script, "").into_owned()
}

/// The words of the loop whose variable `name` is, or else just `name`.
fn looped_over<'a>(name: &'a str, script: &'a str) -> Vec<&'a str> {
    let variable = name.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    let mut loops = regex!(r"for (\w+) in ([\w. -]+?)\s*(?:;|\n| do\b)")
        .captures_iter(script)
        .map(|parts| parts.extract().1);
    let words = loops.find(|[bound, _]| Some(*bound) == variable);
    words.map_or(vec![name], |[_, words]| words.split_whitespace().collect())
}
