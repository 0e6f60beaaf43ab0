use futures::channel::oneshot;
use highwater_history::{ClientId, Interception, NodeId};
use highwater_wire::{ApiKey, Request};

const CLIENT_NAME: &str = "highwater-client-";

/// The `client.id` of one of a workload's clients. Other clients are never intercepted.
pub fn client_name(client: ClientId) -> String {
    format!("{CLIENT_NAME}{client}")
}

pub fn client_named(name: &str) -> Option<ClientId> {
    name.strip_prefix(CLIENT_NAME)?.parse().ok()
}

/// Which message to or from a broker to catch, and what to do with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InterceptRule {
    pub api: ApiKey,
    pub response: bool,
    pub action: Interception,
    /// For an EndTxn request: only a commit, or only an abort.
    pub commit: Option<bool>,
}

impl InterceptRule {
    pub fn is_between_nodes(&self) -> bool {
        self.api == ApiKey::AlterPartition
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InterceptId(u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Intercepted {
    pub node: NodeId,
    /// None for a message between that broker and the controller.
    pub client: Option<ClientId>,
}

/// A message on its way.
pub struct InTransit<'a> {
    pub between: Intercepted,
    pub api: ApiKey,
    pub response: bool,
    /// Needed only for EndTxn.
    pub request: Option<&'a Request>,
}

/// The rules in force. Relays and the simulated network both keep one of these.
#[derive(Default)]
pub struct InterceptRules {
    set: Vec<(InterceptId, InterceptRule, Vec<NodeId>, oneshot::Sender<Intercepted>)>,
    holding: Vec<InterceptId>,
    /// Those that hold a broker's retries too, which would otherwise overtake what is held.
    holding_retries: Vec<(InterceptId, InterceptRule, NodeId)>,
    made: u64,
}

impl InterceptRules {
    pub fn set(
        &mut self,
        rule: InterceptRule,
        nodes: Vec<NodeId>,
    ) -> (InterceptId, oneshot::Receiver<Intercepted>) {
        let (id, (sender, caught)) = (InterceptId(self.made), oneshot::channel());
        self.made += 1;
        self.set.push((id, rule, nodes, sender));
        (id, caught)
    }

    pub fn any_is_set(&self) -> bool {
        !self.set.is_empty() || !self.holding_retries.is_empty()
    }

    pub fn any_holds(&self) -> bool {
        !self.holding.is_empty()
    }

    /// Uses up the first rule that matches this message.
    pub fn match_message(&mut self, message: &InTransit) -> Option<(InterceptId, Interception)> {
        let is_alike = |rule: &InterceptRule| (rule.api, rule.response) == (message.api, message.response);
        let mut holders = self.holding_retries.iter();
        if let Some((id, ..)) =
            holders.find(|(_, rule, node)| is_alike(rule) && *node == message.between.node)
        {
            return Some((*id, Interception::Hold));
        }
        let commit = match message.request {
            Some(Request::EndTxn(request)) => Some(request.committed),
            _ => None,
        };
        let place = self.set.iter().position(|(_, rule, nodes, _)| {
            is_alike(rule)
                && nodes.contains(&message.between.node)
                && (rule.commit.is_none() || rule.commit == commit)
        })?;
        let (id, rule, _, sender) = self.set.remove(place);
        // Whoever set it may have stopped waiting.
        let _ = sender.send(message.between);
        if rule.action == Interception::Hold {
            self.holding.push(id);
            self.holding_retries.extend(rule.is_between_nodes().then_some((id, rule, message.between.node)));
        }
        Some((id, rule.action))
    }

    pub fn holds(&self, id: InterceptId) -> bool {
        self.holding.contains(&id)
    }

    pub fn release(&mut self, id: InterceptId) {
        self.set.retain(|(other, ..)| *other != id);
        self.holding.retain(|other| *other != id);
        self.holding_retries.retain(|(other, ..)| *other != id);
    }
}
