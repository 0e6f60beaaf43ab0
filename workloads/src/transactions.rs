//! The `txn` workload: transactions over several partitions, of which some abort and some are fenced.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::{Either, select};
use highwater_history::{Acks, ClientId, Event, Partition, Value};
use highwater_interfaces::{ClientSettings, Membership, Offsets, Producer, ProducerReport, TxnCall};

use crate::context::WorkloadContext;
use crate::writers::{open_producer, record_deliveries};
use crate::{Rate, client_settings};

const ABORT_ODDS: u32 = 4;
const FENCING_ODDS: u32 = 25;
/// How many times a second a producer aims to write to its next partition.
const STEPS_PER_SECOND: u32 = 10;
const RECORDS_PER_STEP_AT_MAX: u32 = 1_000;

/// A transactional producer. After any failure it is of no more use.
pub struct TxnProducer<'a> {
    ctx: &'a WorkloadContext<'a>,
    pub client: ClientId,
    producer: Box<dyn Producer>,
    /// Its `transaction.timeout.ms`.
    pub timeout: Duration,
    has_failed: Cell<bool>,
}

pub struct Failed;

/// Why a producer stopped.
pub enum End<T> {
    Crashed,
    Worked(Result<T, Failed>),
}

impl<'a> TxnProducer<'a> {
    pub fn open(
        ctx: &'a WorkloadContext<'a>,
        slot: usize,
    ) -> Result<(Self, UnboundedReceiver<ProducerReport>)> {
        let client = ctx.new_client();
        Self::open_with(ctx, client, &client_settings::transactional(ctx.plan, ctx.timeouts, client, slot))
    }

    pub fn open_with(
        ctx: &'a WorkloadContext<'a>,
        client: ClientId,
        settings: &ClientSettings,
    ) -> Result<(Self, UnboundedReceiver<ProducerReport>)> {
        let (producer, reports) = open_producer(ctx, client, &ctx.topics, Acks::All, settings)?;
        let timeout_ms = settings["transaction.timeout.ms"].trim().parse()?;
        ctx.record(Event::TxnProducer { client, id: settings["transactional.id"].clone(), timeout_ms });
        let timeout = Duration::from_millis(timeout_ms);
        Ok((Self { ctx, client, producer, timeout, has_failed: Cell::new(false) }, reports))
    }

    /// Records its reports while `work` runs, unless it fails or is told to crash first.
    pub async fn during<T>(
        &self,
        reports: &mut UnboundedReceiver<ProducerReport>,
        work: impl Future<Output = Result<T, Failed>>,
    ) -> End<T> {
        let (note_failure, mut crash) = (|| self.has_failed.set(true), self.ctx.crash_signal());
        let recording = pin!(record_deliveries(self.ctx, self.client, Acks::All, reports, &note_failure));
        match select(crash.next(), select(recording, pin!(work))).await {
            Either::Left(_) => End::Crashed,
            Either::Right((Either::Left(_), _)) => End::Worked(Err(Failed)),
            Either::Right((Either::Right((outcome, _)), _)) => End::Worked(outcome),
        }
    }

    pub fn close(self, crashed: bool) {
        self.ctx.record(Event::Closed { client: self.client, crashed });
    }

    pub async fn init(&self) -> Result<(), Failed> {
        self.call_or_report(TxnCall::Init).await?;
        self.ctx.record(Event::TxnReady { client: self.client });
        Ok(())
    }

    pub async fn begin(&self, reader: Option<ClientId>) -> Result<(), Failed> {
        self.call_or_report(TxnCall::Begin).await?;
        self.ctx.record(Event::TxnBegin { client: self.client, reader });
        Ok(())
    }

    /// Sends records, each perhaps with its input, and waits until all are acknowledged.
    pub async fn write(
        &self,
        mut records: impl Iterator<Item = (Partition, Option<Value>)>,
    ) -> Result<(), Failed> {
        let (ctx, client) = (self.ctx, self.client);
        let is_done = records.all(|(partition, input)| ctx.send(client, &*self.producer, partition, input))
            && ctx.world.until(self.limit(), |view| !view.awaits_reports(client)).await;
        if is_done && !self.has_failed.get() { Ok(()) } else { Err(Failed) }
    }

    pub async fn end(&self, commit: bool, offsets: Option<(Membership, Offsets)>) -> Result<(), Failed> {
        let client = self.client;
        self.ctx.record(Event::TxnEnding { client, commit });
        let calls = async {
            if let Some((membership, offsets)) = offsets {
                // librdkafka can wait for a lost group coordinator for ever, whatever limit it is given.
                let sending = self.producer.transact(TxnCall::SendOffsets(membership, offsets), self.limit());
                let answer = self.ctx.world.clock.within(self.limit() / 2, sending).await;
                answer.ok_or("the offsets were not taken in time")??;
            }
            self.producer.transact(if commit { TxnCall::Commit } else { TxnCall::Abort }, self.limit()).await
        };
        let outcome = calls.await;
        self.ctx.record(Event::TxnEnded { client, error: outcome.clone().err() });
        outcome.map_err(|_| Failed)
    }

    async fn call_or_report(&self, call: TxnCall) -> Result<(), Failed> {
        self.producer.transact(call, self.limit()).await.map_err(|error| {
            self.ctx.record(Event::ClientError { client: self.client, error });
            Failed
        })
    }

    fn limit(&self) -> Duration {
        client_settings::transaction_timeout(self.ctx.timeouts)
    }
}

/// Keeps a producer at work under this slot's transactional id, until the workload winds down and no transaction of it
/// is left open. What `reader` is given meanwhile counts as read by its transactions.
pub async fn transact<'a>(
    ctx: &'a WorkloadContext<'a>,
    slot: usize,
    reader: &Cell<Option<ClientId>>,
) -> Result<()> {
    let (mut producer, mut reports) = TxnProducer::open(ctx, slot)?;
    let mut is_ready = false;
    loop {
        let work = async {
            if !is_ready {
                producer.init().await?;
            }
            work_until_fenced(&producer, reader).await
        };
        let end = producer.during(&mut reports, work).await;
        match end {
            End::Worked(Ok(Stop::WoundDown)) => {
                producer.close(false);
                return Ok(());
            }
            End::Worked(Err(Failed)) => ctx.world.clock.sleep(ctx.timeouts.session_timeout / 5).await,
            End::Crashed | End::Worked(Ok(Stop::ToBeFenced)) => {}
        }
        let (successor, mut its_reports) = TxnProducer::open(ctx, slot)?;
        is_ready = false;
        if matches!(end, End::Worked(Ok(Stop::ToBeFenced))) {
            // The old producer has not noticed, and tries to commit.
            is_ready =
                matches!(successor.during(&mut its_reports, successor.init()).await, End::Worked(Ok(())));
            producer.during(&mut reports, producer.end(true, None)).await;
        }
        std::mem::replace(&mut producer, successor).close(matches!(end, End::Crashed));
        reports = its_reports;
    }
}

enum Stop {
    /// It has left a transaction open, for a successor to fence.
    ToBeFenced,
    WoundDown,
}

async fn work_until_fenced(
    producer: &TxnProducer<'_>,
    reader: &Cell<Option<ClientId>>,
) -> Result<Stop, Failed> {
    let ctx = producer.ctx;
    let (records, pause) = match ctx.plan.rate {
        Rate::Max => (RECORDS_PER_STEP_AT_MAX, Duration::ZERO),
        Rate::PerSecond(rate) => {
            let producers = ctx.plan.acks.len() as u32;
            let records = (rate / producers / STEPS_PER_SECOND).max(1);
            (records, Duration::from_secs((records * producers).into()) / rate)
        }
    };
    // The transaction after an abort always commits, so that a scenario can count on that.
    let mut must_commit = true;
    while !ctx.is_winding_down.get() {
        producer.begin(reader.get()).await?;
        let partitions = ctx.partitions();
        let count = partitions.len() as u32;
        let first = ctx.between(1, count);
        for step in 0..ctx.between(2, count.clamp(2, 3)) {
            let partition = partitions[((first + step) % count) as usize];
            producer.write((0..records).map(|_| (partition, None))).await?;
            ctx.world.clock.sleep(pause).await;
        }
        if !must_commit && ctx.one_in(FENCING_ODDS) {
            return Ok(Stop::ToBeFenced);
        }
        let commit = must_commit || !ctx.one_in(ABORT_ODDS);
        producer.end(commit, None).await?;
        must_commit = !commit;
    }
    Ok(Stop::WoundDown)
}
