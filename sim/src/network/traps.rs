//! Holds or drops the messages that a `request` fault matches.

use highwater_broker::ConnectionId;
use highwater_history::Interception;
use highwater_interfaces::{Caught, Listener, Passing, TrapId};
use highwater_wire::ApiKey;

use super::{Network, Opener, Packet, Side};

impl Network {
    /// False if the arriving packet may pass.
    pub(super) fn intercept(&mut self, id: ConnectionId, from: Side) -> bool {
        let Some(connection) = self.connections.get_mut(&id) else { return false };
        let between = match (connection.client, connection.opener, connection.listener) {
            (Some(client), ..) => Caught { node: connection.server, client: Some(client) },
            (None, Opener::Link(node, _), Listener::Controller) => Caught { node, client: None },
            _ => return false,
        };
        let end = connection.end(from);
        let message = match end.sent.front() {
            Some(Packet::Request { request, .. }) => {
                Passing { between, api: request.api_key(), response: false, request: Some(request) }
            }
            Some(Packet::Response { response, .. }) => {
                Passing { between, api: response.api_key(), response: true, request: None }
            }
            _ => return false,
        };
        if between.client.is_none() && message.api != ApiKey::AlterPartition {
            return false;
        }
        match self.traps.spring(&message) {
            Some((trap, Interception::Hold)) => (end.trap, end.held) = (Some(trap), end.held + 1),
            Some((_, Interception::Drop)) => self.transport.reset(id, connection),
            Some((_, Interception::Pass)) | None => return false,
        }
        true
    }

    pub fn release_trap(&mut self, trap: TrapId) {
        self.traps.release(trap);
        for (id, connection) in &mut self.connections {
            for from in Side::BOTH {
                let end = connection.end(from);
                if end.trap.take_if(|holder| *holder == trap).is_some() {
                    self.transport.send_held(*id, from, end);
                }
            }
        }
    }
}
