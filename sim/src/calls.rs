//! Single requests from probes, admin code and clients' dealings with coordinators.
//! Each has a connection to itself, which the next one reuses.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, LocalBoxFuture, select};
use highwater_broker::ConnectionId;
use highwater_history::{ClientId, NodeId};
use highwater_interfaces::{Listener, Wire, WireError};
use highwater_wire::{Request, Response};

use crate::network::{Network, Opener, Packet, Side};
use crate::timeline::{Timeline, nanos};
use crate::world::{SharedWorld, World};

type Answer = Result<Response, WireError>;

#[derive(Default)]
pub struct Calls {
    idle: BTreeMap<(Option<ClientId>, NodeId), Vec<ConnectionId>>,
    waiting: BTreeMap<ConnectionId, oneshot::Sender<Answer>>,
}

impl Calls {
    pub fn close_idle(&mut self, client: ClientId, network: &mut Network) {
        let own = self.idle.extract_if(.., |(owner, _), _| *owner == Some(client));
        own.flat_map(|(_, connections)| connections).for_each(|id| network.close(id, Side::Opener));
    }

    pub fn receive(&mut self, connection: ConnectionId, packet: Packet) {
        let answer = match packet {
            Packet::Response { response, .. } => Ok(*response),
            Packet::Close(reason) => Err(WireError::Disconnected(reason.to_owned())),
            _ => return,
        };
        if let Some(caller) = self.waiting.remove(&connection) {
            // A caller that gives up removes its entry, so this one is still there.
            let _ = caller.send(answer);
        }
    }
}

pub struct SimWire {
    pub world: SharedWorld,
    pub timeline: Timeline,
    pub controllers: Vec<NodeId>,
    /// The workload's client that it calls for.
    pub client: Option<ClientId>,
}

/// A call's hold on its connection.
struct Lease<'a> {
    world: &'a SharedWorld,
    pool: (Option<ClientId>, NodeId),
    connection: ConnectionId,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let World { calls, outside, .. } = &mut *self.world.borrow_mut();
        if calls.waiting.remove(&self.connection).is_some() {
            // Its late answer must not reach the next caller.
            outside.network.close(self.connection, Side::Opener);
        } else {
            calls.idle.entry(self.pool).or_default().push(self.connection);
        }
    }
}

impl SimWire {
    fn send(&self, node: NodeId, version: i16, request: Request) -> (Lease<'_>, oneshot::Receiver<Answer>) {
        let World { calls, outside, .. } = &mut *self.world.borrow_mut();
        let network = &mut outside.network;
        let idle = calls.idle.entry((self.client, node)).or_default();
        let connection =
            std::iter::from_fn(|| idle.pop()).find(|id| network.is_open(*id)).unwrap_or_else(|| {
                if self.controllers.contains(&node) {
                    network.connect(Opener::Call, node, Listener::Controller)
                } else {
                    network.connect_client(Opener::Call, self.client, node)
                }
            });
        network.request(connection, 0, version, Box::new(request));
        let (caller, answer) = oneshot::channel();
        calls.waiting.insert(connection, caller);
        (Lease { world: &self.world, pool: (self.client, node), connection }, answer)
    }
}

impl Wire for SimWire {
    fn call(
        &self,
        node: NodeId,
        version: i16,
        request: Request,
        timeout: Duration,
    ) -> LocalBoxFuture<'_, Answer> {
        Box::pin(async move {
            let (_lease, answer) = self.send(node, version, request);
            let limit = self.timeline.sleep(self.timeline.now().saturating_add(nanos(timeout)));
            match select(answer, limit).await {
                Either::Left((answer, _)) => {
                    answer.expect("a waiting call is answered before it is forgotten")
                }
                Either::Right(_) => Err(WireError::TimedOut),
            }
        })
    }
}
