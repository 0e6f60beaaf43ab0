//! `overdue-transactions`: a producer stalls until its coordinator has aborted the transaction, and then writes and
//! commits as if nothing had happened.

use std::iter::once;

use anyhow::Result;
use highwater_history::{Event, Extra};

use super::{pause, random_partition};
use crate::client_settings;
use crate::context::WorkloadContext;
use crate::transactions::{End, Failed, TxnProducer};

pub async fn run<'a>(ctx: &'a WorkloadContext<'a>) -> Result<()> {
    // An open transaction holds read_committed consumers up, so most of the time there is none.
    let mut least = 0;
    while pause(ctx, least, least + 2).await {
        let client = ctx.new_client();
        ctx.record(Event::SideClient { client });
        let settings = client_settings::overdue(ctx.plan, ctx.timeouts, client);
        let (producer, mut reports) = TxnProducer::open_with(ctx, client, &settings)?;
        let end = producer.during(&mut reports, work(ctx, &producer)).await;
        producer.close(matches!(end, End::Crashed));
        least = 3;
    }
    Ok(())
}

async fn work(ctx: &WorkloadContext<'_>, producer: &TxnProducer<'_>) -> Result<(), Failed> {
    // The final read must come after the last marker.
    let may_go_on = || if ctx.is_winding_down.get() { Err(Failed) } else { Ok(()) };
    producer.init().await?;
    producer.begin(None).await?;
    may_go_on()?;
    let first = random_partition(ctx);
    producer.write(once((first, None))).await?;
    let timeouts = ctx.timeouts;
    ctx.world.clock.sleep(producer.timeout + timeouts.abort_interval + timeouts.session_timeout / 4).await;
    may_go_on()?;
    ctx.did(Extra::OverdueTransactions);
    match ctx.between(1, 3) {
        1 => producer.write(once((first, None))).await?,
        2 => producer.write(once((random_partition(ctx), None))).await?,
        _ => {}
    }
    may_go_on()?;
    producer.end(true, None).await
}
