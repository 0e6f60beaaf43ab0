use highwater_interfaces::{Cluster, DiskFault};

use super::*;
use crate::active::restart_exited;

/// Writes fail with ENOSPC. Healing frees the space and restarts the node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DiskFull;

impl FaultType for DiskFull {
    const PROFILE: Profile = Profile {
        hits: Hits::MostlyBrokers,
        is_masked_by: |other| other.halts_node() || other.layer() == Layer::DiskIo,
        moves_leaders: true,
        ..Profile::needing(Capability::DegradeDisks)
    };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        injection.on_each_node(|cluster, node| cluster.set_disk_fault(node, Some(DiskFault::Full))).await?;
        Ok(Effect::Pending)
    }

    async fn has_taken_effect(&self, injection: &Injection<'_>) -> Result<bool> {
        Ok(injection.on_each_node(Cluster::disk_fault_took_effect).await?.contains(&true))
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        // A broker whose log folder has failed may be slow to exit, and needs a restart in any case.
        injection.on_each_node(|cluster, node| cluster.kill(node)).await?;
        restart_exited(injection.world).await?;
        injection.on_each_node(|cluster, node| cluster.set_disk_fault(node, None)).await.map(drop)
    }
}
