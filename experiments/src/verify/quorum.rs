//! What follows from the size of the user's controller quorum. The experiment's own controller is a
//! separate node, which no hazard touches.

use super::Hazard::{self, *};
use super::Setup;

/// Why no leader can be elected under this hazard, if the brokers that it takes are a majority's worth of voters.
pub fn lost_under(hazard: Hazard, setup: &Setup) -> Option<String> {
    let (voters, replicas) = (setup.voting_brokers?, setup.durability.replication_factor);
    let down = match hazard {
        // A broker that shuts down cleanly hands its partitions over while it still votes.
        RollingRestart | LostAck | ConsumerCrash | OffsetReset => 0,
        LeaderKilled | LeaderPaused | LeaderIsolated | LeaderPowerLoss | LeaderDiskLoss
        | LastReplicaStanding => 1,
        TwoBrokersDown => 2,
        StaleReplicaReturns => replicas - 1,
        LoneLeaderDestroyed => replicas,
        ZonePowerLoss => setup.zones.as_ref()?.most_replicas_in_one(voters),
        AllKilled | AllPowerLoss => voters,
    };
    let left = voters.saturating_sub(down);
    (down > 0 && left <= voters / 2)
        .then(|| format!("no controller quorum (derived: {left} of {voters} voters left)"))
}

/// The experiment cannot show what becomes of a cluster whose metadata is gone.
pub fn may_destroy_the_only_voter(hazard: Hazard, setup: &Setup) -> bool {
    setup.voting_brokers == Some(1) && matches!(hazard, LeaderDiskLoss | LoneLeaderDestroyed)
}
