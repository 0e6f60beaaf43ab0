use highwater_admin::AdminClient;

use super::*;
use crate::log_dirs::{Folder, describe, is_any, replica};

/// A broker moves its replica of the step's partition to its next log folder. Healing leaves it there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MoveLogDir;

impl FaultType for MoveLogDir {
    const PROFILE: Profile = Profile {
        hits: Hits::OnlyBrokers,
        is_masked_by: FaultKind::halts_node,
        ..Profile::needing(Capability::MoveLogDirs)
    };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let ((topic, index), mut destinations) = (replica(injection), Vec::new());
        for &node in &injection.nodes {
            let broker = AdminClient::of(injection.world, node);
            let Some((dirs, place)) = describe(injection, broker).await else { continue };
            let path = dirs[(place + 1) % dirs.len()].path.clone();
            // Other faults can make it refuse, and a request that timed out may still have begun the move.
            let _ = broker.move_replica(&topic, index, &path).await;
            destinations.push(Folder { node, path });
        }
        let effect = if destinations.is_empty() { Effect::NotSeen } else { Effect::Pending };
        injection.keep(destinations);
        Ok(effect)
    }

    /// The copy has caught up and taken the place of the replica.
    async fn has_taken_effect(&self, injection: &Injection<'_>) -> Result<bool> {
        let (topic, index) = replica(injection);
        Ok(is_any(injection, |dir| dir.holds(&topic, index)).await)
    }
}
