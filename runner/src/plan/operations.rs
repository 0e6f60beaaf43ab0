//! Where a run may have operations, and what they need of the cluster.

use anyhow::{Context, Result, ensure};
use highwater_cluster::TargetSpec;
use highwater_history::FaultKind::{self, AddBroker, AddPartitions, RecreateTopic, RetireBroker};
use highwater_interfaces::ClusterPlan;
use highwater_nemesis::faults::{AlterConfig, Resource};
use highwater_nemesis::{Fault, FaultStep, Step};
use highwater_secrets::is_harmless;

use super::FaultPlan;
use crate::scenario::trust::is_inert;
use crate::scenario::{Scenario, Workload};

impl Scenario {
    /// Leaves out the operations that this run cannot have, or refuses it if the user counts on one.
    pub(super) fn keep_possible_operations(&self, faults: &mut FaultPlan, workload: Workload) -> Result<()> {
        let target = self.target();
        let is_unknown = target.is_external() || matches!(target, TargetSpec::Command(_));
        let is_unnamed = is_unknown && faults.kinds == FaultKind::ALL && faults.steps().is_empty();
        faults.keep_possible(|kind| {
            let why = match kind {
                _ if !kind.is_operation() || kind.needs_real_kafka() => return None,
                _ if is_unnamed => "is done on this target only if --faults names it",
                _ if self.topic.is_some() => "changes only a topic of the run's own; leave --topic out",
                AddPartitions | RecreateTopic if workload.has_service() => {
                    "needs Highwater's own clients to follow it, and this workload tests a service"
                }
                AddBroker | RetireBroker if workload == Workload::App => NO_NEW_ADDRESSES,
                _ => return None,
            };
            Some(format!("{kind} {why}"))
        })?;
        (1..).zip(faults.steps()).try_for_each(|(number, step)| match step {
            Step::Fault(FaultStep { fault: Fault::AlterConfig(change), .. }) => {
                check_settings(change, workload).with_context(|| format!("step {number} ({step})"))
            }
            _ => Ok(()),
        })
    }
}

pub(super) const NO_NEW_ADDRESSES: &str =
    "changes the brokers' addresses, which your program is given only once";

/// A scenario can come from anyone, and its steps are stored with the run.
fn check_settings(change: &AlterConfig, workload: Workload) -> Result<()> {
    ensure!(
        change.resource != Resource::ShareGroup || workload == Workload::Share,
        "only the share workload has a share group"
    );
    for (key, value) in &change.set {
        ensure!(
            is_inert(key, value) && is_harmless(key, value),
            "{key:?} is not known as a setting that names no file, class or address, and holds no secret"
        );
    }
    Ok(())
}

/// A client's late request for metadata must not create the deleted topic, with the brokers' defaults.
pub(super) fn prepare_cluster(cluster: &mut ClusterPlan, faults: &[FaultKind], target: &TargetSpec) {
    if faults.contains(&RecreateTopic) && !matches!(target, TargetSpec::Command(_)) {
        cluster.broker_config.entry("auto.create.topics.enable".to_owned()).or_insert("false".to_owned());
    }
}
