//! What a container's command does to topics and to the broker that it starts.

use super::topics;
use crate::declared::Declared;
use crate::entry::{Entry, put, put_all};
use crate::tree::Node;

/// A command as one line. It is marked as used, since [`read`] reports the parts that it does not understand.
pub fn of_node(command: &Node) -> Entry {
    command.used.set();
    let words = Vec::from_iter(command.items().iter().filter_map(Node::text));
    Entry::new("command", &words.join(" "), command.place.clone())
}

/// Finds each `kafka-topics --create` and `kafka-configs --alter` in a shell command.
pub fn read(command: &Entry, starts_a_node: bool, declared: &mut Declared) {
    let script = without_comments(&command.value);
    let mut parts = regex!(r"kafka-(topics|configs)").split(&script);
    let mut rest = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_read = read_call(part, &script, command, declared);
        let read = regex!(r"--(replication-factor|config|add-config)[ =]+\S+");
        rest += &if is_read { read.replace_all(part, "") } else { part.into() };
    }
    if starts_a_node {
        rest = regex!(r"--override[ =]+\S+").replace_all(&rest, "").into_owned();
    }
    declared.unread.scan_text(&rest, |_| command.place.clone());
}

/// Returns whether the call sets something and was understood.
fn read_call(call: &str, script: &str, command: &Entry, declared: &mut Declared) -> bool {
    if !call.contains("--create") && !call.contains("--add-config") {
        return false;
    }
    let option = regex!(r#"--([a-z-]+)[ =]+\\?["']?([^\s"'\\;)&|-][^\s"'\\;)&|]*|-1)"#);
    let options: Vec<_> = option.captures_iter(call).map(|option| option.extract::<2>().1).collect();
    let value_of = |name| options.iter().find(|[option, _]| *option == name).map(|[_, value]| *value);
    let settings = options.iter().flat_map(|[option, value]| match *option {
        "replication-factor" => vec![("replication.factor", *value)],
        "config" | "add-config" => value.split(',').filter_map(|pair| pair.split_once('=')).collect(),
        _ => Vec::new(),
    });
    let entries = Vec::from_iter(settings.map(|(key, value)| Entry::new(key, value, command.place.clone())));
    let entity = value_of("entity-type").unwrap_or_default();
    if let Some(name) = value_of("topic").or(value_of("entity-name").filter(|_| entity == "topics")) {
        for name in loop_values(name, script) {
            if call.contains("--create") {
                topics::declare_separately(name, &command.place.to_string(), entries.clone(), declared);
            } else {
                put_all(declared.topic(name), entries.clone());
            }
        }
    } else if entity == "brokers" && call.contains("--entity-default") {
        put_all(&mut declared.cluster_wide, entries);
    } else {
        return false;
    }
    true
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

/// If `name` is the variable of a `for` loop, the loop's values. Otherwise just `name`.
fn loop_values<'a>(name: &'a str, script: &'a str) -> Vec<&'a str> {
    let variable = name.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    let mut loops = regex!(r"for (\w+) in ([\w. -]+?)\s*(?:;|\n| do\b)")
        .captures_iter(script)
        .map(|parts| parts.extract().1);
    let words = loops.find(|[bound, _]| Some(*bound) == variable);
    words.map_or(vec![name], |[_, words]| words.split_whitespace().collect())
}
