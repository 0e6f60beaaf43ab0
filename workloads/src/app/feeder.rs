//! Writes a service's inputs. It never sends one again, so the input topic holds each id at most once.

use std::cell::{Cell, RefCell};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use highwater_history::{Acks, Partition, Value};
use highwater_wire::batch::BatchBuilder;

use super::IdFormat;
use super::progress::Progress;
use crate::Rate;
use crate::context::WorkloadContext;
use crate::raw_write::RawWriter;
use crate::requests::leader_of;

const TICK: Duration = Duration::from_millis(20);
/// A batch must fit Kafka's default `max.message.bytes`.
const BATCH_BYTES: usize = 100_000;

pub struct Feeder {
    /// How many records each partition is yet to get.
    due: Vec<Cell<u32>>,
    pub is_steady: Cell<bool>,
}

impl Feeder {
    pub fn new(partitions: usize) -> Self {
        Self { due: vec![Cell::new(0); partitions], is_steady: Cell::new(false) }
    }

    pub fn partitions(&self) -> std::ops::Range<Partition> {
        0..self.due.len() as Partition
    }

    pub fn add(&self, partition: Partition, count: u32) {
        self.due[partition as usize].update(|due| due.saturating_add(count));
    }

    pub fn is_idle(&self) -> bool {
        self.due.iter().all(|due| due.get() == 0)
    }

    pub async fn run(&self, ctx: &WorkloadContext<'_>, format: &IdFormat, progress: &RefCell<Progress>) {
        let feeds = join_all(self.partitions().map(|partition| self.feed(ctx, partition, format, progress)));
        futures::join!(feeds, self.send_at_rate(ctx));
    }

    async fn send_at_rate(&self, ctx: &WorkloadContext<'_>) {
        let Rate::PerSecond(rate) = ctx.plan.rate else {
            unreachable!("--rate max is refused for a service")
        };
        let (clock, mut partitions) = (&ctx.world.clock, self.partitions().cycle());
        let mut counted = 0;
        loop {
            clock.sleep(TICK).await;
            let so_far = clock.now().as_millis() * u128::from(rate) / 1_000;
            let new = so_far - std::mem::replace(&mut counted, so_far);
            if self.is_steady.get() && !ctx.is_winding_down.get() {
                partitions.by_ref().take(new as usize).for_each(|partition| self.add(partition, 1));
            }
        }
    }

    async fn feed(
        &self,
        ctx: &WorkloadContext<'_>,
        partition: Partition,
        format: &IdFormat,
        progress: &RefCell<Progress>,
    ) {
        let (due, mut writer) = (&self.due[partition as usize], RawWriter::new(ctx, partition, Acks::All));
        loop {
            ctx.world.clock.sleep(TICK).await;
            let Some(leader) = leader_of(ctx.world, partition).filter(|_| due.get() > 0) else { continue };
            // A service may need real timestamps, and it never runs on a virtual clock.
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let (mut batch, mut values) = (BatchBuilder::new(now.as_millis() as i64), Vec::<Value>::new());
            while due.get() > 0 && batch.size() < BATCH_BYTES {
                due.update(|due| due - 1);
                let value = writer.next_value();
                batch.push(Some(value.to_string().as_bytes()), Some(&format.encode(value)));
                progress.borrow_mut().awaited.insert(value, partition);
                values.push(value);
            }
            if writer.write(leader, batch).await.is_err() {
                values.iter().for_each(|value| _ = progress.borrow_mut().awaited.remove(value));
                ctx.world.clock.sleep(ctx.timeouts.session_timeout / 10).await;
            }
        }
    }
}
