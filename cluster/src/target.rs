//! From a `--target` value and a plan to something that is known to be runnable.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{FaultKind, Layer, Target, Version};
use highwater_interfaces::{Capabilities, Capability, ClusterInfo, ClusterPlan, NodePlan, ProcessRoles};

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
    pub(crate) plan: ClusterPlan,
    pub(crate) profile: TargetProfile,
    pub(crate) launcher: Arc<dyn NodeLauncher>,
    /// The plan's second release, and what starts a node as that one.
    upgrade: Option<(String, Arc<dyn NodeLauncher>)>,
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
        let (mut distribution, mut upgrade) = (None, None);
        let (profile, launcher) = match spec {
            TargetSpec::Bundled => bundled::resolve(plan, executable)?,
            TargetSpec::Sim | TargetSpec::Docker(_) | TargetSpec::External(_) => {
                bail!("{spec} does not run as processes of Highwater's")
            }
            TargetSpec::Command(file) => command::resolve(file, plan, executable)?,
            TargetSpec::KafkaVersion(_) | TargetSpec::KafkaDir(_) => {
                let releases = kafka::Releases::obtain(spec, plan, progress)?;
                if let Some(other) = &releases.other {
                    upgrade = Some((other.version().to_owned(), releases.resolve(other, progress)?.1));
                }
                releases.resolve(distribution.insert(releases.first.clone()), progress)?
            }
        };
        Ok(Self {
            name: spec.to_string(),
            nodes: first_nodes(plan, profile.has_controllers),
            distribution,
            plan: plan.clone(),
            profile,
            launcher,
            upgrade,
        })
    }

    pub fn info(&self, sandboxed: bool) -> ClusterInfo {
        let version = self.profile.version.as_deref().and_then(Version::parse);
        let is_emulated = |kind: &FaultKind| match kind.layer() {
            Layer::DiskIo => !sandboxed && self.profile.notes_fsyncs,
            Layer::Network => !sandboxed && self.profile.relayable,
            Layer::Node | Layer::Kafka => false,
        };
        let ids = |has_role: &dyn Fn(ProcessRoles) -> bool| {
            Vec::from_iter(self.nodes.iter().filter(|node| has_role(node.roles)).map(|node| node.id))
        };
        let voters = self.nodes.iter().filter(|node| node.roles.is_controller()).count();
        let target = Target {
            name: self.name.clone(),
            version: self.profile.version.clone(),
            upgrade_to: self.upgrade.as_ref().map(|(release, _)| release.clone()),
            brokers: ids(&ProcessRoles::is_broker),
            // Nothing is known of how the brokers of a `command:` file agree among themselves.
            controllers: ids(&|roles| roles == ProcessRoles::Controller || self.plan.combined),
            replication: self.profile.replication,
            // A broker of no known version is held to the weaker promise in both cases.
            strict_min_isr: version.is_some_and(Version::has_strict_min_isr),
            automatic_unclean_election: version.is_none_or(Version::has_automatic_unclean_election),
            elr: self.profile.elr,
            controller_commits_before_fsync: self.distribution.is_some() && voters == 1,
            tiered: self.plan.tiered,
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
        let of_kafka = [ChangeReleases, RaiseFeatures, MoveLogDirs, FailLogDirs, ChangeQuorum];
        let of_kafka = of_kafka.into_iter().filter(|_| self.distribution.is_some());
        let mut all = Capabilities::new(
            others.into_iter().chain(network).chain(of_kafka),
            format!("{{fault}} cannot be made on {name}"),
        );
        if self.distribution.is_some() && !sandboxed {
            all =
                all.without(&[FailLogDirs], format!("{{fault}} needs the sandbox's disk; {ENABLE_SANDBOX}"));
        }
        if let Some(first) = &self.distribution {
            let releases =
                [first.version()].into_iter().chain(self.upgrade.iter().map(|(it, _)| it.as_str()));
            all = kafka::limit_capabilities(all, &self.plan, releases.filter_map(Version::parse).min());
        }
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
        if !member.plan().is_some_and(|node| node.is_upgraded) {
            return Ok(&*self.launcher);
        }
        Ok(&*self.upgrade.as_ref().context("this run has no second release; name one with --upgrade-to")?.1)
    }
}

fn first_nodes(plan: &ClusterPlan, has_controllers: bool) -> Vec<NodePlan> {
    let controllers = plan.controller_ids().into_iter().filter(|_| has_controllers);
    let roles = if has_controllers { ProcessRoles::Broker } else { ProcessRoles::Combined };
    let broker = |id| NodePlan::new(id, roles);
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
    check_needs_no_kafka(spec, plan)?;
    plan.broker_config.keys().try_for_each(|key| properties::check_key(key))
}

/// Refuses the flags that only a `kafka:` target takes, on any other.
pub(crate) fn check_needs_no_kafka(spec: &TargetSpec, plan: &ClusterPlan) -> Result<()> {
    for (flag, is_given) in [
        ("--upgrade-to", plan.upgrade_to.is_some()),
        ("--metadata-version", plan.metadata_version.is_some()),
        ("--combined", plan.combined),
        ("--log-dirs", plan.extra_log_dirs > 0),
        ("--tiered", plan.tiered),
    ] {
        ensure!(!is_given || spec.has_kafka_jars(), "{flag} needs a kafka: target, not {spec}");
    }
    Ok(())
}
