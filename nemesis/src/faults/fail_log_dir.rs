use highwater_admin::AdminClient;
use highwater_history::Event;

use super::*;
use crate::log_dirs::{Folder, describe, is_any};

/// Every write under one of a broker's log folders fails: the one that holds the step's partition. The folder keeps
/// its files. Kafka takes a folder back only at a start, so healing restarts the broker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FailLogDir;

impl FaultType for FailLogDir {
    const PROFILE: Profile = Profile {
        hits: Hits::OnlyBrokers,
        is_masked_by: |other| other.halts_node() || other == FaultKind::FailLogDir,
        moves_leaders: true,
        needs_restart: true,
        ..Profile::needing(Capability::FailLogDirs)
    };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let (world, id, mut failed) = (injection.world, injection.id, Vec::new());
        for &node in &injection.nodes {
            // A broker that is cut off does not say where the replica is.
            let Some((dirs, place)) = describe(injection, AdminClient::of(world, node)).await else {
                continue;
            };
            let path = dirs[place].path.clone();
            let folder = path.rsplit('/').next().unwrap_or_default().to_owned();
            world.journal.record(Event::LogDirFailing { id, node, folder });
            world.cluster.fail_log_dir(node, Some(path.clone())).await?;
            failed.push(Folder { node, path });
        }
        let effect = if failed.is_empty() { Effect::NotSeen } else { Effect::Pending };
        injection.keep(failed);
        Ok(effect)
    }

    async fn has_taken_effect(&self, injection: &Injection<'_>) -> Result<bool> {
        Ok(is_any(injection, |dir| dir.is_offline).await)
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        injection.on_each_node(|cluster, node| cluster.fail_log_dir(node, None)).await.map(drop)
    }
}
