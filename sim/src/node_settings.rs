//! Builds each node's configuration, and the description of the target, from a plan.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use highwater_broker::{NodeConfig, check_bug};
use highwater_history::{NodeId, Target};
use highwater_interfaces::{ClusterPlan, Listener, Timeouts};

type Properties = BTreeMap<String, String>;

pub struct Layout {
    pub nodes: Vec<(NodeId, NodeConfig)>,
    pub target: Target,
    pub timeouts: Timeouts,
}

/// The configuration of any node of this plan, also of a broker that joins later.
pub fn node_config(plan: &ClusterPlan, node: NodeId) -> Result<NodeConfig> {
    configure(&shared_settings(plan), identity(plan, node, plan.controller_ids()[0]))
}

fn shared_settings(plan: &ClusterPlan) -> Properties {
    let mut shared = plan.node_settings(ClusterPlan::BUNDLED_TIMEOUTS);
    shared.entry("replica.selector.class".to_owned()).or_insert(ClusterPlan::RACK_AWARE.to_owned());
    shared
}

impl Layout {
    pub fn new(plan: &ClusterPlan) -> Result<Self> {
        ensure!(plan.brokers > 0, "a cluster needs at least one broker");
        ensure!(plan.controllers == 1, "the simulator has exactly one controller, not {}", plan.controllers);
        let (brokers, controllers) = (plan.broker_ids(), plan.controller_ids());
        let controller = controllers[0];
        ensure!(!brokers.contains(&controller), "the simulator takes at most {} brokers", controller - 1);
        plan.bug.as_deref().map_or(Ok(()), check_bug).map_err(|problem| anyhow!("--bug: {problem}"))?;
        let nodes = (brokers.iter().chain(&controllers))
            .map(|&node| Ok((node, node_config(plan, node)?)))
            .collect::<Result<_>>()?;
        let timeouts = timeouts(&shared_settings(plan))?;
        let target = Target {
            version: Some("4.1".to_owned()),
            brokers,
            controllers,
            strict_min_isr: true,
            elr: elr(plan),
            automatic_unclean_election: true,
            simulated: true,
            shortened_timeouts: plan.shortened_timeouts(ClusterPlan::BUNDLED_TIMEOUTS),
            ..Target::named("sim".to_owned())
        };
        Ok(Self { nodes, target, timeouts })
    }
}

pub fn listener_named(name: &str) -> Option<Listener> {
    [Listener::Client, Listener::Replication, Listener::Controller]
        .into_iter()
        .find(|listener| listener.name() == name)
}

fn timeouts(settings: &Properties) -> Result<Timeouts> {
    Timeouts::check(settings)?;
    let own = Timeouts::of_bundled(settings, Duration::ZERO);
    // A timeout is a violation in the simulator, and virtual time is cheap, so wait long.
    let max_wait = Duration::from_secs(30) + 4 * (own.session_timeout + own.replica_lag);
    Ok(Timeouts { max_wait, ..own })
}

fn elr(plan: &ClusterPlan) -> bool {
    plan.elr.unwrap_or(true)
}

fn configure(shared: &Properties, identity: Vec<(&str, Option<String>)>) -> Result<NodeConfig> {
    let mut properties = shared.clone();
    for (key, value) in identity {
        ensure!(!shared.contains_key(key), "{key}: the simulator sets this itself, so it cannot be given");
        properties.extend(value.map(|value| (key.to_owned(), value)));
    }
    Ok(NodeConfig::from_properties(&properties)?)
}

/// The settings that the plan decides. Addresses are only labels: messages are routed by node id.
fn identity(plan: &ClusterPlan, node: NodeId, controller: NodeId) -> Vec<(&'static str, Option<String>)> {
    let (role, listeners) = if node == controller {
        ("controller", format!("CONTROLLER://node-{node}:9094"))
    } else {
        ("broker", format!("CLIENT://node-{node}:9092,REPLICATION://node-{node}:9093"))
    };
    vec![
        ("node.id", Some(node.to_string())),
        ("process.roles", Some(role.to_owned())),
        ("broker.rack", Some(ClusterPlan::rack_of(node))),
        ("listeners", Some(listeners)),
        ("advertised.listeners", None),
        ("listener.security.protocol.map", None),
        ("inter.broker.listener.name", Some(Listener::Replication.name().to_owned())),
        ("controller.listener.names", Some(Listener::Controller.name().to_owned())),
        ("controller.quorum.voters", Some(format!("{controller}@node-{controller}:9094"))),
        ("log.dirs", Some("data".to_owned())),
        ("highwater.elr", Some(elr(plan).to_string())),
        ("highwater.bug", plan.bug.clone()),
    ]
}
