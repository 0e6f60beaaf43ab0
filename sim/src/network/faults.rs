//! What blocks, kills and power losses do to connections.

use highwater_broker::ConnectionId;
use highwater_history::NodeId;
use highwater_interfaces::{Block, BlockId, Party};

use super::{Connection, Network, Packet, RESET, Side, State, Transport, connection::End};
use crate::timeline::Nanos;

/// The routes that one call of `block` stops.
pub type Barrier = Vec<Block>;

impl Network {
    pub fn block(&mut self, barrier: Barrier) -> BlockId {
        // TCP keeps retransmitting what an earlier block holds, so this block counts it as stopped too.
        let mut stopped = 0;
        for connection in self.connections.values_mut() {
            for from in Side::BOTH {
                if barrier.contains(&connection.route(from)) {
                    stopped += connection.end(from).held as u64;
                }
            }
        }
        let id = BlockId(self.stopped.len() as u64);
        self.stopped.push(stopped);
        self.barriers.insert(id, barrier);
        id
    }

    pub fn delay(&mut self, routes: Barrier, by: Nanos) -> BlockId {
        let id = BlockId(self.stopped.len() as u64);
        self.stopped.push(0);
        self.transport.delays.insert(id, (routes, by));
        id
    }

    pub fn blocked(&self, id: BlockId) -> u64 {
        self.stopped.get(id.0 as usize).copied().unwrap_or(0)
    }

    /// False if no such block is in force.
    pub fn unblock(&mut self, id: BlockId) -> bool {
        if self.barriers.remove(&id).is_none() {
            return self.transport.delays.remove(&id).is_some();
        }
        for (id, connection) in &mut self.connections {
            for from in Side::BOTH {
                let route = connection.route(from);
                let end = connection.end(from);
                if end.held > 0
                    && end.rule.is_none()
                    && !self.barriers.values().any(|barrier| barrier.contains(&route))
                {
                    self.transport.retransmit(*id, from, end);
                }
            }
        }
        true
    }

    pub fn set_impaired(&mut self, node: NodeId, impaired: bool) {
        if impaired {
            self.impaired.insert(node);
        } else {
            self.impaired.remove(&node);
        }
    }

    /// The kernel resets the process's connections, after what it had written.
    pub fn process_ended(&mut self, node: NodeId) {
        self.go_down(node, |transport, id, side, end| {
            if end.state == State::Open {
                transport.hang_up(id, side, end, RESET);
            }
        });
    }

    /// No peer is told, and whatever waited in the machine's buffers is lost.
    pub fn power_lost(&mut self, node: NodeId) {
        self.go_down(node, |_, _, _, end| {
            if end.state == State::Open || end.held > 0 {
                end.state = State::Vanished;
            }
            // What an intercept rule holds has left the machine.
            if end.held > 0 && end.rule.is_none() {
                end.lose_packets();
            }
        });
    }

    /// The restarted machine resets the connections that it lost in a power loss.
    pub fn process_started(&mut self, node: NodeId) {
        self.set_impaired(node, false);
        self.change_ends(node, |transport, id, side, end| {
            if end.state == State::Vanished {
                transport.hang_up(id, side, end, RESET);
            }
        });
    }

    pub(super) fn has_fault(&self) -> bool {
        !self.barriers.is_empty() || !self.impaired.is_empty() || self.intercepts.any_holds()
    }

    /// Holds the arriving packet or breaks its connection. False if the packet may pass.
    pub(super) fn interfere(&mut self, id: ConnectionId, from: Side) -> bool {
        let Some(connection) = self.connections.get_mut(&id) else { return true };
        let (route, end) = (connection.route(from), connection.end(from));
        if end.held == end.sent.len() {
            // The packet that was due has been lost since.
            return true;
        }
        let mut held = end.rule.is_some();
        for (block, _) in self.barriers.iter().filter(|(_, barrier)| barrier.contains(&route)) {
            self.stopped[block.0 as usize] += 1;
            held = true;
        }
        if held {
            end.held += 1;
            return true;
        }
        let breaks = Side::BOTH.iter().all(|side| connection.is_open(*side))
            && self.transport.conditions.reset_odds.is_some_and(|odds| self.transport.rng.one_in(odds));
        if breaks {
            self.transport.reset(id, connection);
        }
        breaks
    }

    fn go_down(&mut self, node: NodeId, change: impl Fn(&mut Transport, ConnectionId, Side, &mut End)) {
        self.listening.remove(&node);
        self.set_impaired(node, true);
        self.change_ends(node, change);
    }

    fn change_ends(&mut self, node: NodeId, change: impl Fn(&mut Transport, ConnectionId, Side, &mut End)) {
        self.connections.retain(|id, connection| {
            for side in Side::BOTH {
                if connection.party(side) == Party::Node(node) {
                    change(&mut self.transport, *id, side, connection.end(side));
                }
            }
            !connection.is_over()
        });
    }
}

impl Transport {
    /// Each connection resumes at a time of its own, so an old request can arrive after its retry.
    fn retransmit(&mut self, id: ConnectionId, from: Side, end: &mut End) {
        let wait = self.rng.between(0, self.conditions.retransmission);
        end.clear_at = end.clear_at.max(self.timeline.now() + wait);
        self.send_held(id, from, end);
    }

    pub(super) fn send_held(&mut self, id: ConnectionId, from: Side, end: &mut End) {
        for _ in 0..std::mem::take(&mut end.held) {
            self.schedule_arrival(id, from, end);
        }
    }

    /// What was on its way is lost, and both ends are told.
    pub(super) fn reset(&mut self, id: ConnectionId, connection: &mut Connection) {
        for side in Side::BOTH {
            connection.end(side).lose_packets();
            self.transmit(id, side, connection.end(side), Packet::Close(RESET));
        }
    }
}
