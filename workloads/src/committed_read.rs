//! After the final read, asks each replica what it gives a read_committed consumer. That depends on the replica's own
//! last stable offset and index of aborted transactions, which its records do not show.

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use highwater_admin::{Election, Error, Fetch, OffsetQuery};
use highwater_history::{Event, Extra, NodeId, Offset, Partition, ReadRecord};

use crate::final_read::RECORDS_PER_EVENT;
use crate::payload;
use crate::probes::{Probes, interval, not_checked};
use crate::requests::{retry, slow_client};

const PARTITIONS_AT_ONCE: usize = 16;

/// Under `each-leader` every replica is made the leader for its turn. Otherwise followers are read as followers.
pub async fn read_each_replica(probes: &Probes<'_>) {
    let (world, plan) = (probes.world, probes.plan);
    let moves_leaders = plan.has(Extra::EachLeader);
    let has_markers_to_lose = plan.has(Extra::Compaction) && plan.workload.has_transactions();
    if !(moves_leaders || (has_markers_to_lose && probes.follower_reads)) {
        return;
    }
    world.journal.record(Event::CommittedReadsBegin);
    let partitions = world.journal.view().in_use.clone();
    let each = futures::stream::iter(partitions).map(async |partition| {
        let Err(error) = read_partition(probes, partition, moves_leaders).await else { return };
        let (step, problem) =
            (format!("the read of each replica of partition {partition}"), format!("{error:#}"));
        if matches!(error.downcast_ref(), Some(Error::Unsupported { .. })) {
            not_checked(world, &step, problem);
        } else {
            world.journal.record(Event::StepFailed { step, problem });
        }
    });
    each.buffered(PARTITIONS_AT_ONCE).count().await;
}

async fn read_partition(probes: &Probes<'_>, partition: Partition, moves_leaders: bool) -> Result<()> {
    let world = probes.world;
    let (mut replicas, end) = {
        let view = world.journal.view();
        let known = view.partitions.get(&partition).context("its state is unknown")?;
        let answers = known.high_watermarks.values().max_by_key(|(asked, it)| (it.epoch, *asked));
        known
            .state
            .clone()
            .map(|it| it.replicas)
            .zip(answers.map(|(_, it)| it.offset))
            .context("it has no leader")?
    };
    // The last turn puts the replicas back in their order.
    for _ in 0..replicas.len() {
        replicas.rotate_left(1);
        let replica = Replica { probes, partition, node: replicas[0], end };
        if moves_leaders {
            replica
                .lead(&replicas)
                .await
                .with_context(|| format!("broker {} does not lead", replica.node))?;
        }
        let read =
            retry(world, world.cluster.timeouts().session_timeout * 4, async || replica.read().await).await;
        let events = read.with_context(|| format!("broker {} cannot be read", replica.node))?;
        events.into_iter().for_each(|event| world.journal.record(event));
        if moves_leaders {
            world.journal.record(Event::ExtraDone { extra: Extra::EachLeader });
        }
    }
    Ok(())
}

struct Replica<'a, 'b> {
    probes: &'a Probes<'b>,
    partition: Partition,
    node: NodeId,
    /// The partition's high watermark.
    end: Offset,
}

impl Replica<'_, '_> {
    /// A reassignment to the same brokers in this order copies nothing, and makes the first the preferred leader.
    async fn lead(&self, replicas: &[NodeId]) -> Result<(), Error> {
        let (world, (topic, index)) = (self.probes.world, self.probes.topics.locate(self.partition));
        let client = slow_client(world, self.node);
        let attempt = async || {
            let controller =
                if world.cluster.target().external { client.controller().await? } else { client };
            match controller.reassign(topic, index, replicas).await {
                Err(error @ Error::Unsupported { .. }) => return Ok(Err(error)),
                other => other?,
            }
            controller.elect_leaders(Election::Preferred, &[(topic.clone(), vec![index])]).await?;
            // Only a leader answers this.
            let leads = async || client.offset(topic, index, OffsetQuery::HighWatermark).await;
            retry(world, interval(world) * 3, leads).await.map(|_| Ok(()))
        };
        retry(world, world.cluster.timeouts().max_wait, attempt).await?
    }

    async fn read(&self) -> Result<Vec<Event>> {
        let Self { probes, partition, node, end } = *self;
        let (client, (topic, index)) = (slow_client(probes.world, node), probes.topics.locate(partition));
        let mut start = client.offset(topic, index, OffsetQuery::ReplicaLogStart).await?.min(end);
        let consume = async |offset| {
            client.consume(Fetch { reads_committed: true, ..Fetch::new(topic, index, offset) }).await
        };
        // A broker samples the two offsets one after the other, so the first answer only shows that it has caught up.
        ensure!(consume(end).await?.high_watermark >= end, "its high watermark is short of {end}");
        let stable = consume(end).await?.last_stable.min(end);
        let (mut records, mut next) = (Vec::<ReadRecord>::new(), start);
        while next < stable {
            let answer = consume(next).await?;
            ensure!(answer.next > next, "it returns nothing at offset {next}, short of {stable}");
            next = answer.next;
            records.extend(answer.records.into_iter().filter(|(_, it)| it.offset < stable).filter_map(
                |(_, it)| {
                    // The final read has reported any that is damaged.
                    Some((it.offset, payload::read(&it.value.or(it.header)?, probes.plan)?.ok()?))
                },
            ));
        }
        let mut events = Vec::new();
        for chunk in records.chunks(RECORDS_PER_EVENT) {
            let end = chunk[chunk.len() - 1].0 + 1;
            events.push(Event::CommittedRead { node, partition, start, end, records: chunk.to_vec() });
            start = end;
        }
        let rest = Event::CommittedRead { node, partition, start, end: stable, records: Vec::new() };
        events.extend((start < stable).then_some(rest));
        events.push(Event::LastStable { node, partition, offset: stable, end });
        Ok(events)
    }
}
