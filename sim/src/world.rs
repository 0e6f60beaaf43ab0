//! Everything that is simulated, and the routing of each event to the part that it concerns.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use highwater_broker::{ConnectionId, Inbound, Input, NodeConfig};
use highwater_history::NodeId;
use highwater_wire::{Request, StrBytes};

use crate::calls::Calls;
use crate::clients::ClientTable;
use crate::draw::Conditions;
use crate::machine::{Environment, Machine};
use crate::network::{Arrival, Network, Opener, Packet, Side};
use crate::rng::{Latency, Rng, Stream};
use crate::timeline::{Due, Timeline};

/// Borrowed only for the length of one event or one call, never while a plan is being polled.
pub type SharedWorld = Rc<RefCell<World>>;

/// The brokers that the cluster has now. For clients, it is a bootstrap name that always resolves to those.
pub type Bootstrap = Rc<RefCell<Vec<NodeId>>>;

pub struct World {
    pub machines: BTreeMap<NodeId, Machine>,
    pub outside: Environment,
    pub calls: Calls,
    pub clients: ClientTable,
    /// Their machines are kept for their logs, and for the events that are still on their way.
    pub removed: BTreeSet<NodeId>,
    timeline: Timeline,
    rng: Rng,
    fsync: Latency,
}

impl World {
    pub fn boot(nodes: Vec<(NodeId, NodeConfig)>, timeline: &Timeline, seed: u64) -> Result<Self> {
        let conditions = Conditions::draw(seed);
        let network = Network::new(timeline.clone(), conditions, seed);
        let mut world = Self {
            machines: BTreeMap::new(),
            outside: Environment { network, exits: Vec::new(), steps: Vec::new() },
            calls: Calls::default(),
            clients: ClientTable::new(seed),
            removed: BTreeSet::new(),
            timeline: timeline.clone(),
            rng: Rng::new(seed, Stream::Machines),
            fsync: conditions.fsync,
        };
        nodes.into_iter().try_for_each(|(id, config)| world.add_machine(id, config))?;
        Ok(world)
    }

    pub fn add_machine(&mut self, id: NodeId, config: NodeConfig) -> Result<()> {
        ensure!(!self.machines.contains_key(&id), "the node id {id} has been used before");
        let machine = Machine::new(id, config, self.timeline.clone(), self.rng.fork(), self.fsync);
        self.machines.entry(id).or_insert(machine).start(&mut self.outside)
    }

    pub fn machine(&mut self, node: NodeId) -> Result<(&mut Machine, &mut Environment)> {
        let machine = self.machines.get_mut(&node).filter(|_| !self.removed.contains(&node));
        let machine = machine.with_context(|| format!("there is no node {node}"))?;
        Ok((machine, &mut self.outside))
    }

    pub fn handle(&mut self, due: Due) {
        match due {
            Due::Wake(waker) => waker.wake(),
            Due::Packet(connection, from) => {
                if let Some(arrival) = self.outside.network.arrive(connection, from) {
                    self.route(connection, from, arrival);
                }
            }
            Due::Node(node) => self.on(node, Machine::wake),
            Due::Sync(node, id) => self.on(node, |machine, outside| machine.finish_sync(id, outside)),
            Due::Client(index) => self.clients.wake(index, &mut self.outside.network),
        }
    }

    fn route(&mut self, connection: ConnectionId, from: Side, arrival: Arrival) {
        let Arrival { opener, server, listener, packet } = arrival;
        let (node, input) = match (from, opener, packet) {
            (Side::Opener, _, Packet::Request { correlation_id, version, request }) => {
                let listener = StrBytes::from_static_str(listener.name());
                // Only marker senders need their own client id, because brokers check it.
                let client_id = match (opener, &*request) {
                    (Opener::Link(node, _), Request::WriteTxnMarkers(_)) => {
                        format!("broker-{node}-txn-marker-sender").into()
                    }
                    _ => StrBytes::from_static_str("sim"),
                };
                (
                    server,
                    Input::Request(Inbound {
                        connection,
                        listener,
                        client_id,
                        correlation_id,
                        version,
                        request,
                    }),
                )
            }
            (Side::Opener, _, _) => (server, Input::Closed(connection)),
            (Side::Server, Opener::Link(node, link), Packet::Response { response, .. }) => {
                (node, Input::Response { link, response })
            }
            (Side::Server, Opener::Link(node, link), _) => (node, Input::LinkFailed(link)),
            (Side::Server, Opener::Call, packet) => return self.calls.receive(connection, packet),
            (Side::Server, Opener::Client(index), packet) => {
                return self.clients.receive(index, server, packet, &mut self.outside.network);
            }
        };
        self.on(node, |machine, outside| machine.deliver(input, outside));
    }

    fn on(&mut self, node: NodeId, act: impl FnOnce(&mut Machine, &mut Environment)) {
        let machine = self.machines.get_mut(&node).expect("only nodes that exist have events");
        act(machine, &mut self.outside);
    }
}
