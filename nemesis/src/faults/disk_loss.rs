use super::*;

/// A kill after which the broker returns with an empty disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DiskLoss;

impl FaultType for DiskLoss {
    const PROFILE: Profile = Profile {
        // A controller with an empty disk would start another cluster.
        hits: Hits::OnlyBrokers,
        is_masked_by: |other| matches!(other, FaultKind::DiskLoss | FaultKind::DiskFull),
        moves_leaders: true,
        loses: Loses::Everything,
        ..Profile::needing(Capability::ReplaceDisks)
    };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        injection.on_each_node(|cluster, node| cluster.lose_disk(node)).await?;
        Ok(Effect::Seen)
    }
}
