//! Elections that the nemesis orders.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use highwater_admin::{AdminClient, Election};
use highwater_history::{Event, FaultKind, Partition};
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

/// Apache Kafka can leave a partition without a leader after a broker returns with a new disk, as the scenario
/// `replaced-disk` shows. This asks for a preferred election, which elects only eligible replicas. Never returns.
pub async fn assist_recovery(world: &World) {
    let timeouts = world.cluster.timeouts();
    let lost_a_disk = world.journal.view().kinds_applied.contains(&FaultKind::DiskLoss);
    if !lost_a_disk || !world.cluster.info().capabilities.has(Capability::AssistRecovery) {
        return futures::future::pending().await;
    }
    let all_have_leaders = |view: &View| leaderless(view).is_empty();
    loop {
        world.journal.until(|view| !all_have_leaders(view)).await;
        if world.until(timeouts.session_timeout * 2, all_have_leaders).await {
            continue;
        }
        let topics = leaderless(&world.journal.view());
        if order_by_topic(world, PREFERRED, topics, timeouts.max_wait, all_have_leaders).await {
            world.journal.record(Event::NotChecked {
                what: "recovery without help".to_owned(),
                why: "after a disk-loss, a partition had no leader until Highwater asked for an election"
                    .to_owned(),
            });
        }
    }
}

/// The partitions that have no leader although every broker is back.
fn leaderless(view: &View) -> Vec<(TopicName, Vec<i32>)> {
    if !view.faults.is_empty() || !view.fenced.is_empty() {
        return Vec::new();
    }
    let mut topics = by_topic(view, view.states().filter(|it| it.leader.is_none()).map(|it| it.partition));
    let internal = view.internal.iter().filter(|(_, state)| state.leader.is_none());
    topics.extend(internal.map(|((of, index), _)| (TopicName(of.topic().into()), vec![*index])));
    topics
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
