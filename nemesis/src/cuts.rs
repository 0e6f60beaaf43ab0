//! Turns a partition's shape into the traffic that it stops.

use std::collections::BTreeSet;

use highwater_history::{Cut, NodeId, Target};
use highwater_interfaces::{Block, Listener, Party};

/// Each of `nodes` is cut off by itself, from the others among them too.
pub fn blocks(target: &Target, nodes: &[NodeId], cut: Cut) -> Vec<Block> {
    let listeners: &[Listener] = match cut {
        Cut::Replication => &[Listener::Replication],
        Cut::Controller => &[Listener::Controller],
        _ => &[Listener::Replication, Listener::Controller],
    };
    let mut blocks = BTreeSet::new();
    for node in nodes {
        let mut stop = |other: Party, listener: Listener| {
            if cut != Cut::Inbound {
                blocks.insert(Block { from: Party::Node(*node), to: other, listener });
            }
            if cut != Cut::Outbound {
                blocks.insert(Block { from: other, to: Party::Node(*node), listener });
            }
        };
        for peer in target.brokers.iter().chain(&target.controllers).filter(|peer| *peer != node) {
            for listener in listeners.iter().filter(|listener| connects(target, *node, *peer, **listener)) {
                stop(Party::Node(*peer), *listener);
            }
        }
        // The harness keeps its own line to the controller, or the history would miss elections.
        if cut == Cut::Isolate && target.brokers.contains(node) {
            stop(Party::Clients, Listener::Client);
        }
    }
    blocks.into_iter().collect()
}

fn connects(target: &Target, one: NodeId, other: NodeId, listener: Listener) -> bool {
    let between_brokers = target.brokers.contains(&one) && target.brokers.contains(&other);
    match listener {
        Listener::Replication => between_brokers,
        // Without separate controllers, the brokers hold the quorum themselves.
        Listener::Controller => !between_brokers || target.controllers.is_empty(),
        Listener::Client => false,
    }
}
