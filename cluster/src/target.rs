//! From a `--target` value and a plan to something that is known to be runnable.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use highwater_history::{FaultKind, NodeId, Target, Version};
use highwater_interfaces::{ClusterPlan, Needs, Pace};

use crate::driver::{Driver, Facts};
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
    pub(crate) facts: Facts,
    pub(crate) driver: Arc<dyn Driver>,
}

/// Checks everything that can be checked before a start, and fetches what is missing. Starts no thread.
pub fn resolve(
    spec: &TargetSpec,
    plan: &ClusterPlan,
    progress: &mut dyn FnMut(&str),
) -> Result<ResolvedTarget> {
    resolve_with(spec, plan, None, progress)
}

impl ResolvedTarget {
    /// [`resolve`] for a program that is not `highwater` itself. `executable` runs the bundled broker's nodes.
    pub fn with_executable(
        spec: &TargetSpec,
        plan: &ClusterPlan,
        executable: PathBuf,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        resolve_with(spec, plan, Some(executable), progress)
    }

    /// Its nodes and promises, for the history's header.
    pub fn describe(&self, sandboxed: bool) -> Target {
        let version = self.facts.version.as_deref().and_then(Version::parse);
        let emulated = [
            FaultKind::PowerLoss,
            FaultKind::Partition,
            FaultKind::DiskFull,
            FaultKind::SlowDisk,
            FaultKind::Delay,
        ]
        .into_iter()
        .filter(|fault| !sandboxed && self.cannot_make(*fault, false).is_none());
        Target {
            name: self.name.clone(),
            version: self.facts.version.clone(),
            brokers: self.brokers.clone(),
            controllers: self.controllers.clone(),
            replication: self.facts.replication,
            // A broker of no known version is held to the weaker promise in both cases.
            strict_min_isr: version.is_some_and(Version::has_strict_min_isr),
            automatic_unclean_election: version.is_none_or(Version::has_automatic_unclean_election),
            elr: self.facts.elr,
            controller_commits_before_fsync: self.distribution.is_some() && self.controllers.len() == 1,
            external: false,
            simulated: false,
            sandboxed,
            emulated: emulated.collect(),
            shortened_timeouts: self.facts.shortened_timeouts.clone(),
        }
    }

    /// Why this fault cannot be made, with the fix. None if it can.
    pub fn cannot_make(&self, fault: FaultKind, sandboxed: bool) -> Option<String> {
        let name = &self.name;
        match fault {
            FaultKind::PowerLoss if !sandboxed && !self.facts.notes_fsyncs => Some(format!(
                "power-loss on {name} needs the sandbox's disk, which knows what was fsynced; {ENABLE_SANDBOX}"
            )),
            FaultKind::DiskFull | FaultKind::SlowDisk if !sandboxed && !self.facts.notes_fsyncs => {
                Some(format!("{fault} on {name} needs the sandbox's disk; {ENABLE_SANDBOX}"))
            }
            FaultKind::Clock if self.facts.conditions.is_none() => Some(match self.distribution {
                Some(_) => format!(
                    "clock on {name} needs libfaketime; on Debian and Ubuntu, run: sudo apt-get install libfaketime"
                ),
                None => format!("Highwater cannot move the clock of {name}; leave clock out of --faults"),
            }),
            FaultKind::Partition | FaultKind::Delay | FaultKind::Request
                if !sandboxed && !self.facts.relayable =>
            {
                Some(format!(
                    "{fault} on {name} needs the sandbox's network; {ENABLE_SANDBOX}, or set `relay = true` in \
                 the file if its nodes talk to each other as Kafka's do"
                ))
            }
            _ => None,
        }
    }

    /// Whether its controllers answer Fetch for `__cluster_metadata` with KRaft's records.
    pub fn serves_metadata_log(&self) -> bool {
        self.facts.serves_metadata_log
    }

    pub fn pace(&self) -> Pace {
        self.facts.pace
    }

    /// The jars and the Java of a `kafka:` target.
    pub fn distribution(&self) -> Option<&Distribution> {
        self.distribution.as_ref()
    }
}

fn resolve_with(
    spec: &TargetSpec,
    plan: &ClusterPlan,
    executable: Option<PathBuf>,
    progress: &mut dyn FnMut(&str),
) -> Result<ResolvedTarget> {
    check_plan(spec, plan)?;
    let executable = || executable.map_or_else(std::env::current_exe, Ok);
    let mut distribution = None;
    let (facts, driver) = match spec {
        TargetSpec::Bundled => bundled::resolve(plan, executable()?)?,
        TargetSpec::Docker(_) | TargetSpec::External(_) => {
            bail!("{spec} does not run as processes of Highwater's")
        }
        TargetSpec::Command(file) => command::resolve(file, plan, executable()?)?,
        TargetSpec::KafkaVersion(version) => {
            // A plan that cannot work is refused before the download, not after it.
            kafka::check_plan(version, plan)?;
            kafka::resolve(distribution.insert(Distribution::release(version, progress)?), plan, progress)?
        }
        TargetSpec::KafkaDir(dir) => {
            kafka::resolve(distribution.insert(Distribution::folder(dir)?), plan, progress)?
        }
    };
    Ok(ResolvedTarget {
        name: spec.to_string(),
        brokers: plan.broker_ids(),
        controllers: if facts.has_controllers { plan.controller_ids() } else { Vec::new() },
        distribution,
        needs: plan.needs,
        facts,
        driver,
    })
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
