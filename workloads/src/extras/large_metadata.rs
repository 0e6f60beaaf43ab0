//! `large-metadata`: a transaction commits two offsets, of which the coordinator refuses one for its metadata. The
//! watchdog then sees whether the group's stable offsets can still be fetched.

use highwater_admin::Error;
use highwater_history::{Coordinated, Extra};
use highwater_wire::ResponseError::OffsetMetadataTooLarge;

use super::pause;
use crate::context::WorkloadContext;
use crate::requests::{find_coordinator, retry};
use crate::{WorkloadPlan, client_settings};

/// Kafka's default `offset.metadata.max.bytes` is 4,096.
const METADATA_BYTES: usize = 5_000;

pub fn group(plan: &WorkloadPlan) -> String {
    format!("{}-large-metadata", plan.name)
}

pub async fn run(ctx: &WorkloadContext<'_>) {
    while pause(ctx, 0, 2).await {
        // After an error, the next start under this id aborts what is left.
        if commit(ctx).await == Ok(true) {
            ctx.did(Extra::LargeMetadata);
        }
    }
}

/// Whether one offset was refused, and the other committed.
async fn commit(ctx: &WorkloadContext<'_>) -> Result<bool, Error> {
    let WorkloadContext { world, plan, timeouts, .. } = *ctx;
    let (id, group) = (client_settings::transactional_id(plan, "large-metadata"), group(plan));
    let coordinator = find_coordinator(world, Coordinated::Transactions, &id).await?;
    let producer = coordinator.init_producer(&id, client_settings::transaction_timeout(timeouts)).await?;
    coordinator.add_group_to_transaction(producer, &group).await?;
    let (inputs, outputs, metadata) =
        (&ctx.topics.names()[0], &ctx.topics.names()[1], "m".repeat(METADATA_BYTES));
    let offsets = [(inputs.as_str(), 0, 0, metadata.as_str()), (outputs.as_str(), 0, 0, "")];
    let of_group = find_coordinator(world, Coordinated::Groups, &group).await?;
    let errors = of_group.commit_offsets_in_transaction(producer, &group, &offsets).await?;
    retry(world, timeouts.session_timeout, async || coordinator.end_transaction(producer, true).await)
        .await?;
    Ok(matches!(&errors[..], [error] if error.code() == Some(OffsetMetadataTooLarge)))
}
