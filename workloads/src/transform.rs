//! The `exactly-once` workload: each worker reads inputs in a group, and writes one output for each in a
//! transaction that also holds the offsets.

use anyhow::Result;

use crate::context::WorkloadContext;
use crate::groups::{EAGER, GroupMember};
use crate::transactions::{End, Failed, TxnProducer};

/// Keeps a worker in this slot. Each lives for a while and then ends in the middle of a transaction. The last one
/// returns once the workload winds down and the inputs have stopped coming.
pub async fn transform<'a>(ctx: &'a WorkloadContext<'a>, slot: usize) -> Result<()> {
    loop {
        let ((producer, mut reports), mut member) =
            (TxnProducer::open(ctx, slot)?, GroupMember::join(ctx, EAGER, Some(slot))?);
        let end = producer.during(&mut reports, work(ctx, &producer, &mut member)).await;
        let crashed = matches!(end, End::Crashed | End::Worked(Ok(WorkerEnd::Crash)));
        producer.close(crashed);
        member.close(ctx, crashed).await;
        match end {
            End::Worked(Ok(WorkerEnd::Done)) => return Ok(()),
            End::Worked(Err(Failed)) => ctx.world.clock.sleep(ctx.timeouts.session_timeout / 5).await,
            _ => {}
        }
    }
}

enum WorkerEnd {
    Crash,
    /// After an abort, only a fresh start takes it back to the committed offsets.
    Restart,
    Done,
}

async fn work(
    ctx: &WorkloadContext<'_>,
    producer: &TxnProducer<'_>,
    member: &mut GroupMember,
) -> Result<WorkerEnd, Failed> {
    let clock = &ctx.world.clock;
    let outputs = ctx.topics.partitions_of(1);
    let output_of = |input| outputs.start + ctx.topics.locate(input).1 % outputs.len() as i32;
    producer.init().await?;
    let (retires_at, mut last_input_at) = (clock.now() + ctx.random_duration(5, 16), clock.now());
    loop {
        let inputs = member.poll(ctx).await;
        if member.is_fenced {
            return Ok(WorkerEnd::Restart);
        }
        if inputs.is_empty() {
            if ctx.is_winding_down.get() && clock.now() > last_input_at + ctx.timeouts.session_timeout {
                return Ok(WorkerEnd::Done);
            }
            continue;
        }
        let membership = member.consumer.membership().ok_or(Failed)?;
        producer.begin(Some(member.client)).await?;
        producer.write(inputs.iter().map(|(partition, value)| (output_of(*partition), Some(*value)))).await?;
        let retires = clock.now() > retires_at && !ctx.is_winding_down.get() && !member.is_group_stalled(ctx);
        if retires && ctx.one_in(2) {
            return Ok(WorkerEnd::Crash);
        }
        producer.end(!retires, Some((membership, member.positions.clone()))).await?;
        if retires {
            return Ok(WorkerEnd::Restart);
        }
        last_input_at = clock.now();
        clock.sleep(ctx.timeouts.session_timeout / 10).await;
    }
}
