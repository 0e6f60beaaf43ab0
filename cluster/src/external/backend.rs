//! Attaches a run to the cluster, and removes what the run made there.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use highwater_history::Event;
use highwater_interfaces::ClusterInfo;

use super::cluster::ExternalCluster;
use super::{ExternalAdmin, FaultCommands, RELAYED_FAULTS, Remote, RunResources, Survey};
use crate::logs::CommandLog;
use crate::relay::{self, Gate};
use crate::setup::create_dir;
use crate::{Backend, ClientAccess, RunSetup, Running};

pub struct ExternalBackend {
    remote: Rc<Remote>,
    info: ClusterInfo,
    /// What the cluster hides from the checker, as `NotChecked` events.
    gaps: Vec<Event>,
    commands: Option<FaultCommands>,
    resources: RunResources,
    cluster: OnceCell<Rc<ExternalCluster>>,
}

impl ExternalBackend {
    /// `resources` are the topics and groups that the run will make, and that are deleted after it.
    pub fn new(
        remote: Remote,
        Survey { target, timeouts, gaps }: Survey,
        commands: Option<FaultCommands>,
        resources: RunResources,
    ) -> Self {
        let info = ClusterInfo { target, timeouts, capabilities: super::capabilities(commands.as_ref()) };
        Self { remote: Rc::new(remote), info, gaps, commands, resources, cluster: OnceCell::new() }
    }
}

impl Backend for ExternalBackend {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn outlives_process(&self) -> bool {
        true
    }

    fn start<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<Running>> {
        Box::pin(async {
            self.gaps.iter().for_each(|gap| setup.journal.record(gap.clone()));
            let (remote, gate, logs) = (self.remote.clone(), Gate::default(), setup.folder.join("logs"));
            let (mut client_proxy, mut relay) = (None, None);
            if setup.faults.iter().any(|fault| RELAYED_FAULTS.contains(fault)) {
                let started = relay::spawn_client_proxy(remote.directory.clone(), &gate).await;
                (client_proxy, relay) = Some(started.context("cannot listen on 127.0.0.1")?).unzip();
            }
            if self.commands.is_some() {
                create_dir(&logs)?;
            }
            let cluster = ExternalCluster {
                info: self.info.clone(),
                commands: self.commands.clone().unwrap_or_default(),
                remote: remote.clone(),
                wire: remote.wire(),
                log: CommandLog::at(logs.join("fault-commands.log")),
                gate,
                _relay: relay,
                pending: RefCell::default(),
            };
            Ok(Running {
                cluster: self.cluster.get_or_init(|| Rc::new(cluster)).clone(),
                // It goes around the relay, so the probes still see what the clients are cut off from.
                wire: Rc::new(remote.wire()),
                access: ClientAccess::Guest {
                    security: remote.security(),
                    client_proxy,
                    bootstrap_servers: Rc::new(move || remote.current_servers()),
                },
            })
        })
    }

    fn clean_up<'a>(
        &'a self,
        RunSetup { tell, journal, .. }: &'a RunSetup,
    ) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Some(cluster) = self.cluster.get() else { return Ok(()) };
            let undone = cluster.undo_all().await;
            if let Err(error) = &undone {
                let rule = "!".repeat(80);
                let again = "`highwater clean` with the same --target tries again, and so does the next run";
                tell(&format!("\n{rule}\nTHE CLUSTER NEEDS YOUR ATTENTION\n{error:#}\n{again}\n{rule}\n"));
            }
            let (admin, mut resources) = (ExternalAdmin::new(&self.remote), self.resources.clone());
            // A control deletes its own topic, unless it fails or the run ends first.
            let looks = journal.view().stalls.looks;
            let controls = admin.control_topics(self.resources.topics.first(), looks).await;
            resources.topics.extend(controls.iter().flatten().cloned());
            if let Err(error) = admin.remove(&resources).await.and(controls) {
                let again = "`highwater clean` with the same --target and --topic-prefix tries again";
                tell(&format!("warning: {error:#}\n{again}"));
            }
            undone
        })
    }
}
