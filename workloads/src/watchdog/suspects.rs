//! What ought to advance now, going by the history alone.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Coordinated, Extra, FaultKind, NodeId, PartitionState, Replication, Suspect};
use highwater_interfaces::View;

use super::Watchdog;
use crate::extras::large_metadata_group;

/// Numbers that change whenever a suspect advances.
pub type Progress = (i64, i64);
type Suspects = BTreeMap<Suspect, Progress>;

impl Watchdog<'_> {
    /// With every fault healed, that is everything. With brokers down and no other fault, it is their partitions'
    /// leaders. Under any other fault nothing has to advance.
    pub(super) fn suspects(&self) -> Suspects {
        let view = self.world.journal.view();
        if let Some(node) = self.world.orders.get().shutdown {
            return [(Suspect::Shutdown { node }, (0, 0))].into();
        }
        let mut suspects = Suspects::new();
        if let Some(dead) = self.dead_brokers(&view) {
            for (log, state) in view.logs().filter(|(_, state)| self.is_due_a_leader(&view, state, &dead)) {
                // The history shows why such a one has no leader, and the nemesis orders an election.
                if log.of.is_none() && state.is_stranded() && !self.world.cluster.target().external {
                    continue;
                }
                suspects.insert(Suspect::Leader { log }, (state.epoch.into(), 0));
            }
            if view.faults.is_empty() {
                suspects.extend(view.fenced.iter().map(|&node| (Suspect::Broker { node }, (0, 0))));
                self.add_replicas(&view, &mut suspects);
            }
        }
        if view.faults.is_empty() && self.plan.app.is_none() {
            self.add_coordinated(&view, &mut suspects);
            self.add_clients(&view, &mut suspects);
        }
        suspects
    }

    /// Otherwise the state of the cluster may explain why a coordinator or a client waits.
    pub(super) fn is_cluster_whole(&self) -> bool {
        let view = self.world.journal.view();
        let is_whole = |state: &PartitionState| {
            state.leader.is_some() && (!self.has_isr() || state.isr.len() == state.replicas.len())
        };
        let mut replicas = Suspects::new();
        self.add_replicas(&view, &mut replicas);
        view.fenced.is_empty()
            && view.unreachable.is_empty()
            && replicas.is_empty()
            && view.logs().all(|(_, state)| is_whole(state))
    }

    /// None if some fault does more than take brokers down.
    fn dead_brokers(&self, view: &View) -> Option<BTreeSet<NodeId>> {
        let only_halt = view
            .faults
            .values()
            .all(|it| it.is_confirmed && it.kind.halts_node() && it.kind != FaultKind::DiskFull);
        let dead = BTreeSet::from_iter(view.faults.values().flat_map(|fault| &fault.nodes).copied());
        let spares_controllers =
            self.world.cluster.target().controllers.iter().all(|node| !dead.contains(node));
        (only_halt && spares_controllers && view.unreachable.is_subset(&dead)).then_some(dead)
    }

    fn is_due_a_leader(&self, view: &View, state: &PartitionState, dead: &BTreeSet<NodeId>) -> bool {
        if state.leader.is_some_and(|leader| !dead.contains(&leader)) {
            return false;
        }
        let is_alive = |node: &&NodeId| !dead.contains(node) && !view.fenced.contains(node);
        let alive = state.replicas.iter().filter(is_alive).count();
        if !self.has_isr() {
            return alive * 2 > state.replicas.len();
        }
        alive == state.replicas.len() || state.isr.iter().chain(&state.elr).any(|node| is_alive(&node))
    }

    fn add_replicas(&self, view: &View, suspects: &mut Suspects) {
        // Without its log end, a follower that is catching up could not be told from one that is stuck.
        for (log, state) in view.logs().filter(|(_, state)| self.sees_log_ends && state.leader.is_some()) {
            let known = view.partitions.get(&log.partition).filter(|_| log.of.is_none());
            if known.is_some_and(|known| known.is_ambiguous) {
                continue;
            }
            let is_full = state.isr.len() == state.replicas.len();
            for &node in state.replicas.iter().filter(|node| !view.fenced.contains(node)) {
                let answer = known.and_then(|known| {
                    if state.leader == Some(node) { &known.high_watermarks } else { &known.log_ends }
                        .get(&node)
                });
                let has_answered = answer.is_some_and(|(asked, position)| {
                    *asked > view.faults_changed_at && position.epoch.is_none_or(|epoch| epoch == state.epoch)
                });
                if !state.isr.contains(&node) || (is_full && known.is_some() && !has_answered) {
                    let offset = answer.map_or(-1, |(_, position)| position.offset);
                    suspects.insert(Suspect::Replica { log, node }, (state.epoch.into(), offset));
                }
            }
        }
    }

    /// Only what has worked before is watched: what never did is more likely a matter of settings.
    fn add_coordinated(&self, view: &View, suspects: &mut Suspects) {
        let transactions = view.transactions_committed as i64;
        let commits = view.groups.values().map(|group| group.commits as i64).sum();
        for &of in self
            .plan
            .workload
            .coordinators()
            .iter()
            .filter(|of| view.has_committed && **of != Coordinated::Shares)
        {
            suspects.insert(Suspect::Coordinator { of }, (transactions, commits));
        }
        for &partition in view.in_use.iter().filter(|_| !view.transactional_ids.is_empty()) {
            let readers = view.clients.values().filter(|client| client.reads_committed);
            let furthest = readers.filter_map(|client| client.positions.get(&partition)).max();
            suspects.insert(Suspect::Transaction { partition }, (furthest.copied().unwrap_or(0), 0));
        }
        for (name, group) in view.groups.iter().filter(|(_, group)| group.commits > 0 || transactions > 0) {
            let progress = (transactions, group.commits as i64);
            suspects.insert(Suspect::GroupOffsets { group: name.clone() }, progress);
            suspects.insert(Suspect::Group { group: name.clone() }, progress);
        }
        if self.plan.has(Extra::LargeMetadata) && transactions > 0 {
            suspects
                .insert(Suspect::GroupOffsets { group: large_metadata_group(self.plan) }, (transactions, 0));
        }
        for (id, known) in view.transactional_ids.iter().filter(|(_, it)| it.is_starting && it.starts > 0) {
            suspects.insert(Suspect::TransactionalId { id: id.clone() }, (known.starts as i64, 0));
        }
    }

    fn add_clients(&self, view: &View, suspects: &mut Suspects) {
        for (client, partition) in BTreeSet::from_iter(view.awaited()) {
            let was_written = |acks| {
                let known = view.partitions.get(&partition);
                known.is_some_and(|it| it.highest_acknowledged.keys().any(|(under, _)| *under == acks))
            };
            let producer = view.clients.get(&client);
            if let Some(producer) = producer.filter(|it| !it.takes_turns && it.acks.is_some_and(was_written))
            {
                let reached = producer.reached.get(&partition).copied().flatten();
                suspects
                    .insert(Suspect::Producer { client, partition }, (reached.map_or(-1, |it| it as i64), 0));
            }
        }
        // Under another policy, a consumer may rightly skip records or stop.
        let reads_everything = (self.plan.client_config.iter()).all(|(key, value)| {
            !key.ends_with("auto.offset.reset") || value.eq_ignore_ascii_case("earliest")
        });
        for (&client, consumer) in view.clients.iter().filter(|(_, it)| it.acks.is_none() && !it.takes_turns)
        {
            if reads_everything && view.consumed > 0 {
                suspects.insert(Suspect::Consumer { client }, (consumer.consumed as i64, 0));
            }
        }
    }

    pub(super) fn has_isr(&self) -> bool {
        self.world.cluster.target().replication == Replication::Isr
    }
}
