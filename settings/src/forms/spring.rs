//! Spring Boot's `spring.kafka` properties, as the Java client's settings.

use anyhow::Result;

use crate::Options;
use crate::declared::{Declared, Entry, overriding, put};
use crate::keys::{self, Owner};
use crate::placeholders::{Syntax, expand};

/// Spring's own names under `producer` and `consumer`, where the client's differ only by their dots.
const PRODUCER: &[&str] = &["acks", "retries", "batch.size", "buffer.memory", "compression.type"];
const CONSUMER: &[&str] = &["auto.offset.reset", "enable.auto.commit", "isolation.level", "group.id"];
/// The other names that Spring binds, in their relaxed form. None of them decides what is lost.
const HARMLESS: &[&str] = &[
    "bootstrapservers",
    "clientid",
    "ssl",
    "security",
    "keyserializer",
    "valueserializer",
    "keydeserializer",
    "valuedeserializer",
    "autocommitinterval",
    "fetchmaxwait",
    "fetchminsize",
    "heartbeatinterval",
    "maxpollrecords",
    "maxpollinterval",
];
const OTHER_SECTIONS: &[&str] = &["admin", "listener", "template", "jaas", "retry", "streams"];

/// Spring's serializers have settings of their own, which any client's file may hold.
pub fn is_its_own(key: &str) -> bool {
    regex!(r"(?i)^spring\.").is_match(key) && !regex!(r"^spring\.(json|deserializer|message)\.").is_match(key)
}

/// Spring takes `batch-size`, `batchSize` and `batch_size` for the same.
pub fn relaxed(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

/// `properties` come weakest first.
pub fn read(properties: &[Entry], options: &Options, declared: &mut Declared) -> Result<()> {
    let lookup = |name: &str| {
        let variable = options
            .environment
            .get(name)
            .or(options.environment.get(&name.replace(['.', '-'], "_").to_uppercase()));
        let property = || properties.iter().rfind(|entry| relaxed(&entry.key) == relaxed(name));
        variable.or_else(|| property().map(|entry| &entry.value)).cloned()
    };
    // Shared properties, then Spring's own names, then a client's properties: each overrides the one before.
    let mut ranked = Vec::new();
    for entry in properties {
        let path = regex!(r"\.?\[([^\]]*)\]").replace_all(&entry.key, ".$1");
        let path: Vec<_> = path.split('.').collect();
        let names: Vec<_> = path.iter().map(|name| relaxed(name)).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        if names.starts_with(&["spring", "cloud", "stream"]) {
            let warning =
                "Spring Cloud Stream's settings are not read, and its binder has defaults of its own";
            declared.warnings.push(format!("{}: {warning}", entry.place.file));
        }
        if names.starts_with(&["spring", "config", "import"]) {
            declared.warn(&entry.place, "what Spring imports here is read only if it is given too");
        }
        let ["spring", "kafka", rest @ ..] = &names[..] else {
            if names.contains(&"kafka") && names.ends_with(&["acks"]) && names[0] != "spring" {
                declared.warn(
                    &entry.place,
                    format!("{} is not Spring's, so it counts only where a placeholder names it", entry.key),
                );
            }
            continue;
        };
        declared.spring_files.insert(entry.place.file.clone());
        declared.spring.get_or_insert(entry.place.clone());
        let entry = Entry {
            value: as_yaml_takes_it(expand(&entry.value, Syntax::Spring, &lookup), entry),
            ..entry.clone()
        };
        let owner = |client: &str| if client == "producer" { Owner::Producer } else { Owner::Consumer };
        match rest {
            ["properties", _, ..] => {
                let key = path[3..].join(".");
                let owner = if keys::is_only_for_consumers(&key) { Owner::Consumer } else { Owner::Producer };
                ranked.push((0, owner, entry.renamed(&key)));
            }
            [client @ ("producer" | "consumer"), "properties", _, ..] => {
                ranked.push((2, owner(client), entry.renamed(&path[4..].join("."))));
            }
            ["producer", "transactionidprefix"] => {
                ranked.push((1, Owner::Producer, entry.renamed("transactional.id")))
            }
            ["producer" | "consumer", name, ..] | [name, ..] if HARMLESS.contains(name) => {}
            [client @ ("producer" | "consumer"), name @ ..] => {
                let bound = if *client == "producer" { PRODUCER } else { CONSUMER };
                match bound.iter().find(|key| [key.replace('.', "")] == name) {
                    Some(key) => ranked.push((1, owner(client), as_client_takes_it(entry.renamed(key)))),
                    None => ignored(
                        &entry,
                        &format!("client settings go under spring.kafka.{client}.properties"),
                        declared,
                    ),
                }
            }
            ["streams", "replicationfactor"] | ["streams", "properties", "replication", "factor"] => declared
                .warn(
                    &entry.place,
                    "this replication factor is only for the internal topics of Kafka Streams",
                ),
            [section, ..] if OTHER_SECTIONS.contains(section) => {}
            // Programs keep names of their own here.
            [section, ..] if section.starts_with("topic") && !keys::is_carried(&path[3..].join(".")) => {}
            _ => ignored(&entry, "a producer's settings go under spring.kafka.producer", declared),
        }
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    for (_, owner, entry) in ranked {
        let layer = if owner == Owner::Producer { &mut declared.producer } else { &mut declared.consumer };
        let foreign =
            layer.get(&entry.key).filter(|other| !declared.spring_files.contains(&other.place.file));
        declared.warnings.extend(foreign.and_then(|other| overriding(other, &entry)));
        put(layer, entry);
    }
    if let Some(first) = properties.first().filter(|_| declared.spring.is_none()) {
        declared
            .warnings
            .push(format!("{} has nothing under spring.kafka in the active profile", first.place.file));
    }
    Ok(())
}

fn ignored(entry: &Entry, advice: &str, declared: &mut Declared) {
    declared.warn(&entry.place, format!("Spring ignores {}; {advice}", entry.key));
}

/// Spring's YAML is of version 1.1, which has more words for true and false.
fn as_yaml_takes_it(value: String, entry: &Entry) -> String {
    match &*value.to_lowercase() {
        _ if entry.place.file.ends_with(".properties") => value,
        "yes" | "on" => "true".to_owned(),
        "no" | "off" => "false".to_owned(),
        _ => value,
    }
}

/// Spring converts sizes, enumerations and more words for true and false.
fn as_client_takes_it(entry: Entry) -> Entry {
    let lower = entry.value.to_lowercase();
    let value = match (&*entry.key, regex!(r"^(\d{1,9})\s*(|k|m)b$").captures(&lower)) {
        ("batch.size" | "buffer.memory", Some(size)) => {
            let shift = ["", "k", "m"].iter().position(|unit| *unit == &size[2]).unwrap_or_default() * 10;
            (size[1].parse::<u64>().unwrap_or_default() << shift).to_string()
        }
        ("isolation.level", _) if lower.starts_with("read") => lower.replace('-', "_"),
        ("enable.auto.commit", _) if ["yes", "on", "no", "off"].contains(&&*lower) => {
            ["yes", "on"].contains(&&*lower).to_string()
        }
        _ => return entry,
    };
    Entry { value, ..entry }
}
