//! Three brokers and a controller. Every message goes through the wire encoding and takes a millisecond.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use highwater_broker::{Action, ConnectionId, DiskOp, Inbound, Input, LinkId, Node, NodeConfig, Time};
use highwater_wire::{Request, Response, StrBytes};

use crate::disk::Disk;

pub const CONTROLLER: i32 = 9;
pub const BROKERS: [i32; 3] = [1, 2, 3];
pub const CLIENT: i32 = 0;
const STEP: Time = Duration::from_millis(1);

pub fn properties(id: i32, extra: &[(&str, &str)]) -> BTreeMap<String, String> {
    let (role, listeners) = match id {
        CONTROLLER => ("controller", "CONTROLLER://n9:1".to_owned()),
        _ => ("broker", format!("CLIENT://n{id}:1,REPLICATION://n{id}:2")),
    };
    let common = [
        ("node.id", &*id.to_string()),
        ("process.roles", role),
        ("listeners", &listeners),
        ("log.dirs", "data"),
        ("inter.broker.listener.name", "REPLICATION"),
        ("controller.listener.names", "CONTROLLER"),
        ("controller.quorum.voters", "9@n9:1"),
        ("broker.session.timeout.ms", "600"),
        ("broker.heartbeat.interval.ms", "100"),
        ("replica.lag.time.max.ms", "700"),
        ("replica.fetch.wait.max.ms", "100"),
        ("replica.fetch.backoff.ms", "50"),
    ];
    common.iter().chain(extra).map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[derive(Default)]
pub struct Machine {
    pub node: Option<Node>,
    pub disk: Disk,
    pub log: Vec<String>,
    pub exit: Option<Result<(), String>>,
    /// Its fsyncs do not complete.
    pub is_disk_stalled: bool,
    is_listening: bool,
    deadline: Option<Time>,
    boots: u64,
}

impl Machine {
    pub fn has_logged(&self, start: &str) -> bool {
        self.log.iter().any(|line| line.starts_with(start))
    }
}

struct Connection {
    from: i32,
    link: LinkId,
    to: i32,
}

/// An input on its way to one boot of a node.
pub struct Message {
    pub from: i32,
    pub to: i32,
    pub input: Input,
    boot: u64,
}

type Filter = Box<dyn Fn(&Message) -> bool>;

pub struct Cluster {
    pub now: Time,
    pub machines: BTreeMap<i32, Machine>,
    /// Nothing passes from the first node to the second until the cut is healed.
    pub cuts: BTreeSet<(i32, i32)>,
    /// Chooses further messages to hold back.
    pub hold: Option<Filter>,
    /// What the client's connections got; `None` if one was closed.
    pub answers: BTreeMap<ConnectionId, Vec<Option<Response>>>,
    settings: Vec<(&'static str, &'static str)>,
    in_flight: Vec<Message>,
    connections: BTreeMap<ConnectionId, Connection>,
    last_connection: u64,
}

impl Cluster {
    pub fn start(settings: &[(&'static str, &'static str)]) -> Self {
        let mut cluster = Self {
            now: Duration::from_secs(1_000_000),
            machines: BROKERS.into_iter().chain([CONTROLLER]).map(|id| (id, Machine::default())).collect(),
            cuts: BTreeSet::new(),
            hold: None,
            answers: BTreeMap::new(),
            settings: settings.to_vec(),
            in_flight: Vec::new(),
            connections: BTreeMap::new(),
            last_connection: 0,
        };
        BROKERS.into_iter().chain([CONTROLLER]).for_each(|id| cluster.boot(id));
        BROKERS.into_iter().for_each(|id| cluster.until_logged(id, "serving"));
        cluster
    }

    pub fn machine(&mut self, id: i32) -> &mut Machine {
        self.machines.get_mut(&id).expect("the node exists")
    }

    pub fn boot(&mut self, id: i32) {
        let (config, now) = (NodeConfig::from_properties(&properties(id, &self.settings)).unwrap(), self.now);
        let machine = self.machine(id);
        machine.boots += 1;
        (machine.log, machine.exit) = (Vec::new(), None);
        machine.node = Some(Node::boot(config, machine.disk.contents(), now, machine.boots));
        self.carry_out_actions(id);
    }

    pub fn kill(&mut self, id: i32) {
        let machine = self.machine(id);
        (machine.node, machine.is_listening) = (None, false);
        machine.disk.syncing.clear();
        let ended: Vec<_> = self
            .connections
            .iter()
            .filter(|(_, it)| it.from == id || it.to == id)
            .map(|(id, _)| *id)
            .collect();
        ended.into_iter().for_each(|connection| self.hang_up(connection));
    }

    pub fn cut_power(&mut self, id: i32) {
        self.kill(id);
        self.machine(id).disk.lose_power(|_| 0);
    }

    pub fn stop(&mut self, id: i32) {
        self.give(id, Input::Shutdown);
        self.until("the node exits", |cluster| cluster.machine(id).exit == Some(Ok(())));
    }

    pub fn cut(&mut self, id: i32, peers: &[i32]) {
        self.cuts.extend(peers.iter().flat_map(|peer| [(id, *peer), (*peer, id)]));
    }

    pub fn isolate(&mut self, id: i32) {
        self.cut(id, &[1, 2, 3, CONTROLLER].into_iter().filter(|peer| *peer != id).collect::<Vec<_>>());
    }

    pub fn run(&mut self, millis: u64) {
        (0..millis).for_each(|_| self.step());
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let limit = self.now + Duration::from_secs(20);
        while !holds(self) {
            assert!(self.now < limit, "gave up waiting until {what}");
            self.step();
        }
    }

    #[track_caller]
    pub fn until_logged(&mut self, id: i32, start: &str) {
        self.until(start, |cluster| cluster.machine(id).has_logged(start));
    }

    pub fn connect(&mut self, to: i32) -> ConnectionId {
        self.open(CLIENT, LinkId(0), to)
    }

    pub fn send_on(&mut self, connection: ConnectionId, listener: StrBytes, version: i16, request: &Request) {
        let Connection { from, to, .. } = self.connections[&connection];
        let (_, request) = Request::decode(request.encode(version, 0, "test").unwrap().slice(4..)).unwrap();
        self.post(
            from,
            to,
            Input::Request(Inbound {
                client_id: Default::default(),
                connection,
                listener,
                correlation_id: 0,
                version,
                request: Box::new(request),
            }),
        );
        if !self.machines[&to].is_listening {
            self.hang_up(connection);
        }
    }

    fn open(&mut self, from: i32, link: LinkId, to: i32) -> ConnectionId {
        self.last_connection += 1;
        self.connections.insert(ConnectionId(self.last_connection), Connection { from, link, to });
        ConnectionId(self.last_connection)
    }

    fn hang_up(&mut self, connection: ConnectionId) {
        let Some(Connection { from, link, to }) = self.connections.remove(&connection) else { return };
        self.post(from, to, Input::Closed(connection));
        match from {
            CLIENT => self.answers.entry(connection).or_default().push(None),
            _ => self.post(to, from, Input::LinkFailed(link)),
        }
    }

    fn post(&mut self, from: i32, to: i32, input: Input) {
        self.in_flight.push(Message { from, to, input, boot: self.machines[&to].boots });
    }

    fn step(&mut self) {
        self.now += STEP;
        let mut held = std::mem::take(&mut self.in_flight);
        let passes = |message: &mut Message| {
            let is_stalled =
                matches!(message.input, Input::Synced(_)) && self.machines[&message.to].is_disk_stalled;
            let is_held = self.hold.as_ref().is_some_and(|hold| hold(message));
            !is_stalled && !is_held && !self.cuts.contains(&(message.from, message.to))
        };
        let arriving: Vec<_> = held.extract_if(.., passes).collect();
        self.in_flight = held;
        for Message { to, input, boot, .. } in arriving {
            if self.machines[&to].boots == boot {
                self.give(to, input);
            }
        }
        for id in BROKERS.into_iter().chain([CONTROLLER]) {
            if self.machines[&id]
                .node
                .as_ref()
                .and_then(Node::next_deadline)
                .is_some_and(|due| due <= self.now)
            {
                self.give(id, Input::Tick);
            }
        }
    }

    fn give(&mut self, id: i32, input: Input) {
        let now = self.now;
        let Machine { node: Some(node), disk, .. } = self.machine(id) else { return };
        if let Input::Synced(sync) = input {
            disk.finish_sync(sync);
        }
        node.handle(now, input);
        self.carry_out_actions(id);
    }

    fn carry_out_actions(&mut self, id: i32) {
        let deadline = self.machine(id).node.as_ref().and_then(Node::next_deadline);
        assert!(deadline.is_none_or(|deadline| deadline > self.now), "node {id} would spin");
        self.machine(id).deadline = deadline;
        while let Some(action) = self.machine(id).node.as_mut().and_then(Node::poll_action) {
            match action {
                Action::Listen => self.machine(id).is_listening = true,
                Action::Respond { connection, version, response, .. } => {
                    self.respond(connection, version, &response)
                }
                Action::Close(connection) => self.hang_up(connection),
                Action::Send(out) => {
                    let connection =
                        self.find_link(id, out.link).unwrap_or_else(|| self.open(id, out.link, out.node));
                    self.send_on(connection, out.listener, out.version, &out.request);
                }
                Action::Disconnect(link) => {
                    self.find_link(id, link).into_iter().for_each(|it| self.hang_up(it))
                }
                Action::Disk(op) => {
                    if let DiskOp::Sync { id: sync, .. } = op {
                        self.post(id, id, Input::Synced(sync));
                    }
                    self.machine(id).disk.apply(op);
                }
                Action::Log(line) => self.machine(id).log.push(line),
                Action::Step(..) => {}
                Action::Exit(result) => {
                    self.machine(id).exit = Some(result);
                    self.kill(id);
                }
            }
        }
    }

    fn respond(&mut self, connection: ConnectionId, version: i16, response: &Response) {
        let frame =
            response.encode(version, 0).unwrap_or_else(|error| panic!("v{version} of {response:?}: {error}"));
        let (_, response) = Response::decode(frame.slice(4..), response.api_key(), version).unwrap();
        match self.connections.get(&connection) {
            Some(Connection { from: CLIENT, .. }) => {
                self.answers.entry(connection).or_default().push(Some(response))
            }
            Some(&Connection { from, link, to }) => {
                self.post(to, from, Input::Response { link, response: Box::new(response) })
            }
            None => {}
        }
    }

    fn find_link(&self, id: i32, link: LinkId) -> Option<ConnectionId> {
        self.connections.iter().find(|(_, it)| it.from == id && it.link == link).map(|(id, _)| *id)
    }
}
