//! A controller and two brokers, as cores on a virtual clock. A message takes a millisecond.

use std::collections::BTreeMap;

use bytes::Bytes;
use highwater_broker::{Action, ConnectionId, DiskOp, Files, Inbound, Input, LinkId, Node, NodeConfig, Time};
use highwater_wire::{Request, Response, StrBytes};

use crate::requests;

pub const CONTROLLER: i32 = 0;
pub const NODES: [i32; 3] = [CONTROLLER, 1, 2];
pub const START: Time = Time::from_secs(1_000_000);
pub const METADATA_SEGMENT: &str = "__cluster_metadata-0/00000000000000000000.log";
/// Some hundred partitions. Each further one is as legitimate, and only makes every step slower.
const MAX_METADATA_BYTES: usize = 16 << 10;

pub struct Cluster {
    pub disks: [Files; 3],
    /// What clients were told, oldest first.
    pub answers: Vec<Response>,
    nodes: [Option<Node>; 3],
    now: Time,
    in_flight: Vec<(i32, Input)>,
    /// The node and link behind each connection; none for a client's.
    callers: Vec<Option<(i32, LinkId)>>,
    links: BTreeMap<(i32, LinkId), (i32, ConnectionId)>,
}

impl Cluster {
    /// With [`requests::create_topic`] carried out.
    pub fn with_topic() -> Self {
        let mut cluster = Self::boot(Default::default(), 0);
        cluster.call(CONTROLLER, 5, requests::create_topic("t").into());
        cluster.run(50);
        cluster
    }

    /// `boot` tells this start from earlier ones on the same disks.
    pub fn boot(disks: [Files; 3], boot: u64) -> Self {
        let now = START + Time::from_secs(boot);
        let nodes = NODES
            .map(|id| Some(Node::boot(config(id), disks[id as usize].clone(), now, boot * 3 + id as u64)));
        let (answers, in_flight, callers, links) = Default::default();
        let mut cluster = Self { disks, answers, nodes, now, in_flight, callers, links };
        NODES.into_iter().for_each(|id| cluster.carry_out_actions(id));
        cluster.run(if boot == 0 { 150 } else { 1000 });
        cluster
    }

    pub fn call(&mut self, node: i32, version: i16, request: Request) {
        let connection = self.connect(None);
        let listener = if node == CONTROLLER { "CONTROLLER" } else { "PLAIN" };
        self.post(node, connection, listener.into(), version, Box::new(request));
    }

    pub fn run(&mut self, millis: u64) {
        let end = self.now + Time::from_millis(millis);
        while self.now < end && self.disks[0].get(METADATA_SEGMENT).map_or(0, Bytes::len) < MAX_METADATA_BYTES
        {
            let idle_until = self.nodes.iter().flatten().filter_map(Node::next_deadline).fold(end, Time::min);
            self.now = if self.in_flight.is_empty() { idle_until } else { self.now + Time::from_millis(1) };
            for (id, input) in std::mem::take(&mut self.in_flight) {
                self.give(id, input);
            }
            for id in NODES {
                if self.deadline(id).is_some_and(|due| due <= self.now) {
                    self.give(id, Input::Tick);
                }
            }
        }
    }

    fn deadline(&self, id: i32) -> Option<Time> {
        self.nodes[id as usize].as_ref()?.next_deadline()
    }

    fn connect(&mut self, caller: Option<(i32, LinkId)>) -> ConnectionId {
        self.callers.push(caller);
        ConnectionId(self.callers.len() as u64 - 1)
    }

    fn post(
        &mut self,
        to: i32,
        connection: ConnectionId,
        listener: StrBytes,
        version: i16,
        request: Box<Request>,
    ) {
        self.in_flight.push((
            to,
            Input::Request(Inbound {
                connection,
                listener,
                correlation_id: 0,
                client_id: Default::default(),
                version,
                request,
            }),
        ));
    }

    fn give(&mut self, id: i32, input: Input) {
        let Some(Some(node)) = self.nodes.get_mut(id as usize) else { return };
        node.handle(self.now, input);
        assert!(self.deadline(id).is_none_or(|due| due > self.now), "node {id} would spin");
        self.carry_out_actions(id);
    }

    fn carry_out_actions(&mut self, id: i32) {
        while let Some(action) = self.nodes[id as usize].as_mut().and_then(Node::poll_action) {
            match action {
                Action::Respond { connection, version, response, .. } => {
                    match self.callers[connection.0 as usize] {
                        Some((node, link)) => self.in_flight.push((node, Input::Response { link, response })),
                        // The shell closes the connection if an answer does not fit its version.
                        None => self.answers.extend(response.encode(version, 0).is_ok().then_some(*response)),
                    }
                }
                Action::Close(connection) => {
                    let caller = self.callers[connection.0 as usize];
                    self.in_flight.extend(caller.map(|(node, link)| (node, Input::LinkFailed(link))));
                }
                Action::Send(out) => {
                    let known = self.links.get(&(id, out.link)).map(|(_, connection)| *connection);
                    let connection = known.unwrap_or_else(|| self.connect(Some((id, out.link))));
                    self.links.insert((id, out.link), (out.node, connection));
                    self.post(out.node, connection, out.listener, out.version, out.request);
                }
                Action::Disconnect(link) => {
                    let peer = self.links.remove(&(id, link));
                    self.in_flight.extend(peer.map(|(node, connection)| (node, Input::Closed(connection))));
                }
                Action::Disk(op) => self.apply(id, op),
                Action::Exit(_) => self.nodes[id as usize] = None,
                Action::Listen | Action::Log(_) | Action::Step(..) => {}
            }
        }
    }

    fn apply(&mut self, node: i32, op: DiskOp) {
        let files = &mut self.disks[node as usize];
        match op {
            DiskOp::Append { path, data } => {
                let file = files.entry(path.to_string()).or_default();
                *file = [&file[..], &data].concat().into();
            }
            DiskOp::Write { path, data } => drop(files.insert(path.to_string(), data)),
            DiskOp::Truncate { path, length } => {
                files.get_mut(&*path).expect("it exists").truncate(length as usize)
            }
            DiskOp::Rename { from, to } => {
                let data = files.remove(&*from).expect("it exists");
                files.insert(to.to_string(), data);
            }
            DiskOp::Remove { path } => drop(files.remove(&*path)),
            DiskOp::Sync { id, .. } => self.in_flight.push((node, Input::Synced(id))),
        }
    }
}

/// The addresses are never dialled.
fn config(id: i32) -> NodeConfig {
    let (role, listener) = if id == CONTROLLER { ("controller", "CONTROLLER") } else { ("broker", "PLAIN") };
    let properties = [
        ("node.id", &*id.to_string()),
        ("process.roles", role),
        ("listeners", &format!("{listener}://n{id}:1")),
        ("log.dirs", "data"),
        ("inter.broker.listener.name", "PLAIN"),
        ("controller.listener.names", "CONTROLLER"),
        ("controller.quorum.voters", "0@n0:1"),
        ("broker.session.timeout.ms", "600"),
        ("broker.heartbeat.interval.ms", "400"),
        ("group.initial.rebalance.delay.ms", "0"),
        ("offsets.topic.num.partitions", "1"),
        ("offsets.topic.replication.factor", "2"),
        ("transaction.state.log.num.partitions", "1"),
        ("transaction.state.log.replication.factor", "2"),
        ("replica.fetch.backoff.ms", "20"),
        ("replica.lag.time.max.ms", "1000"),
    ];
    NodeConfig::from_properties(&properties.map(|(key, value)| (key.to_owned(), value.to_owned())).into())
        .unwrap()
}
