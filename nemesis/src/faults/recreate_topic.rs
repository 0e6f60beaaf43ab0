use highwater_interfaces::RECREATED_SUFFIX;

use super::*;
use crate::operations::placement::ALL_REPLICAS;

/// Deletes a topic that the workload keeps for this purpose, and creates it again under the same name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecreateTopic;

impl FaultType for RecreateTopic {
    const PROFILE: Profile = Profile { default_role: Some(Role::Cluster), ..Profile::DEFAULT };

    fn claims(&self, _: &FaultStep) -> Vec<String> {
        vec![format!("{ALL_REPLICAS}recreated/")]
    }

    fn can_begin(&self, world: &World, _: &FaultStep) -> bool {
        let view = world.journal.view();
        its_partition(&view).is_some_and(|partition| view.can_ask_about(partition))
    }

    /// The workload sends the requests, since it must close its clients first.
    async fn operate(&self, operation: &Operation<'_, '_>) -> Result<()> {
        let (journal, orders) = (&operation.world.journal, &operation.world.orders);
        let successor = journal.view().topics.next_number();
        orders.change(|orders| orders.recreations += 1);
        let partition = |view: &View| its_partition(view).filter(|partition| *partition >= successor);
        journal.until(|view| view.topics.next_number() > successor && partition(view).is_some()).await;
        let partition = partition(&journal.view()).expect("it was waited for");
        journal.until(|view| view.state(partition).is_some()).await;
        operation.took_effect();
        operation.reach(Stage::Made);
        journal.until(|view| view.can_ask_about(partition)).await;
        Ok(())
    }
}

fn its_partition(view: &View) -> Option<highwater_history::Partition> {
    let name = view.topics.names().last().filter(|name| name.ends_with(RECREATED_SUFFIX))?;
    view.topics.number(name, 0)
}
