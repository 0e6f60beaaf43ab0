//! A transaction's Produce that the network delays until the transaction has been aborted (KAFKA-14561). The harness
//! plays the producer, because no library can be made to stop for good at just that point.

use anyhow::{Context, Result};
use highwater_admin::AdminClient;
use highwater_history::{Acks, Event, Outcome, Partition};
use highwater_wire::batch::BatchBuilder;

use crate::context::WorkloadContext;
use crate::raw_write::{NO_TIMESTAMP, RawTransaction};
use crate::requests::{leader_of, retry};
use crate::{client_settings, payload};

/// Returns the leader's refusal, if it refused. An error means that the write did not arrive late.
pub async fn write_late(ctx: &WorkloadContext<'_>, partition: Partition) -> Result<Option<String>> {
    let WorkloadContext { world, plan, timeouts, .. } = *ctx;
    let (client, (topic, index)) = (ctx.new_client(), ctx.topics.locate(partition));
    let id = client_settings::transactional_id(plan, format!("late-{client}"));
    let transaction = retry(world, timeouts.session_timeout, async || {
        RawTransaction::begin(world, &id, topic, index).await
    })
    .await?;
    let (value, mut batch, mut bytes) = (ctx.new_value(), BatchBuilder::new(NO_TIMESTAMP), Vec::new());
    payload::encode(&mut bytes, &plan.name, partition, value, plan.record_size as usize);
    batch.push(None, Some(&bytes));
    ctx.record(Event::producer(client, Acks::All, true));
    ctx.record(Event::TxnBegin { client, reader: None });
    ctx.record(Event::send(client, partition, value));
    ctx.record(Event::TxnEnding { client, commit: false });
    let deliver = async {
        // A coordinator accepts the same abort a second time only once every marker is written.
        for _ in 0..2 {
            retry(world, timeouts.max_wait, async || transaction.end(false).await).await?;
        }
        ctx.record(Event::TxnEnded { client, error: None });
        let leader = leader_of(world, partition).context("the partition has no leader")?;
        let answer = transaction.write(AdminClient::of(world, leader), batch).await;
        let (outcome, offset, error) = match &answer {
            Ok(offset) => (Outcome::Ok, Some(*offset), None),
            Err(error) => (Outcome::Unknown, None, Some(error.to_string())),
        };
        ctx.record(Event::Sent {
            value,
            outcome,
            offset,
            broker: offset.and(Some(leader)),
            error: error.clone(),
        });
        match answer {
            Err(error) if error.code().is_none_or(|code| code.is_retriable()) => Err(error.into()),
            _ => Ok(error),
        }
    };
    let outcome = deliver.await;
    ctx.record(Event::Closed { client, crashed: false });
    outcome
}
