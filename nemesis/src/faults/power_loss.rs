use super::*;

/// A kill of all its nodes at one instant, which also drops the bytes that were not fsynced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PowerLoss {
    pub discard: Discard,
    /// How long fsyncs hang first.
    pub stall: Duration,
}

impl FaultType for PowerLoss {
    const PROFILE: Profile = Profile {
        // A killed node still has its page cache to lose.
        is_masked_by: |other| matches!(other, FaultKind::PowerLoss | FaultKind::DiskLoss),
        moves_leaders: true,
        is_instant: true,
        loses: Loses::Unflushed,
        ..Profile::needing(Capability::CutPower)
    };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.discard = options.take("discard")?.unwrap_or_default();
        self.stall = options.take_bounded_length("stall")?;
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        options.put("discard", self.discard.name());
        options.put_length("stall", self.stall);
    }

    fn length_to_scale(&mut self) -> Option<&mut Duration> {
        Some(&mut self.stall)
    }

    fn draw(&mut self, draw: Draw) {
        self.discard = draw.discard;
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let (world, nodes) = (injection.world, injection.nodes.clone());
        if !self.stall.is_zero() {
            world.cluster.stall_disks(nodes.clone()).await?;
            world.clock.sleep(self.stall).await;
        }
        injection.discarded_bytes = world.cluster.power_loss(nodes, self.discard, injection.seed).await?;
        Ok(Effect::Seen)
    }
}
