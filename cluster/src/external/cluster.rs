//! What the nemesis sees. It makes faults with the user's commands, and keeps track of what is still to be undone.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::{LocalBoxFuture, join_all};
use highwater_history::{FaultKind, NodeId};
use highwater_interfaces::{Cluster, ClusterInfo, Exit, Traffic};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::fault_process::CommandRunner;
use super::fault_record::{Fault, FaultRecord, digest};
use super::{Direction, FaultCommands, Remote, silences_broker};
use crate::logs::CommandLog;
use crate::ready;
use crate::relay::Gate;
use crate::tcp::TcpWire;

const POLL: Duration = Duration::from_millis(100);
/// A broker that does not answer Metadata in this long is taken to be paused or down.
const SILENCE: Duration = Duration::from_secs(2);

pub struct ExternalCluster {
    pub info: ClusterInfo,
    pub commands: FaultCommands,
    pub remote: Rc<Remote>,
    pub wire: TcpWire,
    pub log: CommandLog,
    pub gate: Gate,
    pub _relay: Option<JoinSet<()>>,
    /// Each fault from before its command starts until its undoing has succeeded.
    pub pending: RefCell<Vec<Rc<FaultRecord>>>,
}

impl Remote {
    /// Fails if the commands for these faults could not be filled in for some broker, or the faults not be recorded.
    pub fn check_commands(&self, commands: &FaultCommands, faults: &[FaultKind]) -> Result<()> {
        for (kind, broker) in
            faults.iter().flat_map(|kind| self.brokers().into_iter().map(move |id| (*kind, id)))
        {
            self.command(commands, kind, Direction::Apply, broker)?;
            self.command(commands, kind, Direction::Undo, broker)?;
        }
        if faults.iter().any(|kind| commands.makes(*kind)) { FaultRecord::check_writable() } else { Ok(()) }
    }

    fn record(&self, commands: &FaultCommands, kind: FaultKind, broker: NodeId) -> Result<FaultRecord> {
        let brokers =
            self.brokers().into_iter().chain([broker]).filter_map(|id| self.directory.address_of(id));
        let addresses = self.directory.bootstrap.iter().cloned().chain(brokers);
        FaultRecord::create(Fault {
            kind,
            broker,
            host: self.host_of(broker)?,
            node: commands.nodes().get(&broker).cloned(),
            cluster_id: self.metadata.cluster_id.as_ref().map(ToString::to_string),
            addresses: addresses.map(|address| address.to_string()).collect(),
            commands: commands.path.clone(),
            timeout_ms: commands.timeout.as_millis() as u64,
            undo_digest: digest(&self.command(commands, kind, Direction::Undo, broker)?),
        })
    }

    fn host_of(&self, id: NodeId) -> Result<String> {
        Ok(self.directory.address_of(id).with_context(|| format!("no broker {id} has been listed"))?.host)
    }

    fn command(
        &self,
        commands: &FaultCommands,
        kind: FaultKind,
        way: Direction,
        id: NodeId,
    ) -> Result<Vec<String>> {
        commands.command(kind, way, id, &self.host_of(id)?)
    }
}

impl ExternalCluster {
    /// Tries to undo every fault that may still be in force, the latest first.
    pub async fn undo_all(&self) -> Result<()> {
        let mut failures = Vec::new();
        for record in self.pending.take().into_iter().rev() {
            if let Err(error) = self.run_undo(&record).await {
                let Fault { kind, broker: node, .. } = record.fault;
                failures.push(format!(
                    "{kind} on broker {node} COULD NOT BE UNDONE and may still be in force: {error:#}"
                ));
            }
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }

    async fn run(&self, record: &FaultRecord, direction: Direction) -> Result<()> {
        let words = self.remote.command(&self.commands, record.fault.kind, direction, record.fault.broker)?;
        let (commands, security) = (&self.commands, &self.remote.directory.security);
        CommandRunner { commands, security, log: Some(&self.log) }.run(record, direction, &words).await
    }

    async fn run_undo(&self, record: &Rc<FaultRecord>) -> Result<()> {
        self.run(record, Direction::Undo).await?;
        self.pending.borrow_mut().retain(|other| !Rc::ptr_eq(other, record));
        record.delete().context("it is undone, but still on record")
    }

    /// The brokers that this one lists, if it answers.
    async fn listed_by(&self, broker: NodeId) -> Option<Vec<NodeId>> {
        ready::listed_by(&self.wire, broker, SILENCE).await.ok()
    }

    async fn shows_effect(&self, kind: FaultKind, node: NodeId) -> bool {
        if kind != FaultKind::Partition {
            return self.listed_by(node).await.is_none();
        }
        let others = self.remote.brokers().into_iter().filter(|broker| *broker != node);
        let lists = join_all(others.map(|broker| self.listed_by(broker))).await;
        lists.into_iter().flatten().any(|listed| !listed.contains(&node))
    }

    /// False if the fault was not seen to take effect.
    async fn apply(&self, kind: FaultKind, node: NodeId) -> Result<bool> {
        let record = Rc::new(self.remote.record(&self.commands, kind, node)?);
        self.pending.borrow_mut().push(record.clone());
        let command = self.run(&record, Direction::Apply);
        if !silences_broker(kind) {
            // No Kafka request shows the other faults, so the command's exit status decides.
            return command.await.map(|()| true);
        }
        let watch = async {
            while !self.shows_effect(kind, node).await {
                sleep(POLL).await;
            }
        };
        // A supervisor may have brought the broker back by the time that the command returns.
        tokio::pin!(command, watch);
        tokio::select! {
            outcome = &mut command => outcome?,
            () = &mut watch => return command.await.map(|()| true),
        }
        Ok(timeout(3 * self.info.timeouts.session_timeout, watch).await.is_ok())
    }

    async fn undo(&self, kind: FaultKind, node: NodeId) -> Result<()> {
        let is_meant = |record: &&Rc<FaultRecord>| (record.fault.kind, record.fault.broker) == (kind, node);
        // A fault that could not be recorded was not applied.
        let Some(record) = self.pending.borrow().iter().find(is_meant).cloned() else { return Ok(()) };
        self.run_undo(&record).await?;
        self.wire.forget(node);
        Ok(())
    }
}

impl Cluster for ExternalCluster {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn traffic(&self) -> &dyn Traffic {
        &self.gate
    }

    fn apply_to_whole_node(&self, kind: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        Box::pin(self.apply(kind, node))
    }

    fn undo_on_whole_node(&self, kind: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.undo(kind, node))
    }

    fn take_exits(&self) -> Vec<Exit> {
        Vec::new()
    }
}
