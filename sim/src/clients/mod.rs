//! Producers and consumers that batch, retry, back off and time out as librdkafka does.
//!
//! Each is a [`Role`] on top of a [`Session`]. After every event it does whatever has become possible and
//! sets its one alarm for the next thing that will.

mod assignor;
mod consumer;
mod coordinator_requests;
mod member;
mod metadata;
mod producer;
mod session;
mod settings;
mod timers;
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
use coordinator_requests::CoordinatorRequests;
use member::SimMember;
use producer::Producing;
use session::{Session, SessionEvent};
use settings::Settings;
pub use settings::check_client_setting;
use transactions::SimProducer;

use crate::calls::SimWire;
use crate::network::{Network, Packet};
use crate::rng::{Rng, Stream};
use crate::timeline::{Alarm, Due, Nanos, Timeline};
use crate::world::{Bootstrap, SharedWorld, World};

pub type ClientIndex = usize;
/// The clients' background tasks, until the simulation starts to poll them.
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
    fn report_error(&self, error: String);
    fn close(&mut self) {}
}

/// Errors that send a client to look for the partition's leader.
fn means_stale_leader(error: ResponseError) -> bool {
    use ResponseError::*;
    matches!(
        error,
        NotLeaderOrFollower
            | LeaderNotAvailable
            | BrokerNotAvailable
            | ReplicaNotAvailable
            | UnknownTopicOrPartition
            | UnknownTopicId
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

    fn dispatch_events(&mut self) {
        while let Some(events) = self.session.events.pop_front() {
            match events {
                SessionEvent::Answer(node, work, response) => {
                    self.role.answered(&mut self.session, node, work, *response)
                }
                SessionEvent::Unanswered(work) => self.role.unanswered(&mut self.session, work),
                SessionEvent::Error(error) => self.role.report_error(error),
            }
        }
    }
}

/// A client of either role, as the event loop sees it.
trait AnyClient {
    /// Handles a packet from a broker, or else the alarm.
    fn step(&mut self, packet: Option<(NodeId, Packet)>, network: &mut Network);
}

impl<R: Role> AnyClient for Client<R> {
    fn step(&mut self, packet: Option<(NodeId, Packet)>, network: &mut Network) {
        self.session.timers.now = self.timeline.now();
        match packet {
            Some((node, packet)) => self.session.receive(node, packet, network),
            None => self.alarm.rang(),
        }
        self.session.expire_requests(network);
        self.dispatch_events();
        self.session.refresh_metadata(network);
        self.role.advance(&mut self.session, network);
        let wake_at = self.session.timers.take_wake_time();
        self.wake_by(wake_at);
    }
}

/// Every client that was ever made, by index. A closed one leaves a gap.
pub struct ClientTable {
    clients: Vec<Option<Rc<RefCell<dyn AnyClient>>>>,
    rng: Rng,
}

impl ClientTable {
    pub fn new(seed: u64) -> Self {
        Self { clients: Vec::new(), rng: Rng::new(seed, Stream::Clients) }
    }

    pub fn wake(&self, index: ClientIndex, network: &mut Network) {
        self.step(index, None, network);
    }

    pub fn receive(&self, index: ClientIndex, node: NodeId, packet: Packet, network: &mut Network) {
        self.step(index, Some((node, packet)), network);
    }

    fn step(&self, index: ClientIndex, packet: Option<(NodeId, Packet)>, network: &mut Network) {
        // A coordinator request can finish in the same instant in which its client is closed.
        if let Some(client) = &self.clients[index] {
            client.borrow_mut().step(packet, network);
        }
    }
}

/// The workload's handle on a client. Dropping it closes the client.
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
        client.dispatch_events();
        client.role.close();
    }
}

pub struct SimClients {
    pub world: SharedWorld,
    pub timeline: Timeline,
    pub brokers: Bootstrap,
    pub tasks: Tasks,
}

impl SimClients {
    fn requests(&self, settings: Settings, report_error: impl Fn(String) + 'static) -> CoordinatorRequests {
        let (world, timeline) = (self.world.clone(), self.timeline.clone());
        let wire = SimWire { world, timeline, controllers: Vec::new(), client: settings.client };
        CoordinatorRequests::new(wire, self.brokers.clone(), settings, Box::new(report_error))
    }

    fn open<R: Role>(&self, role: R, topics: &Topics, settings: Settings) -> Handle<R> {
        let table = &mut self.world.borrow_mut().clients;
        let session = Session::new(
            table.clients.len(),
            topics.clone(),
            self.brokers.clone(),
            settings,
            table.rng.fork(),
        );
        let mut client = Client { role, session, timeline: self.timeline.clone(), alarm: Alarm::default() };
        client.wake_by(self.timeline.now());
        let client = Rc::new(RefCell::new(client));
        table.clients.push(Some(client.clone()));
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
        let requests =
            self.requests(settings, move |error| drop(sender.unbounded_send(ProducerReport::Error(error))));
        Ok((Box::new(SimProducer::new(open, requests, topics.clone(), self.tasks.clone())), reports))
    }

    fn consumer(&self, topics: &Topics, settings: &ClientSettings) -> Result<Consumer> {
        let ((sender, reports), settings) = (unbounded(), Settings::read(settings)?);
        Ok(Consumer {
            reports,
            handle: Box::new(self.open(Consuming::new(sender, false, &settings), topics, settings)),
        })
    }

    fn member(&self, topics: &Topics, settings: &ClientSettings) -> Result<Box<dyn Member>> {
        let ((sender, reports), settings) = (unbounded(), Settings::read(settings)?);
        let open = self.open(Consuming::new(sender.clone(), true, &settings), topics, settings.clone());
        let requests =
            self.requests(settings, move |error| drop(sender.unbounded_send(ConsumerReport::Error(error))));
        Ok(Box::new(SimMember::new(open, reports, requests, topics.clone())))
    }
}
