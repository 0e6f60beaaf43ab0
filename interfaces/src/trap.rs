use futures::channel::oneshot;
use highwater_history::{ClientId, Interception, NodeId};
use highwater_wire::{ApiKey, Request};

const CLIENT_NAME: &str = "highwater-client-";

/// The `client.id` of one of a workload's clients. Traps catch nothing from other clients.
pub fn client_name(client: ClientId) -> String {
    format!("{CLIENT_NAME}{client}")
}

pub fn client_named(name: &str) -> Option<ClientId> {
    name.strip_prefix(CLIENT_NAME)?.parse().ok()
}

/// Which message to or from a broker to catch, and what to do with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trap {
    pub api: ApiKey,
    pub response: bool,
    pub action: Interception,
    /// For an EndTxn request: only a commit, or only an abort.
    pub commit: Option<bool>,
}

impl Trap {
    pub fn is_between_nodes(&self) -> bool {
        self.api == ApiKey::AlterPartition
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrapId(u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caught {
    pub node: NodeId,
    /// None for a message between that broker and the controller.
    pub client: Option<ClientId>,
}

/// A message on its way.
pub struct Passing<'a> {
    pub between: Caught,
    pub api: ApiKey,
    pub response: bool,
    /// Needed only for EndTxn.
    pub request: Option<&'a Request>,
}

/// The traps that are set. Relays and the simulated network both keep one of these.
#[derive(Default)]
pub struct Traps {
    set: Vec<(TrapId, Trap, Vec<NodeId>, oneshot::Sender<Caught>)>,
    holding: Vec<TrapId>,
    /// Those that hold a broker's retries too, which would otherwise overtake what is held.
    holding_retries: Vec<(TrapId, Trap, NodeId)>,
    made: u64,
}

impl Traps {
    pub fn set(&mut self, trap: Trap, nodes: Vec<NodeId>) -> (TrapId, oneshot::Receiver<Caught>) {
        let (id, (sender, caught)) = (TrapId(self.made), oneshot::channel());
        self.made += 1;
        self.set.push((id, trap, nodes, sender));
        (id, caught)
    }

    pub fn any_is_set(&self) -> bool {
        !self.set.is_empty() || !self.holding_retries.is_empty()
    }

    pub fn any_holds(&self) -> bool {
        !self.holding.is_empty()
    }

    /// Springs the first trap that this message fits.
    pub fn spring(&mut self, message: &Passing) -> Option<(TrapId, Interception)> {
        let is_alike = |trap: &Trap| (trap.api, trap.response) == (message.api, message.response);
        let mut holders = self.holding_retries.iter();
        if let Some((id, ..)) =
            holders.find(|(_, trap, node)| is_alike(trap) && *node == message.between.node)
        {
            return Some((*id, Interception::Hold));
        }
        let commit = match message.request {
            Some(Request::EndTxn(request)) => Some(request.committed),
            _ => None,
        };
        let place = self.set.iter().position(|(_, trap, nodes, _)| {
            is_alike(trap)
                && nodes.contains(&message.between.node)
                && (trap.commit.is_none() || trap.commit == commit)
        })?;
        let (id, trap, _, sender) = self.set.remove(place);
        // Whoever set it may have stopped waiting.
        let _ = sender.send(message.between);
        if trap.action == Interception::Hold {
            self.holding.push(id);
            self.holding_retries.extend(trap.is_between_nodes().then_some((id, trap, message.between.node)));
        }
        Some((id, trap.action))
    }

    pub fn holds(&self, id: TrapId) -> bool {
        self.holding.contains(&id)
    }

    pub fn release(&mut self, id: TrapId) {
        self.set.retain(|(other, ..)| *other != id);
        self.holding.retain(|other| *other != id);
        self.holding_retries.retain(|(other, ..)| *other != id);
    }
}
