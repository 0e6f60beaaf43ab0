//! Asks the brokers whether a suspect is really waiting, and where it stands.

use std::time::Duration;

use highwater_admin::{AdminClient, Error, Fetch, OffsetQuery, TxnIdentity};
use highwater_history::{ClientId, Coordinated, LogName, NodeId, Offset, Partition, Suspect};
use highwater_wire::ResponseError::{CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator};

use super::{CONTROL_SUFFIX, Watchdog};
use crate::requests::{find_coordinator, leader_of};

const FIRST_PARTITION: LogName = LogName { of: None, partition: 0 };

pub struct Look {
    pub offset: Option<Offset>,
    /// Its state or its error, as a clause.
    pub problem: String,
    /// Where its control is to run, the leader first.
    pub nodes: Vec<NodeId>,
}

impl Watchdog<'_> {
    /// None if it is well, or if that cannot be told.
    pub(super) async fn look(&self, suspect: &Suspect) -> Option<Look> {
        let own = |partition| LogName { of: None, partition };
        let (log, offset, problem) = match suspect {
            Suspect::Shutdown { .. } => (FIRST_PARTITION, None, "its process is still there".to_owned()),
            Suspect::Broker { node } => {
                AdminClient::of(self.world, *node).brokers().await.ok()?;
                (FIRST_PARTITION, None, "it answers clients' requests".to_owned())
            }
            Suspect::Leader { log } => (*log, None, self.leaderless(*log).await?),
            Suspect::Replica { log, node } => {
                let (offset, problem) = self.replica(*log, *node).await?;
                (*log, offset, problem)
            }
            Suspect::Coordinator { of } => (self.log_of(*of), None, self.coordinator(*of).await?),
            Suspect::Transaction { partition } => {
                let (offset, problem) = self.open_transaction(*partition).await?;
                (own(*partition), Some(offset), problem)
            }
            Suspect::GroupOffsets { group } => {
                (self.log_of(Coordinated::Groups), None, self.offsets(group).await?)
            }
            Suspect::Group { group } => (self.log_of(Coordinated::Groups), None, self.members(group)?),
            Suspect::TransactionalId { id } => {
                let error = self.world.journal.view().transactional_ids.get(id)?.last_error.clone();
                (self.log_of(Coordinated::Transactions), None, errors(error.as_deref())?)
            }
            Suspect::Producer { client, partition } => (own(*partition), None, self.errors_of(*client)?),
            Suspect::Consumer { client } => {
                let (partition, offset) = self.first_unread(*client).await?;
                let problem =
                    format!("partition {partition} has records for it, and {}", self.errors_of(*client)?);
                (own(partition), Some(offset), problem)
            }
        };
        Some(Look { offset, problem, nodes: self.working_replicas(log)? })
    }

    fn working_replicas(&self, log: LogName) -> Option<Vec<NodeId>> {
        let view = self.world.journal.view();
        let is_working = |node: &NodeId| {
            !view.fenced.contains(node) && view.faults.values().all(|it| !it.nodes.contains(node))
        };
        let state = view.log(log)?;
        let mut nodes = Vec::from_iter(state.replicas.iter().copied().filter(is_working));
        nodes.sort_by_key(|node| Some(*node) != state.leader);
        if nodes.is_empty() {
            nodes.extend(self.world.brokers().into_iter().find(is_working));
        }
        Some(nodes).filter(|nodes| !nodes.is_empty())
    }

    /// Where the coordinator's own topic is not followed, one of the run's partitions stands in for it.
    fn log_of(&self, of: Coordinated) -> LogName {
        let log = LogName { of: Some(of), partition: 0 };
        self.world.journal.view().log(log).map_or(FIRST_PARTITION, |_| log)
    }

    fn locate(&self, LogName { of, partition }: LogName) -> (String, i32) {
        let topics = &self.world.journal.view().topics;
        of.map_or_else(
            || (topics.locate(partition).0.to_string(), topics.locate(partition).1),
            |of| (of.topic().to_owned(), partition),
        )
    }

    fn describe(&self, log: LogName) -> Option<String> {
        let (state, (topic, index)) = (self.world.journal.view().log(log)?.clone(), self.locate(log));
        let leader = state.leader.map_or("no leader".to_owned(), |leader| format!("leader {leader}"));
        let elr = if state.elr.is_empty() { String::new() } else { format!(", ELR {:?}", state.elr) };
        Some(format!(
            "{topic}-{index} has {leader}, ISR {:?}{elr} and replicas {:?}",
            state.isr, state.replicas
        ))
    }

    /// A leader under a fault can be alive, as when it was paused and has been restarted since.
    async fn leaderless(&self, log: LogName) -> Option<String> {
        let (leader, limit) =
            (self.world.journal.view().log(log)?.leader, self.world.cluster.timeouts().session_timeout / 4);
        match leader {
            None => self.describe(log),
            Some(leader) => {
                AdminClient::of(self.world, leader).with_timeout(limit).brokers().await.err()?;
                Some(format!("{}; that leader is down", self.describe(log)?))
            }
        }
    }

    async fn replica(&self, log: LogName, node: NodeId) -> Option<(Option<Offset>, String)> {
        let (state, (topic, index)) = (self.world.journal.view().log(log)?.clone(), self.locate(log));
        let query =
            if state.leader == Some(node) { OffsetQuery::HighWatermark } else { OffsetQuery::ReplicaLogEnd };
        let (offset, answer) = match AdminClient::of(self.world, node).position(&topic, index, query).await {
            Ok(it) if it.epoch.is_some_and(|epoch| epoch < state.epoch) => {
                (Some(it.offset), format!("it has not heard of leader epoch {}", state.epoch))
            }
            Ok(it) if !state.isr.contains(&node) => (Some(it.offset), "its log does not grow".to_owned()),
            Err(error @ Error::Refused { .. }) => (None, error.to_string()),
            _ => return None,
        };
        Some((offset, format!("{}; {answer}", self.describe(log)?)))
    }

    /// The coordinator's refusal of a request that touches none of the workload's state.
    async fn coordinator(&self, of: Coordinated) -> Option<String> {
        let key = format!("{}{CONTROL_SUFFIX}", self.plan.name);
        let topics = self.world.journal.view().topics.first_only();
        let attempt = async {
            let coordinator = find_coordinator(self.world, of, &key).await?;
            if of == Coordinated::Groups {
                coordinator.commit_offsets(&key, &topics, &[(0, 0)].into()).await
            } else {
                coordinator.end_transaction(TxnIdentity::never_started(&key), false).await
            }
        };
        let error = attempt.await.err()?;
        match error.code()? {
            // Others' groups can take minutes to load, and the progress of that cannot be seen.
            CoordinatorLoadInProgress if self.world.cluster.target().external => None,
            CoordinatorLoadInProgress | CoordinatorNotAvailable | NotCoordinator => Some(error.to_string()),
            _ => None,
        }
    }

    async fn open_transaction(&self, partition: Partition) -> Option<(Offset, String)> {
        let (topic, index) = self.locate(LogName { of: None, partition });
        let leader = AdminClient::of(self.world, leader_of(self.world, partition)?);
        let end = leader.offset(&topic, index, OffsetQuery::HighWatermark).await.ok()?;
        let stable = leader.offset(&topic, index, OffsetQuery::LastStable).await.ok()?;
        (stable < end)
            .then(|| (stable, format!("a transaction is open there, and the high watermark is {end}")))
    }

    async fn offsets(&self, group: &str) -> Option<String> {
        let topics = self.world.journal.view().topics.first_only();
        let coordinator = find_coordinator(self.world, Coordinated::Groups, group).await.ok()?;
        let answers =
            coordinator.committed_offsets(group, &topics.names()[0], topics.partitions().collect()).await;
        let error = answers.map_or_else(Some, |answers| answers.into_iter().find_map(Result::err))?;
        let is_loading = error.code()? == CoordinatorLoadInProgress && self.world.cluster.target().external;
        Some(error.to_string()).filter(|error| !is_loading && !is_about_rights(error))
    }

    /// Members have something to commit only while records are being written.
    fn members(&self, group: &str) -> Option<String> {
        let (view, session) = (self.world.journal.view(), self.world.cluster.timeouts().session_timeout);
        let group = view.groups.get(group)?;
        let has_input = self.world.clock.now() < Duration::from_nanos(view.last_sent_at) + session;
        errors(Some(group.commit_error.as_ref().or(group.trouble.as_ref()).filter(|_| has_input)?))
    }

    fn errors_of(&self, client: ClientId) -> Option<String> {
        errors(self.world.journal.view().clients.get(&client)?.last_error.as_deref())
    }

    /// A partition whose leader has a record for this consumer, and the consumer's position there.
    async fn first_unread(&self, client: ClientId) -> Option<(Partition, Offset)> {
        let (behind, reads_committed) = {
            let view = self.world.journal.view();
            let consumer = view.clients.get(&client)?;
            let behind = view.partitions.iter().filter_map(|(partition, known)| {
                let position = consumer.positions.get(partition).copied().unwrap_or(0);
                (position < known.high_watermark_since(0)?).then_some((*partition, known.leader()?, position))
            });
            (Vec::from_iter(behind), consumer.reads_committed)
        };
        for (partition, leader, position) in behind {
            let ((topic, index), leader) =
                (self.locate(LogName { of: None, partition }), AdminClient::of(self.world, leader));
            let start = leader.offset(&topic, index, OffsetQuery::LogStart).await.ok()?;
            let fetch = Fetch { reads_committed, ..Fetch::new(&topic, index, position.max(start)) };
            if leader.has_readable_record(fetch).await.ok()? {
                return Some((partition, position));
            }
        }
        None
    }
}

/// A client's last error as a clause. None if it lacks a right, which is its owner's doing.
fn errors(last: Option<&str>) -> Option<String> {
    let Some(error) = last else { return Some("it reports no error".to_owned()) };
    (!is_about_rights(error)).then(|| format!("its last error is {error:?}"))
}

fn is_about_rights(error: &str) -> bool {
    let error = error.to_ascii_lowercase();
    error.contains("authoriz") || error.contains("authentic")
}
