//! TCP as its users see it: typed messages, in order on each connection, delayed, held or cut off.

mod connection;
mod faults;
mod intercepts;

use std::collections::{BTreeMap, BTreeSet};

use highwater_broker::ConnectionId;
use highwater_history::{ClientId, NodeId};
use highwater_interfaces::{Block, BlockId, InterceptRules, Listener};
use highwater_wire::Request;

use connection::{Connection, End, State};
pub use connection::{Opener, Packet, Side};
use faults::Barrier;

use crate::draw::Conditions;
use crate::rng::{Rng, Stream};
use crate::timeline::{Due, Nanos, Timeline};

const REFUSED: &str = "connection refused";
const RESET: &str = "connection reset";
const CLOSED: &str = "connection closed";

/// A request, a response or a close that has reached an open end.
pub struct Arrival {
    pub opener: Opener,
    pub server: NodeId,
    pub listener: Listener,
    pub packet: Packet,
}

pub struct Network {
    transport: Transport,
    connections: BTreeMap<ConnectionId, Box<Connection>>,
    connections_made: u64,
    listening: BTreeSet<NodeId>,
    /// Nodes that are down or paused.
    impaired: BTreeSet<NodeId>,
    barriers: BTreeMap<BlockId, Barrier>,
    /// What each block has stopped, by id. The count outlives the block.
    stopped: Vec<u64>,
    pub intercepts: InterceptRules,
}

/// Decides when packets arrive.
struct Transport {
    timeline: Timeline,
    rng: Rng,
    conditions: Conditions,
    /// The routes that are late, and by how much.
    delays: BTreeMap<BlockId, (Barrier, Nanos)>,
}

impl Transport {
    fn transmit(&mut self, id: ConnectionId, from: Side, end: &mut End, packet: Packet) {
        end.sent.push_back(packet);
        self.schedule_arrival(id, from, end);
    }

    fn schedule_arrival(&mut self, id: ConnectionId, from: Side, end: &mut End) {
        let delay = self.conditions.network.sample(&mut self.rng);
        end.clear_at = end.clear_at.max(self.timeline.now() + delay);
        self.timeline.schedule(end.clear_at, Due::Packet(id, from));
    }

    /// Each delay on the route counts the packet.
    fn delayed_arrival(&self, route: Block, counts: &mut [u64]) -> Option<Nanos> {
        let delays = self.delays.iter().filter(|(_, (routes, _))| routes.contains(&route));
        delays
            .inspect(|(id, _)| counts[id.0 as usize] += 1)
            .map(|(_, (_, by))| self.timeline.now() + by)
            .max()
    }

    fn hang_up(&mut self, id: ConnectionId, from: Side, end: &mut End, reason: &'static str) {
        end.state = State::Closed;
        self.transmit(id, from, end, Packet::Close(reason));
    }
}

impl Network {
    pub fn new(timeline: Timeline, conditions: Conditions, seed: u64) -> Self {
        Self {
            transport: Transport {
                timeline,
                rng: Rng::new(seed, Stream::Network),
                conditions,
                delays: BTreeMap::new(),
            },
            intercepts: InterceptRules::default(),
            connections: BTreeMap::new(),
            connections_made: 0,
            listening: BTreeSet::new(),
            impaired: BTreeSet::new(),
            barriers: BTreeMap::new(),
            stopped: Vec::new(),
        }
    }

    pub fn listen(&mut self, node: NodeId) {
        self.listening.insert(node);
    }

    pub fn connect(&mut self, opener: Opener, server: NodeId, listener: Listener) -> ConnectionId {
        self.connections_made += 1;
        let id = ConnectionId(self.connections_made);
        let mut connection = Box::new(Connection::new(opener, server, listener));
        self.transport.transmit(id, Side::Opener, connection.end(Side::Opener), Packet::Open);
        self.connections.insert(id, connection);
        id
    }

    /// Only messages on such a connection can be intercepted.
    pub fn connect_client(
        &mut self,
        opener: Opener,
        client: Option<ClientId>,
        server: NodeId,
    ) -> ConnectionId {
        let id = self.connect(opener, server, Listener::Client);
        self.connections.entry(id).and_modify(|connection| connection.client = client);
        id
    }

    /// As far as its opener knows.
    pub fn is_open(&self, id: ConnectionId) -> bool {
        self.connections.get(&id).is_some_and(|connection| connection.is_open(Side::Opener))
    }

    pub fn request(&mut self, id: ConnectionId, correlation_id: i32, version: i16, request: Box<Request>) {
        self.send(id, Side::Opener, Packet::Request { correlation_id, version, request });
    }

    /// Sending from an end that is closed does nothing.
    pub fn send(&mut self, id: ConnectionId, from: Side, packet: Packet) {
        let Some(connection) = self.connections.get_mut(&id).filter(|it| it.is_open(from)) else { return };
        match &mut connection.backlog {
            Some(backlog) if from == Side::Opener => backlog.push(packet),
            _ => {
                if let Some(arrives_at) =
                    self.transport.delayed_arrival(connection.route(from), &mut self.stopped)
                {
                    let end = connection.end(from);
                    end.clear_at = end.clear_at.max(arrives_at);
                }
                self.transport.transmit(id, from, connection.end(from), packet);
            }
        }
    }

    /// What was already sent still arrives, however late.
    pub fn close(&mut self, id: ConnectionId, side: Side) {
        let Some(connection) = self.connections.get_mut(&id).filter(|it| it.is_open(side)) else { return };
        self.transport.hang_up(id, side, connection.end(side), CLOSED);
        if connection.is_over() {
            self.connections.remove(&id);
        }
    }

    /// Moves the oldest packet from this side across. Gives it back if a node or client has to handle it.
    pub fn arrive(&mut self, id: ConnectionId, from: Side) -> Option<Arrival> {
        if (self.has_fault() && self.interfere(id, from))
            || (self.intercepts.any_is_set() && self.intercept(id, from))
        {
            return None;
        }
        let connection = self.connections.get_mut(&id)?;
        let packet = connection.end(from).sent.pop_front()?;
        let (opener, server, listener, to) =
            (connection.opener, connection.server, connection.listener, from.other());
        match packet {
            Packet::Open if self.listening.contains(&server) => {
                connection.end(to).state = State::Open;
                self.transport.transmit(id, to, connection.end(to), Packet::Accept);
            }
            Packet::Open => self.transport.hang_up(id, to, connection.end(to), REFUSED),
            _ if !connection.is_open(to) => {}
            Packet::Accept => {
                for request in connection.backlog.take().unwrap_or_default() {
                    self.transport.transmit(id, to, connection.end(to), request);
                }
            }
            Packet::Close(_) => {
                connection.end(to).state = State::Closed;
                if connection.is_over() {
                    self.connections.remove(&id);
                }
                return Some(Arrival { opener, server, listener, packet });
            }
            Packet::Request { .. } | Packet::Response { .. } => {
                return Some(Arrival { opener, server, listener, packet });
            }
        }
        None
    }
}
