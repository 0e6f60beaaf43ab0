//! Turns a partition's shape into the traffic that it stops.

use std::collections::BTreeSet;

use highwater_history::{Cut, NodeId};
use highwater_interfaces::{Block, Listener, Party};

/// Each of `nodes` is cut off by itself, from the others among them too.
pub fn blocks(brokers: &[NodeId], controllers: &[NodeId], nodes: &[NodeId], cut: Cut) -> Vec<Block> {
    let listeners: &[Listener] = match cut {
        Cut::Replication => &[Listener::Replication],
        Cut::Controller => &[Listener::Controller],
        Cut::Clients => &[],
        _ => &[Listener::Replication, Listener::Controller],
    };
    let connects = |one: NodeId, other: NodeId, listener: Listener| {
        let between_brokers = brokers.contains(&one) && brokers.contains(&other);
        // Without separate controllers, the brokers hold the quorum themselves.
        if listener == Listener::Controller {
            !between_brokers || controllers.is_empty()
        } else {
            between_brokers
        }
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
        for peer in brokers.iter().chain(controllers).filter(|peer| *peer != node) {
            for listener in listeners.iter().filter(|listener| connects(*node, *peer, **listener)) {
                stop(Party::Node(*peer), *listener);
            }
        }
        // The harness keeps its own line to the controller, or the history would miss elections.
        if matches!(cut, Cut::Isolate | Cut::Clients) && brokers.contains(node) {
            stop(Party::Clients, Listener::Client);
        }
    }
    blocks.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block of a cut of broker 1 as `from>to`, with `c` for clients.
    fn stopped(cut: Cut) -> String {
        let name = |party| if let Party::Node(node) = party { node.to_string() } else { "c".to_owned() };
        let blocks = blocks(&[1, 2], &[9], &[1], cut).into_iter();
        blocks.map(|block| format!("{}>{}", name(block.from), name(block.to))).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_cut_stops_what_its_name_says() {
        assert_eq!(stopped(Cut::Isolate), "1>2 1>9 1>c 2>1 9>1 c>1");
        assert_eq!(stopped(Cut::Peers), "1>2 1>9 2>1 9>1");
        assert_eq!(stopped(Cut::Inbound), "2>1 9>1");
        assert_eq!(stopped(Cut::Outbound), "1>2 1>9");
        assert_eq!(stopped(Cut::Replication), "1>2 2>1");
        assert_eq!(stopped(Cut::Controller), "1>9 9>1");
        assert_eq!(stopped(Cut::Clients), "1>c c>1");
    }

    #[test]
    fn an_isolated_controller_stays_in_the_harnesss_sight() {
        assert!(blocks(&[1, 2], &[9], &[9], Cut::Isolate).iter().all(|block| block.to != Party::Clients));
    }
}
