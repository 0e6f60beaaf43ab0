//! Producers and consumers that batch, retry, back off and time out as librdkafka does.
//!
//! Each is a [`Role`] on top of a [`Session`]. After every event it does whatever has become possible and
//! sets its one alarm for the next thing that will.

mod assignor;
mod consumer;
mod errands;
mod member;
mod metadata;
mod pacer;
mod producer;
mod session;
mod settings;
mod transactions;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::future::LocalBoxFuture;
use highwater_history::NodeId;
use highwater_interfaces::{
    ClientSettings, Clients, Consumer, ConsumerReport, Member, Producer, ProducerReport, Topics,
};
use highwater_wire::{Response, ResponseError};

use consumer::Consuming;
use errands::Errands;
use member::SimMember;
use producer::Producing;
use session::{News, Session};
use settings::Settings;
pub use settings::check_client_setting;
use transactions::SimProducer;

use crate::calls::SimWire;
use crate::dice::{Dice, Stream};
use crate::network::{Network, Packet};
use crate::timeline::{Alarm, Due, Nanos, Timeline};
use crate::world::{SharedWorld, World};

pub type ClientIndex = usize;
/// What clients do in the background, until the simulation takes it up.
pub type Tasks = Rc<RefCell<Vec<LocalBoxFuture<'static, ()>>>>;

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
    /// Changes the role from outside, and lets it act on that.
    fn change(client: &RefCell<Self>, change: impl FnOnce(&mut R)) {
        let client = &mut *client.borrow_mut();
        change(&mut client.role);
        client.wake_by(client.timeline.now());
    }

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
        // An errand can end in the instant in which its client is closed.
        if let Some(client) = &self.clients[index] {
            client.borrow_mut().step(packet, network);
        }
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

pub struct SimClients {
    pub world: SharedWorld,
    pub timeline: Timeline,
    pub brokers: Vec<NodeId>,
    pub tasks: Tasks,
}

impl SimClients {
    fn errands(&self, settings: Settings, report_trouble: impl Fn(String) + 'static) -> Errands {
        let (world, timeline) = (self.world.clone(), self.timeline.clone());
        let wire = SimWire { world, timeline, controllers: Vec::new(), client: settings.client };
        Errands::new(wire, self.brokers.clone(), settings, Box::new(report_trouble))
    }

    fn open<R: Role>(&self, role: R, topics: &Topics, settings: Settings) -> Handle<R> {
        let roster = &mut self.world.borrow_mut().clients;
        let session =
            Session::new(roster.clients.len(), topics.clone(), &self.brokers, settings, roster.dice.fork());
        let mut client = Client { role, session, timeline: self.timeline.clone(), alarm: Alarm::default() };
        client.wake_by(self.timeline.now());
        let client = Rc::new(RefCell::new(client));
        roster.clients.push(Some(client.clone()));
        Handle { client, world: self.world.clone() }
    }
}

impl Clients for SimClients {
    fn producer(
        &self,
        topics: &Topics,
        settings: &ClientSettings,
    ) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
        let ((sender, reports), settings) = (unbounded(), Settings::read(settings)?);
        let open = self.open(Producing::new(sender.clone()), topics, settings.clone());
        let errands = self
            .errands(settings, move |trouble| drop(sender.unbounded_send(ProducerReport::Error(trouble))));
        Ok((Box::new(SimProducer::new(open, errands, topics.clone(), self.tasks.clone())), reports))
    }

    fn consumer(&self, topics: &Topics, settings: &ClientSettings) -> Result<Consumer> {
        let ((sender, reports), settings) = (unbounded(), Settings::read(settings)?);
        Ok(Consumer {
            reports,
            handle: Box::new(self.open(Consuming::new(sender, topics, &settings), topics, settings)),
        })
    }

    fn member(&self, topics: &Topics, settings: &ClientSettings) -> Result<Box<dyn Member>> {
        let ((sender, reports), settings) = (unbounded(), Settings::read(settings)?);
        let open = self.open(Consuming::new(sender.clone(), topics, &settings), topics, settings.clone());
        let errands = self
            .errands(settings, move |trouble| drop(sender.unbounded_send(ConsumerReport::Error(trouble))));
        Ok(Box::new(SimMember::new(open, reports, errands, topics.clone())))
    }
}
