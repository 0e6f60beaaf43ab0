use super::*;

/// SIGKILL. The page cache survives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kill;

impl FaultType for Kill {
    const PROFILE: Profile =
        Profile { moves_leaders: true, is_instant: true, ..Profile::needing(Capability::ControlProcesses) };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        injection.on_each_node(|cluster, node| cluster.kill(node)).await?;
        Ok(Effect::Seen)
    }
}
