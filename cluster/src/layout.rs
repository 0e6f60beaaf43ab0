//! Where each part of a cluster lives: its folders and its addresses.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use highwater_history::NodeId;
use highwater_interfaces::{Listener, NodePlan, ProcessRoles};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Member {
    Node(NodePlan),
    /// A helper that the nodes need, such as an object store. It gets no faults.
    Service(String),
}

impl Member {
    pub fn plan(&self) -> Option<&NodePlan> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }

    pub fn id(&self) -> Option<NodeId> {
        self.plan().map(|node| node.id)
    }

    pub fn is_broker(&self) -> bool {
        self.plan().is_some_and(|node| node.roles.is_broker())
    }

    /// The node's id or the service's name.
    pub fn short_name(&self) -> String {
        match self {
            Self::Node(node) => node.id.to_string(),
            Self::Service(name) => name.clone(),
        }
    }

    fn kind(&self) -> &'static str {
        if self.id().is_some() { "node" } else { "service" }
    }

    /// What its disk holds.
    pub fn data_dir(&self, run_dir: &Path) -> PathBuf {
        self.dir(run_dir).join(Site::DATA)
    }

    /// Such as `node-1`.
    pub fn name(&self) -> String {
        format!("{}-{}", self.kind(), self.short_name())
    }

    pub fn dir(&self, run_dir: &Path) -> PathBuf {
        run_dir.join(format!("{}s", self.kind())).join(self.short_name())
    }

    pub fn listeners(&self) -> &'static [Listener] {
        match self.plan().map(|node| node.roles) {
            Some(ProcessRoles::Broker) => &[Listener::Client, Listener::Replication],
            Some(ProcessRoles::Combined) => &[Listener::Client, Listener::Replication, Listener::Controller],
            Some(ProcessRoles::Controller) => &[Listener::Controller],
            None => &[Listener::Client],
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) if self.is_broker() => write!(f, "broker {}", node.id),
            Self::Node(node) => write!(f, "controller {}", node.id),
            Self::Service(name) => write!(f, "service {name}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub listener: Listener,
    /// Where the process listens.
    pub bind: SocketAddr,
    /// What others are told. A relay stands here if it differs from `bind`.
    pub advertised: SocketAddr,
    /// Where the harness's own calls go, so that they meet the same faults as a client's.
    pub probed: SocketAddr,
}

impl Endpoint {
    pub fn direct(listener: Listener, host: IpAddr, port: u16) -> Self {
        let bind = SocketAddr::new(host, port);
        Self { listener, bind, advertised: bind, probed: bind }
    }
}

/// For a member that has an address to itself.
pub fn usual_port(listener: Listener) -> u16 {
    match listener {
        Listener::Client => 9092,
        Listener::Controller => 9093,
        Listener::Replication => 9094,
    }
}

#[derive(Clone, Debug)]
pub struct Site {
    pub member: Member,
    pub host: IpAddr,
    /// The first is the one that clients and probes use.
    pub endpoints: Vec<Endpoint>,
    pub dir: PathBuf,
    pub log: PathBuf,
}

impl Site {
    const DATA: &str = "data";

    pub fn new(member: Member, host: IpAddr, run_dir: &Path) -> Self {
        let log = run_dir.join("logs").join(member.name() + ".log");
        Self { host, endpoints: Vec::new(), dir: member.dir(run_dir), log, member }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.join(Self::DATA)
    }

    /// For temporary files. Faults leave it alone, and it is deleted with the data.
    pub fn scratch_dir(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    pub fn endpoint(&self, listener: Listener) -> Option<&Endpoint> {
        self.endpoints.iter().find(|end| end.listener == listener)
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub cluster_id: String,
    /// Services, then controllers, then brokers. A removed node stays, so that its id is not used again.
    pub sites: Vec<Site>,
    /// The brokers' remote tier. It is on no node's disk, so no fault reaches it.
    pub remote_dir: PathBuf,
}

impl Layout {
    pub fn new(run_dir: &Path) -> Self {
        Self { cluster_id: random_id(), sites: Vec::new(), remote_dir: run_dir.join("remote") }
    }

    /// For filling in configuration that nothing will run with.
    pub fn stand_in(members: impl IntoIterator<Item = Member>, dir: &Path) -> Self {
        let site = |member: Member| {
            let mut site = Site::new(member, [127, 0, 0, 1].into(), dir);
            let listeners = site.member.listeners().iter();
            site.endpoints
                .extend(listeners.map(|kind| Endpoint::direct(*kind, site.host, usual_port(*kind))));
            site
        };
        Self { sites: members.into_iter().map(site).collect(), ..Self::new(dir) }
    }

    pub fn node(&self, id: NodeId) -> Option<&Site> {
        self.sites.iter().find(|site| site.member.id() == Some(id))
    }

    /// The advertised address of every node that has this listener.
    pub fn advertised(&self, listener: Listener) -> impl Iterator<Item = (NodeId, SocketAddr)> {
        self.sites
            .iter()
            .filter_map(move |site| Some((site.member.id()?, site.endpoint(listener)?.advertised)))
    }

    /// `HOST:PORT,…`
    pub fn addresses(&self, listener: Listener) -> String {
        self.advertised(listener).map(|(_, address)| address.to_string()).collect::<Vec<_>>().join(",")
    }

    /// `ID@HOST:PORT,…`
    pub fn voters(&self) -> String {
        let voters = self.advertised(Listener::Controller).map(|(id, address)| format!("{id}@{address}"));
        voters.collect::<Vec<_>>().join(",")
    }
}

/// A random id as Kafka writes them: 16 bytes in URL-safe base64, with no leading dash to pass for a flag.
pub fn random_id() -> String {
    // The 22nd character carries only two bits, and `Q` leaves the other four at zero.
    std::iter::repeat_with(fastrand::alphanumeric).take(21).chain(['Q']).collect()
}
