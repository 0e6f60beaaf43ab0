//! Reads users' configuration files and returns the effective Kafka settings. This crate knows nothing of clusters or runs.
//!
//! Only the values of a fixed list of settings reach a [`Reading`] or an error, so no secret can.

/// A regular expression that is compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).expect("the pattern is a constant"));
        &*COMPILED
    }};
}

mod advice;
mod client;
mod client_file;
mod declared;
mod elr;
mod entry;
mod files;
mod forms;
mod image_tags;
mod keys;
mod msk;
mod overrides;
mod placeholders;
mod quorum;
mod setting_kind;
mod storage;
mod topic;
mod tree;
mod unread;
mod value;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use highwater_history::{Version, named_enum};
use serde::Serialize;

pub use client::consumer::Consumer;
pub use client::producer::Producer;
pub use client_file::{ClientFile, is_security, read_client_file};
pub use elr::Elr;
pub use files::Input;
pub use forms::live::LiveTopic;
pub use keys::check_java_client_key;
pub use quorum::Quorum;
pub use topic::Durability;
pub use zones::Zones;

named_enum! {
    pub enum Client as "client" {
        Java = "java",
        Librdkafka = "librdkafka",
    }
}

named_enum! {
    /// Whose defaults a broker starts from.
    pub enum Platform as "platform" {
        Apache = "apache",
        Msk = "msk",
    }
}

/// What the user adds on the command line, or the caller knows from elsewhere.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub topic: Option<String>,
    /// The active Spring profiles.
    pub profiles: Vec<String>,
    pub client: Option<Client>,
    pub kafka_version: Option<Version>,
    pub platform: Option<Platform>,
    pub zones: Option<u32>,
    pub elr: Option<bool>,
    /// Each is `KEY=VALUE`, and overrides every file.
    pub set: Vec<String>,
    /// The variables that placeholders may name.
    pub environment: BTreeMap<String, String>,
    pub live: Option<LiveTopic>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub value: String,
    /// `FILE:LINE`, a flag, or `default`.
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// Settings under their topic-level and Java names.
pub type Settings = BTreeMap<String, Setting>;

/// The settings that a set of topics share, together with the clients' settings.
#[derive(Clone, Debug)]
pub struct Configuration {
    /// Empty for a topic that takes the brokers' defaults.
    pub topics: Vec<String>,
    pub settings: Settings,
    pub durability: Durability,
}

/// The result of reading a set of files.
#[derive(Debug)]
pub struct Reading {
    pub inputs: Vec<Input>,
    /// At least one.
    pub configurations: Vec<Configuration>,
    pub client: Client,
    /// Why that client was chosen.
    pub client_reason: String,
    pub producer: Producer,
    pub consumer: Consumer,
    /// Kafka's version, and where it was found.
    pub version: Option<(Version, String)>,
    pub zookeeper: bool,
    /// The number of brokers and where it was found, if a file lists them all.
    pub brokers: Option<(u32, String)>,
    pub quorum: Option<Quorum>,
    /// A warning for each internal topic with too few replicas. These are also in `warnings`.
    pub weak_internal_topics: Vec<String>,
    /// The same for each of their settings that is no number, such as a placeholder.
    pub unknown_internal_topics: Vec<String>,
    pub elr: Elr,
    /// The `min.insync.replicas` that a topic gets if it sets none.
    pub default_min_isr: u32,
    /// Where the brokers' storage is declared to be ephemeral.
    pub ephemeral: Option<String>,
    pub zones: Option<Zones>,
    pub warnings: Vec<String>,
}

impl Reading {
    /// The warnings about keys that have no effect.
    pub fn idle_keys(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str).filter(|warning| warning.contains(keys::NO_EFFECT))
    }
}

/// Reads the files, in any mix of forms. Where two set the same key, the later one wins.
pub fn read(paths: &[PathBuf], options: &Options) -> Result<Reading> {
    let forms::Context { files, mut declared, .. } = forms::read_all(paths, options)?;
    let mut warnings = std::mem::take(&mut declared.warnings);
    let version = find_version(&declared, options);
    let release = version.as_ref().map(|(version, _)| *version);
    declared.count_brokers();
    if options.platform == Some(Platform::Msk) {
        for default in msk::defaults(Ok(options.zones.unwrap_or(3)), true) {
            declared.shared.entry(default.key.clone()).or_insert(default);
        }
    }
    warnings.extend(client::choose(&mut declared, options, release)?);
    let (client, client_reason) = client::family(&declared, options);
    let (producer, mut client_settings) =
        client::producer::resolve(&declared.producer, client, release, &mut warnings)?;
    let (consumer, consumer_settings) =
        client::consumer::resolve(&declared.consumer, declared.spring.is_some(), client, &mut warnings);
    client_settings.extend(consumer_settings);
    let zones = zones::find(&declared, options, &mut warnings)?;
    let elr = elr::find(&declared, options, release)?;
    let mut configurations = topic::configurations(&declared, options, &elr, &mut warnings)?;
    for configuration in &mut configurations {
        configuration.settings.extend(client_settings.clone());
    }
    warnings.extend(declared.clashes());
    warnings.extend(keys::check(&declared, client));
    warnings.extend(advice::warnings(&declared, &configurations, &producer, client));
    let [weak_internal_topics, unknown_internal_topics] =
        advice::about_internal_topics(&declared).map(without_repeats);
    warnings.extend(weak_internal_topics.iter().chain(&unknown_internal_topics).cloned());
    let quorum = quorum::find(&declared);
    warnings.extend(quorum.as_ref().and_then(Quorum::weakness));
    let ephemeral = storage::find(&declared, quorum.as_ref(), &mut warnings);
    Ok(Reading {
        brokers: declared.broker_count.as_ref().map(|(count, place)| (*count, place.to_string())),
        quorum,
        weak_internal_topics,
        unknown_internal_topics,
        inputs: files.inputs,
        configurations,
        client,
        client_reason,
        producer,
        consumer,
        version,
        zookeeper: declared.has_zookeeper(),
        default_min_isr: topic::default_min_isr(&declared, &elr),
        elr,
        ephemeral: ephemeral.map(|place| place.to_string()),
        zones,
        warnings: without_repeats(warnings),
    })
}

fn find_version(declared: &declared::Declared, options: &Options) -> Option<(Version, String)> {
    let given = options.kafka_version.map(|version| (version, "--kafka-version".to_owned()));
    // The protocol version may lag behind an upgrade, so it is the last resort.
    let protocols = declared.on_brokers("inter.broker.protocol.version").into_iter().flatten();
    let protocol =
        protocols.filter_map(|entry| Some((Version::leading(&entry.value)?, entry.place.to_string())));
    given.or(declared.version.clone()).or(protocol.min())
}

/// Brokers that share a mistake get one warning.
fn without_repeats(mut warnings: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    warnings.retain(|warning| seen.insert(regex!(r"^(\S+):\d+: ").replace(warning, "$1").into_owned()));
    warnings
}
