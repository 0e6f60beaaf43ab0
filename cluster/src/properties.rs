//! `server.properties`, which Kafka and the bundled broker share.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::NodeId;
use highwater_interfaces::{ClusterPlan, Listener, ProcessRoles};

use crate::layout::{Endpoint, Layout, Site};

pub type Settings = BTreeMap<String, String>;

/// Settings that place a node in the cluster. With another value it would be out of the faults' reach.
const OWNED: &[&str] = &[
    "advertised.listeners",
    "broker.id",
    "control.plane.listener.name",
    "controller.listener.names",
    "controller.quorum.bootstrap.servers",
    "controller.quorum.voters",
    "early.start.listeners",
    "inter.broker.listener.name",
    "listener.security.protocol.map",
    "listeners",
    "log.dir",
    "log.dirs",
    "metadata.log.dir",
    "node.id",
    "process.roles",
    "security.inter.broker.protocol",
    "zookeeper.connect",
];

pub fn check_key(key: &str) -> Result<()> {
    ensure!(!key.is_empty(), "a --broker-config setting has no name; write it as NAME=VALUE");
    ensure!(
        !OWNED.contains(&key),
        "--broker-config {key} cannot be set: Highwater chooses each node's id, role, addresses and folders; \
         leave it out"
    );
    if key.starts_with("highwater.") {
        bail!("--broker-config {key} cannot be set; use --elr and --bug");
    }
    Ok(())
}

pub fn settings(pairs: &[(&str, &str)]) -> Settings {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

/// The name and the text of a node's file.
pub fn server_file(settings: &Settings) -> (String, String) {
    ("server.properties".to_owned(), highwater_properties::write(settings))
}

/// One node's settings: the shared ones, and its place in the cluster.
pub fn server_settings(
    shared: &Settings,
    layout: &Layout,
    site: &Site,
    controllers_advertise: bool,
) -> Result<Settings> {
    let listeners = |ends: &[Endpoint], address: fn(&Endpoint) -> std::net::SocketAddr| {
        let each = ends.iter().map(|end| format!("{}://{}", end.listener.name(), address(end)));
        each.collect::<Vec<_>>().join(",")
    };
    let node = site.member.plan().context("a service has no server.properties")?;
    let data_dir = site.data_dir();
    ensure!(
        data_dir.to_str().is_some_and(|path| !path.contains(',')),
        "{} cannot be a log folder: it must be UTF-8 with no comma; choose another --out",
        data_dir.display()
    );
    let mut all = shared.clone();
    assign_role(&mut all, node.id, node.roles, &layout.voters());
    all.extend(settings(&[
        ("log.dirs", &data_dir.display().to_string()),
        ("listeners", &listeners(&site.endpoints, |end| end.bind)),
    ]));
    let mut advertised = site.endpoints.clone();
    advertised.retain(|end| end.listener != Listener::Controller || controllers_advertise);
    if !advertised.is_empty() {
        all.extend(settings(&[("advertised.listeners", &listeners(&advertised, |end| end.advertised))]));
    }
    Ok(all)
}

/// Adds what makes a node a broker or a controller of one cluster, wherever it runs.
pub fn assign_role(all: &mut Settings, id: NodeId, roles: ProcessRoles, voters: &str) {
    let names = match roles {
        ProcessRoles::Broker => "broker",
        ProcessRoles::Controller => "controller",
        ProcessRoles::Combined => "broker,controller",
    };
    all.extend(settings(&[
        ("process.roles", names),
        ("node.id", &id.to_string()),
        ("controller.quorum.voters", voters),
        ("controller.listener.names", Listener::Controller.name()),
        ("listener.security.protocol.map", "CLIENT:PLAINTEXT,REPLICATION:PLAINTEXT,CONTROLLER:PLAINTEXT"),
    ]));
    if roles.is_broker() {
        all.entry("broker.rack".to_owned()).or_insert(ClusterPlan::rack_of(id));
        all.entry("replica.selector.class".to_owned()).or_insert(ClusterPlan::RACK_AWARE.to_owned());
        all.extend(settings(&[("inter.broker.listener.name", Listener::Replication.name())]));
    }
}
