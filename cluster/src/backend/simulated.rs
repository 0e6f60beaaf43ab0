//! The `sim` target.

use std::fs::{self, File};
use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use highwater_interfaces::{Clock, Cluster, ClusterInfo, ClusterPlan};
use highwater_secrets::Log;
use highwater_sim::Simulation;

use super::{Backend, ClientAccess, RunSetup, Running};

pub struct SimBackend {
    simulation: Simulation,
    cluster: Rc<dyn Cluster>,
}

impl SimBackend {
    pub fn new(plan: &ClusterPlan, seed: u64) -> Result<Self> {
        let simulation = Simulation::new(plan, seed)?;
        Ok(Self { cluster: simulation.cluster(), simulation })
    }
}

impl Backend for SimBackend {
    fn info(&self) -> &ClusterInfo {
        self.cluster.info()
    }

    fn clock(&self) -> Rc<dyn Clock> {
        self.simulation.clock()
    }

    fn block_on(&self, run: LocalBoxFuture<'_, Result<()>>) -> Result<()> {
        self.simulation.block_on(run)
    }

    fn start<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<Running>> {
        self.simulation.attach(setup.journal.clone());
        let access = ClientAccess::Simulated(self.simulation.clients());
        Box::pin(async {
            Ok(Running { cluster: self.cluster.clone(), wire: self.simulation.wire(), access })
        })
    }

    fn clean_up<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<()>> {
        let logs = setup.folder.join("logs");
        for (node, text) in self.simulation.take_logs() {
            let path = logs.join(format!("node-{node}.log"));
            let file = fs::create_dir_all(&logs).and_then(|()| File::create_new(&path));
            // The verdict does not depend on it.
            if let Err(error) = file.and_then(|file| Log::new(file).write_all(text.as_bytes())) {
                (setup.tell)(&format!("warning: cannot keep {}: {error}", path.display()));
            }
        }
        Box::pin(async { Ok(()) })
    }
}
