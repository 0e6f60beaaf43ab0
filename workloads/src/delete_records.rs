//! The `retention` workload sends DeleteRecords for its first topic, a little behind the high watermark.

use highwater_admin::AdminClient;
use highwater_history::{Event, Offset};

use crate::context::WorkloadContext;

pub async fn run(ctx: &WorkloadContext<'_>) {
    let world = ctx.world;
    for partition in ctx.topics.partitions_of(0).cycle() {
        world.clock.sleep(ctx.timeouts.session_timeout).await;
        let known = world
            .journal
            .view()
            .partitions
            .get(&partition)
            .and_then(|it| it.leader().zip(it.high_watermark_since(0)));
        let Some((leader, end)) = known.filter(|_| !ctx.is_winding_down.get()) else { continue };
        let before = end * Offset::from(ctx.between(40, 90)) / 100;
        let (topic, index) = ctx.topics.locate(partition);
        ctx.record(Event::DeleteRecords { partition, before });
        // Whatever the answer, those records may now go, and the probes show whether they did.
        let _ = AdminClient::of(world, leader).delete_records(topic, index, before).await;
    }
}
