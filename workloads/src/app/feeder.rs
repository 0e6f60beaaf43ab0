//! Writes a service's inputs. It never sends one again, so the input topic holds each id at most once.

use std::cell::{Cell, RefCell};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use highwater_history::{Acks, Event, Partition, Value};
use highwater_wire::batch::BatchBuilder;

use super::IdFormat;
use super::progress::Progress;
use crate::Rate;
use crate::crew::Crew;
use crate::raw_write::{open_writer, produce, sent_event};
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

    pub async fn run(&self, crew: &Crew<'_>, format: &IdFormat, progress: &RefCell<Progress>) {
        let feeds = join_all(self.partitions().map(|partition| self.feed(crew, partition, format, progress)));
        futures::join!(feeds, self.keep_pace(crew));
    }

    async fn keep_pace(&self, crew: &Crew<'_>) {
        let Rate::PerSecond(rate) = crew.plan.rate else {
            unreachable!("--rate max is refused for a service")
        };
        let (clock, mut partitions) = (&crew.world.clock, self.partitions().cycle());
        let mut counted = 0;
        loop {
            clock.sleep(TICK).await;
            let so_far = clock.now().as_millis() * u128::from(rate) / 1_000;
            let new = so_far - std::mem::replace(&mut counted, so_far);
            if self.is_steady.get() && !crew.is_winding_down.get() {
                partitions.by_ref().take(new as usize).for_each(|partition| self.add(partition, 1));
            }
        }
    }

    async fn feed(
        &self,
        crew: &Crew<'_>,
        partition: Partition,
        format: &IdFormat,
        progress: &RefCell<Progress>,
    ) {
        let (due, mut writer) = (&self.due[partition as usize], None);
        loop {
            crew.world.clock.sleep(TICK).await;
            let Some(leader) = leader_of(crew.world, partition).filter(|_| due.get() > 0) else { continue };
            let client = *writer.get_or_insert_with(|| open_writer(crew, Acks::All));
            // A service may need real timestamps, and it never runs on a virtual clock.
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let (mut batch, mut values) = (BatchBuilder::new(now.as_millis() as i64), Vec::<Value>::new());
            while due.get() > 0 && batch.size() < BATCH_BYTES {
                due.update(|due| due - 1);
                let value = crew.new_value();
                batch.push(Some(value.to_string().as_bytes()), Some(&format.encode(value)));
                crew.record(Event::send(client, partition, value));
                progress.borrow_mut().awaited.insert(value, partition);
                values.push(value);
            }
            let answer = produce(crew, Acks::All, (partition, leader), batch).await;
            for (place, value) in (0..).zip(values) {
                crew.record(sent_event(value, leader, answer.as_ref().map(|first| first + place)));
                if answer.is_err() {
                    progress.borrow_mut().awaited.remove(&value);
                }
            }
            if answer.is_err() {
                crew.record(Event::Closed { client, crashed: false });
                writer = None;
                crew.world.clock.sleep(crew.pace.session_timeout / 10).await;
            }
        }
    }
}
