//! From a `--target` value and a plan to something that is known to be runnable.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use highwater_history::{FaultKind, Layer, NodeId, Target, Version};
use highwater_interfaces::{Capabilities, Capability, ClusterPlan, Needs, Timeouts};

use crate::launcher::{NodeLauncher, TargetProfile};
use crate::{Distribution, TargetSpec, bundled, command, kafka, properties};

/// Broker ids must stay below the first controller's.
const MAX_NODES: u32 = 100;
const ENABLE_SANDBOX: &str = "run with --sandbox on (`highwater doctor` says how to allow it)";

/// A target that has been checked against its plan and has all that it needs on this machine.
pub struct ResolvedTarget {
    name: String,
    brokers: Vec<NodeId>,
    controllers: Vec<NodeId>,
    distribution: Option<Distribution>,
    pub(crate) needs: Needs,
    pub(crate) profile: TargetProfile,
    pub(crate) launcher: Arc<dyn NodeLauncher>,
}

impl ResolvedTarget {
    /// Checks everything that can be checked before a start, and fetches what is missing. Starts no thread.
    /// `executable` runs the bundled broker's nodes.
    pub fn new(
        spec: &TargetSpec,
        plan: &ClusterPlan,
        executable: PathBuf,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        check_plan(spec, plan)?;
        let mut distribution = None;
        let (profile, launcher) = match spec {
            TargetSpec::Bundled => bundled::resolve(plan, executable)?,
            TargetSpec::Sim | TargetSpec::Docker(_) | TargetSpec::External(_) => {
                bail!("{spec} does not run as processes of Highwater's")
            }
            TargetSpec::Command(file) => command::resolve(file, plan, executable)?,
            TargetSpec::KafkaVersion(version) => {
                // A plan that cannot work is refused before the download, not after it.
                kafka::check_plan(version, plan)?;
                kafka::resolve(
                    distribution.insert(Distribution::release(version, progress)?),
                    plan,
                    progress,
                )?
            }
            TargetSpec::KafkaDir(dir) => {
                kafka::resolve(distribution.insert(Distribution::folder(dir)?), plan, progress)?
            }
        };
        Ok(Self {
            name: spec.to_string(),
            brokers: plan.broker_ids(),
            controllers: if profile.has_controllers { plan.controller_ids() } else { Vec::new() },
            distribution,
            needs: plan.needs,
            profile,
            launcher,
        })
    }

    /// Its nodes and promises, for the history's header.
    pub fn describe(&self, sandboxed: bool) -> Target {
        let version = self.profile.version.as_deref().and_then(Version::parse);
        let is_emulated = |kind: &FaultKind| match kind.layer() {
            Layer::DiskIo => !sandboxed && self.profile.notes_fsyncs,
            Layer::Network => !sandboxed && self.profile.relayable,
            Layer::Node | Layer::Kafka => false,
        };
        Target {
            name: self.name.clone(),
            version: self.profile.version.clone(),
            brokers: self.brokers.clone(),
            controllers: self.controllers.clone(),
            replication: self.profile.replication,
            // A broker of no known version is held to the weaker promise in both cases.
            strict_min_isr: version.is_some_and(Version::has_strict_min_isr),
            automatic_unclean_election: version.is_none_or(Version::has_automatic_unclean_election),
            elr: self.profile.elr,
            controller_commits_before_fsync: self.distribution.is_some() && self.controllers.len() == 1,
            external: false,
            simulated: false,
            sandboxed,
            emulated: FaultKind::ALL.iter().copied().filter(is_emulated).collect(),
            shortened_timeouts: self.profile.shortened_timeouts.clone(),
        }
    }

    pub fn capabilities(&self, sandboxed: bool) -> Capabilities {
        use Capability::*;
        let name = &self.name;
        let network = [BlockClientTraffic, BlockNodeTraffic, InterceptRequests];
        let others = [ControlProcesses, CutPower, ReplaceDisks, DegradeDisks, ShiftClocks, AssistRecovery];
        let mut all = Capabilities::new(
            others.into_iter().chain(network),
            format!("{{fault}} cannot be made on {name}"),
        );
        if !sandboxed && !self.profile.notes_fsyncs {
            let needs = format!("{{fault}} on {name} needs the sandbox's disk");
            all = all
                .without(&[CutPower], format!("{needs}, which knows what was fsynced; {ENABLE_SANDBOX}"))
                .without(&[DegradeDisks], format!("{needs}; {ENABLE_SANDBOX}"));
        }
        if !sandboxed && !self.profile.relayable {
            let reason = format!(
                "{{fault}} on {name} needs the sandbox's network; {ENABLE_SANDBOX}, or set `relay = true` in the \
                 file if its nodes talk to each other as Kafka's do"
            );
            all = all.without(&network, reason);
        }
        if self.profile.conditions.is_none() {
            let reason = match self.distribution {
                Some(_) => format!(
                    "{{fault}} on {name} needs libfaketime; on Debian and Ubuntu, run: sudo apt-get install libfaketime"
                ),
                None => format!("Highwater cannot move the clock of {name}; leave {{fault}} out of --faults"),
            };
            all = all.without(&[ShiftClocks], reason);
        }
        all
    }

    /// Whether its controllers answer Fetch for `__cluster_metadata` with KRaft's records.
    pub fn serves_metadata_log(&self) -> bool {
        self.profile.serves_metadata_log
    }

    pub fn timeouts(&self) -> Timeouts {
        self.profile.timeouts
    }

    /// The jars and the Java of a `kafka:` target.
    pub fn distribution(&self) -> Option<&Distribution> {
        self.distribution.as_ref()
    }
}

pub(crate) fn check_plan(spec: &TargetSpec, plan: &ClusterPlan) -> Result<()> {
    for (flag, count) in [("--brokers", plan.brokers), ("--controllers", plan.controllers)] {
        ensure!((1..=MAX_NODES).contains(&count), "{flag} must be from 1 to {MAX_NODES}, not {count}");
    }
    ensure!(
        plan.bug.is_none() || *spec == TargetSpec::Bundled,
        "--bug plants a bug in the bundled broker, and {spec} has none; drop --bug or use --target bundled"
    );
    plan.broker_config.keys().try_for_each(|key| properties::check_key(key))
}
