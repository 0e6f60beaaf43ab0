//! What goes into the core and what comes out of it. Messages are boxed: they are large, and each is passed on many times.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use highwater_wire::{Request, Response, StrBytes};

use crate::Address;

/// Time since the Unix epoch, on the clock that gives records their timestamps. It never goes back.
pub type Time = Duration;

/// A path under `log.dirs`, with `/` between its parts. Folders exist as their files need them.
pub type FilePath = Arc<str>;

/// Every file under `log.dirs`, by path.
pub type Files = BTreeMap<String, Bytes>;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: StrBytes,
    pub partition: i32,
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// A moment in the replication protocol at which a fault can be aimed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    IsrProposed,
    Truncated,
}

/// A connection that someone opened to this node. The caller of the core picks the id and never reuses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// A connection that this node opens. The core picks the id; one boot never reuses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// One fsync. One boot never reuses an id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SyncId(pub u64);

#[derive(Debug, Clone)]
pub enum Input {
    /// Nothing happened except that time passed. Give it at [`Node::next_deadline`](crate::Node::next_deadline).
    Tick,
    Request(Inbound),
    /// The other side closed a connection. Its waiting requests are dropped and it gets no more responses.
    Closed(ConnectionId),
    /// The answer to the [`Action::Send`] in flight on this link. A link that the core has dropped is ignored.
    Response {
        link: LinkId,
        response: Box<Response>,
    },
    /// The link could not be opened, or it broke. Silence needs no report: the core has its own timeouts.
    LinkFailed(LinkId),
    Synced(SyncId),
    /// The wall clock now stands this many milliseconds from [`Time`]. Timeouts do not notice.
    ClockShifted(i64),
    /// Begin a clean shutdown, which ends with [`Action::Exit`].
    Shutdown,
}

/// A request to this node. As in Kafka, those of one connection are handled one at a time, in order.
#[derive(Debug, Clone)]
pub struct Inbound {
    pub connection: ConnectionId,
    /// The name of the listener that took the connection.
    pub listener: StrBytes,
    pub client_id: StrBytes,
    pub correlation_id: i32,
    pub version: i16,
    pub request: Box<Request>,
}

/// A request from this node. A link has at most one in flight; its first use opens the connection.
#[derive(Debug, Clone)]
pub struct Outbound {
    pub link: LinkId,
    /// The id of the node that should be at `address`.
    pub node: i32,
    /// The name of that node's listener.
    pub listener: StrBytes,
    pub address: Address,
    pub client_id: StrBytes,
    pub version: i16,
    pub request: Box<Request>,
}

/// Carry these out in order: an append must have reached the file before a later response leaves.
#[derive(Debug, Clone)]
pub enum Action {
    /// Start to accept connections. Until then they are refused, as by a Kafka that is still starting.
    Listen,
    /// Every request gets one of these or a `Close`, except a Produce with acks=0.
    Respond {
        connection: ConnectionId,
        correlation_id: i32,
        version: i16,
        response: Box<Response>,
    },
    Close(ConnectionId),
    Send(Outbound),
    Disconnect(LinkId),
    Disk(DiskOp),
    /// A line for the node's log.
    Log(String),
    /// A replica has just taken this step. Only a simulator has a use for it.
    Step(TopicPartition, Step),
    /// The process ends: after a clean shutdown, or with the reason why it cannot go on.
    Exit(Result<(), String>),
}

/// Each takes effect at once, in the page cache. Only `Sync` takes time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DiskOp {
    /// Creates the file if need be.
    Append {
        path: FilePath,
        data: Bytes,
    },
    /// Creates or replaces a temporary file, which a `Sync` and a `Rename` follow.
    Write {
        path: FilePath,
        data: Bytes,
    },
    Truncate {
        path: FilePath,
        length: u64,
    },
    /// Replaces `to` if it exists.
    Rename {
        from: FilePath,
        to: FilePath,
    },
    Remove {
        path: FilePath,
    },
    /// Make durable what the file holds now, then give [`Input::Synced`], in any order and even if the file
    /// was removed meanwhile. Other operations go on while it runs.
    Sync {
        path: FilePath,
        id: SyncId,
    },
}
