//! The targets whose nodes are processes on this machine: `bundled`, `kafka:` and `command:`.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use futures::future::LocalBoxFuture;
use highwater_interfaces::{Capabilities, ClusterInfo, ClusterPlan};
use highwater_sandbox::Sandbox;

use super::{Backend, ClientAccess, RunSetup, Running, SandboxMode};
use crate::{Distribution, HostListeners, ProcessCluster, ResolvedTarget, TargetSpec};

pub struct ProcessBackend {
    resolved: ResolvedTarget,
    info: ClusterInfo,
    sandbox: Option<Sandbox>,
    host_listeners: Cell<Option<HostListeners>>,
    cluster: OnceCell<Rc<ProcessCluster>>,
}

impl ProcessBackend {
    pub fn new(
        spec: &TargetSpec,
        plan: &ClusterPlan,
        sandbox: SandboxMode,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        let resolved = ResolvedTarget::new(spec, plan, highwater_sandbox::helper_program()?, progress)?;
        let info = resolved.info(uses_sandbox(sandbox)?);
        Ok(Self { resolved, info, sandbox: None, host_listeners: Cell::default(), cluster: OnceCell::new() })
    }
}

fn uses_sandbox(mode: SandboxMode) -> Result<bool> {
    if mode == SandboxMode::Off {
        return Ok(false);
    }
    let missing = highwater_sandbox::probe().into_iter().find(|capability| !capability.available);
    match (missing, mode) {
        (Some(missing), SandboxMode::On) => bail!(
            "the sandbox needs {}, but {}\nTo enable that, run: {}\nOr use --sandbox off.",
            missing.name,
            missing.problem.unwrap_or_default(),
            missing.fix.unwrap_or_default()
        ),
        (missing, _) => Ok(missing.is_none()),
    }
}

impl Backend for ProcessBackend {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn capabilities_in_sandbox(&self) -> Capabilities {
        self.resolved.capabilities(true)
    }

    fn distribution(&self) -> Option<&Distribution> {
        self.resolved.distribution.as_ref()
    }

    fn enter(&mut self, has_outside_clients: bool) -> Result<()> {
        if self.info.target.sandboxed {
            let bind = || HostListeners::bind(self.info.target.brokers.len() as u32);
            self.host_listeners.set(has_outside_clients.then(bind).transpose()?);
            self.sandbox = Some(Sandbox::enter().context("cannot enter the sandbox; try --sandbox off")?);
        }
        Ok(())
    }

    fn start<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<Running>> {
        Box::pin(async {
            let (sandbox, listeners) = (self.sandbox.clone(), self.host_listeners.take());
            let started = ProcessCluster::start(&self.resolved, sandbox, setup.folder, listeners).await?;
            let cluster = self.cluster.get_or_init(|| started);
            let access = ClientAccess::Open(Rc::new({
                let cluster = cluster.clone();
                move || cluster.bootstrap_servers()
            }));
            Ok(Running { cluster: cluster.clone(), wire: cluster.wire(), access })
        })
    }

    fn clean_up<'a>(&'a self, _: &'a RunSetup) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async {
            let Some(cluster) = self.cluster.get() else { return Ok(()) };
            cluster.shutdown().await
        })
    }
}
