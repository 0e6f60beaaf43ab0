//! Common beliefs about Kafka, each settled by what an experiment observes.
//!
//! Where faults under load can settle one, it is a scenario. The others need single requests, and get a lab.

mod catalogue;
mod clients;
mod defaults;
mod flushing;
mod java;
mod lab;
mod log;
mod removal;
mod replication;
mod scenarios;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures::future::LocalBoxFuture;
use futures::{FutureExt, TryFutureExt};
use highwater_checker::RunResult;
use highwater_history::FaultKind;
use highwater_report::claims::{ClaimResult, Outcome};
use highwater_workloads::Workload;
use serde::{Deserialize, Serialize};

pub use catalogue::CLAIMS;
use lab::Lab;

use crate::runs::{Observed, RunLauncher};
use highwater_runner::Plan;
use highwater_runner::interrupt::Interrupt;
use highwater_runner::run::{Activity, RunOptions};
use highwater_runner::scenario::{ClientChoice, FaultList, Scenario};
use highwater_runner::store::{HISTORY_FILE, RunFolder, SCENARIO_FILE};

const EVIDENCE_FILE: &str = "evidence.json";

pub struct Claim {
    pub id: &'static str,
    pub belief: &'static str,
    method: Method,
}

enum Method {
    Scenarios(fn(&Scenario) -> Vec<Scenario>, fn(&[Observed]) -> Result<Settled>),
    Lab(Rig, for<'a> fn(Lab<'a>) -> LocalBoxFuture<'a, Result<Settled>>),
}

/// The cluster that a lab needs.
#[derive(Clone, Copy)]
struct Rig {
    brokers: u32,
    faults: &'static [FaultKind],
    broker_config: &'static [(&'static str, &'static str)],
    /// The workload whose broker settings it needs.
    set_up_for: Workload,
    /// It measures time, or what a real client does.
    needs_reality: bool,
    /// Only Kafka itself can answer, and its files must be within reach.
    needs_kafka: bool,
    has_java_client: bool,
}

#[derive(Serialize, Deserialize)]
struct Settled {
    outcome: Outcome,
    evidence: String,
}

impl Settled {
    fn holds_if(holds: bool, evidence: String) -> Result<Self> {
        Ok(Self { outcome: if holds { Outcome::Holds } else { Outcome::Refuted }, evidence })
    }
}

impl Claim {
    pub fn find(id: &str) -> Result<&'static Self> {
        CLAIMS.iter().find(|claim| claim.id == id).with_context(|| {
            format!(
                "there is no claim {id:?}; choose from {}",
                Vec::from_iter(CLAIMS.iter().map(|claim| claim.id)).join(", ")
            )
        })
    }

    /// The runs that it takes, or why this target cannot settle it.
    pub fn plan(&self, base: &Scenario) -> Result<Vec<Scenario>> {
        let scenarios = match &self.method {
            Method::Scenarios(scenarios, _) => scenarios(base),
            Method::Lab(rig, _) => {
                ensure!(
                    !(rig.needs_reality && base.target().is_simulated()),
                    "it needs real clients or real time, which the simulator lacks"
                );
                ensure!(
                    !rig.needs_kafka || base.target().has_kafka_jars(),
                    "it is about how Kafka reads its own files, so it needs --target kafka:VERSION"
                );
                let mut scenario = base.clone();
                (scenario.brokers, scenario.workload) = (Some(rig.brokers), Some(rig.set_up_for));
                scenario.faults = Some(FaultList(rig.faults.to_vec()));
                scenario.client = rig.has_java_client.then_some(ClientChoice::Java(None));
                rig.broker_config
                    .iter()
                    .for_each(|(key, value)| scenario.broker_config.set_default(key, value));
                vec![scenario]
            }
        };
        scenarios.iter().try_for_each(|scenario| scenario.plan().map(drop))?;
        Ok(scenarios)
    }

    /// An experiment that proves nothing is made once more.
    pub fn settle(&self, plan: &Result<Vec<Scenario>>, launcher: &RunLauncher) -> ClaimResult {
        let Settled { outcome, evidence } = match plan {
            Err(why) => {
                Settled { outcome: Outcome::NotApplicable, evidence: format!("Not tested: {why:#}.") }
            }
            Ok(scenarios) => self
                .attempt(scenarios, launcher, "")
                .or_else(|_| self.attempt(scenarios, launcher, "-again"))
                .unwrap_or_else(|error| Settled {
                    outcome: Outcome::Inconclusive,
                    evidence: format!("{error:#}"),
                }),
        };
        ClaimResult { belief: self.belief, outcome, evidence }
    }

    fn attempt(&self, scenarios: &[Scenario], launcher: &RunLauncher, suffix: &str) -> Result<Settled> {
        let folder = |number: usize| {
            let number = if scenarios.len() > 1 { format!("-{number}") } else { String::new() };
            launcher.place(&format!("{}{number}{suffix}", self.id)).1
        };
        let Method::Scenarios(_, judge) = &self.method else {
            return self.in_lab(&scenarios[0], launcher, &folder(1));
        };
        let observe = |(number, scenario)| {
            let observed = launcher.observe(scenario, &folder(number))?;
            ensure!(observed.result.inconclusive.is_empty(), "{}", observed.result.inconclusive.join("; "));
            ensure!(observed.began_in_sync, "a follower had fallen behind before the first fault");
            Ok(observed)
        };
        judge(&(1..).zip(scenarios).map(observe).collect::<Result<Vec<_>>>()?)
    }

    fn in_lab(&self, scenario: &Scenario, launcher: &RunLauncher, folder: &Path) -> Result<Settled> {
        let result = launcher.run(scenario, Some(self.id), folder)?;
        let Ok(evidence) = std::fs::read(folder.join(EVIDENCE_FILE)) else {
            ensure!(!result.interrupted, "it was interrupted");
            bail!("{}", result.inconclusive.first().map_or("it left no evidence", String::as_str));
        };
        Ok(serde_json::from_slice(&evidence)?)
    }
}

/// The side of a lab that runs in the cluster's own process. It leaves the evidence and the nodes' logs.
pub fn experiment(id: &str, plan: Plan, folder: &RunFolder, interrupt: &Interrupt) -> Result<RunResult> {
    let Method::Lab(_, experiment) = Claim::find(id)?.method else { bail!("{id} is not settled in a lab") };
    let settled = std::rc::Rc::new(RefCell::new(None));
    let activity = Activity::Experiment(&|world| {
        let settled = settled.clone();
        experiment(Lab(world)).map_ok(move |found| drop(settled.replace(Some(found)))).boxed_local()
    });
    let result = plan.run_here(&RunOptions::new(activity, folder, interrupt))?;
    // They hold none of the lab's requests, so they could be neither checked nor replayed.
    [HISTORY_FILE, SCENARIO_FILE]
        .iter()
        .try_for_each(|name| std::fs::remove_file(folder.path().join(name)))?;
    if let Some(settled) = settled.take() {
        folder.write(EVIDENCE_FILE, &serde_json::to_string_pretty(&settled)?)?;
    }
    Ok(result)
}
