//! Producers and consumers that batch, retry, back off and time out as librdkafka does.
//!
//! Each is a [`Role`] on top of a [`Session`]. After every event it does whatever has become possible and
//! sets its one alarm for the next thing that will.

mod consumer;
mod metadata;
mod pacer;
mod producer;
mod session;
mod settings;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use highwater_history::{NodeId, Partition, Value};
use highwater_interfaces::{ClientSettings, Clients, Consumer, Producer, ProducerReport};
use highwater_wire::protocol::messages::TopicName;
use highwater_wire::{Response, ResponseError};

use consumer::Consuming;
use producer::Producing;
use session::{News, Session};
use settings::Settings;
pub use settings::check_client_setting;

use crate::dice::{Dice, Stream};
use crate::network::{Network, Packet};
use crate::timeline::{Alarm, Due, Nanos, Timeline};
use crate::world::{SharedWorld, World};

pub type ClientIndex = usize;

/// What makes a client a producer or a consumer.
trait Role: 'static {
    /// What it remembers about a request in flight.
    type Work;

    /// Sends what can be sent now.
    fn advance(&mut self, session: &mut Session<Self::Work>, network: &mut Network);
    fn answered(
        &mut self,
        session: &mut Session<Self::Work>,
        node: NodeId,
        work: Self::Work,
        response: Response,
    );
    fn unanswered(&mut self, session: &mut Session<Self::Work>, work: Self::Work);
    fn report_trouble(&self, trouble: String);
    fn close(&mut self) {}
}

/// Errors that send a client to look for the partition's leader.
fn blames_leader(error: ResponseError) -> bool {
    use ResponseError::*;
    matches!(
        error,
        NotLeaderOrFollower
            | LeaderNotAvailable
            | BrokerNotAvailable
            | ReplicaNotAvailable
            | UnknownTopicOrPartition
            | KafkaStorageError
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | OffsetNotAvailable
    )
}

struct Client<R: Role> {
    role: R,
    session: Session<R::Work>,
    timeline: Timeline,
    alarm: Alarm,
}

impl<R: Role> Client<R> {
    fn wake_by(&mut self, at: Nanos) {
        self.alarm.ring_by(&self.timeline, at, Due::Client(self.session.index));
    }

    fn pass_on_news(&mut self) {
        while let Some(news) = self.session.news.pop_front() {
            match news {
                News::Answer(node, work, response) => {
                    self.role.answered(&mut self.session, node, work, *response)
                }
                News::Unanswered(work) => self.role.unanswered(&mut self.session, work),
                News::Trouble(trouble) => self.role.report_trouble(trouble),
            }
        }
    }
}

/// A client of either role, as the event loop sees it.
trait Driven {
    /// Handles a packet from a broker, or else the alarm.
    fn step(&mut self, packet: Option<(NodeId, Packet)>, network: &mut Network);
}

impl<R: Role> Driven for Client<R> {
    fn step(&mut self, packet: Option<(NodeId, Packet)>, network: &mut Network) {
        self.session.pacer.now = self.timeline.now();
        match packet {
            Some((node, packet)) => self.session.receive(node, packet, network),
            None => self.alarm.rang(),
        }
        self.session.expire_requests(network);
        self.pass_on_news();
        self.session.refresh_metadata(network);
        self.role.advance(&mut self.session, network);
        let wake_at = self.session.pacer.take_wake_time();
        self.wake_by(wake_at);
    }
}

/// Every client that was ever made, by index. A closed one leaves a gap.
pub struct Roster {
    clients: Vec<Option<Rc<RefCell<dyn Driven>>>>,
    dice: Dice,
}

impl Roster {
    pub fn new(seed: u64) -> Self {
        Self { clients: Vec::new(), dice: Dice::new(seed, Stream::Clients) }
    }

    pub fn wake(&self, index: ClientIndex, network: &mut Network) {
        self.step(index, None, network);
    }

    pub fn receive(&self, index: ClientIndex, node: NodeId, packet: Packet, network: &mut Network) {
        self.step(index, Some((node, packet)), network);
    }

    fn step(&self, index: ClientIndex, packet: Option<(NodeId, Packet)>, network: &mut Network) {
        self.clients[index]
            .as_ref()
            .expect("a closed client has no events")
            .borrow_mut()
            .step(packet, network);
    }
}

/// The workload's hold on a client. Dropping it closes the client.
struct Handle<R: Role> {
    client: Rc<RefCell<Client<R>>>,
    world: SharedWorld,
}

impl<R: Role> Drop for Handle<R> {
    fn drop(&mut self) {
        let World { clients, outside, .. } = &mut *self.world.borrow_mut();
        let client = &mut *self.client.borrow_mut();
        clients.clients[client.session.index] = None;
        client.alarm.cancel(&client.timeline);
        client.session.close(&mut outside.network);
        client.pass_on_news();
        client.role.close();
    }
}

impl Producer for Handle<Producing> {
    fn send(&self, partition: Partition, value: Value, payload: &[u8]) -> Result<(), String> {
        let client = &mut *self.client.borrow_mut();
        let look_at =
            client.role.enqueue(&client.session, client.timeline.now(), partition, value, payload)?;
        client.wake_by(look_at);
        Ok(())
    }
}

pub struct SimClients {
    pub world: SharedWorld,
    pub timeline: Timeline,
    pub brokers: Vec<NodeId>,
}

impl SimClients {
    fn open<R: Role>(&self, role: R, topic: &str, settings: Settings) -> Box<Handle<R>> {
        let roster = &mut self.world.borrow_mut().clients;
        let topic = TopicName(topic.to_owned().into());
        let session = Session::new(roster.clients.len(), topic, &self.brokers, settings, roster.dice.fork());
        let mut client = Client { role, session, timeline: self.timeline.clone(), alarm: Alarm::default() };
        client.wake_by(self.timeline.now());
        let client = Rc::new(RefCell::new(client));
        roster.clients.push(Some(client.clone()));
        Box::new(Handle { client, world: self.world.clone() })
    }
}

impl Clients for SimClients {
    fn producer(
        &self,
        topic: &str,
        settings: &ClientSettings,
    ) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
        let (sender, reports) = unbounded();
        Ok((self.open(Producing::new(sender), topic, Settings::read(settings)?), reports))
    }

    fn consumer(&self, topic: &str, partitions: u32, settings: &ClientSettings) -> Result<Consumer> {
        let (sender, reports) = unbounded();
        let settings = Settings::read(settings)?;
        Ok(Consumer {
            reports,
            handle: self.open(Consuming::new(sender, partitions, &settings), topic, settings),
        })
    }
}
