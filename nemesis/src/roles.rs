//! Finds the nodes that have a role at this moment.

use highwater_history::NodeId;
use highwater_interfaces::{View, World};
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::faults::{FaultType, Hits, profile, with_inner};
use crate::{FaultStep, Role};

pub struct Roles<'a> {
    /// Those that the cluster has now.
    brokers: Vec<NodeId>,
    controllers: &'a [NodeId],
    trigger: Option<NodeId>,
    /// Whether the fault would do anything to a node: killing a dead one does not.
    can_hit: &'a dyn Fn(NodeId) -> bool,
}

impl<'a> Roles<'a> {
    pub fn new(world: &'a World, trigger: Option<NodeId>, can_hit: &'a dyn Fn(NodeId) -> bool) -> Self {
        Self { brokers: world.brokers(), controllers: &world.cluster.target().controllers, trigger, can_hit }
    }

    /// Every node that the role could mean.
    pub fn candidates(&self, view: &View, fault: &FaultStep) -> Vec<NodeId> {
        let (brokers, controllers) = (&self.brokers[..], self.controllers);
        let state = view.state(fault.partition);
        let leader = state.and_then(|state| state.leader);
        let mut nodes: Vec<NodeId> = match fault.on {
            Role::Leader => leader.into_iter().collect(),
            Role::Follower | Role::Followers => state
                .iter()
                .flat_map(|state| &state.replicas)
                .copied()
                .filter(|node| Some(*node) != leader)
                .collect(),
            Role::InSync => state.map(|state| state.isr.clone()).unwrap_or_default(),
            Role::OutOfSync => state
                .iter()
                .flat_map(|state| state.replicas.iter().filter(|node| !state.isr.contains(node)))
                .copied()
                .collect(),
            Role::Brokers => brokers.to_vec(),
            Role::Controller => view.active_controller.or(controllers.first().copied()).into_iter().collect(),
            Role::StandbyController => {
                controllers.iter().copied().filter(|node| Some(*node) != view.active_controller).collect()
            }
            Role::Controllers => controllers.to_vec(),
            Role::All => {
                brokers.iter().chain(controllers.iter().filter(|it| !brokers.contains(it))).copied().collect()
            }
            Role::Next => [controllers, brokers].concat(),
            Role::GroupCoordinator | Role::TransactionCoordinator => {
                fault.on.coordinated().and_then(|of| view.coordinator(of)).into_iter().collect()
            }
            Role::Client | Role::Cluster => Vec::new(),
            Role::Trigger => self.trigger.into_iter().collect(),
            Role::Node(node) => vec![node],
        };
        let only_brokers = profile(fault.kind()).hits == Hits::OnlyBrokers;
        let is_there =
            |node: &NodeId| brokers.contains(node) || (controllers.contains(node) && !only_brokers);
        nodes.retain(|node| (self.can_hit)(*node) && is_there(node));
        nodes.retain(|node| with_inner!(&fault.fault, fault => fault.applies_to(view, *node)));
        if fault.on == Role::Next {
            nodes.truncate(1);
        }
        nodes
    }

    pub fn is_filled(&self, view: &View, fault: &FaultStep) -> bool {
        if fault.on == Role::Client {
            !view.clients.is_empty() || view.app_timeout.is_some()
        } else {
            fault.on == Role::Cluster || !self.candidates(view, fault).is_empty()
        }
    }

    pub fn choose(&self, view: &View, fault: &FaultStep, rng: &mut ChaCha8Rng) -> Vec<NodeId> {
        let candidates = self.candidates(view, fault);
        if !matches!(fault.on, Role::Follower | Role::StandbyController) {
            return candidates;
        }
        let is_untouched = |node: &NodeId| view.faults.values().all(|fault| !fault.nodes.contains(node));
        let untouched: Vec<NodeId> = candidates.iter().copied().filter(is_untouched).collect();
        let preferred = if untouched.is_empty() { candidates } else { untouched };
        preferred.choose(rng).copied().into_iter().collect()
    }
}
