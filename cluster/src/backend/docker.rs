//! The `docker:` target.

use std::cell::OnceCell;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;
use highwater_history::{Event, Target};
use highwater_interfaces::{Capabilities, Cluster, ClusterPlan, Timeouts};

use super::{Backend, ClientAccess, RunSetup, Running, SandboxMode};
use crate::docker::{Engine, Fleet, Image};

pub struct DockerBackend {
    image: Image,
    fleet: OnceCell<Fleet>,
}

impl DockerBackend {
    pub fn new(image: &str, plan: &ClusterPlan, sandbox: SandboxMode) -> Result<Self> {
        ensure!(sandbox != SandboxMode::On, "containers do not run in the sandbox; leave --sandbox out");
        Ok(Self { image: Image::new(image, plan)?, fleet: OnceCell::new() })
    }
}

impl Backend for DockerBackend {
    fn target(&self) -> &Target {
        &self.image.target
    }

    fn timeouts(&self) -> Timeouts {
        self.image.timeouts
    }

    fn capabilities(&self) -> Capabilities {
        self.image.capabilities()
    }

    fn check_reachable(&self) -> Result<()> {
        crate::block_on(Engine::connect()).map(drop)
    }

    fn outlives_process(&self) -> bool {
        true
    }

    fn start<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<Running>> {
        Box::pin(async {
            let fleet = Fleet::new(&self.image).await?;
            let fleet = self.fleet.get_or_init(|| fleet);
            // They are no part of this run's cluster, so a failure is only a warning.
            if let Err(error) = remove_containers_of_killed_runs(setup.tell).await {
                (setup.tell)(&format!("warning: cannot look for the containers of killed runs: {error:#}"));
            }
            let cluster = fleet.start(&self.image).await?;
            // An image tells its version only once it runs.
            setup.journal.record(Event::Target(Box::new(cluster.target().clone())));
            let access = ClientAccess::Open(cluster.bootstrap_servers());
            Ok(Running { wire: cluster.wire(), cluster, access })
        })
    }

    fn clean_up<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async {
            if let Some(fleet) = self.fleet.get()
                && let Err(error) = fleet.remove(setup.folder).await
            {
                (setup.tell)(&format!("warning: {error:#}"));
            }
            Ok(())
        })
    }
}

async fn remove_containers_of_killed_runs(tell: &dyn Fn(&str)) -> Result<()> {
    for (run, outcome) in Engine::connect().await?.remove_abandoned().await? {
        tell(&match outcome {
            Ok(()) => format!("Removed the containers and networks of the killed run {run}"),
            Err(error) => format!("warning: {error:#}\n`highwater clean --target docker` tries again"),
        });
    }
    Ok(())
}
