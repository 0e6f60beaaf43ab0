//! Resolves a cluster that Highwater starts.

use anyhow::{Context, Result, ensure};
use highwater_cluster::{Backend, TargetSpec};
use highwater_nemesis::{why_unavailable, why_unsuited};
use highwater_workloads::{TopicPlan, WorkloadPlan};

use super::draft::StartedDraft;
use super::{FaultPlan, check_cleanup_policy};

impl StartedDraft {
    /// Also leaves out the faults that it cannot make.
    pub(super) fn resolve(
        self,
        target: &TargetSpec,
        clients: &WorkloadPlan,
        faults: &mut FaultPlan,
    ) -> Result<(Box<dyn Backend>, TopicPlan)> {
        let Self { cluster, topic, sandbox } = self;
        check_cleanup_policy(&topic, clients.workload)?;
        faults.keep_possible_elections(&topic.as_asked(clients.workload), |_| true)?;
        ensure!(
            faults.writeback.is_none() || target.has_own_disks(),
            "--writeback matters only to power loss, which containers do not have"
        );
        for (key, value) in topic.config.iter().filter(|_| target.runs_bundled_broker()) {
            highwater_broker::check_topic_setting(key, value).context("--topic-config")?;
        }
        let backend =
            highwater_cluster::resolve(target, &cluster, sandbox, clients.seed, &mut |line| note!("{line}"))?;
        faults.keep_possible(|kind| why_unavailable(kind, &backend.capabilities_in_sandbox()))?;
        faults.keep_possible(|kind| why_unsuited(kind, &backend.info().target))?;
        faults.keep_allowed(|kind| why_unavailable(kind, &backend.info().capabilities))?;
        Ok((backend, topic))
    }
}
