//! From a scenario to a plan. Everything that can refuse a run is here, before anything starts.

mod app;
mod client_driver;
mod credentials;
mod draft;
mod drawn;
mod dry_run;
mod external;
mod extras;
mod faults;
mod footprint;
mod inspect;
mod limits;
mod operations;
mod serving;
mod shape;
mod started;

use anyhow::Result;
use highwater_cluster::Backend;
use highwater_history::{Acks, FORMAT, FaultKind, Header};
use highwater_nemesis::{Length, Step, check_steps};
use highwater_workloads::{TopicPlan, WorkloadPlan};

pub(crate) use client_driver::ClientDriver;
pub use credentials::read_credentials;
use draft::ClusterDraft;
pub use draft::Draft;
pub use dry_run::DryRun;
pub use faults::{FaultPlan, Schedule};
pub(crate) use limits::check_max_outage;
pub use limits::{check_range, check_time_limit};

use crate::scenario::{SandboxMode, Scenario, Switch, Workload};

/// A run with nothing left open, which is known to be possible on this machine.
pub struct Plan {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) test: TestPlan,
}

/// What is done with the cluster.
pub(crate) struct TestPlan {
    pub header: Header,
    pub topic: TopicPlan,
    pub clients: WorkloadPlan,
    /// None for librdkafka.
    pub client_driver: Option<ClientDriver>,
    pub service_command: Option<String>,
    pub faults: FaultPlan,
    pub stored: StoredScenario,
}

/// The scenario that gives this plan again. A run writes it down, and reads no setting from it.
pub(crate) struct StoredScenario(Scenario);

impl Scenario {
    /// Fills in the defaults, refuses what cannot work, and fetches what the target and the client need. It contacts an
    /// external cluster, but changes nothing there.
    pub fn plan(&self) -> Result<Plan> {
        self.draft()?.plan()
    }
}

impl Draft {
    /// The second half of [`Scenario::plan`]. It enters no namespace and, where one may follow, leaves no thread behind.
    pub fn plan(self) -> Result<Plan> {
        highwater_secrets::remove_abandoned_folders();
        self.completed.clone().without_secrets(self.resolve())
    }

    fn resolve(mut self) -> Result<Plan> {
        self.keep_faults_for_clients()?;
        let Self { target, mut clients, mut faults, completed, .. } = self;
        if !clients.is_driven {
            let check = if target.is_simulated() {
                highwater_sim::check_client_setting
            } else {
                highwater_clients::check_client_setting
            };
            clients.client_config.iter().try_for_each(|(key, value)| check(key, value))?;
        }
        let (backend, topic) = match self.cluster {
            ClusterDraft::Started(started) => started.resolve(&target, &clients, &mut faults)?,
            ClusterDraft::External(external) => external.inspect(&target, &mut clients, &mut faults)?,
        };
        // The user's settings may not go together.
        let has_client_settings =
            !completed.client_config.is_empty() || completed.client_properties.is_some();
        if has_client_settings && !clients.is_driven && !target.is_simulated() {
            let (producers, consumers) = clients.sample_settings(backend.info().timeouts);
            highwater_clients::check_combinations(producers.into_iter(), consumers.into_iter())?;
        }
        let header = Header {
            format: FORMAT,
            guarantee: self.guarantee,
            seed: clients.seed,
            scenario: completed.name.clone(),
            workload: clients.workload.to_string(),
            target: backend.info().target.clone(),
            topic: topic.as_asked(clients.workload),
            faults: faults.expected(),
            faults_required: !faults.are_optional,
            max_outage_ms: completed.max_outage.map(|limit| limit.0.as_millis() as u64),
        };
        check_steps(faults.steps(), backend.info(), &header.topic, clients.workload.coordinators())?;
        backend.check_reachable()?;
        let test = TestPlan {
            client_driver: ClientDriver::obtain(&self.client, &clients, backend.distribution())?,
            service_command: completed.app.clone(),
            stored: StoredScenario::new(completed, &header),
            header,
            topic,
            clients,
            faults,
        };
        Ok(Plan { backend, test })
    }

    fn keep_faults_for_clients(&mut self) -> Result<()> {
        let is_app = self.clients.workload == Workload::App;
        let lacks_relay = self.target.is_external() && self.clients.is_driven;
        self.faults.keep_possible(|kind| match kind {
            FaultKind::Request if is_app => {
                Some("a request fault catches only Highwater's own clients, and --app has none".to_owned())
            }
            _ if lacks_relay && highwater_cluster::external::RELAYED_FAULTS.contains(&kind) => Some(format!(
                "{kind} on an external cluster needs a relay that only librdkafka can use; leave --client out"
            )),
            _ => None,
        })
    }
}

impl Plan {
    /// The first line of the history: the seed, the guarantee, the cluster and the topic.
    pub fn header(&self) -> &Header {
        &self.test.header
    }

    pub fn workload(&self) -> Workload {
        self.test.clients.workload
    }

    pub fn faults(&self) -> &FaultPlan {
        &self.test.faults
    }

    /// Such as `kafka-clients 4.1.2`. None for the built-in librdkafka.
    pub fn client_library(&self) -> Option<&str> {
        self.test.client_driver.as_ref().map(|driver| driver.library.as_str())
    }

    /// Such a run cannot pass.
    pub fn acknowledges_nothing(&self) -> bool {
        self.test.clients.acks.iter().all(|acks| *acks == Acks::None)
    }
}

impl StoredScenario {
    fn new(mut scenario: Scenario, Header { target, .. }: &Header) -> Self {
        scenario.elr = scenario.elr.or((target.elr && !target.external).then_some(Switch(true)));
        if scenario.target().has_own_disks() && !target.simulated {
            scenario.sandbox = Some(if target.sandboxed { SandboxMode::On } else { SandboxMode::Off });
        }
        scenario.anchor_paths(&std::env::current_dir().unwrap_or_default());
        Self(scenario)
    }

    pub fn to_toml(&self) -> Result<String> {
        self.0.to_toml()
    }

    /// The same with the steps that its random faults took, on a cluster with this session timeout.
    pub fn to_script(&self, steps: &[Step], session_timeout: std::time::Duration) -> Result<String> {
        let paced_for = Some(Length(session_timeout));
        Scenario { time: None, paced_for, optional_faults: true, ..self.0.with_steps(steps) }.to_toml()
    }

    /// For a run in another process.
    pub fn into_scenario(self) -> Scenario {
        self.0
    }
}

fn check_cleanup_policy(topic: &TopicPlan, workload: Workload) -> Result<()> {
    let compacted = topic.config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
    anyhow::ensure!(
        !compacted || workload == Workload::Retention,
        "cleanup.policy=compact is checked by --workload retention and by --extras compaction, not by {workload} alone"
    );
    Ok(())
}
