//! What network faults share: the traffic that a cut names, and the rule that stops or delays it.

use std::collections::BTreeSet;

use anyhow::Result;
use highwater_history::{Cut, NodeId};
use highwater_interfaces::{Block, Listener, Party};

use crate::active::Injection;

pub fn blocks_of(Injection { world, nodes, .. }: &Injection, cut: Cut) -> Vec<Block> {
    blocks(&world.brokers(), &world.cluster.target().controllers, nodes, cut)
}

/// For a fault that has kept its rule's id, as is [`lift`].
pub fn has_stopped_traffic(injection: &Injection) -> bool {
    injection.kept().is_some_and(|rule| injection.world.cluster.traffic().blocked(*rule) > 0)
}

pub fn lift(injection: &Injection) -> Result<()> {
    injection.kept().map_or(Ok(()), |rule| injection.world.cluster.traffic().unblock(*rule))
}

/// Each of `nodes` is cut off separately, so they cannot reach each other either.
fn blocks(brokers: &[NodeId], controllers: &[NodeId], nodes: &[NodeId], cut: Cut) -> Vec<Block> {
    let listeners: &[Listener] = match cut {
        // If no controller is known, the brokers hold the quorum themselves, and that counts as replication.
        Cut::Replication if controllers.is_empty() => &[Listener::Replication, Listener::Controller],
        Cut::Replication => &[Listener::Replication],
        Cut::Controller => &[Listener::Controller],
        Cut::Clients => &[],
        _ => &[Listener::Replication, Listener::Controller],
    };
    let connects = |one: NodeId, other: NodeId, listener: Listener| {
        if listener == Listener::Controller {
            controllers.contains(&one) || controllers.contains(&other) || controllers.is_empty()
        } else {
            brokers.contains(&one) && brokers.contains(&other)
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
        // The harness keeps its connection to the controller, or the history would miss elections.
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
    fn combined_nodes_keep_their_quorum_when_replication_is_cut() {
        let listeners =
            |cut| BTreeSet::from_iter(blocks(&[1, 2], &[1, 2], &[1], cut).iter().map(|it| it.listener));
        assert_eq!(listeners(Cut::Replication), [Listener::Replication].into());
        assert_eq!(listeners(Cut::Controller), [Listener::Controller].into());
    }

    #[test]
    fn an_isolated_controller_stays_in_the_harnesss_sight() {
        assert!(blocks(&[1, 2], &[9], &[9], Cut::Isolate).iter().all(|block| block.to != Party::Clients));
    }
}
