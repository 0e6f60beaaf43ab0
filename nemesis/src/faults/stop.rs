use super::*;

/// A clean shutdown. It counts only if the node ends by itself, before it has to be killed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stop;

impl FaultType for Stop {
    const PROFILE: Profile = Profile {
        is_masked_by: FaultKind::halts_node,
        moves_leaders: true,
        ..Profile::needing(Capability::ControlProcesses)
    };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let limit = injection.world.cluster.timeouts().session_timeout * 6;
        let clean = injection.on_each_node(|cluster, node| cluster.stop(node, limit)).await?;
        Ok(Effect::seen_if(clean.contains(&true)))
    }
}
