use super::*;
use crate::operations::placement::{ALL_REPLICAS, has_id_to_spare};

/// A random plan lets the cluster grow by this many, since each broker takes its share of the machine.
const MOST_DRAWN: usize = 2;

/// Starts one more broker and moves its share of the replicas to it, for good.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddBroker;

impl FaultType for AddBroker {
    const PROFILE: Profile =
        Profile { default_role: Some(Role::Cluster), ..Profile::needing(Capability::ChangeNodes) };

    fn claims(&self, _: &FaultStep) -> Vec<String> {
        vec![ALL_REPLICAS.to_owned()]
    }

    fn can_begin(&self, world: &World, step: &FaultStep) -> bool {
        let is_small = world.brokers().len() < world.cluster.target().brokers.len() + MOST_DRAWN;
        has_id_to_spare(world) && (is_small || !step.optional)
    }

    async fn operate(&self, operation: &Operation<'_, '_>) -> Result<()> {
        let newcomer = operation.start_broker().await?;
        let (placements, brokers) = (operation.placements().await?, operation.world.brokers().len());
        // Of every `brokers` partitions it gets as many as each has replicas, beginning with each topic's first.
        let share = placements.iter().filter(|it| it.index as usize % brokers < it.replicas.len());
        let moves = Vec::from_iter(
            share.filter_map(|it| Some(it.with_replaced(operation.pick(&it.replicas)?, newcomer))),
        );
        operation.order_moves(&moves).await?;
        operation.reach(Stage::Begun);
        operation.await_moves(&moves).await?;
        operation.took_effect();
        Ok(())
    }
}
