use super::*;
use crate::cuts;

/// The traffic that `cut` names is silently dropped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    pub cut: Cut,
}

impl FaultType for Partition {
    const PROFILE: Profile =
        Profile { moves_leaders: true, ..Profile::needing(Capability::BlockClientTraffic) };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.cut = options.take("cut")?.unwrap_or_default();
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        options.put("cut", self.cut.name());
    }

    fn cut(&self) -> Option<Cut> {
        Some(self.cut)
    }

    fn draw(&mut self, draw: Draw) {
        self.cut = draw.cut;
    }

    /// The controller does not notice these cuts, so there is no election to wait for.
    fn draw_wait(&self, plan: &mut RandomPlan, on: Role) -> Option<Vec<Step>> {
        match (self.cut, on) {
            (Cut::Clients, _) => Some(vec![plan.wait(50, 200)]),
            (Cut::Replication, Role::Leader) => Some(vec![plan.wait(25, 200)]),
            _ => None,
        }
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        injection.keep(injection.world.cluster.traffic().block(cuts::blocks_of(injection, self.cut))?);
        Ok(Effect::Pending)
    }

    async fn has_taken_effect(&self, injection: &Injection<'_>) -> Result<bool> {
        Ok(cuts::has_stopped_traffic(injection))
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        cuts::lift(injection)
    }
}
