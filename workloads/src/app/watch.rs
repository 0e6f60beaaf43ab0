//! Follows a service's ledger and its output topic while it runs.

use anyhow::{Context, Result};
use highwater_history::{Event, Offset, Partition};
use highwater_wire::batch::batches;

use super::progress::Place;
use super::{App, Outputs, POLL, Service};
use crate::context::WorkloadContext;
use crate::requests::{await_records, leader_of};

impl App<'_> {
    /// Returns only if the ledger cannot be read.
    pub(super) async fn watch_ledger(
        &self,
        ctx: &WorkloadContext<'_>,
        service: &dyn Service,
    ) -> anyhow::Error {
        loop {
            ctx.world.clock.sleep(POLL * 4).await;
            if let Err(error) = self.read_ledger(ctx, service) {
                return error;
            }
        }
    }

    pub(super) fn read_ledger(&self, ctx: &WorkloadContext, service: &dyn Service) -> Result<()> {
        let ids = service.take_confirmed()?;
        for id in &ids {
            match (&self.plan.input, &self.plan.output) {
                (Some(_), Some(_)) => return Ok(()),
                (Some(_), None) => self.progress.borrow_mut().arrive(id, ctx.world.clock.now()),
                (None, _) => self.progress.borrow_mut().compare(id, Place::Ledger),
            }
        }
        if !ids.is_empty() {
            ctx.record(Event::AppConfirmed { ids });
        }
        Ok(())
    }

    pub(super) async fn watch_output(&self, ctx: &WorkloadContext<'_>, partition: Partition) {
        let (mut outputs, mut next) = (Outputs::new(&self.plan.format), 0);
        loop {
            if let Err(error) = self.read_more(ctx, partition, &mut outputs, &mut next).await {
                if let Some(highwater_admin::Error::OutOfRange(_)) = error.downcast_ref() {
                    (outputs, next) = (Outputs::new(&self.plan.format), 0);
                }
                ctx.world.clock.sleep(ctx.timeouts.session_timeout / 10).await;
            }
        }
    }

    async fn read_more(
        &self,
        ctx: &WorkloadContext<'_>,
        partition: Partition,
        outputs: &mut Outputs<'_>,
        next: &mut Offset,
    ) -> Result<()> {
        let leader = leader_of(ctx.world, partition).context("it has no leader")?;
        let (data, _) = await_records(ctx.world, leader, partition, *next).await?;
        let progress = &mut *self.progress.borrow_mut();
        for batch in batches(data).map_while(Result::ok) {
            *next = batch.next_offset();
            outputs.take(&batch)?.iter().for_each(|(_, id)| progress.touch(id));
        }
        progress.outputs_without_id |= outputs.without_id > 0;
        if !outputs.committed.is_empty() {
            ctx.record(Event::AppWorked);
        }
        for (_, id) in outputs.committed.drain(..) {
            match self.plan.input {
                Some(_) => progress.arrive(&id, ctx.world.clock.now()),
                None => progress.compare(&id, Place::Topic),
            }
        }
        Ok(())
    }
}
