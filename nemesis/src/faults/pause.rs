use super::*;

/// SIGSTOP, and SIGCONT on healing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pause;

impl FaultType for Pause {
    const PROFILE: Profile = Profile {
        is_masked_by: FaultKind::halts_node,
        moves_leaders: true,
        is_instant: true,
        ..Profile::needing(Capability::ControlProcesses)
    };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        injection.on_each_node(|cluster, node| cluster.pause(node)).await?;
        Ok(Effect::Seen)
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        for node in injection.nodes.iter().filter(|node| !injection.ended_since.contains(node)) {
            injection.world.cluster.resume(*node).await?;
        }
        Ok(())
    }
}
