//! Elections that the nemesis orders.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use highwater_admin::{AdminClient, Election};
use highwater_history::{Event, LogName, Partition, Suspect};
use highwater_interfaces::{Capability, View, World};
use highwater_wire::protocol::messages::TopicName;

pub const PREFERRED: Election = Election::Preferred;
pub const UNCLEAN: Election = Election::Unclean;

/// Asks one broker after another until the history shows `outcome`. False if `limit` passed first.
pub async fn order(
    world: &World,
    kind: Election,
    partitions: &[Partition],
    limit: Duration,
    outcome: impl FnMut(&View) -> bool,
) -> bool {
    let topics = by_topic(&world.journal.view(), partitions.iter().copied());
    order_by_topic(world, kind, topics, limit, outcome).await
}

/// Asks for a preferred election, which elects only eligible replicas, where a partition is proved to get no leader.
/// The finding stands, and the run can go on to check the records.
pub async fn assist_recovery(world: &World) {
    let leaderless = |view: &View| {
        let logs = view
            .stalls
            .stuck()
            .filter_map(|it| if let Suspect::Leader { log } = it { Some(*log) } else { None });
        Vec::from_iter(logs)
    };
    let locate = |LogName { of, partition }| match of {
        Some(of) => vec![(TopicName(of.topic().into()), vec![partition])],
        None => by_topic(&world.journal.view(), [partition].into_iter()),
    };
    let logs = leaderless(&world.journal.view());
    if !logs.is_empty() && world.cluster.info().capabilities.has(Capability::AssistRecovery) {
        let (topics, limit) =
            (logs.into_iter().flat_map(locate), world.cluster.timeouts().session_timeout * 4);
        order_by_topic(world, PREFERRED, topics.collect(), limit, |view| leaderless(view).is_empty()).await;
    }
}

/// Orders an unclean election in each partition that has no other way to a leader, once every broker is back and the
/// controller has had its chance. The checker reports that it was needed. Never returns.
pub async fn rescue_stranded(world: &World) {
    let stranded = |view: &View| {
        let is_whole = view.faults.is_empty() && view.fenced.is_empty() && !world.cluster.target().external;
        let own = view.logs().filter(|(log, state)| is_whole && log.of.is_none() && state.is_stranded());
        Vec::from_iter(own.map(|(log, _)| log.partition))
    };
    let timeouts = world.cluster.timeouts();
    loop {
        world.journal.until(|view| !stranded(view).is_empty()).await;
        world.clock.sleep(timeouts.session_timeout).await;
        let partitions = stranded(&world.journal.view());
        partitions.iter().for_each(|&partition| world.journal.record(Event::ForcedElection { partition }));
        order(world, UNCLEAN, &partitions, timeouts.max_wait, |view| stranded(view).is_empty()).await;
    }
}

fn by_topic(view: &View, partitions: impl Iterator<Item = Partition>) -> Vec<(TopicName, Vec<i32>)> {
    view.topics.by_topic(partitions.map(|partition| (partition, ())), |index, ()| index).collect()
}

async fn order_by_topic(
    world: &World,
    kind: Election,
    topics: Vec<(TopicName, Vec<i32>)>,
    limit: Duration,
    outcome: impl FnMut(&View) -> bool,
) -> bool {
    let timeout = world.cluster.timeouts().session_timeout;
    let keep_asking = async {
        for turn in 0.. {
            // Some brokers are down, and the controller's records show whether it worked.
            let _ = AdminClient::of(world, world.broker_in_turn(turn)).elect_leaders(kind, &topics).await;
            world.clock.sleep(timeout / 10).await;
        }
    };
    matches!(select(pin!(world.until(limit, outcome)), pin!(keep_asking)).await, Either::Left((true, _)))
}
