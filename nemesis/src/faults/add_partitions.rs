use anyhow::ensure;
use highwater_admin::insist;
use highwater_history::Event;

use super::*;
use crate::operations::placement::ALL_REPLICAS;

const MOST_AT_ONCE: u32 = 100;
/// A random plan stops here, so that a long run's records are not spread ever thinner.
const MOST_DRAWN: usize = 8;

/// Gives the workload's first topic `by` more partitions, for good.
#[derive(Clone, Debug, PartialEq)]
pub struct AddPartitions {
    pub by: u32,
}

impl Default for AddPartitions {
    fn default() -> Self {
        Self { by: 1 }
    }
}

impl FaultType for AddPartitions {
    const PROFILE: Profile = Profile { default_role: Some(Role::Cluster), ..Profile::DEFAULT };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.by = options.take("by")?.unwrap_or(self.by);
        ensure!((1..=MOST_AT_ONCE).contains(&self.by), "by must be from 1 to {MOST_AT_ONCE} partitions");
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        options.put("by", self.by);
    }

    fn draw(&mut self, draw: Draw) {
        self.by = draw.random.pick(&[1, 1, 2]);
    }

    fn claims(&self, _: &FaultStep) -> Vec<String> {
        vec![format!("{ALL_REPLICAS}added/")]
    }

    fn can_begin(&self, world: &World, step: &FaultStep) -> bool {
        let topics = world.journal.view().topics.first_only();
        !step.optional || topics.partitions().len() < topics.partitions_of(0).len() + MOST_DRAWN
    }

    async fn operate(&self, operation: &Operation<'_, '_>) -> Result<()> {
        let (world, topics) = (operation.world, operation.world.journal.view().topics.clone());
        let (topic, first) = (topics.names()[0].to_string(), topics.next_number());
        world.journal.record(Event::PartitionsOrdered { topic: topic.clone(), first, count: self.by });
        insist(world, async |broker| broker.grow_topic(&topic, topics.count_of(&topic)).await).await?;
        world.journal.until(|view| view.state(first).is_some()).await;
        operation.took_effect();
        operation.reach(Stage::Begun);
        world.journal.until(|view| view.in_use.contains(&first)).await;
        Ok(())
    }
}
