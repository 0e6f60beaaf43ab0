//! The `external:` target: a cluster that someone else runs.
//!
//! [`Remote::reach`] connects, [`ExternalAdmin`] reads from it and removes what a run made, and [`ExternalCluster`] is
//! what the nemesis sees. Nothing here touches a broker other than through Kafka's protocol or the user's commands.

mod address;
mod admin;
mod contact;
mod directory;
mod fault_commands;
mod fault_file;
mod fault_process;
mod fault_record;
mod names;
mod recovery;
mod removal;
mod rights;
mod survey;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use highwater_history::{FaultKind, NodeId, Target};
use highwater_interfaces::{Capabilities, Capability, ClientProxy, Cluster, Exit, Timeouts, Wire};
use tokio::task::JoinSet;

pub use address::Address;
pub use admin::ExternalAdmin;
pub use contact::Remote;
pub(crate) use directory::Directory;
use fault_commands::CommandFaults;
pub use fault_file::{Direction, FaultCommands};
pub use names::{Prefix, is_topic_name};
pub use recovery::{RecordedFault, Recovery};
pub use removal::{Leftover, RunResources};
pub use rights::{Acl, Operation, Resource};
pub use survey::{Shape, Survey, TopicSettings};

use crate::relay::{self, Gate, traffic_faults_at_gate};

/// Faults that a relay on this machine makes, between the clients and the cluster.
pub const RELAYED_FAULTS: [FaultKind; 3] = [FaultKind::Partition, FaultKind::Delay, FaultKind::Request];

/// What an external cluster can do with these commands. The cluster is not contacted.
pub fn capabilities(commands: Option<&FaultCommands>) -> Capabilities {
    let reason = "{fault} on an external cluster needs a [{fault}] table in the file of --fault-commands";
    Capabilities::new([Capability::BlockClientTraffic, Capability::InterceptRequests], reason)
        .with_whole_node_faults(commands.into_iter().flat_map(FaultCommands::kinds))
}

pub struct ExternalCluster {
    target: Target,
    timeouts: Timeouts,
    wire: Rc<dyn Wire>,
    gate: Gate,
    relay: Option<(Arc<ClientProxy>, JoinSet<()>)>,
    command_faults: CommandFaults,
}

impl ExternalCluster {
    /// Clients go through a relay only if one of `faults` needs it.
    pub async fn attach(
        remote: Rc<Remote>,
        survey: &Survey,
        commands: Option<FaultCommands>,
        faults: &[FaultKind],
        run_dir: &Path,
    ) -> Result<Rc<Self>> {
        let gate = Gate::default();
        let mut relay = None;
        if faults.iter().any(|fault| RELAYED_FAULTS.contains(fault)) {
            let started = relay::spawn_client_proxy(remote.directory.clone(), &gate).await;
            relay = Some(started.context("cannot listen on 127.0.0.1")?);
        }
        let logs = run_dir.join("logs");
        if commands.is_some() {
            std::fs::create_dir_all(&logs).with_context(|| format!("cannot create {}", logs.display()))?;
        }
        let (wire, log) = (Rc::new(remote.wire()), logs.join("fault-commands.log"));
        let command_faults = CommandFaults::new(commands.unwrap_or_default(), remote, survey.timeouts, log);
        Ok(Rc::new(Self {
            target: survey.target.clone(),
            timeouts: survey.timeouts,
            wire,
            gate,
            relay,
            command_faults,
        }))
    }

    /// It goes around the relay, so the probes still see what the clients are cut off from.
    pub fn wire(&self) -> Rc<dyn Wire> {
        self.wire.clone()
    }

    pub fn client_proxy(&self) -> Option<Arc<ClientProxy>> {
        self.relay.as_ref().map(|(client_proxy, _)| client_proxy.clone())
    }

    /// Fails with a line for each fault that may still be in force.
    pub async fn undo_all(&self) -> Result<()> {
        self.command_faults.undo_all().await
    }
}

impl Cluster for ExternalCluster {
    fn target(&self) -> &Target {
        &self.target
    }

    fn timeouts(&self) -> Timeouts {
        self.timeouts
    }

    fn capabilities(&self) -> Capabilities {
        capabilities(Some(&self.command_faults.commands))
    }

    fn apply_to_whole_node(&self, kind: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        Box::pin(self.command_faults.apply(kind, node))
    }

    fn undo_on_whole_node(&self, kind: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.command_faults.undo(kind, node))
    }

    traffic_faults_at_gate!();

    fn take_exits(&self) -> Vec<Exit> {
        Vec::new()
    }
}
