//! The service of the `consumer` workloads: a plain poll loop under the user's consumer settings. It handles the
//! records of a poll one by one and then, unless its client commits by itself, commits.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use highwater_interfaces::{ConsumerReport, Member, Offsets};

use super::{IdFormat, Service};
use crate::context::WorkloadContext;
use crate::{Workload, client_settings};

const TIME_PER_RECORD: Duration = Duration::from_millis(1);

pub struct PlainConsumer<'a> {
    ctx: &'a WorkloadContext<'a>,
    format: &'a IdFormat,
    handled: RefCell<Vec<String>>,
    /// How many times its offsets have expired. To a client, that is the same as a group with a new name.
    lapses: Cell<u32>,
    has_run: Cell<bool>,
}

impl<'a> PlainConsumer<'a> {
    pub fn new(ctx: &'a WorkloadContext<'a>, format: &'a IdFormat) -> Self {
        Self { ctx, format, handled: RefCell::default(), lapses: Cell::new(0), has_run: Cell::new(false) }
    }

    async fn work(&self, mut end: oneshot::Receiver<Duration>) -> Result<String> {
        let WorkloadContext { world, plan, timeouts, topics, .. } = self.ctx;
        let is_first = !self.has_run.replace(true);
        let settings =
            client_settings::application(plan, *timeouts, self.ctx.new_client(), self.lapses.get(), is_first);
        let commits = !client_settings::is_on(&settings, "enable.auto.commit");
        let (mut member, mut grace) = (world.clients.member(topics, &settings)?, None);
        let mut crash_by = Duration::MAX;
        loop {
            let mut positions = Offsets::new();
            for report in member.poll(timeouts.session_timeout / 5).await {
                let ConsumerReport::Record(record) = report else { continue };
                grace = grace.or(end.try_recv()?);
                if grace == Some(Duration::ZERO) {
                    return Ok(self.crash(member).await);
                }
                world.clock.sleep(TIME_PER_RECORD).await;
                self.handled.borrow_mut().extend(self.format.id_in(&record.payload));
                positions.insert(record.partition, record.offset + 1);
            }
            if commits && !positions.is_empty() {
                // If it fails, a later commit covers these records, or they come again.
                let _ = member.commit(positions).await;
            }
            grace = grace.or(end.try_recv()?);
            match grace {
                Some(Duration::ZERO) if world.clock.now() > crash_by => return Ok(self.crash(member).await),
                Some(Duration::ZERO) => crash_by = crash_by.min(world.clock.now() + timeouts.session_timeout),
                Some(grace) => {
                    world.clock.within(grace, member.leave()).await;
                    return Ok("stopped".to_owned());
                }
                None => {}
            }
        }
    }

    /// The worst case: the record in hand takes longer than the interval between automatic commits.
    async fn crash(&self, member: Box<dyn Member>) -> String {
        self.ctx.world.clock.sleep(client_settings::auto_commit_interval(self.ctx.timeouts) * 3).await;
        drop(member);
        self.lapses.update(|lapses| lapses + u32::from(self.ctx.plan.workload == Workload::LapsedConsumer));
        "killed".to_owned()
    }
}

impl Service for PlainConsumer<'_> {
    fn live(&self, end: oneshot::Receiver<Duration>) -> LocalBoxFuture<'_, Result<String>> {
        Box::pin(self.work(end))
    }

    fn take_confirmed(&self) -> Result<Vec<String>> {
        Ok(self.handled.take())
    }
}
