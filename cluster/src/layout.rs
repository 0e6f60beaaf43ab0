//! Where each part of a cluster lives: its folders and its addresses.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use highwater_history::NodeId;
use highwater_interfaces::Listener;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Member {
    Broker(NodeId),
    Controller(NodeId),
    /// A helper that the nodes need, such as an object store. It gets no faults.
    Service(String),
}

impl Member {
    pub fn id(&self) -> Option<NodeId> {
        match self {
            Self::Broker(id) | Self::Controller(id) => Some(*id),
            Self::Service(_) => None,
        }
    }

    /// The node's id or the service's name.
    pub fn short_name(&self) -> String {
        match self {
            Self::Broker(id) | Self::Controller(id) => id.to_string(),
            Self::Service(name) => name.clone(),
        }
    }

    fn kind(&self) -> &'static str {
        if self.id().is_some() { "node" } else { "service" }
    }

    /// Such as `node-1`.
    pub fn name(&self) -> String {
        format!("{}-{}", self.kind(), self.short_name())
    }

    pub fn dir(&self, run_dir: &Path) -> PathBuf {
        run_dir.join(format!("{}s", self.kind())).join(self.short_name())
    }

    /// Brokers that have no separate controllers get a controller port, for a quorum of their own.
    pub fn listeners(&self, has_controllers: bool) -> &'static [Listener] {
        match self {
            Self::Broker(_) if has_controllers => &[Listener::Client, Listener::Replication],
            Self::Broker(_) => &[Listener::Client, Listener::Replication, Listener::Controller],
            Self::Controller(_) => &[Listener::Controller],
            Self::Service(_) => &[Listener::Client],
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::Controller(id) => write!(f, "controller {id}"),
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
    pub const DATA: &str = "data";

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

    /// The listener whose blocks stop this endpoint's traffic. A quorum among brokers counts as replication.
    pub fn cut_with(&self, end: &Endpoint) -> Listener {
        match (&self.member, end.listener) {
            (Member::Broker(_), Listener::Controller) => Listener::Replication,
            (_, listener) => listener,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub cluster_id: String,
    /// Services, then controllers, then brokers.
    pub sites: Vec<Site>,
}

impl Layout {
    /// For filling in configuration that nothing will run with.
    pub fn stand_in(members: impl IntoIterator<Item = Member>, dir: &Path) -> Self {
        let members: Vec<Member> = members.into_iter().collect();
        let has_controllers = members.iter().any(|member| matches!(member, Member::Controller(_)));
        let site = |member: Member| {
            let mut site = Site::new(member, [127, 0, 0, 1].into(), dir);
            let listeners = site.member.listeners(has_controllers).iter();
            site.endpoints
                .extend(listeners.map(|kind| Endpoint::direct(*kind, site.host, usual_port(*kind))));
            site
        };
        Self { cluster_id: random_id(), sites: members.into_iter().map(site).collect() }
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
