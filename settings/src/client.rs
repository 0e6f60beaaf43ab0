//! The producer's and consumer's effective settings, by the rules of their client.

use anyhow::{Result, bail};
use highwater_history::Acks;

use crate::declared::{Declared, Entry, Layer};
use crate::keys::{self, Owner};
use crate::value::{INT_MAX, NEVER};
use crate::{Client, Options, Setting, Settings, Version};

const IDEMPOTENCE: &str = "enable.idempotence";
const IN_FLIGHT: &str = "max.in.flight.requests.per.connection";
const MOST_IDEMPOTENT_IN_FLIGHT: u64 = 5;
pub const CARRIED: &[&str] =
    &["acks", IDEMPOTENCE, "retries", IN_FLIGHT, "linger.ms", "batch.size", "compression.type"];

/// librdkafka's other names, with Java's.
const ALIASES: &[(&str, &str)] = &[
    ("request.required.acks", "acks"),
    ("message.send.max.retries", "retries"),
    ("max.in.flight", IN_FLIGHT),
    ("queue.buffering.max.ms", "linger.ms"),
    ("compression.codec", "compression.type"),
    ("message.timeout.ms", "delivery.timeout.ms"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Producer {
    pub acks: Acks,
    pub idempotent: bool,
    pub retries: u64,
    pub max_in_flight: u64,
    pub linger_ms: u64,
    pub batch_size: u64,
    pub compression: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consumer {
    /// The files say something of a consumer.
    pub is_given: bool,
    /// The client commits records that the application has been given, whether or not it is done with them. None if
    /// that could not be read.
    pub auto_commit: Option<bool>,
    /// `auto.offset.reset`, under Java's words.
    pub reset: Option<String>,
}

/// `settings` are those that [`resolve`] gave.
pub fn consumer(declared: &Declared, client: Client, settings: &Settings) -> Consumer {
    let value = |name: &str| settings.get(name).map(|setting| setting.value.clone());
    // Then librdkafka commits only what the application says it is done with.
    let stores_by_hand = client == Client::Librdkafka
        && declared
            .consumer
            .get("enable.auto.offset.store")
            .is_some_and(|entry| matches!(&*entry.value.to_lowercase(), "false" | "f" | "0"));
    Consumer {
        is_given: declared.consumer.keys().any(|key| keys::is_only_for_consumers(key)),
        auto_commit: value("enable.auto.commit").map(|on| on == "true" && !stores_by_hand),
        reset: value("auto.offset.reset"),
    }
}

pub fn java_name(key: &str) -> &str {
    let key = key.strip_prefix("topic.").unwrap_or(key);
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

/// The client, and why it was taken.
pub fn family(declared: &Declared, options: &Options) -> (Client, String) {
    if let Some(client) = options.client {
        return (client, "as --client says".to_owned());
    }
    let spring =
        declared.spring.as_ref().map(|place| (Client::Java, format!("since {} is Spring's", place.file)));
    let producer = || declared.producer.values();
    let is_springs = |entry: &Entry| declared.spring_files.contains(&entry.place.file);
    // Another file's consumer may well be another program.
    let is_beside_the_producer = |entry: &&Entry| {
        declared.producer.is_empty() || producer().any(|other| other.place.file == entry.place.file)
    };
    told_by(producer().filter(|entry| !is_springs(entry)))
        .or(spring)
        .or_else(|| told_by(declared.consumer.values().filter(is_beside_the_producer)))
        .unwrap_or((Client::Java, "since no key tells; --client librdkafka says otherwise".to_owned()))
}

/// The client that has more of these keys to itself.
fn told_by<'a>(entries: impl Iterator<Item = &'a Entry>) -> Option<(Client, String)> {
    let in_java =
        |entry: &&Entry| keys::is_of(Owner::Producer, &entry.key) || keys::is_of(Owner::Consumer, &entry.key);
    let telling = entries.filter(|entry| in_java(entry) != keys::is_of(Owner::Librdkafka, &entry.key));
    let (java, librdkafka): (Vec<_>, Vec<_>) = telling.partition(in_java);
    let (client, telling) =
        if librdkafka.len() > java.len() { (Client::Librdkafka, librdkafka) } else { (Client::Java, java) };
    telling.first().map(|entry| (client, format!("since only it has {} ({})", entry.key, entry.place)))
}

/// Reads one client's settings, and lists each as it goes.
struct Reader<'a> {
    layer: &'a Layer,
    client: Client,
    settings: &'a mut Settings,
}

impl<'a> Reader<'a> {
    /// Of two names for one setting, librdkafka takes the later.
    fn given(&self, name: &str) -> Option<&'a Entry> {
        let is_it = |entry: &&Entry| {
            entry.key == name || (self.client == Client::Librdkafka && java_name(&entry.key) == name)
        };
        self.layer.values().filter(is_it).max_by_key(|entry| &entry.place)
    }

    fn read<T: ToString>(
        &mut self,
        name: &str,
        default: T,
        parse: impl Fn(&Entry) -> Result<T>,
    ) -> Result<T> {
        let entry = self.given(name);
        let value = entry.map_or(Ok(default), parse)?;
        self.settings.insert(name.to_owned(), Setting::new(value.to_string(), entry));
        Ok(value)
    }

    /// For a setting that decides how fast records are written, and not whether they are lost.
    fn tuning<T: ToString>(
        &mut self,
        name: &str,
        default: T,
        parse: impl Fn(&Entry) -> Result<T>,
    ) -> Result<T> {
        let Some((entry, placeholder)) =
            self.given(name).and_then(|entry| Some((entry, entry.placeholder()?)))
        else {
            return self.read(name, default, parse);
        };
        let note = format!("unresolved; the experiment has {}", default.to_string());
        self.settings.insert(name.to_owned(), Setting::new(placeholder, Some(entry)).noted(note));
        Ok(default)
    }

    fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        let is_lenient = self.client == Client::Librdkafka;
        self.read(name, default, |entry| match &*entry.value.to_lowercase() {
            "1" | "t" if is_lenient => Ok(true),
            "0" | "f" if is_lenient => Ok(false),
            _ => entry.flag(),
        })
    }

    fn conclude(&mut self, name: &str, value: impl ToString, why: String) {
        self.settings.insert(name.to_owned(), Setting::new(value, None).noted(why));
    }
}

pub fn resolve(
    declared: &Declared,
    client: Client,
    version: Option<Version>,
    warnings: &mut Vec<String>,
) -> Result<(Producer, Settings)> {
    let mut settings = Settings::new();
    let mut reader = Reader { layer: &declared.producer, client, settings: &mut settings };
    let mut producer = read_producer(&mut reader, version)?;
    settle_idempotence(&mut reader, &mut producer, version, warnings)?;
    check_timeouts(&mut reader, &producer, version, warnings)?;
    let mut reader = Reader { layer: &declared.consumer, client, settings: &mut settings };
    read_consumer(&mut reader, declared.spring.is_some(), warnings);
    Ok((producer, settings))
}

fn read_producer(reader: &mut Reader, version: Option<Version>) -> Result<Producer> {
    let is_java = reader.client == Client::Java;
    let java_before =
        |major, minor| is_java && version.is_some_and(|version| version.is_before(major, minor));
    // KAFKA-13598: in these two releases the new default did not take effect.
    let is_botched =
        version.is_some_and(|version| matches!(version, Version { major: 3, minor: 0 | 1, patch: Some(0) }));
    let producer = Producer {
        acks: reader.read("acks", if java_before(3, 0) { Acks::Leader } else { Acks::All }, |entry| {
            Ok(entry.word(&["0", "1", "all", "-1"])?.parse().unwrap_or(Acks::All))
        })?,
        idempotent: reader.flag(IDEMPOTENCE, is_java && !java_before(3, 0) && !is_botched)?,
        retries: reader.read("retries", if java_before(2, 1) { 0 } else { INT_MAX }, |entry| {
            entry.number(0..=INT_MAX)
        })?,
        max_in_flight: reader
            .read(IN_FLIGHT, if is_java { 5 } else { 1_000_000 }, |entry| entry.number(1..=INT_MAX))?,
        linger_ms: reader.tuning("linger.ms", if java_before(4, 0) { 0 } else { 5 }, |entry| match entry
            .value
            .parse::<f64>()
        {
            Ok(millis @ 0.0..=900_000.0) if !is_java => Ok(millis.ceil() as u64),
            _ => entry.number(0..=NEVER),
        })?,
        batch_size: reader.tuning("batch.size", if is_java { 16_384 } else { 1_000_000 }, |entry| {
            entry.number(0..=INT_MAX)
        })?,
        compression: reader.tuning("compression.type", "none", |entry| {
            entry.word(&["none", "gzip", "snappy", "lz4", "zstd"])
        })?,
    };
    if let Some(version) = version.filter(|_| java_before(3, 0) || (is_java && is_botched)) {
        let names = if is_botched { &[IDEMPOTENCE][..] } else { &["acks", IDEMPOTENCE] };
        let defaults = reader
            .settings
            .iter_mut()
            .filter(|(name, setting)| names.contains(&name.as_str()) && setting.is_default());
        defaults.for_each(|(_, setting)| {
            setting.note = Some(format!("of the Java client {version}, taken to be as old as the brokers"))
        });
    }
    Ok(producer)
}

fn settle_idempotence(
    reader: &mut Reader,
    producer: &mut Producer,
    version: Option<Version>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let (switch, transactional) = (reader.given(IDEMPOTENCE), reader.given("transactional.id"));
    let transactional = transactional.filter(|entry| !entry.value.is_empty());
    let name = if reader.client == Client::Java { "the Java client" } else { "librdkafka" };
    if let Some(id) = transactional.filter(|_| !producer.idempotent) {
        if let Some(switch) = switch {
            bail!(
                "{}: {name} refuses {IDEMPOTENCE}=false with a transactional.id ({})",
                switch.place,
                id.place
            );
        }
        producer.idempotent = true;
        reader.conclude(IDEMPOTENCE, true, format!("turned on by transactional.id ({})", id.place));
    }
    if !producer.idempotent {
        return Ok(());
    }
    let conflicts = [
        ("acks", producer.acks != Acks::All, "acks=all"),
        ("retries", producer.retries == 0, "retries above 0"),
        (IN_FLIGHT, producer.max_in_flight > MOST_IDEMPOTENT_IN_FLIGHT, "at most 5 requests in flight"),
    ];
    let conflict = conflicts
        .iter()
        .filter(|(_, clashes, _)| *clashes)
        .find_map(|(key, _, need)| Some((*key, reader.given(key)?, need)));
    let Some((key, entry, need)) = conflict else {
        // Defaults give way to it.
        for (key, ..) in conflicts.iter().filter(|(_, clashes, _)| *clashes) {
            let value = match *key {
                "acks" => Acks::All.to_string(),
                "retries" => INT_MAX.to_string(),
                _ => MOST_IDEMPOTENT_IN_FLIGHT.to_string(),
            };
            reader.conclude(key, value, "as idempotence needs".to_owned());
        }
        producer.acks = Acks::All;
        producer.retries = if producer.retries == 0 { INT_MAX } else { producer.retries };
        producer.max_in_flight = producer.max_in_flight.min(MOST_IDEMPOTENT_IN_FLIGHT);
        return Ok(());
    };
    let clash = format!("{}={}", entry.key, reader.settings[key].value);
    if let Some(asked) = switch.or(transactional) {
        let asking = if switch.is_some() { "enable.idempotence=true" } else { "transactional.id" };
        bail!("{}: {name} refuses {clash} with {asking} ({}), which needs {need}", entry.place, asked.place);
    }
    if key == IN_FLIGHT && version.is_some_and(|version| !version.is_before(4, 0)) {
        bail!("{}: from 4.0, {name} refuses {clash} unless {IDEMPOTENCE}=false is set", entry.place);
    }
    producer.idempotent = false;
    reader.conclude(IDEMPOTENCE, false, format!("the Java client turns it off under {clash}"));
    let later = if key == IN_FLIGHT { "; from 4.0 it refuses to start" } else { "" };
    warnings.push(format!(
        "{}: under {clash} the Java client turns idempotence off with only a log line{later}",
        entry.place
    ));
    Ok(())
}

/// The experiment has timeouts of its own, so these matter only if the client would refuse them.
fn check_timeouts(
    reader: &mut Reader,
    producer: &Producer,
    version: Option<Version>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let millis = |name| reader.given(name).and_then(|entry| Some((entry, entry.value.parse::<u64>().ok()?)));
    let Some((entry, delivery)) = millis("delivery.timeout.ms") else { return Ok(()) };
    let request = reader.given("request.timeout.ms").map_or(30_000, |entry| entry.value.parse().unwrap_or(0));
    let is_linger_known =
        millis("linger.ms").is_some() || (version.is_some() && reader.given("linger.ms").is_none());
    let (place, key, linger) = (&entry.place, &entry.key, producer.linger_ms);
    match reader.client {
        Client::Java if !is_linger_known && (request..linger.saturating_add(request)).contains(&delivery) => {
            warnings.push(format!("{place}: the Java client refuses {key}={delivery} if linger.ms is {linger}, its default from 4.0"));
            Ok(())
        }
        Client::Java if delivery < linger.saturating_add(request) => bail!(
            "{place}: the Java client refuses {key}={delivery}, which is below linger.ms ({linger}) plus request.timeout.ms ({request})"
        ),
        Client::Librdkafka if reader.given("linger.ms").is_some() && (1..=linger).contains(&delivery) => {
            bail!("{place}: librdkafka refuses {key}={delivery}, which is not above linger.ms ({linger})")
        }
        _ => Ok(()),
    }
}

/// Only optional hazards depend on these, so one that cannot be read is only a warning.
fn read_consumer(reader: &mut Reader, is_spring: bool, warnings: &mut Vec<String>) {
    let isolation = if reader.client == Client::Java { "read_uncommitted" } else { "read_committed" };
    let reset = |entry: &Entry| {
        let words = ["earliest", "latest", "none", "smallest", "beginning", "largest", "end", "error"];
        if entry.value.starts_with("by_duration:") {
            return Ok("by_duration");
        }
        Ok(match entry.word(&words)? {
            "smallest" | "beginning" => "earliest",
            "largest" | "end" => "latest",
            "error" => "none",
            word => word,
        })
    };
    let outcomes = [
        reader
            .read("isolation.level", isolation, |entry| entry.word(&["read_committed", "read_uncommitted"]))
            .map(drop),
        reader.read("auto.offset.reset", "latest", reset).map(drop),
        // Spring's listener container commits by itself unless it is told otherwise.
        reader.flag("enable.auto.commit", !is_spring).map(drop),
    ];
    warnings.extend(outcomes.into_iter().filter_map(Result::err).map(|error| error.to_string()));
}
