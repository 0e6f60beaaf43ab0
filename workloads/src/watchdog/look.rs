//! Asks the brokers whether a suspect is really waiting, and where it stands.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_admin::{AdminClient, Error, Fetch, OffsetQuery, TxnIdentity};
use highwater_history::{ClientId, Coordinated, LogName, NodeId, Offset, Partition, Suspect};
use highwater_wire::ResponseError::{
    self, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator,
};

use super::{CONTROL_SUFFIX, Watchdog};
use crate::requests::{committed_offsets, find_coordinator, leader_of};

const FIRST_PARTITION: LogName = LogName { of: None, partition: 0 };

/// An error means that it cannot be told, which neither clears a suspect nor helps to prove it.
pub type Look = Result<Standstill>;

pub struct Standstill {
    pub offset: Option<Offset>,
    /// Its state or its error, as a clause.
    pub problem: String,
    /// Where its control is to run, the leader first.
    pub nodes: Vec<NodeId>,
}

impl Watchdog<'_> {
    /// None if it is well.
    pub(super) async fn look(&self, suspect: &Suspect) -> Result<Option<Standstill>> {
        ensure!(suspect.is_of_cluster() || self.is_cluster_whole(), "a broker or a replica is missing");
        let own = |partition| LogName { of: None, partition };
        let anywhere = |problem: Option<String>| problem.map(|problem| (None, problem));
        let (log, found) = match suspect {
            Suspect::Shutdown { .. } => {
                (FIRST_PARTITION, Some((None, "its process is still there".to_owned())))
            }
            Suspect::Broker { node } => {
                let answers = AdminClient::of(self.world, *node).brokers().await.is_ok();
                (FIRST_PARTITION, answers.then(|| (None, "it answers clients' requests".to_owned())))
            }
            Suspect::Leader { log } => (*log, anywhere(self.leaderless(*log).await?)),
            Suspect::Replica { log, node } => (*log, self.replica(*log, *node).await),
            Suspect::Coordinator { of } => (self.log_of(*of), anywhere(self.coordinator(*of).await?)),
            Suspect::Transaction { partition } => (own(*partition), self.open_transaction(*partition).await?),
            Suspect::GroupOffsets { group } => {
                (self.log_of(Coordinated::Groups), anywhere(self.offsets(group).await?))
            }
            Suspect::Group { group } => (self.log_of(Coordinated::Groups), anywhere(self.members(group))),
            Suspect::TransactionalId { id } => {
                let view = self.world.journal.view();
                let problem = view.transactional_ids.get(id).and_then(|it| errors(it.last_error.as_deref()));
                (self.log_of(Coordinated::Transactions), anywhere(problem))
            }
            Suspect::Producer { client, partition } => (own(*partition), anywhere(self.errors_of(*client))),
            Suspect::Consumer { client } => {
                let unread = self.first_unread(*client).await?.zip(self.errors_of(*client));
                let Some(((partition, offset), errors)) = unread else { return Ok(None) };
                (
                    own(partition),
                    Some((Some(offset), format!("partition {partition} has records for it, and {errors}"))),
                )
            }
        };
        let Some(((offset, problem), nodes)) = found.zip(self.working_replicas(log)) else { return Ok(None) };
        if self.world.cluster.target().external
            && self.plan.workload.has_transactions()
            && !suspect.is_of_cluster()
        {
            self.ensure_loaded().await?;
        }
        Ok(Some(Standstill { offset, problem, nodes }))
    }

    /// Others' state can take an external coordinator minutes to load, while a control uses one that is done.
    async fn ensure_loaded(&self) -> Result<()> {
        let ids = Vec::from_iter(self.world.journal.view().transactional_ids.keys().cloned());
        for id in ids {
            let coordinator = find_coordinator(self.world, Coordinated::Transactions, &id).await?;
            let answer = coordinator.end_transaction(TxnIdentity::never_started(&id), false).await;
            let is_loading = answer.is_err_and(|error| error.code() == Some(CoordinatorLoadInProgress));
            ensure!(!is_loading, "the coordinator of {id:?} is loading");
        }
        Ok(())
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

    fn locate(&self, log: LogName) -> (String, i32) {
        self.world.journal.view().locate(log)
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
    async fn leaderless(&self, log: LogName) -> Result<Option<String>> {
        let leader = self.world.journal.view().log(log).and_then(|state| state.leader);
        let Some(leader) = leader else { return Ok(self.describe(log)) };
        let limit = self.world.cluster.timeouts().session_timeout / 4;
        if AdminClient::of(self.world, leader).with_timeout(limit).brokers().await.is_ok() {
            return Ok(None);
        }
        ensure!(
            !self.world.cluster.target().external,
            "its leader is down, and the controllers' session timeout cannot be read"
        );
        Ok(self.describe(log).map(|state| format!("{state}; that leader is down")))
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
    async fn coordinator(&self, of: Coordinated) -> Result<Option<String>> {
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
        let Err(error) = attempt.await else { return Ok(None) };
        let is_absent = matches!(
            self.code_of(&error)?,
            CoordinatorLoadInProgress | CoordinatorNotAvailable | NotCoordinator
        );
        Ok(is_absent.then(|| error.to_string()))
    }

    /// Fails unless the error is a coordinator's answer that says how it is.
    fn code_of(&self, error: &Error) -> Result<ResponseError> {
        match error.code() {
            Some(CoordinatorLoadInProgress) if self.world.cluster.target().external => {
                bail!("its coordinator is loading, which can take an external cluster minutes")
            }
            code => code.with_context(|| error.to_string()),
        }
    }

    async fn open_transaction(&self, partition: Partition) -> Result<Option<(Option<Offset>, String)>> {
        let (topic, index) = self.locate(LogName { of: None, partition });
        let leader =
            AdminClient::of(self.world, leader_of(self.world, partition).context("it has no leader")?);
        let end = leader.offset(&topic, index, OffsetQuery::HighWatermark).await?;
        let stable = leader.offset(&topic, index, OffsetQuery::LastStable).await?;
        Ok((stable < end)
            .then(|| (Some(stable), format!("a transaction is open there, and the high watermark is {end}"))))
    }

    async fn offsets(&self, group: &str) -> Result<Option<String>> {
        let coordinator = find_coordinator(self.world, Coordinated::Groups, group).await?;
        let answers = committed_offsets(self.world, coordinator, group).await;
        let error = answers.map_or_else(Some, |answers| answers.into_iter().find_map(Result::err));
        let Some(error) = error.filter(|it| !is_about_rights(&it.to_string())) else { return Ok(None) };
        self.code_of(&error).map(|_| Some(error.to_string()))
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
    async fn first_unread(&self, client: ClientId) -> Result<Option<(Partition, Offset)>> {
        let (behind, reads_committed) = {
            let view = self.world.journal.view();
            let Some(consumer) = view.clients.get(&client) else { return Ok(None) };
            let behind = view.partitions_in_use().filter_map(|(partition, known)| {
                let position = consumer.positions.get(&partition).copied().unwrap_or(0);
                (position < known.high_watermark_since(0)?).then_some((partition, known.leader()?, position))
            });
            (Vec::from_iter(behind), consumer.reads_committed)
        };
        for (partition, leader, position) in behind {
            let ((topic, index), leader) =
                (self.locate(LogName { of: None, partition }), AdminClient::of(self.world, leader));
            let start = leader.offset(&topic, index, OffsetQuery::LogStart).await?;
            let fetch = Fetch { reads_committed, ..Fetch::new(&topic, index, position.max(start)) };
            if !leader.consume(fetch).await?.records.is_empty() {
                return Ok(Some((partition, position)));
            }
        }
        Ok(None)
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
