//! What producers and consumers share: connections to the brokers, requests in flight and metadata.

use std::collections::VecDeque;

use highwater_broker::ConnectionId;
use highwater_history::NodeId;
use highwater_interfaces::Topics;
use highwater_wire::protocol::messages::ApiVersionsRequest;
use highwater_wire::{Request, Response, StrBytes};

use super::ClientIndex;
use super::metadata::{self, Metadata};
use super::settings::Settings;
use super::timers::Timers;
use crate::network::{Network, Opener, Packet, Side};
use crate::rng::Rng;
use crate::timeline::{NEVER, Nanos, SECOND};
use crate::world::Bootstrap;

/// librdkafka's `api.version.request.timeout.ms`.
const HANDSHAKE_TIMEOUT: Nanos = 10 * SECOND;

/// `P` is what the producer or consumer needs to remember about a request.
pub struct Session<P> {
    pub index: ClientIndex,
    pub settings: Settings,
    pub timers: Timers,
    pub metadata: Metadata,
    bootstrap: Bootstrap,
    /// Every broker that it has had to do with.
    brokers: Vec<Broker<P>>,
    correlation_id: i32,
    /// Events for the producer or consumer, oldest first.
    pub events: VecDeque<SessionEvent<P>>,
}

pub enum SessionEvent<P> {
    Answer(NodeId, P, Box<Response>),
    /// The connection ended with this request in flight.
    Unanswered(P),
    Error(String),
}

enum Purpose<P> {
    Handshake,
    Metadata,
    Work(P),
}

struct InFlight<P> {
    correlation_id: i32,
    deadline: Nanos,
    purpose: Purpose<P>,
}

struct Broker<P> {
    node: NodeId,
    connection: Option<ConnectionId>,
    /// The handshake is over.
    up: bool,
    in_flight: VecDeque<InFlight<P>>,
    /// No request in flight times out before this.
    check_at: Nanos,
    reconnect_at: Nanos,
    reconnect_backoff: Nanos,
    /// A failure is reported once, not on every attempt.
    last_failure: Option<&'static str>,
}

impl<P> Session<P> {
    pub fn new(
        index: ClientIndex,
        topics: Topics,
        bootstrap: Bootstrap,
        settings: Settings,
        rng: Rng,
    ) -> Self {
        Self {
            index,
            bootstrap,
            brokers: Vec::new(),
            settings,
            timers: Timers::new(rng),
            metadata: Metadata::new(topics),
            correlation_id: 0,
            events: VecDeque::new(),
        }
    }

    /// Whether this broker can take a request now. If it has no connection, one is started.
    pub fn ready(&mut self, node: NodeId, network: &mut Network) -> bool {
        let at = self.meet(node);
        if self.brokers[at].connection.is_none() && self.timers.reached(self.brokers[at].reconnect_at) {
            self.connect(at, network);
        }
        self.brokers[at].up && self.brokers[at].in_flight.len() < self.settings.max_in_flight
    }

    /// `awaited` is the request's deadline and what to remember of it. It is none if no answer will come.
    pub fn send(
        &mut self,
        node: NodeId,
        version: i16,
        request: Request,
        awaited: Option<(Nanos, P)>,
        network: &mut Network,
    ) {
        let awaited = awaited.map(|(deadline, work)| (deadline, Purpose::Work(work)));
        self.write(self.position(node), version, request, awaited, network);
    }

    pub fn awaits(&self, node: NodeId, test: impl Fn(&P) -> bool) -> bool {
        let in_flight = &self.brokers[self.position(node)].in_flight;
        in_flight.iter().any(|request| matches!(&request.purpose, Purpose::Work(work) if test(work)))
    }

    /// Its last connection ended, and no new one has come up.
    pub fn has_lost(&self, node: NodeId) -> bool {
        self.brokers[self.position(node)].last_failure.is_some()
    }

    pub fn refresh_leaders(&mut self) {
        self.metadata.mark_stale(self.timers.now, &self.settings);
    }

    pub fn receive(&mut self, node: NodeId, packet: Packet, network: &mut Network) {
        let at = self.position(node);
        let broker = &mut self.brokers[at];
        let (correlation_id, response) = match packet {
            Packet::Response { correlation_id, response } => (correlation_id, response),
            Packet::Close(reason) => return self.fail(at, reason, network),
            _ => return,
        };
        let Some(request) = broker.in_flight.pop_front_if(|oldest| oldest.correlation_id == correlation_id)
        else {
            return self.fail(at, "a response came out of order", network);
        };
        match (request.purpose, &*response) {
            (Purpose::Handshake, _) => (broker.up, broker.last_failure) = (true, None),
            (Purpose::Metadata, Response::Metadata(response)) => {
                self.metadata.learn(response, self.timers.now)
            }
            (Purpose::Metadata, _) => self.fail(at, "a response was of the wrong API", network),
            (Purpose::Work(work), _) => self.events.push_back(SessionEvent::Answer(node, work, response)),
        }
    }

    /// One request that times out ends its connection, as under `socket.max.fails=1`.
    pub fn expire_requests(&mut self, network: &mut Network) {
        for at in 0..self.brokers.len() {
            let broker = &mut self.brokers[at];
            if self.timers.reached(broker.check_at) {
                broker.check_at =
                    broker.in_flight.iter().map(|request| request.deadline).min().unwrap_or(NEVER);
                if self.timers.reached(broker.check_at) {
                    let reason = if broker.up { "a request timed out" } else { "connection setup timed out" };
                    self.fail(at, reason, network);
                }
            }
        }
    }

    /// Asks any connected broker. If there is none, it connects to one broker at a time.
    pub fn refresh_metadata(&mut self, network: &mut Network) {
        self.metadata.run_timers(&mut self.timers, &self.settings);
        if !self.metadata.wanted {
            return;
        }
        let max_in_flight = self.settings.max_in_flight;
        let is_free = |broker: &Broker<P>| {
            let asked = broker.in_flight.iter().any(|request| matches!(request.purpose, Purpose::Metadata));
            broker.up && !asked && broker.in_flight.len() < max_in_flight
        };
        if let Some(at) = self.any_broker(is_free) {
            let request = self.metadata.request().into();
            let awaited = (self.timers.now + self.settings.socket_timeout, Purpose::Metadata);
            self.write(at, metadata::VERSION, request, Some(awaited), network);
        } else if self.brokers.iter().all(|broker| broker.connection.is_none()) {
            let (now, named) = (self.timers.now, self.bootstrap.borrow().clone());
            named.iter().for_each(|node| _ = self.meet(*node));
            match self.any_broker(|broker| broker.reconnect_at <= now && named.contains(&broker.node)) {
                Some(at) => self.connect(at, network),
                None => {
                    let awaited = self.brokers.iter().filter(|broker| named.contains(&broker.node));
                    awaited.for_each(|broker| self.timers.wake_by(broker.reconnect_at));
                }
            }
        }
    }

    pub fn close(&mut self, network: &mut Network) {
        (0..self.brokers.len()).for_each(|at| self.disconnect(at, network));
    }

    /// The position of a broker, which may be new.
    fn meet(&mut self, node: NodeId) -> usize {
        self.brokers.iter().position(|broker| broker.node == node).unwrap_or_else(|| {
            self.brokers.push(Broker {
                node,
                connection: None,
                up: false,
                in_flight: VecDeque::new(),
                check_at: NEVER,
                reconnect_at: 0,
                reconnect_backoff: self.settings.reconnect_backoff,
                last_failure: None,
            });
            self.brokers.len() - 1
        })
    }

    fn position(&self, node: NodeId) -> usize {
        self.brokers.iter().position(|broker| broker.node == node).expect("it is met before it is used")
    }

    fn any_broker(&mut self, suits: impl Fn(&Broker<P>) -> bool) -> Option<usize> {
        let choices: Vec<_> = (0..self.brokers.len()).filter(|at| suits(&self.brokers[*at])).collect();
        (!choices.is_empty()).then(|| self.timers.rng.pick(&choices))
    }

    fn connect(&mut self, at: usize, network: &mut Network) {
        let (broker, now, max) =
            (&mut self.brokers[at], self.timers.now, self.settings.reconnect_backoff_max);
        if broker.reconnect_at + max < now {
            broker.reconnect_backoff = self.settings.reconnect_backoff;
        }
        broker.reconnect_at = now + self.timers.jitter(broker.reconnect_backoff, 75, 150).min(max);
        broker.reconnect_backoff = (2 * broker.reconnect_backoff).min(max);
        broker.connection =
            Some(network.connect_client(Opener::Client(self.index), self.settings.client, broker.node));
        let hello = ApiVersionsRequest::default()
            .with_client_software_name(StrBytes::from_static_str("highwater-sim"))
            .with_client_software_version(StrBytes::from_static_str("1"));
        let awaited = (now + self.settings.setup_timeout.min(HANDSHAKE_TIMEOUT), Purpose::Handshake);
        self.write(at, 3, hello.into(), Some(awaited), network);
    }

    fn write(
        &mut self,
        at: usize,
        version: i16,
        request: Request,
        awaited: Option<(Nanos, Purpose<P>)>,
        network: &mut Network,
    ) {
        let broker = &mut self.brokers[at];
        let connection = broker.connection.expect("requests go only to connected brokers");
        self.correlation_id = self.correlation_id.wrapping_add(1);
        network.request(connection, self.correlation_id, version, Box::new(request));
        if let Some((deadline, purpose)) = awaited {
            broker.in_flight.push_back(InFlight { correlation_id: self.correlation_id, deadline, purpose });
            broker.check_at = broker.check_at.min(deadline);
            self.timers.wake_by(deadline);
        }
    }

    fn fail(&mut self, at: usize, reason: &'static str, network: &mut Network) {
        let broker = &mut self.brokers[at];
        if broker.last_failure.replace(reason) != Some(reason) {
            self.events.push_back(SessionEvent::Error(format!("broker {}: {reason}", broker.node)));
        }
        if broker.up {
            self.refresh_leaders();
        }
        self.disconnect(at, network);
    }

    fn disconnect(&mut self, at: usize, network: &mut Network) {
        let broker = &mut self.brokers[at];
        if let Some(connection) = broker.connection.take() {
            network.close(connection, Side::Opener);
        }
        (broker.up, broker.check_at) = (false, NEVER);
        for request in broker.in_flight.drain(..) {
            if let Purpose::Work(work) = request.purpose {
                self.events.push_back(SessionEvent::Unanswered(work));
            }
        }
    }
}
