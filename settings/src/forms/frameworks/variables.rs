//! The client settings in the variables of a container that is not a broker.

use crate::entry::{Entry, Layer};
use crate::keys::{self, Owner};

/// The variables under the names that their programs read them as.
#[derive(Default)]
pub struct Client {
    pub name: String,
    pub variables: Layer,
    /// Spring's, Quarkus's and Micronaut's.
    pub application: Vec<Entry>,
    /// The active profiles, with commas between them.
    pub profiles: Option<String>,
    pub connect_worker: Vec<Entry>,
    /// From names such as `KAFKA_PRODUCER_ACKS`, whose meaning is plain whatever program reads them.
    pub producer: Vec<Entry>,
}

impl Client {
    pub fn new(name: &str, variables: &Layer) -> Self {
        let mut client = Self { name: name.to_owned(), variables: variables.clone(), ..Self::default() };
        let profiles = ["SPRING_PROFILES_ACTIVE", "QUARKUS_PROFILE", "MICRONAUT_ENVIRONMENTS"];
        let profiles = profiles.iter().find_map(|name| variables.get(*name)).map(|entry| entry.value.clone());
        client.profiles = profiles.filter(|names| !names.is_empty() && !names.contains('$'));
        for entry in variables.values() {
            let key = entry.key.to_lowercase().replace('_', ".");
            if let Some(key) = key.strip_prefix("connect.") {
                client.connect_worker.push(entry.renamed(key));
            } else if regex!(r"^(spring\.(kafka|cloud\.stream)|mp\.messaging|quarkus\.kafka)\.")
                .is_match(&key)
            {
                let is_as_written = entry.key.contains('.');
                let key = if is_as_written { Some(entry.key.clone()) } else { as_property(&key) };
                client.application.extend(key.map(|key| entry.renamed(&key)));
            } else if let Some(key) = of_a_producer(&key) {
                client.producer.push(entry.renamed(key));
            }
        }
        client
    }
}

/// A variable has only underscores, so the names that hold dashes or dots must be put together again.
fn as_property(dotted: &str) -> Option<String> {
    let with_a_name = regex!(
        r"^(mp\.messaging\.(?:outgoing|incoming)|spring\.cloud\.stream\.(?:kafka\.)?bindings)\.(.+?)\.((?:producer|consumer|destination|group|binder|topic|connector|enabled|acks|enable|retries|max|linger|batch|compression|auto|isolation)\b.*)$"
    );
    let own_name = regex!(r"^(spring\.kafka\.(?:producer|consumer))\.(.+)$");
    if let Some(parts) = with_a_name.captures(dotted) {
        Some(format!("{}.{}.{}", &parts[1], parts[2].replace('.', "-"), &parts[3]))
    } else if let Some(parts) = own_name.captures(dotted).filter(|parts| !parts[2].starts_with("properties."))
    {
        (!regex!(r"^(ssl|security)\.").is_match(&parts[2]))
            .then(|| format!("{}.{}", &parts[1], parts[2].replace('.', "-")))
    } else {
        let is_read = regex!(
            r"\.properties\.|^spring\.kafka\.streams\.|^spring\.cloud\.|^mp\.messaging\.connector\.|^quarkus\."
        );
        is_read.is_match(dotted).then(|| dotted.replace("quarkus.kafka.streams", "quarkus.kafka-streams"))
    }
}

fn of_a_producer(dotted: &str) -> Option<&str> {
    let prefix =
        regex!(r"^(.*\.)?(kafka|producer|producers\.default)\.((properties|config|cfg)\.)?").find(dotted)?;
    let key = &dotted[prefix.end()..];
    let is_a_producers = keys::is_used_in_test(key) && keys::is_key_of(Owner::Producer, key);
    // Retries and batches alone may as well be the program's own.
    (is_a_producers
        && (prefix.as_str().contains("producer") || ["acks", "enable.idempotence"].contains(&key)))
    .then_some(key)
}
