use super::*;
use crate::elections;

/// A preferred-leader election, for the partitions whose preferred leader is among its nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Elect;

impl FaultType for Elect {
    const PROFILE: Profile =
        Profile { hits: Hits::OnlyBrokers, default_role: Some(Role::Brokers), ..Profile::DEFAULT };

    fn applies_to(&self, view: &View, node: NodeId) -> bool {
        displaced(view).any(|(_, preferred)| preferred == node)
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let Injection { world, nodes, limit, .. } = &*injection;
        let wanted =
            Vec::from_iter(displaced(&world.journal.view()).filter(|(_, node)| nodes.contains(node)));
        let partitions = Vec::from_iter(wanted.iter().map(|(partition, _)| *partition));
        let any_leads = |view: &View| {
            wanted.iter().any(|(partition, node)| view.partitions[partition].leader() == Some(*node))
        };
        Ok(Effect::seen_if(
            elections::order(world, elections::PREFERRED, &partitions, *limit, any_leads).await,
        ))
    }
}

/// Each partition whose preferred leader is in sync and does not lead, with that broker.
fn displaced(view: &View) -> impl Iterator<Item = (highwater_history::Partition, NodeId)> {
    view.states().filter_map(|state| {
        let preferred = *state.replicas.first()?;
        (state.leader != Some(preferred) && state.isr.contains(&preferred))
            .then_some((state.partition, preferred))
    })
}
