//! Guesses whether the files are for the Java client or librdkafka.

use crate::declared::Declared;
use crate::entry::Entry;
use crate::keys::{self, Owner};
use crate::{Client, Options};

/// The client, and why it was chosen.
pub fn family(declared: &Declared, options: &Options) -> (Client, String) {
    if let Some(client) = options.client {
        return (client, "set by --client".to_owned());
    }
    if let Some(framework) = declared.framework {
        return (
            Client::Java,
            format!("used by {}", framework.split(" before ").next().unwrap_or(framework)),
        );
    }
    let spring =
        declared.spring.as_ref().map(|place| (Client::Java, format!("used by Spring in {}", place.file)));
    let producer = || declared.producer.values();
    let is_springs = |entry: &Entry| declared.spring_files.contains(&entry.place.file);
    // Another file's consumer may well be another program.
    let is_beside_the_producer = |entry: &&Entry| {
        declared.producer.is_empty() || producer().any(|other| other.place.file == entry.place.file)
    };
    guess_from_keys(producer().filter(|entry| !is_springs(entry)))
        .or(spring)
        .or_else(|| guess_from_keys(declared.consumer.values().filter(is_beside_the_producer)))
        .unwrap_or((Client::Java, "assumed; override with --client librdkafka".to_owned()))
}

/// Counts the keys that only one of the two clients has, and returns the client with more.
fn guess_from_keys<'a>(entries: impl Iterator<Item = &'a Entry>) -> Option<(Client, String)> {
    let in_java = |entry: &&Entry| keys::is_java_client_key(&entry.key);
    let distinctive =
        entries.filter(|entry| in_java(entry) != keys::is_key_of(Owner::Librdkafka, &entry.key));
    let (java, librdkafka): (Vec<_>, Vec<_>) = distinctive.partition(in_java);
    let (client, distinctive) =
        if librdkafka.len() > java.len() { (Client::Librdkafka, librdkafka) } else { (Client::Java, java) };
    distinctive
        .first()
        .map(|entry| (client, format!("the only client that has {}, set in {}", entry.key, entry.place)))
}
