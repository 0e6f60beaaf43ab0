//! The file with which a user's client connects to a live cluster.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use highwater_history::Acks;

use crate::client::{self, USED_IN_TEST, java_name};
use crate::declared::Declared;
use crate::entry::Entry;
use crate::files::{File, Files};
use crate::forms::properties;
use crate::{Client, Options, keys};

const SECURITY_PREFIXES: &[&str] = &["security.", "ssl.", "sasl.", "https.", "enable.ssl."];

/// It has no `Debug`, since it holds secrets.
#[derive(Default)]
pub struct ClientFile {
    /// TLS and SASL settings as they are written.
    pub security: BTreeMap<String, String>,
    /// None if the file leaves it to the default.
    pub acks: Option<Acks>,
    /// The file's other producer settings that a run uses, under librdkafka's names.
    pub producer: BTreeMap<String, String>,
    /// The names of its other client settings.
    pub unused: Vec<String>,
}

/// Whether a client's setting is about TLS or SASL.
pub fn is_security(key: &str) -> bool {
    SECURITY_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

pub fn read_client_file(path: &Path) -> Result<ClientFile> {
    let file = Files::default().read(path)?;
    let declare = |entries: Vec<Entry>| Declared {
        producer: entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect(),
        ..Declared::default()
    };
    let mut declared = declare(properties::documents(&file).concat());
    let (family, _) = client::family(&declared, &Options::default());
    if family == Client::Librdkafka && !declared.producer.contains_key("sasl.jaas.config") {
        declared = declare(without_escapes(&file));
    }

    let is_known = |key: &&String| is_security(key) || keys::is_client_key(key);
    ensure!(
        file.is_blank() || declared.producer.keys().any(|key| is_known(&key)),
        "{} holds no client setting; it must be properties, as in security.protocol=SSL",
        file.name
    );
    let (producer, settings) = client::producer::resolve(&declared.producer, family, None, &mut Vec::new())?;
    let is_set = |name: &str| declared.producer.keys().any(|key| java_name(key) == name);
    // Idempotence implies acks=all, and a lower acks turns it off.
    let acks =
        (is_set("acks") || (is_set("enable.idempotence") && producer.idempotent)).then_some(producer.acks);
    let used =
        USED_IN_TEST.iter().filter(|name| is_set(name) || (**name == "enable.idempotence" && acks.is_some()));
    let used = used.filter_map(|name| Some(((*name).to_owned(), settings.get(*name)?.value.clone())));
    let is_used = |key: &str| is_security(key) || USED_IN_TEST.contains(&java_name(key));
    Ok(ClientFile {
        acks,
        // Java's batch.size=0 turns batching off, and librdkafka's least is 1.
        producer: used
            .filter(|(name, value)| {
                name != "acks" && !value.contains('$') && (name != "batch.size" || value != "0")
            })
            .collect(),
        unused: declared.producer.keys().filter(is_known).filter(|key| !is_used(key)).cloned().collect(),
        security: (declared.producer.into_values().filter(|entry| is_security(&entry.key)))
            .map(|entry| (entry.key, entry.value))
            .collect(),
    })
}

/// To librdkafka's tools, a backslash in a password is a backslash.
fn without_escapes(file: &File) -> Vec<Entry> {
    let lines = file.numbered_lines().filter(|(_, line)| !line.trim_start().starts_with('#'));
    let entry = |(number, line): (usize, &str)| {
        line.split_once('=').map(|(key, value)| Entry::new(key, value, file.place(number)))
    };
    lines.filter_map(entry).collect()
}
