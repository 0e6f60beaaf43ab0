//! Controls: a fresh piece of the work that a suspect does not get done, on the same nodes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use highwater_admin::{AdminClient, Error, NewTopic, OffsetQuery};
use highwater_history::{Acks, Coordinated, NodeId, Suspect};
use highwater_interfaces::{Topics, control_topic};
use highwater_wire::ResponseError::TopicAlreadyExists;
use highwater_wire::batch::BatchBuilder;

use super::{CONTROL_SUFFIX, Watchdog};
use crate::raw_write::{NO_TIMESTAMP, RawTransaction};
use crate::requests::{find_coordinator, retry};

/// Even on the shortest timeouts, creating a topic takes a few fsyncs.
const SHORTEST_LIMIT: Duration = Duration::from_secs(1);

impl Watchdog<'_> {
    /// Fails if the work fails or is slow. `number` must be new.
    pub(super) async fn control(&self, suspect: &Suspect, number: u64, nodes: &[NodeId]) -> Result<()> {
        let (world, name) = (self.world, control_topic(&self.plan.name, number));
        let limit = SHORTEST_LIMIT.max(world.cluster.timeouts().session_timeout * 2);
        let began = world.clock.now();
        let left = || (began + limit).saturating_sub(world.clock.now());
        let admin = AdminClient::of(world, nodes[0]);
        let admin =
            if world.cluster.target().controllers.is_empty() { admin.controller().await? } else { admin };
        let work = async {
            retry(world, left(), async || self.create_topic(admin, &name, nodes).await).await?;
            let leader = retry(world, left(), async || self.replicate(&name, nodes).await).await?;
            match suspect {
                Suspect::Transaction { .. } | Suspect::TransactionalId { .. } => {
                    self.transact(&name, leader, left()).await
                }
                Suspect::GroupOffsets { .. } | Suspect::Group { .. } => {
                    retry(world, left(), async || self.commit_offset(&name).await).await
                }
                _ => Ok(()),
            }
        };
        let outcome = work.await;
        let is_in_time = !left().is_zero();
        // An external cluster's leftovers are removed after the run, and any other cluster is deleted whole.
        let _ = admin.delete_topic(&name).await;
        outcome?;
        ensure!(is_in_time, "it took over {} ms", limit.as_millis());
        Ok(())
    }

    async fn create_topic(&self, admin: AdminClient<'_>, name: &str, nodes: &[NodeId]) -> Result<()> {
        let mut topic = NewTopic { name, ..NewTopic::default() };
        if self.has_isr() {
            topic.assignments = vec![nodes.to_vec()];
        } else {
            // A quorum wants an odd number of replicas.
            (topic.partitions, topic.replication_factor) = (Some(1), Some((nodes.len() as i16 - 1) | 1));
        }
        // An external cluster's policy may refuse any setting.
        if self.has_isr() && !self.world.cluster.target().external {
            topic.config.insert("min.insync.replicas".to_owned(), nodes.len().to_string());
        }
        match admin.create_topic(&topic).await {
            Ok(_) | Err(Error::Refused { code: TopicAlreadyExists, .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes a record to every replica, and returns the leader.
    async fn replicate(&self, topic: &str, nodes: &[NodeId]) -> Result<NodeId> {
        let describe = async |node| {
            let topics = AdminClient::of(self.world, node).metadata(Some(&[topic])).await?.topics;
            topics
                .into_iter()
                .flat_map(|topic| topic.partitions)
                .next()
                .context("the new topic is not listed")
        };
        let leader = describe(nodes[0]).await?.leader_id.0;
        ensure!(leader >= 0, "the new topic has no leader");
        let (batch, wait) =
            (one_record().finish().into_bytes(), self.world.cluster.timeouts().session_timeout);
        AdminClient::of(self.world, leader).produce(topic, 0, batch, Acks::All, wait).await?;
        let after = describe(leader).await?;
        ensure!(!self.has_isr() || after.isr_nodes.len() == nodes.len(), "the new topic's ISR is not full");
        Ok(leader)
    }

    async fn transact(&self, name: &str, leader: NodeId, limit: Duration) -> Result<()> {
        let (world, leader) = (self.world, AdminClient::of(self.world, leader));
        let transaction =
            retry(world, limit, async || RawTransaction::begin(world, name, name, 0).await).await?;
        let written = retry(world, limit, async || transaction.write(leader, one_record()).await).await?;
        retry(world, limit, async || transaction.end(true).await).await?;
        let is_stable = async || {
            let stable = leader.offset(name, 0, OffsetQuery::LastStable).await?;
            ensure!(stable > written, "the new transaction got no marker");
            Ok(())
        };
        retry(world, limit, is_stable).await
    }

    async fn commit_offset(&self, topic: &str) -> Result<()> {
        let group = format!("{}{CONTROL_SUFFIX}", self.plan.name);
        let coordinator = find_coordinator(self.world, Coordinated::Groups, &group).await?;
        coordinator.commit_offsets(&group, &Topics::new([topic], 1), &[(0, 1)].into()).await?;
        let fetched = coordinator.committed_offsets(&group, topic, vec![0]).await?;
        ensure!(fetched == [Ok((0, 1))], "the new offset is not returned");
        Ok(())
    }
}

/// It has a key, in case the cluster compacts topics by default.
fn one_record() -> BatchBuilder {
    let mut batch = BatchBuilder::new(NO_TIMESTAMP);
    batch.push(Some(b"control"), Some(b"control"));
    batch
}
