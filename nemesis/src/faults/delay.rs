use super::*;
use crate::cuts;

/// The traffic that `cut` names arrives `by` late.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delay {
    pub cut: Cut,
    pub by: Duration,
}

impl FaultType for Delay {
    const PROFILE: Profile = Profile::needing(Capability::BlockClientTraffic);

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.cut = options.take("cut")?.unwrap_or_default();
        self.by = require_by_key(FaultKind::Delay, options.take_bounded_length("by")?)?;
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        options.put("cut", self.cut.name());
        options.put_length("by", self.by);
    }

    fn length_to_scale(&mut self) -> Option<&mut Duration> {
        Some(&mut self.by)
    }

    fn cut(&self) -> Option<Cut> {
        Some(self.cut)
    }

    fn draw(&mut self, draw: Draw) {
        (self.cut, self.by) = (draw.cut, draw.random.percent_of_session(3, 50));
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        injection
            .keep(injection.world.cluster.traffic().delay(cuts::blocks_of(injection, self.cut), self.by)?);
        Ok(Effect::Pending)
    }

    async fn has_taken_effect(&self, injection: &Injection<'_>) -> Result<bool> {
        Ok(cuts::has_stopped_traffic(injection))
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        cuts::lift(injection)
    }
}
