//! A producer's settings, with the defaults and refusals of its client and version.

use anyhow::{Result, bail};
use highwater_history::{Acks, Version};

use super::reader::Reader;
use super::{IDEMPOTENCE, IN_FLIGHT};
use crate::entry::{Entry, Layer};
use crate::value::{INT_MAX, NEVER};
use crate::{Client, Settings};

const MOST_IDEMPOTENT_IN_FLIGHT: u64 = 5;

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

pub fn resolve(
    layer: &Layer,
    client: Client,
    version: Option<Version>,
    warnings: &mut Vec<String>,
) -> Result<(Producer, Settings)> {
    let mut reader = Reader::new(layer, client);
    let mut producer = read_producer(&mut reader, version)?;
    resolve_idempotence(&mut reader, &mut producer, version, warnings)?;
    check_timeouts(&reader, &producer, version, warnings)?;
    Ok((producer, reader.settings))
}

fn read_producer(reader: &mut Reader, version: Option<Version>) -> Result<Producer> {
    let is_java = reader.client == Client::Java;
    let java_before =
        |major, minor| is_java && version.is_some_and(|version| version.is_before(major, minor));
    // KAFKA-13598: in these two releases the new default did not take effect.
    let has_idempotence_bug =
        version.is_some_and(|version| matches!(version, Version { major: 3, minor: 0 | 1, patch: Some(0) }));
    let linger = |entry: &Entry| match entry.value.parse::<f64>() {
        Ok(millis @ 0.0..=900_000.0) if !is_java => Ok(millis.ceil() as u64),
        _ => entry.number(0..=NEVER),
    };
    let producer = Producer {
        acks: reader.read("acks", if java_before(3, 0) { Acks::Leader } else { Acks::All }, |entry| {
            Ok(entry.word(&["0", "1", "all", "-1"])?.parse().unwrap_or(Acks::All))
        })?,
        idempotent: reader.flag(IDEMPOTENCE, is_java && !java_before(3, 0) && !has_idempotence_bug)?,
        retries: reader.read("retries", if java_before(2, 1) { 0 } else { INT_MAX }, |entry| {
            entry.number(0..=INT_MAX)
        })?,
        max_in_flight: reader
            .read(IN_FLIGHT, if is_java { 5 } else { 1_000_000 }, |entry| entry.number(1..=INT_MAX))?,
        linger_ms: reader.tuning("linger.ms", if java_before(4, 0) { 0 } else { 5 }, linger)?,
        batch_size: reader.tuning("batch.size", if is_java { 16_384 } else { 1_000_000 }, |entry| {
            entry.number(0..=INT_MAX)
        })?,
        compression: reader.tuning("compression.type", "none", |entry| {
            entry.word(&["none", "gzip", "snappy", "lz4", "zstd"])
        })?,
    };
    if let Some(version) = version.filter(|_| java_before(3, 0) || (is_java && has_idempotence_bug)) {
        let names = if has_idempotence_bug { &[IDEMPOTENCE][..] } else { &["acks", IDEMPOTENCE] };
        let defaults = reader
            .settings
            .iter_mut()
            .filter(|(name, setting)| names.contains(&name.as_str()) && setting.is_default());
        defaults.for_each(|(_, setting)| {
            setting.note = Some(format!("of the Java client {version}, assumed to be as old as the brokers"))
        });
    }
    Ok(producer)
}

fn resolve_idempotence(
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
        reader.set_derived(IDEMPOTENCE, true, format!("turned on by transactional.id ({})", id.place));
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
        adapt_defaults_to_idempotence(reader, producer);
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
    reader.set_derived(IDEMPOTENCE, false, format!("the Java client turns it off under {clash}"));
    let later = if key == IN_FLIGHT { "; from 4.0 it refuses to start" } else { "" };
    if !entry.is_default() {
        warnings.push(format!(
            "{}: under {clash} the Java client turns idempotence off, and logs that without raising an error{later}",
            entry.place
        ));
    }
    Ok(())
}

fn adapt_defaults_to_idempotence(reader: &mut Reader, producer: &mut Producer) {
    let why = || "required by idempotence".to_owned();
    if producer.acks != Acks::All {
        producer.acks = Acks::All;
        reader.set_derived("acks", producer.acks, why());
    }
    if producer.retries == 0 {
        producer.retries = INT_MAX;
        reader.set_derived("retries", producer.retries, why());
    }
    if producer.max_in_flight > MOST_IDEMPOTENT_IN_FLIGHT {
        producer.max_in_flight = MOST_IDEMPOTENT_IN_FLIGHT;
        reader.set_derived(IN_FLIGHT, producer.max_in_flight, why());
    }
}

/// The test has timeouts of its own, so these matter only if the client would refuse them.
fn check_timeouts(
    reader: &Reader,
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
