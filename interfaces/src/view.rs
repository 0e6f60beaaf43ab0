//! The present state of a run, folded from its history.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use highwater_history::{
    Acks, ClientId, Coordinated, Entry, Epoch, Event, FaultId, FaultKind, LogName, NodeId, Offset, Outcome,
    Partition, PartitionState, Position, ProtocolStep, Source, Stalls, Stamp, Suspect, Value,
};

use crate::Topics;

/// A node that exits this often, with no fault and no recovery in between, will not stay up.
const HOPELESS_EXITS: u32 = 3;

#[derive(Debug, Default)]
pub struct View {
    pub topics: Topics,
    /// Those that exist, or have been ordered.
    pub partitions: BTreeMap<Partition, PartitionView>,
    /// Those that the workload's clients use: the first ones, and each added one once its leader has answered.
    pub in_use: Vec<Partition>,
    /// The number that the partition of each topic had which the run has deleted, by topic id.
    pub deleted_topics: BTreeMap<String, Partition>,
    /// The partitions of the coordinators' own topics, on targets that can show them.
    pub internal: BTreeMap<(Coordinated, Partition), PartitionState>,
    pub coordinators: BTreeMap<Coordinated, NodeId>,
    /// Those that are open.
    pub clients: BTreeMap<ClientId, ClientProgress>,
    /// When a client last crashed.
    pub last_crash: Stamp,
    /// When the writes that a step asked for were last done or refused.
    pub last_writes_tried: Stamp,
    pub faults: BTreeMap<FaultId, ActiveFault>,
    pub faults_changed_at: Stamp,
    /// When each broker last registered.
    pub registered: BTreeMap<NodeId, Stamp>,
    pub fenced: BTreeSet<NodeId>,
    /// When each node last lost its power or its disk.
    pub lost_records_at: BTreeMap<NodeId, Stamp>,
    /// The brokers of an external cluster that have stopped answering.
    pub unreachable: BTreeSet<NodeId>,
    /// The brokers that have joined or left since the run began, and whether each is there now.
    pub membership: BTreeMap<NodeId, bool>,
    /// When a partition's state or a setting last changed, or a broker stopped answering.
    pub last_change: Stamp,
    pub a_topic_was_deleted: bool,
    /// The nodes that run `--upgrade-to`'s release, or will at their next start.
    pub upgraded: BTreeSet<NodeId>,
    /// Features may have been raised, so no node can change its release any more.
    pub are_releases_fixed: bool,
    pub active_controller: Option<NodeId>,
    /// The controller's decisions are known up to here, on targets that can show it.
    pub controller_seen_until: Option<Stamp>,
    /// Where the controller's log ended when it last lost committed records.
    pub metadata_lost_from: Option<Offset>,
    /// The latest election, and whom it made leader.
    pub last_election: Option<(Stamp, NodeId)>,
    /// The latest protocol step of each kind, and the node that took it.
    pub last_steps: BTreeMap<ProtocolStep, (Stamp, NodeId)>,
    /// Acknowledgements so far, by acks setting and the broker that gave them.
    pub acknowledged: BTreeMap<(Acks, Option<NodeId>), u64>,
    pub sent: u64,
    pub consumed: u64,
    /// A coordinator has acknowledged the commit of a transaction, of a group's offsets or of shared records.
    pub has_committed: bool,
    /// When a transaction's commit was last acknowledged.
    pub last_transaction: Stamp,
    pub groups: BTreeMap<String, GroupProgress>,
    pub faults_applied: u64,
    pub kinds_applied: BTreeSet<FaultKind>,
    /// When a consumer was last given records, and by whom.
    pub last_served: Option<(Stamp, NodeId)>,
    /// Values are handed out in rising order, so any higher one is sent later.
    pub last_value: Option<Value>,
    pub last_recovered: Stamp,
    /// If a service is under test, how long it may take to get back to work.
    pub app_timeout: Option<Duration>,
    /// When that service was last seen at work.
    pub app_worked: Stamp,
    pub last_sent_at: Stamp,
    pub transactions_committed: u64,
    pub transactional_ids: BTreeMap<String, TxnIdProgress>,
    pub stalls: Stalls,
    /// How often each node has exited since the last fault or recovery.
    exits: BTreeMap<NodeId, u32>,
    in_flight: BTreeMap<Value, (ClientId, Partition)>,
    /// An operation can take effect after it has been healed.
    unconfirmed_operations: BTreeMap<FaultId, FaultKind>,
}

#[derive(Debug, Default)]
pub struct PartitionView {
    pub state: Option<PartitionState>,
    /// Some broker may still take its name for that of a deleted topic, so nobody is to ask about it.
    pub is_ambiguous: bool,
    /// Each replica's latest answer about its log end, with when it was asked.
    pub log_ends: BTreeMap<NodeId, (Stamp, Position)>,
    /// Likewise the high watermark, from each node that has answered as leader.
    pub high_watermarks: BTreeMap<NodeId, (Stamp, Position)>,
    pub lowest_high_watermark: Option<Offset>,
    /// By acks setting and the broker that gave the acknowledgement.
    pub highest_acknowledged: BTreeMap<(Acks, Option<NodeId>), Value>,
}

#[derive(Debug, Default)]
pub struct ClientProgress {
    /// None for a consumer.
    pub acks: Option<Acks>,
    /// It is a member of a group, writes in transactions or does only an extra, so it may rightly stand idle.
    pub takes_turns: bool,
    /// When its open transaction began, and whether a record of it has been acknowledged.
    pub transaction: Option<(Stamp, bool)>,
    /// The highest value that it has delivered or consumed on each partition that it has used.
    pub reached: BTreeMap<Partition, Option<Value>>,
    /// The offset after the last one that it consumed on each partition.
    pub positions: BTreeMap<Partition, Offset>,
    /// How many records it has been given.
    pub consumed: u64,
    pub reads_committed: bool,
    pub last_error: Option<String>,
    is_on_the_side: bool,
    group: Option<String>,
    transactional_id: Option<String>,
    /// Its latest transaction was to end in a commit.
    commits: bool,
    /// How many delivery reports it awaits.
    awaited: u64,
}

#[derive(Debug, Default)]
pub struct GroupProgress {
    pub commits: u64,
    /// The error of its latest commit.
    pub commit_error: Option<String>,
    /// The last that a member has reported, unless any has been given a record since.
    pub trouble: Option<String>,
}

#[derive(Debug, Default)]
pub struct TxnIdProgress {
    /// How many producers have started under it.
    pub starts: u64,
    /// Its latest producer has not.
    pub is_starting: bool,
    pub last_error: Option<String>,
}

#[derive(Debug)]
pub struct ActiveFault {
    pub kind: FaultKind,
    pub nodes: Vec<NodeId>,
    pub is_confirmed: bool,
}

impl PartitionView {
    pub fn leader(&self) -> Option<NodeId> {
        self.state.as_ref()?.leader
    }

    /// The present leader's high watermark, if it was asked for after `since`.
    pub fn high_watermark_since(&self, since: Stamp) -> Option<Offset> {
        let answer = self.high_watermarks.get(&self.leader()?)?;
        is_current(answer, since, self.state.as_ref()?.epoch).then_some(answer.1.offset)
    }

    /// Since `since` the leader has answered in its epoch, and so knows that it leads.
    pub fn leader_has_answered(&self, since: Stamp) -> bool {
        let Some(PartitionState { leader: Some(leader), epoch, .. }) = &self.state else { return false };
        // A new leader can withhold its high watermark for long, and not every target tells log ends.
        let answers = [self.log_ends.get(leader), self.high_watermarks.get(leader)];
        answers.into_iter().flatten().any(|answer| is_current(answer, since, *epoch))
    }

    /// The ISR is full, and since `since` every replica has answered in the current leader epoch.
    pub fn is_recovered(&self, since: Stamp) -> bool {
        let Some(state) = &self.state else { return false };
        // A target that cannot show a follower's log end has no entry for it.
        let follows =
            |node| self.log_ends.get(node).is_none_or(|answer| is_current(answer, since, state.epoch));
        state.isr.len() == state.replicas.len()
            && state.replicas.iter().all(follows)
            && self.high_watermark_since(since).is_some()
    }
}

fn is_current((asked, position): &(Stamp, Position), since: Stamp, epoch: Epoch) -> bool {
    *asked > since && position.epoch.is_none_or(|answered| answered == epoch)
}

impl View {
    pub fn state(&self, partition: Partition) -> Option<&PartitionState> {
        self.partitions.get(&partition)?.state.as_ref()
    }

    pub fn partitions_in_use(&self) -> impl Iterator<Item = (Partition, &PartitionView)> {
        self.in_use.iter().filter_map(|partition| Some((*partition, self.partitions.get(partition)?)))
    }

    /// Those of these topics that are in use.
    pub fn in_use_of(&self, topics: &Topics) -> Vec<Partition> {
        self.in_use.iter().copied().filter(|partition| topics.contains(*partition)).collect()
    }

    /// Whether an answer that names this partition's topic is certainly about it.
    pub fn can_ask_about(&self, partition: Partition) -> bool {
        self.partitions.get(&partition).is_some_and(|known| known.state.is_some() && !known.is_ambiguous)
    }

    /// The leader of that internal topic, if the controller shows it and it has just one partition.
    pub fn sole_coordinator(&self, of: Coordinated) -> Option<Option<NodeId>> {
        self.internal
            .get(&(of, 0))
            .filter(|_| !self.internal.contains_key(&(of, 1)))
            .map(|state| state.leader)
    }

    pub fn coordinator(&self, of: Coordinated) -> Option<NodeId> {
        self.sole_coordinator(of).unwrap_or_else(|| self.coordinators.get(&of).copied())
    }

    /// Since `since`, the controller and every replica have shown a cluster with nothing left to repair.
    pub fn is_recovered(&self, since: Stamp) -> bool {
        self.fenced.is_empty()
            && self.controller_seen_until.is_none_or(|seen| seen > since)
            && !self.partitions.is_empty()
            && self.internal.values().all(|state| state.isr.len() == state.replicas.len())
            && self.partitions.values().all(|partition| partition.is_recovered(since))
    }

    /// No wait for a recovery can end: part of the cluster is proved to be stuck, or a node keeps exiting.
    pub fn cannot_recover(&self) -> bool {
        self.stalls.stuck().any(Suspect::is_of_cluster)
            || self.exits.values().any(|count| *count >= HOPELESS_EXITS)
    }

    /// The partitions of the run's topics and of the internal ones that are followed.
    pub fn logs(&self) -> impl Iterator<Item = (LogName, &PartitionState)> {
        let own = self.states().map(|state| (None, state));
        let internal = self.internal.iter().map(|((of, _), state)| (Some(*of), state));
        own.chain(internal).map(|(of, state)| (LogName { of, partition: state.partition }, state))
    }

    pub fn log(&self, LogName { of, partition }: LogName) -> Option<&PartitionState> {
        of.map_or_else(|| self.state(partition), |of| self.internal.get(&(of, partition)))
    }

    /// The producer and the partition of each record that has no delivery report yet.
    pub fn awaited(&self) -> impl Iterator<Item = (ClientId, Partition)> {
        self.in_flight.values().copied()
    }

    /// Whether this producer still awaits a delivery report.
    pub fn awaits_reports(&self, producer: ClientId) -> bool {
        self.clients.get(&producer).is_some_and(|client| client.awaited > 0)
    }

    /// Records that were sent and have no delivery report yet.
    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// Every steady client has got a record newer than `value` through on every partition that it works on.
    pub fn clients_passed(&self, value: Option<Value>) -> bool {
        // A worker that cannot join its group writes nothing, and that is not the cluster's failure to recover.
        let written =
            self.partitions_in_use().filter(|(_, known)| !known.highest_acknowledged.is_empty()).count();
        let (to_write, to_read) = if value.is_some() { (0, written) } else { (1, self.in_use.len()) };
        self.clients.values().filter(|client| !client.takes_turns).all(|client| {
            let fewest = if client.acks.is_some() { to_write } else { to_read };
            client.reached.len() >= fewest && client.reached.values().all(|reached| *reached > value)
        })
    }

    /// There are producers outside transactions, and each has got a record newer than `value` through.
    pub fn writers_passed(&self, value: Option<Value>) -> bool {
        let mut writers =
            self.clients.values().filter(|client| client.acks.is_some() && !client.takes_turns).peekable();
        writers.peek().is_some()
            && writers.all(|writer| writer.reached.values().any(|reached| *reached > value))
    }

    /// Whether this node is under a fault that is no operation.
    pub fn is_harmed(&self, node: NodeId) -> bool {
        self.faults.values().any(|fault| !fault.kind.is_operation() && fault.nodes.contains(&node))
    }

    /// A log's topic, and its index there.
    pub fn locate(&self, LogName { of, partition }: LogName) -> (String, i32) {
        if let Some(of) = of {
            return (of.topic().to_owned(), partition);
        }
        let (topic, index) = self.topics.locate(partition);
        (topic.to_string(), index)
    }

    /// Whether this broker holds a replica of one of the run's partitions.
    pub fn holds_replica(&self, node: NodeId) -> bool {
        self.states().any(|state| state.replicas.contains(&node))
    }

    pub fn states(&self) -> impl Iterator<Item = &PartitionState> {
        self.partitions.values().filter_map(|known| known.state.as_ref())
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.follow_topics(entry);
        self.follow_clients(entry);
        self.follow_cluster(entry);
        self.follow_nemesis(entry);
        self.stalls.push(entry);
    }

    fn follow_topics(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Subtopic(topic) => {
                self.topics.grow(&topic.name, topic.partitions);
                self.in_use = self.topics.partitions().collect();
            }
            Event::PartitionsOrdered { topic, first, count } => {
                let is_ambiguous = self.topics.count_of(topic) == 0;
                self.topics.grow(topic, *count);
                let ordered = || PartitionView { is_ambiguous, ..PartitionView::default() };
                self.partitions.extend((*first..).take(*count as usize).map(|it| (it, ordered())));
            }
            Event::TopicInUse { topic, .. } => {
                self.topics.only(topic).partitions().for_each(|it| self.partition(it).is_ambiguous = false);
            }
            Event::DeletionOrdered { topic, id } => {
                for partition in self.topics.only(topic).partitions() {
                    self.partitions.remove(&partition);
                    self.deleted_topics.entry(id.clone()).or_insert(partition);
                }
                self.topics.delete(topic);
            }
            Event::TopicDeleted { .. } => self.a_topic_was_deleted = true,
            _ => {}
        }
    }

    fn follow_clients(&mut self, entry: &Entry) {
        match &entry.event {
            // The group of the recreated topic loses its offsets, so nothing waits for it.
            Event::Consumer { client, group: Some(_), .. } | Event::OffsetCommitted { client, .. }
                if self.clients.get(client).is_some_and(|it| it.is_on_the_side) => {}
            Event::Producer { client, acks, .. } => {
                self.clients.entry(*client).or_default().acks = Some(*acks)
            }
            Event::SideClient { client } => {
                let client = self.clients.entry(*client).or_default();
                (client.takes_turns, client.is_on_the_side) = (true, true);
            }
            Event::TxnProducer { client, id, .. } => {
                let client = self.clients.entry(*client).or_default();
                (client.takes_turns, client.transactional_id) = (true, Some(id.clone()));
                self.transactional_ids.entry(id.clone()).or_default().is_starting = true;
            }
            Event::TxnReady { client } => {
                if let Some(id) = self.transactional_id_of(*client) {
                    *id = TxnIdProgress { starts: id.starts + 1, ..TxnIdProgress::default() };
                }
            }
            Event::Consumer { client, group, read_committed } => {
                let client = self.clients.entry(*client).or_default();
                client.reads_committed = *read_committed;
                client.takes_turns |= group.is_some();
                client.group.clone_from(group);
                group.iter().for_each(|group| _ = self.groups.entry(group.clone()).or_default());
            }
            Event::Closed { client, crashed } => {
                self.clients.remove(client);
                self.in_flight.retain(|_, (sender, _)| sender != client);
                if *crashed {
                    self.last_crash = entry.t;
                }
            }
            Event::TxnBegin { client, .. } => {
                let client = self.clients.entry(*client).or_default();
                (client.takes_turns, client.transaction) = (true, Some((entry.t, false)));
            }
            Event::TxnEnding { client, commit } => {
                let client = self.clients.entry(*client).or_default();
                (client.transaction, client.commits) = (None, *commit);
            }
            Event::TxnEnded { client, error: None }
                if self.clients.get(client).is_some_and(|it| it.commits) =>
            {
                (self.has_committed, self.last_transaction) = (true, entry.t);
                self.transactions_committed += 1;
            }
            Event::OffsetCommitted { client, error } | Event::ShareAcked { client, error } => {
                self.has_committed |= error.is_none();
                if let Some(group) = self.group_of(*client) {
                    group.commits += u64::from(error.is_none());
                    group.commit_error.clone_from(error);
                }
            }
            Event::ClientError { client, error } => {
                self.group_of(*client).into_iter().for_each(|group| group.trouble = Some(error.clone()));
                self.transactional_id_of(*client)
                    .into_iter()
                    .for_each(|id| id.last_error = Some(error.clone()));
                self.clients.entry(*client).and_modify(|client| client.last_error = Some(error.clone()));
            }
            Event::App { timeout_ms, .. } => self.app_timeout = timeout_ms.map(Duration::from_millis),
            Event::AppWorked | Event::AppConfirmed { .. } => self.app_worked = entry.t,
            Event::AppEnded { killed: true, .. } => self.last_crash = entry.t,
            Event::Send { client, partition, value, .. } => {
                let progress = self.clients.entry(*client).or_default();
                progress.reached.entry(*partition).or_default();
                progress.awaited += 1;
                self.sent += 1;
                (self.last_value, self.last_sent_at) = (Some(*value), entry.t);
                self.in_flight.insert(*value, (*client, *partition));
            }
            Event::Sent { value, outcome, broker, error, .. } => {
                self.delivered(*value, *outcome, *broker, error);
            }
            Event::Poll { client, partition, broker, records, .. } => {
                self.last_served = broker.map(|broker| (entry.t, broker));
                self.consumed += records.len() as u64;
                self.group_of(*client).into_iter().for_each(|group| group.trouble = None);
                let client = self.clients.entry(*client).or_default();
                client.consumed += records.len() as u64;
                if let Some(((offset, _), highest)) =
                    records.last().zip(records.iter().map(|(_, value)| *value).max())
                {
                    client.reach(*partition, highest);
                    client.positions.insert(*partition, offset + 1);
                }
            }
            _ => {}
        }
    }

    fn follow_cluster(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Coordinator { of, node } => drop(self.coordinators.insert(*of, *node)),
            Event::InternalState { of, state } if state.source == Source::Controller => {
                drop(self.internal.insert((*of, state.partition), state.clone()))
            }
            Event::LogEnds { node, asked, ends } => {
                for end in ends {
                    self.partition(end.partition).log_ends.insert(*node, (*asked, *end));
                }
            }
            Event::HighWatermarks { node, asked, marks } => {
                for mark in marks {
                    let is_first_answer = self.partition(mark.partition).high_watermarks.is_empty();
                    if is_first_answer && self.is_added(mark.partition) {
                        self.in_use.push(mark.partition);
                    }
                    let known = self.partition(mark.partition);
                    known.high_watermarks.insert(*node, (*asked, *mark));
                    known.lowest_high_watermark =
                        Some(known.lowest_high_watermark.unwrap_or(Offset::MAX).min(mark.offset));
                }
            }
            Event::PartitionState(state) if self.deleted_topics.values().any(|it| *it == state.partition) => {
            }
            Event::PartitionState(state) => {
                self.last_change = entry.t;
                let known = self.partition(state.partition);
                known.log_ends.retain(|node, _| state.replicas.contains(node));
                let before = known.state.replace(state.clone());
                if let (Some(before), Some(leader)) = (before, state.leader)
                    && before.leader != Some(leader)
                {
                    self.last_election = Some((entry.t, leader));
                }
            }
            Event::Registered { node } if self.membership.get(node) != Some(&false) => {
                self.registered.insert(*node, entry.t);
                self.fenced.insert(*node);
            }
            Event::Fenced { node, fenced: true } if self.membership.get(node) != Some(&false) => {
                self.fenced.insert(*node);
            }
            Event::Fenced { node, fenced: false } => drop(self.fenced.remove(node)),
            Event::Settings { since: 1.., .. } => self.last_change = entry.t,
            Event::BrokerJoined { node } => drop(self.membership.insert(*node, true)),
            Event::BrokerLeft { node } => {
                self.membership.insert(*node, false);
                self.unreachable.remove(node);
                self.fenced.remove(node);
                self.lost_records_at.remove(node);
            }
            Event::Unreachable { node, .. } => {
                self.unreachable.insert(*node);
                self.last_change = entry.t;
            }
            Event::Reachable { node } => drop(self.unreachable.remove(node)),
            Event::Release { node, back: false, .. } => drop(self.upgraded.insert(*node)),
            Event::Release { node, back: true, .. } => drop(self.upgraded.remove(node)),
            Event::FeaturesOrdered { .. } => self.are_releases_fixed = true,
            Event::ActiveController { node } => self.active_controller = Some(*node),
            Event::ControllerCurrent { asked } => self.controller_seen_until = Some(*asked),
            Event::MetadataLost { log_end, .. } => self.metadata_lost_from = Some(*log_end),
            Event::ControllerUnreadable => {
                self.controller_seen_until = None;
                self.registered.clear();
                self.internal.clear();
                self.fenced.clear();
            }
            Event::Protocol { node, step, .. } => drop(self.last_steps.insert(*step, (entry.t, *node))),
            _ => {}
        }
    }

    fn follow_nemesis(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Recovered => {
                self.last_recovered = entry.t;
                self.exits.clear();
            }
            Event::Exited { node, .. } => *self.exits.entry(*node).or_default() += 1,
            Event::Fault { id, kind, nodes, .. } => {
                self.faults_changed_at = entry.t;
                if matches!(kind, FaultKind::PowerLoss | FaultKind::DiskLoss) {
                    self.lost_records_at.extend(nodes.iter().map(|node| (*node, entry.t)));
                }
                self.unconfirmed_operations.extend(kind.is_operation().then_some((*id, *kind)));
                self.faults
                    .insert(*id, ActiveFault { kind: *kind, nodes: nodes.clone(), is_confirmed: false });
            }
            Event::FaultEffect { id, .. } => {
                self.faults_applied += 1;
                self.kinds_applied.extend(self.unconfirmed_operations.remove(id));
                if let Some(fault) = self.faults.get_mut(id) {
                    fault.is_confirmed = true;
                    self.kinds_applied.insert(fault.kind);
                }
            }
            Event::WritesTried { .. } => self.last_writes_tried = entry.t,
            Event::Healed { id } => {
                self.faults.remove(id);
                self.faults_changed_at = entry.t;
                self.exits.clear();
            }
            _ => {}
        }
    }

    /// Partitions are added only to the first topic.
    fn is_added(&self, partition: Partition) -> bool {
        !self.in_use.contains(&partition)
            && !self.in_use.is_empty()
            && self.topics.first_only().contains(partition)
    }

    fn group_of(&mut self, client: ClientId) -> Option<&mut GroupProgress> {
        self.groups.get_mut(self.clients.get(&client)?.group.as_ref()?)
    }

    fn transactional_id_of(&mut self, client: ClientId) -> Option<&mut TxnIdProgress> {
        self.transactional_ids.get_mut(self.clients.get(&client)?.transactional_id.as_ref()?)
    }

    fn partition(&mut self, partition: Partition) -> &mut PartitionView {
        self.partitions.entry(partition).or_default()
    }

    fn delivered(&mut self, value: Value, outcome: Outcome, broker: Option<NodeId>, error: &Option<String>) {
        let Some((client, partition)) = self.in_flight.remove(&value) else { return };
        let client = self.clients.entry(client).or_default();
        client.awaited -= 1;
        if error.is_some() {
            client.last_error.clone_from(error);
        } else {
            if let Some((_, has_written)) = &mut client.transaction {
                *has_written = true;
            }
            client.reach(partition, value);
        }
        if let (Outcome::Ok, Some(acks)) = (outcome, client.acks) {
            *self.acknowledged.entry((acks, broker)).or_default() += 1;
            let highest = self.partition(partition).highest_acknowledged.entry((acks, broker)).or_default();
            *highest = value.max(*highest);
        }
    }
}

impl ClientProgress {
    fn reach(&mut self, partition: Partition, value: Value) {
        let reached = self.reached.entry(partition).or_default();
        *reached = Some(value).max(*reached);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_waits_for_a_transactional_producer_that_has_no_input() {
        let mut view = View::default();
        for event in [
            Event::producer(0, Acks::All, false),
            Event::send(0, 0, 1),
            Event::Sent { value: 1, outcome: Outcome::Ok, offset: Some(0), broker: None, error: None },
            Event::producer(1, Acks::All, true),
            Event::TxnProducer { client: 1, id: "idle".to_owned(), timeout_ms: 1 },
        ] {
            view.apply(&Entry { t: 0, event });
        }
        assert!(view.writers_passed(None) && view.clients_passed(None));
    }
}
