//! What all of a workload's clients share: ids, values, random numbers, and the signals to crash or to stop.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use highwater_history::{ClientId, Event, Extra, Outcome, Partition, RecordKey, Subtopic, Value};
use highwater_interfaces::{Outgoing, Producer, Timeouts, Topics, World};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{WorkloadPlan, payload};

/// Keeps these draws apart from the others that come from the run's seed.
const WORKLOAD_STREAM: u64 = 3;
const FEWEST_COMPACTED_KEYS: u32 = 16;
const TOMBSTONE_ODDS: u32 = 8;

pub struct WorkloadContext<'a> {
    pub world: &'a World,
    pub plan: &'a WorkloadPlan,
    pub timeouts: Timeouts,
    pub topics: Topics,
    /// Nothing new is to be written.
    pub is_winding_down: Cell<bool>,
    subtopics: &'a [Subtopic],
    next_value: Cell<Value>,
    next_client: Cell<ClientId>,
    rng: RefCell<ChaCha8Rng>,
    crash_senders: RefCell<Vec<UnboundedSender<()>>>,
    scratch: RefCell<Vec<u8>>,
}

impl<'a> WorkloadContext<'a> {
    pub fn new(world: &'a World, plan: &'a WorkloadPlan, subtopics: &'a [Subtopic]) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(plan.seed);
        rng.set_stream(WORKLOAD_STREAM);
        Self {
            world,
            plan,
            timeouts: world.cluster.timeouts(),
            topics: world.journal.view().topics.clone(),
            is_winding_down: Cell::new(false),
            subtopics,
            next_value: Cell::new(plan.app.as_ref().map_or(0, |app| app.first_id)),
            next_client: Cell::new(0),
            rng: RefCell::new(rng),
            crash_senders: RefCell::default(),
            scratch: RefCell::default(),
        }
    }

    pub fn record(&self, event: Event) {
        self.world.journal.record(event);
    }

    pub fn did(&self, extra: Extra) {
        self.record(Event::ExtraDone { extra });
    }

    /// The partitions to write to. There are more after each `add-partitions`.
    pub fn partitions(&self) -> Vec<Partition> {
        self.world.journal.view().in_use.clone()
    }

    pub fn new_client(&self) -> ClientId {
        self.next_client.replace(self.next_client.get() + 1)
    }

    pub fn new_value(&self) -> Value {
        self.next_value.replace(self.next_value.get() + 1)
    }

    /// Both ends included.
    pub fn between(&self, least: u32, most: u32) -> u32 {
        self.rng.borrow_mut().random_range(least..=most)
    }

    pub fn one_in(&self, odds: u32) -> bool {
        self.between(1, odds) == 1
    }

    /// A random duration, with its bounds in session timeouts.
    pub fn random_duration(&self, least: u32, most: u32) -> Duration {
        self.timeouts.session_timeout * self.between(least * 100, most * 100) / 100
    }

    /// Tells one client when to crash. The client can be chosen for as long as it keeps the receiver.
    pub fn crash_signal(&self) -> UnboundedReceiver<()> {
        let (sender, crash) = unbounded();
        let mut crash_senders = self.crash_senders.borrow_mut();
        crash_senders.retain(|other| !other.is_closed());
        crash_senders.push(sender);
        crash
    }

    /// Crashes one client for each `client-crash` that the nemesis orders.
    pub async fn crash_on_request(&self) {
        let mut handled = 0;
        loop {
            self.world.clock.sleep(self.timeouts.session_timeout / 4).await;
            if self.world.orders.get().crashes > handled {
                let crash_senders = self.crash_senders.borrow();
                let victim = crash_senders.choose(&mut self.rng.borrow_mut());
                handled += u64::from(victim.is_some_and(|victim| victim.unbounded_send(()).is_ok()));
            }
        }
    }

    pub fn began_compacted(&self, partition: Partition) -> bool {
        // Partitions that are made during the run have the first topic's settings.
        let place = (partition as u32 / self.subtopics[0].partitions) as usize;
        self.subtopics.get(place).unwrap_or(&self.subtopics[0]).compacted
    }

    /// Records a new record and gives it to the producer. False if that refused it.
    pub fn send(
        &self,
        client: ClientId,
        producer: &dyn Producer,
        partition: Partition,
        input: Option<Value>,
    ) -> bool {
        let value = self.new_value();
        let is_compacted = self.began_compacted(partition);
        let keys = if is_compacted { self.plan.keys.max(FEWEST_COMPACTED_KEYS) } else { self.plan.keys };
        let key: Option<RecordKey> = (keys > 0).then(|| self.between(1, keys));
        let tombstone = is_compacted && self.one_in(TOMBSTONE_ODDS);
        let payload = &mut *self.scratch.borrow_mut();
        payload::encode(payload, &self.plan.name, partition, value, self.plan.record_size as usize);
        self.record(Event::Send {
            client,
            partition,
            value,
            key: key.filter(|_| is_compacted),
            tombstone,
            input,
        });
        let key = key.map(|key| key.to_string());
        let sent = producer.send(Outgoing {
            partition,
            value,
            key: key.as_deref().map(str::as_bytes),
            payload,
            tombstone,
        });
        let Err(error) = sent else { return true };
        self.record(Event::Sent {
            value,
            outcome: Outcome::Failed,
            offset: None,
            broker: None,
            error: Some(error),
        });
        false
    }
}
