//! Holds or drops the messages that a `request` fault matches.

use highwater_broker::ConnectionId;
use highwater_history::Interception;
use highwater_interfaces::{InTransit, InterceptId, Intercepted, Listener};
use highwater_wire::ApiKey;

use super::{Network, Opener, Packet, Side};

impl Network {
    /// False if the arriving packet may pass.
    pub(super) fn intercept(&mut self, id: ConnectionId, from: Side) -> bool {
        let Some(connection) = self.connections.get_mut(&id) else { return false };
        let between = match (connection.client, connection.opener, connection.listener) {
            (Some(client), ..) => Intercepted { node: connection.server, client: Some(client) },
            (None, Opener::Link(node, _), Listener::Controller) => Intercepted { node, client: None },
            _ => return false,
        };
        let end = connection.end(from);
        let message = match end.sent.front() {
            Some(Packet::Request { request, .. }) => {
                InTransit { between, api: request.api_key(), response: false, request: Some(request) }
            }
            Some(Packet::Response { response, .. }) => {
                InTransit { between, api: response.api_key(), response: true, request: None }
            }
            _ => return false,
        };
        if between.client.is_none() && message.api != ApiKey::AlterPartition {
            return false;
        }
        match self.intercepts.match_message(&message) {
            Some((rule, Interception::Hold)) => (end.rule, end.held) = (Some(rule), end.held + 1),
            Some((_, Interception::Drop)) => self.transport.reset(id, connection),
            Some((_, Interception::Pass)) | None => return false,
        }
        true
    }

    pub fn release_intercept(&mut self, rule: InterceptId) {
        self.intercepts.release(rule);
        for (id, connection) in &mut self.connections {
            for from in Side::BOTH {
                let end = connection.end(from);
                if end.rule.take_if(|holder| *holder == rule).is_some() {
                    self.transport.send_held(*id, from, end);
                }
            }
        }
    }
}
