//! Beliefs that are tried on the Java client.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use highwater_history::{Offset, Value, Version};
use highwater_interfaces::{ConsumerReport, Delivery, Producer, ProducerReport, ShareConsumer};
use highwater_workloads::start_share_group_at_earliest;

use super::Settled;
use super::clients::{send_one, settings};
use super::lab::{LEADER, Lab};
use super::log::ALL;

fn library(lab: Lab) -> String {
    lab.0.clients.library().unwrap_or("the client").to_owned()
}

fn send(producer: &dyn Producer, value: Value, size: usize) -> Result<()> {
    send_one(producer, value, format!("{value:<size$}").as_bytes())
}

async fn next_report(
    lab: Lab<'_>,
    reports: &mut UnboundedReceiver<ProducerReport>,
) -> Result<ProducerReport> {
    let report = lab.0.clock.within(lab.0.cluster.timeouts().max_wait * 2, reports.next()).await;
    report.flatten().context("the producer reported nothing")
}

/// The inner error is one that `send` threw.
async fn next_delivery(
    lab: Lab<'_>,
    reports: &mut UnboundedReceiver<ProducerReport>,
) -> Result<Result<Delivery, String>> {
    loop {
        match next_report(lab, reports).await? {
            ProducerReport::Delivery(delivery) => return Ok(Ok(delivery)),
            ProducerReport::Fatal(error) => return Ok(Err(error)),
            ProducerReport::Error(_) | ProducerReport::Settings(_) => {}
        }
    }
}

pub async fn producer_defaults(lab: Lab<'_>) -> Result<Settled> {
    let (log, library) = (lab.topic("plain", &[]).await?, library(lab));
    let (producer, mut reports) = lab.0.clients.producer(&log.topics(), &settings(&[]))?;
    let ProducerReport::Settings(in_force) = next_report(lab, &mut reports).await? else {
        bail!("the producer did not tell its settings")
    };
    send(&*producer, 0, 10)?;
    next_delivery(lab, &mut reports).await?.map_err(|error| anyhow!(error))?;
    let producer_id = log.fetch(0).await?.first().context("nothing was stored")?.producer_id();
    let version: Version = library.rsplit(' ').next().unwrap_or_default().parse()?;
    let (acks, linger) =
        in_force.get("acks").zip(in_force.get("linger.ms")).context("it left settings out")?;
    Settled::holds_if(
        acks == "-1" && producer_id >= 0 && (linger == "5") != version.is_before(4, 0),
        format!(
            "Given no settings, a producer of {library} had acks={acks} (-1 is all) and linger.ms={linger}, and its \
             batch bore the producer id {producer_id}, where one without idempotence has -1."
        ),
    )
}

pub async fn full_buffer(lab: Lab<'_>) -> Result<Settled> {
    const BLOCK: Duration = Duration::from_secs(5);
    /// Each record is a batch, and the buffer has room for two.
    const SIZE: usize = 12_000;
    const ONE_TOO_MANY: Value = 3;
    let (log, block) = (lab.topic("plain", &[]).await?, BLOCK.as_millis().to_string());
    let config = [("buffer.memory", "32768"), ("batch.size", "16384"), ("max.block.ms", &*block)];
    let (producer, mut reports) = lab.0.clients.producer(&log.topics(), &settings(&config))?;
    send(&*producer, 0, SIZE)?;
    let first = next_delivery(lab, &mut reports).await?;
    ensure!(
        first.is_ok_and(|delivery| delivery.error.is_none()),
        "a record failed before the buffer was full"
    );
    lab.0.cluster.pause(LEADER).await?;
    (1..=ONE_TOO_MANY).try_for_each(|value| send(&*producer, value, SIZE))?;
    let (answer, took) = lab.timed(next_delivery(lab, &mut reports)).await?;
    lab.0.cluster.resume(LEADER).await?;
    let outcome = match &answer {
        Err(error) => error.clone(),
        Ok(Delivery { value: ONE_TOO_MANY, error: Some(error), .. }) => {
            format!("send threw nothing, and the record's future and callback got {error}")
        }
        Ok(other) => bail!("record {} was reported while the broker was paused", other.value),
    };
    Settled::holds_if(
        answer.is_err() && took >= BLOCK,
        format!(
            "With the broker paused and max.block.ms={block}, {} blocked for {took:.1?} on a full buffer; then {outcome}.",
            library(lab)
        ),
    )
}

/// Polls until it is given something. Each record is an offset, and the count of its deliveries.
async fn receive(lab: Lab<'_>, share_consumer: &mut dyn ShareConsumer) -> Result<Vec<(Offset, u32)>> {
    let deadline = lab.0.clock.now() + lab.0.cluster.timeouts().max_wait;
    while lab.0.clock.now() < deadline {
        let reports = share_consumer.poll(Duration::from_millis(200)).await.into_iter();
        let records = Vec::from_iter(reports.filter_map(|report| match report {
            ConsumerReport::Shared { record, delivery } => Some((record.offset, delivery)),
            _ => None,
        }));
        if !records.is_empty() {
            return Ok(records);
        }
    }
    bail!("a member of the share group was given nothing")
}

pub async fn share_groups(lab: Lab<'_>) -> Result<Settled> {
    const GROUP: &str = "sharing";
    let log = lab.topic("queue", &[]).await?;
    start_share_group_at_earliest(lab.0, GROUP).await?;
    let join = || lab.0.clients.share_consumer(&log.topics(), &settings(&[("group.id", GROUP)]));
    let write = async || log.produce(ALL, &[(None, Some("work")); 5]).await?.context("a write was refused");
    let (mut first, mut second) = (join()?, join()?);
    write().await?;
    let of_first = receive(lab, &mut *first).await?;
    write().await?;
    // The first still holds its records.
    let of_second = receive(lab, &mut *second).await?;
    let released = of_second[of_second.len() / 2].0;
    first.acknowledge(Vec::new()).await.map_err(|error| anyhow!(error))?;
    first.leave().await;
    second.acknowledge(vec![(0, released)]).await.map_err(|error| anyhow!(error))?;
    let again = receive(lab, &mut *second).await?;
    let offsets = |records: &[(Offset, u32)]| BTreeSet::from_iter(records.iter().map(|(offset, _)| *offset));
    Settled::holds_if(
        offsets(&of_first).is_disjoint(&offsets(&of_second)) && again == [(released, 2)],
        format!(
            "Two members held records of one partition at once: the offsets {:?} and {:?}. All but {released} were \
             accepted, and {:?} came again. A plain consumer could still read all {} records.",
            offsets(&of_first),
            offsets(&of_second),
            offsets(&again),
            log.read().await?.len()
        ),
    )
}
