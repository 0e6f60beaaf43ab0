use highwater_history::Event;

use super::stop::Stop;
use super::*;

/// A clean shutdown, after which the node starts as the run's other release. Healing starts it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upgrade {
    /// To the release that the cluster began with.
    pub back: bool,
}

impl FaultType for Upgrade {
    const PROFILE: Profile = Profile { needs: Some(Capability::ChangeReleases), ..Stop::PROFILE };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.back = options.take("back")?.unwrap_or_default();
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        if self.back {
            options.put("back", true);
        }
    }

    fn draw(&mut self, draw: Draw) {
        self.back = draw.random.has_drawn_upgrade() && draw.random.flip_coin();
    }

    /// An older release cannot read the metadata of a cluster whose features have been raised.
    fn applies_to(&self, view: &View, node: NodeId) -> bool {
        !view.are_releases_fixed && view.upgraded.contains(&node) == self.back
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let effect = Stop.apply(injection).await?;
        injection.on_each_node(|cluster, node| cluster.set_upgraded(node, !self.back)).await?;
        let target = injection.world.cluster.target();
        let release =
            if self.back { &target.version } else { &target.upgrade_to }.clone().unwrap_or_default();
        for &node in &injection.nodes {
            injection.world.journal.record(Event::Release {
                node,
                release: release.clone(),
                back: self.back,
            });
        }
        Ok(effect)
    }
}
