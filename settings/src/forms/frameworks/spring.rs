//! Spring Boot's `spring.kafka` properties, as the Java client's settings.

use crate::declared::Declared;
use crate::entry::{Entry, Layer, Place, put};
use crate::keys::{self, Owner};
use crate::setting_kind::SettingKind;

/// Spring's own names under `producer` and `consumer`, where the client's differ only by their dots.
const PRODUCER: &[&str] = &["acks", "retries", "batch.size", "buffer.memory", "compression.type"];
const CONSUMER: &[&str] = &["auto.offset.reset", "enable.auto.commit", "isolation.level", "group.id"];
/// The other names that Spring binds, in their relaxed form. None of them affects durability.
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

/// The ways to give a client's setting. Each overrides the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    SharedProperty,
    OwnName,
    ClientProperty,
}

/// Spring's serializers have settings of their own, which any client's file may hold.
pub fn is_spring_key(key: &str) -> bool {
    regex!(r"(?i)^spring\.").is_match(key) && !regex!(r"^spring\.(json|deserializer|message)\.").is_match(key)
}

/// Spring takes `batch-size`, `batchSize` and `batch_size` for the same.
pub fn relaxed(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

#[derive(Default)]
pub struct Clients {
    /// Where `spring.kafka` is first configured.
    pub place: Option<Place>,
    pub producer: Layer,
    pub consumer: Layer,
}

/// `properties` come weakest first.
pub fn read(properties: &[Entry], declared: &mut Declared) -> Clients {
    let (mut clients, mut ranked) = (Clients::default(), Vec::new());
    for entry in properties.iter().filter(|entry| is_spring_key(&entry.key)) {
        let path: Vec<_> = entry.key.split('.').collect();
        let names: Vec<_> = path.iter().map(|name| relaxed(name)).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        if names.starts_with(&["spring", "config", "import"]) {
            declared.warn(&entry.place, "what Spring imports here is read only if it is given too");
        }
        let ["spring", "kafka", names @ ..] = &names[..] else { continue };
        clients.place.get_or_insert(entry.place.clone());
        let entry = entry.with_value(as_yaml_takes_it(entry));
        match bind(&entry, &path[2..], names) {
            Ok(bound) => ranked.extend(bound),
            // A program may create its topics from it.
            Err(_)
                if SettingKind::of(&entry.key)
                    .is_some_and(|kind| !SettingKind::OF_PRODUCERS.contains(&kind)) => {}
            Err(warning) => {
                entry.used.set();
                declared.warn(&entry.place, warning);
            }
        }
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    for (_, owner, entry) in ranked {
        entry.used.set();
        put(if owner == Owner::Producer { &mut clients.producer } else { &mut clients.consumer }, entry);
    }
    clients
}

/// The client setting that an entry stands for, if any, or a warning. `path` is what follows `spring.kafka` in its
/// key, and `names` is that in the relaxed form.
fn bind(entry: &Entry, path: &[&str], names: &[&str]) -> Result<Option<(Rank, Owner, Entry)>, String> {
    let owner = |client: &str| if client == "producer" { Owner::Producer } else { Owner::Consumer };
    let shown = crate::unread::shown(&entry.key);
    let ignored = |advice: &str| format!("Spring ignores {shown}, so it {}; {advice}", keys::NO_EFFECT);
    match names {
        ["properties", _, ..] => {
            let key = path[1..].join(".");
            let owner = if keys::is_only_for_consumers(&key) { Owner::Consumer } else { Owner::Producer };
            Ok(Some((Rank::SharedProperty, owner, entry.renamed(&key))))
        }
        [client @ ("producer" | "consumer"), "properties", _, ..] => {
            Ok(Some((Rank::ClientProperty, owner(client), entry.renamed(&path[2..].join(".")))))
        }
        ["producer", "transactionidprefix"] => {
            Ok(Some((Rank::OwnName, Owner::Producer, entry.renamed("transactional.id"))))
        }
        ["producer" | "consumer", name, ..] | [name, ..] if HARMLESS.contains(name) => Ok(None),
        [client @ ("producer" | "consumer"), name @ ..] => {
            let bound = if *client == "producer" { PRODUCER } else { CONSUMER };
            match bound.iter().find(|key| [key.replace('.', "")] == name) {
                Some(key) => Ok(Some((Rank::OwnName, owner(client), as_client_takes_it(entry.renamed(key))))),
                None => Err(ignored(&format!("client settings go under spring.kafka.{client}.properties"))),
            }
        }
        [section, ..] if OTHER_SECTIONS.contains(section) => Ok(None),
        // Programs keep names of their own here.
        [section, ..] if section.starts_with("topic") && !keys::is_used_in_test(&path[1..].join(".")) => {
            Ok(None)
        }
        _ => Err(ignored("a producer's settings go under spring.kafka.producer")),
    }
}

/// Spring's YAML is of version 1.1, which has more words for true and false.
fn as_yaml_takes_it(entry: &Entry) -> &str {
    if entry.place.file.ends_with(".properties") { &entry.value } else { as_flag(&entry.value) }
}

fn as_flag(value: &str) -> &str {
    match &*value.to_lowercase() {
        "yes" | "on" => "true",
        "no" | "off" => "false",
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
        ("enable.auto.commit", _) => as_flag(&entry.value).to_owned(),
        _ => return entry,
    };
    Entry { value, ..entry }
}
