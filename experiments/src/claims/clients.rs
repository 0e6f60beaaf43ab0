//! Beliefs about what a producer does, tried on a real one.

use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use futures::StreamExt;
use highwater_history::Value;
use highwater_interfaces::{ClientSettings, Delivery, Outgoing, Producer, ProducerReport};
use highwater_wire::ResponseError;
use highwater_wire::batch::Codec;

use super::Settled;
use super::lab::{ANSWER_TIME, LEADER, Lab};
use super::log::{ALL, Log};
use super::replication::{drop_followers, replicated_topic};

pub fn settings(pairs: &[(&str, &str)]) -> ClientSettings {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

pub fn send_one(producer: &dyn Producer, value: Value, payload: &[u8]) -> Result<()> {
    producer.send(Outgoing { partition: 0, value, key: None, payload, tombstone: false }).map_err(Error::msg)
}

/// Sends records of this size from a new producer. Returns its reports, and how long the first took.
async fn send(
    log: &Log<'_>,
    config: &[(&str, &str)],
    count: u64,
    size: usize,
) -> Result<(Vec<Delivery>, Duration)> {
    let world = log.lab.0;
    let (producer, reports) = world.clients.producer(&log.topics(), &settings(config))?;
    let (payload, began) = (vec![b'.'; size], world.clock.now());
    for value in 0..count {
        send_one(&*producer, value, &payload)?;
    }
    let deliveries = reports.filter_map(async |report| match report {
        ProducerReport::Delivery(delivery) => Some((delivery, world.clock.now() - began)),
        _ => None,
    });
    let deliveries =
        world.clock.within(ANSWER_TIME, deliveries.take(count as usize).collect::<Vec<_>>()).await;
    let deliveries = deliveries.context("the producer did not report on every record")?;
    let first = deliveries.first().map(|(_, took)| *took).unwrap_or_default();
    Ok((deliveries.into_iter().map(|(delivery, _)| delivery).collect(), first))
}

fn report(delivery: &Delivery) -> String {
    match (&delivery.error, delivery.offset) {
        (Some(error), _) => format!("the error {error}"),
        (None, Some(offset)) => format!("success at offset {offset}"),
        (None, None) => "success, without an offset".to_owned(),
    }
}

pub async fn acks_0_is_silent(lab: Lab<'_>) -> Result<Settled> {
    let log = lab.topic("small", &[("max.message.bytes", "1000")]).await?;
    let silent = send(&log, &[("acks", "0")], 1, 2000).await?.0.remove(0);
    let answered = send(&log, &[("acks", "1")], 1, 2000).await?.0.remove(0);
    ensure!(log.end_on(LEADER).await? == 0, "the broker stored a record above max.message.bytes");
    Settled::holds_if(
        silent.error.is_none() && silent.offset.is_none(),
        format!(
            "The broker dropped a record above max.message.bytes. Under acks=0 the producer reported {}; under acks=1, {}.",
            report(&silent),
            report(&answered)
        ),
    )
}

pub async fn refused_until_timeout(lab: Lab<'_>) -> Result<Settled> {
    const TIMEOUT: Duration = Duration::from_secs(3);
    let log = replicated_topic(lab).await?;
    drop_followers(&log).await?;
    let answer = log.produce(ALL, &[(None, Some("refused"))]).await?;
    let (deliveries, took) =
        send(&log, &[("acks", "all"), ("message.timeout.ms", &TIMEOUT.as_millis().to_string())], 1, 10)
            .await?;
    let appended = log.end_on(LEADER).await? - 2;
    Settled::holds_if(
        // A client gives up as soon as its next try would be too late.
        answer == Err(ResponseError::NotEnoughReplicas)
            && deliveries[0].error.is_some()
            && took >= TIMEOUT / 2
            && appended == 0,
        format!(
            "With min.insync.replicas=2 and the ISR down to the leader, an acks=all write got {}. A producer with a delivery timeout of {TIMEOUT:?} \
             reported {} after {took:.1?}. {appended} of their records were appended.",
            answer.map_or_else(|error| format!("{error:?}"), |_| "an acknowledgement".to_owned()),
            report(&deliveries[0])
        ),
    )
}

pub async fn idempotence_must_be_turned_off(lab: Lab<'_>) -> Result<Settled> {
    let log = lab.topic("plain", &[]).await?;
    let is_made = |config: &[(&str, &str)]| lab.0.clients.producer(&log.topics(), &settings(config)).is_ok();
    let takes_both = is_made(&[("acks", "1"), ("enable.idempotence", "true")]);
    let works_alone =
        is_made(&[("acks", "1")]) && send(&log, &[("acks", "1")], 1, 10).await?.0[0].error.is_none();
    Settled::holds_if(
        !takes_both && !works_alone,
        format!(
            "librdkafka {} acks=1 with enable.idempotence=true. With acks=1 and no word of idempotence, it {}.",
            if takes_both { "took" } else { "refused" },
            if works_alone { "delivered a record" } else { "did not work" }
        ),
    )
}

pub async fn batches(lab: Lab<'_>) -> Result<Settled> {
    const LINGER: Duration = Duration::from_secs(3);
    let (roomy, tight) = (lab.topic("roomy", &[]).await?, lab.topic("tight", &[]).await?);
    let linger = LINGER.as_millis().to_string();
    let config = |size| [("linger.ms", &*linger), ("compression.type", "lz4"), ("batch.size", size)];
    let (_, lingered) = send(&roomy, &config("1000000"), 100, 100).await?;
    let (_, filled) = send(&tight, &config("1000"), 100, 100).await?;
    let (whole, pieces) = (roomy.fetch(0).await?, tight.fetch(0).await?.len());
    let codec = whole.first().context("nothing was stored")?.codec()?;
    Settled::holds_if(
        whole.len() == 1 && codec == Codec::Lz4 && lingered >= LINGER && pieces > 1 && filled < lingered,
        format!(
            "With linger.ms={linger} and lz4, 100 records were stored as {} batch with the codec {codec:?} after {lingered:.1?}. With batch.size=1000 \
             they made {pieces} batches, the first after {filled:.1?}. Which partition gets records without a key was not tested.",
            whole.len()
        ),
    )
}
