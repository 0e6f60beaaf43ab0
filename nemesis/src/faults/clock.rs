use super::*;

/// The node's wall clock jumps `by`, forward or `back`, until healing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clock {
    pub by: Duration,
    pub back: bool,
}

impl FaultType for Clock {
    const PROFILE: Profile = Profile {
        is_masked_by: |other| other.halts_node() || other == FaultKind::Clock,
        ..Profile::needing(Capability::ShiftClocks)
    };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.by = require_by_key(FaultKind::Clock, options.take_length("by")?)?;
        self.back = options.take("back")?.unwrap_or_default();
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        options.put_length("by", self.by);
        options.put_if_set("back", self.back);
    }

    fn length_to_scale(&mut self) -> Option<&mut Duration> {
        Some(&mut self.by)
    }

    fn draw(&mut self, draw: Draw) {
        (self.by, self.back) = (draw.random.percent_of_session(100, 400), draw.random.flip_coin());
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let millis = self.by.as_millis() as i64 * if self.back { -1 } else { 1 };
        injection.world.orders.change(|orders| {
            let furthest = &mut orders.clock_shifts[usize::from(self.back)];
            *furthest = self.by.max(*furthest);
        });
        injection.on_each_node(|cluster, node| cluster.shift_clock(node, millis)).await?;
        Ok(Effect::Seen)
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        injection.on_each_node(|cluster, node| cluster.shift_clock(node, 0)).await.map(drop)
    }
}
