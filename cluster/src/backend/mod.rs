//! One interface to every kind of cluster. [`resolve`] is the only place that asks which kind a target is.

mod processes;
mod simulated;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::future::LocalBoxFuture;
use highwater_history::{FaultKind, named_enum};
use highwater_interfaces::{
    Capabilities, ClientProxy, Clients, Clock, Cluster, ClusterInfo, ClusterPlan, Journal, Wire,
};
use highwater_security::Security;

use crate::docker::DockerBackend;
use crate::{Distribution, TargetSpec, TokioClock};

/// A cluster that has been checked against its plan, and has all that it needs on this machine. It serves one run,
/// which calls `enter`, and then `start` and `clean_up` within `block_on`.
pub trait Backend {
    fn info(&self) -> &ClusterInfo;

    /// What it would be able to do if the machine allowed the sandbox.
    fn capabilities_in_sandbox(&self) -> Capabilities {
        self.info().capabilities.clone()
    }

    /// The jars and the Java of a `kafka:` target.
    fn distribution(&self) -> Option<&Distribution> {
        None
    }

    /// Whether the service that is to run its nodes answers. Asked last, so that bad settings are named even without it.
    fn check_reachable(&self) -> Result<()> {
        Ok(())
    }

    /// Whether its faults, topics or containers would remain if this process died.
    fn outlives_process(&self) -> bool {
        false
    }

    /// Moves this process into the cluster's network for good, so the process must have only one thread.
    /// `has_outside_clients` means that clients in the user's own network must reach the brokers.
    fn enter(&mut self, _has_outside_clients: bool) -> Result<()> {
        Ok(())
    }

    /// The run's clock, which starts now.
    fn clock(&self) -> Rc<dyn Clock> {
        Rc::new(TokioClock::new())
    }

    fn block_on(&self, run: LocalBoxFuture<'_, Result<()>>) -> Result<()> {
        crate::block_on(run)
    }

    fn start<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<Running>>;

    /// Removes what `start` made, however far that got. An error means that the run cannot be trusted.
    fn clean_up<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<()>>;
}

/// What a backend is told of its run.
pub struct RunSetup<'a> {
    pub folder: &'a Path,
    pub journal: &'a Rc<Journal>,
    pub faults: &'a [FaultKind],
    /// Shows the user a line.
    pub tell: &'a dyn Fn(&str),
}

/// A cluster that is up.
pub struct Running {
    pub cluster: Rc<dyn Cluster>,
    pub wire: Rc<dyn Wire>,
    pub access: ClientAccess,
}

/// How producers and consumers reach a cluster.
pub enum ClientAccess {
    /// Only through these, which live in its own simulated network.
    Simulated(Rc<dyn Clients>),
    /// Without credentials, at the bootstrap servers that this gives at the time.
    Open(Rc<dyn Fn() -> String>),
    /// As guests of a cluster whose brokers can change.
    Guest {
        bootstrap_servers: Rc<dyn Fn() -> String>,
        security: Arc<Security>,
        client_proxy: Option<Arc<ClientProxy>>,
    },
}

named_enum! {
    pub enum SandboxMode as "sandbox mode" {
        Auto = "auto",
        On = "on",
        Off = "off",
    }
}

/// The backend of a cluster that Highwater starts. It fetches what is missing, and leaves no thread behind.
pub fn resolve(
    spec: &TargetSpec,
    plan: &ClusterPlan,
    sandbox: SandboxMode,
    seed: u64,
    progress: &mut dyn FnMut(&str),
) -> Result<Box<dyn Backend>> {
    crate::target::check_needs_no_kafka(spec, plan)?;
    Ok(match spec {
        TargetSpec::Sim => Box::new(simulated::SimBackend::new(plan, seed)?),
        TargetSpec::Docker(image) => Box::new(DockerBackend::new(image, plan, sandbox)?),
        TargetSpec::External(_) => bail!("{spec} is already running, so Highwater cannot start it"),
        _ => Box::new(processes::ProcessBackend::new(spec, plan, sandbox, progress)?),
    })
}
