//! What every part of the core shares: the time, the settings and the queue of actions to carry out.

use std::collections::VecDeque;

use bytes::Bytes;
use highwater_wire::{Response, Uuid};

use crate::bug::Bug;
use crate::{Action, ConnectionId, DiskOp, FilePath, Inbound, LinkId, NodeConfig, SyncId, Time};

pub(crate) const TEMPORARY_SUFFIX: &str = ".tmp";

/// Where to send a response.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Caller {
    pub connection: ConnectionId,
    pub correlation_id: i32,
    pub version: i16,
}

pub(crate) struct Context {
    pub now: Time,
    pub clock_shift_ms: i64,
    pub config: NodeConfig,
    actions: VecDeque<Action>,
    /// Connections with a request in progress, and the requests that wait behind it. Few, and short-lived.
    busy: Vec<(ConnectionId, VecDeque<Inbound>)>,
    /// Requests that are first in line on their connection.
    ready: VecDeque<Inbound>,
    /// Files whose new content is in a temporary file that is being synced.
    replacing: Vec<(SyncId, FilePath)>,
    last_id: u64,
    random: u64,
    exited: bool,
}

impl Context {
    pub fn new(config: NodeConfig, now: Time, seed: u64) -> Self {
        Self {
            now,
            clock_shift_ms: 0,
            random: seed ^ (config.id as u64).rotate_left(40),
            config,
            actions: VecDeque::new(),
            busy: Vec::new(),
            ready: VecDeque::new(),
            replacing: Vec::new(),
            last_id: 0,
            exited: false,
        }
    }

    /// The wall clock.
    pub fn now_ms(&self) -> i64 {
        (self.now.as_millis() as i64).saturating_add(self.clock_shift_ms)
    }

    pub fn after(&self, delay: Time) -> Time {
        self.now.saturating_add(delay)
    }

    /// For the timeouts in requests, which may be negative.
    pub fn after_ms(&self, delay: i32) -> Time {
        self.after(Time::from_millis(delay.max(0) as u64))
    }

    pub fn has_bug(&self, bug: Bug) -> bool {
        self.config.bug == Some(bug)
    }

    pub fn act(&mut self, action: Action) {
        if !self.exited {
            self.exited = matches!(action, Action::Exit(_));
            self.actions.push_back(action);
        }
    }

    /// Ends the process, which cannot go on.
    pub fn fail(&mut self, reason: impl Into<String>) {
        self.act(Action::Exit(Err(reason.into())));
    }

    pub fn has_exited(&self) -> bool {
        self.exited
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn log(&mut self, line: impl Into<String>) {
        self.act(Action::Log(line.into()));
    }

    pub fn new_link(&mut self) -> LinkId {
        self.last_id += 1;
        LinkId(self.last_id)
    }

    /// SplitMix64, which is the same on every platform and in every release.
    pub fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn random_uuid(&mut self) -> Uuid {
        Uuid::from_u64_pair(self.random(), self.random())
    }

    pub fn admit(&mut self, inbound: Inbound) {
        if let Some(index) = self.busy_index(inbound.connection) {
            self.busy[index].1.push_back(inbound);
        } else {
            self.busy.push((inbound.connection, VecDeque::new()));
            self.ready.push_back(inbound);
        }
    }

    pub fn next_request(&mut self) -> Option<Inbound> {
        self.ready.pop_front()
    }

    pub fn respond(&mut self, caller: Caller, response: impl Into<Response>) {
        let Caller { connection, correlation_id, version } = caller;
        if self.finish(caller) {
            self.act(Action::Respond {
                connection,
                correlation_id,
                version,
                response: Box::new(response.into()),
            });
        }
    }

    /// Ends a request and lets the connection's next one in. False if the connection has closed.
    pub fn finish(&mut self, caller: Caller) -> bool {
        let Some(index) = self.busy_index(caller.connection) else { return false };
        match self.busy[index].1.pop_front() {
            Some(next) => self.ready.push_back(next),
            None => drop(self.busy.swap_remove(index)),
        }
        true
    }

    pub fn close(&mut self, connection: ConnectionId, reason: String) {
        self.forget(connection);
        self.log(format!("closed a connection: {reason}"));
        self.act(Action::Close(connection));
    }

    pub fn forget(&mut self, connection: ConnectionId) {
        self.busy.retain(|(busy, _)| *busy != connection);
    }

    fn busy_index(&self, connection: ConnectionId) -> Option<usize> {
        self.busy.iter().position(|(busy, _)| *busy == connection)
    }

    pub fn disk(&mut self, op: DiskOp) {
        self.act(Action::Disk(op));
    }

    pub fn sync(&mut self, path: FilePath) -> SyncId {
        self.last_id += 1;
        let id = SyncId(self.last_id);
        self.disk(DiskOp::Sync { path, id });
        id
    }

    /// Replaces a file as Kafka writes a checkpoint: temporary file, fsync, rename.
    pub fn replace_file(&mut self, path: FilePath, data: Bytes) -> SyncId {
        self.replacing.retain(|(_, other)| *other != path);
        self.disk(DiskOp::Write { path: temporary(&path), data });
        let id = self.sync(temporary(&path));
        self.replacing.push((id, path));
        id
    }

    /// Removes a file that was written once by `replace_file`, whether or not that has finished.
    pub fn remove_file(&mut self, path: FilePath) {
        let pending = self.replacing.iter().position(|(_, other)| *other == path);
        let path = pending.map_or(path, |index| temporary(&self.replacing.remove(index).1));
        self.disk(DiskOp::Remove { path });
    }

    pub fn is_replacing_files(&self) -> bool {
        !self.replacing.is_empty()
    }

    pub fn on_synced(&mut self, id: SyncId) {
        if let Some(index) = self.replacing.iter().position(|(pending, _)| *pending == id) {
            let (_, to) = self.replacing.remove(index);
            self.disk(DiskOp::Rename { from: temporary(&to), to });
        }
    }
}

pub(crate) fn temporary(path: &str) -> FilePath {
    [path, TEMPORARY_SUFFIX].concat().into()
}
