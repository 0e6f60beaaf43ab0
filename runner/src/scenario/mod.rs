//! A scenario: the settings of a run and, if it is scripted, its steps.

pub mod builtin;
mod client;
mod config;
pub mod file;
mod overlay;
pub mod trust;
mod values;
mod withheld;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use highwater_cluster::TargetSpec;
use highwater_history::{Expectation, Guarantee};
use highwater_nemesis::{Step, StepTable};
use serde::{Deserialize, Serialize};

pub use client::ClientChoice;
pub use config::Config;
pub use highwater_cluster::SandboxMode;
pub use highwater_nemesis::Length;
pub use highwater_workloads::{Rate, Workload};
pub use values::{AcksList, ExtraList, FaultList, RateSetting, Switch, TimeoutsChoice};
pub(crate) use withheld::Secrets;

/// What is asked of a run, in the form of scenario files. A setting that is left out gets its default, or is drawn from
/// the seed. Each field without a comment is the flag of `highwater run` that has the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scenario {
    /// The version of the file that it was read from.
    pub format: Option<u32>,
    /// What results and reports call it.
    pub name: Option<String>,
    /// A sentence for the report.
    pub description: Option<String>,
    pub target: Option<TargetSpec>,
    pub sandbox: Option<SandboxMode>,
    pub seed: Option<u64>,
    pub guarantee: Option<Guarantee>,
    pub max_outage: Option<Length>,
    pub brokers: Option<u32>,
    pub controllers: Option<u32>,
    pub combined: Option<bool>,
    pub log_dirs: Option<u32>,
    pub tiered: Option<bool>,
    pub upgrade_to: Option<TargetSpec>,
    pub metadata_version: Option<String>,
    pub replication_factor: Option<u32>,
    pub partitions: Option<u32>,
    pub elr: Option<Switch>,
    pub timeouts: Option<TimeoutsChoice>,
    pub bug: Option<String>,

    pub client_properties: Option<PathBuf>,
    /// It is never stored, since it may hold a secret.
    #[serde(skip_serializing)]
    pub token_command: Option<String>,
    pub topic_prefix: Option<String>,
    pub topic: Option<String>,
    pub like_topic: Option<String>,
    pub fault_commands: Option<PathBuf>,
    pub workload: Option<Workload>,
    pub client: Option<ClientChoice>,
    /// It is never stored either.
    #[serde(skip_serializing)]
    pub app: Option<String>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub template: Option<PathBuf>,
    pub id: Option<String>,
    pub output_id: Option<String>,
    pub expect: Option<Expectation>,
    pub app_timeout: Option<Length>,
    pub acks: Option<AcksList>,
    pub consumers: Option<u32>,
    pub rate: Option<RateSetting>,
    pub record_size: Option<u32>,
    pub keys: Option<u32>,
    pub extras: Option<ExtraList>,
    pub time: Option<Length>,
    pub faults: Option<FaultList>,
    /// `faults` were defaults rather than the user's wish, so a run may do without some of them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional_faults: bool,
    pub overlap: Option<u32>,
    pub writeback: Option<Length>,
    /// The session timeout that the steps' waits and timeouts assume. On a cluster with another, they are scaled.
    pub paced_for: Option<Length>,
    #[serde(skip_serializing_if = "Config::is_empty")]
    pub topic_config: Config,
    #[serde(skip_serializing_if = "Config::is_empty")]
    pub broker_config: Config,
    #[serde(skip_serializing_if = "Config::is_empty")]
    pub client_config: Config,
    /// What the seed drew, in a stored run.
    pub drawn: Option<Drawn>,
    /// The script, as a file has it. Without one, faults are random.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepTable>,
}

/// One seed's settings. They are kept apart from the user's, because those that suit its simulated hardware could,
/// under another seed or on another target, starve a healthy cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Drawn {
    /// Only on `sim`, where what a seed has drawn is used again.
    pub seed: Option<u64>,
    pub broker_config: Config,
    pub client_config: Config,
}

/// A drawn seed has 32 bits, so that it is short to type.
pub fn seed_or_random(given: Option<u64>) -> Result<u64> {
    given.map_or_else(|| getrandom::u32().map(u64::from), Ok).map_err(anyhow::Error::msg)
}

impl Scenario {
    /// Makes each relative path relative to `folder`, as a path in a file should be.
    pub fn anchor_paths(&mut self, folder: &Path) {
        self.target.iter_mut().chain(&mut self.upgrade_to).for_each(|target| target.anchor(folder));
        for path in
            [&mut self.client_properties, &mut self.fault_commands, &mut self.template].into_iter().flatten()
        {
            *path = folder.join(&*path);
        }
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        let numbered = (1..).zip(&self.steps);
        numbered.map(|(number, table)| table.to_step().with_context(|| format!("step {number}"))).collect()
    }

    /// The target that it names, or else the default.
    pub fn target(&self) -> &TargetSpec {
        self.target.as_ref().unwrap_or(&TargetSpec::Bundled)
    }

    /// The workload that it names, or that its other settings imply.
    pub fn given_workload(&self) -> Option<Workload> {
        self.workload.or(self.app.as_ref().map(|_| Workload::App))
    }

    /// `none` overrides a bug, and is no bug itself. Call this once nothing more is laid over the scenario.
    pub fn resolve_bug_none(&mut self) {
        self.bug.take_if(|bug| bug == "none");
    }

    pub fn with_seed(&self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self.clone() }
    }

    /// The same settings with these steps, in place of any others or of random faults.
    pub fn with_steps(&self, steps: &[Step]) -> Self {
        let steps: Vec<_> = steps.iter().map(StepTable::from).collect();
        if steps.is_empty() {
            let (faults, time) = (Some(FaultList(Vec::new())), self.time.or(Some(Length::default())));
            return Self { steps, faults, time, overlap: None, paced_for: None, ..self.clone() };
        }
        Self { steps, faults: None, overlap: None, ..self.clone() }
    }
}
