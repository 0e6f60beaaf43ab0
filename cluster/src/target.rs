//! From a `--target` value and a plan to something that is known to be runnable.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{FaultKind, Layer, Target, Version};
use highwater_interfaces::{
    Capabilities, Capability, ClusterInfo, ClusterPlan, Needs, NodePlan, ProcessRoles,
};

use crate::launcher::{NodeLauncher, TargetProfile};
use crate::layout::Member;
use crate::{Distribution, TargetSpec, bundled, command, kafka, properties};

/// Broker ids must stay below the first controller's.
const MAX_NODES: u32 = 100;
const ENABLE_SANDBOX: &str = "run with --sandbox on (`highwater doctor` says how to allow it)";

/// A target that has been checked against its plan and has all that it needs on this machine.
#[derive(Clone)]
pub struct ResolvedTarget {
    name: String,
    pub(crate) nodes: Vec<NodePlan>,
    /// The jars and the Java of a `kafka:` target.
    pub(crate) distribution: Option<Distribution>,
    pub(crate) needs: Needs,
    pub(crate) profile: TargetProfile,
    pub(crate) launcher: Arc<dyn NodeLauncher>,
    /// For each other release that the plan names.
    other_launchers: BTreeMap<String, Arc<dyn NodeLauncher>>,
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
        let mut other_launchers = BTreeMap::new();
        for release in &plan.other_releases {
            // The cluster's features are those that it was formatted with.
            let plan = ClusterPlan { elr: Some(profile.elr), ..plan.clone() };
            let (_, launcher) = kafka::resolve(&Distribution::release(release, progress)?, &plan, progress)?;
            other_launchers.insert(release.clone(), launcher);
        }
        Ok(Self {
            name: spec.to_string(),
            nodes: first_nodes(plan, profile.has_controllers),
            distribution,
            needs: plan.needs,
            profile,
            launcher,
            other_launchers,
        })
    }

    pub fn info(&self, sandboxed: bool) -> ClusterInfo {
        let version = self.profile.version.as_deref().and_then(Version::parse);
        let is_emulated = |kind: &FaultKind| match kind.layer() {
            Layer::DiskIo => !sandboxed && self.profile.notes_fsyncs,
            Layer::Network => !sandboxed && self.profile.relayable,
            Layer::Node | Layer::Kafka => false,
        };
        let (brokers, controllers): (Vec<_>, Vec<_>) =
            self.nodes.iter().partition(|node| node.roles.is_broker());
        let voters = self.nodes.iter().filter(|node| node.roles.is_controller()).count();
        let target = Target {
            name: self.name.clone(),
            version: self.profile.version.clone(),
            brokers: brokers.iter().map(|node| node.id).collect(),
            controllers: controllers.iter().map(|node| node.id).collect(),
            replication: self.profile.replication,
            // A broker of no known version is held to the weaker promise in both cases.
            strict_min_isr: version.is_some_and(Version::has_strict_min_isr),
            automatic_unclean_election: version.is_none_or(Version::has_automatic_unclean_election),
            elr: self.profile.elr,
            controller_commits_before_fsync: self.distribution.is_some() && voters == 1,
            external: false,
            simulated: false,
            sandboxed,
            emulated: FaultKind::ALL.iter().copied().filter(is_emulated).collect(),
            shortened_timeouts: self.profile.shortened_timeouts.clone(),
        };
        ClusterInfo { target, timeouts: self.profile.timeouts, capabilities: self.capabilities(sandboxed) }
    }

    pub fn capabilities(&self, sandboxed: bool) -> Capabilities {
        use Capability::*;
        let name = &self.name;
        let network = [BlockClientTraffic, BlockNodeTraffic, InterceptRequests];
        let others = [
            ControlProcesses,
            ChangeNodes,
            CutPower,
            ReplaceDisks,
            DegradeDisks,
            ShiftClocks,
            AssistRecovery,
        ];
        let mut all = Capabilities::new(
            others.into_iter().chain(network).chain(self.distribution.is_some().then_some(ChangeReleases)),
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

    pub(crate) fn launcher_of(&self, member: &Member) -> Result<&dyn NodeLauncher> {
        let Some(release) = member.plan().and_then(|node| node.release.as_ref()) else {
            return Ok(&*self.launcher);
        };
        let found = self.other_launchers.get(release).map(|launcher| &**launcher);
        found.with_context(|| {
            format!("Kafka {release} is not among the releases that were fetched for this run")
        })
    }
}

fn first_nodes(plan: &ClusterPlan, has_controllers: bool) -> Vec<NodePlan> {
    let controllers = plan.controller_ids().into_iter().filter(|_| has_controllers);
    let roles = if has_controllers { ProcessRoles::Broker } else { ProcessRoles::Combined };
    let broker = |id| NodePlan { log_dirs: 1 + plan.extra_log_dirs, ..NodePlan::new(id, roles) };
    let controllers = controllers.map(|id| NodePlan::new(id, ProcessRoles::Controller));
    controllers.chain(plan.broker_ids().into_iter().map(broker)).collect()
}

pub(crate) fn check_plan(spec: &TargetSpec, plan: &ClusterPlan) -> Result<()> {
    for (flag, count) in [("--brokers", plan.brokers), ("--controllers", plan.controllers)] {
        ensure!((1..=MAX_NODES).contains(&count), "{flag} must be from 1 to {MAX_NODES}, not {count}");
    }
    ensure!(
        plan.bug.is_none() || *spec == TargetSpec::Bundled,
        "--bug plants a bug in the bundled broker, and {spec} has none; drop --bug or use --target bundled"
    );
    ensure!(
        spec.has_kafka_jars()
            || !(plan.combined || plan.extra_log_dirs > 0 || !plan.other_releases.is_empty()),
        "combined nodes, several log folders and other releases need a kafka: target, not {spec}"
    );
    plan.broker_config.keys().try_for_each(|key| properties::check_key(key))
}
