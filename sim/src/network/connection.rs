//! One TCP connection: two ends, and the packets on their way between them.

use std::collections::VecDeque;

use highwater_broker::LinkId;
use highwater_history::{ClientId, NodeId};
use highwater_interfaces::{Block, InterceptId, Listener, Party};
use highwater_wire::{Request, Response};

use crate::clients::ClientIndex;
use crate::timeline::Nanos;

pub enum Packet {
    Open,
    Accept,
    Request {
        correlation_id: i32,
        version: i16,
        request: Box<Request>,
    },
    Response {
        correlation_id: i32,
        response: Box<Response>,
    },
    /// With the reason that the receiver sees.
    Close(&'static str),
}

#[derive(Clone, Copy)]
pub enum Opener {
    Link(NodeId, LinkId),
    Call,
    Client(ClientIndex),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Opener,
    Server,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Opener, Self::Server];

    pub fn other(self) -> Self {
        match self {
            Self::Opener => Self::Server,
            Self::Server => Self::Opener,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Unopened,
    Open,
    Closed,
    /// Its machine lost power, so the other end has not been told.
    Vanished,
}

#[derive(Default)]
pub(super) struct End {
    pub state: State,
    /// What this end has sent and the other has not received, oldest first.
    pub sent: VecDeque<Packet>,
    /// How many of those a block has stopped. Each of the others has an entry in the timeline.
    pub held: usize,
    /// The intercept rule that holds the oldest of them.
    pub rule: Option<InterceptId>,
    /// No packet from this end arrives before this time.
    pub clear_at: Nanos,
}

impl End {
    pub fn lose_packets(&mut self) {
        self.sent.clear();
        (self.held, self.rule) = (0, None);
    }
}

pub(super) struct Connection {
    pub opener: Opener,
    pub server: NodeId,
    pub listener: Listener,
    /// The workload's client that opened it.
    pub client: Option<ClientId>,
    /// Requests that wait for the handshake. None once it is over.
    pub backlog: Option<Vec<Packet>>,
    ends: [End; 2],
}

impl Connection {
    pub fn new(opener: Opener, server: NodeId, listener: Listener) -> Self {
        let ends = [End { state: State::Open, ..End::default() }, End::default()];
        Self { opener, server, listener, client: None, backlog: Some(Vec::new()), ends }
    }

    pub fn end(&mut self, side: Side) -> &mut End {
        &mut self.ends[side as usize]
    }

    pub fn is_open(&self, side: Side) -> bool {
        self.ends[side as usize].state == State::Open
    }

    /// Nobody is left to receive anything.
    pub fn is_over(&self) -> bool {
        !self.is_open(Side::Opener) && !self.is_open(Side::Server)
    }

    pub fn party(&self, side: Side) -> Party {
        match (side, self.opener) {
            (Side::Server, _) => Party::Node(self.server),
            (Side::Opener, Opener::Link(node, _)) => Party::Node(node),
            (Side::Opener, Opener::Call | Opener::Client(_)) => Party::Clients,
        }
    }

    /// The block that would stop what `from` sends.
    pub fn route(&self, from: Side) -> Block {
        Block { from: self.party(from), to: self.party(from.other()), listener: self.listener }
    }
}
