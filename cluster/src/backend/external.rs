//! The `external:` target.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use highwater_history::{Event, Target};
use highwater_interfaces::{Capabilities, Timeouts};

use super::{Backend, ClientAccess, RunSetup, Running};
use crate::external::{ExternalAdmin, ExternalCluster, FaultCommands, Remote, RunResources, Survey};

pub struct ExternalBackend {
    remote: Rc<Remote>,
    survey: Survey,
    commands: Option<FaultCommands>,
    resources: RunResources,
    cluster: OnceCell<Rc<ExternalCluster>>,
}

impl ExternalBackend {
    /// `resources` are the topics and groups that the run will make, and that are deleted after it.
    pub fn new(
        remote: Remote,
        survey: Survey,
        commands: Option<FaultCommands>,
        resources: RunResources,
    ) -> Self {
        Self { remote: Rc::new(remote), survey, commands, resources, cluster: OnceCell::new() }
    }
}

impl Backend for ExternalBackend {
    fn target(&self) -> &Target {
        &self.survey.target
    }

    fn timeouts(&self) -> Timeouts {
        self.survey.timeouts
    }

    fn capabilities(&self) -> Capabilities {
        crate::external::capabilities(self.commands.as_ref())
    }

    fn blind_spots(&self) -> &[Event] {
        &self.survey.gaps
    }

    fn outlives_process(&self) -> bool {
        true
    }

    fn start<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<Running>> {
        Box::pin(async {
            let (remote, commands) = (self.remote.clone(), self.commands.clone());
            let attached =
                ExternalCluster::attach(remote.clone(), &self.survey, commands, setup.faults, setup.folder)
                    .await?;
            let cluster = self.cluster.get_or_init(|| attached);
            let access = ClientAccess::Guest {
                security: remote.security(),
                client_proxy: cluster.client_proxy(),
                bootstrap_servers: Rc::new(move || remote.current_servers()),
            };
            Ok(Running { cluster: cluster.clone(), wire: cluster.wire(), access })
        })
    }

    fn clean_up<'a>(&'a self, RunSetup { tell, .. }: &'a RunSetup) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Some(cluster) = self.cluster.get() else { return Ok(()) };
            let undone = cluster.undo_all().await;
            if let Err(error) = &undone {
                let rule = "!".repeat(80);
                let again = "`highwater clean` with the same --target tries again, and so does the next run";
                tell(&format!("\n{rule}\nTHE CLUSTER NEEDS YOUR ATTENTION\n{error:#}\n{again}\n{rule}\n"));
            }
            if let Err(error) = ExternalAdmin::new(&self.remote).remove(&self.resources).await {
                let again = "`highwater clean` with the same --target and --topic-prefix tries again";
                tell(&format!("warning: {error:#}\n{again}"));
            }
            undone
        })
    }
}
